"""Integer index expressions: interned polynomials over atoms that know their range.

`+`, `-` and `*` are defined here. Division, modulo, minimum and maximum need ranges to
simplify, so they are built by the functions in `simplify`, never by their constructors.
"""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import field
from operator import attrgetter
from typing import Any

import numpy as np

from fusejit.immutable import immutable
from fusejit.ir.interning import Interned, cached, remembered

DType = np.dtype[Any]

new_serial = itertools.count().__next__
_OPERANDS, _ORDER = attrgetter("operands"), attrgetter("order")


class Atom:
    """A factor that polynomial arithmetic cannot look into."""

    @property
    def operands(self) -> tuple[Index, ...]:
        return ()

    @cached
    def order(self) -> tuple[Any, ...]:
        """Sorts terms the same way in every process, so that equal kernels have equal source."""
        return (2, type(self).__name__, *(operand.order for operand in self.operands))

    @property
    def index(self) -> Index:
        return Index((((self,), 1),), 0)


@immutable(eq=False)
class Var(Atom):
    """A coordinate or loop counter in `range(start, stop)`. Each instance is a new variable."""

    name: str
    stop: Index
    start: Index = field(default_factory=lambda: ZERO)
    serial: int = field(default_factory=new_serial)

    @cached
    def order(self) -> tuple[Any, ...]:
        return (0, self.serial)

    def __repr__(self) -> str:
        return self.name


@immutable(eq=False)
class Size(Atom):
    """A positive extent, stride or offset that reaches kernels as a parameter.

    `value` is exact for the program at hand, so using it is always sound. Each use can make
    the source depend on it, though, and costs a compile when it changes. It may be `Guarded`: then
    comparing it narrows the shapes that share the plan, and hashing or converting it leaves one.
    """

    name: str
    value: int
    serial: int = field(default_factory=new_serial)

    @cached
    def order(self) -> tuple[Any, ...]:
        return (1, self.serial)

    def __repr__(self) -> str:
        return self.name


@immutable(eq=False)
class Binary(Atom, metaclass=Interned):
    left: Index
    right: Index

    @property
    def operands(self) -> tuple[Index, ...]:
        return (self.left, self.right)

    def __repr__(self) -> str:
        return f"{type(self).__name__.lower()}({self.left}, {self.right})"


class Div(Binary):
    """Floor division by a positive divisor."""


class Mod(Binary):
    """The non-negative remainder by a positive divisor."""


class Min(Binary):
    """The lesser operand."""


class Max(Binary):
    """The greater operand."""


class Xor(Binary):
    """Bitwise exclusive or of non-negative operands."""


_NO_VARIABLES: frozenset[Var] = frozenset()


class Expr(metaclass=Interned):
    """Base of the scalar expressions in `expr`, which hold indices and may be held by one.

    Fields are given by position, because they are the interning key.
    """

    variables: frozenset[Var]
    # The operands, and the values that the indices look up.
    children: tuple[Expr, ...]

    def __post_init__(self) -> None:
        # Found now, from the operands' own sets, so that a long chain needs no recursion.
        free, children = _NO_VARIABLES, self.operands
        for operand in children:
            if not operand.variables <= free:
                free = free | operand.variables if free else operand.variables
        for index in self.indices:
            if not index.variables <= free:
                free = free | index.variables if free else index.variables
            if index.lookups:
                children += tuple(lookup.value for lookup in index.lookups)
        fields = self.__dict__
        fields["variables"] = free.difference(self.bound) if self.bound else free
        fields["children"] = children

    @property
    def dtype(self) -> DType:
        raise NotImplementedError

    @property
    def operands(self) -> tuple[Expr, ...]:
        return ()

    @property
    def indices(self) -> tuple[Index, ...]:
        return ()

    @property
    def bound(self) -> tuple[Var, ...]:
        """The variables that this node runs over itself."""
        return ()

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        """The same node on other operands and indices."""
        return self


@immutable(eq=False)
class Lookup(Atom, metaclass=Interned):
    """An integer read from data, clamped to `range(stop)` so that it is safe to index with."""

    value: Expr
    stop: Index

    @cached
    def order(self) -> tuple[Any, ...]:
        return (3, new_serial())

    def __repr__(self) -> str:
        return f"lookup({self.value})"


Monomial = tuple[Atom, ...]


