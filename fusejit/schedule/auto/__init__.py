"""Schedules whatever the user left alone, with the primitives that users have."""

import math
from collections.abc import Mapping
from dataclasses import replace

from fusejit.ir.program import Block
from fusejit.ir.ranges import volume
from fusejit.schedule.auto import cpu, cuda
from fusejit.schedule.auto.fusion import Scheduler, TimeLoop
from fusejit.schedule.auto.placement import place
from fusejit.schedule.auto.rules import fits_tile
from fusejit.schedule.language import Schedule
from fusejit.schedule.nest import Target
from fusejit.schedule.state import ScheduleState, StageState

SCHEDULERS: dict[Target, Scheduler] = {"cpu": cpu.SCHEDULER, "cuda": cuda.SCHEDULER}


def complete_schedule(
    state: ScheduleState,
    variant: int = 0,
    sweeps: Mapping[Block, int] | None = None,
    may_stage: bool = True,
) -> None:
    """`sweeps` gives the trips of the loops that will run inside the kernels of some blocks."""
    scheduler = SCHEDULERS[state.target]
    costs = scheduler.costs if may_stage else replace(scheduler.costs, most_staged=0)
    blocks: dict[Block, list[StageState]] = {}
    for stage in state.stages:
        blocks.setdefault(stage.block, []).append(stage)
    for block, stages in blocks.items():
        for fusion in place(state, stages, costs):
            fusion.sweep = (sweeps or {}).get(block, 0)
            fusion.may_cache = may_stage
            scheduler.schedule(Schedule(state), fusion, variant)


def steps_per_pass(body: Block, trips: int, target: Target, variant: int) -> int:
    """How many trips of a loop over `body` one kernel should take."""
    scheduler, trial = SCHEDULERS[target], ScheduleState([body], target)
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
