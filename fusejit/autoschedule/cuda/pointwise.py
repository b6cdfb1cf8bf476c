"""Kernels with nothing to share: each thread takes a few vectors, a block's width apart."""

import math

from fusejit.autoschedule.cuda.shapes import (
    Tuning,
    affordable,
    are_channels_flat,
    split_unrolled,
    split_vector,
    vector_lanes,
)
from fusejit.autoschedule.cuda.windows import own_loops
from fusejit.autoschedule.footprints import is_short, trend
from fusejit.autoschedule.fusion import Fusion, arrange, merged
from fusejit.ir.program import VECTOR_BYTES
from fusejit.schedule.gpu_limits import MOST_ALONG
from fusejit.schedule.nest import Axis

# Threads along a row. Few choices mean few kernels for a function that meets many shapes.
_NARROW_WIDTHS = (4, 32)
_SWEEP_THREADS = 64


def schedule_pointwise(fusion: Fusion, tuning: Tuning) -> None:
    root, own = fusion.root.handle, fusion.root.handle.axes
    short = components(fusion)
    groups = fusion.runs([axis for axis in fusion.moving_axes if axis not in short])
    counts = [(own[axis], fusion.extents[axis]) for axis in short]
    if not groups:
        arrange(root, own_loops(fusion.root, [], counts, []))
        return
    # A short innermost run, such as a pixel's channels, goes with the next one.
    if len(groups) > 1 and all(is_short(fusion.root.shape[axis]) for axis in groups[-1]):
        groups[-2:] = [groups[-2] + groups[-1]]
    *outer, fast = groups
    variables = [fusion.root.profile.stage.axes[axis] for axis in fast]
    lanes = vector_lanes(fusion.traffic, variables, fusion.root.itemsize, may_lead=True)
    lanes = lanes if are_channels_flat(fusion, fusion.root, variables) else 1
    lanes = affordable(interleaved_lanes(fusion, short, lanes), fusion.nodes)
    copies = affordable(tuning.rows, fusion.nodes * lanes * 4)
    threads = tuning.threads
    if fusion.sweep:
        lanes, copies, threads = 1, 1, _SWEEP_THREADS
    width = math.prod(fusion.extents[axis] for axis in fast)
    across = next((n for n in _NARROW_WIDTHS if outer and width / lanes <= 4 * n), threads)

    vectors, lane = split_vector(
        root, merged(root, [own[axis] for axis in fast]), lanes, has_pixels(fusion, short)
    )
    column, x = root.split(vectors, across)
    blocks: dict[Axis, str] = {}
    block = {x: "threadIdx.x"}
    if outer:
        # Rows of one thread share the loads of what is broadcast down the columns.
        *batch, rows = (merged(root, [own[axis] for axis in group]) for group in outer)
        if batch:
            blocks[merged(root, batch)] = "blockIdx.z"
        rows, repeats = split_unrolled(root, rows, copies)
        if across < threads:
            rows, y = root.split(rows, threads // across)
            block = {y: "threadIdx.y"} | block
        tile = root.merge(rows, column) if _needs_flat_grid(fusion, outer[-1]) else column
        if tile is column:
            blocks[rows] = "blockIdx.y"
    else:
        tile, repeats = split_unrolled(root, column, copies)
    blocks[tile] = "blockIdx.x"
    arrange(root, [*blocks, *block, *own_loops(fusion.root, repeats, counts, lane)])
    root.bind(blocks | block)
    root.unswitch(tile)


def _needs_flat_grid(fusion: Fusion, rows: list[int]) -> bool:
    """Whether there may be more tiles of rows than the grid's y axis can number."""
    return math.prod(fusion.extents[axis] for axis in rows) > MOST_ALONG["blockIdx.y"]


def has_pixels(fusion: Fusion, short: list[int]) -> bool:
    """Whether each thread runs through components that lie side by side."""
    return bool(short) and fusion.moving_axes[-1] in short


def interleaved_lanes(fusion: Fusion, short: list[int], lanes: int) -> int:
    """As few lanes as fill with their pixels the widest vectors that rows keep aligned."""
    if not has_pixels(fusion, short):
        return lanes
    count, most = fusion.extents[fusion.moving_axes[-1]], VECTOR_BYTES // fusion.root.itemsize
    variables = fusion.root.profile.stage.axes
    rows = [variables[axis] for run in fusion.runs(fusion.long_axes)[:-1] for axis in run]
    for line in filter(None, (trend(each.offset) for each in fusion.traffic if each.is_store)):
        most = math.gcd(most, *(round(line.slopes.get(row, 0)) for row in rows))
    return min(lanes, max(most // math.gcd(most, count), 1))


def components(fusion: Fusion) -> list[int]:
    """The short axes that each thread runs through, because work is shared or differs along them.

    That leaves out an innermost one whose neighbours in memory are all treated alike.
    """
    stage, moving = fusion.root.profile.stage, fusion.moving_axes
    tested = {var for test in fusion.tests for var in test.variables}
    last_long = moving.index(fusion.long_axes[-1]) if fusion.long_axes else -1
    return [
        axis
        for position, axis in enumerate(moving)
        if is_short(stage.shape[axis])
        and last_long >= 0
        and (stage.axes[axis] in tested or (position < last_long and fusion.staged))
    ]
