"""The `simulator` backend: Numba's CUDA simulator, with a Python thread for each GPU thread."""

import ast
import math
import sys
import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import lru_cache
from types import CodeType, FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.codegen import plain
from fusejit.codegen.cuda.numba_cuda import cuda, simulated
from fusejit.codegen.dialect import as_allocation, call_at, code_of, parse_kernel, shared_arrays
from fusejit.emit.code import KernelCode, Launches, Parameter, Scratch
from fusejit.forking import compiler_lock
from fusejit.ir.expr import Scalar
from fusejit.ir.index import Var
from fusejit.ir.program import Array
from fusejit.runtime import counters
from fusejit.runtime.limits import check_launch
from fusejit.runtime.memory import address_of, aligned_bytes, elements_at, plan_workspace, reach
from fusejit.runtime.steps import index_argument, unrolled
from fusejit.scalars import python_forms
from fusejit.schedule.gpu_limits import WARP

# The simulator's main thread spins while it waits, and holds the GIL for this long at a time.
_SWITCH_SECONDS = 5e-5


class _Pointer:
    def __init__(self, data: NDArray[Any], start: int = 0) -> None:
        self._data, self._start = data, start

    def __getitem__(self, offset: int) -> Any:
        return self._data[offset - self._start]

    def __setitem__(self, offset: int, value: Any) -> None:
        self._data[offset - self._start] = value


class _Helpers:
    """What the simulator lacks, for one launch."""

    def __init__(self, threads: int) -> None:
        firsts = range(0, threads, WARP)
        self.warps = [threading.Barrier(min(WARP, threads - n)) for n in firsts]
        self._offered: list[Any] = [None] * threads
        self._allocating = threading.Lock()

    def shuffle_xor(self, value: Any, lane_mask: int) -> Any:
        thread = threading.current_thread().thread_id  # type: ignore[attr-defined]
        warp = self.warps[thread // WARP]
        self._offered[thread] = value
        warp.wait()
        value = self._offered[thread ^ lane_mask]
        warp.wait()
        return value

    def allocate(self, array: Callable[[], NDArray[Any]]) -> _Pointer:
        # Threads that ask at once would each be given a shared array of their own.
        with self._allocating:
            return _Pointer(array())


@lru_cache(maxsize=256)
def _thread_code(source: str) -> tuple[CodeType, int]:
    """The kernel with its allocations behind `allocate`, and its shared bytes."""
    function = parse_kernel(source)
    shared_bytes = sum(array.bytes for array in shared_arrays(function))
    for statement in function.body:
        if isinstance(statement, ast.Assign) and as_allocation(statement):
            delayed = ast.Lambda(ast.arguments([], [], None, [], [], None, []), statement.value)
            statement.value = call_at("<allocate>", [delayed], statement)
    quiet = ast.withitem(call_at("<ignore errors>", [], function))
    function.body = [ast.With([quiet], function.body)]
    counters.compiles.add()
    return code_of(ast.fix_missing_locations(function)), shared_bytes


@contextmanager
def _the_simulator() -> Iterator[None]:
    """It runs one launch at a time in a process."""
    with compiler_lock:
        before = sys.getswitchinterval()
        sys.setswitchinterval(_SWITCH_SECONDS)
        try:
            yield
        finally:
            sys.setswitchinterval(before)


def _launch(kernel: KernelCode, arguments: list[Any]) -> None:
    code, shared_bytes = _thread_code(kernel.source)
    check_launch(kernel, shared_bytes)
    helpers = _Helpers(math.prod(kernel.block))
    names = {
        **python_forms(),
        **plain.FORMS,
        "cuda": cuda,
        "shuffle_xor": helpers.shuffle_xor,
        "<allocate>": helpers.allocate,
        "<ignore errors>": lambda: np.errstate(all="ignore"),
    }
    try:
        with _the_simulator():
            simulated(FunctionType(code, names))[kernel.grid, kernel.block](*arguments)
    finally:
        for warp in helpers.warps:
            warp.abort()


class SimulatedExecutable:
    def __init__(self, launches: Launches) -> None:
        self._steps = launches.steps
        self._layout = plan_workspace(launches)

    def run(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> None:
        workspace = aligned_bytes(self._layout.scratch_offset)

        def argument(parameter: Parameter, values: Mapping[Var, int]) -> Any:
            match value := parameter.value:
                case Array(temporary=True):
                    return _pointer(value, address_of(workspace) + self._layout.offset_of(value))
                case Array():
                    return _pointer(value, address_of(buffers[value.slot]))
                case Scratch(dtype, size):
                    return _Pointer(np.empty(size, dtype))
                case Scalar():
                    return value.dtype.type(scalars[value.slot])
            return index_argument(value, values)

        for kernel, values in unrolled(self._steps):
            counters.launches.add()
            _launch(kernel, [argument(parameter, values) for parameter in kernel.parameters])


def _pointer(array: Array, address: int) -> _Pointer:
    return _Pointer(elements_at(address, reach(array), array.dtype), reach(array).start)
