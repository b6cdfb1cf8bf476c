"""Code that runs before a loop, and tests whether a faster copy of it may be used."""

from __future__ import annotations

import numpy as np

from fusejit.host.linear import Linear
from fusejit.host.program import (
    BOOL,
    INT64,
    Compute,
    DType,
    Loop,
    Operand,
    Step,
    Variable,
    assigned,
    definitions_in,
    walk,
)

_LARGEST = 1 << 52


class Prelude:
    """`holds` is true after `steps` if all that has been required is."""

    def __init__(self, loop: Loop | None = None) -> None:
        self.steps: list[Step] = []
        self.holds: Operand = np.True_
        inside = [loop] if loop else []
        self._inside = {variable for step in walk(inside) for variable in assigned(step)}
        self._definitions = definitions_in(inside)
        self._known: dict[object, Variable] = {}
        self._required: set[Operand] = set()
        self._hoisted: dict[Variable, Operand | None] = {}

    def of(self, op: str, *args: Operand, dtype: DType = INT64) -> Operand:
        key = op, dtype, *(a if isinstance(a, Variable) else (a.dtype, a.tobytes()) for a in args)
        if key not in self._known:
            self._known[key] = Variable(dtype)
            self.steps.append(Compute(self._known[key], op, args))
        return self._known[key]

    def at_most(self, a: Operand, b: Operand) -> Operand:
        return self.of("less_equal", a, b, dtype=BOOL)

    def both(self, a: Operand, b: Operand) -> Operand:
        return self.of("logical_and", a, b, dtype=BOOL)

    def either(self, a: Operand, b: Operand) -> Operand:
        return self.of("logical_or", a, b, dtype=BOOL)

    def require(self, condition: Operand) -> None:
        if condition not in self._required:
            self._required.add(condition)
            self.holds = self.both(self.holds, condition)

    def before_loop(self, operand: Operand) -> Operand | None:
        """The value, if it is the same on every trip. No operation traps, so any can be moved."""
        if not isinstance(operand, Variable) or operand not in self._inside:
            return operand
        if operand not in self._hoisted:
            step = self._definitions.get(operand)
            args = [self.before_loop(arg) for arg in step.args] if step else [None]
            known = [arg for arg in args if arg is not None]
            is_known = step is not None and len(known) == len(args)
            self._hoisted[operand] = (
                self.of(step.op, *known, dtype=operand.dtype) if step and is_known else None
            )
        return self._hoisted[operand]

    def value(self, form: Linear) -> Operand | None:
        """`before_loop` for a form. Its terms are required to be too small for it to wrap."""
        terms = [(self.before_loop(variable), factor) for variable, factor in form.terms]
        if abs(form.constant) > _LARGEST or any(v is None or abs(k) > _LARGEST for v, k in terms):
            return None
        total: Operand = np.int64(form.constant)
        for variable, factor in terms:
            assert variable is not None
            most = np.int64(_LARGEST // abs(factor))
            self.require(self.both(self.at_most(-most, variable), self.at_most(variable, most)))
            total = self.of("advance", total, variable, np.int64(factor))
        return total
