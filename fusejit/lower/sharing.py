"""Sharing: expression graphs become statements, each value computed once and named if reused.

A value goes into the innermost branch of a `Select` that contains all its uses. One that several
branches use is computed before them, perhaps needlessly, so its loads test their own bounds.
"""

from __future__ import annotations

import itertools
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fusejit.ir.expr import Apply, Const, Expr, Named, Position, Scalar, Select, const
from fusejit.ir.index import Conditions, Var
from fusejit.ir.ranges import holds
from fusejit.ir.reducer import Reduce
from fusejit.ir.rewrite import post_order, walk, with_looked_up
from fusejit.lower.kernel_ir import (
    SHUFFLE,
    TEMPORARY,
    Body,
    If,
    Let,
    Read,
    Statement,
    Store,
    free_variable,
    loop_over,
    map_bodies,
    register,
)

# Python limits how deep statements nest, and long lines are hard to read.
_DEEPEST_BRANCH = 6
_MOST_NODES_IN_A_LINE = 9


def share_values(body: Body) -> Body:
    result: list[Statement] = []
    for plain, run in itertools.groupby(
        body, lambda s: isinstance(s, Store) and s.form == "scalar"
    ):
        if plain:
            result += _Run([s for s in run if isinstance(s, Store)]).body()
        else:
            result += (map_bodies(statement, share_values) for statement in run)
    return tuple(result)


@dataclass(eq=False)
class _Branch:
    parent: _Branch | None = None
    facts: Conditions = ()
    depth: int = 0
    nodes: list[Expr] = field(default_factory=list)

    def child(self, facts: Conditions) -> _Branch:
        return _Branch(self, self.facts + facts, self.depth + 1)


def _common(a: _Branch, b: _Branch) -> _Branch:
    while a is not b:
        a, b = (a, b) if a.depth >= b.depth else (b, a)
        assert a.parent is not None
        a = a.parent
    return a


def _inputs(node: Expr) -> Sequence[Expr]:
    """What must be computed first. For a reduction, that is what does not change in its loop."""
    if not isinstance(node, Reduce):
        return node.children
    if node.component:
        return [Reduce(node.reducer, node.axes, node.values, 0)]

    def is_invariant(inner: Expr) -> bool:
        return inner.variables <= node.variables

    found = post_order(node.values, lambda inner: () if is_invariant(inner) else inner.children)
    return [inner for inner in found if is_invariant(inner)]


def _roots(store: Store) -> tuple[Expr, ...]:
    """Its values, and the data that says where they go."""
    addresses = (target.address for target in store.targets if isinstance(target, Read))
    return (*store.values, *(lookup.value for at in addresses for lookup in at.lookups))


