"""Loop schedulers for GPUs."""

from fusejit.schedule.auto.cuda.elementwise import schedule_pointwise, schedule_tiles
from fusejit.schedule.auto.cuda.reductions import schedule_reduction, schedule_rows
from fusejit.schedule.auto.fusion import Costs, Fusion, Scheduler, TimeLoop
from fusejit.schedule.language import Schedule

COSTS = Costs(
    staging=8,
    cutting=48,
    widest_halo=12,
    most_staged=8,
    most_nodes=2000,
    longest_row_bytes=0,
    fewest_rows=64,
    small_work=1 << 14,
)


def schedule(s: Schedule, fusion: Fusion, variant: int) -> None:
    if fusion.rows is not None:
        schedule_rows(fusion)
    elif not fusion.root.profile.is_window:
        schedule_reduction(fusion)
    elif fusion.staged or len(fusion.runs(fusion.long_axes)) > 1:
        schedule_tiles(fusion)
    else:
        schedule_pointwise(fusion)


def time_steps(loop: TimeLoop, variant: int) -> int:
    return 1


SCHEDULER = Scheduler(COSTS, 1, schedule, time_steps)
