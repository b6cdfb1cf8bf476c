"""Loop schedulers for CPUs. Loops bound to blocks are the tasks that threads share."""

from fusejit.schedule.auto.cpu.elementwise import schedule_elementwise
from fusejit.schedule.auto.cpu.reductions import schedule_reduction, schedule_rows
from fusejit.schedule.auto.cpu.strips import schedule_strips
from fusejit.schedule.auto.fusion import Costs, Fusion, Scheduler, TimeLoop
from fusejit.schedule.language import Schedule

COSTS = Costs(
    staging=9,
    cutting=32,
    widest_halo=32,
    most_staged=16,
    most_nodes=1500,
    longest_row_bytes=1 << 18,
    fewest_rows=8,
    small_work=1 << 17,
    most_bundled=11,
)

STEPS = 1


def schedule(s: Schedule, fusion: Fusion, variant: int) -> None:
    if fusion.rows is not None:
        schedule_rows(fusion)
    elif not fusion.root.profile.is_window:
        schedule_reduction(fusion)
    elif fusion.staged:
        schedule_strips(fusion, variant)
    else:
        schedule_elementwise(fusion, variant)


def time_steps(loop: TimeLoop, variant: int) -> int:
    return STEPS


SCHEDULER = Scheduler(COSTS, 3, schedule, time_steps)
