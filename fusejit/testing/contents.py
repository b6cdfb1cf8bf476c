"""Finds the values inside containers and objects, each under a path such as `args[0].u`."""

from array import ArrayType
from collections import deque
from collections.abc import Iterator, Mapping, Set, ValuesView
from types import FunctionType, ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.code.packages import is_library
from fusejit.interop.containers import entries, slots_of


def leaves(
    value: Any, path: str = "", enclosing: frozenset[int] = frozenset()
) -> Iterator[tuple[str, Any]]:
    """Every value inside `value`, with its path. A container stands for its type."""
    inside = _contents(value)
    yield path, value if inside is None else type(value)
    if inside and id(value) not in enclosing:
        for step, item in inside.items():
            yield from leaves(item, path + step, enclosing | {id(value)})


def has_equality(value: Any) -> bool:
    """Whether `==` can find a copy equal to its original. Bound methods go by identity."""
    kind: Any = type(value)
    return isinstance(value, type) or not (kind.__eq__ is object.__eq__ or callable(value))


def _contents(value: Any) -> dict[str, Any] | None:
    """What a container or an object holds, by the text that reaches it. None for other values."""
    if isinstance(value, list | tuple | deque | ArrayType | ValuesView):
        return {f"[{position}]": item for position, item in enumerate(value)}
    if isinstance(value, Mapping):
        return {f"[{key!r}]": item for key, item in value.items()}
    if isinstance(value, Set):
        # Only members that have a value can be paired with those of another set.
        members = enumerate(sorted(filter(has_equality, value), key=repr))
        return {".__len__()": len(value)} | {f"{{{rank}}}": item for rank, item in members}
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
    if isinstance(value, BaseException):
        fields.append(("args", value.args))
    return {f".{name}": item for name, item in fields}
