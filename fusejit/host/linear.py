"""Integers of a host program as sums of multiples of counters and of other variables."""

from __future__ import annotations

from collections import Counter
from collections.abc import Sequence

from fusejit.host.program import INT64, Loop, Move, Operand, Step, Variable, definitions_in, walk
from fusejit.immutable import immutable

# `a op b` is true just if `(a - b) * sign >= least`.
_ORDERS = {"greater_equal": (1, 0), "greater": (1, 1), "less_equal": (-1, 0), "less": (-1, 1)}


@immutable
class Linear:
    constant: int
    terms: tuple[tuple[Variable, int], ...] = ()

    def __add__(self, other: Linear | int) -> Linear:
        other = Linear(other) if isinstance(other, int) else other
        terms = Counter(dict(self.terms))
        terms.update(dict(other.terms))
        return Linear(
            self.constant + other.constant, tuple(pair for pair in terms.items() if pair[1])
        )

    def __mul__(self, factor: int) -> Linear:
        return Linear(
            self.constant * factor, tuple((v, k * factor) for v, k in self.terms if factor)
        )

    def __sub__(self, other: Linear | int) -> Linear:
        return self + other * -1

    def slope(self, variable: Variable) -> int:
        return dict(self.terms).get(variable, 0)

    @property
    def is_negative(self) -> bool:
        return not self.terms and self.constant < 0


class LinearForms:
    """Only sums and products that capture has bounded are followed, so none of them wraps."""

    def __init__(self, steps: Sequence[Step]) -> None:
        self._definitions = definitions_in(steps)
        # How many steps move something to each variable.
        self.moves = Counter(v for s in walk(steps) if isinstance(s, Move) for v in s.targets)
        self._forms: dict[Variable, Linear] = {}

    def of(self, operand: Operand) -> Linear:
        if not isinstance(operand, Variable):
            return Linear(int(operand.item()))
        if operand not in self._forms:
            self._forms[operand] = self._defined(operand) or Linear(0, ((operand, 1),))
        return self._forms[operand]

    def _defined(self, variable: Variable) -> Linear | None:
        step = self._definitions.get(variable)
        if step is None or variable.dtype != INT64 or not step.is_bounded:
            return None
        a, b = map(self.of, step.args)
        if step.op == "multiply":
            if a.terms and b.terms:
                return None
            return a * b.constant if a.terms else b * a.constant
        return a + b if step.op == "add" else a - b

    def margin(self, condition: Operand) -> Linear | None:
        """A form that is negative just if a comparison of integers is false."""
        step = self._definitions.get(condition) if isinstance(condition, Variable) else None
        if step is None or step.op not in _ORDERS or any(a.dtype != INT64 for a in step.args):
            return None
        sign, least = _ORDERS[step.op]
        a, b = map(self.of, step.args)
        return (a - b) * sign - least

    def least(self, form: Linear, loops: Sequence[Loop]) -> Linear:
        """Its least value over the trips of nested loops."""
        for loop in reversed(loops):
            slope = form.slope(loop.counter)
            form -= self.of(loop.counter) * slope
            if slope < 0:
                assert loop.count is not None
                form += (self._count(loop.count) - 1) * slope
        return form

    def _count(self, count: Operand) -> Linear:
        """In a loop that runs at all, a count of `maximum(n, 0)` is `n`."""
        step = self._definitions.get(count) if isinstance(count, Variable) else None
        is_clamped = (
            step is not None and step.op == "maximum" and self.of(step.args[1]) == Linear(0)
        )
        return self.of(step.args[0] if step and is_clamped else count)
