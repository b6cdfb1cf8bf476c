"""One way to read and write the places where objects keep other objects."""

from __future__ import annotations

import itertools
from collections import deque
from collections.abc import Iterable, Iterator
from functools import lru_cache
from types import CellType, FunctionType, MemberDescriptorType
from typing import Any

import numpy as np

# Of a longer list or dict, only this many entries at each end are looked at on every call.
ENDS = 64


def entries(
    container: Any, keys: Iterable[Any] | None, whole: bool = False
) -> list[tuple[Any, Any]]:
    """The keys and values of a container. `keys` picks among a namespace's."""
    if isinstance(container, dict):
        if keys is None:
            keys = _ends(dict.keys(container), len(container), whole)
        return [(key, dict.__getitem__(container, key)) for key in keys if key in container]
    if isinstance(container, list | deque):
        return [(at, container[at]) for at in _ends(range(len(container)), len(container), whole)]
    if isinstance(container, np.ndarray):
        places = _ends(range(container.size), container.size, whole)
        return [(at, container.flat[at]) for at in places]
    if isinstance(container, CellType):
        try:
            return [(None, container.cell_contents)]
        except ValueError:
            return []
    if isinstance(container, type):
        return list(vars(container).items())
    if isinstance(container, FunctionType):
        return [("__defaults__", container.__defaults__)]
    return list(_slot_entries(container))


def put(container: Any, key: Any, value: Any) -> None:
    """Store a value without running any of the container's own code."""
    if isinstance(container, dict):
        dict.__setitem__(container, key, value)
    elif isinstance(container, list):
        list.__setitem__(container, key, value)
    elif isinstance(container, deque):
        deque.__setitem__(container, key, value)
    elif isinstance(container, np.ndarray):
        container.flat[key] = value
    elif isinstance(container, CellType):
        container.cell_contents = value
    elif isinstance(container, type):
        type.__setattr__(container, key, value)
    else:
        object.__setattr__(container, key, value)


@lru_cache(maxsize=1024)
def slots_of(kind: type) -> tuple[MemberDescriptorType, ...]:
    return tuple(
        member
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for member in vars(base).values()
        if isinstance(member, MemberDescriptorType)
    )


def _slot_entries(instance: Any) -> Iterator[tuple[str, Any]]:
    kind: type = type(instance)
    for member in slots_of(kind):
        try:
            yield member.__name__, member.__get__(instance)
        except AttributeError:
            continue


def _ends(keys: Any, count: int, whole: bool) -> list[Any]:
    if whole or count <= 2 * ENDS:
        return list(keys)
    return [*itertools.islice(keys, ENDS), *itertools.islice(reversed(keys), ENDS)]
