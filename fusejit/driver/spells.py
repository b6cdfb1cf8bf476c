"""Calls that go unwatched, because watching loops takes 0.1 ms and like calls compiled nothing."""

import math
from collections.abc import Hashable
from typing import Any

from fusejit.driver.size_classes import Sizer

# Each spell is so many times as long as the last, or more if nothing is near being compiled.
_GROWTH, _GROWTH_WHEN_FAR, _LONGEST = 2, 16, 31
_MOST_REMEMBERED = 256
_SIZED = frozenset({list, tuple, dict, range, str})


class Spell:
    """`left` more calls go straight to the plain function, and `length` will have by then."""

    left = length = 0

    def renew(self, is_near: bool) -> None:
        growth = _GROWTH if is_near else _GROWTH_WHEN_FAR
        self.left = self.length = min(growth * (self.length + 1) - 1, _LONGEST)


class Spells:
    """One for each kind of call. Any number may be a loop's end, so each counts by its size."""

    def __init__(self, fn: Any) -> None:
        self._size_class = Sizer(fn).size_class
        self._spells: dict[Hashable, Spell] = {}

    def of(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Spell:
        kind = self._size_class(args, kwargs), *map(_magnitude, (*args, *kwargs.values()))
        if (found := self._spells.get(kind)) is None:
            if len(self._spells) >= _MOST_REMEMBERED:
                self._spells = {}
            found = self._spells[kind] = Spell()
        return found


def _magnitude(value: Any) -> int:
    kind = type(value)
    if kind is int:
        return value.bit_length()  # type: ignore[no-any-return]
    if issubclass(kind, float):
        return math.frexp(value)[1]
    return len(value).bit_length() if kind in _SIZED else 0
