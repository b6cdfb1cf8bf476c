"""Index expressions and tests as syntax, and the integer width that they need."""

import ast
import math
from collections.abc import Callable
from functools import reduce

from fusejit.emit.nodes import call, name, number
from fusejit.ir.expr import Expr
from fusejit.ir.index import (
    ONE,
    ZERO,
    Atom,
    Binary,
    Conditions,
    Div,
    Index,
    Lookup,
    Max,
    Min,
    Mod,
    Monomial,
    Size,
    Var,
    polynomial,
    within,
)
from fusejit.ir.ranges import UNBOUNDED, holds, lower, span
from fusejit.lower.definitions import Definitions
from fusejit.lower.pinning import OPAQUE_ZERO

_SMALL = 1 << 16


class IndexWriter:
    """`largest` bounds every value, partial sums too, in all that was written so far.

    Only a GPU has narrow indices, so it is found only if `measures` is true.
    """

    def __init__(
        self,
        name_of: Callable[[Var | Size], str],
        value: Callable[[Expr], ast.expr],
        measures: bool,
    ):
        self._name_of, self._value, self._measures = name_of, value, measures
        self._definitions = Definitions()
        self._magnitudes: dict[Var, int] = {}
        self.largest = 0

    def define(self, var: Var, value: Index) -> None:
        self._definitions.add(var, value)
        self._magnitudes[var] = self._magnitude(value)

    def start_loop(self, var: Var) -> None:
        """A variable that was defined elsewhere in the kernel may count a loop here."""
        self._definitions.remove(var)
        self._magnitudes.pop(var, None)

    def index(self, index: Index) -> ast.expr:
        self.largest = max(self.largest, self._magnitude(index))
        return self._sum(index)

    def test(self, conditions: Conditions) -> ast.expr:
        tests = [self._comparison(condition) for condition in conditions]
        return tests[0] if len(tests) == 1 else ast.BoolOp(ast.And(), tests)

    def _comparison(self, condition: Index) -> ast.expr:
        """`condition >= 0`, with the variables on the left."""
        condition = _without_quotient(condition)
        varying = polynomial(term for term in condition.terms if _varies(term[0]))
        fixed = condition - varying
        if any(k > 0 for _, k in varying.terms):
            return ast.Compare(self.index(varying), [ast.GtE()], [self.index(-fixed)])
        if fixed is ZERO and self._is_non_negative(-varying):
            return ast.Compare(self.index(-varying), [ast.Eq()], [number(0)])
        return ast.Compare(self.index(-varying), [ast.Lt()], [self.index(fixed + 1)])

    def _sum(self, index: Index) -> ast.expr:
        if isinstance(atom := index.atom, Var | Size):
            return self._atom(atom)
        # Terms that differ only in sizes are written as one product, `i * (n - 2)`.
        groups: dict[Monomial, list[tuple[Monomial, int]]] = {}
        for monomial, k in index.terms:
            varying = tuple(filter(_atom_varies, monomial))
            sizes = tuple(atom for atom in monomial if atom not in varying)
            groups.setdefault(varying or monomial, []).append((sizes if varying else (), k))
        products = [(atoms, polynomial(terms)) for atoms, terms in groups.items()]
        if len(products) > 1:
            products.sort(key=_significance)
        parts = [self._product(atoms, factor) for atoms, factor in products]
        if index.constant or not parts:
            parts.append((index.constant >= 0, number(abs(index.constant))))
        first = next((part for part in parts if part[0]), parts[0])
        parts.remove(first)
        total = first[1] if first[0] else ast.UnaryOp(ast.USub(), first[1])
        for positive, node in parts:
            total = ast.BinOp(total, ast.Add() if positive else ast.Sub(), node)
        return total

    def _product(self, atoms: Monomial, factor: Index) -> tuple[bool, ast.expr]:
        """Whether the term is added, and its magnitude."""
        positive = (factor.terms[0][1] if factor.terms else factor.constant) > 0
        factor = factor if positive else -factor
        nodes = [self._atom(atom) for atom in atoms]
        if factor is not ONE:
            nodes.insert(0 if factor.is_constant else len(nodes), self._sum(factor))
        node = reduce(lambda a, b: ast.BinOp(a, ast.Mult(), b), nodes)
        return positive, node

    def _atom(self, atom: Atom) -> ast.expr:
        match atom:
            case Var() if atom is OPAQUE_ZERO:
                return call(atom.name)
            case Var() | Size():
                return name(self._name_of(atom))
            case Lookup(value, stop):
                return call("clamp_index", self._value(value), self.index(stop))
            case Min(left, right) | Max(left, right):
                return call(type(atom).__name__.lower(), self.index(left), self.index(right))
            case Div(left, right) if self._is_non_negative(left):
                return ast.BinOp(self.index(left), ast.FloorDiv(), self.index(right))
            case Div(left, right):
                return call("floor_div", self.index(left), self.index(right))
            case Mod(left, right):
                return self._modulo(left, right)
        assert isinstance(atom, Binary)
        return ast.BinOp(self.index(atom.left), ast.BitXor(), self.index(atom.right))

    def _modulo(self, left: Index, right: Index) -> ast.expr:
        least = self._least(left)
        # Exact sizes would make the source depend on them, so they only spare a `floor_mod`.
        near = all(holds(bound, exact=least < 0) for bound in within(left, -right, right * 2))
        if near and not right.is_constant:
            return call("wrap", self.index(left), self.index(right))
        if right.is_constant and -_SMALL < least < 0:
            left, least = left + right * -(least // right.constant), 0
        if least >= 0:
            return ast.BinOp(self.index(left), ast.Mod(), self.index(right))
        return call("floor_mod", self.index(left), self.index(right))

    def _least(self, index: Index) -> int:
        """A bound that holds outside guards too, since indices are also computed there."""
        expanded = self._definitions.expand(index)
        # Exact sizes leave guards on the plan, so they are asked only if nothing else is known.
        least = lower(expanded)
        return least if least > -_SMALL else lower(expanded, exact=True)

    def _is_non_negative(self, index: Index) -> bool:
        return self._least(index) >= 0

    def _magnitude(self, index: Index) -> int:
        if not self._measures:
            return 0
        total = abs(index.constant)
        for monomial, k in index.terms:
            total += abs(k) * math.prod(map(self._atom_magnitude, monomial))
        return total

    def _atom_magnitude(self, atom: Atom) -> int:
        match atom:
            case Var() if atom in self._magnitudes:
                return max(1, self._magnitudes[atom])
            case Size(_, value):
                return max(1, value)
            case Div(left, right):
                return self._magnitude(left) // max(1, span(right, exact=True)[0]) + 1
            case Mod(_, right):
                return self._magnitude(right)
            case Binary(left, right):
                return self._magnitude(left) + self._magnitude(right)
        return max(1, *map(abs, span(atom.index, exact=True)))


def _without_quotient(condition: Index) -> Index:
    """`n // d + r >= 0` is `n + d * r >= 0`, which spares a count of tiles its division."""
    for atom in condition.factors:
        if isinstance(atom, Div) and atom.right.is_constant and not _atom_varies(atom):
            slope, rest = condition.separate(atom)
            if slope is ONE:
                return _without_quotient(atom.left + rest * atom.right)
    return condition


def _significance(term: tuple[Monomial, Index]) -> tuple[int, ...]:
    """Sorts hoisted offsets first, then longer strides before shorter ones, then sizes."""
    atoms, factor = term
    is_offset = factor is ONE and span(atoms[0].index)[0] == -UNBOUNDED
    degree = max((len(monomial) for monomial, _ in factor.terms), default=0)
    return not _varies(atoms), not is_offset, -degree, -abs(factor.constant)


def _varies(monomial: Monomial) -> bool:
    return any(map(_atom_varies, monomial))


def _atom_varies(atom: Atom) -> bool:
    if isinstance(atom, Var | Size):
        return isinstance(atom, Var)
    return bool(atom.index.variables or atom.index.lookups)
