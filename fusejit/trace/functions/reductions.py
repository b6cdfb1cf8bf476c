"""Sums, extrema, means and their relatives, over any axes."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from fusejit.ir.expr import BOOL, INT64, DType
from fusejit.trace.array import Recorded, Unrecordable, kind_for, new_array
from fusejit.trace.dispatch import records
from fusejit.trace.forms import common_order, dense
from fusejit.trace.functions.joining import deliver
from fusejit.trace.functions.operands import as_array, kernel_dtype, python_value, readable
from fusejit.trace.operations import COPY, Reduction
from fusejit.trace.selection import is_unresolved
from fusejit.trace.session import Session
from fusejit.trace.tape import Number

UFUNCS: dict[str, Any] = {
    "sum": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "any": np.logical_or,
    "all": np.logical_and,
}
_IDENTITIES = {"sum": 0, "prod": 1, "any": False, "all": True}
_HALF, _SINGLE = np.dtype(np.float16), np.dtype(np.float32)


def _axes(session: Session, axis: Any, rank: int) -> tuple[int, ...]:
    if axis is None:
        return tuple(range(rank))
    if type(axis) is list:
        raise TypeError("axis cannot be a list")
    return tuple(sorted(normalize_axis_tuple(python_value(session, axis), rank)))


def _reduced(
    session: Session, kind: str, a: Recorded, axes: tuple[int, ...], dtype: DType, keepdims: bool
) -> Any:
    """Record the reduction itself, computed in `dtype`."""
    view = readable(session, a)
    source = view.form
    kept = [axis for axis in range(len(source.shape)) if keepdims or axis not in axes]
    shape = tuple(1 if axis in axes else source.shape[axis] for axis in kept)
    order = [kept.index(axis) for axis in common_order([source], source.shape) if axis in kept]
    form = dense(shape, INT64 if kind.startswith("arg") else dtype, order)
    if not math.prod(source.shape[axis] for axis in axes):
        if kind not in _IDENTITIES:
            raise ValueError("an empty reduction has no identity")
        identity = Number(dtype.type(_IDENTITIES[kind]), True)
        return new_array(session, COPY, form, [identity], kind_for(shape))
    if not axes:
        operand = Number(np.int64(0), True) if kind.startswith("arg") else view
        return new_array(session, COPY, form, [operand], kind_for(shape))
    return new_array(session, Reduction(kind, axes, dtype), form, [view], kind_for(shape))


def _unmasked(
    session: Session, a: Any, axis: Any, keepdims: bool, where: Any
) -> tuple[Any, Any, Any]:
    """An array, axes and `where`. To reduce `a[mask]` is to reduce `a` where `mask`."""
    if is_unresolved(a) and not keepdims and where is True:
        mask = a._mask
        if axis is None:
            return a._values, None, mask.spread
        if _axes(session, axis, a.ndim) == (mask.before,):
            return a._values, tuple(range(mask.before, mask.before + mask.array.ndim)), mask.spread
    a = as_array(session, a)
    if where is not True:
        where = as_array(session, where)
        readable(session, where).form.broadcast(a.shape)
        if where.dtype != BOOL:
            raise TypeError("where= is not boolean")
    return a, axis, where


def _extreme(dtype: DType, kind: str) -> Any:
    """The value that loses every `min` or `max`."""
    if dtype.kind == "b":
        return np.bool_(kind == "min")
    if dtype.kind in "iu":
        return dtype.type(np.iinfo(dtype).max if kind == "min" else np.iinfo(dtype).min)
    if dtype.kind == "c":
        raise Unrecordable("there is no kernel for masked extrema of complex numbers")
    return dtype.type(np.inf if kind == "min" else -np.inf)


def reduce(
    kind: str,
    session: Session,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    is_selection = is_unresolved(a)
    a, axis, where = _unmasked(session, a, axis, keepdims, where)
    if dtype is None and out is not None and out.dtype != a.dtype:
        raise Unrecordable("there is no kernel for an out= of another dtype")
    model = np.zeros(1, kernel_dtype(a.dtype))
    result = kernel_dtype(UFUNCS[kind].reduce(model, dtype=dtype).dtype)
    if result == BOOL and kind in ("sum", "prod", "max", "min"):
        kind = "any" if kind in ("sum", "max") else "all"
        if initial is None and (not a.size or where is not True):
            raise Unrecordable("there is no kernel for these arguments")
    if where is not True:
        if kind not in _IDENTITIES and initial is None and not (is_selection and where.any()):
            raise ValueError("an empty reduction has no identity")
        neutral = result.type(_IDENTITIES[kind]) if kind in _IDENTITIES else _extreme(result, kind)
        a = np.where(where, a.astype(result, copy=False), neutral)
    working = _SINGLE if result == _HALF and kind in ("sum", "prod") else result
    if working != result:
        a = a.astype(result, copy=False)
    found = _reduced(session, kind, a, _axes(session, axis, a.ndim), working, keepdims)
    if initial is not None:
        found = UFUNCS[kind](found, result.type(python_value(session, initial)))
    return deliver(session, found.astype(result, copy=False), out)


def _extremum(kind: str, session: Session, a: Any, axis: Any = None, *args: Any, **kw: Any) -> Any:
    """These take no dtype."""
    if "dtype" in kw:
        raise TypeError("unexpected dtype")
    return reduce(kind, session, a, axis, None, *args, **kw)


def _arg_extremum(
    kind: str,
    session: Session,
    a: Any,
    axis: Any = None,
    out: Any = None,
    *,
    keepdims: bool = False,
) -> Any:
    a = as_array(session, a)
    dtype = kernel_dtype(a.dtype)
    if dtype.kind == "c" or type(axis) is tuple:
        raise Unrecordable("there is no kernel for these arguments")
    found = _reduced(session, kind, a, _axes(session, axis, a.ndim), dtype, keepdims)
    # NumPy lays these results out in C order.
    return deliver(session, found.astype(INT64, order="C", copy=False), out)


for _kind in UFUNCS:
    _handler = partial(reduce if _kind in ("sum", "prod") else _extremum, _kind)
    records(getattr(np, _kind), getattr(np.ndarray, _kind))(_handler)
for _kind in ("argmin", "argmax"):
    records(getattr(np, _kind), getattr(np.ndarray, _kind))(partial(_arg_extremum, _kind))
records(np.amin)(partial(_extremum, "min"))
records(np.amax)(partial(_extremum, "max"))


def _count(session: Session, a: Any, axis: Any, keepdims: bool, where: Any, dtype: DType) -> Any:
    """How many elements each result is made of."""
    if where is True:
        count = math.prod(a.shape[along] for along in _axes(session, axis, a.ndim))
        if not count:
            raise Unrecordable("NumPy warns about an empty mean")
        return count
    counts = reduce("sum", session, np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return counts.astype(np.empty(0, dtype).real.dtype)


def _working_dtype(source: DType, dtype: Any) -> tuple[DType, DType]:
    """The dtypes in which a mean is computed and returned."""
    result = kernel_dtype(dtype or (np.float64 if source.kind in "biu" else source))
    if result.kind not in "fc":
        raise Unrecordable("there is no kernel for an integer mean")
    return _SINGLE if result == _HALF else result, result


@records(np.mean, np.ndarray.mean)
def mean(
    session: Session,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    a, axis, where = _unmasked(session, a, axis, keepdims, where)
    working, result = _working_dtype(a.dtype, dtype)
    count = _count(session, a, axis, keepdims, where, working)
    total = reduce("sum", session, a, axis, working, None, keepdims, None, where)
    return deliver(session, (total / count).astype(result, copy=False), out)


def _spread(
    is_root: bool,
    session: Session,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
) -> Any:
    """The variance or its root: in one pass, unless it is masked or complex."""
    a, axis, where = _unmasked(session, a, axis, keepdims, where)
    working, result = _working_dtype(a.dtype, dtype)
    if a.dtype.kind == "c" and dtype is not None:
        raise Unrecordable("there is no kernel for these arguments")
    count, ddof = _count(session, a, axis, keepdims, where, working), python_value(session, ddof)
    if where is True and count <= ddof:
        raise Unrecordable("NumPy warns about too few degrees of freedom")
    freedom = count - float(ddof) if where is True else np.maximum(count - float(ddof), 0)
    axes = _axes(session, axis, a.ndim)
    if where is True and axes and working.kind == "f":
        found = _reduced(session, "moments", a, axes, working, keepdims) / freedom
    else:
        d = a - mean(session, a, axis, working, None, True, where=where)
        squares = d.real * d.real + d.imag * d.imag if working.kind == "c" else d * d
        found = reduce("sum", session, squares, axis, None, None, keepdims, None, where) / freedom
    found = np.sqrt(found) if is_root else found
    return deliver(session, found.astype(np.empty(0, result).real.dtype, copy=False), out)


records(np.var, np.ndarray.var)(partial(_spread, False))
records(np.std, np.ndarray.std)(partial(_spread, True))


@records(np.count_nonzero)
def count_nonzero(session: Session, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    flags = as_array(session, a).astype(BOOL, copy=False)
    return reduce("sum", session, flags, axis, keepdims=keepdims)


@records(np.ptp)
def ptp(session: Session, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    most, least = (reduce(kind, session, a, axis, keepdims=keepdims) for kind in ("max", "min"))
    return deliver(session, most - least, out)


def _skipping_nan(handler: Any, session: Session, a: Any, *args: Any, **options: Any) -> Any:
    a = as_array(session, a)
    if a.dtype.kind in "fc":
        options["where"] = (a == a) & options.get("where", True)
    return handler(session, a, *args, **options)


def _nan_extremum(
    kind: str, session: Session, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    a = as_array(session, a)
    if a.dtype.kind not in "fc":
        return reduce(kind, session, a, axis, None, out, keepdims)
    missing = np.isnan(a)
    filled = np.where(missing, _extreme(a.dtype, kind), a)
    found = reduce(kind, session, filled, axis, keepdims=keepdims)
    none = reduce("all", session, missing, axis, keepdims=keepdims)
    chosen = np.where(none, np.nan, found)
    return deliver(session, chosen if chosen.ndim else chosen[()], out)  # type: ignore[arg-type]


records(np.nansum)(partial(_skipping_nan, partial(reduce, "sum")))
records(np.nanprod)(partial(_skipping_nan, partial(reduce, "prod")))
records(np.nanmean)(partial(_skipping_nan, mean))
records(np.nanvar)(partial(_skipping_nan, partial(_spread, False)))
records(np.nanstd)(partial(_skipping_nan, partial(_spread, True)))
records(np.nanmin)(partial(_nan_extremum, "min"))
records(np.nanmax)(partial(_nan_extremum, "max"))


@records(np.linalg.norm)
def norm(
    session: Session, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    x = as_array(session, x)
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    rank = x.ndim if axis is None else len(_axes(session, axis, x.ndim))
    is_euclidean = (ord is None and (axis is None or rank in (1, 2))) or (ord, rank) == ("fro", 2)
    if not is_euclidean and (rank != 1 or isinstance(ord, str)):
        raise Unrecordable("there is no kernel for matrix norms other than Frobenius's")
    return vector_norm(session, x, axis=axis, keepdims=keepdims, ord=2 if is_euclidean else ord)


@records(np.linalg.vector_norm)
def vector_norm(
    session: Session, x: Any, *, axis: Any = None, keepdims: bool = False, ord: Any = 2
) -> Any:
    x, ord = as_array(session, x), python_value(session, ord)
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    over = {"axis": axis, "keepdims": keepdims}
    if ord == 2:
        squares = x.real * x.real + x.imag * x.imag if x.dtype.kind == "c" else x * x
        return np.sqrt(reduce("sum", session, squares, **over))
    size = np.abs(x)
    if ord in (np.inf, -np.inf):
        return reduce("max" if ord > 0 else "min", session, size, **over)
    if ord in (0, 1):
        return reduce("sum", session, size if ord else (size != 0).astype(size.dtype), **over)
    return reduce("sum", session, size ** float(ord), **over) ** (1 / float(ord))
