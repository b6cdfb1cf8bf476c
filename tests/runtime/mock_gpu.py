"""A stand-in for the CUDA driver, whose GPUs are the checker.

Each call first goes to the real bindings, which convert its arguments before they look for a
driver, so a call that they would reject fails here too. Device memory is host memory that starts
out as garbage, and a kernel may touch only allocations that are alive.
"""

import contextlib
import ctypes
import dataclasses
import gc
import itertools
import threading
from types import SimpleNamespace

import numpy as np
import pytest
from cuda.bindings import driver as real

from fusejit.backends import gpu_obstacle
from fusejit.checker.launch import Inputs, Launch, positions
from fusejit.codegen.cuda import compiler
from fusejit.driver import decorator, explaining, plans
from fusejit.emit.code import Launches, Scratch
from fusejit.ir.expr import Scalar
from fusejit.ir.index import as_index
from fusejit.ir.program import Array
from fusejit.runtime import compiled, counters
from fusejit.runtime.cuda import device, probe
from fusejit.runtime.memory import elements_at, plan_workspace
from tests.runtime.helpers import aligned

GARBAGE = 0xA5
_NO_CONTEXT_NEEDED = ("cuInit", "cuDevice", "cuCtxPush", "cuCtxGet", "cuPointer")


class Refusal(Exception):
    pass


_accepted = set()


def _check_with_the_real_bindings(name, arguments):
    if (signature := (name, *map(type, arguments))) not in _accepted:
        # They hold a lock while they look for a driver, so no finaliser may call them meanwhile.
        gc.disable()
        try:
            with contextlib.suppress(RuntimeError):
                getattr(real, name)(*arguments)
        finally:
            gc.enable()
        _accepted.add(signature)


