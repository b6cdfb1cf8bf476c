"""Kernels with no staged values: long contiguous inner loops, in tasks of several rows."""

from fusejit.schedule.auto.cpu.tasks import as_tasks
from fusejit.schedule.auto.footprints import is_short
from fusejit.schedule.auto.fusion import Fusion, merged
from fusejit.schedule.nest import Axis

_CHUNK = 16384
_ROWS = 8


def schedule_elementwise(fusion: Fusion) -> None:
    root, own = fusion.root.handle, fusion.root.handle.axes
    long: list[Axis] = []
    short: list[Axis] = []
    for run in fusion.runs(fusion.moving_axes):
        is_long = not all(is_short(fusion.root.shape[axis]) for axis in run)
        (long if is_long else short).append(merged(root, [own[axis] for axis in run]))
    tiles = [
        root.split(axis, size) for axis, size in zip(long[::-1], (_CHUNK, _ROWS), strict=False)
    ][::-1]
    tasks = [*long[:-2], *(outer for outer, _ in tiles)]
    as_tasks(root, tasks, [*(inner for _, inner in tiles), *short, *root.reduce_axes])
