"""Means, variances, norms and the reductions that skip NaN, all made of plain reductions."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Unrecordable
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records, warn_user
from fusejit.frontend.numpy.functions.copies import OUT_OF_ANOTHER_DTYPE, deliver
from fusejit.frontend.numpy.functions.operands import as_array, kernel_dtype, python_value
from fusejit.frontend.numpy.functions.reductions import axes_of, extreme, reduce, reduced, unmasked
from fusejit.frontend.numpy.selection import is_unresolved
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import BOOL, INT64, DType
from fusejit.scalars.dtypes import FLOAT16, FLOAT32, part_dtype

_MOST_IN_FLOAT32 = 1 << 24


def _count(session: Session, a: Any, axis: Any, keepdims: bool, where: Any, dtype: DType) -> Any:
    """How many elements each result is made of, as a divisor for totals of `dtype`.

    NumPy divides in float64. float32 rounds to the same quotient while it holds the count exactly.
    """
    most = math.prod(a.shape[along] for along in axes_of(session, axis, a.ndim))
    is_exact = most <= _MOST_IN_FLOAT32
    if where is True:
        return most if is_exact else np.float64(most)
    counts = reduce("sum", session, np.broadcast_to(where, a.shape), axis, keepdims=keepdims)
    return counts.astype(part_dtype(dtype) if is_exact else np.float64)


def _warn(session: Session, message: str) -> None:
    # A replayed call would stay silent.
    session.transcript = None
    warn_user(message, RuntimeWarning)


def _working_dtype(source: DType, dtype: Any, out: Any) -> tuple[DType, DType]:
    """The dtypes in which a mean is computed and returned."""
    result = kernel_dtype(dtype or (np.float64 if source.kind in "biu" else source))
    if result.kind not in "fc":
        raise Unrecordable("there is no kernel for an integer mean")
    if out is not None and dtype is None and out.dtype.kind == "f":
        result = kernel_dtype(np.promote_types(result, out.dtype))
    return FLOAT32 if result == FLOAT16 else result, result


def _as_stored(total: Any, out: Any) -> Any:
    """NumPy keeps a total in `out` before it divides, where a narrower one may overflow."""
    if out is None or out.dtype == total.dtype:
        return total
    return total.astype(kernel_dtype(out.dtype)).astype(total.dtype)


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
    a, axis, where = unmasked(session, a, axis, keepdims, where)
    working, result = _working_dtype(a.dtype, dtype, out)
    count = _count(session, a, axis, keepdims, where, working)
    if where is True and not count:
        _warn(session, "Mean of empty slice")
    total = reduce("sum", session, a, axis, working, None, keepdims, where=where)
    # Totals of integers are whole, so it does not matter how often NumPy truncates them.
    is_whole = out is not None and a.dtype.kind in "biu" and out.dtype == INT64
    found = (_as_stored(total, out) / count).astype(result, copy=False)
    return deliver(session, found, out, "unsafe" if is_whole else "same_kind")


def _variance(
    is_root: bool,
    skips_nan: bool,
    session: Session,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    out: Any = None,
    ddof: Any = 0,
    keepdims: bool = False,
    *,
    where: Any = True,
    correction: Any = None,
    **options: Any,
) -> Any:
    """The variance or its root: in one pass, unless it is masked or complex."""
    if options.keys() - {"mean"} or (correction is not None and ddof):
        raise TypeError("bad arguments")
    ddof, centre = ddof if correction is None else correction, options.get("mean")
    a, axis, where = unmasked(session, a, axis, keepdims or centre is not None, where)
    working, result = _working_dtype(a.dtype, dtype, out)
    if (a.dtype.kind == "c" and dtype is not None) or getattr(centre, "dtype", result) != result:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    count, ddof = _count(session, a, axis, keepdims, where, working), python_value(session, ddof)
    if where is True and count <= ddof:
        _warn(session, "Degrees of freedom <= 0 for slice")
    freedom = count - (float(ddof) if ddof % 1 == 0 else np.float64(ddof))
    if where is not True or freedom <= 0:
        # With too few terms, `nanvar` of floats gives NaN and `var` divides by zero.
        least = np.nan if skips_nan and a.dtype.kind in "fc" else 0
        freedom = np.where(freedom > 0, freedom, least)
    axes = axes_of(session, axis, a.ndim)
    if centre is None and where is True and axes and count and working.kind == "f":
        total = reduced(session, "moments", a, axes, working, keepdims)
    else:
        if centre is None:
            total = reduce("sum", session, a, axis, working, None, True, where=where)
            centre = total / _count(session, a, axis, True, where, working)
            centre = centre.astype(working, copy=False)
        d = a.astype(working, copy=False) - centre
        squares = d.real * d.real + d.imag * d.imag if working.kind == "c" else d * d
        total = reduce("sum", session, squares, axis, None, None, keepdims, where=where)
    found = (_as_stored(total, out) / freedom).astype(part_dtype(working), copy=False)
    found = np.sqrt(found) if is_root else found
    return deliver(session, found.astype(part_dtype(result), copy=False), out, "same_kind")


records(np.var, np.ndarray.var)(partial(_variance, False, False))
records(np.std, np.ndarray.std)(partial(_variance, True, False))


@records(np.count_nonzero)
def count_nonzero(session: Session, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    flags = as_array(session, a).astype(BOOL, copy=False)
    return reduce("sum", session, flags, axis, keepdims=keepdims)


@records(np.ptp)
def ptp(session: Session, a: Any, axis: Any = None, out: Any = None, keepdims: bool = False) -> Any:
    most, least = (reduce(kind, session, a, axis, keepdims=keepdims) for kind in ("max", "min"))
    if out is None:
        return most - least
    if out.dtype.kind in "iu" and not np.can_cast(most.dtype, out.dtype):
        # NumPy starts the maximum from the first element as `out` holds it, which may have wrapped.
        raise Unrecordable(OUT_OF_ANOTHER_DTYPE)
    return deliver(session, most.astype(out.dtype, copy=False) - least, out, "same_kind")


def _skipping_nan(handler: Any, session: Session, a: Any, *args: Any, **options: Any) -> Any:
    a = as_array(session, a)
    if is_unresolved(a) and not args and options.keys() <= {"dtype", "ddof"}:
        a, _, options["where"] = unmasked(session, a, None, False, True)
    if a.dtype.kind in "fc":
        options["where"] = (a == a) & options.get("where", True)
    return handler(session, a, *args, **options)


def _nan_extremum(
    kind: str,
    session: Session,
    a: Any,
    axis: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if initial is not None and not isinstance(a, np.ndarray):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    a, initial = as_array(session, a), python_value(session, initial)
    if a.dtype.kind not in "fc":
        return reduce(kind, session, a, axis, None, out, keepdims, initial, where)
    if initial != initial or (initial is None and where is not True):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    missing = np.isnan(a)
    if initial is not None:
        return reduce(kind, session, a, axis, None, out, keepdims, initial, ~missing & where)
    filled = np.where(missing, extreme(a.dtype, kind), a)
    found = reduce(kind, session, filled, axis, keepdims=keepdims)
    none = reduce("all", session, missing, axis, keepdims=keepdims)
    chosen = np.where(none, np.nan, found)
    return deliver(session, chosen if chosen.ndim else chosen[()], out, "same_kind")  # type: ignore[arg-type]


records(np.nansum)(partial(_skipping_nan, partial(reduce, "sum")))
records(np.nanprod)(partial(_skipping_nan, partial(reduce, "prod")))
records(np.nanmean)(partial(_skipping_nan, mean))
records(np.nanvar)(partial(_skipping_nan, partial(_variance, False, True)))
records(np.nanstd)(partial(_skipping_nan, partial(_variance, True, True)))
records(np.nanmin)(partial(_nan_extremum, "min"))
records(np.nanmax)(partial(_nan_extremum, "max"))


@records(np.linalg.norm)
def norm(
    session: Session, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False
) -> Any:
    x = as_array(session, x)
    if x.dtype.kind not in "fc":
        x = x.astype(np.float64)
    rank = x.ndim if axis is None else len(axes_of(session, axis, x.ndim))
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
