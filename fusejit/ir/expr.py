"""Scalar expressions of indices. They are interned, so a tree of them is a graph with sharing.

`Load` is in `program`, beside what it loads, and `Reduce` is in `reducer`.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from fusejit.immutable import immutable
from fusejit.ir.index import Conditions, Index
from fusejit.ir.index import DType as DType
from fusejit.ir.index import Expr as Expr
from fusejit.ir.interning import cached
from fusejit.ir.ranges import fails, holds

BOOL: DType = np.dtype(np.bool_)
INT64: DType = np.dtype(np.int64)


@immutable(eq=False)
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


@immutable(eq=False)
class Scalar(Expr):
    """A number given at launch: entry `slot` of the run's scalars."""

    name: str
    type: DType
    slot: int

    @property
    def dtype(self) -> DType:
        return self.type


@immutable(eq=False)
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


@immutable(eq=False)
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


@immutable(eq=False)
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


@immutable(eq=False)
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


def const(value: Any, dtype: DTypeLike) -> Const:
    number = np.array(value, dtype)
    return Const(number.tobytes(), number.dtype)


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
