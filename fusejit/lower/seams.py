"""A loop for each piece of a concatenation or a long roll, in place of a test for each element."""

import dataclasses
from collections.abc import Iterator

from fusejit.ir.expr import Expr, Select, select
from fusejit.ir.index import Atom, Index, Mod
from fusejit.ir.ranges import lower, upper
from fusejit.ir.simplify import ceildiv, floordiv, map_atoms, maximum, minimum
from fusejit.lower.definitions import inner_definitions
from fusejit.lower.kernel_ir import (
    For,
    expressions,
    rewrite_stores,
)

# A test that goes one way at all but so many points marks a border, and is no seam.
THIN_BORDER = 16
# All the pieces together may hold so many times the loop's own code.
_MOST_GROWTH = 3


def between_seams(loop: For) -> list[For]:
    """Consecutive loops that do the work of `loop`."""
    if not (halves := _halves(loop)):
        return [loop]
    pieces, waiting = [], [*reversed(halves)]
    room = _MOST_GROWTH * _size(loop)
    while waiting and room >= 0:
        if halves := _halves(piece := waiting.pop()):
            waiting += reversed(halves)
        else:
            pieces.append(piece)
            room -= _size(piece)
    return pieces if room >= 0 else [loop]


def _size(loop: For) -> int:
    return sum(1 for _ in expressions(loop.body))


def _halves(loop: For) -> tuple[For, For] | None:
    """The loop before its first usable seam, and after it."""
    seams = [test for test in dict.fromkeys(_tests(loop)) if _is_wide(test)]
    if not seams or loop.step != 1 or (inside := inner_definitions(loop)) is None:
        return None
    lets, counters = inside
    for test in seams:
        expanded = lets.expand(test)
        slope = expanded.slope(loop.var)
        if slope is None or not (slope.is_constant and slope.constant):
            continue
        rest = expanded - slope * loop.var
        if rest.variables.isdisjoint(counters):
            rises = slope.constant > 0
            seam = ceildiv(-rest, slope) if rises else floordiv(rest, -slope) + 1
            return (
                _decided(dataclasses.replace(loop, stop=minimum(loop.stop, seam)), test, not rises),
                _decided(dataclasses.replace(loop, start=maximum(loop.start, seam)), test, rises),
            )
    return None


def _tests(loop: For) -> Iterator[Index]:
    """The outermost choice comes first, since deciding it drops the most."""
    for node in reversed(list(expressions(loop.body))):
        if isinstance(node, Select):
            yield from node.conditions
        else:
            atoms = (atom for index in node.indices for atom in index.atoms)
            yield from filter(None, map(_past_wrap, atoms))


def _is_wide(test: Index) -> bool:
    return not test.lookups and min(-lower(test, exact=True), upper(test, exact=True)) > THIN_BORDER


def _past_wrap(atom: Atom) -> Index | None:
    """For a remainder that wraps at one place, the distance past that place."""
    if not isinstance(atom, Mod) or atom.right.is_constant or atom.index.lookups:
        return None
    for past in (atom.left, atom.left - atom.right):
        if lower(past + atom.right, exact=True) >= 0 > upper(past - atom.right, exact=True):
            return past
    return None


def _decided(loop: For, test: Index, holds: bool) -> For:
    """`loop`, for a range in which `test` always `holds`, or else always fails."""

    def choose(node: Expr) -> Expr:
        if not isinstance(node, Select) or test not in node.conditions:
            return node
        others = [other for other in node.conditions if other is not test]
        return select(others, node.then, node.otherwise) if holds else node.otherwise

    def unwrap(atom: Atom) -> Index | None:
        if not isinstance(atom, Mod) or _past_wrap(atom) is not test:
            return None
        return test if holds else test + atom.right

    chosen = rewrite_stores(loop.body, choose)
    body = rewrite_stores(chosen, on_index=lambda index: map_atoms(index, unwrap))
    return dataclasses.replace(loop, body=body)
