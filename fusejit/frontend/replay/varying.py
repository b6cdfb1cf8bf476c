"""Numbers that change from call to call, such as a time, a time step or a residual.

The function is given a `Followed` in the place of each. Arithmetic on one is noted as code for
the replay to run. Any other use is noted as a guard: a comparison must come out the same, and
anything else needs the same number.
"""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fusejit.frontend.replay.source import Source
from fusejit.frontend.replay.values import REAL_TYPES, is_value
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


class Ledger:
    """The numbers of one replay. Each expression is worked out once, however long a loop is."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self.fixed: set[str] = set()
        self._names: dict[str, str] = {}

    def note(self, result: Any, expression: str, is_late: bool) -> Any:
        """`result`, which the replay will get from `expression`, followed if it is a number."""
        source, name = self.source, self._names.get(expression)
        is_real = type(result) in REAL_TYPES
        if name is None:
            name = self._names[expression] = source.fetch(expression, is_late)
            # A type can depend on the operands' values: a negative number's square root is complex.
            has_type = f"type({name}) is {source.constant(type(result))}"
            source.require(has_type if is_real else source.equals(name, result), is_late)
        return Followed(result, name, self, is_late) if is_real else result


class Followed(Varying):
    """A number, and the variable that will hold its counterpart in a replay.

    One that `is_late` comes from an array's values.
    """

    __slots__ = ("is_late", "ledger", "name", "value")

    def __init__(self, value: Any, name: str, ledger: Ledger, is_late: bool = False) -> None:
        self.value, self.name, self.ledger, self.is_late = value, name, ledger, is_late

    @property
    def is_free(self) -> bool:
        """Whether a replay could still have another number."""
        return self.ledger.source.refusal is None and self.name not in self.ledger.fixed

    def fix(self) -> Any:
        if self.is_free:
            self.ledger.fixed.add(self.name)
            source = self.ledger.source
            source.require(source.equals(self.name, self.value), self.is_late)
        return self.value

    def cast(self, kind: type) -> Any:
        if issubclass(kind, np.integer):
            # NumPy raises for one that does not fit, even if no kernel comes to use it.
            follow(kind, self)
        return super().cast(kind)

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
        return getattr(ufunc, method)(*map(fixed, inputs), **options)


def follow(function: Callable[..., Any], *operands: Any) -> Any:
    """Call a pure function of numbers, and have the replay do the same if any is followed."""
    followed = [x for x in operands if type(x) is Followed and x.is_free]
    if not followed or not all(type(x) is Followed or is_value(x) for x in operands):
        return function(*map(fixed, operands))
    result = function(*(x.value if type(x) is Followed else x for x in operands))
    if not is_value(result):
        for number in followed:
            number.fix()
        return result
    ledger = followed[0].ledger
    names = (x.name if type(x) is Followed else ledger.source.constant(x) for x in operands)
    expression = ledger.source.call(function, *names)
    return ledger.note(result, expression, any(x.is_late for x in followed))


def fixed(value: Any) -> Any:
    return value.fix() if type(value) is Followed else value


def _is_concrete(value: object) -> bool:
    return type(value) in (Followed, np.ndarray, list, tuple) or is_value(value)


def _binary(function: Callable[..., Any], reflected: bool = False) -> Callable[..., Any]:
    def method(self: Followed, other: object) -> Any:
        if not _is_concrete(other):
            return NotImplemented
        return follow(function, other, self) if reflected else follow(function, self, other)

    return method


def _unary(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *operands: follow(function, *operands)


def _converting(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda self, *args: function(self.fix(), *args)


for _name in _ARITHMETIC + _BITWISE + _COMPARISONS:
    setattr(Followed, f"__{_name}__", _binary(getattr(operator, f"__{_name}__")))
for _name in _ARITHMETIC + _BITWISE:
    setattr(Followed, f"__r{_name}__", _binary(getattr(operator, f"__{_name}__"), reflected=True))
for _name in ("divmod", "rdivmod"):
    setattr(Followed, f"__{_name}__", _binary(divmod, reflected=_name[0] == "r"))
for _name, _function in _UNARY.items():
    setattr(Followed, f"__{_name}__", _unary(_function))
for _name, _function in _CONVERSIONS.items():
    setattr(Followed, f"__{_name}__", _converting(_function))
