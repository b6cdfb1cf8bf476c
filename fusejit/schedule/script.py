"""Writes down the primitives that were applied, as a schedule function that can be pasted."""

import keyword
import re
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any


class Script:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._variables: dict[Hashable, str] = {}
        self._wishes: list[tuple[Hashable, str]] = []
        self._optional_lines: dict[Hashable, int] = {}
        self._used_lines: set[int] = set()

    def __contains__(self, thing: Hashable) -> bool:
        return thing in self._variables

    def assign(
        self,
        things: Sequence[tuple[Hashable, str]],
        value: str,
        unpack: bool,
        if_used: bool = False,
    ) -> None:
        """Add a line that binds each thing to a new variable, named as near its wish as is free."""
        if if_used:
            self._optional_lines |= dict.fromkeys((thing for thing, _ in things), len(self._lines))
        targets = ", ".join(self._declare(thing, wish) for thing, wish in things)
        if unpack and len(things) == 1:
            targets = f"({targets},)"
        self._lines.append(f"{targets} = {value}")

    def add(self, line: str) -> None:
        self._lines.append(line)

    def call(self, receiver: Hashable, method: str, *args: object, **options: object) -> str:
        spelled = [self._spell(arg) for arg in args]
        spelled += [f"{name}={self._spell(value)}" for name, value in options.items()]
        return f"{self._spell(receiver)}.{method}({', '.join(spelled)})"

    def variable(self, thing: Hashable) -> str:
        return self._variables[thing]

    def text(self, better_names: Mapping[Any, str]) -> str:
        names = list(_distinct(better_names.get(thing, wish) for thing, wish in self._wishes))
        idle = set(self._optional_lines.values()) - self._used_lines
        lines = [line for number, line in enumerate(self._lines) if number not in idle]
        body = "".join(f"    {line}\n" for line in lines or ["pass"])
        return "def schedule(s):\n" + re.sub("\0(\\d+)\0", lambda m: names[int(m[1])], body)

    def _spell(self, value: object) -> str:
        if isinstance(value, dict):
            pairs = (f"{self._spell(key)}: {item!r}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        if value in self._optional_lines:
            self._used_lines.add(self._optional_lines[value])
        return self._variables.get(value) or repr(value)

    def _declare(self, thing: Hashable, wish: str) -> str:
        """A placeholder, since a loop's best name follows from what is done with it later."""
        self._variables[thing] = f"\0{len(self._wishes)}\0"
        self._wishes.append((thing, wish))
        return self._variables[thing]


def _distinct(wishes: Iterable[str]) -> Iterator[str]:
    taken, counts = {"s"}, dict[str, int]()
    for wish in wishes:
        name = stem = wish if wish.isidentifier() and not keyword.iskeyword(wish) else "stage"
        while name in taken:
            counts[stem] = counts.get(stem, 1) + 1
            name = f"{stem}{counts[stem]}"
        taken.add(name)
        yield name
