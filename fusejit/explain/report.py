"""The facts about one call that the text and the page both show."""

from collections import Counter
from dataclasses import dataclass
from functools import cached_property

from fusejit.emit.code import KernelCode
from fusejit.explain.traffic import fused_bytes, launch_counts, numpy_bytes
from fusejit.ir.program import Program
from fusejit.planning import PlannedProgram
from fusejit.trace import LibraryCall


@dataclass(frozen=True, eq=False)
class Segment:
    """A flushed piece of the function, as recorded and as planned, and how often it ran."""

    program: Program
    planned: PlannedProgram
    runs: int


@dataclass(frozen=True)
class KernelUse:
    """A distinct kernel. They are numbered from 1 in the order of their first launch."""

    number: int
    code: KernelCode
    launches: int


@dataclass(frozen=True, eq=False)
class Report:
    name: str
    backend: str
    segments: tuple[Segment, ...]
    library_calls: tuple[LibraryCall, ...]

    @cached_property
    def kernels(self) -> tuple[KernelUse, ...]:
        first: dict[str, KernelCode] = {}
        launches: Counter[str] = Counter()
        for segment in self.segments:
            for code, count in launch_counts(segment.planned.launches.steps):
                first.setdefault(code.source, code)
                launches[code.source] += count * segment.runs
        return tuple(
            KernelUse(number, code, launches[code.source])
            for number, code in enumerate(first.values(), start=1)
        )

    def kernel_numbers(self, segment: Segment) -> dict[str, int]:
        """By the kernels' names, which are distinct only within a segment."""
        numbers = {use.code.source: use.number for use in self.kernels}
        return {code.name: numbers[code.source] for code in segment.planned.kernels}

    @property
    def schedule(self) -> str:
        scripts = (segment.planned.script.strip() for segment in self.segments)
        return "\n\n\n".join(dict.fromkeys(scripts))

    @cached_property
    def numpy_bytes(self) -> int:
        return sum(s.runs * numpy_bytes(s.program.steps) for s in self.segments)

    @cached_property
    def fused_bytes(self) -> int:
        return sum(s.runs * fused_bytes(s.planned.launches) for s in self.segments)
