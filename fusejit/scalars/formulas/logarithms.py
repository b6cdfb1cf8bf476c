"""Logarithms, and the powers and inverse hyperbolic functions made from them."""

import math
from fractions import Fraction

from fusejit.scalars.formulas import coefficients
from fusejit.scalars.formulas.constants import LN2, LN10, LOG2_E, split
from fusejit.scalars.formulas.exponentials import exp, exp2, exp_of_sum
from fusejit.scalars.formulas.floats import isfinite, isinf, signbit
from fusejit.scalars.formulas.value import (
    Value,
    copysign,
    fma,
    libdevice,
    polynomial,
    sqrt,
    standard,
    where,
)


def _reduce(x: Value, denormals: bool = True) -> tuple[Value, Value]:
    """Writes a positive x as 2**e (1 + f), with 1 + f between sqrt(1/2) and sqrt(2). Gives e, f."""
    digits = x.info.nmant
    # The exponent field becomes a float by being put in the low bits of 2**digits, because AVX2
    # has no conversion from 64-bit integers.
    carrier = x.like(2.0**digits)
    zero_point = carrier + x.bias
    if denormals:
        small = x < float(x.info.tiny)
        x, zero_point = where(small, x * carrier, x), where(small, zero_point + digits, zero_point)
    lowest = x.like(math.sqrt(0.5)).bits
    bits = x.bits + (x.like(1).bits - lowest)
    e = ((bits >> digits) | carrier.bits).view(x.dtype) - zero_point
    return e, ((bits & ((1 << digits) - 1)) + lowest).view(x.dtype) - 1


def _shortfall(f: Value) -> Value:
    """f - log(1 + f)."""
    # With s = f / (2 + f):  log(1 + f) = 2 atanh(s) = 2 s + s**3 P(s**2), and 2 s = f - s f.
    s = f / (f + 2)
    z = s * s
    return s * fma(-z, polynomial(z, coefficients.LOG[f.dtype.name]), f)


def _with_special_values(x: Value, logarithm: Value) -> Value:
    at_most_zero = where(x.equals(0), -math.inf, x.like(math.nan))
    return where(x > 0, where(x < math.inf, logarithm, x), at_most_zero)


def _natural(e: Value, f: Value, shortfall: Value) -> Value:
    high, low = split(LN2, e.dtype)
    return fma(e, high, f - fma(e, -low, shortfall))


@libdevice("log")
def log(x: Value) -> Value:
    e, f = _reduce(x)
    return _with_special_values(x, _natural(e, f, _shortfall(f)))


def _log_in_base(x: Value, log_of_base: Fraction) -> Value:
    """The small terms are summed first, so that a power of the base gives a whole number."""
    e, f = _reduce(x)
    scale, scale_low = split(1 / log_of_base, x.dtype)
    step, step_low = split(LN2 / log_of_base, x.dtype)
    small = fma(_shortfall(f), -scale, fma(f, scale_low, e * step_low))
    return _with_special_values(x, fma(e, step, fma(f, scale, small)))


@libdevice("log2")
def log2(x: Value) -> Value:
    return _log_in_base(x, LN2)


@libdevice("log10")
def log10(x: Value) -> Value:
    return _log_in_base(x, LN10)


@libdevice("log1p")
def log1p(x: Value) -> Value:
    u = x + 1
    e, f = _reduce(u, denormals=False)
    lost = (x - (u - 1)) / u
    return _with_special_values(u, copysign(_natural(e, f, _shortfall(f) - lost), x))


def logaddexp(a: Value, b: Value) -> Value:
    larger = where(a > b, a, b)
    return larger + where(a.equals(b), float(LN2), log1p(exp(-abs(a - b))))


def logaddexp2(a: Value, b: Value) -> Value:
    larger = where(a > b, a, b)
    return larger + where(a.equals(b), 1, log1p(exp2(-abs(a - b))) * float(LOG2_E))


