"""The common functions of `scipy.special`, as formulas in NumPy's ufuncs."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np
from scipy import special

from fusejit.frontend.numpy.array import Unrecordable, kind_for, new_array
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.copies import deliver
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    is_number,
    peek,
    readable,
    sole_output,
)
from fusejit.frontend.numpy.originals import library_takes
from fusejit.frontend.tape.forms import common_order, dense
from fusejit.frontend.tape.session import THREAD, Session
from fusejit.frontend.tape.tables import Polynomial
from fusejit.ir.expr import DType
from fusejit.scalars.formulas.coefficients import ERF, ERFC, LOG_GAMMA, STIRLING

# A formula takes the result's dtype, which says how many digits matter, and then its arguments.
Formula = Callable[..., Any]

_TAIL_CENTRE = 4.0
# From here on, erfc is below the least float64.
_TAIL_END = 27.3
_STIRLING_START = 7.5


def _polynomial(table: Mapping[str, tuple[float, ...]], dtype: DType, x: Any) -> Any:
    session = THREAD.session
    assert session is not None
    view = readable(session, x)
    form = dense(x.shape, x.dtype, common_order([view.form], x.shape))
    return new_array(session, Polynomial(table[dtype.name]), form, [view], kind_for(x.shape))


def _tail(dtype: DType, x: Any) -> Any:
    """erfc(|x|)."""
    x = np.minimum(abs(x), _TAIL_END)
    scaled = _polynomial(ERFC, dtype, (x - _TAIL_CENTRE) / (x + _TAIL_CENTRE))
    return np.exp(-x * x) * (scaled / (1.0 + 2.0 * x))


def _erf(dtype: DType, x: Any) -> Any:
    near = x * _polynomial(ERF, dtype, np.minimum(x * x, 1.0))
    # From 6 on the tail is lost in the rounding, and its tiny values would be slow.
    far = np.copysign(1.0 - _tail(dtype, np.minimum(abs(x), 6.0)), x)
    return np.where(abs(x) < 1.0, near, far)


def _erfc(dtype: DType, x: Any) -> Any:
    tail = _tail(dtype, x)
    return np.where(x == 0.0, 1.0, np.where(x < 0.0, 2.0 - tail, tail))


def _ndtr(dtype: DType, x: Any) -> Any:
    return 0.5 * _erfc(dtype, x * -math.sqrt(0.5))


def _gammaln(dtype: DType, x: Any) -> Any:
    size = abs(x)
    # A small argument moves by whole steps to within 1/2 of 2, and each step is a factor.
    small = np.minimum(size, _STIRLING_START)
    nearest = np.minimum(np.rint(small), 7.0)
    rest = small - nearest
    factors = np.where(nearest < 2.0, rest + 1.0, 1.0) * np.where(nearest < 1.0, rest, 1.0)
    for step in range(2, 7):
        factors = factors * np.where(nearest > float(step), rest + float(step), 1.0)
    is_large = size >= _STIRLING_START
    logarithm = np.log(np.where(is_large, size, factors))
    near = rest * _polynomial(LOG_GAMMA, dtype, rest)
    near = near + np.where(nearest < 2.0, -logarithm, logarithm)
    inverse = 1.0 / np.clip(size, _STIRLING_START, 1e100)
    series = inverse * _polynomial(STIRLING, dtype, inverse * inverse)
    far = (size - 0.5) * logarithm - size + (series + 0.5 * math.log(2 * math.pi))
    positive = np.where(is_large, far, near)
    # gamma(-s) gamma(s) = -pi / (s sin(pi s)), where the sine is 0 only at a pole.
    sine = np.sin(math.pi * abs(size - np.rint(size))) / math.pi
    negative = np.where(sine == 0.0, np.inf, -np.log(size * sine) - positive)
    found = np.where(x < -1e-100, negative, positive)
    return np.where(np.isinf(x), x, found)


def _expit(dtype: DType, x: Any) -> Any:
    return 1.0 / (1.0 + np.exp(-x))


def _log_expit(dtype: DType, x: Any) -> Any:
    return np.minimum(x, 0.0) - np.log1p(np.exp(-abs(x)))


def _logit(dtype: DType, x: Any) -> Any:
    """Near 1/2 the odds are near 1, and only their distance from it keeps the digits."""
    is_central = abs(x - 0.5) < 0.25
    return np.where(is_central, np.log1p((2.0 * x - 1.0) / (1.0 - x)), np.log(x / (1.0 - x)))


def _x_times(logarithm: Any, dtype: DType, x: Any, y: Any) -> Any:
    return np.where((x == 0.0) & ~np.isnan(y), 0.0, x * logarithm(y))


# Each with whether it computes float32 results in float64, as SciPy does.
_UFUNCS: dict[str, tuple[Formula, bool]] = {
    "erf": (_erf, True),
    "erfc": (_erfc, True),
    "ndtr": (_ndtr, True),
    "gammaln": (_gammaln, True),
    "expit": (_expit, False),
    "log_expit": (_log_expit, False),
    "logit": (_logit, False),
    "xlogy": (partial(_x_times, np.log), False),
    "xlog1py": (partial(_x_times, np.log1p), False),
}


def _apply(session: Session, formula: Formula, dtype: DType, arrays: list[Any]) -> Any:
    return formula(dtype, *arrays)


# SciPy takes one branch of these formulas, and has no temporaries.
_apply_long = library_takes(0.25)(_apply)


def _call(ufunc: Any, session: Session, *args: Any, out: Any = None) -> Any:
    formula, is_widened = _UFUNCS[ufunc.__name__]
    if len(args) > ufunc.nin:
        *args, out = args  # type: ignore[assignment]
    out = sole_output(out)
    arrays = [as_array(session, arg) for arg in args]
    pairs = zip(args, arrays, strict=True)
    models = (peek(arg) if is_number(arg) else np.ones(1, array.dtype) for arg, array in pairs)
    dtype = ufunc(*models).dtype
    if dtype.kind != "f" or (out is not None and out.dtype.kind != "f"):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    working = np.float64 if is_widened else dtype
    apply = _apply_long if is_widened else _apply
    result = apply(session, formula, dtype, [array.astype(working, copy=False) for array in arrays])
    result = result.astype(dtype, copy=False)
    return deliver(session, result if result.ndim else result[()], out, "same_kind")


for _name in _UFUNCS:
    records(_ufunc := getattr(special, _name))(partial(_call, _ufunc))


def _floats(session: Session, x: Any) -> Any:
    x = as_array(session, x)
    if x.dtype.char not in "fd" or not (x.size and x.ndim):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    return x


@records(special.softmax)
def softmax(session: Session, x: Any, axis: Any = None) -> Any:
    x = _floats(session, x)
    powers = np.exp(x - x.max(axis, keepdims=True))
    return powers / powers.sum(axis, keepdims=True)


@records(special.log_softmax)
def log_softmax(session: Session, x: Any, axis: Any = None) -> Any:
    x = _floats(session, x)
    peak = x.max(axis, keepdims=True)
    below = x - np.where(np.isfinite(peak), peak, 0.0)
    return below - np.log(np.exp(below).sum(axis, keepdims=True))


@records(special.logsumexp)
def logsumexp(session: Session, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
    """The largest terms are counted apart, so that the others are not lost beside them."""
    a = _floats(session, a)
    peak = a.max(axis, keepdims=True)
    is_peak = a == peak
    count = is_peak.astype(a.dtype).sum(axis, keepdims=True)
    others = np.where(is_peak, 0.0, np.exp(a - peak)).sum(axis, keepdims=True)
    total = np.log1p(others / count) + np.log(count) + peak
    total = total if keepdims else total.squeeze(axis)
    return total if total.ndim else total[()]
