"""A `for` loop's place in a sequence, which compiled code can take over and hand back."""

from __future__ import annotations

import itertools
import math
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

# The names of the functions that `described` knows.
DESCRIBED = ("zip", "enumerate", "reversed", "ndindex", "product")
# Those of Python's own iterators.
ITERATOR_MODULES = ("builtins", "itertools", "_collections", "collections")


class Zipped(NamedTuple):
    """`zip(*parts)`, or `enumerate(parts[0], first)` unless `first` is None."""

    parts: tuple[Any, ...]
    first: int | None = None


class Turned(NamedTuple):
    """`reversed(items)`, of a list that then had this `length`. Its items may change meanwhile."""

    items: list[Any]
    length: int


class Product(NamedTuple):
    """`itertools.product(*parts)`, or `np.ndindex` of the lengths of ranges."""

    parts: tuple[Any, ...]


class Metered(NamedTuple):
    """A sequence, and an iterator over the same items that moves a progress bar."""

    source: Any
    bar: Iterator[Any]


class Cursor:
    """Gives the items of a sequence from `position` on. It has no `source` for an iterator.

    A progress `bar` follows it: compiled code only tells it of the trips from time to time.
    """

    __slots__ = ("_iterator", "bar", "position", "source")

    def __init__(self, iterable: Any, position: int = 0) -> None:
        self.position = position
        iterable, self.bar = _unmetered(iterable)
        self.source = iterable if _is_sequence(iterable) else None
        self._iterator = None if self.source is not None else _from(iterable, position)

    def remaining(self) -> int | None:
        if self.source is None:
            return None
        count = _length(self.source) - self.position
        if count <= 0 and self.bar:
            next(self.bar, None)
        return count

    def move_to(self, position: int) -> None:
        if self.bar:
            deque(itertools.islice(self.bar, position - self.position), maxlen=0)
        self.position = position

    def take(self, count: int | None) -> Iterator[Any]:
        """So many items, or all that an iterator has, at Python's own speed."""
        if self._iterator is not None:
            # A `for` calls an iterator's own `__iter__`. One of the user's may start it again.
            is_builtin = type(self._iterator).__module__ in (*ITERATOR_MODULES, "_io")
            return self._iterator if is_builtin else map(next, itertools.repeat(self._iterator))
        assert count is not None
        self.position += count
        return itertools.islice(self.bar or _from(self.source, self.position - count), count)

    def next(self, default: Any) -> Any:
        if self._iterator is not None:
            return next(self._iterator, default)
        if self.position >= _length(self.source):
            return default
        self.move_to(self.position + 1)
        return _item(self.source, self.position - 1)


def described(function: Any, *args: Any, **options: Any) -> Any:
    """`function(*args)`, as a sequence if it only pairs, turns or combines sequences.

    The result must go straight to a `for` loop or to another of these calls.
    """
    sources = [behind_bar(arg) for arg in args]
    found = _described(function, tuple(sources), options) if args else None
    is_metered = any(source is not arg for source, arg in zip(sources, args, strict=True))
    if found is not None and not is_metered:
        return found
    result = function(*map(_iterable, args), **options)
    return Metered(found, result) if type(found) is Zipped else result


def _described(function: Any, args: tuple[Any, ...], options: dict[str, Any]) -> Any:
    if function is np.ndindex and not options:
        shape = args[0] if len(args) == 1 and type(args[0]) is tuple else args
        is_plain = all(type(extent) is int and extent >= 0 for extent in shape)
        return Product(tuple(map(range, shape))) if shape and is_plain else None
    if not all(map(_is_sequence, args[:1] if function is enumerate else args)):
        return None
    if function is zip and (not options or _are_strictly_zipped(args, options)):
        return Zipped(args)
    if function is enumerate and len(args) + len(options) <= 2 and options.keys() <= {"start"}:
        first = args[1] if len(args) == 2 else options.get("start", 0)
        return Zipped(args[:1], first) if type(first) is int else None
    if function is itertools.product and not options:
        return Product(args) if all(type(arg) in (range, tuple) for arg in args) else None
    is_fixed = len(args) == 1 and type(args[0]) in (range, tuple, np.ndarray)
    return args[0][::-1] if function is reversed and is_fixed and not options else None


def behind_bar(value: Any) -> Any:
    """The sequence that one of tqdm's bars goes through, or else the value."""
    kind = type(value)
    if kind is Metered:
        return value.source
    is_bar = kind.__module__.startswith("tqdm.") and not kind.__module__.startswith("tqdm.contrib")
    items = getattr(value, "iterable", None) if is_bar else None
    return items if type(items) in (range, tuple, np.ndarray) and _is_sequence(items) else value


def _unmetered(value: Any) -> tuple[Any, Iterator[Any] | None]:
    source = behind_bar(value)
    return source, None if source is value else iter(_iterable(value))


def _iterable(value: Any) -> Any:
    if type(value) is Metered:
        return value.bar
    return _from(value, 0) if type(value) in (Zipped, Product) else value


def _are_strictly_zipped(parts: tuple[Any, ...], options: dict[str, Any]) -> bool:
    return options.keys() == {"strict"} and len(set(map(_length, parts))) == 1


def _is_sequence(value: Any) -> bool:
    kind = type(value)
    if kind is range:
        return bool(max(abs(value.start), abs(value.stop)) < 1 << 62)
    if kind is Zipped or kind is Product:
        return all(map(_is_sequence, value.parts))
    return kind in (list, tuple, str, bytes) or (kind is np.ndarray and value.ndim > 0)


def _length(source: Any) -> int:
    if type(source) is Product:
        return math.prod(map(len, source.parts))
    return min(map(_length, source.parts)) if type(source) is Zipped else len(source)


def _item(source: Any, position: int) -> Any:
    if type(source) is Product:
        found: list[Any] = []
        for part in reversed(source.parts):
            position, at = divmod(position, len(part))
            found.insert(0, part[at])
        return tuple(found)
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
    if type(source) is Product:
        iterator = _product_from(source, position)
    elif type(source) is Turned:
        iterator, place = reversed(source.items), source.length - 1 - position
        iterator.__setstate__(place if place < len(source.items) else -1)
    else:
        iterator = iter(source)
        if position and hasattr(iterator, "__setstate__"):
            iterator.__setstate__(position)
        elif position:
            iterator = itertools.islice(iterator, position, None)
    found: Iterator[Any] = iterator
    return found


def _product_from(source: Product, position: int) -> Iterator[Any]:
    first, *others = source.parts
    skipped, position = divmod(position, math.prod(map(len, others)) or 1)
    return itertools.islice(itertools.product(first[skipped:], *others), position, None)
