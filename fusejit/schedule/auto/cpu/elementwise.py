"""Kernels with no staged values: long contiguous inner loops, in tasks of several rows."""

import math
from collections import Counter

from fusejit.ir.index import Index
from fusejit.ir.ranges import evaluate
from fusejit.schedule.auto.cpu.tasks import around_vector_loop, as_tasks, tiled
from fusejit.schedule.auto.footprints import is_short
from fusejit.schedule.auto.fusion import Fusion, Traffic, arrange, merged
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.language import Schedule
from fusejit.schedule.nest import Axis

# Planes, rows and columns. Few rows let the planes of a 3-D stencil stay in the cache.
_TILES = ((32, 16, 16384), (64, 8, 16384), (16, 32, 2048))
# Where reads cross the rows: with a copy of the tile, and without.
_SQUARE = 8
_COPIED_TILE = (256, 272)
_CROSSED_TILE = (256, 16)
# A sweep keeps a few steps of its columns in the cache, or else one line of each.
_SWEPT_COLUMNS = 4096
_SWEPT_LINES = 8
_MOST_UNROLLED_NODES = 6000


def schedule_elementwise(s: Schedule, fusion: Fusion, variant: int) -> None:
    root = fusion.root.handle
    crossing = _crossing_reads(fusion)
    runs = fusion.runs(fusion.moving_axes)
    long = [run for run in runs if not all(is_short(fusion.root.shape[axis]) for axis in run)]
    short = [axis for run in runs if run not in long for axis in run]
    unrolled = components(fusion, short)
    own = root.axes
    loops = [merged(root, [own[axis] for axis in run]) for run in long]
    if crossing:
        # The axis along which those reads are contiguous becomes the tile's rows.
        across = next(at for at, run in enumerate(long) if crossing[0][1] in run)
        loops.insert(-1, loops.pop(across))
    reads = Counter(access.name for access in fusion.traffic if not access.is_store)
    is_plain = all(len(run) == 1 for run in long)
    copied = [(read, a) for read, a in crossing if is_plain and read.name and reads[read.name] == 1]
    crossed_tile = _COPIED_TILE if len(copied) == len(crossing) else _CROSSED_TILE
    tasks, inside = tiled(root, loops, crossed_tile if crossing else _tile(fusion, variant))
    planes: list[Axis] = [own[axis] for axis in short if axis not in unrolled]
    innermost = around_vector_loop(fusion.root, inside[-1:], [own[axis] for axis in unrolled])
    task = as_tasks(root, [*planes, *tasks] if loops else [], [*inside[:-1], *innermost])
    for access, axis in copied:
        copy = s.cache(access.name, root)
        copy.compute_at(root, task)
        _copy_tile(copy, access, fusion, axis)


def _crossing_reads(fusion: Fusion) -> list[tuple[Traffic, int]]:
    """Reads that are contiguous along another axis than the root's last, with that axis."""
    *slow, fast = fusion.long_axes or [0]
    variables, found = fusion.root.profile.stage.axes, []
    for access in fusion.traffic if slow and not fusion.sweep else ():
        steps = {axis: access.offset.slope(variables[axis]) for axis in (*slow, fast)}
        is_far = (step := steps[fast]) is not None and not step.is_constant
        near = [a for a in slow if (step := steps[a]) and step.is_constant and step.constant]
        if is_far and near and not access.is_store:
            found.append((access, near[-1]))
    return found


def _copy_tile(copy: StageHandle, access: Traffic, fusion: Fusion, across: int) -> None:
    """Transposes the tile square by square, along the array's rows, into the root's order."""
    variables, own = fusion.root.profile.stage.axes, copy.axes
    row, column = (
        next(axis for axis, index in zip(own, access.at, strict=True) if var in index.variables)
        for var in (variables[across], variables[fusion.long_axes[-1]])
    )
    if row is column:
        return
    rest = [axis for axis in own if axis not in (row, column)]
    (rows, row), (columns, column) = copy.split(row, _SQUARE), copy.split(column, _SQUARE)
    arrange(copy, [*rest, columns, rows, row, column])
    copy.unroll(row)
    copy.unroll(column)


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
    copies = math.prod(evaluate(fusion.root.shape[axis]) for axis in chosen)
    return chosen if copies * fusion.nodes <= _MOST_UNROLLED_NODES else []


def _is_near(step: Index | None) -> bool:
    return step is not None and is_short(step) and is_short(-step)


def _tile(fusion: Fusion, variant: int) -> tuple[int, ...]:
    if not (fusion.sweep and fusion.long_axes):
        return _TILES[variant % len(_TILES)]
    fastest = fusion.root.profile.stage.axes[fusion.long_axes[-1]]
    steps = (access.offset.slope(fastest) for access in fusion.traffic if access.is_store)
    is_contiguous = all(map(_is_near, steps))
    return (_SWEPT_COLUMNS if is_contiguous else _SWEPT_LINES,)
