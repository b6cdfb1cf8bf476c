"""Maps over the values inside nested tuples, lists and dicts of arguments and results."""

from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

_SEQUENCES = (list, tuple, deque)


def leaves(value: Any) -> Iterator[Any]:
    if issubclass(type(value), _SEQUENCES):
        for item in value:
            yield from leaves(item)
    elif type(value) is dict:
        for item in value.values():
            yield from leaves(item)
    else:
        yield value


def map_leaves(value: Any, replace: Callable[[Any], Any]) -> Any:
    """A copy with its leaves replaced. A container in which nothing changes is not copied."""
    if issubclass(type(value), _SEQUENCES):
        items = [map_leaves(item, replace) for item in value]
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return retupled(value, items) if isinstance(value, tuple) else items
    if type(value) is dict:
        pairs = {key: map_leaves(item, replace) for key, item in value.items()}
        return value if all(pairs[key] is value[key] for key in value) else pairs
    return replace(value)


def retupled(original: tuple[Any, ...], items: list[Any]) -> tuple[Any, ...]:
    """A tuple of `original`'s type, such as a named tuple."""
    rebuilt = tuple.__new__(type(original), items)
    if hasattr(original, "__dict__"):
        vars(rebuilt).update(vars(original))
    return rebuilt