class _Run:
    """Consecutive stores, which share the values that none of them changes."""

    def __init__(
        self, stores: Sequence[Store], known: dict[Expr, Expr] | None = None, certain: bool = True
    ) -> None:
        self.stores, self.known, self.certain = stores, dict(known or {}), certain
        roots = [value for store in stores for value in _roots(store)]
        self.roots = frozenset(roots)
        nodes = list(post_order(roots, self._needs))
        self.uses = Counter([*roots, *(inner for node in nodes for inner in self._needs(node))])
        self.names = {node.value: node.name for node in nodes if isinstance(node, Named)}
        written = {t.storage for store in stores for t in store.targets if isinstance(t, Read)}
        self.changing: set[Expr] = set()
        for node in walk(roots):
            read = isinstance(node, Read) and node.storage in written
            if read or not self.changing.isdisjoint(node.children):
                self.changing.add(node)
        self.totals: dict[Expr, tuple[Expr, ...]] = {}
        self.sizes: dict[Expr, int] = {}

    def _needs(self, node: Expr) -> Sequence[Expr]:
        return () if node in self.known else _inputs(node)

    def body(self) -> Body:
        return tuple(statement for store in self.stores for statement in self._store(store))

    def _store(self, store: Store) -> list[Statement]:
        top = self._assign_branches(_roots(store))
        self.value = dict(self.known)
        body = self._compute(top)
        for node in top.nodes:
            if _is_variable(self.value[node]) and node not in self.changing:
                self.known[node] = self.value[node]
        values = [self.value[value] for value in store.values]
        # Each store must wait for the later values that read what it overwrites.
        for k, value in enumerate(values):
            earlier = {t.storage: t for t in store.targets[:k] if isinstance(t, Read)}
            if earlier and any(isinstance(n, Read) and n.storage in earlier for n in walk([value])):
                values[k] = self._hold(value, TEMPORARY, body, force=True)
        targets = (
            Read(t.storage, with_looked_up(t.address, self.value), ())
            for t in store.targets
            if isinstance(t, Read)
        )
        return body + [Store((t,), (value,)) for t, value in zip(targets, values, strict=True)]

    def _assign_branches(self, roots: Sequence[Expr]) -> _Branch:
        top = _Branch()
        order = list(post_order(roots, self._needs))
        branch_of = dict.fromkeys(roots, top)
        # A node is certain to be needed in each of the branches noted here.
        needed_in = {root: {top} for root in roots} if self.certain else {}
        self.sides: dict[Expr, tuple[_Branch, _Branch]] = {}
        self.speculative: set[Expr] = set()
        self.held: set[Expr] = set()
        for node in reversed(order):
            branch = branch_of[node]
            if branch not in needed_in.get(node, ()):
                self.speculative.add(node)
            for inner, place, certain in self._edges(node, branch):
                branch_of[inner] = _common(branch_of.get(inner, place), place)
                if certain and node not in self.speculative:
                    needed_in.setdefault(inner, set()).add(place)
        for node in order:
            if node not in self.known:
                branch_of[node].nodes.append(node)
        return top

    def _edges(self, node: Expr, branch: _Branch) -> Iterable[tuple[Expr, _Branch, bool]]:
        inputs = self._needs(node)
        if isinstance(node, Reduce):
            self.held.update(inputs)
            return ((inner, branch, node.component > 0) for inner in inputs)
        self.held.update(inputs[len(node.operands) :])
        if not (isinstance(node, Select) and inputs):
            return ((inner, branch, True) for inner in inputs)
        if branch.depth >= _DEEPEST_BRANCH:
            return ((inner, branch, k >= 2) for k, inner in enumerate(inputs))
        sides = self.sides[node] = branch.child(node.conditions), branch.child(())
        return zip(inputs, itertools.chain(sides, itertools.repeat(branch)), itertools.repeat(True))

    def _compute(self, branch: _Branch) -> list[Statement]:
        body: list[Statement] = []
        for node in branch.nodes:
            value = self._spell(node, branch, body)
            size = self.sizes[value] = 1 + sum(self.sizes.get(inner, 0) for inner in value.operands)
            is_repeated = self.uses[node] > 1 and not _is_lane(node)
            reused = is_repeated or node in self.held or _is_shuffle(node)
            if isinstance(node, Named):
                value = self._hold(value, node.name, body)
            elif reused or (size > _MOST_NODES_IN_A_LINE and node not in self.roots):
                name = self.names.get(node) or _name_for(node)
                value = self._hold(value, name, body, force=node in self.held)
            self.value[node] = value
        return body

    def _hold(self, value: Expr, name: str, body: list[Statement], force: bool = False) -> Expr:
        if isinstance(value, Const | Scalar) or (_is_variable(value) and not force):
            return value
        held = register(name, value.dtype)
        body.append(Store((held,), (value,)))
        return held

    def _spell(self, node: Expr, branch: _Branch, body: list[Statement]) -> Expr:
        """`node` in terms of what is already computed. Adds to `body` what it needs first."""
        indices = tuple(with_looked_up(i, self.value) for i in node.indices)
        match node:
            case Named(_, value):
                return self.value[value]
            case Read(storage):
                bounds = indices[1:] if node in self.speculative else ()
                tests = tuple(test for test in bounds if not holds(test, branch.facts))
                read = Read(storage, indices[0], ())
                return Select(tests, read, const(0, node.dtype)) if tests else read
            case Position() if not isinstance(indices[0].atom, Var):
                var = free_variable("position")
                body.append(Let(var, indices[0]))
                return Position(var.index)
            case Select():
                return self._select(node, indices, body)
            case Reduce():
                return self._reduce(node, body)
        return node.rebuilt(tuple(self.value[operand] for operand in node.operands), indices)

    def _select(self, node: Select, conditions: Conditions, body: list[Statement]) -> Expr:
        then, otherwise = map(self._compute, self.sides[node]) if node in self.sides else ([], [])
        a, b = self.value[node.then], self.value[node.otherwise]
        if not then and not otherwise:
            return Select(conditions, a, b)
        held = register(TEMPORARY, node.dtype)
        body.append(
            If(conditions, (*then, Store((held,), (a,))), (*otherwise, Store((held,), (b,))))
        )
        return held

    def _reduce(self, node: Reduce, body: list[Statement]) -> Expr:
        if node.component:
            return self.totals[_inputs(node)[0]][node.component]
        dtypes = [value.dtype for value in node.values]
        total = self.totals[node] = tuple(register("acc", dtype) for dtype in dtypes)
        body += (
            Store((t,), (v,)) for t, v in zip(total, node.reducer.identity(dtypes), strict=True)
        )
        known = {inner: self.value[inner] for inner in _inputs(node)}
        update = Store(total, node.reducer.combine(total, node.values))
        loops = _Run([update], known, node not in self.speculative).body()
        for axis in reversed(node.axes):
            loops = (loop_over(axis, loops),)
        body += loops
        return total[0]


def _is_variable(value: Expr) -> bool:
    return isinstance(value, Read) and value.storage.memory == "register"


def _is_lane(node: Expr) -> bool:
    return isinstance(node, Read) and node.storage.memory == "span"


def _is_shuffle(node: Expr) -> bool:
    return isinstance(node, Apply) and node.op == SHUFFLE


def _name_for(node: Expr) -> str:
    return f"{node.storage.name}_" if isinstance(node, Read) else TEMPORARY
