"""The facts about one call that the text and the page both show."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TYPE_CHECKING

from fusejit.emit.code import KernelCode
from fusejit.explain.loops import Loop as LoopVerdict
from fusejit.explain.traffic import fused_bytes, numpy_bytes
from fusejit.frontend.recorder import LibraryCall
from fusejit.ir.line import Line
from fusejit.ir.program import Loop, Program, Stage, Step
from fusejit.runtime import steps

if TYPE_CHECKING:
    from fusejit.compile import PlannedProgram
    from fusejit.planning.summary import StageInfo


@dataclass(frozen=True, eq=False)
class Segment:
    """A flushed piece of the function, as recorded and as planned, and how often it ran.

    Its kernels run from `first_call` on. If that is None, NumPy does the work of its `lines`. In a
    compiled loop, `runs` is the most for one trip.
    """

    program: Program
    planned: PlannedProgram
    runs: int
    first_call: int | None = 1
    lines: frozenset[Line] = frozenset()
    is_in_loop: bool = False

    @cached_property
    def notable_stages(self) -> tuple[StageInfo, ...]:
        """Those that have storage or a user's name. The rest are folded into their consumers."""
        named = set(_stage_names(self.program.steps))
        folded: dict[str, tuple[str, ...]] = {}
        notable = []
        for stage in self.planned.stages:
            sources = (found for name in stage.producers for found in folded.get(name, (name,)))
            producers = tuple(dict.fromkeys(sources))
            if stage.placement == "inline" and stage.name not in named:
                folded[stage.name] = producers
            else:
                folded.pop(stage.name, None)
                notable.append(replace(stage, producers=producers))
        return tuple(notable)


@dataclass(frozen=True)
class KernelUse:
    """A distinct kernel. They are numbered from 1 in the order of their first launch."""

    number: int
    code: KernelCode
    launches: int
    inlined: tuple[str, ...]
    first_call: int | None
    is_in_loop: bool


@dataclass(frozen=True, eq=False)
class Report:
    """`verdict` says what a bare `@fuse` would do."""

    name: str
    backend: str
    segments: tuple[Segment, ...]
    library_calls: tuple[LibraryCall, ...]
    verdict: str = ""
    loops: tuple[LoopVerdict, ...] = ()

    @cached_property
    def kernels(self) -> tuple[KernelUse, ...]:
        first: dict[str, tuple[KernelCode, Segment]] = {}
        launches: Counter[str] = Counter()
        for segment in self.segments:
            for code, count in steps.kernels(segment.planned.launches.steps):
                if code.source not in first or first[code.source][1].first_call is None:
                    first[code.source], launches[code.source] = (code, segment), 0
                if segment.first_call or first[code.source][1].first_call is None:
                    launches[code.source] += count * segment.runs
        return tuple(
            KernelUse(
                number,
                code,
                launches[code.source],
                _inlined(code, segment),
                segment.first_call,
                segment.is_in_loop,
            )
            for number, (code, segment) in enumerate(first.values(), start=1)
        )

    @property
    def running_kernels(self) -> tuple[KernelUse, ...]:
        return tuple(use for use in self.kernels if use.first_call)

    def kernel_numbers(self, segment: Segment) -> dict[str, int]:
        """By the kernels' names, which are distinct only within a segment."""
        numbers = {use.code.source: use.number for use in self.kernels}
        return {code.name: numbers[code.source] for code in segment.planned.kernels}

    @property
    def schedule(self) -> str:
        scripts = [segment.planned.script.strip() for segment in self.segments]
        if len(scripts) == 1:
            return scripts[0]
        return "\n\n\n".join(f"# Segment {n}\n{script}" for n, script in enumerate(scripts, 1))

    @cached_property
    def numpy_bytes(self) -> int:
        return sum(s.runs * numpy_bytes(s.program.steps) for s in self.segments if s.first_call)

    @cached_property
    def fused_bytes(self) -> int:
        return sum(s.runs * fused_bytes(s.planned.launches) for s in self.segments if s.first_call)


def _inlined(code: KernelCode, segment: Segment) -> tuple[str, ...]:
    notable = (stage.name for stage in segment.notable_stages if stage.placement == "inline")
    computed = set(code.stages)
    return tuple(dict.fromkeys(name for name in notable if name in computed))


def _stage_names(body: Iterable[Step]) -> Iterator[str]:
    for step in body:
        if isinstance(step, Loop):
            yield from _stage_names(step.body)
        elif isinstance(step, Stage):
            yield step.name
