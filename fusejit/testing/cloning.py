"""Deep copies in which arrays keep their strides, alignment and overlap."""

import copy
import ctypes
from collections.abc import Iterator
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds
from numpy.typing import NDArray

from fusejit.ir.program import VECTOR_BYTES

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
    for group in _overlapping(arrays):
        copies |= {id(array): twin for array, twin in zip(group, _together(group), strict=True)}
    return copy.deepcopy(value, copies)


def _overlapping(arrays: list[NDArray[Any]]) -> list[list[NDArray[Any]]]:
    groups: list[list[NDArray[Any]]] = []
    end = 0
    for array in sorted(arrays, key=byte_bounds):
        low, high = byte_bounds(array)
        if low >= end:
            groups.append([])
        groups[-1].append(array)
        end = max(end, high)
    return groups


def _together(group: list[NDArray[Any]]) -> Iterator[NDArray[Any]]:
    """Views like those of `group`, of one copy of the bytes that they span."""
    low, high = byte_bounds(group[0])[0], max(byte_bounds(array)[1] for array in group)
    memory = np.zeros(high - low + VECTOR_BYTES, np.uint8)
    start = (low - memory.ctypes.data) % VECTOR_BYTES
    ctypes.memmove(memory.ctypes.data + start, low, high - low)
    for array in group:
        offset = start + array.ctypes.data - low
        twin: NDArray[Any] = np.ndarray(array.shape, array.dtype, memory, offset, array.strides)
        twin.flags.writeable = array.flags.writeable
        yield twin
