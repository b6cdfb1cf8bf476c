"""The exponential function and the hyperbolic functions made from it."""

from fusejit.scalars.formulas import coefficients
from fusejit.scalars.formulas.constants import LN2, LOG2_E, rounding_shift, split
from fusejit.scalars.formulas.value import (
    Value,
    at_least,
    at_most,
    copysign,
    fma,
    libdevice,
    polynomial,
    where,
)


def _exponent_limit(x: Value) -> int:
    """Two to this power overflows, and its reciprocal rounds to zero."""
    return x.bias + x.info.nmant + 2


def _reduce(x: Value, offset: int, parts: int = 2) -> tuple[Value, Value]:
    """Writes x = n ln 2 + r with |r| <= ln 2 / 2. Gives r, and n + offset in the low bits."""
    shift = rounding_shift(x.dtype) + offset
    shifted = fma(x, float(LOG2_E), shift)
    n = shifted - shift
    for part in split(LN2, x.dtype, parts):
        x = fma(n, -part, x)
    return x, shifted.bits


def _factors(fields: Value, like: Value) -> tuple[Value, Value]:
    """Two normal floats whose product is 2**n, from n + 2 bias. 2**n itself may be out of range."""
    digits = like.info.nmant
    first = (fields >> 1) << digits
    return first.view(like.dtype), ((fields << digits) - first).view(like.dtype)


def _scaled(x: Value, fields: Value) -> Value:
    first, second = _factors(fields, x)
    return x * first * second


def _exp_reduced(r: Value) -> Value:
    return fma(fma(polynomial(r, coefficients.EXP[r.dtype.name]), r, 1), r, 1)


def _expm1_reduced(r: Value) -> Value:
    return fma(polynomial(r, coefficients.EXP[r.dtype.name]), r * r, r)


def exp_of_sum(x: Value, tail: Value | None = None, doublings: int = 0) -> Value:
    """`2**doublings * exp(x + tail)`, where `tail` is about the rounding error of `x`."""
    limit = _exponent_limit(x) * float(LN2)
    r, fields = _reduce(at_least(at_most(x, limit), -limit), 2 * x.bias + doublings)
    if tail is not None:
        r = where(abs(x) < limit, r + tail, r)
    return _scaled(_exp_reduced(r), fields)


@libdevice("exp")
def exp(x: Value) -> Value:
    return exp_of_sum(x)


@libdevice("exp2")
def exp2(x: Value) -> Value:
    x = at_least(at_most(x, _exponent_limit(x)), -_exponent_limit(x))
    shift = rounding_shift(x.dtype) + 2 * x.bias
    shifted = x + shift
    return _scaled(_exp_reduced((x - (shifted - shift)) * float(LN2)), shifted.bits)


def _scaled_expm1(x: Value, scale: float) -> Value:
    """`scale * expm1(x)`, which overflows only if the result does."""
    limit = _exponent_limit(x) * float(LN2)
    r, fields = _reduce(at_least(at_most(x, limit), -limit / 2), 2 * x.bias)
    # With a b = 2**n:  expm1(x) = (a expm1(r) + (a - 1 / b)) b
    a, b = _factors(fields, x)
    inverse_b = ((2 * x.bias << x.info.nmant) - b.bits).view(x.dtype)
    return fma(a, _expm1_reduced(r), a - inverse_b) * (b * scale)


@libdevice("expm1")
def expm1(x: Value) -> Value:
    return copysign(_scaled_expm1(x, 1), x)


@libdevice("sinh")
def sinh(x: Value) -> Value:
    # With h = expm1(|x|) / 2:  sinh |x| = h + h / (2 h + 1)
    h = _scaled_expm1(abs(x), 0.5)
    finite = at_most(h, 1 / float(x.info.eps))
    magnitude = h + finite / fma(finite, 2, 1)
    return where(abs(x) < float(x.info.eps), x, copysign(magnitude, x))


@libdevice("cosh")
def cosh(x: Value) -> Value:
    half = exp_of_sum(abs(x), doublings=-1)
    return half + 0.25 / half


@libdevice("tanh")
def tanh(x: Value) -> Value:
    # tanh |x| = t / (t + 2) with t = expm1(2 |x|). It is flat where n is large, so one part of
    # ln 2 is enough, and it rounds to 1 before the limit.
    r, field = _reduce(2 * at_most(abs(x), 0.5 * x.info.nmant), x.bias, parts=1)
    power = (field << x.info.nmant).view(x.dtype)
    t = fma(power, _expm1_reduced(r), power - 1)
    return copysign(t / (t + 2), x)