@immutable(eq=False)
class Index(metaclass=Interned):
    """`constant` plus a sum of coefficients times products of atoms."""

    terms: tuple[tuple[Monomial, int], ...]
    constant: int

    @remembered
    def __add__(self, other: IndexLike) -> Index:
        if isinstance(other, int):
            return Index(self.terms, self.constant + other)
        other = as_index(other)
        if not (self.terms and other.terms):
            return Index(self.terms or other.terms, self.constant + other.constant)
        return polynomial(self.terms + other.terms, self.constant + other.constant)

    __radd__ = __add__

    def __neg__(self) -> Index:
        return self * -1

    @remembered
    def __sub__(self, other: IndexLike) -> Index:
        return self + (-other if isinstance(other, int) else -as_index(other))

    def __rsub__(self, other: IndexLike) -> Index:
        return -self + other

    @remembered
    def __mul__(self, other: IndexLike) -> Index:
        if isinstance(other, int):
            scaled = tuple((monomial, k * other) for monomial, k in self.terms) if other else ()
            return Index(scaled, self.constant * other)
        other = as_index(other)
        if not other.terms:
            return self * other.constant
        if not self.terms:
            return other * self.constant
        products = [
            (tuple(sorted(a + b, key=_ORDER)), j * k)
            for a, j in (*self.terms, ((), self.constant))
            for b, k in (*other.terms, ((), other.constant))
            if a or b
        ]
        return polynomial(products, self.constant * other.constant)

    __rmul__ = __mul__

    @property
    def is_constant(self) -> bool:
        return not self.terms

    @property
    def atom(self) -> Atom | None:
        """The atom, if this expression is nothing else."""
        match self.terms:
            case (((atom,), 1),) if self.constant == 0:
                return atom
        return None

    @cached
    def factors(self) -> tuple[Atom, ...]:
        """The distinct atoms at the top level."""
        return tuple({atom: None for monomial, _ in self.terms for atom in monomial})

    @cached
    def atoms(self) -> tuple[Atom, ...]:
        """The distinct atoms at any depth, operands first. Does not look into data."""
        is_nested = any(map(_OPERANDS, self.factors))
        return tuple(dict.fromkeys(_nested_atoms(self))) if is_nested else self.factors

    @cached
    def lookups(self) -> tuple[Lookup, ...]:
        return tuple([atom for atom in self.atoms if type(atom) is Lookup])

    @cached
    def variables(self) -> frozenset[Var]:
        """Every variable that the value depends on, also through data."""
        found = frozenset([atom for atom in self.atoms if type(atom) is Var])
        for lookup in self.lookups:
            found |= lookup.value.variables
        return found

    @cached
    def order(self) -> tuple[Any, ...]:
        return (tuple((_term_order(term), term[1]) for term in self.terms), self.constant)

    @cached
    def memo(self) -> dict[Any, Any]:
        """Bounds already found for this expression. They die with it."""
        return {}

    def separate(self, atom: Atom) -> tuple[Index, Index]:
        """`(a, b)` such that this is `a * atom + b`, with no top-level `atom` in `b`."""
        inside, outside = [], []
        for monomial, k in self.terms:
            if atom in monomial:
                at = monomial.index(atom)
                inside.append((monomial[:at] + monomial[at + 1 :], k))
            else:
                outside.append((monomial, k))
        return polynomial(inside), Index(tuple(outside), self.constant)

    def slope(self, var: Var) -> Index | None:
        """The change for each step of `var`, or None if it is not the same at every step."""
        slope, rest = self.separate(var)
        return None if var in slope.variables or var in rest.variables else slope

    def __repr__(self) -> str:
        parts = [
            " * ".join(map(str, monomial if k == 1 else (k, *monomial)))
            for monomial, k in self.terms
        ]
        if self.constant or not parts:
            parts.append(str(self.constant))
        return " + ".join(parts).replace("+ -1 * ", "- ").replace("+ -", "- ")


IndexLike = Index | Atom | int

# A condition is an index that holds where it is at least zero. A tuple of them is their "and".
Conditions = tuple[Index, ...]

ZERO: Index = Index((), 0)
ONE: Index = Index((), 1)


def as_index(value: IndexLike) -> Index:
    if isinstance(value, Index):
        return value
    return value.index if isinstance(value, Atom) else Index((), int(value))


def polynomial(terms: Iterable[tuple[Monomial, int]], constant: int = 0) -> Index:
    """The sum of `terms` in normal form. An empty monomial counts as 1."""
    sums: dict[Monomial, int] = {}
    for monomial, k in terms:
        sums[monomial] = sums.get(monomial, 0) + k
    constant += sums.pop((), 0)
    kept = [term for term in sums.items() if term[1]]
    if len(kept) > 1:
        kept.sort(key=_term_order)
    return Index(tuple(kept), constant)


def product(factors: Iterable[IndexLike]) -> Index:
    result = ONE
    for factor in factors:
        result = result * factor
    return result


def dot(indices: Iterable[IndexLike], strides: Iterable[IndexLike]) -> Index:
    return sum((as_index(i) * stride for i, stride in zip(indices, strides, strict=True)), ZERO)


def indices(variables: Iterable[Var]) -> tuple[Index, ...]:
    return tuple([var.index for var in variables])


def row_major_strides(shape: Iterable[IndexLike]) -> tuple[Index, ...]:
    extents = tuple(shape)
    return tuple(product(extents[axis + 1 :]) for axis in range(len(extents)))


def dense_strides(shape: Sequence[IndexLike], order: Sequence[int]) -> tuple[Index, ...]:
    """`order` lists the axes from the slowest to the fastest."""
    strides = dict(zip(order, row_major_strides(shape[axis] for axis in order), strict=True))
    return tuple(strides[axis] for axis in range(len(shape)))


def within(index: IndexLike, start: IndexLike, stop: IndexLike) -> Conditions:
    """The conditions for `start <= index < stop`."""
    return (as_index(index) - start, as_index(stop) - index - 1)


def _term_order(term: tuple[Monomial, int]) -> tuple[Any, ...]:
    return tuple(map(_ORDER, term[0]))


def _nested_atoms(index: Index) -> Iterator[Atom]:
    for atom in index.factors:
        for operand in atom.operands:
            yield from operand.atoms
        yield atom
