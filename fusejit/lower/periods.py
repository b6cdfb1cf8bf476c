"""A loop for each row of a flattened or tiled array, in place of a division for each element."""

import dataclasses

from fusejit.ir.index import Atom, Div, Index, Mod, Var
from fusejit.ir.ranges import evaluate, span
from fusejit.ir.simplify import ceildiv, floordiv, map_atoms, maximum, minimum
from fusejit.lower.definitions import inner_definitions
from fusejit.lower.kernel_ir import (
    For,
    Let,
    expressions,
    free_variable,
    rewrite_stores,
)


def by_periods(loop: For) -> For | None:
    """`for i: f(i // n, i % n)` as `for q: for r: f(q, r)`, or None if nothing is divided."""
    if (found := _shortest_period(loop)) is None:
        return None
    dividend, period, offset = found
    row, column = free_variable(f"{loop.var.name}_row"), Var(f"{loop.var.name}_column", period)

    def replace(atom: Atom) -> Index | None:
        if not isinstance(atom, Div | Mod) or atom.left is not dividend:
            return None
        if isinstance(atom, Mod):
            return column.index if atom.right is period else None
        rows = floordiv(atom.right, period)
        return floordiv(row, rows) if rows * period is atom.right else None

    body = rewrite_stores(loop.body, on_index=lambda index: map_atoms(index, replace))
    start, stop, skipped = loop.start + offset, loop.stop + offset, period * row
    inner = dataclasses.replace(
        loop,
        var=column,
        start=maximum(start - skipped, 0),
        stop=minimum(stop - skipped, period),
        body=(Let(loop.var, skipped + column - offset), *body),
    )
    return For(row, floordiv(start, period), ceildiv(stop, period), (inner,))


def _shortest_period(loop: For) -> tuple[Index, Index, Index] | None:
    """A dividend that goes in step with the loop, its divisor, and its lead over the counter."""
    indices = (index for node in expressions(loop.body) for index in node.indices)
    atoms = dict.fromkeys(atom for index in indices for atom in index.atoms)
    divisions = [atom for atom in atoms if isinstance(atom, Div | Mod) and _is_long(atom)]
    if not divisions or loop.step != 1 or (inside := inner_definitions(loop)) is None:
        return None
    lets, counters = inside
    for atom in sorted(divisions, key=lambda atom: evaluate(atom.right)):
        offset = lets.expand(atom.left) - loop.var
        if offset.variables.isdisjoint(counters):
            return atom.left, atom.right, offset
    return None


def _is_long(atom: Div | Mod) -> bool:
    """A constant divisor is cheap, and the wraps of a roll or a pad are peeled off as borders."""
    if atom.right.is_constant or atom.right.variables or atom.index.lookups:
        return False
    least, most = span(atom.left, exact=True)
    return 2 * (most - least) > 3 * evaluate(atom.right)
