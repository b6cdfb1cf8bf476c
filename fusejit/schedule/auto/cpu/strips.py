"""Stencil pipelines: wide strips, down which each staged value slides as a few lines."""

from fusejit.schedule.auto.cpu.tasks import as_tasks
from fusejit.schedule.auto.fusion import Fusion

_COLUMNS = 4096
_ROWS = 128


def schedule_strips(fusion: Fusion) -> None:
    root, own = fusion.root.handle, fusion.root.handle.axes
    long = [own[axis] for axis in fusion.long_axes]
    tiles = [
        root.split(axis, size) for axis, size in zip(long[::-1], (_COLUMNS, _ROWS), strict=False)
    ][::-1]
    short = [axis for axis in own if axis not in long]
    inside = [*(inner for _, inner in tiles), *short, *root.reduce_axes]
    task = as_tasks(root, [*long[:-2], *(outer for outer, _ in tiles)], inside)
    for part in fusion.staged:
        part.handle.compute_at(root, inside[0] if len(tiles) > 1 else task)
        if len(tiles) > 1:
            part.handle.store_at(root, task)
