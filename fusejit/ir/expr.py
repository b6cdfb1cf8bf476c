"""Scalar expressions of indices. They are interned, so a tree of them is a graph with sharing."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import DTypeLike

from fusejit.ir.index import Conditions, Index, Var
from fusejit.ir.interning import Interned, cached
from fusejit.ir.ranges import fails, holds

if TYPE_CHECKING:
    from fusejit.ir.program import Array, Stage
    from fusejit.ir.reducer import Reducer

DType = np.dtype[Any]

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)

_NO_VARIABLES: frozenset[Var] = frozenset()


class Expr(metaclass=Interned):
    """Base of all nodes. Fields are given by position, because they are the interning key."""

    variables: frozenset[Var]

    def __post_init__(self) -> None:
        # Found now, from the operands' own sets, so that a long chain needs no recursion.
        free = _NO_VARIABLES
        parts: tuple[Expr | Index, ...] = (*self.operands, *self.indices)
        for part in parts:
            if not part.variables <= free:
                free = free | part.variables if free else part.variables
        self.__dict__["variables"] = free.difference(self.bound) if self.bound else free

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

    @cached
    def children(self) -> tuple[Expr, ...]:
        """The operands, and the values that the indices look up."""
        looked_up = (lookup.value for index in self.indices for lookup in index.lookups)
        return (*self.operands, *looked_up)

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        """The same node on other operands and indices."""
        return self


@dataclass(frozen=True, eq=False, repr=False)
class Const(Expr):
    """Held as bytes, so that zeros of either sign differ and NaN equals itself."""

    data: bytes
    type: DType

    @property
    def dtype(self) -> DType:
        return self.type

    @property
    def value(self) -> Any:
        return np.frombuffer(self.data, self.type)[0]

    def __repr__(self) -> str:
        return str(self.value)


@dataclass(frozen=True, eq=False)
class Scalar(Expr):
    """A number given at launch: entry `slot` of the run's scalars."""

    name: str
    type: DType
    slot: int

    @property
    def dtype(self) -> DType:
        return self.type


@dataclass(frozen=True, eq=False)
class Position(Expr):
    """The value of an index as data."""

    index: Index

    @property
    def dtype(self) -> DType:
        return INT64

    @property
    def indices(self) -> tuple[Index, ...]:
        return (self.index,)

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return Position(*indices)


@dataclass(frozen=True, eq=False, repr=False)
class Load(Expr):
    """One element of an array, or of a component of a stage.

    It must be in bounds wherever the `Select`s above it choose it.
    """

    source: Array | Stage
    at: tuple[Index, ...]
    component: int

    @property
    def dtype(self) -> DType:
        return self.source.dtypes[self.component]

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.at

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return Load(self.source, indices, self.component)

    def __repr__(self) -> str:
        return f"{self.source.name or '_'}{list(self.at)}"


@dataclass(frozen=True, eq=False, repr=False)
class Apply(Expr):
    """An operation from the table in `scalars`. Arguments already have the types that it takes."""

    op: str
    args: tuple[Expr, ...]
    type: DType

    @property
    def dtype(self) -> DType:
        return self.type

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.args

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return Apply(self.op, operands, self.type)

    def __repr__(self) -> str:
        shown = (f"{arg.op}(...)" if isinstance(arg, Apply) else repr(arg) for arg in self.args)
        return f"{self.op}({', '.join(shown)})"


@dataclass(frozen=True, eq=False)
class Select(Expr):
    """A choice by position, as in padding. Only the chosen side's loads need be in bounds."""

    conditions: Conditions
    then: Expr
    otherwise: Expr

    @cached
    def dtype(self) -> DType:
        return self.otherwise.dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.then, self.otherwise)

    @property
    def indices(self) -> tuple[Index, ...]:
        return self.conditions

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return select(indices, *operands)


@dataclass(frozen=True, eq=False)
class Named(Expr):
    """`value`, which a kernel holds in a variable with the user's name for it."""

    name: str
    value: Expr

    @cached
    def dtype(self) -> DType:
        return self.value.dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return (self.value,)

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return Named(self.name, *operands)


@dataclass(frozen=True, eq=False)
class Reduce(Expr):
    """One component of an inlined reduction: a serial loop over `axes`."""

    reducer: Reducer
    axes: tuple[Var, ...]
    values: tuple[Expr, ...]
    component: int

    @property
    def dtype(self) -> DType:
        return self.values[self.component].dtype

    @property
    def operands(self) -> tuple[Expr, ...]:
        return self.values

    @property
    def bound(self) -> tuple[Var, ...]:
        return self.axes

    def rebuilt(self, operands: tuple[Expr, ...], indices: tuple[Index, ...]) -> Expr:
        return Reduce(self.reducer, self.axes, operands, self.component)


def const(value: Any, dtype: DTypeLike) -> Const:
    number = np.array(value, dtype)
    return Const(number.tobytes(), number.dtype)


def load(source: Array | Stage, at: Iterable[Index], component: int = 0) -> Load:
    return Load(source, tuple(at), component)


def result_at(source: Array | Stage, at: Iterable[Index]) -> Load:
    """The last component, which is the value of a stage as the recorder makes it."""
    return load(source, at, len(source.dtypes) - 1)


def cast(value: Expr, dtype: DTypeLike) -> Expr:
    return value if value.dtype == dtype else Apply("cast", (value,), np.dtype(dtype))


def where(mask: Expr, then: Expr, otherwise: Expr) -> Expr:
    """A choice by data. Both sides are evaluated."""
    return Apply("where", (mask, then, otherwise), then.dtype)


def select(conditions: Sequence[Index], then: Expr, otherwise: Expr) -> Expr:
    """A `Select` without the conditions that ranges decide."""
    undecided = tuple(dict.fromkeys(c for c in conditions if not holds(c)))
    if not undecided:
        return then
    if any(fails(condition) for condition in undecided):
        return otherwise
    return Select(undecided, then, otherwise)
