"""Reductions, in blocks whose sizes do not depend on the number of threads."""

from fusejit.schedule.auto.cpu.tasks import as_tasks
from fusejit.schedule.auto.fusion import Fusion

_BLOCK = 4096


def schedule_reduction(fusion: Fusion) -> None:
    root, profile = fusion.root.handle, fusion.root.profile
    elements = [root.axes[axis] for axis in profile.order]
    terms = [root.reduce_axes[axis] for axis in profile.reduce_order]
    if profile.reduces_innermost:
        block, term = root.split(terms[-1], _BLOCK)
        as_tasks(root, [*elements, *([block] if profile.terms > _BLOCK else [])], [term])
    else:
        chunk, column = root.split(elements[-1], _BLOCK)
        as_tasks(root, [*elements[:-1], chunk], [*terms, column])


def schedule_rows(fusion: Fusion) -> None:
    assert fusion.rows is not None
    root, own = fusion.root.handle, fusion.root.handle.axes
    row = as_tasks(root, [own[axis] for axis in fusion.rows], [])
    for part in fusion.staged:
        part.handle.compute_at(root, row)
