"""Elementary functions of a complex number, with the branch cuts and special values of C99.

`power`, `log1p`, `expm1` and `tanh` magnify the rounding errors of the real functions that they are
made from. They stay within a few ulp of NumPy only by calling the same ones, from C's library.
A GPU has other ones, so there they are rounded as correctly as is cheap, as C's nearly always are.
"""

import inspect
import math
from collections.abc import Callable
from functools import partial

from fusejit.scalars.dtypes import FLOAT32, FLOAT64
from fusejit.scalars.formulas import complex_arithmetic as complexes
from fusejit.scalars.formulas import exponentials, logarithms, trigonometry, value
from fusejit.scalars.formulas.casts import convert, is_nonzero
from fusejit.scalars.formulas.complex_arithmetic import absolute, choose, divide
from fusejit.scalars.formulas.constants import LN2, LN10
from fusejit.scalars.formulas.floats import (
    exact_product,
    exact_sum,
    hypot,
    isfinite,
    isinf,
    isnan,
    rounded_length,
)
from fusejit.scalars.formulas.value import Complex, Value, copysign, fma, standard, where

# NumPy raises to whole powers below this by multiplying.
_MULTIPLIED_POWERS = 100

# CUDA's are up to 3 ulp out, where the formulas below have little to spare.
_log, _log1p, arctan2 = map(
    inspect.unwrap, (logarithms.log, logarithms.log1p, trigonometry.arctan2)
)
_exp = inspect.unwrap(exponentials.exp)
_ROUNDED: dict[str, Callable[..., Value]] = {
    "hypot": partial(hypot, length=rounded_length),
    "log": logarithms.rounded_log,
}


def _as_in_c(name: str, *args: Value) -> Value:
    if not args[0].emitter.on_gpu:
        return standard(name, *args)
    if args[0].dtype == FLOAT32:
        return convert(standard(name, *(convert(arg, FLOAT64) for arg in args)), FLOAT32)
    return _ROUNDED.get(name, partial(standard, name))(*args)


def _larger_and_smaller(z: Complex) -> tuple[Value, Value]:
    a, b = abs(z.real), abs(z.imag)
    return where(a > b, a, b), where(a > b, b, a)


def _in_range(z: Complex) -> tuple[Complex, Value]:
    """z / k**2 and k, for a power of two that keeps |z| from overflowing or being denormal."""
    larger, _ = _larger_and_smaller(z)
    info = larger.info
    k = where(larger < float(info.tiny), float(info.eps), larger.like(1))
    k = where(larger > float(info.max) / 4, 2, k)
    return z.map(lambda part: part / (k * k)), k


def _is_far(z: Complex) -> Value:
    """Whether 1 is lost beside z."""
    limit = 1 / float(z.real.info.eps)
    return (abs(z.real) > limit) | (abs(z.imag) > limit)


def sqrt(z: Complex) -> Complex:
    scaled, k = _in_range(z)
    major = value.sqrt((abs(scaled.real) + absolute(scaled)) * 0.5) * k
    minor = where(major.equals(0), 0, abs(z.imag) / (2 * major))
    root = choose(z.real < 0, Complex(minor, major), Complex(major, minor))
    root = root.map(lambda part: where(isinf(z.imag), math.inf, part))
    return Complex(root.real, copysign(root.imag, z.imag))


def _log_of_length(z: Complex) -> Value:
    return _as_in_c("log", _as_in_c("hypot", z.real, z.imag))


def _angle(z: Complex) -> Value:
    return _as_in_c("atan2", z.imag, z.real)


def _squared_length_minus_one(a: Value, b: Value) -> Value:
    """a**2 + b**2 - 1, for b <= a and a between 1/2 and 2."""
    (first, first_error), (second, second_error) = exact_product(a, a), exact_product(b, b)
    total, error = exact_sum(first, second)
    cancelling = (total - 1) + (error + (first_error + second_error))
    return where(a < 1, cancelling, (a - 1) * (a + 1) + second)


def log(z: Complex) -> Complex:
    scaled, k = _in_range(z)
    a, b = _larger_and_smaller(z)
    near_circle = (a < 2) & (b < 1) & (a * a + b * b >= 0.5) | a.equals(1)
    near = 0.5 * _as_in_c("log1p", _squared_length_minus_one(a, b))
    return Complex(where(near_circle, near, fma(_log(k), 2, _log_of_length(scaled))), _angle(z))


def log2(z: Complex) -> Complex:
    return log(z).map(lambda part: part * float(1 / LN2))


