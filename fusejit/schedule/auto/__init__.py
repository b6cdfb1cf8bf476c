"""Schedules whatever the user left alone, with the primitives that users have."""

from fusejit.ir.program import Block
from fusejit.schedule.auto import cpu, cuda
from fusejit.schedule.auto.fusion import Scheduler
from fusejit.schedule.auto.placement import place
from fusejit.schedule.language import Schedule
from fusejit.schedule.nest import Target
from fusejit.schedule.state import ScheduleState, StageState

SCHEDULERS: dict[Target, Scheduler] = {"cpu": cpu.SCHEDULER, "cuda": cuda.SCHEDULER}


def complete_schedule(state: ScheduleState, variant: int = 0) -> None:
    scheduler = SCHEDULERS[state.target]
    blocks: dict[Block, list[StageState]] = {}
    for stage in state.stages:
        blocks.setdefault(stage.block, []).append(stage)
    for stages in blocks.values():
        for fusion in place(state, stages, scheduler.costs):
            scheduler.schedule(Schedule(state), fusion, variant)
