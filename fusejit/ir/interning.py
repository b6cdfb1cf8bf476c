"""Hash-consing, so that equal expressions are one object and compare by identity, and caches."""

import functools
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar, cast

T = TypeVar("T")
F = TypeVar("F", bound=Callable[..., Any])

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
    return cast(F, functools.lru_cache(maxsize=1024)(function))
