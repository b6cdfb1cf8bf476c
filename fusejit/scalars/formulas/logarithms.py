"""Logarithms, and the powers and inverse hyperbolic functions made from them."""

import math
from collections.abc import Callable
from fractions import Fraction
from functools import partial

from fusejit.scalars.formulas import coefficients
from fusejit.scalars.formulas.constants import LN2, LN10, split
from fusejit.scalars.formulas.exponentials import exp, exp2, exp_of_sum
from fusejit.scalars.formulas.floats import exact_product, exact_sum, isfinite, isinf, signbit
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

Function = Callable[[Value], Value]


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


def _log_of_sum(a: Value, b: Value, power: Function, log_of_base: Fraction) -> Value:
    """log(power(a) + power(b)) in the base of `power`, as the larger operand plus a correction."""

    def terms(a: Value, b: Value, power: Function, log1p: Function) -> tuple[Value, Value]:
        correction = log1p(power(-abs(a - b))) * float(1 / log_of_base)
        return where(a > b, a, b), where(a.equals(b), float(LN2 / log_of_base), correction)

    def usual(a: Value, b: Value) -> tuple[Value, Value]:
        larger, correction = terms(a, b, power, log1p)
        return larger + correction, abs(larger + correction) < correction

    def cancelling(a: Value, b: Value) -> Value:
        # Only the very functions that NumPy calls leave the same few digits.
        library = (partial(standard, name) for name in (power.__name__, "log1p"))
        larger, correction = terms(a, b, *library)
        return larger + correction

    return a.emitter.with_fallback(f"logadd{power.__name__}", usual, cancelling, a, b)


def logaddexp(a: Value, b: Value) -> Value:
    return _log_of_sum(a, b, exp, Fraction(1))


def logaddexp2(a: Value, b: Value) -> Value:
    return _log_of_sum(a, b, exp2, LN2)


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
    # The argument is 2 a / (1 - a), with its leading term kept exact.
    a = abs(x)
    return where(a > 1, math.nan, copysign(0.5 * log1p(2 * fma(a, a / (1 - a), a)), x))


@libdevice("cbrt")
def cbrt(x: Value) -> Value:
    digits, half = x.info.nmant, 4 * x.dtype.itemsize
    small = abs(x) < float(x.info.tiny) * 2.0**digits
    a = abs(x) * where(small, 8.0**digits, x.like(1))
    # A float's bits are nearly its logarithm, so this is within 4% of a ** (-1 / 3).
    start = round((4 * x.bias / 3 - 0.0662) * 2**digits)
    r = (start - (a.bits >> half) * (2**half // 3)).view(x.dtype)
    # With e = 1 - a r**3, the true value is r (1 - e) ** (-1 / 3), and this is its series.
    for terms in (3,) if digits < 32 else (3, 1):
        e = fma(-(a * r), r * r, 1)
        r = fma(r * e, polynomial(e, (1 / 3, 2 / 9, 14 / 81)[:terms]), r)
    guess = a * (r * r)
    root = fma(fma(-(guess * guess), guess, a), r * r * (1 / 3), guess)
    root = root * where(small, 0.5**digits, x.like(1))
    return where(isfinite(x) & x.differs(0), copysign(root, x), x)


def _log_with_tail(x: Value) -> tuple[Value, Value]:
    """log(x) as a float and its error, together good to about ten more bits."""
    e, f = _reduce(x)
    inverse = 1 / (f + 2)
    s = f * inverse
    s_tail = fma(-s, f, fma(s, -2, f)) * inverse
    # log(1 + f) = 2 s + s**3 c + s_tail 2 / (1 - z), where z = s**2 and c = 2/3 + z P(z).
    z, z_tail = exact_product(s, s)
    cube, cube_tail = exact_product(z, s)
    two_thirds, two_thirds_tail = split(Fraction(2, 3), x.dtype)
    rest = fma(z, polynomial(z, coefficients.LOG_TAIL[x.dtype.name]), two_thirds_tail)
    c, c_tail = exact_sum(x.like(two_thirds), rest)
    term, tail = exact_product(cube, c)
    tail = fma(fma(z_tail, s, cube_tail), c, fma(cube, c_tail, tail))
    tail = fma(s_tail, fma(fma(z, 2, 2), z, 2), tail)
    of_mantissa, first_error = exact_sum(s + s, term)
    high, low = split(LN2, x.dtype)
    of_exponent, second_error = exact_product(e, x.like(high))
    total, third_error = exact_sum(of_exponent, of_mantissa)
    return total, (tail + first_error) + (fma(e, low, second_error) + third_error)


def rounded_log(x: Value) -> Value:
    """Nearly always correctly rounded."""
    total, tail = _log_with_tail(x)
    return _with_special_values(x, total + tail)


@libdevice("pow")
def power(x: Value, y: Value) -> Value:
    logarithm, tail = _log_with_tail(abs(x))
    logarithm = where(x.equals(0), -math.inf, where(isfinite(x), logarithm, abs(x)))
    product, product_tail = exact_product(logarithm, y)
    magnitude = exp_of_sum(product, fma(tail, y, product_tail))
    whole = standard("trunc", y).equals(y)
    odd = whole & standard("trunc", y * 0.5).differs(y * 0.5)
    one = y.equals(0) | x.equals(1) | (x.equals(-1) & isinf(y))
    result = where(odd & signbit(x), -magnitude, magnitude)
    result = where((x < 0) & isfinite(x) & ~whole, math.nan, result)
    # A square is exact even when the exponent is not known until the kernel runs.
    return where(y.equals(2), x * x, where(one, 1, result))


def _power_of_half(x: Value) -> Value:
    """As `power` has it. `sqrt` differs at -0 and -inf."""
    return where(isinf(x), math.inf, abs(sqrt(x)))


def rsqrt(x: Value) -> Value:
    return 1 / _power_of_half(x)


def sqrt_cubed(x: Value) -> Value:
    return abs(x) * _power_of_half(x)


def rsqrt_cubed(x: Value) -> Value:
    # The scale keeps the divisor normal wherever the result is finite and not zero.
    bits = 8 * x.dtype.itemsize
    scale = where(x > 1, 0.5**bits, x.like(2.0**bits))
    return scale / (abs(x) * scale * _power_of_half(x))
