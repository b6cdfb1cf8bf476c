"""Conversions between types. A float16 is held as its bits, in a uint16."""

import numpy as np

from fusejit.ir.expr import BOOL, DType
from fusejit.scalars.dtypes import FLOAT16, FLOAT32, FLOAT64, part_dtype, storage_dtype
from fusejit.scalars.formulas.value import Complex, Value, at_least, at_most, copysign, where

_INT32 = np.dtype(np.int32)


def cast(x: Value | Complex, dtype: DType) -> Value | Complex:
    if dtype.kind == "c":
        if isinstance(x, Complex):
            return x.map(lambda part: convert(part, part_dtype(dtype)))
        real = convert(x, part_dtype(dtype))
        return Complex(real, real.like(0))
    if dtype == BOOL:
        return is_nonzero(x)
    real = x.real if isinstance(x, Complex) else x
    return narrow(real) if dtype == FLOAT16 else convert(real, dtype)


def is_nonzero(x: Value | Complex) -> Value:
    return x.real.differs(0) | x.imag.differs(0) if isinstance(x, Complex) else x.differs(0)


def convert(x: Value, dtype: DType) -> Value:
    """To an integer type, float32 or float64."""
    emitter, grows = x.emitter, x.dtype == BOOL or dtype.itemsize > x.dtype.itemsize
    if x.dtype == dtype:
        return x
    if x.dtype.kind == "f" and dtype.kind == "f":
        return emitter.convert("fpext" if grows else "fptrunc", x, dtype)
    if dtype.kind == "f":
        return emitter.convert("sitofp" if x.signed else "uitofp", x, dtype)
    if x.dtype.kind != "f":
        extension = "sext" if x.signed else "zext"
        return emitter.convert(extension if grows else "trunc", x, dtype)
    if dtype.itemsize < 4:
        # As C compilers do it, so that -1.0 wraps to 255 as it does in NumPy.
        return convert(convert(x, _INT32), dtype)
    return emitter.float_to_integer(x, dtype)


def widen(half: Value) -> Value:
    """A float16 as a float32. LLVM's own conversions need a library on CPUs without F16C."""
    if half.emitter.on_gpu:
        return half.emitter.ptx("cvt.f32.f16", "=f,h", half, FLOAT32)
    bits = convert(half, _INT32)
    magnitude = bits & 0x7FFF
    # The exponent's bias grows from 15 to 127, and infinity's exponent from 31 to 255.
    rebiased = (magnitude << 13) + where(magnitude < 0x7C00, 112 << 23, bits.like(224 << 23))
    denormal = convert(magnitude, FLOAT32) * 2.0**-24
    unsigned = where(magnitude < 0x0400, denormal, rebiased.view(FLOAT32))
    return copysign(unsigned, (bits << 16).view(FLOAT32))


def narrow(x: Value) -> Value:
    """The nearest float16."""
    single = _round_to_odd(x) if x.dtype == FLOAT64 else convert(x, FLOAT32)
    if x.emitter.on_gpu:
        return x.emitter.ptx("cvt.rn.f16.f32", "=h,f", single, storage_dtype(FLOAT16))
    magnitude = at_most(abs(single), 2.0**16)
    binade = at_least(magnitude, 2.0**-14).bits & 0x7F800000
    # Adding a number 2**13 times as large leaves just float16's digits, rounded, in the low bits.
    large = binade + (13 << 23)
    digits = (magnitude + large.view(FLOAT32)).bits - large
    unsigned = where(single.differs(single), 0x7E00, (binade >> 13) - (113 << 10) + digits)
    return convert(unsigned | ((single.bits >> 16) & 0x8000), storage_dtype(FLOAT16))


def _round_to_odd(x: Value) -> Value:
    """A float32 whose last bit is set if inexact, so that rounding again meets no false tie."""
    single = convert(x, FLOAT32)
    rounded = convert(single, FLOAT64)
    toward_zero = where(abs(rounded) > abs(x), single.bits - 1, single.bits)
    return where(rounded.equals(x), single, (toward_zero | 1).view(FLOAT32))
