"""Kernels with no staged values: long contiguous inner loops, in tasks of several rows."""

from fusejit.autoschedule.cpu.tasks import around_vector_loop, as_tasks, tiled, unrolled_row
from fusejit.autoschedule.cpu.transposes import (
    UNCOPIED_TILE,
    can_copy,
    copied_tile,
    crossing_reads,
    schedule_copy,
)
from fusejit.autoschedule.footprints import is_short
from fusejit.autoschedule.fusion import Fusion, merged
from fusejit.ir.index import Index
from fusejit.ir.ranges import volume
from fusejit.schedule.language import Schedule

# Planes, rows and columns. Few rows let the planes of a 3-D stencil stay in the cache.
_TILES = ((32, 16, 16384), (64, 8, 16384), (16, 32, 2048))
# A kernel of one long axis has shorter tasks, so that a small array is shared evenly too.
_RUN = 4096
# A sweep keeps a few steps of its columns in the cache, or else one line of each.
_SWEPT_COLUMNS = 4096
_SWEPT_LINES = 8
_MOST_UNROLLED_NODES = 6000
# Of totals in memory. LLVM compares each with every other, and takes 8 s over 512.
_MOST_UNROLLED_UPDATES = 64


def schedule_elementwise(s: Schedule, fusion: Fusion, variant: int) -> None:
    root, own = fusion.root.handle, fusion.root.handle.axes
    runs = fusion.runs(fusion.moving_axes)
    long = [run for run in runs if not all(is_short(fusion.root.shape[axis]) for axis in run)]
    short = [axis for run in runs if run not in long for axis in run]
    crossing = crossing_reads(fusion)
    copied = [access for access in crossing if can_copy(access, fusion)]
    tile = _tile(fusion, variant)
    if len(long) == 1 and not fusion.sweep:
        tile = (min(tile[-1], _RUN),)
    if crossing:
        # The axis along which those reads are contiguous becomes the tile's rows.
        across = next(iter(crossing.values()))
        long[:-1] = sorted(long[:-1], key=lambda run: across in run)
        tile = copied_tile(fusion) if len(copied) == len(crossing) else UNCOPIED_TILE
    tasks, inside = tiled(root, [merged(root, [own[axis] for axis in run]) for run in long], tile)
    unrolled = components(fusion, short)
    planes = [own[axis] for axis in short if axis not in unrolled]
    innermost = around_vector_loop(fusion.root, inside[-1:], [own[axis] for axis in unrolled])
    task = as_tasks(root, [*planes, *tasks] if long else [], [*inside[:-1], *innermost])
    for access in copied:
        copy = s.cache(access.name, root)
        copy.compute_at(root, task)
        schedule_copy(copy, access, fusion, crossing[access])


def components(fusion: Fusion, short: list[int]) -> list[int]:
    """Those of the root's `short` axes to unroll: the interleaved, and those that share work."""
    if not fusion.long_axes:
        return []
    order, variables = fusion.moving_axes, fusion.root.profile.stage.axes
    interleaved = order[order.index(fusion.long_axes[-1]) :]
    own = [access for access in fusion.traffic if access.part is fusion.root]
    chosen = [
        axis
        for axis in short
        if axis in interleaved
        or any(variables[axis] in test.variables for test in fusion.tests)
        or any(_is_near(access.offset.slope(variables[axis])) for access in own)
    ]
    fewer = [axis for axis in chosen if axis in interleaved]
    return next((axes for axes in (chosen, fewer) if _can_unroll(fusion, axes)), [])


def _can_unroll(fusion: Fusion, axes: list[int]) -> bool:
    profile, copies = fusion.root.profile, volume(fusion.root.shape[axis] for axis in axes)
    updates = copies * max(unrolled_row(profile), 1) if profile.has_long_reduction else 0
    return copies * fusion.nodes <= _MOST_UNROLLED_NODES and updates <= _MOST_UNROLLED_UPDATES


def _is_near(step: Index | None) -> bool:
    return step is not None and is_short(step) and is_short(-step)


def _tile(fusion: Fusion, variant: int) -> tuple[int, ...]:
    if not (fusion.sweep and fusion.long_axes):
        return _TILES[variant % len(_TILES)]
    fastest = fusion.root.profile.stage.axes[fusion.long_axes[-1]]
    steps = (access.offset.slope(fastest) for access in fusion.traffic if access.is_store)
    is_contiguous = all(map(_is_near, steps))
    return (_SWEPT_COLUMNS if is_contiguous else _SWEPT_LINES,)
