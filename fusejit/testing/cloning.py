"""Deep copies in which arrays keep their strides, alignment and overlap."""

import copy
import ctypes
from collections import deque
from collections.abc import Iterator, Mapping
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fusejit.frontend.code.packages import is_library
from fusejit.frontend.tape.overlap import twins
from fusejit.interop.containers import entries, slots_of

Value = TypeVar("Value")


def parts(value: Any) -> dict[str, Any] | None:
    """What a container or an object holds, by the text that reaches it. None for other values."""
    if isinstance(value, list | tuple | deque):
        return {f"[{position}]": item for position, item in enumerate(value)}
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, np.ma.MaskedArray):
        mask = np.ma.getmaskarray(value)
        return {".mask": mask, ".compressed()": np.asarray(value)[~mask]}
    if isinstance(value, type | FunctionType | ModuleType | np.ndarray | np.generic):
        return None
    if hasattr(value, "__array__") and is_library(type(value).__module__):
        array = np.asarray(value)
        if not array.dtype.hasobject:
            return {".__array__()": array}
    kind: type = type(value)
    if not (hasattr(value, "__dict__") or slots_of(kind)):
        return None
    fields = [*entries(value, None), *getattr(value, "__dict__", {}).items()]
    return {f".{name}": item for name, item in fields}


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
        # The gaps between elements are copied too, since `as_strided` can read them.
        low, high = byte_bounds(array)
        ctypes.memmove(byte_bounds(twin)[0], low, high - low)
        twin.flags.writeable = array.flags.writeable
        copies[id(array)] = twin
    return copy.deepcopy(value, copies)
