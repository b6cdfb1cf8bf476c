"""A `for` loop's place in a sequence, which compiled code can take over and hand back."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np


class Zipped(NamedTuple):
    """`zip(*parts)`, or `enumerate(parts[0], first)` unless `first` is None."""

    parts: tuple[Any, ...]
    first: int | None = None


class Turned(NamedTuple):
    """`reversed(items)`, of a list that then had this `length`. Its items may change meanwhile."""

    items: list[Any]
    length: int


class Cursor:
    """Gives the items of a sequence from `position` on. It has no `source` for an iterator."""

    __slots__ = ("_iterator", "position", "source")

    def __init__(self, iterable: Any, position: int = 0) -> None:
        self.position = position
        self.source = iterable if _is_sequence(iterable) else None
        self._iterator = None if self.source is not None else _from(iterable, position)

    def remaining(self) -> int | None:
        return None if self.source is None else _length(self.source) - self.position

    def rest(self) -> Iterator[Any]:
        """The remaining items at Python's own speed, after which the cursor is spent."""
        if self._iterator is None:
            return _from(self.source, self.position)
        # A `for` would call the iterator's own `__iter__`, which may start it again.
        return map(next, itertools.repeat(self._iterator))

    def next(self, default: Any) -> Any:
        if self._iterator is not None:
            return next(self._iterator, default)
        if self.position >= _length(self.source):
            return default
        self.position += 1
        return _item(self.source, self.position - 1)


def described(function: Any, *args: Any, **options: Any) -> Any:
    """`function(*args)`, as a sequence if it is a builtin that only pairs or turns sequences.

    The result must go straight to a `for` loop or to another of these calls.
    """
    if args and all(map(_is_sequence, args[:1] if function is enumerate else args)):
        if function is zip and (not options or _are_strictly_zipped(args, options)):
            return Zipped(args)
        if function is enumerate and len(args) + len(options) <= 2 and options.keys() <= {"start"}:
            first = args[1] if len(args) == 2 else options.get("start", 0)
            if type(first) is int:
                return Zipped(args[:1], first)
        is_fixed = len(args) == 1 and type(args[0]) in (range, tuple, np.ndarray)
        if function is reversed and is_fixed and not options:
            return args[0][::-1]
    return function(*(_from(a, 0) if type(a) is Zipped else a for a in args), **options)


def _are_strictly_zipped(parts: tuple[Any, ...], options: dict[str, Any]) -> bool:
    return options.keys() == {"strict"} and len(set(map(_length, parts))) == 1


def _is_sequence(value: Any) -> bool:
    kind = type(value)
    if kind is range:
        return bool(max(abs(value.start), abs(value.stop)) < 1 << 62)
    if kind is Zipped:
        return all(map(_is_sequence, value.parts))
    return kind in (list, tuple) or (kind is np.ndarray and value.ndim > 0)


def _length(source: Any) -> int:
    return min(map(_length, source.parts)) if type(source) is Zipped else len(source)


def _item(source: Any, position: int) -> Any:
    if type(source) is not Zipped:
        return source[position]
    items = tuple([_item(part, position) for part in source.parts])
    return items if source.first is None else (source.first + position, items[0])


def _from(source: Any, position: int) -> Iterator[Any]:
    if type(source) is Zipped:
        parts = [_from(part, position) for part in source.parts]
        if source.first is None:
            return zip(*parts, strict=False)
        return enumerate(parts[0], source.first + position)
    iterator: Any
    if type(source) is Turned:
        iterator, place = reversed(source.items), source.length - 1 - position
        iterator.__setstate__(place if place < len(source.items) else -1)
    else:
        iterator = iter(source)
        if position:
            iterator.__setstate__(position)
    found: Iterator[Any] = iterator
    return found
