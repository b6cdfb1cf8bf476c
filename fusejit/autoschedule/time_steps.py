"""Chooses how many steps of a rolled loop one kernel takes."""

import math

from fusejit.autoschedule import scheduler_for
from fusejit.autoschedule.placement import place
from fusejit.autoschedule.rules import fits_tile
from fusejit.autoschedule.scheduler import TimeLoop
from fusejit.graph.pipeline import Graph, time_tiled
from fusejit.graph.regions import Region
from fusejit.graph.steps import innermost_loops, leaves
from fusejit.ir.program import Block, Loop, Write
from fusejit.ir.ranges import volume
from fusejit.schedule.nest import Target
from fusejit.schedule.state import ScheduleState

# In elements. Smaller grids stay in a cache from one step to the next.
_LARGE_GRID = 1 << 20
_MOST_FUSED_BLOCKS = 3


def best_factor(graph: Graph, target: Target, variant: int) -> int:
    """The steps that a pass should take, which must suit every innermost loop."""
    loops = list(innermost_loops(graph.steps))
    if any(len(loop.body) > 1 for loop in loops):
        if not all(map(_may_fuse, loops)):
            return 1
        # At a factor of 1, each body is fused as far as it can be.
        loops = list(innermost_loops(time_tiled(graph, 1).steps))
    factors = [
        _steps_per_pass(loop.body[0], loop.trips, target, variant)
        if len(loop.body) == 1 and isinstance(loop.body[0], Block)
        else 1
        for loop in loops
    ]
    return min(factors, default=1)


def _may_fuse(loop: Loop) -> bool:
    """Whether a body of several blocks is large, and is made of nothing but bulk updates."""
    writes = [write for write in leaves(loop.body) if isinstance(write, Write)]
    regions = list(map(Region.of, writes))
    is_bulk = all(r and r.volume * 2 >= volume(r.array.shape) >= _LARGE_GRID for r in regions)
    return is_bulk and len(loop.body) <= _MOST_FUSED_BLOCKS


def _steps_per_pass(body: Block, trips: int, target: Target, variant: int) -> int:
    """How many trips of a loop over `body` one kernel should take."""
    scheduler, trial = scheduler_for(target), ScheduleState(Graph.of(body), target)
    fusion, *others = place(trial, trial.stages, scheduler.costs)
    written = {write.array for write in body.writes}
    updated = [footprint for array, footprint in fusion.inputs.items() if array in written]
    is_stencil = all(fits_tile(fusion, footprint, scheduler.costs) for footprint in updated)
    if others or fusion.rows is not None or not (updated and is_stencil):
        return 1
    arrays = (*fusion.inputs, *written)
    moved = sum(volume(array.shape) * array.dtype.itemsize for array in arrays)
    loop = TimeLoop(
        trips,
        shape=tuple(fusion.extents[axis] for axis in fusion.long_axes),
        halo=max(span.halo for spans in updated for span in spans if span.axis is not None),
        stages=len(fusion.staged) + len(body.writes),
        point_bytes=round(moved / math.prod(fusion.extents[axis] for axis in fusion.long_axes)),
        cost=fusion.cost,
    )
    return scheduler.time_steps(loop, variant) if loop.halo else 1
