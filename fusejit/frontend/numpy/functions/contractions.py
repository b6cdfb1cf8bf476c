"""Sums of products: `einsum`, `@`, `dot` and their relatives.

Each names its operands' axes by labels, as `einsum` does. Dense products are left to BLAS.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Hashable, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusejit.frontend.numpy.array import (
    Recorded,
    RecordedScalar,
    Unrecordable,
    kind_for,
    new_array,
    new_view,
)
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.copies import deliver
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    form_of,
    kernel_dtype,
    python_value,
    readable,
    refuse_constants,
    sole_output,
)
from fusejit.frontend.numpy.functions.views import ravel
from fusejit.frontend.tape.forms import Form, dense, order_like
from fusejit.frontend.tape.operations import COPY
from fusejit.frontend.tape.ops import Number, View
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.sums import Contraction
from fusejit.ir.expr import DType
from fusejit.scalars.dtypes import FLOAT16, FLOAT32

Labels = Sequence[Hashable]

# BLAS wins where it makes more products than this for each element that it reads or writes.
_MOST_REUSE = 3
# Below this many products, its call costs more than the work.
_SMALL_PRODUCT = 4096
# From this many, it also wins at long sums over a matrix that is in memory anyway.
_LARGE_PRODUCT = 1 << 18
_LONGEST_UNROLLED_SUM = 16


def _contract(
    session: Session,
    arrays: Sequence[Recorded],
    labels: Sequence[Labels],
    kept: Labels,
    *,
    like: Any = None,
    has_blas: bool = True,
) -> Any:
    """The result has the dtype and the axis order of the array `like`, or else C's order."""
    extents = _extents(arrays, labels)
    refuse_constants(session, *arrays)
    dtype = kernel_dtype(np.result_type(*(a.dtype for a in arrays)) if like is None else like.dtype)
    shape = tuple(extents[label] for label in kept)
    if has_blas and _is_for_blas(
        session, arrays, math.prod(extents.values()), math.prod(shape), dtype
    ):
        raise Unrecordable("BLAS is faster at a dense product")
    order = None if like is None else order_like(Form(like.shape, like.strides, dtype))
    form, kind = dense(shape, dtype, order), kind_for(shape)
    if not all(extents.values()):
        return new_array(session, COPY, form, [Number(dtype.type(0), True)], kind)
    summed = [label for label, extent in extents.items() if label not in kept and extent > 1]
    views = [
        View(view.buffer, _relabelled(view.form, own, [*kept, *summed]), view.offset, view.alias)
        for view, own in zip((readable(session, a) for a in arrays), labels, strict=True)
    ]
    working = FLOAT32 if dtype == FLOAT16 else dtype
    result = new_array(session, Contraction(working), dense(shape, working, order), views, kind)
    return result if working == dtype else result.astype(dtype)


def _extents(arrays: Sequence[Recorded], labels: Sequence[Labels]) -> dict[Hashable, int]:
    """An axis of one element broadcasts."""
    extents: dict[Hashable, int] = {}
    for array, own in zip(arrays, labels, strict=True):
        for label, extent in zip(own, array.shape, strict=True):
            if extent != array.shape[list(own).index(label)]:
                raise ValueError("a diagonal is not square")
            if extents.get(label, 1) == 1:
                extents[label] = extent
            elif extent not in (1, extents[label]):
                raise ValueError("the shapes do not match")
    return extents


def _is_for_blas(
    session: Session, arrays: Sequence[Recorded], products: int, results: int, dtype: DType
) -> bool:
    # NumPy's own loops for other dtypes are slow, but a path among three operands saves work.
    if products <= _SMALL_PRODUCT or (dtype.char not in "fdFD" and len(arrays) <= 2):
        return False
    if products > _MOST_REUSE * (results + sum(array.size for array in arrays)):
        return True
    views = [readable(session, array) for array in arrays]
    largest = max(views, key=lambda view: view.form.size)
    is_short = products <= max(_LARGE_PRODUCT, _LONGEST_UNROLLED_SUM * results)
    is_on_the_fly = session.pending.maker(largest.buffer) is not None
    return not (is_short or is_on_the_fly) and any(view.form.size < products for view in views)


def _relabelled(form: Form, own: Labels, wanted: Labels) -> Form:
    """An axis for each wanted label: of one element if it has none, a diagonal if it has two."""
    axes = [[axis for axis, label in enumerate(own) if label == each] for each in wanted]
    shape = tuple(form.shape[found[0]] if found else 1 for found in axes)
    return Form(shape, tuple(sum(form.strides[a] for a in found) for found in axes), form.dtype)


@lru_cache(maxsize=1024)
def _model(form: Form) -> Any:
    """A tiny array whose axes lie in the same order, for NumPy's dtypes, layouts and errors."""
    shape = tuple(min(extent, 2) for extent in form.shape)
    packed = dense(shape, form.dtype, order_like(form)).strides
    strides = [own if stride else 0 for own, stride in zip(packed, form.strides, strict=True)]
    return np.ndarray(shape, form.dtype, bytes(math.prod(shape) * form.dtype.itemsize), 0, strides)


def _models(session: Session, arrays: Sequence[Recorded]) -> list[Any]:
    return [_model(form_of(session, array)) for array in arrays]


def _from_the_end(rank: int) -> list[int]:
    """Labels for axes that broadcast."""
    return list(range(-rank, 0))


