"""Writes down the primitives that were applied, as a schedule function that can be pasted."""

import keyword
from collections.abc import Hashable, Sequence


class Script:
    def __init__(self) -> None:
        self._lines: list[str] = []
        self._variables: dict[Hashable, str] = {}
        self._taken = {"s"}
        self._counts: dict[str, int] = {}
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

    def text(self) -> str:
        idle = set(self._optional_lines.values()) - self._used_lines
        lines = [line for number, line in enumerate(self._lines) if number not in idle]
        return "def schedule(s):\n" + "".join(f"    {line}\n" for line in lines or ["pass"])

    def _spell(self, value: object) -> str:
        if isinstance(value, dict):
            pairs = (f"{self._spell(key)}: {item!r}" for key, item in value.items())
            return "{" + ", ".join(pairs) + "}"
        if value in self._optional_lines:
            self._used_lines.add(self._optional_lines[value])
        return self._variables.get(value) or repr(value)

    def _declare(self, thing: Hashable, wish: str) -> str:
        stem = wish if wish.isidentifier() and not keyword.iskeyword(wish) else "stage"
        name = stem
        while name in self._taken:
            self._counts[stem] = self._counts.get(stem, 1) + 1
            name = f"{stem}{self._counts[stem]}"
        self._taken.add(name)
        self._variables[thing] = name
        return name
