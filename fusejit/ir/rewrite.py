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
    stack: list[tuple[Node | None, Iterator[Node]]] = [(None, iter(roots))]
    while stack:
        for child in stack[-1][1]:
            if child not in seen:
                seen.add(child)
                stack.append((child, iter(children(child))))
                break
        else:
            node = stack.pop()[0]
            if node is not None:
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
        return filterfalse(skip, node.children) if skip else node.children

    for node in post_order(filterfalse(skip, roots) if skip else roots, entered):
        old_operands, old_indices = node.operands, node.indices
        operands = tuple(map(done.get, old_operands, old_operands))
        indices = tuple(map(new_index, old_indices))
        same = operands == old_operands and indices == old_indices
        rebuilt = node if same else node.rebuilt(operands, indices)
        done[node] = on_expr(rebuilt) if on_expr else rebuilt
    return tuple(done.get(root, root) for root in roots)


def substitute(roots: Iterable[Expr], values: Mapping[Var, Index]) -> tuple[Expr, ...]:
    """Replace free variables, all at once."""
    return rewrite(
        roots,
        on_index=lambda index: simplify.substitute(index, values),
        skip=lambda node: node.variables.isdisjoint(values),
    )


def __getattr__(name: str) -> object:
    """Forwards the names that have moved, until no import uses them."""
    if home := {"loads": "program"}.get(name):
        return getattr(__import__(f"fusejit.ir.{home}", fromlist=[name]), name)
    raise AttributeError(name)
