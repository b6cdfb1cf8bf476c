"""Index variables that are defined by others, and the traversals that keep track of them.

A defined variable stays a variable for as long as possible, because its own range is tighter
than its definition's: `i` lies in `range(n)` under its guard, while `8 * ib + it` can pass `n`.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable

from fusejit.ir.index import Index, Var
from fusejit.ir.reducer import Reduce
from fusejit.ir.simplify import substitute
from fusejit.lower.kernel_ir import Body, For, Let, Statement, expressions, map_bodies, statements


class Definitions:
    def __init__(self) -> None:
        self._values: dict[Var, Index] = {}
        self._roots: dict[Var, frozenset[Var]] = {}

    def __contains__(self, var: Var) -> bool:
        return var in self._values

    def __getitem__(self, var: Var) -> Index:
        return self._values[var]

    def add(self, var: Var, value: Index) -> None:
        self._roots[var] = self.roots(value)
        self._values[var] = value

    def remove(self, var: Var) -> None:
        self._values.pop(var, None)
        self._roots.pop(var, None)

    def copy(self) -> Definitions:
        other = Definitions()
        other._values, other._roots = dict(self._values), dict(self._roots)
        return other

    def with_lets(self, body: Iterable[Statement]) -> Definitions:
        """A copy that also has the definitions in `body`, but not those nested in it."""
        other = self.copy()
        for statement in body:
            if isinstance(statement, Let):
                other.add(statement.var, statement.value)
        return other

    def roots(self, index: Index) -> frozenset[Var]:
        """The undefined variables, such as loop counters, that `index` finally depends on."""
        return frozenset[Var]().union(*map(self.roots_of, index.variables))

    def roots_of(self, var: Var) -> frozenset[Var]:
        return self._roots.get(var, frozenset([var]))

    def expand(self, index: Index, wanted: Callable[[Var], bool] = lambda var: True) -> Index:
        """Substitute the definitions of the `wanted` variables until none is left."""
        while values := {
            atom: self._values[atom]
            for atom in index.atoms
            if isinstance(atom, Var) and atom in self._values and wanted(atom)
        }:
            index = substitute(index, values)
        return index


def transform_in_scope(
    body: Body,
    change: Callable[[Statement, Definitions], Body],
    definitions: Definitions | None = None,
) -> Body:
    """As `kernel_ir.transform`, and gives `change` the definitions that are in scope."""
    scope = definitions.copy() if definitions else Definitions()
    changed: list[Statement] = []
    for statement in body:
        if isinstance(statement, Let):
            scope.add(statement.var, statement.value)
        nested = map_bodies(statement, lambda inner: transform_in_scope(inner, change, scope))
        changed += change(nested, scope)
    return tuple(changed)


def inner_definitions(loop: For) -> tuple[Definitions, set[Var]] | None:
    """What `loop` defines, and its counter with those inside it. None if it defines one twice."""
    lets, counters = Definitions(), set()
    for statement in statements((loop,)):
        if isinstance(statement, For):
            counters.add(statement.var)
        elif isinstance(statement, Let):
            if statement.var in lets:
                return None
            lets.add(statement.var, statement.value)
    reductions = (node for node in expressions(loop.body) if isinstance(node, Reduce))
    return lets, counters.union(*(node.axes for node in reductions))
