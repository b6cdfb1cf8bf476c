"""A GPU's memory for results and temporaries."""

import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from cuda.bindings import driver

from fusejit.errors import FusejitError
from fusejit.runtime.cuda.calls import (
    DEFAULT_STREAM,
    DeviceMemoryError,
    checked,
    is_capturing,
    outside_captures,
)

# The share of the device's memory that the driver keeps for the next call, once it is idle.
_KEPT_SHARE = 1 / 8
# Asking the driver takes as long as a kernel on so little memory, so some small blocks are kept.
_SMALL_BYTES, _MOST_SPARES = 1 << 20, 32
# This handle means another stream on each thread.
_PER_THREAD_STREAM = 2

# An address, a size, a stream, and whatever keeps the stream alive.
Block = tuple[int, int, int, object]


class Allocation:
    """It is given back in its stream's order, when this object is dropped."""

    __slots__ = ("_block", "_give_back", "address")

    def __init__(self, block: Block, give_back: Callable[[Block], object]) -> None:
        self.address, self._block, self._give_back = block[0], block, give_back

    def __del__(self, is_finalizing: Callable[[], bool] = sys.is_finalizing) -> None:
        if not is_finalizing():
            self._give_back(self._block)


class Pool:
    """Finalisers run on any thread at any time, so each change to a list is a single operation."""

    def __init__(self, gpu: int, context: Any) -> None:
        self._gpu, self._context = gpu, context
        self._spares: list[Block] = []
        # Dropped while their streams were being captured.
        self._waiting: list[Block] = []
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = gpu
        self._handle = checked(driver.cuMemPoolCreate(properties))
        total = checked(driver.cuDeviceTotalMem(checked(driver.cuDeviceGet(gpu))))
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        kept = driver.cuuint64_t(int(total * _KEPT_SHARE))
        checked(driver.cuMemPoolSetAttribute(self._handle, threshold, kept))

    def allocate(self, size: int, stream: int, keep: object = None) -> Allocation:
        """Aligned to 256 bytes. `keep` is whatever keeps the stream alive."""
        if is_capturing(stream):
            return self.allocate_for_good(size)
        for block in self._spares:
            if block[1] == size and block[2] == stream:
                try:
                    self._spares.remove(block)
                except ValueError:
                    break
                return Allocation(block, self._give_back)
        self._free_all(self._waiting)
        address = self._take(driver.cuMemAllocFromPoolAsync, size, self._handle, stream)
        return Allocation((address, size, stream, keep), self._give_back)

    def allocate_for_good(self, size: int) -> Allocation:
        """For a graph of the caller's, which may be launched until the process ends."""
        return Allocation((self._take(driver.cuMemAlloc, size), size, 0, None), lambda block: None)

    def free_spares(self) -> None:
        """Gives the driver back all that is kept here, so that a leak would show."""
        self._free_all(self._spares)
        self._free_all(self._waiting)

    def _take(self, function: Callable[..., Any], size: int, *arguments: object) -> int:
        try:
            with outside_captures():
                return int(checked(function(max(size, 1), *arguments)))
        except DeviceMemoryError:
            raise DeviceMemoryError(
                f"GPU {self._gpu} is out of memory: it has no room for {size:,} more bytes. "
                'Free other device arrays, work in smaller pieces, or use backend="cpu".'
            ) from None

    def _give_back(self, block: Block) -> None:
        _, size, stream, keep = block
        outlives_arrays = stream == DEFAULT_STREAM or (keep and stream != _PER_THREAD_STREAM)
        if size > _SMALL_BYTES or not outlives_arrays:
            return self._free(block)
        self._spares.append(block)
        if len(self._spares) > _MOST_SPARES:
            with suppress(IndexError):
                self._free(self._spares.pop(0))

    def _free_all(self, blocks: list[Block]) -> None:
        with suppress(IndexError):
            for _ in range(len(blocks)):
                self._free(blocks.pop(0))

    def _free(self, block: Block) -> None:
        """A finaliser has nobody to report to."""
        address, _, stream, _ = block
        if driver.cuCtxPushCurrent(self._context)[0]:
            return
        with suppress(FusejitError), outside_captures():
            if is_capturing(stream):
                self._waiting.append(block)
            else:
                driver.cuMemFreeAsync(address, stream)
        driver.cuCtxPopCurrent()
