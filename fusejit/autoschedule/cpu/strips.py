"""Stencil pipelines: wide strips, down which each staged value slides as a few lines."""

import math
import os

from fusejit.autoschedule.cpu.elementwise import components
from fusejit.autoschedule.cpu.tasks import around_vector_loop, as_tasks, tiled
from fusejit.autoschedule.footprints import is_short
from fusejit.autoschedule.fusion import Fusion, Part, arrange
from fusejit.schedule.nest import Axis

_COLUMNS = (4096, 1024, 2048)
_ROWS = (128, 32)
_PLANE_ROWS = 16
_CHUNK = 2048

# Unroll-and-jam: where loads bound the root's loop, it computes two rows that share most of them.
_MANY_READS = 16
_JAMMED_ROWS = 2
_MOST_JAMMED_NODES = 250


def schedule_strips(fusion: Fusion, variant: int) -> None:
    root, own, long = fusion.root.handle, fusion.root.handle.axes, fusion.long_axes
    short = [axis for axis in fusion.moving_axes if axis not in long]
    unrolled = components(fusion, short)
    planes = [axis for axis in short if axis not in unrolled]
    apart = [axis for axis in planes if _are_apart(fusion, axis)]
    tasks, (*rows, column) = tiled(root, [own[axis] for axis in long], _tile(fusion, variant))
    jammed: list[Axis] = []
    if len(rows) == 1 and not unrolled and _gains_from_jamming(fusion):
        rows[0], *jammed = root.split(rows[0], _JAMMED_ROWS)
    innermost = around_vector_loop(fusion.root, [column], [*jammed, *(own[a] for a in unrolled)])
    together = [own[axis] for axis in planes if axis not in apart]
    task = as_tasks(root, [*(own[a] for a in apart), *tasks], [*rows, *together, *innermost])
    for part in fusion.staged:
        part.handle.compute_at(root, rows[0] if rows else task)
        if rows:
            part.handle.store_at(root, task)
        _schedule_lines(part, fusion, apart)


def _tile(fusion: Fusion, variant: int) -> tuple[int, ...]:
    """The strip's size along the long axes, from the one that buffers slide along."""
    long, columns = fusion.long_axes, _COLUMNS[variant % len(_COLUMNS)]
    if len(long) == 1:
        return (_CHUNK,)
    across = (_PLANE_ROWS, columns) if len(long) > 2 and fusion.halo(long[-3]) else (columns,)
    *outer, along = long[: -len(across)]
    tiles = (
        math.ceil(fusion.extents[a] / n) for a, n in zip(long[::-1], across[::-1], strict=False)
    )
    strips = math.prod(tiles) * math.prod(fusion.extents[axis] for axis in outer)

    def finish_time(rows: int) -> float:
        """Each task computes its halo again, and the last leaves cores idle for half its time.

        Nothing is rounded, so that the best choice changes only once as arrays grow.
        """
        tasks = strips * fusion.extents[along] / rows
        return (tasks / (os.cpu_count() or 1) + 0.5) * (rows + fusion.halo(along))

    return (min(_ROWS, key=finish_time), *across)


def _gains_from_jamming(fusion: Fusion) -> bool:
    is_small = fusion.nodes <= _MOST_JAMMED_NODES
    return is_small and fusion.halo(fusion.long_axes[-2]) > 0 and fusion.staged_reads >= _MANY_READS


def _are_apart(fusion: Fusion, axis: int) -> bool:
    """Whether the planes along a short axis of the root share no staged value."""
    return all(
        any(span.axis == axis and not span.halo for span in part.footprint)
        for part in fusion.staged
    )


def _schedule_lines(part: Part, fusion: Fusion, apart: list[int]) -> None:
    """Loops in the root's order, with the stage's own components unrolled."""
    own, long = part.handle.axes, fusion.long_axes
    followed = {span.axis: axis for axis, span in zip(own, part.footprint, strict=True)}
    *rows, column = lines = [followed[axis] for axis in long]
    unrolled = [
        axis
        for axis, span, extent in zip(own, part.footprint, part.shape, strict=True)
        if axis not in lines and span.axis not in apart and is_short(extent)
    ]
    rest = [axis for axis in own if axis not in lines + unrolled]
    arrange(part.handle, [*rest, *rows, *around_vector_loop(part, [column], unrolled)])
