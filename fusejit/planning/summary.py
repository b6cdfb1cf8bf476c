"""The stage graph of a plan, for people to look at."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Literal

from fusejit.ir.expr import DType
from fusejit.ir.line import Line
from fusejit.ir.program import Array, Stage
from fusejit.ir.ranges import evaluate
from fusejit.schedule.nest import Memory, Nest
from fusejit.schedule.state import ScheduleState, StageState


@dataclass(frozen=True)
class StageInfo:
    """`producers` names stages and arrays. `kernel` is the first that computes the stage."""

    name: str
    line: Line | None
    shape: tuple[int, ...]
    dtype: DType
    producers: tuple[str, ...]
    placement: Memory | Literal["inline"]
    kernel: str


def summarise(state: ScheduleState, kernels: Iterable[tuple[Nest, str]]) -> Iterator[StageInfo]:
    places: dict[str, tuple[Memory | Literal["inline"], str]] = {}
    for nest, kernel in kernels:
        for stage in nest.inlined:
            places.setdefault(stage.name, ("inline", kernel))
        places |= {name: (m.memory, kernel) for m in nest.members for name in m.names}
        places |= {result.name: ("global", kernel) for result in nest.results}

    def name_of(source: Array | Stage, reader: StageState) -> str:
        return source.name if isinstance(source, Array) else state.find(reader.block, source).name

    for entry in state.stages:
        if entry.name in places:
            stage = entry.definition
            producers = tuple(name_of(source, entry) for source in stage.sources)
            shape = tuple(map(evaluate, stage.shape))
            yield StageInfo(
                stage.name, stage.line, shape, stage.dtypes[0], producers, *places[entry.name]
            )