class MockDriver:
    def __init__(self):
        self.capacity = 1 << 28
        self.blocks = {}  # By address: the memory, and the number of its GPU.
        self.log = []  # (function, stream)
        self.uploaded = self.downloaded = 0
        self._kernels, self._opted_in, self._graphs = {}, {}, {}
        self._handles = itertools.count(1000)
        self._thread = threading.local()

    def __getattr__(self, name):
        if not name.startswith("cu") or name == "cuuint64_t":
            return getattr(real, name)
        behaviour = getattr(self, f"_{name}", None)

        def call(*arguments):
            _check_with_the_real_bindings(name, arguments)
            assert self._contexts or name.startswith(_NO_CONTEXT_NEEDED), f"{name} has no context"
            try:
                result = behaviour(*arguments) if behaviour else next(self._handles)
            except Refusal as refusal:
                return getattr(real.CUresult, f"CUDA_ERROR_{refusal}"), None
            return real.CUresult.CUDA_SUCCESS, result

        return call

    @property
    def _contexts(self):
        return vars(self._thread).setdefault("contexts", [])

    def count(self, function):
        return sum(name == function for name, _ in self.log)

    def new_block(self, size, gpu):
        memory = aligned(np.full(size, GARBAGE), np.uint8)
        self.blocks[memory.ctypes.data] = memory, gpu
        return memory

    def _block_at(self, address, size=1):
        for start, (memory, gpu) in list(self.blocks.items()):
            if start <= address and address + size <= start + memory.size:
                return start, start + memory.size, gpu
        raise AssertionError(f"{size} bytes at {address:#x} are not device memory")

    def build_cubin(self, kernel, cc):
        name = f"kernel{next(self._handles)}"
        self._kernels[name] = kernel
        return name, b"cubin\n"

    def _cuDeviceGet(self, number):
        return number

    def _cuDevicePrimaryCtxRetain(self, number):
        return real.CUcontext(1 + number)

    def _cuCtxPushCurrent(self, context):
        self._contexts.append(int(context) - 1)

    def _cuCtxPopCurrent(self):
        self._contexts.pop()

    def _cuCtxGetDevice(self):
        if not self._contexts:
            raise Refusal("INVALID_CONTEXT")
        return self._contexts[-1]

    def _cuDeviceGetAttribute(self, attribute, number):
        return {"MAJOR": 9, "MINOR": 0, "OPTIN": 99 * 1024}[attribute.name.rpartition("_")[2]]

    def _cuPointerGetAttribute(self, attribute, address):
        return self._block_at(address)[2]

    def _cuMemAllocFromPoolAsync(self, size, pool, stream):
        self.log.append(("allocate", stream))
        if size + sum(memory.size for memory, _ in self.blocks.values()) > self.capacity:
            raise Refusal("OUT_OF_MEMORY")
        return real.CUdeviceptr(self.new_block(size, self._contexts[-1]).ctypes.data)

    def _cuMemFreeAsync(self, address, stream):
        self.log.append(("free", stream))
        # An earlier test's traceback may still be giving its memory back.
        if address in self.blocks:
            self.blocks.pop(address)[0][:] = GARBAGE

    def _cuMemcpyHtoDAsync(self, target, source, size, stream):
        self.log.append(("upload", stream))
        self._block_at(target, size)
        self.uploaded += size
        ctypes.memmove(target, source, size)

    def _cuMemcpyDtoHAsync(self, target, source, size, stream):
        self.log.append(("download", stream))
        self._block_at(source, size)
        self.downloaded += size
        ctypes.memmove(target, source, size)

    def _cuStreamSynchronize(self, stream):
        assert stream not in self._graphs, "a stream that is being captured cannot be waited for"
        self.log.append(("wait", stream))

    def _cuEventRecord(self, event, stream):
        self.log.append(("record", stream))

    def _cuStreamWaitEvent(self, stream, event, flags):
        self.log.append(("follow", stream))

    def _cuModuleGetFunction(self, module, name):
        handle = next(self._handles)
        self._kernels[handle] = self._kernels[name.decode()], self._contexts[-1]
        return handle

    def _cuFuncSetAttribute(self, function, attribute, value):
        self._opted_in[function] = value

    def _cuStreamBeginCapture(self, stream, mode):
        self._graphs[stream] = []

    def _cuStreamEndCapture(self, stream):
        return stream

    def _cuGraphInstantiate(self, graph, flags):
        return graph

    def _cuGraphLaunch(self, graph, stream):
        self.log.append(("graph", stream))
        for launch in self._graphs[graph]:
            self._execute(*launch)

    def _cuLaunchKernel(self, function, *rest):
        *extents, dynamic_bytes, stream, table, _ = rest
        kernel, gpu = self._kernels[function]
        assert gpu == self._contexts[-1]
        assert dynamic_bytes == self._opted_in.get(function, 0)
        launch = self._decode(kernel, tuple(extents), table)
        if stream in self._graphs:
            self._graphs[stream].append(launch)
        else:
            self.log.append(("launch", stream))
            self._execute(*launch)

    def _decode(self, kernel, extents, table):
        """The kernel with the arguments of one launch, and their buffers and scalars."""
        cells = (ctypes.c_size_t.from_address(table + 8 * n).value for n in itertools.count())

        def take(dtype):
            return elements_at(next(cells), range(1), np.dtype(dtype))[0]

        parameters, buffers, scalars = [], [], []
        for parameter in kernel.parameters:
            value = parameter.value
            if isinstance(value, Array | Scratch):
                address = int(take(np.uint64))
                value = self._all_around(address, value.dtype, len(buffers))
                buffers.append(elements_at(address, range(1), value.dtype))
            elif isinstance(value, Scalar):
                value = Scalar(value.name, value.dtype, len(scalars))
                if value.dtype.kind == "c":
                    part = value.dtype.type().real.dtype
                    scalars.append(complex(take(part), take(part)))
                else:
                    scalars.append(take(value.dtype))
            else:
                value = int(take(kernel.index_type))
            parameters.append(dataclasses.replace(parameter, value=value))
        changes = {"parameters": tuple(parameters), "grid": extents[:3], "block": extents[3:]}
        return dataclasses.replace(kernel, **changes), buffers, scalars

    def _all_around(self, address, dtype, slot):
        """An array that starts at the address, and reaches both ends of its allocation."""
        start, stop, gpu = self._block_at(address, dtype.itemsize)
        assert gpu == self._contexts[-1]
        extents = ((address - start) // dtype.itemsize + 1, (stop - address) // dtype.itemsize)
        shape, strides = tuple(map(as_index, extents)), (as_index(-1), as_index(1))
        return Array("memory", dtype, shape, strides, slot, slot)

    def _execute(self, kernel, buffers, scalars):
        inputs = Inputs(buffers, scalars, plan_workspace(Launches(())))
        before = counters.compiles.total
        Launch(kernel, inputs, {}).run(positions(kernel.grid))
        counters.compiles.total = before


class MockArray:
    """A device array of no known library."""

    def __init__(self, driver, values, gpu=0, stream=None):
        values = np.asarray(values)
        self.values = driver.new_block(max(values.nbytes, 1), gpu)[: values.nbytes]
        self.values = self.values.view(values.dtype).reshape(values.shape)
        self.values[...] = values
        self.stream = stream

    def __getitem__(self, key):
        view = object.__new__(type(self))
        view.values, view.stream = self.values[key], self.stream
        return view

    @property
    def __cuda_array_interface__(self):
        return {**self.values.__array_interface__, "stream": self.stream}


def on_host(array):
    """The memory of any device array of the mock, as an ndarray."""
    interface = array.__cuda_array_interface__
    return np.asarray(SimpleNamespace(__array_interface__=interface, owner=array))


@contextlib.contextmanager
def installed():
    if not gpu_obstacle():
        pytest.skip("the bindings would pass the mock's handles to the real driver")
    driver = MockDriver()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(device, "driver", driver)
        for module in (probe, decorator, explaining):
            patch.setattr(module, "gpu_obstacle", lambda: None)
        patch.setattr(plans, "_executables", plans._RecentlyUsed())
        patch.setattr(compiler, "build_cubin", driver.build_cubin)
        patch.setattr(compiled, "_in_memory", {})
        patch.setattr(compiled, "_on_disk", lambda key, build: build())
        device.device.cache_clear()
        try:
            yield driver
        finally:
            device.device.cache_clear()
            compiled._in_memory.clear()
            plans._executables = None
            gc.collect()
