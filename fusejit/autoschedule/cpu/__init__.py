"""Loop schedulers for CPUs. Loops bound to blocks are the tasks that threads share."""

import math

from fusejit import processor
from fusejit.autoschedule.cpu.elementwise import schedule_elementwise
from fusejit.autoschedule.cpu.histograms import schedule_histogram
from fusejit.autoschedule.cpu.reductions import schedule_reduction, schedule_rows
from fusejit.autoschedule.cpu.strips import schedule_strips
from fusejit.autoschedule.fusion import Fusion
from fusejit.autoschedule.scheduler import Costs, Scheduler, TimeLoop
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
    # Lines of a coarser grid do not slide, so each fine row computes all of them again.
    widest_coarse_halo=1,
    has_direct_bins=True,
    cuts_channel_reductions=True,
    cuts_flattened=True,
    parts_repeats=True,
)

_TIME_STEPS = (5, 8, 3)
_MOST_ADDITIONS_PER_BYTE = 12


def schedule(s: Schedule, fusion: Fusion, variant: int) -> None:
    if fusion.root.profile.is_histogram:
        schedule_histogram(fusion)
    elif fusion.rows is not None:
        schedule_rows(fusion)
    elif not fusion.root.profile.is_window:
        schedule_reduction(fusion)
    elif fusion.staged:
        schedule_strips(fusion, variant)
    else:
        schedule_elementwise(s, fusion, variant)


def time_steps(loop: TimeLoop, variant: int) -> int:
    """As many steps as the strips' halos allow, and as memory traffic can hide."""
    if math.prod(loop.shape) * loop.point_bytes <= processor.cached_bytes():
        return 1
    widest_halo = COSTS.widest_halo if len(loop.shape) < 3 else 4
    most = min(
        widest_halo // loop.halo,
        _TIME_STEPS[variant] * 2 // (loop.stages + 1),
        int(_MOST_ADDITIONS_PER_BYTE * loop.point_bytes / max(loop.cost, 1)),
    )
    # A count that divides the trips needs no kernel for the remainder.
    if most > 2 and loop.trips % most and not loop.trips % (most - 1):
        return most - 1
    return max(most, 1)


SCHEDULER = Scheduler(COSTS, len(_TIME_STEPS), schedule, time_steps)
