"""Encodes launches as the launcher's instructions."""

from collections.abc import Mapping

from fusejit.codegen.cpu.kernels import words_for
from fusejit.emit.code import KernelCode, Launches, Repeat, Scratch, TaskBound
from fusejit.ir.expr import Scalar
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import Array
from fusejit.ir.ranges import evaluate, length
from fusejit.runtime.cpu import layout
from fusejit.runtime.cpu.layout import ADD, ALIGNMENT, COPY, FETCH, LAUNCH, LOOP, SET, STOP, WORD
from fusejit.runtime.cpu.plan import CpuPlan, Job
from fusejit.runtime.memory import aligned, plan_workspace, scratch_offsets
from fusejit.runtime.steps import Steps, affine_parts, kernels

Instruction = tuple[int, int, int, int]


def encode(launches: Launches, code: Mapping[KernelCode, bytes]) -> CpuPlan:
    return _Encoder(launches, code).plan()


class _Encoder:
    """The frame starts with what no run changes. The prologue adds what no counter changes."""

    def __init__(self, launches: Launches, code: Mapping[KernelCode, bytes]) -> None:
        self._launches, self._code = launches, code
        self._memory = plan_workspace(launches)
        self._found = list(kernels(launches.steps))
        values = [parameter.value for kernel, _ in self._found for parameter in kernel.parameters]
        scalars = ((v.slot, v.dtype.type) for v in values if isinstance(v, Scalar))
        self._scalars = {key: 1 + at for at, key in enumerate(dict.fromkeys(scalars))}
        self._frame = [0] * (layout.FRAME_ADDRESS + 1)
        self._prologue: list[Instruction] = []
        self._body: list[Instruction] = []
        self._jobs: list[Job] = []
        self._counters: dict[Var, int] = {}
        self._in_workspace: list[int] = []

    def plan(self) -> CpuPlan:
        self._steps(self._launches.steps)
        frame_bytes = aligned(len(self._frame) * WORD)
        for word in self._in_workspace:
            self._frame[word] += frame_bytes
            self._prologue.append((ADD, word, 1, layout.FRAME_ADDRESS))
        body_start = 1 + len(self._prologue)
        frame_start = (body_start + len(self._body) + 1) * layout.INSTRUCTION_WORDS
        body = [
            (op, a, b, (c + body_start) * layout.INSTRUCTION_WORDS if op == LOOP else c)
            for op, a, b, c in self._body
        ]
        first = (COPY, frame_start, len(self._frame), 0)
        words = [word for step in (first, *self._prologue, *body, (STOP, 0, 0, 0)) for word in step]
        return CpuPlan(
            (*words, *self._frame),
            frame_start,
            tuple(self._jobs),
            tuple(self._scalars),
            ALIGNMENT + frame_bytes + self._memory.scratch_offset,
            sum(kernel.work * times for kernel, times in self._found),
            sum(times for _, times in self._found),
        )

    def _reserve(self, words: int) -> int:
        # Whole cache lines, so that changing one job does not take another from other threads.
        start = aligned(len(self._frame), ALIGNMENT // WORD)
        self._frame += [0] * (start + words - len(self._frame))
        return start

    def _point(self, word: int, offset: int) -> None:
        """Gives the word an address in the part of the workspace that follows the frame."""
        self._frame[word] = offset
        self._in_workspace.append(word)

    def _steps(self, steps: Steps) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                self._repeat(step)
            elif step.grid[0]:
                self._launch(step)

    def _repeat(self, repeat: Repeat) -> None:
        if length(repeat.counter) > 0:
            word = self._counters[repeat.counter] = self._reserve(1)
            self._body.append((SET, word, evaluate(repeat.counter.start), 0))
            start = len(self._body)
            self._steps(repeat.body)
            self._body.append((LOOP, word, evaluate(repeat.counter.stop), start))

    def _launch(self, kernel: KernelCode) -> None:
        job = self._reserve(layout.ARGUMENTS + sum(map(words_for, kernel.parameters)))
        offsets, scratch_bytes = scratch_offsets(kernel)
        self._jobs.append(Job(job, self._code[kernel], kernel.grid[0], kernel.work, scratch_bytes))
        if scratch_bytes:
            self._point(job + layout.SCRATCH, self._memory.scratch_offset)
        word = job + layout.ARGUMENTS
        for parameter in kernel.parameters:
            value, words = parameter.value, words_for(parameter)
            if not isinstance(value, TaskBound):
                self._argument(
                    word, words, offsets[parameter.name] if isinstance(value, Scratch) else value
                )
            word += words
        self._body.append((LAUNCH, job, 0, 0))

    def _argument(self, word: int, words: int, value: Array | Scalar | Var | Index | int) -> None:
        match value:
            case Array(temporary=True):
                self._point(word, self._memory.offset_of(value))
            case Array():
                self._prologue.append((FETCH, word, 1 + len(self._scalars) + value.slot, 0))
            case Scalar():
                item = self._scalars[value.slot, value.dtype.type]
                self._prologue += [(FETCH, word + part, item, part) for part in range(words)]
            case Var() | Index():
                self._frame[word], slopes = affine_parts(as_index(value))
                if slopes:
                    self._body.append((SET, word, self._frame[word], 0))
                    self._body += [(ADD, word, k, self._counters[v]) for v, k in slopes.items()]
            case _:
                self._frame[word] = value
