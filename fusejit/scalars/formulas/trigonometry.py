"""Circular functions and their inverses."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial
from itertools import pairwise

import numpy as np

from fusejit.ir.expr import INT64
from fusejit.scalars.dtypes import FLOAT32, FLOAT64
from fusejit.scalars.formulas import coefficients
from fusejit.scalars.formulas.casts import convert
from fusejit.scalars.formulas.constants import PI, rounding_shift, split
from fusejit.scalars.formulas.floats import exact_product, exact_sum, isinf, signbit
from fusejit.scalars.formulas.value import (
    Value,
    copysign,
    fma,
    libdevice,
    or_else_standard,
    polynomial,
    sqrt,
    where,
)

# Writes x >= 0 as n pi / 2 + r + tail, with |r| about pi / 4 at most. Gives r, tail and n's bits.
Reduction = Callable[[Value], tuple[Value, Value, Value]]

# The largest arguments that three parts of pi / 2 can reduce.
_MODERATE = {FLOAT32: 2.0**17, FLOAT64: 2.0**40}

# 2 / pi in binary, after a word of zeros.
_TWO_OVER_PI = [int(2 / PI * 2 ** (32 * word)) % 2**32 for word in range(8)]


def _reduce_moderate(x: Value) -> tuple[Value, Value, Value]:
    shifted = fma(x, float(2 / PI), rounding_shift(x.dtype))
    n = shifted - rounding_shift(x.dtype)
    high, middle, low = split(PI / 2, x.dtype, 3)
    exact = fma(n, -high, x)
    r = fma(n, -low, fma(n, -middle, exact))
    # `exact - r` is itself exact unless r is small, and there the tail does not matter.
    tail = where(abs(r) > 0.25, fma(n, -low, fma(n, -middle, exact - r)), 0)
    return r, tail, shifted.bits


def _quarter_turns(x: Value) -> Value:
    """x 2 / pi modulo 4, with 62 bits after the point, for a huge float32 (Payne and Hanek)."""
    # Earlier bits of 2 / pi add only multiples of 4, so start at the one that x moves to weight 2.
    start = (x.bits >> 23) - 120
    words = [start.like(word) for word in _TWO_OVER_PI[:4]]
    for skipped in range(1, 5):
        later = zip(_TWO_OVER_PI[skipped:], words, strict=False)
        words = [where(start >= 32 * skipped, new, old) for new, old in later]
    mantissa, shift, *wide = (
        convert(value, np.dtype(np.uint64))
        for value in ((x.bits & (2**23 - 1)) | 2**23, start & 31, *words)
    )
    high, middle, low = (mantissa * (((a << 32 | b) << shift) >> 32) for a, b in pairwise(wide))
    return (high << 32) + middle + (low >> 32)


def _reduce_huge(x: Value) -> tuple[Value, Value, Value]:
    turns = _quarter_turns(x)
    fraction = (turns << 2).view(INT64) >> 2
    head = convert(fraction, FLOAT32)
    rest = convert(fraction - convert(head, INT64), FLOAT32)
    unit, unit_tail = split(PI / 2**63, FLOAT32)
    product, error = exact_product(head, x.like(unit))
    r, tail = exact_sum(product, fma(rest, unit, fma(head, unit_tail, error)))
    return where(isinf(x), math.nan, r), tail, convert((turns + 2**61) >> 62, x.bits.dtype)


def _periodic(name: str, formula: Callable[[Value, Reduction], Value], x: Value) -> Value:
    def usual(x: Value) -> tuple[Value, Value]:
        return formula(x, _reduce_moderate), abs(x) > _MODERATE[x.dtype]

    if x.dtype == FLOAT64:
        return or_else_standard(name, usual, x)
    # On a GPU too, because CUDA's own sinf needs float64 and a stack for huge arguments.
    return x.emitter.with_fallback(name, usual, lambda x: formula(x, _reduce_huge), x)


def _sine_after_quarter_turns(r: Value, turns: Value) -> Value:
    z = r * r
    sine = fma(r * z, polynomial(z, coefficients.SIN[r.dtype.name]), r)
    cosine = fma(z, polynomial(z, coefficients.COS[r.dtype.name]), 1)
    half_turn_as_sign = (turns >> 1) << (8 * r.dtype.itemsize - 1)
    return (where((turns & 1).equals(0), sine, cosine).bits ^ half_turn_as_sign).view(r.dtype)


def _as_odd_function(of_magnitude: Value, x: Value) -> Value:
    """f(x) from f(|x|), which keeps the sign of a zero."""
    return (of_magnitude.bits ^ (x.bits & x.like(-0.0).bits)).view(x.dtype)


def _sin(x: Value, reduce: Reduction) -> Value:
    r, _, turns = reduce(abs(x))
    return _as_odd_function(_sine_after_quarter_turns(r, turns), x)


def _cos(x: Value, reduce: Reduction) -> Value:
    r, _, turns = reduce(abs(x))
    return _sine_after_quarter_turns(r, turns + 1)


def _tan(x: Value, reduce: Reduction) -> Value:
    r, tail, turns = reduce(abs(x))
    z = r * r
    tangent = r + fma(r * z, polynomial(z, coefficients.TAN[x.dtype.name]), fma(tail, z, tail))
    return _as_odd_function(where((turns & 1).equals(0), tangent, -1 / tangent), x)


sin = partial(_periodic, "sin", _sin)
cos = partial(_periodic, "cos", _cos)
tan = partial(_periodic, "tan", _tan)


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
