"""Maps over the values inside nested tuples, lists and dicts of arguments and results."""

import itertools
from collections import OrderedDict, deque
from collections.abc import Callable, Collection, Container, Iterator
from typing import Any

import numpy as np

_SEQUENCES = (list, tuple, deque)
_NUMBERS = frozenset({bool, int, float, complex, np.int64, np.float64})
_ATOMS = _NUMBERS | {str, bytes, type(None)}
_CONTAINERS = (*_SEQUENCES, OrderedDict, dict, set, frozenset)
_LONG, _DEEPEST = 32, 4

# Going through so many items in Python, with hooks, takes some 20 ms.
MANY_ITEMS = 4096


def container_base(kind: type) -> Any:
    """The one of Python's containers that a class is or derives from, if any."""
    if not issubclass(kind, _CONTAINERS):
        return None
    return kind if kind in _CONTAINERS else next(b for b in _CONTAINERS if issubclass(kind, b))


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


def sampled_leaves(value: Any) -> Iterator[Any]:
    """For estimates: a long container is represented by its first item."""
    if not (issubclass(type(value), _SEQUENCES) or type(value) is dict):
        yield value
        return
    items = value.values() if type(value) is dict else value
    is_long = len(items) > _LONG and items_within(value) > MANY_ITEMS
    for item in itertools.islice(items, 1 if is_long else None):
        yield from sampled_leaves(item)


def items_within(value: Any) -> int:
    """About how many a container holds at all depths, if each is like the first beside it."""
    count = 1
    for _ in range(_DEEPEST):
        if (base := container_base(type(value))) is None:
            break
        count *= base.__len__(value)
        items = dict.values(value) if issubclass(base, dict) else base.__iter__(value)
        value = next(iter(items), None)
    return count


def objects_among(items: Collection[Any]) -> list[Any]:
    """Those that are not numbers, strings or plain tuples, and the same within those tuples."""
    found: list[Any] = []
    while kinds := set(map(type, items)) - _ATOMS:
        if others := kinds - {tuple}:
            found += [item for item in items if type(item) in others]
        if tuple not in kinds:
            break
        items = [*itertools.chain.from_iterable([item for item in items if type(item) is tuple])]
    return found


def is_bulk_of_atoms(items: Collection[Any], ignored: Container[int] = ()) -> bool:
    """Whether there are many, and no objects but those whose identities are `ignored`."""
    return len(items) > MANY_ITEMS and all(map(ignored.__contains__, map(id, objects_among(items))))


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
