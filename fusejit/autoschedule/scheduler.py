"""What each target supplies: its costs, its loop scheduler and its choice of time steps."""

import math
from collections.abc import Callable

from fusejit.autoschedule.fusion import Fusion
from fusejit.immutable import immutable
from fusejit.schedule.language import Schedule


@immutable
class Costs:
    """What placement needs to know of a target. Costs are in additions for each element."""

    staging: float  # of storing a value in a tile and loading it again
    cutting: float  # of sending it through global memory
    widest_halo: int  # in elements, both sides together
    most_staged: int  # values in one kernel
    most_nodes: int  # of expressions in one kernel
    longest_row_bytes: int  # that a kernel keeps between the reductions of a row
    fewest_rows: int  # that keep the machine busy with one row to a block
    small_work: int  # in elements, below which parallelism does not matter
    most_bundled: int = 0  # staged values that join the loops of one other
    widest_coarse_halo: float = math.inf  # of a staged value that the root upsamples
    stages_pads: bool = False  # whether a padded input is a tile, so that readers need no tests
    has_direct_bins: bool = False  # whether a histogram needs no loop over its bins
    # Whether a reduction over interleaved channels gets its own kernel, to take them side by side.
    cuts_channel_reductions: bool = False
    # Whether a stencil gets its own kernel, if a reader that flattens it could not vectorise it.
    cuts_flattened: bool = False
    # Whether a launch is so cheap that repeated stages get a kernel each, to be compiled once.
    parts_repeats: bool = False


@immutable
class TimeLoop:
    """A rolled loop whose steps compose into one chain of stencil stages."""

    trips: int
    shape: tuple[int, ...]  # the long axes, slowest first
    halo: int  # the widest that one step adds, both sides together
    stages: int  # that one step stages or stores
    point_bytes: int  # that one step loads and stores for each point
    cost: float  # of one step at one point


@immutable
class Scheduler:
    """A target's rules. `variant`, below `variants`, picks among candidates; 0 is the default."""

    costs: Costs
    variants: int
    schedule: Callable[[Schedule, Fusion, int], None]
    time_steps: Callable[[TimeLoop, int], int]
