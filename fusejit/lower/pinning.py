"""Keeps the addresses of a heavily unrolled GPU loop inside it.

Each row that the loop touches has an address and a test, which a compiler would hoist into
registers of their own. Adding a zero that it cannot see through to each size keeps them in place.
"""

from dataclasses import replace
from typing import TypeGuard

from fusejit.ir.expr import Expr
from fusejit.ir.index import ONE, ZERO, Atom, Index, Size, Var, product
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    Read,
    Statement,
    expressions,
    free_variable,
    rewrite_stores,
    statements,
    transform,
)
from fusejit.lower.unrolling import unroll_all

OPAQUE_ZERO = Var("opaque_zero", ONE)

_MOST_HOISTED_ROWS = 32


def pin_addresses(body: Body) -> Body:
    return transform(body, lambda s: (_pin(s),) if _touches_many_rows(s) else (s,))


def _touches_many_rows(loop: Statement) -> TypeGuard[For]:
    if not isinstance(loop, For) or loop.mode == "unroll":
        return False
    if any(isinstance(s, For) and s.mode != "unroll" for s in statements(loop.body)):
        return False
    reads = (
        n for n in expressions(unroll_all(loop.body)) if isinstance(n, Read) and n.storage.array
    )
    return len({(read.storage, read.address.terms) for read in reads}) > _MOST_HOISTED_ROWS


def _pin(loop: For) -> For:
    pinned: dict[Atom, Var] = {}

    def factor(atom: Atom) -> Atom:
        if isinstance(atom, Size) and atom not in pinned:
            pinned[atom] = free_variable(f"{atom.name}_here")
        return pinned.get(atom, atom)

    def renamed(index: Index) -> Index:
        """Only at the top level: inside a clamp or a wrap, a size is needed for its range."""
        return (
            sum((product(map(factor, atoms)) * k for atoms, k in index.terms), ZERO)
            + index.constant
        )

    def in_address(node: Expr) -> Expr:
        return Read(node.storage, renamed(node.address), ()) if isinstance(node, Read) else node

    def in_test(statement: Statement) -> Body:
        if isinstance(statement, If):
            return (replace(statement, conditions=tuple(map(renamed, statement.conditions))),)
        return (statement,)

    body = transform(rewrite_stores(loop.body, in_address), in_test)
    lets = (Let(var, size.index + OPAQUE_ZERO) for size, var in pinned.items())
    return replace(loop, body=(*lets, *body))
