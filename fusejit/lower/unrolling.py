"""Unrolling, and scalars in place of the local buffers that it leaves with constant addresses."""

import dataclasses

from fusejit.ir import simplify
from fusejit.ir.expr import Expr, Select, const
from fusejit.ir.index import ONE, ZERO, Index, Var, as_index
from fusejit.ir.ranges import evaluate
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    LoopMode,
    Read,
    Statement,
    Storage,
    expressions,
    map_bodies,
    rewrite_stores,
    statements,
    stores_in,
    substitute,
    transform,
)


def unroll_all(body: Body) -> Body:
    """Repeats the body of each loop that is marked `unroll`."""
    return transform(
        body, lambda s: unrolled(s) if isinstance(s, For) and s.mode == "unroll" else (s,)
    )


def unroll_unlike(body: Body) -> Body:
    """On a GPU, a loop whose copies would differ only in their indices is left to `codegen`."""

    def change(loop: Statement) -> Body:
        if not (isinstance(loop, For) and loop.mode == "unroll"):
            return (loop,)
        is_unlike = indexes_registers(loop.body) or _decides_tests(loop)
        return unrolled(loop) if is_unlike or evaluate(loop.stop - loop.start) < 2 else (loop,)

    return transform(body, change)


def _decides_tests(loop: For) -> bool:
    body = inline_lets(loop.body, {loop.var: loop.var.index})
    choices = (s for s in (*statements(body), *expressions(body)) if isinstance(s, If | Select))
    return any(test.variables == {loop.var} for choice in choices for test in choice.conditions)


def indexes_registers(body: Body) -> bool:
    """Whether it has local buffers, which stay in registers only if its loops are unrolled."""
    reads = (node for node in expressions(body) if isinstance(node, Read))
    return any(node.storage.memory == "local" and node.storage.size is not ONE for node in reads)


def rolled(loop: For) -> For:
    """A loop on a rare path stays a loop, unless that would put registers in memory."""
    mode: LoopMode = "unroll" if indexes_registers(loop.body) else "serial"
    return dataclasses.replace(loop, body=roll_loops(loop.body), mode=mode)


def roll_loops(body: Body) -> Body:
    """Vectors stay, and so do the loops inside them."""

    def roll(statement: Statement) -> Statement:
        if isinstance(statement, For) and statement.mode != "serial":
            return rolled(statement) if statement.mode == "unroll" else statement
        return map_bodies(statement, roll_loops)

    return tuple(map(roll, body))


def unrolled(loop: For) -> Body:
    body = inline_lets(loop.body, {loop.var: loop.var.index})
    steps = range(evaluate(loop.start), evaluate(loop.stop))
    return tuple(s for step in steps for s in substitute(body, {loop.var: as_index(step)}))


def inline_lets(body: Body, varying: dict[Var, Index]) -> Body:
    """Substitute the definitions that differ between copies, so that copies can share values."""
    result: list[Statement] = []
    varying = dict(varying)
    for statement in body:
        if isinstance(statement, Let) and not statement.value.variables.isdisjoint(varying):
            varying[statement.var] = simplify.substitute(statement.value, varying)
        else:
            nested = map_bodies(statement, lambda inner: inline_lets(inner, varying))
            result += substitute((nested,), varying) if len(varying) > 1 else (nested,)
    return tuple(result)


def use_registers(body: Body) -> Body:
    accesses = [n for n in expressions(body) if isinstance(n, Read) and n.storage.memory == "local"]
    indexed = {
        node.storage
        for node in accesses
        if not node.address.is_constant and node.storage.size is not ONE
    }
    if all(node.storage in indexed for node in accesses):
        return body

    def key(node: Read) -> tuple[Storage, int]:
        return node.storage, 0 if node.storage.size is ONE else node.address.constant

    registers = {}
    for target in (target for store in stores_in(body) for target in store.targets):
        if isinstance(target, Read) and target.storage.memory == "local":
            storage, address = key(target)
            name = storage.name if storage.size is ONE else f"{storage.name}_{address}"
            if storage not in indexed:
                registers[storage, address] = Storage(name, storage.dtype, "register")

    def replace(node: Expr) -> Expr:
        if not isinstance(node, Read) or node.storage.memory != "local" or node.storage in indexed:
            return node
        # What is never stored lies outside the stage, where nothing uses its value.
        found = registers.get(key(node))
        return Read(found, ZERO, node.valid) if found else const(0, node.dtype)

    return rewrite_stores(body, replace)
