"""Schedules whatever the user left alone, with the primitives that users have."""

from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module

from fusejit.autoschedule.placement import place
from fusejit.autoschedule.scheduler import Scheduler
from fusejit.ir.program import Block
from fusejit.schedule.gpu_limits import H100, Card
from fusejit.schedule.language import Schedule
from fusejit.schedule.nest import Target
from fusejit.schedule.state import ScheduleState, StageState


def scheduler_for(target: Target) -> Scheduler:
    """Only the one that is wanted is imported."""
    scheduler: Scheduler = import_module(f"{__name__}.{target}").SCHEDULER
    return scheduler


def complete_schedule(
    state: ScheduleState,
    variant: int = 0,
    sweeps: Mapping[Block, int] | None = None,
    may_stage: bool = True,
    card: Card = H100,
) -> None:
    """`sweeps` gives the trips of the loops that will run inside the kernels of some blocks."""
    scheduler = scheduler_for(state.target)
    costs = scheduler.costs if may_stage else replace(scheduler.costs, most_staged=0)
    blocks: dict[Block, list[StageState]] = {}
    for stage in state.stages:
        blocks.setdefault(stage.block, []).append(stage)
    for block, stages in blocks.items():
        for fusion in place(state, stages, costs):
            fusion.sweep = (sweeps or {}).get(block, 0)
            fusion.may_cache, fusion.card = may_stage, card
            scheduler.schedule(Schedule(state), fusion, variant)
