"""Loops for a shared tile that was placed but not scheduled: the block's threads fill it."""

import dataclasses
from collections.abc import Sequence

from fusejit.ir.index import ONE, Index
from fusejit.schedule.nest import Axis, Loops, Merge


def spread_over_threads(loops: Loops, sizes: Sequence[Index], threads: Sequence[str]) -> Loops:
    """Bind the last axes to `threads`, x first. The last thread axis takes all that are left."""
    long = [axis for axis, size in zip(loops.axes, sizes, strict=True) if size is not ONE]
    if not (long and threads):
        return loops
    order, history = list(loops.order), []
    while len(long) > len(threads):
        outer, inner, *rest = long
        history.append(Merge(outer, inner, whole := Axis(outer.name + inner.name)))
        order = [whole if axis is outer else axis for axis in order if axis is not inner]
        long = [whole, *rest]
    bindings = dict(zip(reversed(long), threads, strict=False))
    return dataclasses.replace(loops, order=tuple(order), history=tuple(history), bindings=bindings)
