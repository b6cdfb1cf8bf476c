"""Reductions and products on few elements or on changing shapes. Each gives None to decline."""

from __future__ import annotations

import operator
from collections.abc import Callable
from functools import partial

import numpy as np

from fusejit.frontend.capture import inline
from fusejit.frontend.capture.arithmetic import apply, require
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import as_index
from fusejit.frontend.capture.inline import (
    Indices,
    applies_to_arrays,
    function_and_method,
    lazy,
    reader,
    shape_of,
)
from fusejit.frontend.capture.integers import fixed
from fusejit.frontend.capture.values import Array, Computed, Lazy, Value
from fusejit.frontend.capture.variables import kept
from fusejit.host.program import BOOL, INT64, DType, Operand, Variable

# NumPy takes this much longer to start a reduction than any other ufunc.
_REDUCTION_SECONDS = 1.5e-6
_ROWS_OF_A_REDUCTION = 2
_IDENTITIES = {"logical_or": np.False_, "logical_and": np.True_}


def _reduction(name: str, c: Capture, a: Value, axis: Value = None) -> Value:
    if (
        type(axis) is tuple
        or not applies_to_arrays(c, a)
        or (a.dtype.kind == "c" and name not in ("sum", "mean"))
    ):
        return None
    return _reduced(name, c, a, axis)


def _reduced(name: str, c: Capture, a: Value, axis: Value = None) -> Value:
    along, shape = _ALONG[name], shape_of(c, a)
    dtype = getattr(np, name)(np.zeros(1, a.dtype)).dtype
    read = reader(c, a, a.dtype)
    inline.spend(c, shape)
    c.spend(_REDUCTION_SECONDS)
    axis = axis if axis is None else fixed(c, as_index(c, axis))
    if axis is not None and not -len(shape) <= axis < len(shape):
        return None
    reduced = shape if axis is None else (shape[axis],)
    if name not in ("sum", "any", "all"):
        for extent in reduced:
            require(c, apply(c, operator.gt, extent, 0))
    if len(reduced) == len(shape):
        return Computed(dtype.type, c.compute("cast", dtype, along(c, shape, read, dtype)))
    axis %= len(shape)
    inline.spend_on_rows(c, shape, _ROWS_OF_A_REDUCTION)

    def element(at: Indices) -> Operand:
        return along(c, reduced, lambda own: read((*at[:axis], *own, *at[axis:])), dtype)

    return lazy(c, dtype, shape[:axis] + shape[axis + 1 :], element, [a], pointwise=False).force()


def _sum(c: Capture, shape: Indices, read: inline.Reader, dtype: DType) -> Operand:
    return inline.total(c, shape, lambda at: c.compute("cast", dtype, read(at)), dtype)


def _mean(c: Capture, shape: Indices, read: inline.Reader, dtype: DType) -> Operand:
    # NumPy divides by the count in the longest floats.
    wide = np.result_type(dtype, np.float64)
    count: Operand = np.int64(1)
    for extent in shape:
        count = c.compute("multiply", INT64, count, c.operand(extent))
    total = _sum(c, shape, read, np.result_type(dtype, np.float32))
    parts = (c.compute("cast", wide, part) for part in (total, count))
    return c.compute("divide", wide, *parts)


def _combined(op: str, c: Capture, shape: Indices, read: inline.Reader, dtype: DType) -> Operand:
    first = _IDENTITIES[op] if op in _IDENTITIES else read((0,) * len(shape))

    def step(at: Indices, so_far: Variable) -> list[Operand]:
        return [c.compute(op, dtype, so_far, c.compute("cast", dtype, read(at)))]

    return inline.fold(c, shape, [first], step)[0]