@records(np.einsum)
def einsum(
    session: Session,
    *args: Any,
    out: Any = None,
    optimize: Any = False,
    dtype: Any = None,
    order: str = "K",
    casting: Any = "safe",
) -> Any:
    subscripts, operands = (args[0], args[1:]) if isinstance(args[0], str) else _spelled(args)
    arrays = [as_array(session, operand) for operand in operands]
    options = {"dtype": dtype, "order": order, "casting": casting, "optimize": optimize}
    models = _models(session, arrays)
    like = np.asarray(np.einsum(subscripts, *models, **options))
    labels, kept = _parsed(subscripts, tuple(array.ndim for array in arrays))
    if out is None and len(arrays) == 1 and set(kept) == set(labels[0]):
        if not (kept and np.may_share_memory(like, models[0])):
            raise Unrecordable(UNUSUAL_ARGUMENTS)
        _extents(arrays, labels)
        form = _relabelled(form_of(session, arrays[0]), labels[0], kept)
        return new_view(session, arrays[0], form)
    result = _contract(session, arrays, labels, kept, like=like, has_blas=bool(optimize))
    # NumPy would compute in a wider dtype of `out`.
    return deliver(session, result, out, "no")


def _spelled(args: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The subscripts and operands of a call that gives each operand a list of numbers."""
    letters = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz"

    def word(numbers: Any) -> str:
        if any(number is not ... and number < 0 for number in numbers):
            raise ValueError("a subscript is negative")
        return "".join("..." if number is ... else letters[number] for number in numbers)

    inputs = ",".join(map(word, args[1::2]))
    return (f"{inputs}->{word(args[-1])}", args[:-1:2]) if len(args) % 2 else (inputs, args[::2])


@lru_cache(maxsize=1024)
def _parsed(subscripts: str, ranks: tuple[int, ...]) -> tuple[list[Labels], Labels]:
    """The labels of each operand and of the result, from subscripts that NumPy has accepted."""

    def labels(word: str, hidden: int) -> Labels:
        before, dots, after = word.partition("...")
        return [*before, *_from_the_end(hidden if dots else 0), *after]

    inputs, arrow, output = subscripts.replace(" ", "").partition("->")
    words = inputs.split(",")
    hidden = [rank - len(word.replace("...", "")) for word, rank in zip(words, ranks, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(c for c in inputs if c.isalpha() and inputs.count(c) == 1))
    return list(map(labels, words, hidden)), labels(output, max(hidden))


def _require_equal(a: Recorded, a_axis: int, b: Recorded, b_axis: int) -> None:
    if a.shape[a_axis] != b.shape[b_axis]:
        raise ValueError("the summed axes differ in length")


@records(np.matmul, operator.matmul)
def matmul(session: Session, a: Any, b: Any, out: Any = None) -> Any:
    a, b = arrays = as_array(session, a), as_array(session, b)
    _require_equal(a, -1, b, max(b.ndim - 2, 0))
    rows, columns = ["row"][: a.ndim - 1], ["column"][: b.ndim - 1]
    labels: list[Labels] = [
        [*_from_the_end(a.ndim - 2), *rows, "sum"],
        [*_from_the_end(b.ndim - 2), "sum", *columns],
    ]
    kept: Labels = [*_from_the_end(max(a.ndim, b.ndim) - 2), *rows, *columns]
    like = np.asarray(np.matmul(*_models(session, arrays)))
    result = _contract(session, arrays, labels, kept, like=like)
    return deliver(session, result, sole_output(out), "same_kind")


@records(np.vecdot)
def vecdot(session: Session, a: Any, b: Any) -> Any:
    a, b = arrays = as_array(session, a).conj(), as_array(session, b)
    _require_equal(a, -1, b, -1)
    labels = [_from_the_end(array.ndim) for array in arrays]
    like = np.asarray(np.vecdot(*_models(session, arrays)))
    return _contract(session, arrays, labels, max(labels, key=len)[:-1], like=like)


def _paired(
    session: Session, a: Recorded, b: Recorded, a_axes: Sequence[int], b_axes: Sequence[int]
) -> Any:
    """The sum over pairs of axes. The others stay, those of `a` first."""
    first, second = list(range(a.ndim)), list(range(a.ndim, a.ndim + b.ndim))
    for a_axis, b_axis in zip(a_axes, b_axes, strict=True):
        _require_equal(a, a_axis, b, b_axis)
        second[b_axis] = first[a_axis]
    kept = sorted(set(first) ^ set(second))
    return _contract(session, (a, b), (first, second), kept)


@records(np.dot, np.ndarray.dot)
def dot(session: Session, a: Any, b: Any) -> Any:
    a, b = as_array(session, a), as_array(session, b)
    if not (a.ndim and b.ndim):
        return np.multiply(a, b)
    return _paired(session, a, b, [-1], [max(b.ndim - 2, 0)])


@records(np.inner)
def inner(session: Session, a: Any, b: Any) -> Any:
    a, b = as_array(session, a), as_array(session, b)
    return _paired(session, a, b, [-1], [-1]) if a.ndim and b.ndim else np.multiply(a, b)


@records(np.vdot)
def vdot(session: Session, a: Any, b: Any) -> Any:
    a, b = as_array(session, a).conj(), as_array(session, b)
    if a.shape != b.shape:
        a, b = ravel(session, a), ravel(session, b)
    return _paired(session, a, b, range(a.ndim), range(a.ndim))


@records(np.tensordot)
def tensordot(session: Session, a: Any, b: Any, axes: Any = 2) -> Any:
    a, b, axes = as_array(session, a), as_array(session, b), python_value(session, axes)
    a_axes, b_axes = axes if np.iterable(axes) else (range(-axes, 0), range(axes))
    pairs = normalize_axis_tuple(a_axes, a.ndim), normalize_axis_tuple(b_axes, b.ndim)
    result = _paired(session, a, b, *pairs)
    return result[...] if type(result) is RecordedScalar else result
