"""A GPU through the CUDA driver: its context, memory, code and streams.

Streams are the driver's handles, as integers. A method works only inside `with device:`.
"""

import weakref
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cuda.bindings import driver

from fusejit.errors import FusejitError

DEFAULT_STREAM = 0

# The share of the device's memory that the pool keeps for the next call, once it is idle.
_KEPT_SHARE = 1 / 8


class DeviceMemoryError(FusejitError, MemoryError):
    """The GPU has no room for an array."""


def checked(outcome: tuple[Any, ...]) -> Any:
    """The result of a driver function, which returns its status first."""
    if status := outcome[0]:
        kind = DeviceMemoryError if status.name == "CUDA_ERROR_OUT_OF_MEMORY" else FusejitError
        raise kind(f"the CUDA driver reports {status.name}")
    return outcome[-1]


class Allocation:
    """Pooled memory. It is given back in its stream's order, when this object is dropped."""

    def __init__(self, device: "Device", address: int, stream: int, keep: object) -> None:
        self.address = address
        weakref.finalize(self, device.free, address, stream, keep).atexit = False


class Function:
    """A kernel loaded on one device."""

    def __init__(self, device: "Device", cubin: bytes, name: str, dynamic_bytes: int) -> None:
        module = checked(driver.cuModuleLoadData(cubin))
        weakref.finalize(self, device.unload, module).atexit = False
        self.handle = checked(driver.cuModuleGetFunction(module, name.encode()))
        self.dynamic_bytes = dynamic_bytes
        if dynamic_bytes:
            limit = device.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
            if dynamic_bytes > limit:
                raise FusejitError(
                    f"a kernel needs {dynamic_bytes} bytes of shared memory, and GPU "
                    f"{device.number} allows {limit}. Use smaller tiles."
                )
            which = driver.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
            checked(driver.cuFuncSetAttribute(self.handle, which, dynamic_bytes))

    def launch(self, extents: tuple[int, ...], stream: int, parameters: int) -> None:
        """`extents` are the grid's and the block's. `parameters` is an address of addresses."""
        checked(
            driver.cuLaunchKernel(self.handle, *extents, self.dynamic_bytes, stream, parameters, 0)
        )


class Device:
    """Uses the primary context, as CuPy, PyTorch and Numba do."""

    def __init__(self, number: int) -> None:
        self.number = number
        self._handle = checked(driver.cuDeviceGet(number))
        self._context = checked(driver.cuDevicePrimaryCtxRetain(self._handle))
        major, minor = (self.attribute(f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
        self.cc = (major, minor)
        with self:
            self._pool = self._new_pool()

    def __enter__(self) -> None:
        checked(driver.cuCtxPushCurrent(self._context))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()

    def attribute(self, name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(driver.cuDeviceGetAttribute(which, self._handle)))

    def _new_pool(self) -> Any:
        properties = driver.CUmemPoolProps()
        properties.allocType = driver.CUmemAllocationType.CU_MEM_ALLOCATION_TYPE_PINNED
        properties.location.type = driver.CUmemLocationType.CU_MEM_LOCATION_TYPE_DEVICE
        properties.location.id = self.number
        pool = checked(driver.cuMemPoolCreate(properties))
        kept = driver.cuuint64_t(int(checked(driver.cuDeviceTotalMem(self._handle)) * _KEPT_SHARE))
        threshold = driver.CUmemPool_attribute.CU_MEMPOOL_ATTR_RELEASE_THRESHOLD
        checked(driver.cuMemPoolSetAttribute(pool, threshold, kept))
        return pool

    def allocate(self, size: int, stream: int, keep: object = None) -> Allocation:
        """Aligned to 256 bytes. `keep` is whatever keeps the stream alive."""
        try:
            address = checked(driver.cuMemAllocFromPoolAsync(max(size, 1), self._pool, stream))
        except DeviceMemoryError:
            raise DeviceMemoryError(
                f"GPU {self.number} is out of memory: it has no room for {size:,} more bytes. "
                'Free other device arrays, work in smaller pieces, or use backend="cpu".'
            ) from None
        return Allocation(self, int(address), stream, keep)

    def free(self, address: int, stream: int, keep: object) -> None:
        self._clean_up(driver.cuMemFreeAsync, address, stream)

    def unload(self, module: Any) -> None:
        self._clean_up(driver.cuCtxSynchronize)
        self._clean_up(driver.cuModuleUnload, module)

    def _clean_up(self, function: Callable[..., object], *arguments: object) -> None:
        """For finalisers, which run on any thread and have nobody to report to."""
        if not driver.cuCtxPushCurrent(self._context)[0]:
            function(*arguments)
            driver.cuCtxPopCurrent()

    def upload(self, address: int, host: int, size: int, stream: int) -> None:
        """The host's memory may change as soon as this returns, even if it is page-locked."""
        checked(driver.cuMemcpyHtoDAsync(address, host, size, stream))
        self.wait(stream)

    def download(self, host: int, address: int, size: int, stream: int) -> None:
        checked(driver.cuMemcpyDtoHAsync(host, address, size, stream))
        self.wait(stream)

    def wait(self, stream: int) -> None:
        checked(driver.cuStreamSynchronize(stream))

    def order(self, first: int, then: int) -> None:
        """Makes later work on stream `then` wait for the work now on stream `first`."""
        event = checked(driver.cuEventCreate(driver.CUevent_flags.CU_EVENT_DISABLE_TIMING.value))
        try:
            checked(driver.cuEventRecord(event, first))
            checked(driver.cuStreamWaitEvent(then, event, 0))
        finally:
            driver.cuEventDestroy(event)

    @contextmanager
    def graph(self, issue: Callable[[int], None]) -> Iterator[Callable[[int], None]]:
        """Captures what `issue` launches on a stream, as a function that launches it all again."""
        # The default stream cannot be captured, so the launches go to one made for the purpose.
        stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        checked(driver.cuStreamBeginCapture(stream, mode))
        try:
            issue(int(stream))
        finally:
            outcome = driver.cuStreamEndCapture(stream)
            driver.cuStreamDestroy(stream)
        graph = checked(outcome)
        outcome = driver.cuGraphInstantiate(graph, 0)
        driver.cuGraphDestroy(graph)
        executable = checked(outcome)
        try:
            yield lambda stream: checked(driver.cuGraphLaunch(executable, stream))
        finally:
            driver.cuGraphExecDestroy(executable)


@cache
def device(number: int) -> Device:
    checked(driver.cuInit(0))
    return Device(number)


def current_device() -> Device:
    """The one that this thread's other libraries last chose, or else the first."""
    status, handle = driver.cuCtxGetDevice()
    return device(0 if status else int(handle))


def device_holding(address: int) -> Device:
    attribute = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
    return device(int(checked(driver.cuPointerGetAttribute(attribute, address))))
