"""Maps over the values inside nested tuples, lists and dicts of arguments and results."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

_SEQUENCES = (list, tuple, deque)
_NUMBERS = frozenset({bool, int, float, complex, np.int64, np.float64})
_LONG = 32


def leaves(value: Any) -> Iterator[Any]:
    """The values inside. A long list of numbers is represented by its first."""
    if issubclass(type(value), _SEQUENCES):
        for item in [value[0]] if is_numbers(value) else value:
            yield from leaves(item)
    elif type(value) is dict:
        for item in value.values():
            yield from leaves(item)
    else:
        yield value


def map_leaves(value: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy with its leaves replaced. A container in which nothing changes is not copied."""
    if issubclass(type(value), _SEQUENCES):
        if is_numbers(value):
            return value
        items = [map_leaves(item, replace) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return retupled(value, items) if isinstance(value, tuple) else items
    if type(value) is dict:
        pairs = {key: map_leaves(item, replace) for key, item in value.items()}
        return value if all(pairs[key] is value[key] for key in value) else pairs
    return replace(value)


def is_numbers(items: Any) -> bool:
    """Whether a container is long and holds only numbers, so that it need not be gone through."""
    return (
        len(items) > _LONG and not isinstance(items, dict) and _NUMBERS.issuperset(map(type, items))
    )


def retupled(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    """A tuple of `original`'s type, such as a named tuple."""
    rebuilt = tuple.__new__(type(original), items)
    if hasattr(original, "__dict__"):
        vars(rebuilt).update(vars(original))
    return rebuilt
