"""Turns a stage's outer loops into tasks."""

from collections.abc import Sequence

from fusejit.schedule.auto.fusion import arrange, merged
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.nest import BLOCK_AXES, Axis


def as_tasks(handle: StageHandle, tasks: Sequence[Axis], inside: Sequence[Axis]) -> Axis | None:
    """Makes a task of each point of `tasks`, which runs `inside`. Returns the last task loop."""
    if len(tasks) > len(BLOCK_AXES):
        tasks = [merged(handle, tasks[:-2]), *tasks[-2:]]
    rest = [axis for axis in handle.axes + handle.reduce_axes if axis not in (*tasks, *inside)]
    arrange(handle, [*tasks, *rest, *inside])
    if not tasks:
        return None
    handle.bind(dict(zip(tasks, reversed(BLOCK_AXES[: len(tasks)]), strict=True)))
    return tasks[-1]
