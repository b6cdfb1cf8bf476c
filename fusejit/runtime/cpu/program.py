"""Encodes launches as the launcher's instructions."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.emit.code import KernelCode, Launches, Repeat, Scratch, TaskBound
from fusejit.ir.expr import Scalar
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import Array
from fusejit.runtime.cpu import layout, sharing
from fusejit.runtime.cpu.layout import ADD, FETCH, LAUNCH, LOOP, SET, STOP
from fusejit.runtime.memory import ALIGNMENT, aligned, plan_workspace, scratch_offsets
from fusejit.runtime.steps import Steps, affine_parts, counter_values, kernels

Instruction = tuple[int, int, int, int]

# What the least launch costs, in units of `KernelCode.work`.
_LAUNCH_WORK = 200


@dataclass(frozen=True)
class Program:
    """Its objects are a workspace, then one value for each of `scalars`, then the buffers."""

    words: NDArray[np.int64]
    scalars: tuple[tuple[int, Any], ...]
    workspace_bytes: int
    threads: int


def encode(launches: Launches, entries: Mapping[KernelCode, int]) -> Program:
    """`entries` has the address of each kernel's code."""
    return _Encoder(launches, entries).program()


class _Encoder:
    """What no counter changes is set once, by the prologue."""

    def __init__(self, launches: Launches, entries: Mapping[KernelCode, int]) -> None:
        self._launches, self._entries = launches, entries
        self._memory = plan_workspace(launches)
        found = list(kernels(launches.steps))
        self._available = sharing.threads_for_run(sum(k.work * times for k, times in found))
        values = [parameter.value for kernel, _ in found for parameter in kernel.parameters]
        scalars = ((v.slot, v.dtype.type) for v in values if isinstance(v, Scalar))
        self._scalars = {key: 1 + at for at, key in enumerate(dict.fromkeys(scalars))}
        self._prologue: list[Instruction] = []
        self._body: list[Instruction] = []
        self._counters: dict[Var, int] = {}
        self._frame_words = layout.FRAME_ADDRESS + 1
        self._after_frame = self._reserve(1)
        self._threads, self._scratch_bytes = 1, 0

    def program(self) -> Program:
        self._steps(self._launches.steps)
        frame_bytes = aligned(self._frame_words * layout.WORD)
        prologue = _linear(self._after_frame, frame_bytes, {layout.FRAME_ADDRESS: 1})
        prologue += self._prologue
        body = [
            (op, a, b, (c + len(prologue)) * layout.INSTRUCTION_WORDS if op == LOOP else c)
            for op, a, b, c in self._body
        ]
        words = np.array([*prologue, *body, (STOP, 0, 0, 0)], np.int64)
        size = ALIGNMENT + frame_bytes + self._memory.scratch_offset + self._scratch_bytes
        return Program(words, tuple(self._scalars), size, self._threads)

    def _reserve(self, words: int) -> int:
        # Whole cache lines, so that changing one job does not take another from other threads.
        start = aligned(self._frame_words, ALIGNMENT // layout.WORD)
        self._frame_words = start + words
        return start

    def _steps(self, steps: Steps) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                self._repeat(step)
            elif step.grid[0]:
                self._launch(step)

    def _repeat(self, repeat: Repeat) -> None:
        if values := counter_values(repeat):
            word = self._counters[repeat.counter] = self._reserve(1)
            self._body.append((SET, word, values.start, 0))
            start = len(self._body)
            self._steps(repeat.body)
            self._body.append((LOOP, word, values.stop, start))

    def _launch(self, kernel: KernelCode) -> None:
        job = self._reserve(layout.ARGUMENTS + sum(map(layout.words_for, kernel.parameters)))
        threads = sharing.threads_for_launch(kernel, self._available)
        offsets, scratch_bytes = scratch_offsets(kernel)
        self._threads = max(self._threads, threads)
        self._scratch_bytes = max(self._scratch_bytes, threads * scratch_bytes)
        self._prologue += [
            (SET, job + layout.ENTRY, self._entries[kernel], 0),
            (SET, job + layout.TASKS, kernel.grid[0], 0),
            (SET, job + layout.THREADS, threads, 0),
            (SET, job + layout.CHUNK, sharing.chunk_size(kernel, threads), 0),
            (SET, job + layout.SCRATCH_STEP, scratch_bytes, 0),
            *_linear(job + layout.SCRATCH, self._memory.scratch_offset, {self._after_frame: 1}),
        ]
        word = job + layout.ARGUMENTS
        for parameter in kernel.parameters:
            value, words = parameter.value, layout.words_for(parameter)
            if not isinstance(value, TaskBound):
                self._argument(
                    word, words, offsets[parameter.name] if isinstance(value, Scratch) else value
                )
            word += words
        self._body.append((LAUNCH, job, min(kernel.work // threads + _LAUNCH_WORK, 1 << 60), 0))

    def _argument(self, word: int, words: int, value: Array | Scalar | Var | Index | int) -> None:
        match value:
            case Array(temporary=True):
                offset = self._memory.offset_of(value)
                self._prologue += _linear(word, offset, {self._after_frame: 1})
            case Array():
                self._prologue.append((FETCH, word, 1 + len(self._scalars) + value.slot, 0))
            case Scalar():
                item = self._scalars[value.slot, value.dtype.type]
                self._prologue += [(FETCH, word + part, item, part) for part in range(words)]
            case _:
                constant, slopes = affine_parts(as_index(value))
                terms = {self._counters[counter]: slope for counter, slope in slopes.items()}
                (self._body if terms else self._prologue).extend(_linear(word, constant, terms))


def _linear(word: int, constant: int, terms: Mapping[int, int]) -> list[Instruction]:
    return [(SET, word, constant, 0), *((ADD, word, k, source) for source, k in terms.items())]
