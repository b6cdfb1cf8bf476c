"""Deep copies in which arrays keep their strides, alignment and overlap."""

import copy
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np

from fusejit.trace.overlap import twins

Value = TypeVar("Value")


def parts(value: Any) -> dict[str, Any] | None:
    """What a container or an object holds, by the text that reaches it. None for other values."""
    if isinstance(value, list | tuple):
        return {f"[{position}]": item for position, item in enumerate(value)}
    if isinstance(value, dict):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, type | FunctionType | ModuleType | np.ndarray):
        return None
    fields = getattr(value, "__dict__", None)
    return None if fields is None else {f".{name}": item for name, item in fields.items()}


def leaves(value: Any, path: str, seen: set[int]) -> Iterator[tuple[str, Any]]:
    """Every value inside `value`, with its path. A container stands for its type."""
    inside = parts(value)
    yield path, value if inside is None else type(value)
    if inside and id(value) not in seen:
        for step, item in inside.items():
            yield from leaves(item, path + step, seen | {id(value)})


def clone(value: Value) -> Value:
    arrays = [
        leaf
        for _, leaf in leaves(value, "", set())
        if type(leaf) is np.ndarray and leaf.size and not leaf.dtype.hasobject
    ]
    copies: dict[int, Any] = {}
    for array, twin in zip(arrays, twins(arrays), strict=True):
        twin[...] = array
        twin.flags.writeable = array.flags.writeable
        copies[id(array)] = twin
    return copy.deepcopy(value, copies)
