"""A GPU through the CUDA driver: its context, code and streams.

Streams are the driver's handles, as integers. A method works only inside `with device:`.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from cuda.bindings import driver

from fusejit.errors import FusejitError
from fusejit.runtime.cuda.calls import checked, is_capturing, outside_captures
from fusejit.runtime.cuda.pool import Pool

_ORDINAL = driver.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL


class Function:
    """A kernel loaded on one device."""

    def __init__(self, device: "Device", cubin: bytes, name: str, dynamic_bytes: int) -> None:
        self.handle = checked(driver.cuModuleGetFunction(device.module(cubin), name.encode()))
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
        self._modules: dict[bytes, Any] = {}
        with self, outside_captures():
            self.pool = Pool(number, self._context)

    def __enter__(self) -> None:
        checked(driver.cuCtxPushCurrent(self._context))

    def __exit__(self, *_: object) -> None:
        driver.cuCtxPopCurrent()

    def attribute(self, name: str) -> int:
        which = getattr(driver.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
        return int(checked(driver.cuDeviceGetAttribute(which, self._handle)))

    def module(self, cubin: bytes) -> Any:
        """It is never unloaded, since a graph that the caller has captured may launch it."""
        if cubin not in self._modules:
            self._modules[cubin] = checked(driver.cuModuleLoadData(cubin))
        return self._modules[cubin]

    def upload(self, address: int, host: int, size: int, stream: int) -> None:
        """The host's memory may change as soon as this returns, even if it is page-locked."""
        if is_capturing(stream):
            # Each launch of the graph starts again from the values that the host has now.
            kept = self.pool.allocate_for_good(size).address
            with outside_captures(), _new_stream() as aside:
                self.upload(kept, host, size, aside)
            self.copy(address, kept, size, stream)
        else:
            checked(driver.cuMemcpyHtoDAsync(address, host, size, stream))
            self.wait(stream)

    def download(self, host: int, address: int, size: int, stream: int) -> None:
        if is_capturing(stream):
            raise FusejitError(
                "the call needs an array's values on the host, but its stream is being captured "
                "into a CUDA graph, so nothing has been computed. Return arrays and not scalars, "
                "write only to device arrays, and neither branch on values nor call a library."
            )
        checked(driver.cuMemcpyDtoHAsync(host, address, size, stream))
        self.wait(stream)

    def copy(self, address: int, source: int, size: int, stream: int) -> None:
        checked(driver.cuMemcpyDtoDAsync(address, source, size, stream))

    def wait(self, stream: int) -> None:
        checked(driver.cuStreamSynchronize(stream))

    def order(self, first: int, then: int) -> None:
        """Makes later work on stream `then` wait for the work now on stream `first`."""
        # A graph runs when it is launched, so it has no order with work outside its capture.
        if is_capturing(first) != is_capturing(then):
            return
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
        with _new_stream() as stream:
            mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
            checked(driver.cuStreamBeginCapture(stream, mode))
            try:
                issue(stream)
            finally:
                outcome = driver.cuStreamEndCapture(stream)
        graph = checked(outcome)
        outcome = driver.cuGraphInstantiate(graph, 0)
        driver.cuGraphDestroy(graph)
        executable = checked(outcome)
        try:
            yield lambda stream: checked(driver.cuGraphLaunch(executable, stream))
        finally:
            driver.cuGraphExecDestroy(executable)


@contextmanager
def _new_stream() -> Iterator[int]:
    stream = checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING.value))
    try:
        yield int(stream)
    finally:
        driver.cuStreamDestroy(stream)


@cache
def device(number: int) -> Device:
    checked(driver.cuInit(0))
    return Device(number)


def current_device() -> Device:
    """The one that this thread's other libraries last chose, or else the first."""
    status, handle = driver.cuCtxGetDevice()
    return device(0 if status else int(handle))


@cache
def only_device() -> Device | None:
    """None if there are several."""
    return device(0) if checked(driver.cuDeviceGetCount()) == 1 else None


def device_holding(address: int) -> Device:
    return device(int(checked(driver.cuPointerGetAttribute(_ORDINAL, address))))
