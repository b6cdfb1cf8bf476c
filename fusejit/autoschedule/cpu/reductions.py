"""Reductions, in blocks whose sizes do not depend on the number of threads.

Each reduce loop has a running total of its own, so a sum of blocks of blocks is about as accurate
as a pairwise one.
"""

import math

from fusejit.autoschedule.cpu.tasks import around_vector_loop, as_tasks, tiled
from fusejit.autoschedule.footprints import is_short
from fusejit.autoschedule.fusion import Fusion, Part, arrange, merged
from fusejit.ir.program import is_search
from fusejit.schedule.nest import Axis

# The terms of one vectorised loop, and how many of its totals the next loop adds.
_RUN = 1024
_FAN_IN = 16
_LONGEST_PLAIN_ROW = 4096
_LANES = 32
_COLUMNS = 4096
_COLUMN_ROWS = 16
_ROWS_A_TASK = 8
# Unroll-and-jam: a cheap reduction down columns adds so many rows for each store of its totals.
_JAMMED_ROWS, _MOST_JAMMED_NODES = 4, 8

# With fewer tasks than this from its elements alone, a large reduction splits its terms too.
_ENOUGH_TASKS = 16
_LARGE = 1 << 17  # in additions
# Terms that cost so many additions go into tasks a few runs at a time.
_COSTLY_TERM = 8
_COSTLY_FAN_IN = 4


def schedule_reduction(fusion: Fusion) -> None:
    if fusion.root.profile.reduces_innermost:
        _along_rows(fusion)
    else:
        _down_columns(fusion)


def _along_rows(fusion: Fusion) -> None:
    root, profile = fusion.root.handle, fusion.root.profile
    own, channels = root.axes, profile.channels
    rows = [own[axis] for axis in fusion.moving_axes if axis not in channels]
    long, short = _term_loops(fusion, fusion.root)
    tasks, inside = tiled(root, rows, [_ROWS_A_TASK])
    unrolled = [*(own[axis] for axis in channels), *short]
    groups, *innermost = _in_blocks(fusion.root, long[-1], not unrolled, _fan_in(fusion))
    outer = [*long[:-1], groups]
    if _needs_more_tasks(fusion, math.prod(fusion.extents) // _ROWS_A_TASK):
        shares, lines = tiled(root, long[:-1], [_FAN_IN])
        tasks = [merged(root, loops) for loops in (tasks, [*shares, groups]) if loops]
        outer = lines
    as_tasks(root, tasks, [*inside, *outer, *innermost, *unrolled])
    for axis in unrolled:
        root.unroll(axis)


def _down_columns(fusion: Fusion) -> None:
    root, own = fusion.root.handle, fusion.root.handle.axes
    elements = [merged(root, [own[a] for a in run]) for run in fusion.runs(fusion.moving_axes)]
    long, short = _term_loops(fusion, fusion.root)
    tasks, columns = tiled(root, elements, [_COLUMNS])
    blocks, rows = root.split(merged(root, [*long, *short]), _COLUMN_ROWS)
    groups, blocks = root.split(blocks, _COLUMN_ROWS)
    inside = [blocks, rows, *columns]
    if fusion.nodes <= _MOST_JAMMED_NODES and len(fusion.root.profile.stage.body) == 1:
        inside[1], jammed = root.split(rows, _JAMMED_ROWS)
        inside.append(jammed)
        root.unroll(jammed)
    if _needs_more_tasks(fusion, math.prod(fusion.extents) // _COLUMNS):
        as_tasks(root, [*([merged(root, tasks)] if tasks else []), groups], inside)
    else:
        as_tasks(root, tasks, [groups, *inside])


def _term_loops(fusion: Fusion, part: Part) -> tuple[list[Axis], list[Axis]]:
    """The reduce loops, merged where that is free: the long ones, and the short ones after them."""
    handle, stage = part.handle, part.profile.stage
    rank, own = len(stage.axes), handle.reduce_axes
    runs = fusion.runs([rank + axis for axis in part.profile.reduce_order], part)
    loops = [merged(handle, [own[axis - rank] for axis in run]) for run in runs]
    is_long = [not all(is_short(stage.reduce_axes[a - rank].stop) for a in run) for run in runs]
    count = max((at + 1 for at, long in enumerate(is_long) if long), default=len(loops))
    return loops[:count], loops[count:]


def _needs_more_tasks(fusion: Fusion, tasks: int) -> bool:
    terms = fusion.root.profile.terms
    work = terms * math.prod(fusion.extents) * max(1, fusion.cost / _COSTLY_TERM * 2)
    return tasks < _ENOUGH_TASKS and terms > _RUN and work >= _LARGE


def schedule_rows(fusion: Fusion) -> None:
    """Each row is reduced, and then used, while it is in the cache."""
    assert fusion.rows is not None
    root, own = fusion.root.handle, fusion.root.handle.axes
    tasks, row = tiled(root, [own[axis] for axis in fusion.rows], [_ROWS_A_TASK])
    rest = [own[axis] for axis in fusion.moving_axes if axis not in fusion.rows]
    as_tasks(root, tasks, [*row, *_within_row(fusion, fusion.root, rest)])
    for part in fusion.staged:
        part.handle.compute_at(root, row[0] if row else None)
        axes = [part.handle.axes[axis] for axis in part.profile.order]
        arrange(part.handle, _within_row(fusion, part, axes))


def _within_row(fusion: Fusion, part: Part, axes: list[Axis]) -> list[Axis]:
    if part.profile.is_window:
        return [*axes[:-1], *around_vector_loop(part, axes[-1:], [])]
    (*outer, last), short = _term_loops(fusion, part)
    for axis in short:
        part.handle.unroll(axis)
    if part.profile.terms <= _LONGEST_PLAIN_ROW and (short or not _needs_lanes(part)):
        return [*axes, *outer, last, *short]
    return [*axes, *outer, *_in_blocks(part, last, may_have_lanes=not short), *short]


def _fan_in(fusion: Fusion) -> int:
    """Large tasks, unless there would be too few of them to share evenly."""
    are_few = fusion.root.profile.terms < _ENOUGH_TASKS * _FAN_IN * _RUN
    return _COSTLY_FAN_IN if are_few and fusion.cost >= _COSTLY_TERM else _FAN_IN


def _in_blocks(part: Part, terms: Axis, may_have_lanes: bool, fan_in: int = _FAN_IN) -> list[Axis]:
    """Three loops over `terms`, of which the inner two take a task's worth."""
    width = _LANES if may_have_lanes and _needs_lanes(part) else _RUN
    runs, innermost = part.handle.split(terms, width)
    if width == _LANES:
        part.handle.vectorize(innermost)
    return [*part.handle.split(runs, fan_in * _RUN // width), innermost]


def _needs_lanes(part: Part) -> bool:
    """LLVM vectorises a reduction of single values. One of tuples needs its lanes spelled out."""
    stage = part.profile.stage
    return len(stage.body) > 1 and not is_search(stage) and part.profile.terms >= 4 * _LANES
