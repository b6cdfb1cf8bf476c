"""Functions that are a few ufuncs in a row."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable
from fusejit.frontend.numpy.dispatch import NO_KERNEL, UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.copies import deliver
from fusejit.frontend.numpy.functions.elementwise import call_ufunc
from fusejit.frontend.numpy.functions.operands import as_array, is_number, python_value, sole_output
from fusejit.frontend.numpy.functions.reductions import UFUNCS, reduce
from fusejit.frontend.numpy.library import plain
from fusejit.frontend.tape.session import Session

_CLIP = np._core.umath.clip  # type: ignore[attr-defined]
# Beyond this, NumPy's power of ten is no longer the exact one.
_MAX_DECIMALS = 22


@records(np.ufunc.outer)
def _outer(ufunc: Any, session: Session, a: Any, b: Any, **options: Any) -> Any:
    a, b = as_array(session, a), as_array(session, b)
    return call_ufunc(ufunc, session, a[(..., *[None] * b.ndim)], b, **options)


@records(np.ufunc.reduce)
def _reduce(
    ufunc: Any, session: Session, a: Any, axis: Any = 0, *, out: Any = None, **options: Any
) -> Any:
    kinds = [kind for kind, found in UFUNCS.items() if found is ufunc]
    if not kinds:
        raise Unrecordable(NO_KERNEL)
    return reduce(kinds[0], session, a, axis, out=sole_output(out), **options)


@records(np.ndarray.clip)
def clip_method(
    session: Session, a: Any, min: Any = None, max: Any = None, out: Any = None, **options: Any
) -> Any:
    a = as_array(session, a)
    if a.dtype.kind in "iu":
        # A Python int beyond the dtype's range is no bound at all.
        limits = np.iinfo(a.dtype)
        min = None if type(min) is int and min < limits.min else min
        max = None if type(max) is int and max > limits.max else max
    if min is None or max is None:
        ufunc = np.positive if min is max else np.minimum if min is None else np.maximum
        bounds = [bound for bound in (min, max) if bound is not None]
        return call_ufunc(ufunc, session, a, *bounds, out=out, **options)
    return call_ufunc(_CLIP, session, a, min, max, out=out, **options)


@records(np.clip)
def clip(session: Session, a: Any, *args: Any, **options: Any) -> Any:
    if len(args) + len(options.keys() & {"a_min", "a_max"}) == 1:
        raise TypeError("a bound is missing")
    renamed = {name.removeprefix("a_"): value for name, value in options.items()}
    return clip_method(session, a, *args, **renamed)


@records(np.round, np.around, np.ndarray.round)
def round_(session: Session, a: Any, decimals: Any = 0, out: Any = None) -> Any:
    a, decimals = as_array(session, a), operator.index(python_value(session, decimals))
    kind = a.dtype.kind
    if kind == "b" or abs(decimals) > _MAX_DECIMALS:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if kind == "c":
        result = np.empty_like(a)
        result.real, result.imag = (round_(session, part, decimals) for part in (a.real, a.imag))
        return deliver(session, result if a.ndim else result[()], out, "same_kind")
    if kind in "iu" and decimals >= 0:
        return deliver(session, np.positive(a), out, "same_kind")
    if decimals == 0:
        return deliver(session, np.rint(a), out, "same_kind")
    scale, dtype = 10.0 ** abs(decimals), a.dtype if out is None else out.dtype
    there, back = (np.multiply, np.divide) if decimals > 0 else (np.divide, np.multiply)
    # With `out`, NumPy keeps each step's result in it.
    scaled = there(a, scale) if out is None else there(a, scale).astype(dtype, casting="same_kind")
    return deliver(session, back(np.rint(scaled), scale).astype(dtype, copy=False), out)


@records(np.fix)
def fix(session: Session, x: Any, out: Any = None) -> Any:
    return call_ufunc(np.trunc, session, x, out=out)


@records(np.ndarray.conj, np.ndarray.conjugate)
def conjugate(session: Session, a: Recorded) -> Any:
    return np.conjugate(a) if a.dtype.kind == "c" else a


@records(np.isclose)
def isclose(
    session: Session, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    a, b = (value if is_number(value) else as_array(session, value) for value in (a, b))
    if not is_number(b):
        b = b.astype(np.result_type(b, 1.0), copy=False)
    elif isinstance(b := plain(b), int | np.integer):
        b = float(b) if isinstance(b, int) else np.float64(b)
    with np.errstate(invalid="ignore"):
        close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return close | np.isnan(a) & np.isnan(b) if equal_nan else close


@records(np.select)
def select(session: Session, condlist: Any, choicelist: Any, default: Any = 0) -> Any:
    conditions = [as_array(session, condition) for condition in condlist]
    choices = [c if is_number(c) else as_array(session, c) for c in (*choicelist, default)]
    if not conditions or any(condition.dtype.kind != "b" for condition in conditions):
        raise TypeError("the conditions must be boolean")
    dtype = np.result_type(*choices)
    *typed, result = (dtype.type(plain(c)) if is_number(c) else c.astype(dtype) for c in choices)
    for condition, choice in reversed(list(zip(conditions, typed, strict=True))):
        result = np.where(condition, choice, result)
    return result.astype(dtype, order="C", copy=False)


@records(np.trace, np.ndarray.trace)
def trace(
    session: Session, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None
) -> Any:
    return as_array(session, a).diagonal(offset, axis1, axis2).sum(-1, dtype)


@records(np.diag)
def diag(session: Session, v: Any, k: int = 0) -> Any:
    if np.ndim(v) != 2:
        raise Unrecordable("there is no kernel that builds a diagonal matrix")
    return as_array(session, v).diagonal(k)
