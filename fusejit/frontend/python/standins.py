"""Stand-ins for library modules and functions, which catch calls that NumPy's protocols do not.

`np.zeros(shape)` never sees a recording array, and compiled code cannot take one.
"""

from __future__ import annotations

import builtins
import enum
import importlib
import sys
import types
import weakref
from functools import lru_cache
from types import ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable
from fusejit.frontend.numpy.dispatch import CREATORS, HANDLERS, dispatch, handler_of
from fusejit.frontend.numpy.library import StandIn, plain
from fusejit.frontend.numpy.nesting import leaves
from fusejit.frontend.python.sites import is_library, package_of, site_of
from fusejit.frontend.tape.session import THREAD

# The standard library works on recording arrays as on any object, but for these modules, which
# read an array's bytes or look at a number's true type.
_PARTICULAR = {
    *("array", "base64", "binascii", "bz2", "ctypes", "gzip", "hashlib", "_hashlib"),
    *("json", "lzma", "struct", "_struct", "zlib", "decimal", "fractions", "statistics"),
}
# A class that has none of these is only a bag of methods, which a stand-in can pass for.
_OPERATORS = {
    *("__add__", "__mul__", "__matmul__", "__or__", "__bool__", "__float__", "__index__"),
    *("__len__", "__iter__", "__next__", "__getitem__", "__contains__", "__enter__", "__call__"),
    *("__array__", "__get__", "__fspath__"),
}
_PLAIN_CLASSES = (BaseException, enum.Enum, np.finfo, np.iinfo, np.errstate)


class _Forwarder(StandIn):
    """Acts as its target. On a recording thread, its attributes are stand-ins in turn."""

    __slots__ = ("__weakref__", "_attributes", "_target")

    def __init__(self, target: Any) -> None:
        object.__setattr__(self, "_target", target)
        object.__setattr__(self, "_attributes", {})

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self._target)

    def __init_subclass__(cls) -> None:
        # Every class has a `__doc__` of its own, so `__getattr__` is never asked for the target's.
        cls.__doc__ = property(lambda self: self._target.__doc__)  # type: ignore[assignment]

    def __getattr__(self, name: str) -> Any:
        found = getattr(self._target, name)
        if THREAD.session is None or name.startswith("__"):
            return found
        # Classes and ufuncs are often compared or passed on, and then must be themselves.
        if isinstance(found, type):
            is_called = site_of(sys._getframe(1)).use == "call"
            return _Class(found) if is_called and not issubclass(found, _PLAIN_CLASSES) else found
        if isinstance(found, np.ufunc):
            return _Forwarder(found) if site_of(sys._getframe(1)).use == "attribute" else found
        earlier, replacement = self._attributes.get(name, (self, None))
        if earlier is not found:
            replacement = stand_in(found)
            self._attributes[name] = found, replacement
        return replacement

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target, name, plain(value))

    def __eq__(self, other: object) -> bool:
        return bool(self._target == plain(other))

    def __hash__(self) -> int:
        return hash(self._target)

    def __repr__(self) -> str:
        return repr(self._target)

    def __dir__(self) -> list[str]:
        return dir(self._target)

    def __reduce__(self) -> tuple[Any, ...]:
        if isinstance(self._target, ModuleType):
            return importlib.import_module, (self._target.__name__,)
        return plain, (self._target,)


class _Function(_Forwarder):
    __slots__ = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        function = self._target
        handler = handler_of(function)
        if handler and function not in CREATORS and not _has_recorded((args, kwargs)):
            handler = _refuse_plain_arrays
        result = dispatch(sys._getframe(1), handler, function, args, kwargs)
        # A factorisation or a random generator will be given arrays in its turn.
        return result if handler or THREAD.session is None else stand_in(result)


class _Class(_Function):
    __slots__ = ()

    def __instancecheck__(self, instance: object) -> bool:
        return isinstance(instance, self._target)

    def __subclasscheck__(self, subclass: type) -> bool:
        return issubclass(plain(subclass), self._target)

    def __mro_entries__(self, bases: tuple[Any, ...]) -> tuple[type]:
        return (self._target,)

    def __getitem__(self, parameters: Any) -> Any:
        return self._target[parameters]

    def __or__(self, other: Any) -> Any:
        return self._target | plain(other)

    def __ror__(self, other: Any) -> Any:
        return plain(other) | self._target


class _Type(_Class):
    """The builtin `type`, so that `type(a) is np.ndarray` holds."""

    __slots__ = ()

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if len(args) == 1 and issubclass(type(args[0]), Recorded | StandIn):
            return args[0].__class__
        return type(*args, **kwargs)


class _Identity(_Forwarder):
    """The builtin `id`, so that a table keyed by it still finds an array from before the call."""

    __slots__ = ()

    def __call__(self, value: Any) -> int:
        is_given = type(value) is Recorded and value._real is not None
        return id(value._real if is_given else value)


