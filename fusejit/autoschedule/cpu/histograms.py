"""Histograms: each task adds a run of terms to bins of its own, and a second kernel joins those.

The loop over bins goes innermost and stays whole, so that lowering can drop it.
"""

from fusejit.autoschedule.cpu.tasks import as_tasks
from fusejit.autoschedule.fusion import Fusion, merged

# A task takes so many terms for each bin that it clears and hands on, and at least so many in all.
_TERMS_A_BIN = 16
_RUNS = (1 << 14, 1 << 18, 1 << 22)


def schedule_histogram(fusion: Fusion) -> None:
    root, profile = fusion.root.handle, fusion.root.profile
    (bins,), (count,) = root.axes, fusion.extents
    *outer, last = (root.reduce_axes[axis] for axis in profile.reduce_order)
    terms = merged(root, [*outer, last])
    run = next((run for run in _RUNS if run >= _TERMS_A_BIN * count), _RUNS[-1])
    if profile.terms <= run:
        as_tasks(root, [], [terms, bins])
    else:
        tasks, terms = root.split(terms, run)
        as_tasks(root, [tasks], [terms, bins])