def _place(keeps: str, c: Capture, shape: Indices, read: inline.Reader, dtype: DType) -> Operand:
    """Of the first extreme element, or of the first NaN."""

    def step(at: Indices, best: Variable, place: Variable, seen: Variable) -> list[Operand]:
        x = read(at)
        stays = c.compute(keeps, BOOL, best, x), c.compute("isnan", BOOL, best)
        is_kept = c.compute("logical_or", BOOL, *stays)
        following = c.compute("add", INT64, seen, np.int64(1))
        new_best = c.compute("where", x.dtype, is_kept, best, x)
        return [new_best, c.compute("where", INT64, is_kept, place, seen), following]

    return inline.fold(c, shape, [read((0,) * len(shape)), np.int64(0), np.int64(0)], step)[1]


def _product(c: Capture, a: Value, b: Value) -> Value:
    """Of vectors and matrices."""
    if not (applies_to_arrays(c, a, b) and len(a.shape) <= 2 and len(b.shape) <= 2):
        return None
    dtype = np.result_type(a.dtype, b.dtype)
    # Each element is read many times.
    a, b = (
        v.force() if isinstance(v, Lazy) and len(other.shape) > 1 else v
        for v, other in ((a, b), (b, a))
    )
    (*rows, inner), (theirs, *columns) = shape_of(c, a), shape_of(c, b)
    inline.require_equal(c, inner, theirs)
    left, right = reader(c, a, dtype), reader(c, b, dtype)

    def element(at: Indices) -> Variable:
        def term(k: Indices) -> Operand:
            return c.compute(
                "multiply", dtype, left(at[: len(rows)] + k), right(k + at[len(rows) :])
            )

        return inline.total(c, (inner,), term, dtype)

    inline.spend(c, (*rows, inner, *columns))
    if not rows and not columns:
        return Computed(dtype.type, element(()))
    return lazy(c, dtype, (*rows, *columns), element, [a, b], pointwise=False).force()


def _vector_product(c: Capture, a: Value, b: Value) -> Value:
    are_real_vectors = all(
        isinstance(v, Array | Lazy) and len(v.shape) == 1 and v.dtype.kind != "c" for v in (a, b)
    )
    return _product(c, a, b) if are_real_vectors else None


def _norm(c: Capture, a: Value) -> Value:
    if not applies_to_arrays(c, a) or a.dtype.kind != "f":
        return None
    squares = _reduced("sum", c, inline.elementwise(c, np.square, [a]))
    return Computed(squares.type, c.compute("sqrt", a.dtype, squares.variable))


def _deviation(root: bool, c: Capture, a: Value) -> Value:
    if not applies_to_arrays(c, a) or a.dtype not in (np.float32, np.float64):
        return None
    array = kept(a)
    apart = inline.elementwise(c, np.subtract, [array, _reduced("mean", c, array)])
    found = _reduced("mean", c, inline.elementwise(c, np.square, [apart]))
    return Computed(found.type, c.compute("sqrt", a.dtype, found.variable)) if root else found


# By the name of NumPy's function: what reduces the elements of a shape.
_ALONG: dict[str, Callable[[Capture, Indices, inline.Reader, DType], Operand]] = {
    "sum": _sum,
    "mean": _mean,
    "min": partial(_combined, "minimum"),
    "max": partial(_combined, "maximum"),
    "any": partial(_combined, "logical_or"),
    "all": partial(_combined, "logical_and"),
    "argmin": partial(_place, "less_equal"),
    "argmax": partial(_place, "greater_equal"),
}

REDUCTIONS: inline.Functions = {
    **{
        function: (partial(_reduction, name), 1, "axis")
        for name in _ALONG
        for function in function_and_method(name)
    },
    **dict.fromkeys((*function_and_method("dot"), operator.matmul, np.matmul), (_product, 2, None)),
    **dict.fromkeys((np.inner, np.vdot), (_vector_product, 2, None)),
    np.linalg.norm: (_norm, 1, None),
    **dict.fromkeys(function_and_method("var"), (partial(_deviation, False), 1, None)),
    **dict.fromkeys(function_and_method("std"), (partial(_deviation, True), 1, None)),
}
