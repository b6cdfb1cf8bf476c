"""Hash-consing, so that equal expressions are one object and compare by identity."""

import weakref
from typing import Any, TypeVar

T = TypeVar("T")

_instances: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()


class Interned(type):
    """Metaclass that returns the living instance with the same positional fields, if any."""

    def __call__(cls: type[T], *fields: Any) -> T:
        key = (cls, *fields)
        found: T | None = _instances.get(key)
        if found is not None:
            return found
        made: T = type.__call__(cls, *fields)

        return _instances.setdefault(key, made)  # type: ignore[no-any-return]
