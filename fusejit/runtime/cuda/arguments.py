"""Kernel arguments, prepared once: a run only fills in its addresses, scalars and counters.

A *frame* has a cell for each distinct value, then for each kernel the table of its cells'
addresses that `cuLaunchKernel` takes. Cells are little-endian, so a 32-bit index is read from
the start of a 64-bit word.
"""

import threading
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.emit.code import KernelCode, Launches, Scratch
from fusejit.ir.expr import Scalar
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import Array
from fusejit.runtime.memory import Workspace, address_of, scratch_offsets
from fusejit.runtime.steps import affine_parts, kernels

_WORD = 8
_CELL_WORDS = 2


@dataclass(frozen=True)
class Frame:
    address: int
    words: memoryview
    # The slot of each scalar, and its cell.
    scalars: list[tuple[int, NDArray[Any]]]


class FrameLayout:
    def __init__(self, launches: Launches, workspace: Workspace) -> None:
        self._workspace = workspace
        self._words: list[int] = []
        # The words that hold offsets, into the workspace and into the frame itself.
        self._in_workspace: list[int] = []
        self._in_frame: list[int] = []
        self._cells: dict[object, int] = {}
        self.arrays: dict[Array, int] = {}
        self.scalars: dict[Scalar, int] = {}
        self.tables: dict[KernelCode, int] = {}
        self.counted: dict[KernelCode, list[tuple[int, int, dict[Var, int]]]] = {}
        for kernel, _ in kernels(launches.steps):
            self._add_kernel(kernel)
        self._frames = threading.local()

    def filled_frame(
        self, workspace: int, addresses: Sequence[int], scalars: Sequence[Any]
    ) -> Frame:
        """The calling thread's frame. `addresses` are those of `arrays` on the device, in order."""
        frame: Frame = getattr(self._frames, "frame", None) or self._new_frame()
        words = frame.words
        for word in self._in_workspace:
            words[word] = workspace + self._words[word]
        for word, address in zip(self.arrays.values(), addresses, strict=True):
            words[word] = address
        for slot, cell in frame.scalars:
            cell[()] = scalars[slot]
        return frame

    def set_counters(self, frame: Frame, kernel: KernelCode, counters: Mapping[Var, int]) -> None:
        for word, constant, slopes in self.counted[kernel]:
            frame.words[word] = constant + sum([k * counters[var] for var, k in slopes.items()])

    def _new_frame(self) -> Frame:
        memory = np.array(self._words, np.int64)
        memory[self._in_frame] += address_of(memory)
        scalars = [
            (s.slot, np.ndarray((), s.dtype, memory, _WORD * at)) for s, at in self.scalars.items()
        ]
        frame = self._frames.frame = Frame(address_of(memory), memory.data, scalars)
        return frame

    def _add_kernel(self, kernel: KernelCode) -> None:
        self.counted[kernel] = []
        offsets, _ = scratch_offsets(kernel)
        places = []
        for parameter in kernel.parameters:
            value = parameter.value
            if isinstance(value, Scratch):
                word = self._workspace_cell(
                    self._workspace.scratch_offset + offsets[parameter.name]
                )
            else:
                word = self._cell_of(kernel, value)
            places.append(_WORD * word)
            # Numba passes the two parts of a complex number as two parameters.
            if isinstance(value, Scalar) and value.dtype.kind == "c":
                places.append(_WORD * word + value.dtype.itemsize // 2)
        self.tables[kernel] = _WORD * len(self._words)
        self._in_frame += range(len(self._words), len(self._words) + len(places))
        self._words += places

    def _cell_of(self, kernel: KernelCode, value: object) -> int:
        match value:
            case Array(temporary=True):
                return self._workspace_cell(self._workspace.offset_of(value))
            case Array():
                return self.arrays.setdefault(value, self._cell(value, 0))
            case Scalar():
                return self.scalars.setdefault(value, self._cell(value, 0))
        assert isinstance(value, Index | Var | int)
        index = as_index(value)
        constant, slopes = affine_parts(index)
        word = self._cell(index, constant)
        if slopes:
            self.counted[kernel].append((word, constant, slopes))
        return word

    def _workspace_cell(self, offset: int) -> int:
        self._in_workspace.append(self._cell(("workspace", offset), offset))
        return self._in_workspace[-1]

    def _cell(self, key: object, content: int) -> int:
        if key not in self._cells:
            self._cells[key] = len(self._words)
            self._words += [content] * _CELL_WORDS
        return self._cells[key]
