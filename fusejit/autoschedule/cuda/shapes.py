"""What all GPU schedulers ask: how wide vectors can be, and how a thread's share is laid out."""

import math
from collections.abc import Sequence
from itertools import pairwise

from fusejit.autoschedule.footprints import trend
from fusejit.autoschedule.fusion import Fusion, Part, Traffic, arrange, merged
from fusejit.immutable import immutable
from fusejit.ir.index import Var
from fusejit.ir.program import VECTOR_BYTES
from fusejit.ir.ranges import evaluate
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


def vector_lanes(
    accesses: Sequence[Traffic], fast: Sequence[Var], itemsize: int, may_lead: bool = False
) -> int:
    """The widest vector along the last of `fast` that all these accesses keep aligned.

    The others of `fast` are merged with it, so their strides need not be multiples. If the loop
    `may_lead`, it starts early enough to align the first store, or failing that the first load.
    """
    lanes = max(1, VECTOR_BYTES // max([itemsize, *(access.itemsize for access in accesses)]))
    lead = None if may_lead and len(fast) == 1 else 0
    for access in sorted(accesses, key=lambda access: not access.is_store):
        line = trend(access.offset)
        if line is not None and line.slopes.get(fast[-1]) == 1:
            start = round(line.offset) + access.phase // access.itemsize
            lead = start if lead is None else lead
            others = (slope for var, slope in line.slopes.items() if var not in fast)
            lanes = math.gcd(lanes, start - lead, *map(round, others))
    # Narrower vectors than a word do not exist, and their lanes would only spread a warp out.
    narrowest = min((access.itemsize for access in accesses), default=WORD_BYTES)
    return lanes if lanes * narrowest >= WORD_BYTES else 1


def are_channels_flat(fusion: Fusion, part: Part, variables: Sequence[Var]) -> bool:
    """Whether one loop over a row and its channels takes even steps through each array."""
    lines = (trend(access.offset) for access in traffic_of(fusion, part))
    return all(
        line is None
        or not line.slopes.get(slow)
        or line.slopes[slow] == line.slopes.get(fast, 0) * evaluate(fast.stop)
        for line in lines
        for slow, fast in pairwise(variables)
    )


def traffic_of(fusion: Fusion, part: Part) -> list[Traffic]:
    return [access for access in fusion.traffic if access.part is part]


def affordable(copies: int, nodes: float) -> int:
    """`copies`, halved until so many of a body of this size make reasonable code."""
    while copies > 1 and copies * nodes > _UNROLLED_NODES:
        copies //= 2
    return copies


def split_vector(
    stage: StageHandle, axis: Axis, lanes: int, has_neighbours: bool = False
) -> tuple[Axis, list[Axis]]:
    """The loop over vectors, and the loop inside each if there is one.

    One lane makes a vector too, if a point `has_neighbours` in memory among its own accesses.
    """
    if lanes == 1 and not has_neighbours:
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
