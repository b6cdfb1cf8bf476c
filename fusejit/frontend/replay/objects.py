"""Writes expressions that make again the containers and instances that a call made."""

import abc
import typing
from collections.abc import Callable
from types import MemberDescriptorType, SimpleNamespace
from typing import Any

from fusejit.frontend.code.packages import package_of
from fusejit.frontend.replay.source import Source, as_tuple

# Their instances keep all their state in attributes, or in the items of a named tuple.
_PLAIN_BASES = (object, SimpleNamespace, tuple, typing.Generic, abc.ABC)
_HEAP_TYPE = 1 << 9


def rebuilt(source: Source, value: Any, name: Callable[[Any], str]) -> str:
    """`name` gives an expression for each part."""
    cls = type(value)
    if cls in (tuple, list):
        items = [*map(name, value)]
        return as_tuple(items) if cls is tuple else f"[{', '.join(items)}]"
    if cls is dict:
        return f"{{{', '.join(f'{name(key)}: {name(item)}' for key, item in value.items())}}}"
    if cls is slice:
        return source.call(cls, *map(name, (value.start, value.stop, value.step)))
    if not is_plain_class(cls):
        return source.refuse(f"it makes an object of type {cls.__name__} that outlives it")
    sequence = name(tuple(value)) if isinstance(value, tuple) else "None"
    return source.call(_instance, source.constant(cls), sequence, name(_fields(value)))


def is_plain_class(cls: type) -> bool:
    """Whether all that its instances do is written in Python, and attributes are found as usual."""
    bases = [base for base in cls.__mro__ if base not in _PLAIN_BASES]
    return type(cls) in (type, abc.ABCMeta) and all(map(_is_plain_base, bases))


def _is_plain_base(base: type) -> bool:
    members = vars(base)
    if package_of(base.__module__) == "fusejit":
        return False
    if "__getattr__" in members or "__getattribute__" in members:
        return False
    # What a class written in C defines knows that class as its `__objclass__`, and is callable.
    return bool(base.__flags__ & _HEAP_TYPE) and not any(
        callable(member) and hasattr(type(member), "__objclass__") for member in members.values()
    )


def _fields(instance: object) -> dict[str, Any]:
    state = object.__getstate__(instance)
    own, slots = state if isinstance(state, tuple) else (state, None)
    return {**(own or {}), **(slots or {})}


def _instance(cls: Any, items: tuple[Any, ...] | None, fields: dict[str, Any]) -> Any:
    """Made as unpickling would make it, without running the class's own code."""
    if items is not None:
        instance = tuple.__new__(cls, items)
    else:
        instance = (SimpleNamespace if issubclass(cls, SimpleNamespace) else object).__new__(cls)
    for name, value in fields.items():
        if type(getattr(cls, name, None)) is MemberDescriptorType:
            object.__setattr__(instance, name, value)
        else:
            vars(instance)[name] = value
    return instance
