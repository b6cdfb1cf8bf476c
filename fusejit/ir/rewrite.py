"""Walks and rewrites of expression graphs. None recurses, so depth is no limit."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import filterfalse
from operator import attrgetter
from typing import TypeVar

from fusejit.ir import simplify
from fusejit.ir.expr import Expr
from fusejit.ir.index import Atom, Index, Lookup, Var

Node = TypeVar("Node")

_CHILDREN = attrgetter("children")


def post_order(roots: Iterable[Node], children: Callable[[Node], Iterable[Node]]) -> Iterator[Node]:
    """Each node of a graph once, after its children."""
    seen: set[Node] = set()
    parents: list[tuple[Node, Iterator[Node]]] = []
    waiting = iter(roots)
    while True:
        for node in waiting:
            if node not in seen:
                seen.add(node)
                if inner := children(node):
                    parents.append((node, waiting))
                    waiting = iter(inner)
                    break
                yield node
        else:
            if not parents:
                return
            node, waiting = parents.pop()
            yield node


def walk(roots: Iterable[Expr]) -> Iterator[Expr]:
    """Each distinct subexpression, operands first. Does not enter the stages that are loaded."""
    return post_order(roots, _CHILDREN)


def with_looked_up(index: Index, values: Mapping[Expr, Expr]) -> Index:
    """`index`, with the data that it looks up replaced as in `values`."""

    def replace(atom: Atom) -> Index | None:
        if not isinstance(atom, Lookup):
            return None
        return Lookup(values.get(atom.value, atom.value), atom.stop).index

    return simplify.map_atoms(index, replace) if index.lookups else index


def rewrite(
    roots: Iterable[Expr],
    on_expr: Callable[[Expr], Expr] | None = None,
    on_index: Callable[[Index], Index] | None = None,
    skip: Callable[[Expr], bool] | None = None,
) -> tuple[Expr, ...]:
    """Rebuild bottom-up: `on_index` maps each index, then `on_expr` the rebuilt node.

    Subexpressions for which `skip` is true are kept whole.
    """
    roots = tuple(roots)
    done: dict[Expr, Expr] = {}
    new_indices: dict[Index, Index] = {}

    def new_index(index: Index) -> Index:
        if index not in new_indices:
            result = with_looked_up(index, done)
            new_indices[index] = on_index(result) if on_index else result
        return new_indices[index]

    def entered(node: Expr) -> Iterable[Expr]:
        return node.children and filterfalse(skip, node.children)

    order = post_order(filterfalse(skip, roots), entered) if skip else walk(roots)
    for node in order:
        operands, indices, rebuilt = node.operands, node.indices, node
        new_operands = operands and tuple(map(done.get, operands, operands))
        may_differ = indices and (on_index or len(node.children) > len(operands))
        new_at = tuple(map(new_index, indices)) if may_differ else indices
        if new_operands != operands or new_at != indices:
            rebuilt = node.rebuilt(new_operands, new_at)
        done[node] = on_expr(rebuilt) if on_expr else rebuilt
    return tuple(map(done.get, roots, roots))


def substitute(roots: Iterable[Expr], values: Mapping[Var, Index]) -> tuple[Expr, ...]:
    """Replace free variables, all at once."""
    values = {var: index for var, index in values.items() if index is not var.index}
    return rewrite(
        roots,
        on_index=lambda index: simplify.substitute(index, values),
        skip=lambda node: node.variables.isdisjoint(values),
    )
