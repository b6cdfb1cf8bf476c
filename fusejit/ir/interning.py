"""Hash-consing, so that equal expressions are one object and compare by identity, and caches."""

import functools
import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

# Passes ask again and again about short-lived indices, whose bounds would die with them. So new
# instances are kept alive, until there are this many.
_MOST_RECENT = 1 << 16

Key = tuple[Any, ...]
_recent: dict[Key, Any] = {}
_older: dict[Key, weakref.ref[Any]] = {}
_lock = threading.RLock()


class Interned(type):
    """Metaclass that returns the living instance with the same positional fields, if any."""

    def __call__(cls: type[T], *fields: Any) -> T:
        key = (cls, fields)
        found: T | None = _recent.get(key)
        if found is not None:
            return found
        with _lock:
            if len(_recent) >= _MOST_RECENT:
                _release_recent()
            if not (_older and (known := _older.get(key)) and (found := known()) is not None):
                found = type.__call__(cls, *fields)
            found = _recent.setdefault(key, found)
        return found  # type: ignore[no-any-return]


def _release_recent() -> None:
    _older.update(zip(_recent, map(weakref.ref, _recent.values()), strict=True))
    _recent.clear()
    # A key holds its instance's operands, which are older. So they can die when it is dropped.
    keys = list(_older)
    while keys:
        key = keys.pop()
        if _older[key]() is None:
            del _older[key]


def _unlock_in_child() -> None:
    global _lock
    _lock = threading.RLock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_unlock_in_child)


class cached(Generic[T]):
    """`functools.cached_property` without the lock that makes it slow before Python 3.12."""

    def __init__(self, compute: Callable[[Any], T]) -> None:
        self._compute, self._name = compute, compute.__name__
        self.__doc__ = compute.__doc__

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        value: T = instance.__dict__.setdefault(self._name, self._compute(instance))
        return value


def remembered(function: F) -> F:
    """Keeps recent results, and with them all that they have cached, since passes ask again."""
    return cast(F, functools.lru_cache(maxsize=4096)(function))
