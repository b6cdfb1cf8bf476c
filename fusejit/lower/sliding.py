"""Sliding buffers: their loops start early enough to fill them, and rings of registers rotate."""

import dataclasses
from collections.abc import Mapping

from fusejit.ir.expr import Expr, const
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import Stage
from fusejit.lower.allocation import Layout
from fusejit.lower.frames import EARLIEST_START
from fusejit.lower.halos import Inference
from fusejit.lower.kernel_ir import (
    Body,
    For,
    Produce,
    Read,
    Statement,
    Store,
    statements,
    substitute,
    transform,
)


def slide_buffers(body: Body, inference: Inference, layouts: Mapping[Stage, Layout]) -> Body:
    def change(loop: Statement) -> Body:
        if not isinstance(loop, For):
            return (loop,)
        made = (inner.stage for inner in statements(loop.body) if isinstance(inner, Produce))
        rings = [layouts[s] for s in made if (ring := layouts[s].ring) and ring.counter is loop.var]
        rotated = [layout for layout in rings if layout.ring and layout.ring.rotates]
        body = loop.body + tuple(map(_rotation, rotated))
        loop = dataclasses.replace(loop, body=body, ordered=bool(rings))
        if loop.var.start.constant == EARLIEST_START:
            early = max(frame.early.get(loop.var, 0) for frame in inference.frames.values())
            loop = _start_at(loop, as_index(-early) if rings else as_index(0))
        return (*map(_clearing, rotated), loop)

    slides = any(member.store_site or member.slots > 1 for member in inference.nest.members)
    return transform(body, change) if slides else body


def _start_at(loop: For, start: Index) -> For:
    """The loop on a variable that knows its true range."""
    var = Var(loop.var.name, loop.var.stop, start)
    body = substitute(loop.body, {loop.var: var.index})
    return dataclasses.replace(loop, var=var, start=start, body=body)


def _elements(layout: Layout, start: int, stop: int) -> tuple[Expr, ...]:
    addresses = map(as_index, range(start, stop))
    return tuple(Read(storage, at, ()) for at in addresses for storage in layout.storages)


def _rotation(layout: Layout) -> Store:
    assert layout.ring is not None
    size = layout.storages[0].size.constant
    shift = layout.ring.step * layout.strides[layout.ring.axis].constant
    return Store(_elements(layout, 0, size - shift), _elements(layout, shift, size))


def _clearing(layout: Layout) -> Store:
    """Rotation copies every register, also those that are not filled yet."""
    targets = _elements(layout, 0, layout.storages[0].size.constant)
    return Store(targets, tuple(const(0, target.dtype) for target in targets))
