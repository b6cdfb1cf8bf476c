"""What ndimage's compiled routines share: continuing the input, and converting the result."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable
from fusejit.frontend.numpy.functions.copies import assign
from fusejit.frontend.numpy.functions.operands import kernel_dtype
from fusejit.frontend.numpy.functions.padding import extended
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import DType

BOOLEAN_OUTPUT = "SciPy stores other bytes than 0 and 1 in a boolean output"
# The codes that the routines take for modes.
NEAREST, WRAP, REFLECT, MIRROR, CONSTANT, GRID_WRAP, GRID_CONSTANT = range(7)
_PAD_MODES = ("edge", "wrap", "symmetric", "reflect", "constant", "wrap", "constant")


def real_dtype(array: Recorded) -> DType:
    """The native dtype of an array that the routines take."""
    dtype = kernel_dtype(array.dtype)
    if dtype.kind == "c" or dtype == np.float16:
        raise TypeError("the type is not supported")
    return dtype


def is_constant_mode(mode: int) -> bool:
    return _PAD_MODES[mode] == "constant"


def padded(
    session: Session,
    array: Recorded,
    dtype: DType,
    window: Sequence[int],
    origins: Sequence[int],
    mode: int,
    fill: Any,
) -> Recorded:
    """`array` in `dtype`, with room for a window at each of its elements."""
    real_dtype(array)
    before = [n // 2 + operator.index(origin) for n, origin in zip(window, origins, strict=True)]
    if not all(0 <= by < n for by, n in zip(before, window, strict=True)):
        raise ValueError("the origin is outside the window")
    shape = tuple(extent + n - 1 for extent, n in zip(array.shape, window, strict=True))
    if is_constant_mode(mode):
        converted = array.astype(dtype, copy=False)
        return extended(session, converted, shape, before, "constant", "C", dtype.type(fill))
    return extended(session, array, shape, before, _PAD_MODES[mode], "C", dtype=dtype)


def padded_along(
    session: Session,
    array: Recorded,
    dtype: DType,
    axis: int,
    length: int,
    origin: int,
    mode: int,
    fill: Any,
) -> Recorded:
    window, origins = [1] * array.ndim, [0] * array.ndim
    window[axis], origins[axis] = operator.index(length), origin
    return padded(session, array, dtype, window, origins, mode, fill)


def store(session: Session, output: Recorded, value: Any) -> None:
    """Convert as the routines' casts from double do: towards zero, and wrapping around."""
    dtype = real_dtype(output)
    if dtype.kind == "b" and value.dtype.kind != "b":
        raise Unrecordable(BOOLEAN_OUTPUT)
    if dtype.kind in "iu" and value.dtype.kind == "f":
        if dtype == np.uint64:
            value = np.where(value < 0, value.astype(np.int64).astype(dtype), value.astype(dtype))
        elif dtype == np.uint32:
            value = value.astype(np.int64)
    assign(session, output, value)
