"""Operations that consult a table: a binary search, and a polynomial."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusejit.frontend.tape.forms import Shape
from fusejit.frontend.tape.operations import At, Definition, Operation, Reader
from fusejit.immutable import immutable
from fusejit.ir.expr import BOOL, INT64, Apply, DType, Expr, Position, cast, const, where
from fusejit.ir.index import Lookup, as_index

# A table this short is compared entry by entry, which vectorises.
LONGEST_COUNTED = 16


@immutable(eq=False)
class Search(Operation):
    """`np.searchsorted` in `dtype`, for a table that is sorted, not empty, and has no NaN.

    The operands are the table, the keys, and for each key a place that is at most `span` too low.
    """

    side: str
    dtype: DType
    span: int

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        table, keys, starts = operands
        key, (length,) = cast(keys.at(at), self.dtype), table.shape

        def step(start: Expr, entry: Expr, count: int) -> Expr:
            # Asked this way round, a NaN key goes to the end.
            test = "less_equal" if self.side == "left" else "less"
            stays = Apply(test, (key, cast(entry, self.dtype)), BOOL)
            return where(stays, start, _plus(start, count))

        position = starts.broadcast(at, shape)
        if length <= LONGEST_COUNTED:
            for entry in range(length):
                position = step(position, table.at((as_index(entry),)), 1)
            return Definition((position,))
        remaining = self.span
        while remaining:
            # A probe past the end finds the last entry again.
            half = (remaining + 1) // 2
            probe = Lookup(_plus(position, half - 1), as_index(length)).index
            position, remaining = step(position, table.at((probe,)), half), remaining - half
        return Definition((Apply("minimum", (position, Position(as_index(length))), INT64),))

    def evaluate(self, out: Any, *operands: Any) -> None:
        table, keys = (operand.astype(self.dtype, copy=False) for operand in operands[:2])
        out[...] = table.searchsorted(keys, self.side)


def _plus(value: Expr, count: int) -> Expr:
    return Apply("add", (value, const(count, INT64)), INT64) if count else value


@immutable(eq=False)
class Polynomial(Operation):
    """Horner's rule in the operand's dtype. The constant term comes first."""

    coefficients: tuple[float, ...]

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        x = operands[0].at(at)
        total: Expr = const(self.coefficients[-1], x.dtype)
        for coefficient in self.coefficients[-2::-1]:
            product = Apply("multiply", (total, x), x.dtype)
            total = Apply("add", (product, const(coefficient, x.dtype)), x.dtype)
        return Definition((total,))

    def evaluate(self, out: Any, *operands: Any) -> None:
        x = operands[0].copy() if np.may_share_memory(out, operands[0]) else operands[0]
        *others, out[...] = np.array(self.coefficients, out.dtype)
        for coefficient in reversed(others):
            out *= x
            out += coefficient
