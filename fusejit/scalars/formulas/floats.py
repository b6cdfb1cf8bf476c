"""Float operations whose results are exact, or defined by a few roundings that NumPy makes too."""

import math
from collections.abc import Callable

import numpy as np

from fusejit.ir.expr import INT64
from fusejit.scalars.formulas.casts import convert, narrow, widen
from fusejit.scalars.formulas.value import (
    Value,
    at_least,
    at_most,
    copysign,
    fma,
    or_else_standard,
    sqrt,
    standard,
    where,
)


def isnan(x: Value) -> Value:
    return x.differs(x)


def isinf(x: Value) -> Value:
    return abs(x).equals(math.inf)


def isfinite(x: Value) -> Value:
    return abs(x) < math.inf


def signbit(x: Value) -> Value:
    return x.view(f"i{x.dtype.itemsize}") < 0


def sign(x: Value) -> Value:
    return where(x > 0, 1, where(x < 0, -1, abs(x)))


def heaviside(x: Value, at_zero: Value) -> Value:
    return where(x > 0, 1, where(x < 0, 0, where(x.equals(0), at_zero, x)))


def maximum(a: Value, b: Value) -> Value:
    if a.emitter.on_gpu:
        return where((a > b) | isnan(a), a, b)
    # LLVM vectorises a reduction by this intrinsic. Ordering -0 and +0 would double its cost.
    return a.emitter.intrinsic("maximum", a, b, flags=("nsz",))


def minimum(a: Value, b: Value) -> Value:
    if a.emitter.on_gpu:
        return where((a < b) | isnan(a), a, b)
    return a.emitter.intrinsic("minimum", a, b, flags=("nsz",))


def clip(x: Value, low: Value, high: Value) -> Value:
    """A zero that ties with a bound keeps its own sign."""
    raised = where(isnan(low), low, where(x < low, low, x))
    return where(isnan(high), high, where(raised > high, high, raised))


def fmax(a: Value, b: Value) -> Value:
    return where((a > b) | isnan(b), a, b)


def fmin(a: Value, b: Value) -> Value:
    return where((a < b) | isnan(b), a, b)


def accumulate(a: Value, b: Value) -> Value:
    """LLVM may reorder these adds, and only these, to give each vector lane its own sum."""
    return a + b if a.emitter.on_gpu else a.emitter.arithmetic("fadd", a, b, flags=("reassoc",))


def exact_product(a: Value, b: Value) -> tuple[Value, Value]:
    """The rounded product, and its error."""
    product = a * b
    return product, fma(a, b, -product)


def exact_sum(larger: Value, smaller: Value) -> tuple[Value, Value]:
    """The rounded sum, and its error."""
    total = larger + smaller
    return total, smaller - (total - larger)


def degrees(x: Value) -> Value:
    return x * (x.like(180) / math.pi)


def radians(x: Value) -> Value:
    return x * (x.like(math.pi) / 180)


def _fmod_of_small_quotient(a: Value, b: Value) -> tuple[Value, Value]:
    # The quotient is right or, if the division rounded up to a whole number, too large by one.
    # Either way the remainder is representable, so the fused multiply-add gives it exactly.
    quotient = standard("trunc", abs(a) / abs(b))
    rest = fma(-quotient, abs(b), abs(a))
    rest = where(rest < 0, rest + abs(b), rest)
    return copysign(rest, a), (quotient >= 2.0**a.info.nmant) | isinf(b)


def fmod(a: Value, b: Value) -> Value:
    return or_else_standard("fmod", _fmod_of_small_quotient, a, b)


def _has_wrong_sign(rest: Value, b: Value) -> Value:
    return rest.differs(0) & ((b < 0) ^ (rest < 0))


