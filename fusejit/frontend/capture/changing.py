"""What NumPy's handlers are given for a number of the region's."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fusejit.frontend.capture.arithmetic import apply, sample
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.integers import fixed, hint, is_fixable
from fusejit.frontend.capture.values import NUMBERS, Drift, Invariant, Value
from fusejit.frontend.tape.ops import Varying


def _arithmetic(function: Any, is_reflected: bool = False) -> Callable[[Changing, Any], Any]:
    """A handler may work on a float, as `np.gradient` doubles its spacing."""

    def method(own: Changing, other: Any) -> Any:
        is_number = isinstance(other, Changing) or type(other) in NUMBERS
        if not (is_number and isinstance(own.value, float | np.floating)):
            return NotImplemented
        operands = own.number, other.number if isinstance(other, Changing) else other
        return Changing(own._c, apply(own._c, function, *operands[:: -1 if is_reflected else 1]))

    return method


class Changing(Varying):
    """A number that kernels are given at each launch."""

    ndim, shape, size = 0, (), 1

    def __init__(self, c: Capture, number: Value) -> None:
        self._c, self.number, self.name = c, number, str(id(self))
        self.value = hint(number) if isinstance(number, Invariant) else sample(number)

    @property
    def is_fixable(self) -> bool:
        return is_fixable(self.number, Drift.STABLE)

    def fix(self) -> Any:
        return fixed(self._c, self.number)

    def __index__(self) -> int:
        return operator.index(self.fix())

    def __float__(self) -> float:
        return float(self.fix())

    def __bool__(self) -> bool:
        return bool(self.fix())

    def __eq__(self, other: object) -> bool:
        return bool(self.fix() == other)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fix(), dtype)

    __hash__ = object.__hash__
    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)
