"""Complex arithmetic and ordering, in NumPy's order of operations."""

import math
from collections.abc import Callable

from fusejit.scalars.formulas import floats
from fusejit.scalars.formulas.value import Complex, Value, copysign, fma, where


def choose(condition: Value, then: Complex, otherwise: Complex) -> Complex:
    return Complex(
        where(condition, then.real, otherwise.real), where(condition, then.imag, otherwise.imag)
    )


def by_parts(formula: Callable[..., Value]) -> Callable[..., Complex]:
    """`formula` on the real parts, and again on the imaginary parts."""
    return lambda *args: Complex(formula(*(z.real for z in args)), formula(*(z.imag for z in args)))


def multiply(a: Complex, b: Complex) -> Complex:
    """Fused as in NumPy's SIMD loop, so that an iterated map follows the same orbit."""
    return Complex(fma(a.real, b.real, -(a.imag * b.imag)), fma(a.real, b.imag, a.imag * b.real))


def _smith(b: Complex) -> tuple[Value, Value, Value]:
    """Smith's division: whether the real part is larger, the parts' ratio, and the denominator."""
    real_larger = abs(b.real) >= abs(b.imag)
    larger, smaller = where(real_larger, b.real, b.imag), where(real_larger, b.imag, b.real)
    ratio = smaller / larger
    return real_larger, ratio, larger + smaller * ratio


def divide(a: Complex, b: Complex) -> Complex:
    real_larger, ratio, denominator = _smith(b)
    numerator = choose(
        real_larger,
        Complex(a.real + a.imag * ratio, a.imag - a.real * ratio),
        Complex(a.real * ratio + a.imag, a.imag * ratio - a.real),
    )
    scale = 1 / denominator
    by_zero = b.real.equals(0) & b.imag.equals(0)
    return choose(by_zero, a.map(lambda x: x * math.inf), numerator.map(lambda x: x * scale))


def reciprocal(z: Complex) -> Complex:
    real_larger, ratio, denominator = _smith(z)
    numerator = Complex(where(real_larger, 1, ratio), -where(real_larger, ratio, 1))
    return numerator.map(lambda x: x / denominator)


def absolute(z: Complex) -> Value:
    return floats.hypot(z.real, z.imag)


def sign(z: Complex) -> Complex:
    length = absolute(z)
    along_real = floats.isinf(z.real)
    on_axis = Complex(
        where(along_real, copysign(1, z.real), 0), where(along_real, 0, copysign(1, z.imag))
    )
    at_infinity = on_axis.map(lambda x: where(along_real & floats.isinf(z.imag), math.nan, x))
    finite = z.map(lambda x: where(length.equals(0), 0, x / length))
    return choose(floats.isinf(length), at_infinity, finite)


def isnan(z: Complex) -> Value:
    return floats.isnan(z.real) | floats.isnan(z.imag)


def isinf(z: Complex) -> Value:
    return floats.isinf(z.real) | floats.isinf(z.imag)


def isfinite(z: Complex) -> Value:
    return floats.isfinite(z.real) & floats.isfinite(z.imag)


def compare(symbol: str, a: Complex, b: Complex) -> Value:
    """By the real parts, then the imaginary. NaN in any part leaves the two unordered."""
    test = a.real.emitter.compare
    if symbol == "!=":
        return ~compare("==", a, b)
    by_imag = a.real.equals(b.real) & test(symbol, a.imag, b.imag)
    if symbol == "==":
        return by_imag
    by_real = test(symbol[0], a.real, b.real) & ~(floats.isnan(a.imag) | floats.isnan(b.imag))
    return by_real | by_imag


def maximum(a: Complex, b: Complex) -> Complex:
    return choose(isnan(a) | compare(">=", a, b), a, b)


def minimum(a: Complex, b: Complex) -> Complex:
    return choose(isnan(a) | compare("<=", a, b), a, b)


def fmax(a: Complex, b: Complex) -> Complex:
    return choose(isnan(b) | compare(">=", a, b), a, b)


def fmin(a: Complex, b: Complex) -> Complex:
    return choose(isnan(b) | compare("<=", a, b), a, b)


def clip(z: Complex, low: Complex, high: Complex) -> Complex:
    def below(a: Complex, b: Complex) -> Value:
        # NumPy's clip looks at the imaginary parts, NaN or not, only to break a tie.
        return where(a.real.equals(b.real), a.imag < b.imag, a.real < b.real)

    raised = choose(isnan(z) | below(low, z), z, low)
    return choose(isnan(raised) | below(raised, high), raised, high)
