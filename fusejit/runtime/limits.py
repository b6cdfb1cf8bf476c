"""What a CUDA launch may ask for. Numba checks none of it, and its simulator allows more."""

import math

import numpy as np

from fusejit.emit.code import KernelCode
from fusejit.errors import KernelError
from fusejit.schedule.gpu_limits import H100, MOST_ALONG, MOST_THREADS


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
            ("shared memory in bytes", shared_bytes, H100.shared_bytes),
        ]
        for kind, what, extents in (
            ("thread", "block", kernel.block),
            ("block", "grid", kernel.grid),
        ):
            for axis, extent in zip("xyz", extents, strict=True):
                figures.append((f"{what}Dim.{axis}", extent, MOST_ALONG[f"{kind}Idx.{axis}"]))
    for what, value, limit in figures:
        if value > limit:
            raise KernelError(
                f"kernel '{kernel.name}' cannot be launched: {what} is {value}, "
                f"and the limit is {limit}"
            )
