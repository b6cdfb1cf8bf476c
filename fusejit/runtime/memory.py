"""Where the elements of arrays lie, and the workspace that holds a run's temporary ones."""

from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.emit.code import KernelCode, Launches, Scratch
from fusejit.immutable import immutable
from fusejit.ir.expr import DType
from fusejit.ir.program import VECTOR_BYTES, Array
from fusejit.ir.ranges import evaluate, round_up
from fusejit.runtime.steps import kernels

ALIGNMENT = 64


def aligned(size: int, alignment: int = ALIGNMENT) -> int:
    return round_up(size, alignment)


def dimensions(array: Array) -> list[tuple[int, int]]:
    """The extent and stride of each axis."""
    return [(evaluate(n), evaluate(s)) for n, s in zip(array.shape, array.strides, strict=True)]


def reach(array: Array | Scratch) -> range:
    """The offsets from the lowest element to the highest, relative to the first."""
    return range(*_ends(array))


def _ends(array: Array | Scratch) -> tuple[int, int]:
    """A `range` would tie the plan to one value of each `Guarded` size."""
    if isinstance(array, Scratch):
        return 0, array.size
    axes = dimensions(array)
    if any(extent == 0 for extent, _ in axes):
        return 0, 0
    ends = [(extent - 1) * stride for extent, stride in axes]
    return sum(end for end in ends if end < 0), sum(end for end in ends if end > 0) + 1


def address_of(array: NDArray[Any]) -> int:
    address: int = array.__array_interface__["data"][0]
    return address


def elements_at(address: int, offsets: range, dtype: DType) -> NDArray[Any]:
    """A view of memory that the caller keeps alive."""
    data = (address + offsets.start * dtype.itemsize, False)
    interface = {"version": 3, "data": data, "shape": (len(offsets),), "typestr": dtype.str}
    return np.asarray(SimpleNamespace(__array_interface__=interface))


def scratch_offsets(kernel: KernelCode) -> tuple[dict[str, int], int]:
    """The byte offset of each scratch parameter in one block of memory, and the block's size."""
    offsets, size = {}, 0
    for parameter in kernel.parameters:
        if isinstance(parameter.value, Scratch):
            offsets[parameter.name] = size
            size += aligned(parameter.value.size * parameter.value.dtype.itemsize)
    return offsets, size


@immutable
class Workspace:
    """The layout of one allocation: the temporaries by slot, then scratch for any one kernel."""

    slot_offsets: dict[int, int]
    scratch_offset: int
    scratch_bytes: int

    @property
    def size(self) -> int:
        return self.scratch_offset + self.scratch_bytes

    def offset_of(self, temporary: Array) -> int:
        """Where the array's first element lies."""
        return self.slot_offsets[temporary.slot] + _lead_in(temporary)


def _lead_in(array: Array) -> int:
    """The least distance from an aligned address to the first element, given its phase."""
    before = -_ends(array)[0] * array.dtype.itemsize
    return before + (array.phase - before) % VECTOR_BYTES


def plan_workspace(launches: Launches) -> Workspace:
    sizes: dict[int, int] = {}
    scratch_bytes = 0
    for kernel, _ in kernels(launches.steps):
        scratch_bytes = max(scratch_bytes, scratch_offsets(kernel)[1])
        for parameter in kernel.parameters:
            if isinstance(array := parameter.value, Array) and array.temporary:
                size = _lead_in(array) + _ends(array)[1] * array.dtype.itemsize
                sizes[array.slot] = max(sizes.get(array.slot, 0), size)
    offsets, end = {}, 0
    for slot, size in sizes.items():
        offsets[slot] = end
        end += aligned(size)
    return Workspace(offsets, end, scratch_bytes)


def aligned_bytes(size: int) -> NDArray[np.uint8]:
    block = np.empty(size + ALIGNMENT, np.uint8)
    return block[-address_of(block) % ALIGNMENT :][:size]
