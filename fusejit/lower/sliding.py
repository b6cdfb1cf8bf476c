"""Sliding buffers: their loops start early enough to fill them, and rings of registers rotate."""

import dataclasses
from collections.abc import Mapping
from itertools import starmap

from fusejit.ir.expr import Expr, const
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import Stage
from fusejit.lower.allocation import Layout
from fusejit.lower.frames import EARLIEST_START, Frame
from fusejit.lower.halos import Inference
from fusejit.lower.kernel_ir import (
    Body,
    For,
    Produce,
    Read,
    Statement,
    Store,
    loop_over,
    statements,
    substitute,
    transform,
)

# A compiler unrolls the loops over so small a ring, whether or not the schedule does.
_FEW_REGISTERS = 16


def slide_buffers(body: Body, inference: Inference, layouts: Mapping[Stage, Layout]) -> Body:
    def change(loop: Statement) -> Body:
        if not isinstance(loop, For):
            return (loop,)
        made = (inner.stage for inner in statements(loop.body) if isinstance(inner, Produce))
        rings = {s: ring for s in made if (ring := layouts[s].ring) and ring.counter is loop.var}
        rotated = [(layouts[s], inference.frames[s]) for s, ring in rings.items() if ring.rotates]
        body = loop.body + tuple(starmap(_rotation, rotated))
        loop = dataclasses.replace(loop, body=body, ordered=bool(rings))
        if loop.var.start.constant == EARLIEST_START:
            early = max(frame.early.get(loop.var, 0) for frame in inference.frames.values())
            loop = _start_at(loop, as_index(-early) if rings else as_index(0))
        return (*starmap(_clearing, rotated), loop)

    slides = any(member.store_site or member.slots > 1 for member in inference.nest.members)
    return transform(body, change) if slides else body


def _start_at(loop: For, start: Index) -> For:
    """The loop on a variable that knows its true range."""
    var = Var(loop.var.name, loop.var.stop, start)
    body = substitute(loop.body, {loop.var: var.index})
    return dataclasses.replace(loop, var=var, start=start, body=body)


def _elements(layout: Layout, address: Index) -> tuple[Expr, ...]:
    return tuple(Read(storage, address, ()) for storage in layout.storages)


def _rotation(layout: Layout, frame: Frame) -> For:
    assert layout.ring is not None
    shift = layout.strides[layout.ring.axis] * layout.ring.step
    at = Var("k", layout.storages[0].size - shift)
    move = Store(_elements(layout, at.index), _elements(layout, at.index + shift))
    return _each_register(at, move, layout, frame)


def _clearing(layout: Layout, frame: Frame) -> For:
    """Rotation copies every register, also those that are not filled yet."""
    at = Var("k", layout.storages[0].size)
    zeros = tuple(const(0, storage.dtype) for storage in layout.storages)
    return _each_register(at, Store(_elements(layout, at.index), zeros), layout, frame)


def _each_register(at: Var, store: Store, layout: Layout, frame: Frame) -> For:
    is_looped = any(level.counter and level.mode == "serial" for level in frame.levels)
    is_array = is_looped and layout.storages[0].size.constant > _FEW_REGISTERS
    return loop_over(at, [store], "serial" if is_array else "unroll")
