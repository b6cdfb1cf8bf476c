"""One checked launch: its pointers, its blocks and the report of a fault."""

import inspect
import itertools
import traceback
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache
from types import FunctionType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.checker import intrinsics
from fusejit.checker.clock import THREAD_STEP, Clock, Fault
from fusejit.checker.instrument import instrument
from fusejit.checker.shadow import (
    AliasDetector,
    Checked,
    Contents,
    Observed,
    Private,
    Region,
    Shadowed,
    elements_of,
)
from fusejit.checker.threads import run_in_step
from fusejit.codegen.dialect import FILE_NAME
from fusejit.emit.code import KernelCode, Parameter, Scratch, TaskBound, Triple
from fusejit.errors import KernelError
from fusejit.ir.expr import Scalar
from fusejit.ir.index import Var
from fusejit.ir.program import Array
from fusejit.runtime.limits import check_launch
from fusejit.runtime.memory import (
    Workspace,
    address_of,
    aligned_bytes,
    dimensions,
    elements_at,
    reach,
)
from fusejit.runtime.steps import index_argument
from fusejit.scalars import python_forms


@dataclass
class Inputs:
    """What the kernels of one run are given, and which bytes of its workspace are defined."""

    buffers: Sequence[Any]
    scalars: Sequence[Any]
    layout: Workspace
    workspace: NDArray[np.uint8] = field(init=False)
    defined: NDArray[np.bool_] = field(init=False)

    def __post_init__(self) -> None:
        self.workspace = aligned_bytes(self.layout.scratch_offset)
        self.defined = np.zeros(self.workspace.size, np.bool_)

    def contents(self, name: str, array: Array) -> Contents:
        span, itemsize = reach(array), array.dtype.itemsize
        defined = None
        if array.temporary:
            offset = self.layout.offset_of(array)
            address = address_of(self.workspace) + offset
            flags = self.defined[offset + span.start * itemsize :]
            defined = flags[: len(span) * itemsize].reshape(len(span), itemsize)
        else:
            address = address_of(self.buffers[array.slot])
        elements = elements_of(span, dimensions(array))
        data = elements_at(address, span, array.dtype)
        return Contents(Region(name, "global", array.dtype, span, elements, address), data, defined)


def positions(extents: Triple) -> Iterator[Triple]:
    """Every (x, y, z), with x changing fastest."""
    return ((x, y, z) for z, y, x in itertools.product(*map(range, extents[::-1])))


class Launch:
    """On the CPU target each task is a block of one thread, with scratch of its own."""

    def __init__(self, kernel: KernelCode, inputs: Inputs, counters: Mapping[Var, int]) -> None:
        self.kernel, self.clock = kernel, Clock(kernel)
        self._arguments = [self._argument(p, inputs, counters) for p in kernel.parameters]
        largest = _largest_index(kernel, self._arguments)
        self._code = instrument(kernel.source, 8 * kernel.index_type.itemsize, largest)
        check_launch(kernel, sum(array.bytes for array in self._code.shared))
        self._written = [value for value in self._arguments if isinstance(value, Shadowed)]
        self._watch_aliases()
        self._arguments = [self.expose(value) for value in self._arguments]
        self._copies = intrinsics.AsyncCopies(self.clock)
        self._threads = list(positions(kernel.block if kernel.target == "cuda" else (1, 1, 1)))

    def expose(self, argument: Any) -> Any:
        """What the kernel is given in place of `argument`."""
        return argument

    def names(self) -> dict[str, Any]:
        """The kernel's globals."""
        return {
            **_common_names(),
            **self._code.constants,
            "copy_async": self._copies.copy,
            "commit_copies": self._copies.commit,
            "wait_copies": self._copies.wait,
        }

    def run(self, blocks: Iterable[Triple]) -> None:
        function = FunctionType(self._code.code, self.names())
        try:
            with np.errstate(all="ignore"):
                for block in blocks:
                    self._run_block(function, block)
        except Fault as fault:
            raise self._error(str(fault), fault.line or _kernel_line(fault)) from None
        except NameError as error:
            deed = f"reads an uninitialised variable ({error})"
            raise self._error(deed, _kernel_line(error)) from None
        for pointer in self._written:
            pointer.write_back()

    def _argument(self, parameter: Parameter, inputs: Inputs, counters: Mapping[Var, int]) -> Any:
        match value := parameter.value:
            case Array():
                contents = inputs.contents(parameter.name, value)
                return Shadowed(contents, self.clock) if parameter.written else contents
            case Scratch(dtype, size):
                on_gpu = self.kernel.target == "cuda"
                memory = "global" if on_gpu else "scratch"
                region = Region(parameter.name, memory, dtype, range(size), range(size))
                return Shadowed(Contents(region), self.clock) if on_gpu else region
            case Scalar():
                return value.dtype.type(inputs.scalars[value.slot])
            case TaskBound():
                return value
        return index_argument(value, counters)

    def _watch_aliases(self) -> None:
        arrays = {
            position: self._arguments[position]
            for position, parameter in enumerate(self.kernel.parameters)
            if isinstance(parameter.value, Array)
        }
        suspects = set()
        for (i, a), (j, b) in itertools.combinations(arrays.items(), 2):
            if (isinstance(a, Shadowed) or isinstance(b, Shadowed)) and _overlap(a, b):
                suspects |= {i, j}
        detector = AliasDetector(self.clock)
        for position in suspects:
            self._arguments[position] = Observed(arrays[position], detector)

    def _run_block(self, function: FunctionType, block: Triple) -> None:
        kernel, clock = self.kernel, self.clock
        clock.start_block(block)
        self._copies.forget()
        arguments = self._arguments
        if kernel.target == "cpu":
            arguments = [_for_task(value, block[0]) for value in arguments]
        shared = (
            self.expose(Shadowed(Contents(intrinsics.region_of(array)), clock))
            for array in self._code.shared
        )
        common = (*arguments, *shared, *kernel.grid, *kernel.block, *block)
        if function.__code__.co_flags & inspect.CO_GENERATOR:
            run_in_step([function(*(common + thread)) for thread in self._threads], clock)
            return
        for thread in self._threads:
            function(*(common + thread))
            clock.stamp += THREAD_STEP

    def _error(self, deed: str, line: int) -> KernelError:
        text = self.kernel.source.splitlines()[line - 1].strip()
        who = self.clock.name(self.clock.stamp)
        return KernelError(f"kernel '{self.kernel.name}', line {line}: {who} {deed}\n    {text}")


@cache
def _common_names() -> dict[str, Any]:
    return {"__builtins__": __builtins__, **python_forms(), **intrinsics.FORMS}


def _largest_index(kernel: KernelCode, arguments: list[Any]) -> int:
    """Rounded far up, so that most launches of one source share their instrumented code."""
    sizes = (abs(value) for value in arguments if isinstance(value, int))
    largest = max(1023, *kernel.grid, *kernel.block, *sizes)
    return 1 << 10 * -(-largest.bit_length() // 10)


def _for_task(argument: Any, task: int) -> Any:
    if isinstance(argument, TaskBound):
        return task + argument.is_stop
    return Private(argument) if isinstance(argument, Region) else argument


def _overlap(*pointers: Checked) -> bool:
    starts = (p.address + p.region.span.start * p.itemsize for p in pointers)
    stops = (p.address + p.region.span.stop * p.itemsize for p in pointers)
    return max(starts) < min(stops)


def _kernel_line(error: Exception) -> int:
    frames = traceback.walk_tb(error.__traceback__)
    return next(line for frame, line in frames if frame.f_code.co_filename == FILE_NAME)
