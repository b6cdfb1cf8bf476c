"""Conversions between types. A float16 is held as its bits, in a uint16."""

import numpy as np

from fusejit.ir.expr import BOOL, DType
from fusejit.scalars.dtypes import FLOAT16, FLOAT32, FLOAT64, part_dtype
from fusejit.scalars.formulas.value import Complex, Value, where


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
        return convert(convert(x, np.dtype(np.int32)), dtype)
    return emitter.float_to_integer(x, dtype)


def widen(half: Value) -> Value:
    return half.emitter.from_half(half)


def narrow(x: Value) -> Value:
    """The nearest float16."""
    single = convert(x, FLOAT32)
    if x.dtype == FLOAT64:
        # Rounding to the odd neighbour first keeps the second rounding from seeing a false tie.
        rounded = convert(single, FLOAT64)
        toward_zero = where(abs(rounded) > abs(x), single.bits - 1, single.bits)
        single = where(rounded.equals(x), single, (toward_zero | 1).view(FLOAT32))
    return x.emitter.to_half(single)