def log10(z: Complex) -> Complex:
    return log(z).map(lambda part: part * float(1 / LN10))


def log1p(z: Complex) -> Complex:
    """As NumPy has it, with no more accuracy near zero than `log`."""
    shifted = Complex(z.real + 1, z.imag)
    return Complex(_log_of_length(shifted), _angle(shifted))


def _overflow_threshold(x: Value) -> int:
    return int(x.bias * LN2)


def _times_exp(z: Complex, x: Value) -> Complex:
    """z exp(x), which may be finite where exp(x) is not."""
    step = _overflow_threshold(x)
    for _ in range(2):
        z = choose(x > step, z.map(lambda part: part * math.exp(step)), z)
        x = where(x > step, x - step, x)
    growth = _exp(x)
    return z.map(lambda part: part * growth)


def _unit(angle: Value) -> Complex:
    return Complex(trigonometry.cos(angle), trigonometry.sin(angle))


def exp(z: Complex) -> Complex:
    x, y = z.real, z.imag
    result = _times_exp(_unit(y), x)
    no_direction = Complex(where(x > 0, x, 0), where(x > 0, math.nan, copysign(0, y)))
    result = choose(isinf(x) & ~isfinite(y), no_direction, result)
    return Complex(result.real, where(y.equals(0), y, result.imag))


def exp2(z: Complex) -> Complex:
    return exp(z.map(lambda part: part * float(LN2)))


def expm1(z: Complex) -> Complex:
    half_sine = _as_in_c("sin", z.imag * 0.5)
    real = _as_in_c("expm1", z.real) * _as_in_c("cos", z.imag) - 2 * half_sine * half_sine
    return Complex(real, _as_in_c("exp", z.real) * _as_in_c("sin", z.imag))


def _stretched_unit(z: Complex, real: Value, imag: Value) -> Complex:
    """(real cos y, imag sin y), where each factor is sinh x or cosh x."""
    unit = _unit(z.imag)
    near = Complex(real * unit.real, imag * unit.imag)
    direction = Complex(copysign(1, real) * unit.real, copysign(1, imag) * unit.imag)
    far = _times_exp(direction, abs(z.real) - 1).map(lambda part: part * (math.e / 2))
    result = choose(abs(z.real) > _overflow_threshold(z.real), far, near)
    lost = isinf(z.real) & ~isfinite(z.imag)
    return Complex(where(lost, math.inf, result.real), result.imag)


def sinh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    result = _stretched_unit(z, exponentials.sinh(x), exponentials.cosh(x))
    real = where(x.equals(0) & ~isfinite(y), x, result.real)
    return Complex(real, where(y.equals(0), y, result.imag))


def cosh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    result = _stretched_unit(z, exponentials.cosh(x), exponentials.sinh(x))
    imag = where(y.equals(0), where(isnan(x), y, y * copysign(1, x)), result.imag)
    return Complex(result.real, where(x.equals(0) & ~isfinite(y), 0, imag))


def tanh(z: Complex) -> Complex:
    x, y = z.real, z.imag
    unit, sine = Complex(_as_in_c("cos", y), _as_in_c("sin", y)), _as_in_c("sinh", x)
    denominator = sine * sine + unit.real * unit.real
    near = Complex(sine * _as_in_c("cosh", x), unit.real * unit.imag).map(lambda n: n / denominator)
    decay = 2 * _exp(-abs(x))
    far = Complex(copysign(1, x) + 0 * unit.real, unit.real * unit.imag * decay * decay)
    result = choose(abs(x) > x.info.nmant, far, near)
    lost = isinf(x) & ~isfinite(y)
    result = choose(lost, Complex(copysign(1, x), copysign(0, y)), result)
    return Complex(where(x.equals(0), x, result.real), where(y.equals(0), y, result.imag))


def sin(z: Complex) -> Complex:
    return sinh(z.swapped()).swapped()


def cos(z: Complex) -> Complex:
    return cosh(Complex(-z.imag, z.real))


def tan(z: Complex) -> Complex:
    return tanh(z.swapped()).swapped()


def _inverse_sine_parts(z: Complex) -> tuple[Complex, Complex, Value]:
    """sqrt(1 - z), sqrt(1 + z), and from them the imaginary part of arcsin z, after Kahan."""
    below, above = sqrt(Complex(1 - z.real, -z.imag)), sqrt(Complex(1 + z.real, z.imag))
    near = logarithms.arcsinh(fma(below.real, above.imag, -(below.imag * above.real)))
    far = _log(absolute(z.map(lambda part: part * 0.5))) + float(2 * LN2)
    return below, above, copysign(where(_is_far(z), far, near), z.imag)