def remainder(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    return where(rest.equals(0), copysign(0, b), where(_has_wrong_sign(rest, b), rest + b, rest))


def floor_divide(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    quotient = (a - rest) / b
    quotient = where(_has_wrong_sign(rest, b), quotient - 1, quotient)
    floor = standard("floor", quotient)
    nearest = where(quotient - floor > 0.5, floor + 1, floor)
    return where(b.equals(0), a / b, where(quotient.equals(0), copysign(0, a / b), nearest))


def modf_fraction(x: Value) -> Value:
    return copysign(where(isinf(x), 0, x - standard("trunc", x)), x)


def _frexp(x: Value) -> tuple[Value, Value]:
    digits = x.info.nmant
    denormal = abs(x) < float(x.info.tiny)
    bits = where(denormal, x * 2.0**digits, x).bits
    field = (bits >> digits) & (2 * x.bias + 1)
    mantissa = (bits ^ ((field ^ (x.bias - 1)) << digits)).view(x.dtype)
    exponent = convert(where(denormal, field - digits, field) - (x.bias - 1), np.dtype(np.int32))
    ordinary = isfinite(x) & x.differs(0)
    return where(ordinary, mantissa, x), where(ordinary, exponent, 0)


def frexp_mantissa(x: Value) -> Value:
    return _frexp(x)[0]


def frexp_exponent(x: Value) -> Value:
    return _frexp(x)[1]


def ldexp(x: Value, n: Value) -> Value:
    def clamped(value: Value, limit: int) -> Value:
        return at_least(at_most(value, limit), -limit)

    mantissa, exponent = _frexp(x)
    total = convert(exponent, INT64) + convert(clamped(n, 4 * x.bias), INT64)
    total = convert(clamped(total, x.bias + x.info.nmant + 3), x.bits.dtype) + 2 * x.bias
    # Each half of the exponent is in range, and only the second product rounds.
    for field in (total >> 1, total - (total >> 1)):
        mantissa = mantissa * (field << x.info.nmant).view(x.dtype)
    return mantissa


def _step_toward(bits: Value, x: Value, target: Value) -> Value:
    """The bits of the neighbour of `x` on the side of `target`."""
    sign_bit = 1 << (8 * bits.dtype.itemsize - 1)
    from_zero = where(target < 0, bits.like(sign_bit + 1), 1)
    return where(x.equals(0), from_zero, where((x < target) ^ (x < 0), bits + 1, bits - 1))


def nextafter(x: Value, target: Value) -> Value:
    stepped = where(x.equals(target), target, _step_toward(x.bits, x, target).view(x.dtype))
    return where(isnan(x) | isnan(target), math.nan, stepped)


def nextafter_half(half: Value, target_half: Value) -> Value:
    x, target = widen(half), widen(target_half)
    stepped = where(x.equals(target), half, _step_toward(half, x, target))
    return where(isnan(x) | isnan(target), narrow(x.like(math.nan)), stepped)


def spacing(x: Value) -> Value:
    away = (where(x.equals(0), 0, x.bits) + 1).view(x.dtype)
    return where(isfinite(x), away - x, math.nan)


def spacing_half(half: Value) -> Value:
    """Unlike the wider types, NumPy measures float16 toward positive infinity."""
    x = widen(half)
    above = widen(_step_toward(half, x, x.like(math.inf)))
    return narrow(where(isfinite(x), above - x, math.nan))


def _length(a: Value, b: Value) -> Value:
    return sqrt(fma(a, a, b * b))


def rounded_length(a: Value, b: Value) -> Value:
    """`_length` and a Newton step on the exact residual, which nearly always rounds correctly."""
    length = _length(a, b)
    larger, smaller = where(abs(a) > abs(b), a, b), where(abs(a) > abs(b), b, a)
    (whole, whole_error), (part, part_error) = (
        exact_product(length, length),
        exact_product(larger, larger),
    )
    excess = fma(-smaller, smaller, whole - part) + (whole_error - part_error)
    return where(length > 0, length - excess / (2 * length), length)


def hypot(x: Value, y: Value, length: Callable[[Value, Value], Value] = _length) -> Value:
    largest = where(abs(x) > abs(y), abs(x), abs(y))
    # Scale by a power of two where a square would leave the range.
    limit, factor = 2.0 ** (x.bias // 3), 2.0 ** (3 * x.bias // 4)
    scale = where(largest > limit, 1 / factor, where(largest < 1 / limit, factor, x.like(1)))
    unscale = where(largest > limit, factor, where(largest < 1 / limit, 1 / factor, x.like(1)))
    return where(isinf(x) | isinf(y), math.inf, length(x * scale, y * scale) * unscale)
