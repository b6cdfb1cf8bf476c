"""Double buffering: a prologue fills the first slots, and each iteration fills one far ahead."""

import dataclasses
from collections.abc import Mapping
from typing import TypeGuard

from fusejit.ir.expr import Expr
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import Stage
from fusejit.lower.allocation import Layout
from fusejit.lower.halos import Inference
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    Produce,
    Read,
    Statement,
    Store,
    loop_over,
    map_bodies,
    rewrite_stores,
    statements,
    substitute,
    synchronises,
    transform,
)


def double_buffer(body: Body, inference: Inference, layouts: Mapping[Stage, Layout]) -> Body:
    for member in inference.nest.members:
        if member.slots > 1 and layouts[member.stage].ring:
            body = _prefetch(body, member.stage, member.slots - 1, layouts[member.stage])
    return body


def _prefetch(body: Body, stage: Stage, ahead: int, layout: Layout) -> Body:
    found: list[Produce] = []

    def shifted(produce: Produce, loop: For, present: Index, by: Index) -> Body:
        """`produce` for `by` iterations after `present`, if the loop gets that far."""
        body = substitute(produce.body, {loop.var: present + by})
        body = _guard_stores(body, loop.stop - (present + by) - 1)
        if not (ring := layout.ring) or not ring.rotates:
            return body

        def further(node: Expr) -> Expr:
            if not (isinstance(node, Read) and node.storage in layout.storages):
                return node
            offset = by * ring.step * layout.strides[ring.axis]
            return Read(node.storage, node.address + offset, node.valid)

        return rewrite_stores(body, further)

    def change(statement: Statement) -> Body:
        if _makes(statement, stage):
            found.append(statement)
        # The loop to run ahead in is the innermost around the stage, not one that follows it.
        if not (found and isinstance(statement, For) and _holds(statement, stage)):
            return (statement,)
        loop, produce = statement, found.pop()
        later = Produce(
            stage, shifted(produce, loop, loop.var.index, as_index(ahead)), layout.storages
        )
        slot = Var("slot", as_index(ahead))
        first = _with_own_variables(shifted(produce, loop, loop.start, slot.index))
        prologue = loop_over(slot, first, "unroll")
        steady = transform(loop.body, lambda inner: (later,) if _makes(inner, stage) else (inner,))
        return Produce(stage, (prologue,)), dataclasses.replace(loop, body=steady)

    return transform(body, change)


def _with_own_variables(body: Body) -> Body:
    """The prologue's definitions are still in scope in the loop, where they have other values."""
    defined = dict.fromkeys(s.var for s in statements(body) if isinstance(s, Let))
    fresh = {var: Var(f"{var.name}0", var.stop, var.start) for var in defined}
    renamed = substitute(body, {old: new.index for old, new in fresh.items()})
    return transform(renamed, lambda s: (Let(fresh[s.var], s.value) if isinstance(s, Let) else s,))


def _makes(statement: Statement, stage: Stage) -> TypeGuard[Produce]:
    return isinstance(statement, Produce) and statement.stage is stage


def _holds(loop: For, stage: Stage) -> bool:
    return any(_makes(statement, stage) for statement in statements(loop.body))


def _guard_stores(body: Body, condition: Index) -> Body:
    """Add `condition` to each store, so that barriers stay outside it."""
    return tuple(
        If((condition,), (statement,))
        if isinstance(statement, Store | If) and not synchronises((statement,))
        else map_bodies(statement, lambda inner: _guard_stores(inner, condition))
        for statement in body
    )
