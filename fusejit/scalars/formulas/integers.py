"""Integer operations with NumPy's values wherever the machine's would trap or be undefined."""

import numpy as np

from fusejit.scalars.formulas.casts import convert
from fusejit.scalars.formulas.value import Value, where


def _safe_divisor(b: Value) -> Value:
    """1 in place of 0, and of -1, which overflows on the least integer."""
    return where(b.equals(0) | b.equals(-1) if b.signed else b.equals(0), 1, b)


def _rounds_up(rest: Value, b: Value) -> Value:
    """Whether the truncated quotient lies above the true one."""
    return rest.differs(0) & ((rest ^ b) < 0)


def fmod(a: Value, b: Value) -> Value:
    return a % _safe_divisor(b)


def remainder(a: Value, b: Value) -> Value:
    rest = fmod(a, b)
    return where(_rounds_up(rest, b), rest + b, rest) if a.signed else rest


def floor_divide(a: Value, b: Value) -> Value:
    quotient = a // _safe_divisor(b)
    if a.signed:
        quotient = where(_rounds_up(fmod(a, b), b), quotient - 1, quotient)
        quotient = where(b.equals(-1), -a, quotient)
    return where(b.equals(0), 0, quotient)


def reciprocal(x: Value) -> Value:
    with np.errstate(all="ignore"):
        # NumPy casts infinity to the type, and what that gives depends on the machine.
        of_zero = int(np.reciprocal(x.dtype.type(0)))
    return where(x.equals(0), of_zero, where(abs(x).equals(1), x, 0))


def left_shift(a: Value, count: Value) -> Value:
    width = 8 * a.dtype.itemsize
    return where(count.bits < width, a << (count & (width - 1)), 0)


def right_shift(a: Value, count: Value) -> Value:
    width = 8 * a.dtype.itemsize
    shifted = a >> where(count.bits < width, count, width - 1)
    return shifted if a.signed else where(count < width, shifted, 0)


def power(base: Value, exponent: Value) -> Value:
    """By repeated squaring. A negative exponent, which NumPy refuses, counts as unsigned."""

    def step(rest: Value, square: Value, product: Value) -> tuple[Value, ...]:
        return rest >> 1, square * square, where((rest & 1).equals(1), product * square, product)

    return base.emitter.repeat_until_zero(step, exponent.bits, base, base.like(1))[2]


def gcd(a: Value, b: Value) -> Value:
    _, divisor = a.emitter.repeat_until_zero(lambda x, y: (y % x, x), abs(a).bits, abs(b).bits)
    return divisor.view(a.dtype)


def lcm(a: Value, b: Value) -> Value:
    return (abs(a).bits // _safe_divisor(gcd(a, b).bits) * abs(b).bits).view(a.dtype)


def sign(x: Value) -> Value:
    return where(x < 0, -1, convert(x > 0, x.dtype))


def bitwise_count(x: Value) -> Value:
    return convert(x.emitter.intrinsic("ctpop", abs(x)), np.dtype(np.uint8))


def maximum(a: Value, b: Value) -> Value:
    return where(a > b, a, b)


def minimum(a: Value, b: Value) -> Value:
    return where(a < b, a, b)


def compare(symbol: str, a: Value, b: Value) -> Value:
    """Exact also between int64 and uint64, where a negative number is below every unsigned one."""
    if a.signed == b.signed:
        return a.emitter.compare(symbol, a, b)
    signed, holds_if_negative = (a, "<" in symbol) if a.signed else (b, ">" in symbol)
    unsigned_result = a.emitter.compare(symbol, a.bits, b.bits)
    return where(signed < 0, holds_if_negative or symbol == "!=", unsigned_result)
