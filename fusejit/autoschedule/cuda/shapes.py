"""What all GPU schedulers ask: how wide vectors can be, and how a thread's share is laid out."""

import math
from collections.abc import Sequence

from fusejit.autoschedule.footprints import trend
from fusejit.autoschedule.fusion import Fusion, Part, Traffic, arrange, merged
from fusejit.immutable import immutable
from fusejit.ir.index import Var
from fusejit.ir.program import VECTOR_BYTES
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.nest import Axis

# Lanes beyond these would only lengthen the code of a stage that computes.
MOST_LANES = 4
WORD_BYTES = 4
# An unrolled body is kept to about this many operations.
_UNROLLED_NODES = 1024


@immutable
class Tuning:
    """One candidate for autotuning. `rows` is the height of a thread's share of a tile."""

    threads: int = 256
    rows: int = 4
    time_steps: int = 5
    caches: bool = True


TUNINGS = (
    Tuning(),
    Tuning(threads=128, time_steps=4),
    Tuning(rows=2, time_steps=3),
    Tuning(threads=128, rows=8, time_steps=6),
    Tuning(threads=512, rows=2, time_steps=2),
    Tuning(caches=False),
    Tuning(rows=1, time_steps=1, caches=False),
)


def power_of_two(count: float, most: int) -> int:
    """The least power of two that is at least `count`, up to `most`."""
    return min(most, 1 << (max(math.ceil(count), 1) - 1).bit_length())


def vector_lanes(accesses: Sequence[Traffic], fast: Sequence[Var], itemsize: int) -> int:
    """The widest vector along the last of `fast` that all these accesses keep aligned.

    The others of `fast` are merged with it, so their strides need not be multiples.
    """
    lanes = max(1, VECTOR_BYTES // max([itemsize, *(access.itemsize for access in accesses)]))
    for access in accesses:
        line = trend(access.offset)
        if line is not None and line.slopes.get(fast[-1]) == 1:
            others = (slope for var, slope in line.slopes.items() if var not in fast)
            lanes = math.gcd(lanes, round(line.offset), *map(round, others))
    # Narrower vectors than a word do not exist, and their lanes would only spread a warp out.
    narrowest = min((access.itemsize for access in accesses), default=WORD_BYTES)
    return lanes if lanes * narrowest >= WORD_BYTES else 1


def traffic_of(fusion: Fusion, part: Part) -> list[Traffic]:
    return [access for access in fusion.traffic if access.part is part]


def affordable(copies: int, nodes: float) -> int:
    """`copies`, halved until so many of a body of this size make reasonable code."""
    while copies > 1 and copies * nodes > _UNROLLED_NODES:
        copies //= 2
    return copies


def split_vector(stage: StageHandle, axis: Axis, lanes: int) -> tuple[Axis, list[Axis]]:
    """The loop over vectors, and the loop inside each if there is one."""
    if lanes == 1:
        return axis, []
    outer, inner = stage.split(axis, lanes)
    stage.vectorize(inner)
    return outer, [inner]


def split_unrolled(stage: StageHandle, axis: Axis, copies: int) -> tuple[Axis, list[Axis]]:
    if copies == 1:
        return axis, []
    outer, inner = stage.split(axis, copies)
    stage.unroll(inner)
    return outer, [inner]


def over_threads(stage: StageHandle, axes: Sequence[Axis], inside: Sequence[Axis]) -> None:
    """Spread `axes` over the block's threads, with `inside` as each thread's own loops."""
    threads = merged(stage, axes)
    arrange(stage, [threads, *inside])
    stage.bind({threads: "threadIdx.x"})
