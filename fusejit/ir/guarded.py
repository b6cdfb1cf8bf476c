"""Numbers that remember how they were computed, and what was asked of them.

Run a function on `Guarded` inputs, and each answer that steered it becomes a guard. On other inputs
that pass the guards it would take the same path, so its result follows from the arithmetic alone.
`Guarded` is no subclass of `int`, so that nothing can read its value without leaving a guard.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple


class _Step(NamedTuple):
    """Applies `function` to some slots. With no `target`, it is a guard that expects `result`."""

    function: Callable[..., Any]
    operands: tuple[int, ...]
    target: int | None
    result: Any = None


class _Slot(NamedTuple):
    number: int


class Template(NamedTuple):
    """A result for every input that passes the guards. `slots` start with the inputs' places."""

    slots: tuple[Any, ...]
    steps: tuple[tuple[Any, ...], ...]
    result: Any

    def result_for(self, inputs: Sequence[int]) -> Any:
        """None if a guard fails."""
        slots = [*inputs, *self.slots[len(inputs) :]]
        for function, operands, target, expected in self.steps:
            value = function(*[slots[operand] for operand in operands])
            if target is not None:
                slots[target] = value
            elif value != expected:
                return None
        return _replaced(self.result, _Slot, lambda slot: slots[slot.number])


class Derivation:
    """The arithmetic and guards of one run of a function on `inputs`."""

    def __init__(self, inputs: Sequence[int]) -> None:
        self.is_open = True
        self._slots: list[Any] = list(inputs)
        self._steps: list[_Step] = []
        self._known: dict[object, Any] = {}
        self.inputs: list[Any] = [Guarded(value, self, slot) for slot, value in enumerate(inputs)]

    def compute(self, function: Callable[..., Any], *operands: Any) -> Any:
        if not self.is_open:
            return function(*map(_pinned, operands))
        key = (function, tuple([self._slot_of(operand) for operand in operands]))
        if (found := self._known.get(key)) is None:
            value = function(*[self._slots[slot] for slot in key[1]])
            if function in _QUESTIONS:
                found = value
                self._steps.append(_Step(*key, None, value))
            else:
                found = Guarded(value, self, len(self._slots))
                self._steps.append(_Step(*key, found.slot))
                self._slots.append(value)
            self._known[key] = found
        return found

    def _slot_of(self, operand: Any) -> int:
        if type(operand) is Guarded and operand.derivation is self:
            return operand.slot
        constant = _pinned(operand)
        key = repr(constant) if type(constant) is float else constant
        slot: int = self._known.setdefault(key, len(self._slots))
        if slot == len(self._slots):
            self._slots.append(constant)
        return slot

    def close(self, result: Any) -> Template:
        """`result` is made of tuples, among whose items may be this derivation's numbers."""
        needed = set()

        def place(number: Guarded) -> _Slot:
            needed.add(slot := self._slot_of(number))
            return _Slot(slot)

        result = _replaced(result, Guarded, place)
        steps = []
        for step in reversed(self._steps):
            if step.target is None or step.target in needed:
                needed.update(step.operands)
                steps.append(tuple(step))
        template = Template(tuple(self._slots), tuple(reversed(steps)), result)
        self.is_open, self._slots, self._steps, self._known, self.inputs = False, [], [], {}, []
        return template


def _replaced(value: Any, kind: type, replace: Callable[[Any], Any]) -> Any:
    if type(value) is kind:
        return replace(value)
    if not isinstance(value, tuple):
        return value
    items = [item if type(item) is int else _replaced(item, kind, replace) for item in value]
    return tuple.__new__(type(value), items)


def hint(number: Any) -> Any:
    """Its value with no guard, for a choice that has no bearing on the result."""
    return number.value if type(number) is Guarded else number


def _pinned(number: Any) -> Any:
    """A plain number, which later inputs will have to give too."""
    if type(number) is not Guarded:
        return number
    if number.derivation.is_open:
        return number.derivation.compute(operator.pos, number)
    return number.value


_COMPARISONS = (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne)
_QUESTIONS = {*_COMPARISONS, operator.truth, operator.pos}


def _unary(function: Any) -> Callable[..., Any]:
    return lambda self, *options: self.derivation.compute(function, self, *options)


def _binary(function: Callable[..., Any], neutral: int | None = None, swap: bool = False) -> Any:
    def method(self: Guarded, other: Any) -> Any:
        if type(other) is int:
            if other == neutral:
                return self
        elif not isinstance(other, Guarded | int | float):
            return NotImplemented
        is_later = type(other) is Guarded and not self.derivation.is_open
        compute = (other if is_later else self).derivation.compute
        return compute(function, other, self) if swap else compute(function, self, other)

    return method


def _on_plain(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *options: function(_pinned(self), *options)


class Guarded:
    """An `int` or a `float`. Once its derivation is closed, it gives plain results."""

    __slots__ = ("derivation", "slot", "value")

    def __init__(self, value: float, derivation: Derivation, slot: int) -> None:
        self.value, self.derivation, self.slot = value, derivation, slot

    __add__ = __radd__ = _binary(operator.add, neutral=0)
    __mul__ = __rmul__ = _binary(operator.mul, neutral=1)
    __sub__, __rsub__ = _binary(operator.sub, neutral=0), _binary(operator.sub, swap=True)
    __truediv__, __rtruediv__ = _binary(operator.truediv), _binary(operator.truediv, swap=True)
    __floordiv__, __rfloordiv__ = _binary(operator.floordiv), _binary(operator.floordiv, swap=True)
    __mod__, __rmod__ = _binary(operator.mod), _binary(operator.mod, swap=True)
    __pow__, __rpow__ = _binary(operator.pow), _binary(operator.pow, swap=True)
    __lshift__, __rlshift__ = _binary(operator.lshift), _binary(operator.lshift, swap=True)
    __rshift__, __rrshift__ = _binary(operator.rshift), _binary(operator.rshift, swap=True)
    __and__ = __rand__ = _binary(operator.and_)
    __or__ = __ror__ = _binary(operator.or_)
    __xor__ = __rxor__ = _binary(operator.xor)
    __lt__, __le__, __gt__, __ge__, __eq__, __ne__ = map(_binary, _COMPARISONS)
    __neg__, __abs__, __bool__ = map(_unary, (operator.neg, abs, operator.truth))
    __ceil__, __floor__, __round__ = map(_unary, (math.ceil, math.floor, round))
    bit_length = _unary(int.bit_length)
    __index__, __int__, __float__ = map(_on_plain, (operator.index, int, float))
    __hash__, __repr__, __format__ = map(_on_plain, (hash, repr, format))

    def __divmod__(self, other: Any) -> tuple[Any, Any]:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> tuple[Any, Any]:
        return other // self, other % self