def _log1p_or_log_of_double(x: Value, argument: Value) -> Value:
    """log1p(argument), for an argument that tends to 2 x and may overflow on the way."""
    large = x > 1 / float(x.info.eps)
    logarithm = log1p(where(large, x, argument))
    return where(large, logarithm + float(LN2), logarithm)


@libdevice("asinh")
def arcsinh(x: Value) -> Value:
    a = abs(x)
    return copysign(_log1p_or_log_of_double(a, fma(a, a / (1 + sqrt(fma(a, a, 1))), a)), x)


@libdevice("acosh")
def arccosh(x: Value) -> Value:
    t = x - 1
    return where(x < 1, math.nan, _log1p_or_log_of_double(x, t + sqrt(fma(t, t, t + t))))


@libdevice("atanh")
def arctanh(x: Value) -> Value:
    # 2 a / (1 - a), with its leading term kept exact. Beyond 1 it is below -1, which gives NaN.
    a = abs(x)
    return copysign(0.5 * log1p(2 * fma(a, a / (1 - a), a)), x)


@libdevice("cbrt")
def cbrt(x: Value) -> Value:
    e, f = _reduce(abs(x))
    guess = exp(_natural(e, f, _shortfall(f)) * (1 / 3))
    root = fma(abs(x) / (guess * guess) - guess, 1 / 3, guess)
    return where(isfinite(x) & x.differs(0), copysign(root, x), x)


def _exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    product = a * b
    return product, fma(a, b, -product)


def _exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    total = larger + smaller
    return total, smaller - (total - larger)


def _log_with_tail(x: Value) -> tuple[Value, Value]:
    """log(x) as a float and its error, together good to about ten more bits."""
    e, f = _reduce(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_tail = fma(-s, f, fma(s, -2, f)) * inverse
    # log(1 + f) = 2 s + s**3 c + s_tail 2 / (1 - z), where z = s**2 and c = 2/3 + z P(z).
    z, z_tail = _exact_product(s, s)
    cube, cube_tail = _exact_product(z, s)
    two_thirds, two_thirds_tail = split(Fraction(2, 3), x.dtype)
    rest = fma(z, polynomial(z, coefficients.LOG_TAIL[x.dtype.name]), two_thirds_tail)
    c, c_tail = _exact_sum(x.like(two_thirds), rest)
    term, tail = _exact_product(cube, c)
    tail = fma(fma(z_tail, s, cube_tail), c, fma(cube, c_tail, tail))
    tail = fma(s_tail, fma(fma(z, 2, 2), z, 2), tail)
    of_mantissa, first_error = _exact_sum(s + s, term)
    # Half of the digits of ln 2, so that its product with any exponent is exact.
    high = math.ldexp(round(LN2 * 2 ** (x.info.nmant - 11)), 11 - x.info.nmant)
    total, second_error = _exact_sum(e * high, of_mantissa)
    tail = fma(e, float(LN2 - Fraction(high)), tail + first_error + second_error)
    return _exact_sum(total, tail)


@libdevice("pow")
def power(x: Value, y: Value) -> Value:
    logarithm, tail = _log_with_tail(abs(x))
    logarithm = where(x.equals(0), -math.inf, where(isfinite(x), logarithm, abs(x)))
    product, product_tail = _exact_product(logarithm, y)
    magnitude = exp_of_sum(product, fma(tail, y, product_tail))
    whole = standard("trunc", y).equals(y)
    odd = whole & standard("trunc", y * 0.5).differs(y * 0.5)
    one = y.equals(0) | x.equals(1) | (x.equals(-1) & isinf(y))
    result = where(odd & signbit(x), -magnitude, magnitude)
    result = where((x < 0) & isfinite(x) & ~whole, math.nan, result)
    # A square is exact even when the exponent is not known until the kernel runs.
    return where(y.equals(2), x * x, where(one, 1, result))
