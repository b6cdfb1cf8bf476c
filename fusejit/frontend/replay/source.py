"""Builds the Python function that checks one recording's guards and replays it."""

import itertools
from collections.abc import Callable
from typing import Any, Final

from fusejit.frontend.replay.purity import fingerprint, is_value

MISS: Final = object()

# Takes the function, its arguments and its keyword arguments. Returns the result, or `MISS`.
Replay = Callable[[Any, tuple[Any, ...], dict[str, Any]], Any]


class NotReplayable(Exception):
    """The run did something that a replay could not do again."""


class Source:
    """Straight-line code: `guards`, which change nothing, then `actions`.

    Objects, strings among them, enter the text only as the names of constants.
    """

    PARAMETERS = ("function", "args", "kwargs")

    def __init__(self) -> None:
        self.guards: list[str] = []
        self.actions: list[str] = []
        self._constants: dict[str, object] = {"MISS": MISS}
        self._names: dict[object, str] = {}
        self._numbers = itertools.count()

    def constant(self, value: object) -> str:
        key = fingerprint(value) if is_value(value) else id(value)
        name = self._names.setdefault(key, f"c{len(self._names)}")
        self._constants.setdefault(name, value)
        return name

    def call(self, function: object, *arguments: str) -> str:
        return f"{self.constant(function)}({', '.join(arguments)})"

    def fetch(self, expression: str) -> str:
        """Evaluate among the guards, where any exception means a miss."""
        return self._assign(self.guards, expression)

    def make(self, expression: str) -> str:
        return self._assign(self.actions, expression)

    def require(self, condition: str) -> None:
        self.guards.append(f"if not ({condition}): return MISS")

    def finish(self, result: str) -> Replay:
        lines = [
            f"def replay({', '.join(self.PARAMETERS)}):",
            "    try:",
            *(f"        {line}" for line in self.guards),
            "    except Exception:",
            "        return MISS",
            *(f"    {line}" for line in self.actions),
            f"    return {result}",
        ]
        namespace: dict[str, Any] = dict(self._constants)
        exec(compile("\n".join(lines), "<fusejit replay>", "exec"), namespace)
        replay: Replay = namespace.pop("replay")
        return replay

    def _assign(self, lines: list[str], expression: str) -> str:
        name = f"v{next(self._numbers)}"
        lines.append(f"{name} = {expression}")
        return name


def as_tuple(items: list[str]) -> str:
    return f"({''.join(f'{item}, ' for item in items)})"
