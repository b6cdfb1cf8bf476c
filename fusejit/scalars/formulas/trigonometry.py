"""Circular functions and their inverses."""

import math
from fractions import Fraction

from fusejit.scalars.formulas import coefficients
from fusejit.scalars.formulas.constants import PI, rounding_shift, split
from fusejit.scalars.formulas.floats import signbit
from fusejit.scalars.formulas.value import (
    Value,
    copysign,
    fma,
    libdevice,
    polynomial,
    sqrt,
    where,
)

# Three parts of pi / 2 reduce arguments up to these. The C library takes larger ones.
_REDUCIBLE = {"float32": 2.0**17, "float64": 2.0**40}


def _reduce(x: Value) -> tuple[Value, Value, Value]:
    """Writes x = n pi / 2 + r + tail, with |r| about pi / 4 at most. Gives r, tail, n's bits."""
    shifted = fma(x, float(2 / PI), rounding_shift(x.dtype))
    n = shifted - rounding_shift(x.dtype)
    high, middle, low = split(PI / 2, x.dtype, 3)
    exact = fma(n, -high, x)
    r = fma(n, -low, fma(n, -middle, exact))
    return r, fma(n, -low, fma(n, -middle, exact - r)), shifted.bits


def _is_huge(x: Value) -> Value:
    return abs(x) > _REDUCIBLE[x.dtype.name]


def _sine_after_quarter_turns(r: Value, turns: Value) -> Value:
    z = r * r
    sine = fma(r * z, polynomial(z, coefficients.SIN[r.dtype.name]), r)
    cosine = fma(z, polynomial(z, coefficients.COS[r.dtype.name]), 1)
    half_turn_as_sign = (turns >> 1) << (8 * r.dtype.itemsize - 1)
    return (where((turns & 1).equals(0), sine, cosine).bits ^ half_turn_as_sign).view(r.dtype)


def _as_odd_function(of_magnitude: Value, x: Value) -> Value:
    """f(x) from f(|x|), which keeps the sign of a zero."""
    return (of_magnitude.bits ^ (x.bits & x.like(-0.0).bits)).view(x.dtype)


def _moderate_sin(x: Value) -> tuple[Value, Value]:
    r, _, turns = _reduce(abs(x))
    return _as_odd_function(_sine_after_quarter_turns(r, turns), x), _is_huge(x)


def _moderate_cos(x: Value) -> tuple[Value, Value]:
    r, _, turns = _reduce(x)
    return _sine_after_quarter_turns(r, turns + 1), _is_huge(x)


def _moderate_tan(x: Value) -> tuple[Value, Value]:
    r, tail, turns = _reduce(abs(x))
    z = r * r
    tangent = r + fma(r * z, polynomial(z, coefficients.TAN[x.dtype.name]), fma(tail, z, tail))
    return _as_odd_function(where((turns & 1).equals(0), tangent, -1 / tangent), x), _is_huge(x)


@libdevice("sin")
def sin(x: Value) -> Value:
    return x.emitter.with_library_fallback("sin", _moderate_sin, x)


@libdevice("cos")
def cos(x: Value) -> Value:
    return x.emitter.with_library_fallback("cos", _moderate_cos, x)


@libdevice("tan")
def tan(x: Value) -> Value:
    return x.emitter.with_library_fallback("tan", _moderate_tan, x)


def _subtracted_from(constant: Fraction, head: Value, tail: Value) -> Value:
    high, low = split(constant, head.dtype)
    return (high - head) + (low - tail)


def _arcsine_terms(x: Value) -> tuple[Value, Value, Value]:
    """Whether |x| > 1/2, and the head and tail of acos |x| if so, or else of asin |x|."""
    # acos(a) = 2 asin(sqrt((1 - a) / 2))
    a = abs(x)
    outer = a > 0.5
    z = where(outer, fma(a, -0.5, 0.5), a * a)
    head = where(outer, 2 * sqrt(z), a)
    return outer, head, head * z * polynomial(z, coefficients.ASIN[x.dtype.name])


@libdevice("asin")
def arcsin(x: Value) -> Value:
    outer, head, tail = _arcsine_terms(x)
    return copysign(where(outer, _subtracted_from(PI / 2, head, tail), head + tail), x)


@libdevice("acos")
def arccos(x: Value) -> Value:
    outer, head, tail = _arcsine_terms(x)
    near_ends = where(x < 0, _subtracted_from(PI, head, tail), head + tail)
    return where(outer, near_ends, _subtracted_from(PI / 2, copysign(head, x), copysign(tail, x)))


def _first_quadrant_angle(ratio: Value, steep: Value) -> Value:
    """atan(ratio), or its complement if `steep`, for a ratio between 0 and 1."""
    z = ratio * ratio
    tail = ratio * z * polynomial(z, coefficients.ATAN[ratio.dtype.name])
    return where(steep, _subtracted_from(PI / 2, ratio, tail), ratio + tail)


@libdevice("atan")
def arctan(x: Value) -> Value:
    steep = abs(x) > 1
    return copysign(_first_quadrant_angle(where(steep, 1 / abs(x), abs(x)), steep), x)


@libdevice("atan2")
def arctan2(y: Value, x: Value) -> Value:
    rise, run = abs(y), abs(x)
    steep = rise > run
    ratio = where(steep, run, rise) / where(steep, rise, run)
    # Two zeros lie along the axis, and two infinities on the diagonal.
    diagonal = where(run.equals(0), 0, x.like(math.pi / 4))
    angle = where(rise.equals(run), diagonal, _first_quadrant_angle(ratio, steep))
    return copysign(where(signbit(x), math.pi - angle, angle), y)
