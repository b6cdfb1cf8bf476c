"""Device arrays and streams made with the driver alone, and the emulated GPU's log."""

import contextlib
import ctypes
import gc
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
from cuda.bindings import driver

from fusejit.runtime.cuda.calls import checked
from fusejit.runtime.cuda.device import device
from fusejit.runtime.cuda.elements import of_ndarray


def new_stream():
    """One that does not take turns with the default stream."""
    with device(0):
        return int(checked(driver.cuStreamCreate(driver.CUstream_flags.CU_STREAM_NON_BLOCKING)))


def _unreadable(interface):
    """The layout of a device array, as an ndarray whose elements must not be touched."""
    address, _ = interface["data"]
    layout = {**interface, "data": (address or 1, False), "version": 3}
    return np.asarray(SimpleNamespace(__array_interface__=layout))


class GpuArray:
    """A device array of no known library. It is never freed, since that would wait for the GPU."""

    def __init__(self, values, gpu=0, stream=None):
        values = np.ascontiguousarray(values)
        with device(gpu):
            address = int(checked(driver.cuMemAlloc(max(values.nbytes, 1))))
        self.interface = {**values.__array_interface__, "data": (address, False), "stream": stream}
        self.set(values)

    def set(self, values):
        """Queues the copy on the array's stream, and does not wait for it."""
        values = np.ascontiguousarray(values, self.interface["typestr"])
        stream = self.interface["stream"] or 0
        with device(0):
            checked(driver.cuMemcpyHtoDAsync(address_of(self), values, values.nbytes, stream))

    def __getitem__(self, key):
        view = object.__new__(type(self))
        view.interface = self.interface | _unreadable(self.interface)[key].__array_interface__
        return view

    @property
    def __cuda_array_interface__(self):
        return self.interface


def address_of(array):
    return array.__cuda_array_interface__["data"][0]


def on_host(array, stream=None):
    """A copy of a device array, which waits for one stream only: by default the array's own."""
    interface = array.__cuda_array_interface__
    layout = _unreadable(interface)
    elements = of_ndarray(layout)
    copy = np.empty(elements.stop - elements.start, np.uint8)
    stream = stream or interface.get("stream") or 0
    if copy.size:
        with device(0):
            checked(driver.cuMemcpyDtoHAsync(copy, elements.start, copy.size, stream))
            checked(driver.cuStreamSynchronize(stream))
    return np.ndarray(layout.shape, layout.dtype, copy, -elements.low, layout.strides)


class Event(NamedTuple):
    name: str
    stream: int
    size: int


class Emulator:
    """What the emulated driver has been asked since this was made."""

    def __init__(self):
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._driver.emulated_gpu_take_log.restype = ctypes.c_char_p
        self._driver.emulated_gpu_bytes_in_use.restype = ctypes.c_uint64
        self._driver.emulated_gpu_set_capacity.restype = ctypes.c_uint64
        device(0)
        self.restart()

    def restart(self):
        self._bytes_before = self._bytes_in_use()
        self._driver.emulated_gpu_take_log()
        self._events = []

    @property
    def log(self):
        for line in self._driver.emulated_gpu_take_log().decode().splitlines():
            name, stream, size = line.split()
            self._events.append(Event(name, int(stream), int(size)))
        return self._events

    def count(self, name):
        return sum(event.name == name for event in self.log)

    def bytes_in(self, name):
        return sum(event.size for event in self.log if event.name == name)

    @property
    def bytes_held(self):
        return self._bytes_in_use() - self._bytes_before

    @contextlib.contextmanager
    def room_for(self, size):
        capacity = ctypes.c_uint64(self._bytes_in_use() + size)
        before = self._driver.emulated_gpu_set_capacity(capacity)
        try:
            yield
        finally:
            self._driver.emulated_gpu_set_capacity(ctypes.c_uint64(before))

    def _bytes_in_use(self):
        gc.collect()
        device(0).pool.free_spares()
        return self._driver.emulated_gpu_bytes_in_use()
