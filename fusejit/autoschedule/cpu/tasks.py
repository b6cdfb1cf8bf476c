"""What the CPU schedulers share: tiles as tasks, and the loops inside them."""

from collections.abc import Sequence

from fusejit.autoschedule.fusion import Part, arrange, merged
from fusejit.autoschedule.profile import Profile
from fusejit.ir.ranges import evaluate
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.nest import BLOCK_AXES, Axis

_WIDEST_UNROLLED_ROW = 16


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


def tiled(
    handle: StageHandle, axes: Sequence[Axis], sizes: Sequence[int]
) -> tuple[list[Axis], list[Axis]]:
    """Splits the last of `axes` by the last of `sizes`. Returns the outer loops and the inner."""
    whole = max(len(axes) - len(sizes), 0)
    pairs = zip(axes[whole:], sizes[len(sizes) - len(axes) + whole :], strict=True)
    halves = [handle.split(axis, size) for axis, size in pairs]
    return [*axes[:whole], *(outer for outer, _ in halves)], [inner for _, inner in halves]


def unrolled_row(profile: Profile) -> int:
    """How many terms of a long reduction are added to its totals at a time. 0 if it is a loop."""
    last = evaluate(profile.stage.reduce_axes[profile.reduce_order[-1]].stop)
    return last if last <= _WIDEST_UNROLLED_ROW else 0


def around_vector_loop(
    part: Part, vector: Sequence[Axis], components: Sequence[Axis]
) -> list[Axis]:
    """The innermost loops of a stage: LLVM vectorises `vector` if all inside it are unrolled.

    Those are the `components` and the terms of a small window. A larger window goes outside,
    and adds a row of terms at a time to a line of totals.
    """
    handle, profile = part.handle, part.profile
    terms = [handle.reduce_axes[axis] for axis in profile.reduce_order]
    inside = int(unrolled_row(profile) > 0) if profile.has_long_reduction else len(terms)
    unrolled = [*components, *terms[len(terms) - inside :]]
    for axis in unrolled:
        handle.unroll(axis)
    return [*terms[: len(terms) - inside], *vector, *unrolled]
