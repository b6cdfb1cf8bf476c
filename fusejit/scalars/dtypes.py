"""The element types that kernels compute with."""

import numpy as np

from fusejit.ir.expr import BOOL, DType

FLOAT16: DType = np.dtype(np.float16)
FLOAT32: DType = np.dtype(np.float32)
FLOAT64: DType = np.dtype(np.float64)

DTYPES: tuple[DType, ...] = (
    BOOL,
    *(np.dtype(f"{kind}{size}") for kind in "iu" for size in (1, 2, 4, 8)),
    *(np.dtype(f"f{size}") for size in (2, 4, 8)),
    *(np.dtype(f"c{size}") for size in (8, 16)),
)


def type_name(dtype: DType) -> str:
    """What a kernel calls the type, and a cast to it."""
    return "bool_" if dtype == BOOL else dtype.name


def storage_dtype(dtype: DType) -> DType:
    """Many processors have no float16, so compiled kernels hold its bits in a uint16."""
    return np.dtype(np.uint16) if dtype == FLOAT16 else dtype


def part_dtype(dtype: DType) -> DType:
    """The type of a complex number's real part. A real type is its own."""
    return np.dtype(f"f{dtype.itemsize // 2}") if dtype.kind == "c" else dtype
