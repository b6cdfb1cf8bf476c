"""Walks and rewrites of expression graphs. None recurses, so depth is no limit."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TypeVar

from fusejit.ir import simplify
from fusejit.ir.expr import Expr, Load
from fusejit.ir.index import Atom, Index, Lookup, Var

Node = TypeVar("Node")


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
    return post_order(roots, lambda node: node.children)


def loads(roots: Iterable[Expr]) -> list[Load]:
    return [node for node in walk(roots) if isinstance(node, Load)]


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

    def new_lookup(atom: Atom) -> Index | None:
        if not isinstance(atom, Lookup):
            return None
        return Lookup(done.get(atom.value, atom.value), atom.stop).index

    def new_index(index: Index) -> Index:
        if index not in new_indices:
            result = simplify.map_atoms(index, new_lookup) if index.lookups else index
            new_indices[index] = on_index(result) if on_index else result
        return new_indices[index]

    def entered(nodes: tuple[Expr, ...]) -> Iterable[Expr]:
        return [node for node in nodes if not skip(node)] if skip else nodes

    for node in post_order(entered(roots), lambda node: entered(node.children)):
        operands = tuple([done.get(operand, operand) for operand in node.operands])
        indices = tuple([new_index(index) for index in node.indices])
        same = operands == node.operands and indices == node.indices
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
