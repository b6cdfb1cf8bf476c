"""Stencil pipelines: wide strips, down which each staged value slides as a few lines."""

from fusejit.schedule.auto.cpu.elementwise import components
from fusejit.schedule.auto.cpu.tasks import around_vector_loop, as_tasks, tiled
from fusejit.schedule.auto.footprints import is_short
from fusejit.schedule.auto.fusion import Fusion, Part, arrange

_COLUMNS = (4096, 1024, 2048)
_ROWS = 128
_PLANE_ROWS = 16
_CHUNK = 2048


def schedule_strips(fusion: Fusion, variant: int) -> None:
    root, own, long = fusion.root.handle, fusion.root.handle.axes, fusion.long_axes
    columns = _COLUMNS[variant % len(_COLUMNS)]
    if len(long) > 2 and fusion.halo(long[-3]):
        sizes: tuple[int, ...] = (_ROWS, _PLANE_ROWS, columns)
    else:
        sizes = (_ROWS, columns) if len(long) > 1 else (_CHUNK,)
    short = [axis for axis in fusion.moving_axes if axis not in long]
    unrolled = components(fusion, short)
    planes = [axis for axis in short if axis not in unrolled]
    apart = [axis for axis in planes if _are_apart(fusion, axis)]
    tasks, inside = tiled(root, [own[axis] for axis in long], sizes)
    innermost = around_vector_loop(fusion.root, inside[-1:], [own[axis] for axis in unrolled])
    together = [own[axis] for axis in planes if axis not in apart]
    task = as_tasks(root, [*(own[a] for a in apart), *tasks], [*inside[:-1], *together, *innermost])
    for part in fusion.staged:
        part.handle.compute_at(root, inside[0] if len(inside) > 1 else task)
        if len(inside) > 1:
            part.handle.store_at(root, task)
        _schedule_lines(part, fusion, apart)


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
    lines = [followed[axis] for axis in long]
    unrolled = [
        axis
        for axis, span, extent in zip(own, part.footprint, part.shape, strict=True)
        if axis not in lines and span.axis not in apart and is_short(extent)
    ]
    rest = [axis for axis in own if axis not in lines + unrolled]
    arrange(part.handle, [*rest, *lines[:-1], *around_vector_loop(part, lines[-1:], unrolled)])