# Builtins that do not ask an object what it passes for. They are shadowed where code names them.
BUILTINS = {
    "type": _Type(type),
    "id": _Identity(id),
    "memoryview": _Class(memoryview),
    "bytearray": _Class(bytearray),
}


class Conversion(_Forwarder):
    """The `__array__` method of a user's class, from which NumPy accepts only a true array."""

    __slots__ = ()

    def __get__(self, instance: Any, owner: type | None = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        result = self._target(*args, **kwargs)
        return result.__array__() if issubclass(type(result), Recorded) else result


class _Indexer(_Forwarder):
    """`np.mgrid`, `np.r_` and their like."""

    __slots__ = ()

    def __getitem__(self, key: Any) -> Any:
        handler = HANDLERS.get(self._target)
        return dispatch(sys._getframe(1), handler, self._target.__getitem__, (key,), {})


def stand_in(value: Any) -> Any:
    """The stand-in for a library's module, class, function or compiled object; else `value`."""
    kind = _kind_of_stand_in(value)
    if kind is None:
        return value
    return _module_stand_in(value) if isinstance(value, ModuleType) else _only(kind, value)


def _only(kind: type[_Forwarder], value: Any) -> _Forwarder:
    """A value has one stand-in at a time, so that `method is np.mean` keeps its answer."""
    found = _living.get(id(value))
    return _living.setdefault(id(value), kind(value)) if found is None else found


_living: weakref.WeakValueDictionary[int, _Forwarder] = weakref.WeakValueDictionary()
_module_stand_in = lru_cache(maxsize=256)(_Forwarder)


def _kind_of_stand_in(value: Any) -> type[_Forwarder] | None:
    kind: Any = type(value)
    if issubclass(kind, ModuleType):
        return _Forwarder if _needs_stand_ins(value.__name__) else None
    if issubclass(kind, type):
        is_kept = issubclass(value, (*_PLAIN_CLASSES, np.generic, np.dtype, np.ndarray))
        return _Class if not is_kept and _needs_stand_ins(value.__module__) else None
    if issubclass(kind, StandIn | Recorded | np.ufunc | np.ndarray | np.generic | np.dtype):
        return None
    if kind in _INDEXERS:
        return _Indexer
    if kind in _FUNCTION_WRAPPERS or _is_compiled_function(kind):
        return _Function
    if callable(value) and kind.__module__ == "builtins":
        owner = getattr(value, "__self__", None)
        if owner is None or isinstance(owner, ModuleType):
            return _Function if _needs_stand_ins(getattr(value, "__module__", None)) else None
        # An array's method is one more way to its memory, which `Patcher` must get to see.
        is_of_array = issubclass(type(owner), np.ndarray)
        return _Function if _is_library_type(type(owner)) and not is_of_array else None
    return _Forwarder if _is_bag_of_methods(kind) else None


_PYTHONS_TYPES = {v for m in (builtins, types) for v in vars(m).values() if isinstance(v, type)}
_INDEXERS = {type(indexer) for indexer in (np.mgrid, np.ogrid, np.r_, np.c_)}
_FUNCTION_WRAPPERS = {type(np.sum), type(lru_cache(len)), np.vectorize}


@lru_cache(maxsize=1024)
def _is_compiled_function(kind: type) -> bool:
    """Cython, f2py and Numba each have a type of their own."""
    return kind.__name__ in ("cython_function_or_method", "fused_cython_function", "fortran") or (
        package_of(kind.__module__) == "numba" and "__call__" in dir(kind)
    )


@lru_cache(maxsize=1024)
def _is_bag_of_methods(kind: type) -> bool:
    """Whether instances are compiled objects with no operators, like a random generator."""
    if kind.__dictoffset__ or not _OPERATORS.isdisjoint(dir(kind)):
        return False
    return _is_library_type(kind) and any(not name.startswith("_") for name in dir(kind))


def _is_library_type(kind: type) -> bool:
    # A compiled type that does not name its module, like SciPy's SuperLU, claims to be built in.
    if kind.__module__ == "builtins":
        return kind not in _PYTHONS_TYPES and kind.__name__[0].isupper()
    return _needs_stand_ins(kind.__module__)


@lru_cache(maxsize=4096)
def _needs_stand_ins(module: str | None) -> bool:
    package = package_of(module)
    if package in sys.stdlib_module_names:
        return package in _PARTICULAR
    return module is not None and package != "fusejit" and is_library(module)


def _has_recorded(values: Any) -> bool:
    return any(issubclass(type(value), Recorded) for value in leaves(values))


def _refuse_plain_arrays(*args: Any, **kwargs: Any) -> None:
    raise Unrecordable("its arrays come from code that is not recorded")
