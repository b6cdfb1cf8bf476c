"""Sums, products and extrema, over any axes."""

from __future__ import annotations

import math
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusejit.frontend.numpy.array import Recorded, Unrecordable, kind_for, new_array, new_range
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.copies import (
    OUT_OF_ANOTHER_DTYPE,
    deliver,
    deliver_through_copy,
)
from fusejit.frontend.numpy.functions.elementwise import compute
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    kernel_dtype,
    python_value,
    readable,
    refuse_constants,
)
from fusejit.frontend.numpy.selection import is_unresolved
from fusejit.frontend.tape.forms import Form, common_order, dense
from fusejit.frontend.tape.operations import COPY, Reduction
from fusejit.frontend.tape.ops import Number
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import BOOL, INT64, DType
from fusejit.ir.reducer import end_of_range
from fusejit.scalars.dtypes import FLOAT16, FLOAT32

UFUNCS: dict[str, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "any": np.logical_or,
    "all": np.logical_and,
}
_IDENTITIES = {"sum": 0, "prod": 1, "any": False, "all": True}
# To NumPy, `initial=None` means that the reduction has no identity.
_NOT_GIVEN = object()


def axes_of(session: Session, axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    if type(axis) is list:
        raise TypeError("axis cannot be a list")
    return tuple(sorted(normalize_axis_tuple(python_value(session, axis), rank)))


def reduced(
    session: Session, kind: str, a: Recorded, axes: tuple[int, ...], dtype: DType, keepdims: bool
) -> Any:
    """Record the reduction itself, computed in `dtype`."""
    view = readable(session, a)
    source = view.form
    form = _result_form(source, axes, bool(keepdims), INT64 if kind.startswith("arg") else dtype)
    shape = form.shape
    if not math.prod(source.shape[axis] for axis in axes):
        if kind not in _IDENTITIES:
            raise ValueError("an empty reduction has no identity")
        identity = Number(dtype.type(_IDENTITIES[kind]), True)
        return new_array(session, COPY, form, [identity], kind_for(shape))
    if not axes and kind == "sum" and dtype.kind in "fc":
        # A sum starts from +0, which a lone -0 shows.
        return compute(session, np.add, (a.astype(dtype, copy=False), 0))
    if not axes:
        operand = Number(np.int64(0), True) if kind.startswith("arg") else view
        return new_array(session, COPY, form, [operand], kind_for(shape))
    return new_array(session, Reduction(kind, axes, dtype), form, [view], kind_for(shape))


@lru_cache(maxsize=1024)
def _result_form(source: Form, axes: tuple[int, ...], keepdims: bool, dtype: DType) -> Form:
    kept = [axis for axis in range(len(source.shape)) if keepdims or axis not in axes]
    shape = tuple(1 if axis in axes else source.shape[axis] for axis in kept)
    order = [kept.index(axis) for axis in common_order([source], source.shape) if axis in kept]
    return dense(shape, dtype, order)


def unmasked(
    session: Session, a: Any, axis: Any, keepdims: bool, where: Any
) -> tuple[Any, Any, Any]:
    """An array, axes and `where`. To reduce `a[mask]` is to reduce `a` where `mask`."""
    if is_unresolved(a) and not keepdims and where is True:
        mask = a._mask
        if axis is None:
            return a._values, None, mask.spread
        if axes_of(session, axis, a.ndim) == (mask.before,):
            return a._values, tuple(range(mask.before, mask.before + mask.array.ndim)), mask.spread
    a = as_array(session, a)
    if where is not True:
        where = as_array(session, where)
        readable(session, where).form.broadcast(a.shape)
        if where.dtype != BOOL:
            raise TypeError("where= is not boolean")
    return a, axis, where


def extreme(dtype: DType, kind: str) -> Any:
    """The value that loses every `min` or `max`."""
    if dtype.kind == "c":
        raise Unrecordable("there is no kernel for masked extrema of complex numbers")
    return dtype.type(end_of_range(dtype, greatest=kind == "min"))


def reduce(
    kind: str,
    session: Session,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = _NOT_GIVEN,
    where: Any = True,
) -> Any:
    is_selection = is_unresolved(a) and where is True
    a, axis, where = unmasked(session, a, axis, keepdims, where)
    if initial is None and kind in _IDENTITIES and (not a.size or where is not True):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    initial = None if initial is _NOT_GIVEN else initial
    if dtype is None and out is not None and out.dtype != a.dtype:
        raise Unrecordable(OUT_OF_ANOTHER_DTYPE)
    if kind in ("any", "all") and out is None and where is True:
        # A library's check of its parameters then needs no kernel.
        refuse_constants(session, a)
    model = np.zeros(1, kernel_dtype(a.dtype))
    result = kernel_dtype(UFUNCS[kind].reduce(model, dtype=dtype).dtype)
    if result == BOOL and kind in ("sum", "prod", "max", "min"):
        kind = "any" if kind in ("sum", "max") else "all"
        if initial is None and (not a.size or where is not True):
            raise Unrecordable(UNUSUAL_ARGUMENTS)
    initial = None if initial is None else result.type(python_value(session, initial))
    if kind == "sum" and np.iscomplexobj(initial) and _has_minus_zero(initial):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    is_from_minus_zero = kind == "sum" and result.kind == "f" and _is_minus_zero(initial)
    if where is not True:
        is_needed = kind not in _IDENTITIES and initial is None
        if is_needed and not (is_selection and session.assumes(where.any())):
            raise ValueError("an empty reduction has no identity")
        neutral = result.type(_IDENTITIES[kind]) if kind in _IDENTITIES else extreme(result, kind)
        neutral = initial if is_from_minus_zero else neutral
        a = np.where(where, a.astype(result, copy=False), neutral)
    working = FLOAT32 if result == FLOAT16 and kind in ("sum", "prod") else result
    if working != result:
        a = a.astype(result, copy=False)
    found = reduced(session, kind, a, axes_of(session, axis, a.ndim), working, keepdims)
    if initial is not None:
        found = UFUNCS[kind](found, initial)
    if is_from_minus_zero:
        # Kernels start a sum from +0. From -0, it stays there while every term is -0.
        stays = reduce("all", session, _is_minus_zero(a), axis, keepdims=keepdims)
        found = np.where(stays, initial, found)[()]
    return deliver(session, found if working == result else found.astype(result), out, "unsafe")


def _is_minus_zero(value: Any) -> Any:
    return value is not None and (value == 0) & np.signbit(value)


def _has_minus_zero(value: Any) -> bool:
    return bool(_is_minus_zero(value.real) or _is_minus_zero(value.imag))


def _extremum(kind: str, session: Session, a: Any, axis: Any = None, *args: Any, **kw: Any) -> Any:
    """These take no dtype."""
    if "dtype" in kw:
        raise TypeError("unexpected dtype")
    return reduce(kind, session, a, axis, None, *args, **kw)


def _selected_arg_extremum(kind: str, session: Session, selection: Any) -> Any:
    """The place in `a[mask]` is the count of chosen elements before the place in `a`."""
    values, mask = selection._values, selection._mask.array
    if not session.assumes(mask.any()):
        raise ValueError("an empty reduction has no identity")
    # If the filler wins, all values tie with it. It is then the first, and the count is 0.
    filled = np.where(mask, values, extreme(values.dtype, kind.removeprefix("arg")))
    places = new_range(session, mask.size).reshape(mask.shape)
    return (mask & (places < _arg_extremum(kind, session, filled))).sum()


def _arg_extremum(
    kind: str,
    session: Session,
    a: Any,
    axis: Any = None,
    out: Any = None,
    *,
    keepdims: bool = False,
) -> Any:
    if is_unresolved(a) and a.ndim == 1 and axis is None and out is None and not keepdims:
        return _selected_arg_extremum(kind, session, a)
    a = as_array(session, a)
    dtype = kernel_dtype(a.dtype)
    if dtype.kind == "c" or type(axis) is tuple:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    found = reduced(session, kind, a, axes_of(session, axis, a.ndim), dtype, keepdims)
    # NumPy lays these results out in C order.
    return deliver_through_copy(session, found.astype(INT64, order="C", copy=False), out)


for _kind in UFUNCS:
    _handler = partial(reduce if _kind in ("sum", "prod") else _extremum, _kind)
    records(getattr(np, _kind), getattr(np.ndarray, _kind))(_handler)
for _kind in ("argmin", "argmax"):
    records(getattr(np, _kind), getattr(np.ndarray, _kind))(partial(_arg_extremum, _kind))
records(np.amin)(partial(_extremum, "min"))
records(np.amax)(partial(_extremum, "max"))
