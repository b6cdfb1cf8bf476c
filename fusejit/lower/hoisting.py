"""Hoisting: the part of an address that a loop does not change is computed before the loop."""

import dataclasses
from collections import Counter
from collections.abc import Callable
from functools import partial

from fusejit.ir.expr import Expr
from fusejit.ir.index import Binary, Index, Monomial, Var
from fusejit.ir.rewrite import rewrite
from fusejit.ir.simplify import substitute
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    Read,
    Statement,
    Store,
    expressions,
    free_variable,
    map_bodies,
    map_store,
    statements,
)


def hoist_addresses(body: Body) -> Body:
    hoister = _Hoister()
    return hoister.without_repeats(hoister.body(body), {}, {})


def _part(index: Index, wanted: Callable[[frozenset[Var]], bool]) -> Index:
    """The terms that have variables, all of them wanted, and that do not look up data."""

    def keeps(monomial: Monomial) -> bool:
        term = Index(((monomial, 1),), 0)
        return bool(term.variables) and not term.lookups and wanted(term.variables)

    return Index(tuple(term for term in index.terms if keeps(term[0])), 0)


def _map_reads(store: Store, change: Callable[[Expr], Expr]) -> Store:
    """Most of a long kernel is arithmetic on registers, which has no address to change."""
    if not any(root.variables for root in store.targets + store.values):
        return store
    return map_store(store, lambda roots: rewrite(roots, change, skip=lambda e: not e.variables))


class _Hoister:
    def __init__(self) -> None:
        self.offsets: set[Var] = set()

    def body(self, body: Body) -> Body:
        result: list[Statement] = []
        for statement in body:
            nested = map_bodies(statement, self.body)
            if isinstance(nested, For) and nested.mode != "unroll":
                result += self._from_loop(nested)
            else:
                result.append(nested)
        return tuple(result)

    def without_repeats(self, body: Body, names: dict[Index, Var], same: dict[Var, Index]) -> Body:
        """Drop each offset whose value already has a name, and use that name."""
        names, same, result = dict(names), dict(same), list[Statement]()

        def renamed(index: Index, name: str = "") -> Index:
            return substitute(index, same)

        for statement in body:
            if isinstance(statement, Let | For):
                # A prologue and its loop give one variable different values.
                names = {i: var for i, var in names.items() if statement.var not in i.variables}
            if isinstance(statement, Let) and statement.var in self.offsets:
                value = renamed(statement.value)
                first = value.atom if isinstance(value.atom, Var) else names.get(value)
                if first is None:
                    names[value] = statement.var
                    result.append(Let(statement.var, value))
                else:
                    same[statement.var] = first.index
            elif isinstance(statement, Store) and same:
                result += self._map_addresses((statement,), renamed)
            else:
                result.append(
                    map_bodies(statement, partial(self.without_repeats, names=names, same=same))
                )
        return tuple(result)

    def _from_loop(self, loop: For) -> Body:
        before: list[Statement] = []
        varying = {loop.var}
        inside = []
        for statement in loop.body:
            if (
                isinstance(statement, Let)
                and statement.var in self.offsets
                and statement.value.variables.isdisjoint(varying)
            ):
                before.append(statement)
            else:
                varying.update(s.var for s in statements((statement,)) if isinstance(s, Let | For))
                inside.append(statement)
        named: dict[Index, Var] = {}

        # The taps of a stencil differ only in their constants.
        parts: dict[object, Index] = {}

        def hoist(index: Index, name: str) -> Index:
            if index.terms not in parts:
                parts[index.terms] = _part(index, varying.isdisjoint)
            invariant = parts[index.terms]
            if not invariant.terms or _is_variable(invariant):
                return index
            if invariant not in named:
                named[invariant] = self._offset(name)
                before.append(Let(named[invariant], invariant))
            return index - invariant + named[invariant]

        body = self._map_addresses(tuple(inside), hoist)
        return (*before, dataclasses.replace(loop, body=body))

    def _offset(self, name: str) -> Var:
        var = free_variable(name)
        self.offsets.add(var)
        return var

    def _map_addresses(self, body: Body, change: Callable[[Index, str], Index]) -> Body:
        """Apply `change` to the addresses and offsets in `body`, but not in loops inside it."""

        def on_expr(node: Expr) -> Expr:
            if not isinstance(node, Read) or node.address.is_constant:
                return node
            return Read(node.storage, change(node.address, f"{node.storage.name}_row"), ())

        def on_statement(statement: Statement) -> Statement:
            match statement:
                case Let(var, value) if var in self.offsets:
                    return Let(var, change(value, var.name))
                case Store():
                    return _map_reads(statement, on_expr)
                case If():
                    return map_bodies(statement, lambda inner: tuple(map(on_statement, inner)))
            return statement

        return tuple(map(on_statement, body))


def name_common_offsets(body: Body) -> Body:
    """Name the variable part of an address once, where neighbouring stores repeat it."""
    body = _name_repeats(body, "at", lambda address: [_part(address, bool)], 2)
    # The taps of a filter's border read one reflected or wrapped column of many rows.
    body = _name_repeats(body, "column", _bent_terms, 3)
    return tuple(map_bodies(statement, name_common_offsets) for statement in body)


def _bent_terms(address: Index) -> list[Index]:
    atoms = (m[0] for m, k in _part(address, bool).terms if k == 1 and len(m) == 1)
    return [atom.index for atom in atoms if isinstance(atom, Binary)]


def _name_repeats(
    body: Body, role: str, parts_of: Callable[[Index], list[Index]], least: int
) -> Body:
    """Name the parts that at least so many addresses have, in the stores of `body` itself."""
    stores = tuple(statement for statement in body if isinstance(statement, Store))
    reads = [n for n in expressions(stores) if isinstance(n, Read) and n.storage.memory != "span"]
    parts: dict[Expr, list[Index]] = {node: parts_of(node.address) for node in reads}
    counts = Counter(part for found in parts.values() for part in found)
    repeated = {p for p, n in counts.items() if n >= least and p.terms and not _is_variable(p)}
    if not repeated:
        return body
    named: dict[Index, Var] = {}
    result: list[Statement] = []

    def shorten(node: Expr) -> Expr:
        for part in filter(repeated.__contains__, parts.get(node, ())):
            assert isinstance(node, Read)
            if part not in named:
                named[part] = free_variable(f"{node.storage.name}_{role}")
                result.append(Let(named[part], part))
            node = Read(node.storage, node.address - part + named[part], ())
        return node

    for statement in body:
        shortened = _map_reads(statement, shorten) if isinstance(statement, Store) else statement
        result.append(shortened)
    return tuple(result)


def _is_variable(index: Index) -> bool:
    return isinstance(index.atom, Var)
