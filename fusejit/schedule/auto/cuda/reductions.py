"""Kernels whose threads share reductions: along rows, down columns, or over everything."""

import math

from fusejit.schedule.auto.cuda.elementwise import THREADS, WARP
from fusejit.schedule.auto.fusion import Fusion, Part, arrange, merged
from fusejit.schedule.nest import Axis

_TERMS_PER_THREAD = 64
_ENOUGH_BLOCKS = 256


def schedule_reduction(fusion: Fusion) -> None:
    root, profile = fusion.root.handle, fusion.root.profile
    elements = [root.axes[axis] for axis in profile.order]
    bindings: dict[Axis, str] = {}
    lanes, blocks = THREADS, math.prod(fusion.extents)
    if profile.reduces_innermost and elements:
        bindings[merged(root, elements)] = "blockIdx.x"
    elif elements:
        block, thread = root.split(merged(root, elements), WARP)
        bindings = {block: "blockIdx.x", thread: "threadIdx.x"}
        lanes, blocks = THREADS // WARP, blocks // WARP
    steps, lane = root.split(_all_terms(fusion.root), lanes)
    if blocks < _ENOUGH_BLOCKS and profile.terms > lanes * _TERMS_PER_THREAD:
        share, steps = root.split(steps, _TERMS_PER_THREAD)
        bindings[share] = "blockIdx.y" if elements else "blockIdx.x"
    bindings[lane] = "threadIdx.x" if lanes == THREADS else "threadIdx.y"
    arrange(root, [*sorted(bindings, key=bindings.__getitem__), steps])
    root.bind(bindings)


def schedule_rows(fusion: Fusion) -> None:
    """A block for each row."""
    assert fusion.rows is not None
    root, own = fusion.root.handle, fusion.root.handle.axes
    rest = [own[axis] for axis in fusion.root.profile.order if axis not in fusion.rows]
    row = merged(root, [own[axis] for axis in fusion.rows]) if fusion.rows else None
    inside = _all_terms(fusion.root) if not fusion.root.profile.is_window else None
    if inside is None and rest:
        inside = merged(root, rest)
    if row is not None:
        arrange(root, [row, *(axis for axis in root.axes if axis is not row)])
        root.bind({row: "blockIdx.x"})
    if inside is not None:
        root.bind({root.split(inside, THREADS)[1]: "threadIdx.x"})
    for part in fusion.staged:
        part.handle.compute_at(root, row, memory="shared")
        part.handle.bind({part.handle.split(_all_terms(part), THREADS)[1]: "threadIdx.x"})


def _all_terms(part: Part) -> Axis:
    axes = part.handle.reduce_axes
    return merged(part.handle, [axes[axis] for axis in part.profile.reduce_order])
