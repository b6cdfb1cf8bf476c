"""Kernels that reduce: along rows, down columns, or over everything."""

import itertools
import math

from fusejit.autoschedule.cuda.shapes import (
    MOST_LANES,
    Tuning,
    affordable,
    power_of_two,
    split_unrolled,
    split_vector,
    vector_lanes,
)
from fusejit.autoschedule.fusion import Fusion, Part, arrange, merged
from fusejit.ir.index import Var
from fusejit.ir.ranges import evaluate
from fusejit.schedule.gpu_limits import WARP
from fusejit.schedule.nest import Axis

# A thread adds no more vectors than this, which keeps sums as accurate as pairwise ones.
_MOST_STEPS = 64
_FEWEST_STEPS = 16


def schedule_reduction(fusion: Fusion, tuning: Tuning) -> None:
    profile = fusion.root.profile
    moving = [var for var, stride in profile.strides.items() if stride and evaluate(var.stop) > 1]
    fastest = min(moving, key=profile.strides.__getitem__, default=None)
    if fastest in profile.stage.axes and not set(moving).isdisjoint(profile.stage.reduce_axes):
        _down_columns(fusion, tuning)
    else:
        _along_rows(fusion, tuning)


def all_terms(part: Part) -> Axis:
    axes = part.handle.reduce_axes
    return merged(part.handle, [axes[axis] for axis in part.profile.reduce_order])


def term_lanes(fusion: Fusion, part: Part) -> int:
    """The vector width along the merged reduce axes of `part`."""
    stage = part.profile.stage
    variables = [stage.reduce_axes[axis] for axis in part.profile.reduce_order]
    return contiguous_lanes(fusion, part, variables)


def contiguous_lanes(fusion: Fusion, part: Part, variables: list[Var]) -> int:
    """The vector width along one loop over `variables`, if no access needs them apart."""
    variables = [var for var in variables if evaluate(var.stop) > 1]
    accesses = [a for a in fusion.traffic if a.part is part and set(variables) & a.offset.variables]
    for slow, fast in itertools.pairwise(variables):
        for access in accesses:
            along = access.offset.slope(fast)
            if along is None or access.offset.slope(slow) is not along * fast.stop:
                return 1
    may_lead = fusion.rows is None
    reads = [access for access in accesses if not (may_lead and access.is_store)]
    lanes = vector_lanes(reads, variables, 1, may_lead) if variables else 1
    return affordable(min(lanes, 2 * MOST_LANES), fusion.nodes)


def _along_rows(fusion: Fusion, tuning: Tuning) -> None:
    root, profile = fusion.root.handle, fusion.root.profile
    lanes = term_lanes(fusion, fusion.root)
    across = power_of_two(profile.terms / lanes / tuning.rows, tuning.threads)
    blocks: dict[Axis, str] = {}
    threads: dict[Axis, str] = {}
    count = math.prod(fusion.extents)
    if count > 1:
        rows = merged(root, [root.axes[axis] for axis in profile.order])
        if across < tuning.threads:
            rows, y = root.split(rows, tuning.threads // across)
            threads[y] = "threadIdx.y"
        blocks[rows] = "blockIdx.x"
    vectors, lane = split_vector(root, all_terms(fusion.root), lanes)
    steps, x = root.split(vectors, across)
    threads[x] = "threadIdx.x"
    busy = count * across // tuning.threads
    _share_steps(fusion, steps, profile.terms / lanes / across, busy, blocks, threads, lane, tuning)


def _down_columns(fusion: Fusion, tuning: Tuning) -> None:
    root, profile = fusion.root.handle, fusion.root.profile
    *slow, fast = fusion.runs(fusion.moving_axes)
    own, width = root.axes, math.prod(fusion.extents[axis] for axis in fast)
    lanes = min(
        MOST_LANES, contiguous_lanes(fusion, fusion.root, [profile.stage.axes[a] for a in fast])
    )
    across = power_of_two(width / lanes, WARP)
    vectors, lane = split_vector(root, merged(root, [own[axis] for axis in fast]), lanes)
    columns, x = root.split(vectors, across)
    down = power_of_two(profile.terms / tuning.rows, tuning.threads // across)
    steps, y = root.split(all_terms(fusion.root), down)
    blocks = {
        merged(root, [*(own[axis] for group in slow for axis in group), columns]): "blockIdx.x"
    }
    busy = math.prod(fusion.extents) // (across * lanes)
    threads = {y: "threadIdx.y", x: "threadIdx.x"}
    _share_steps(fusion, steps, profile.terms / down, busy, blocks, threads, lane, tuning)


def _share_steps(
    fusion: Fusion,
    steps: Axis,
    count: float,
    busy: int,
    blocks: dict[Axis, str],
    threads: dict[Axis, str],
    lane: list[Axis],
    tuning: Tuning,
) -> None:
    """Finish the loops. The `count` steps go to further blocks if many, or if few are `busy`."""
    root = fusion.root.handle
    # About as many blocks as the card runs at once.
    resident = fusion.card.multiprocessors * fusion.card.threads // Tuning().threads
    enough = 1 << resident.bit_length() - 1
    each = _MOST_STEPS if busy * count >= _MOST_STEPS * enough else _FEWEST_STEPS
    if count > (4 * _MOST_STEPS if busy >= enough else 2 * each):
        share, steps = root.split(steps, each)
        blocks = {share: "blockIdx.y" if blocks else "blockIdx.x"} | blocks
    components = sum(len(part.profile.stage.body) for part in (fusion.root, *fusion.siblings))
    nodes = 4 * MOST_LANES * (fusion.nodes + 8 * components)
    steps, repeats = split_unrolled(root, steps, affordable(tuning.rows, nodes))
    arrange(root, [*blocks, *threads, steps, *repeats, *lane])
    root.bind(blocks | threads)
    root.unswitch(steps)
