"""Buffered tiles that only copy an array go straight to shared memory, with `cp.async`."""

import dataclasses
import functools
from collections.abc import Mapping

from fusejit.ir.program import Stage
from fusejit.lower.allocation import Layout
from fusejit.lower.halos import Inference
from fusejit.lower.kernel_ir import (
    AwaitCopies,
    Body,
    For,
    Produce,
    Read,
    Statement,
    Storage,
    Store,
    Unswitch,
    transform,
)

_LEAST_COPY_BYTES = 4


def copy_asynchronously(body: Body, inference: Inference, layouts: Mapping[Stage, Layout]) -> Body:
    copies = {
        member.stage: member
        for member in inference.nest.members
        if member.memory == "shared" and member.is_copy and member.slots > 1
    }

    def change(statement: Statement) -> Body:
        match statement:
            case Produce(stage, inner, prefetched) if stage in copies:
                mark = functools.partial(_mark, tiles=layouts[stage].storages)
                marked = dataclasses.replace(statement, body=transform(inner, mark))
                return (marked,) if prefetched else (marked, AwaitCopies(0))
            case For(body=inner):
                ahead = [copies[stage].slots - 1 for stage in _prefetches(inner) if stage in copies]
                if ahead:
                    # The oldest copy in flight is the next iteration's.
                    wait = AwaitCopies(min(ahead) - 1)
                    return (dataclasses.replace(statement, body=(*inner, wait)),)
        return (statement,)

    return transform(body, change) if copies else body


def _mark(statement: Statement, tiles: tuple[Storage, ...]) -> Body:
    """Only the copy's own stores can wait: it reads the stages inside it at once."""
    match statement:
        case Store((Read(target),), (Read(source),)):
            if target in tiles and source.memory == "array":
                return (dataclasses.replace(statement, form="async"),)
    return (statement,)


def _prefetches(body: Body) -> list[Stage]:
    """The stages that the loop with this body fills ahead of time."""
    direct = [s.stage for s in body if isinstance(s, Produce) and s.prefetched]
    return direct + [
        stage for s in body if isinstance(s, Unswitch) for stage in _prefetches(s.body)
    ]


def drop_narrow_copies(body: Body) -> Body:
    """Make plain stores of the copies that stayed too narrow, or that compute their address."""

    def change(statement: Statement) -> Body:
        if not (isinstance(statement, Store) and statement.form == "async"):
            return (statement,)
        source = statement.values[0]
        is_wide = len(statement.values) * source.dtype.itemsize >= _LEAST_COPY_BYTES
        if is_wide and not source.children:
            return (statement,)
        return (Store(statement.targets, statement.values),)

    return transform(body, change)