def arcsin(z: Complex) -> Complex:
    below, above, imag = _inverse_sine_parts(z)
    run = fma(below.real, above.real, -(below.imag * above.imag))
    real = arctan2(z.real, where(_is_far(z), abs(z.imag), run))
    return Complex(where(z.real.equals(0), z.real, real), imag)


def arccos(z: Complex) -> Complex:
    below, above, imag = _inverse_sine_parts(z)
    far = _is_far(z)
    angle = arctan2(where(far, abs(z.imag), below.real), where(far, z.real, above.real))
    return Complex(where(z.real.equals(0), math.pi / 2, where(far, angle, 2 * angle)), -imag)


def arcsinh(z: Complex) -> Complex:
    return arcsin(z.swapped()).swapped()


def arccosh(z: Complex) -> Complex:
    angle = arccos(z)
    return Complex(abs(angle.imag), where(isnan(z.imag), angle.real, copysign(angle.real, z.imag)))


def arctanh(z: Complex) -> Complex:
    x, y = abs(z.real), abs(z.imag)
    # Squared distances from the poles, with the roundings of NumPy's own formula.
    left, right = (offset * offset + y * y for offset in (1 + z.real, 1 - z.real))
    near_left = _log(left / right)
    real = 0.25 * where(left < 0.5 * right, near_left, _log1p(4 * z.real / right))
    at_pole = x.equals(1) & (y < float(x.info.eps))
    real = where(at_pole, 0.5 * (float(LN2) - _log(y)), real)
    imag = 0.5 * arctan2(2 * y, fma(1 - x, 1 + x, -(y * y)))
    imag = where(at_pole & (y > 0), math.pi / 4, imag)
    half_length = absolute(z.map(lambda part: part * 0.5))
    real = where(_is_far(z), x * 0.25 / half_length / half_length, real)
    imag = where(_is_far(z) & ~isnan(y) & (~isnan(x) | isinf(y)), math.pi / 2, imag)
    return Complex(
        copysign(where(complexes.isinf(z) | x.equals(0), 0, real), z.real), copysign(imag, z.imag)
    )


def arctan(z: Complex) -> Complex:
    return arctanh(z.swapped()).swapped()


def _product(a: Complex, b: Complex) -> Complex:
    """Unfused, as in NumPy's power."""
    return Complex(a.real * b.real - a.imag * b.imag, a.real * b.imag + a.imag * b.real)


def _product_keeping_infinity(a: Complex, b: Complex) -> Complex:
    """As in C99, where an infinite factor gives an infinite product even beside a NaN."""

    def direction(z: Complex) -> Complex:
        unit = z.map(lambda part: copysign(where(isinf(part), 1, part.like(0)), part))
        return choose(complexes.isinf(z), unit, z.map(lambda part: where(isnan(part), 0, part)))

    plain = _product(a, b)
    infinite = _product(direction(a), direction(b)).map(lambda part: part * math.inf)
    return choose(
        isnan(plain.real) & isnan(plain.imag) & (complexes.isinf(a) | complexes.isinf(b)),
        infinite,
        plain,
    )


def _whole_power(z: Complex, n: Value) -> Complex:
    one = Complex(n.like(1), n.like(0))

    def step(rest: Value, *parts: Value) -> tuple[Value, ...]:
        square, product = Complex(*parts[:2]), Complex(*parts[2:])
        half = standard("floor", rest * 0.5)
        product = choose(rest.differs(2 * half), _product(product, square), product)
        square = _product(square, square)
        return half, square.real, square.imag, product.real, product.imag

    state = n.emitter.repeat_until_zero(step, abs(n), z.real, z.imag, one.real, one.imag)
    result = Complex(*state[3:])
    result = choose(n < 0, divide(one, result), result)
    # Without the leading factor of 1, which would turn an infinite part's partner into NaN.
    square = _product(z, z)
    for small, exact in enumerate((one, z, square, _product(z, square))):
        result = choose(n.equals(small), exact, result)
    return result


def power(z: Complex, exponent: Complex) -> Complex:
    n = exponent.real
    whole = exponent.imag.equals(0) & standard("trunc", n).equals(n) & (abs(n) < _MULTIPLIED_POWERS)
    general = exp(_product_keeping_infinity(exponent, log(z)))
    result = choose(whole, _whole_power(z, where(whole, n, 0)), general)
    of_zero = where(n > 0, 0, n.like(math.nan))
    return choose(is_nonzero(z) | ~is_nonzero(exponent), result, Complex(of_zero, of_zero))
