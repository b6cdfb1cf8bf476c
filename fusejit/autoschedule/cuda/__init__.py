"""Loop schedulers for GPUs."""

from fusejit.autoschedule.cuda.pointwise import schedule_pointwise
from fusejit.autoschedule.cuda.reductions import schedule_reduction
from fusejit.autoschedule.cuda.rows import LONGEST_ROW_BYTES, schedule_rows
from fusejit.autoschedule.cuda.shapes import TUNINGS
from fusejit.autoschedule.cuda.stencils import schedule_stencil
from fusejit.autoschedule.cuda.tiles import needs_tiles
from fusejit.autoschedule.fusion import Fusion
from fusejit.autoschedule.scheduler import Costs, Scheduler, TimeLoop
from fusejit.schedule.language import Schedule

COSTS = Costs(
    staging=24,
    cutting=48,
    widest_halo=12,
    most_staged=8,
    most_nodes=2000,
    longest_row_bytes=LONGEST_ROW_BYTES,
    fewest_rows=64,
    small_work=1 << 14,
    stages_pads=True,
)

# The additions that a GPU does in the time that it takes to move a byte, with room to spare.
_ADDITIONS_PER_BYTE = 8


def schedule(s: Schedule, fusion: Fusion, variant: int) -> None:
    tuning = TUNINGS[variant]
    if fusion.rows is not None:
        schedule_rows(s, fusion, tuning)
    elif not fusion.root.profile.is_window:
        schedule_reduction(fusion, tuning)
    elif needs_tiles(fusion):
        schedule_stencil(s, fusion, tuning)
    else:
        schedule_pointwise(fusion, tuning)


def time_steps(loop: TimeLoop, variant: int) -> int:
    """As many steps as fit in a tile, and as memory traffic can hide."""
    if len(loop.shape) > 2:
        return 1
    most = min(
        TUNINGS[variant].time_steps,
        COSTS.widest_halo // loop.halo,
        COSTS.most_staged // loop.stages,
        int(_ADDITIONS_PER_BYTE * loop.point_bytes / max(loop.cost, 1)),
    )
    # A count that divides the trips needs no kernel for the remainder.
    return max(
        (n for n in range(most // 2 + 1, most + 1) if loop.trips % n == 0), default=max(most, 1)
    )


SCHEDULER = Scheduler(COSTS, len(TUNINGS), schedule, time_steps)
