"""What a CUDA launch may ask for. Numba checks none of it, and its simulator allows more."""

import math

import numpy as np

from fusejit.emit.code import KernelCode
from fusejit.errors import KernelError

MOST_THREADS = 1024
MOST_SHARED_BYTES = 227 * 1024
_LARGEST_BLOCK = (1024, 1024, 64)
_LARGEST_GRID = (2**31 - 1, 65535, 65535)


def check_launch(kernel: KernelCode, shared_bytes: int) -> None:
    bounds = np.iinfo(kernel.index_type)
    figures = [
        (f"parameter '{parameter.name}'", abs(parameter.value), bounds.max)
        for parameter in kernel.parameters
        if isinstance(parameter.value, int)
    ]
    if kernel.target == "cuda":
        figures += [
            ("the number of threads in a block", math.prod(kernel.block), MOST_THREADS),
            ("shared memory in bytes", shared_bytes, MOST_SHARED_BYTES),
            *zip((f"blockDim.{axis}" for axis in "xyz"), kernel.block, _LARGEST_BLOCK, strict=True),
            *zip((f"gridDim.{axis}" for axis in "xyz"), kernel.grid, _LARGEST_GRID, strict=True),
        ]
    for what, value, limit in figures:
        if value > limit:
            raise KernelError(
                f"kernel '{kernel.name}' cannot be launched: {what} is {value}, "
                f"and the limit is {limit}"
            )
