"""Builds the Python function that checks one recording's guards and replays it."""

import itertools
from collections.abc import Callable, Iterable
from functools import lru_cache
from types import CodeType
from typing import Any, Final

import numpy as np

from fusejit.frontend.replay.values import fingerprint, is_value

MISS: Final = object()
# A miss that turned on the arrays' values, and so came after some work.
LATE_MISS: Final = object()
# Longer replays take longer to compile than they are likely to save.
_MOST_LINES = 100_000
# The code of a shorter one is cached.
_MOST_KEPT_LINES = 1000

# Takes the function, its arguments and its keyword arguments. Returns the result, or a miss.
Replay = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class Source:
    """Straight-line code: `guards`, which look only at Python's objects, then `steps`.

    The first `checked` steps may still end in a miss, so they must change nothing that the caller
    can see. Objects, strings among them, enter the text only as the names of constants.
    """

    PARAMETERS = ("function", "args", "kwargs")

    def __init__(self) -> None:
        self.guards: list[str] = []
        self.steps: list[str] = []
        self.checked = 0
        # Why there will be no replay, once that is known.
        self.refusal: str | None = None
        self._constants: dict[str, object] = {"MISS": MISS, "LATE_MISS": LATE_MISS}
        self._names: dict[object, str] = {}
        self._numbers = itertools.count()

    def refuse(self, reason: str) -> str:
        """Give up. The result serves as any expression, so that callers can go on."""
        self.refusal = self.refusal or reason
        return "None"

    def constant(self, value: object) -> str:
        key = fingerprint(value) if is_value(value) else id(value)
        name = self._names.setdefault(key, f"c{len(self._names)}")
        self._constants.setdefault(name, value)
        return name

    def call(self, function: object, *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def fetch(self, expression: str, is_late: bool = False) -> str:
        """Evaluate where any exception means a miss. A late expression needs arrays' values."""
        name = f"v{next(self._numbers)}"
        self._check(f"{name} = {expression}", is_late)
        return name

    def require(self, condition: str, is_late: bool = False) -> None:
        self._check(f"if not ({condition}): return {'LATE_' * is_late}MISS", is_late)

    def make(self, expression: str) -> str:
        name = f"v{next(self._numbers)}"
        self.steps.append(f"{name} = {expression}")
        return name

    def equals(self, name: str, value: Any) -> str:
        """A test that the variable `name` holds a value which no program can tell from `value`."""
        expected = self.constant(value)
        same_type = f"type({name}) is {self.constant(type(value))}"
        # Equality misses the sign of a zero, any NaN, and the bounds of an empty range.
        is_odd = isinstance(value, float | np.floating) and (value == 0 or value != value)
        if is_odd or isinstance(value, complex | np.complexfloating | range):
            same_value = f"repr({name}) == {self.constant(repr(value))}"
        else:
            same_value = f"{name} == {expected}"
        return f"{name} is {expected} or {same_type} and {same_value}"

    def finish(self, result: str, context: str | None) -> Replay:
        """`context` is an expression for a context manager around the steps that are final."""
        checked, final = self.steps[: self.checked], self.steps[self.checked :]
        lines = _tried(self.guards, "MISS") + (_tried(checked, "LATE_MISS") if checked else [])
        lines += [f"with {context}:", *_indented(final)] if context and final else final
        lines = [f"def replay({', '.join(self.PARAMETERS)}):", *_indented(lines)]
        text = "\n".join([*lines, f"    return {result}"])
        namespace: dict[str, Any] = dict(self._constants)
        exec((_kept_code if len(lines) < _MOST_KEPT_LINES else _code)(text), namespace)
        replay: Replay = namespace.pop("replay")
        return replay

    def _check(self, line: str, is_late: bool) -> None:
        (self.steps if is_late else self.guards).append(line)
        if is_late:
            self.checked = len(self.steps)
        if len(self.guards) + len(self.steps) > _MOST_LINES:
            self.refuse("it depends on too many objects and numbers")


def _code(text: str) -> CodeType:
    return compile(text, "<fusejit replay>", "exec")


# Replays for other shapes have the same text, and other constants.
_kept_code = lru_cache(maxsize=64)(_code)


def as_tuple(items: Iterable[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"


def _indented(lines: list[str]) -> list[str]:
    return [f"    {line}" for step in lines for line in step.split("\n")]


def _tried(lines: list[str], miss: str) -> list[str]:
    return ["try:", *_indented(lines), "except Exception:", f"    return {miss}"]
