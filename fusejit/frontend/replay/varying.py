"""Numbers that change from call to call, such as a time or a time step.

A dry run calls the function with a `Followed` in the place of each. Arithmetic on one is noted
as code for the replay to run. Any other use is noted as a guard: a comparison must come out the
same, and anything else needs the same number.
"""

from __future__ import annotations

import math
import operator
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from fusejit.frontend.replay.guards import equals
from fusejit.frontend.replay.purity import REAL_TYPES, is_value
from fusejit.frontend.replay.source import NotReplayable, Source
from fusejit.frontend.tape.ops import Varying

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "lshift", "rshift")
_BITWISE = ("and", "or", "xor")
_COMPARISONS = ("lt", "le", "eq", "ne", "ge", "gt")
_UNARY: dict[str, Callable[..., Any]] = {
    "neg": operator.neg,
    "pos": operator.pos,
    "invert": operator.invert,
    "abs": abs,
    "round": round,
    "floor": math.floor,
    "ceil": math.ceil,
    "trunc": math.trunc,
}
_CONVERSIONS: dict[str, Callable[..., Any]] = {
    "index": operator.index,
    "int": int,
    "float": float,
    "complex": complex,
    "hash": hash,
    "str": str,
    "repr": repr,
    "format": format,
}


class Followed(Varying):
    """A number, and the variable of `source` that will hold its counterpart in a replay.

    `ledger` has the result of each expression so far. A loop that works out the same number at
    every step thus gets one object, which the recorder takes as one scalar and not as a table.
    """

    def __init__(self, value: Any, name: str, source: Source, ledger: dict[str, Any]) -> None:
        self.value, self.name, self.source, self.ledger = value, name, source, ledger
        self.thread = threading.get_ident()
        self._is_fixed = False

    def fix(self) -> Any:
        if not self._is_fixed:
            self._is_fixed = True
            self.source.require(equals(self.source, self.name, self.value))
        return self.value

    def cast(self, kind: type) -> Any:
        if issubclass(kind, np.integer):
            # NumPy raises for one that does not fit, even if no kernel comes to use it.
            follow(kind, self)
        return super().cast(kind)

    def name_in(self, source: Source) -> str:
        if source is not self.source:
            raise NotReplayable("the call met a number that another thread was following")
        return self.name

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.value)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        if name in ("dtype", "shape", "ndim", "size"):
            return getattr(self.value, name)
        return getattr(self.fix(), name)

    def __bool__(self) -> bool:
        return bool(follow(bool, self))

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fix(), dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if not all(map(_is_concrete, inputs + options.get("out", ()))):
            return NotImplemented
        if method == "__call__" and not options:
            return follow(ufunc, *inputs)
        return getattr(ufunc, method)(*map(_fixed, inputs), **options)


def follow(function: Callable[..., Any], *operands: Any) -> Any:
    """Call a pure function of numbers, and have the replay do the same if any is followed."""
    # Another thread may meet one in a shared object, and must get plain numbers from it.
    followed = [x for x in operands if type(x) is Followed and x.thread == threading.get_ident()]
    if not followed or len(followed) + sum(map(is_value, operands)) < len(operands):
        return function(*map(_fixed, operands))
    source, ledger = followed[0].source, followed[0].ledger
    result = function(*(x.value if type(x) is Followed else x for x in operands))
    names = (x.name if type(x) is Followed else source.constant(x) for x in operands)
    if not is_value(result):
        return function(*map(_fixed, operands))
    expression = source.call(function, *names)
    if expression not in ledger:
        ledger[expression] = _note(result, source.fetch(expression), followed[0])
    return ledger[expression]


def _note(result: Any, name: str, operand: Followed) -> Any:
    source = operand.source
    if type(result) not in REAL_TYPES:
        source.require(equals(source, name, result))
        return result
    # A type can depend on the operands' values: a negative number's square root is complex.
    source.require(f"type({name}) is {source.constant(type(result))}")
    return Followed(result, name, source, operand.ledger)


def following(function: Callable[..., Any]) -> Callable[..., Any]:
    """A stand-in for a function of `math`, which would otherwise fix its arguments."""

    def stand_in(*operands: Any, **options: Any) -> Any:
        return function(*operands, **options) if options else follow(function, *operands)

    return stand_in


def _fixed(value: Any) -> Any:
    return value.fix() if type(value) is Followed else value


def _is_concrete(value: object) -> bool:
    return type(value) in (Followed, np.ndarray, list, tuple) or is_value(value)


def _binary(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Followed, other: object) -> Any:
        if not _is_concrete(other):
            return NotImplemented
        return follow(function, other, self) if reflected else follow(function, self, other)

    return method


def _converting(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self.fix(), *args)


for _name in _ARITHMETIC + _BITWISE + _COMPARISONS:
    setattr(Followed, f"__{_name}__", _binary(getattr(operator, f"__{_name}__")))
for _name in _ARITHMETIC + _BITWISE:
    setattr(Followed, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), reflected=True))
for _name, _function in _UNARY.items():
    setattr(Followed, f"__{_name}__", following(_function))
for _name, _function in _CONVERSIONS.items():
    setattr(Followed, f"__{_name}__", _converting(_function))
