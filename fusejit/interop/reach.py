"""Walks everything that a function can reach, replacing values in place as it goes."""

from __future__ import annotations

import functools
import sys
import weakref
from collections import deque
from collections.abc import Callable
from functools import lru_cache
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.code.bytecode import listing_of
from fusejit.frontend.code.packages import is_installed, is_library, package_of
from fusejit.frontend.code.sites import item_name
from fusejit.frontend.numpy.nesting import retupled
from fusejit.frontend.replay.values import namespace_of
from fusejit.interop.containers import ENDS, entries, put, slots_of

# A walk stops spreading after this many containers. What lies beyond is left to plain NumPy.
_MAX_CONTAINERS = 2000
# Modules whose classes keep whatever they are given in ordinary attributes.
_PLAIN_HOLDERS = ("types", "argparse", "collections")
# With these, code reads globals whose names its bytecode does not list.
_LOOKUPS = frozenset({"globals", "eval", "exec"})
# How the instructions that name a global end.
_VARIABLES = ("_GLOBAL", "_GLOBALS", "_NAME")
_ATOMS = frozenset({str, bytes, bool, type(None), range, slice})


class Walk:
    """`replace(value, name)` gives a value's replacement, or the value itself to look inside it.

    `changes` lists (container, key, old value, new value).

    Code may read its own globals as a module's attributes, so every name in it counts as a global,
    unless `only_variables` is set.
    """

    def __init__(
        self, replace: Callable[[Any, str], Any], package: str, only_variables: bool = False
    ) -> None:
        self.replace, self.package, self.only_variables = replace, package, only_variables
        # By identity: each container, and for a namespace the names that code uses in it.
        self._containers: dict[int, tuple[Any, set[str] | None]] = {}
        self.changes: list[tuple[Any, Any, Any, Any]] = []
        self._seen: dict[int, Any] = {}
        self._queue: deque[tuple[Any, set[str] | None, str]] = deque()
        self._modules: list[ModuleType] = []
        self._names: set[str] = set()

    def value(self, value: Any, name: str = "") -> Any:
        """A value's replacement. The containers in it wait for `finish`."""
        kind = type(value)
        if kind in _ATOMS:
            return value
        new = self.replace(value, name)
        if new is not value:
            return new
        if issubclass(kind, tuple):
            return self._tuple(value, name)
        if id(value) not in self._seen and kind not in (int, float):
            self._seen[id(value)] = value
            self._enter(value, name)
        return value

    def _data(self, value: Any, name: str) -> Any:
        """`value`, for what is passed or kept as data, where a class must stay itself."""
        new = self.value(value, name)
        return value if issubclass(type(value), type) else new

    def add(self, container: Any, keys: set[str] | None = None, name: str = "") -> None:
        """Queue a container, or the part of a namespace that has not been queued."""
        if id(container) not in self._containers:
            if len(self._containers) < _MAX_CONTAINERS:
                self._containers[id(container)] = container, None if keys is None else set(keys)
                self._queue.append((container, keys, name))
            return
        known = self._containers[id(container)][1]
        if known is not None and keys is not None and (fresh := keys - known):
            known |= fresh
            self._queue.append((container, fresh, name))

    def finish(self) -> None:
        while self._queue:
            container, keys, name = self._queue.popleft()
            for key, old in entries(container, keys and sorted(keys)):
                if type(key) not in (str, int):
                    self.value(key)
                new = (self._data if keys is None else self.value)(old, item_name(name, key))
                # A class's functions must still bind as methods.
                is_method = isinstance(container, type) and hasattr(type(old), "__get__")
                if new is not old and (not is_method or hasattr(type(new), "__get__")):
                    put(container, key, new)
                    self.changes.append((container, key, old, new))
            if not self._queue:
                # Code reads a module's attributes by names that may turn up anywhere in it.
                for module in self._modules:
                    self.add(vars(module), self._names)

    def through(self, *values: Any) -> list[Any]:
        """The replacements of `values`, once all that they lead to has been visited."""
        replaced = [self.value(value) for value in values]
        self.finish()
        return replaced

    def _tuple(self, value: tuple[Any, ...], name: str) -> tuple[Any, ...]:
        if len(value) > 2 * ENDS and type(value[0]) in (int, float):
            return value
        names = getattr(type(value), "_fields", None)
        names = names or [item_name(name, at) for at in range(len(value))]
        items = [self._data(item, label) for item, label in zip(value, names, strict=True)]
        self.value(type(value))
        if all(new is old for new, old in zip(items, value, strict=True)):
            return value
        return retupled(value, items)

    def _enter(self, value: Any, name: str) -> None:
        kind = type(value)
        if issubclass(kind, dict | list | deque):
            self.add(value, name=name)
        if kind is FunctionType:
            self._enter_function(value)
        elif kind is np.ndarray and value.dtype == object and value.flags.writeable:
            self.add(value, name=name)
        elif issubclass(kind, ModuleType):
            if self._is_users(value.__name__):
                self._modules.append(value)
                self.add(vars(value), self._names | _names_of_arrays(vars(value)))
        elif issubclass(kind, type):
            for base in value.__mro__:
                if self._is_users(base.__module__):
                    self.add(base)
        elif kind.__module__ in _PLAIN_HOLDERS or self._is_users(kind.__module__):
            self._enter_instance(value)
        else:
            for part in _parts(value):
                if type(part) is not np.ndarray:
                    self.value(part)

    def _enter_function(self, function: FunctionType) -> None:
        code = function.__code__
        if is_installed(code.co_filename) and package_of(function.__module__) != self.package:
            self.value(vars(function).get("__wrapped__"))
            return
        names = _names_in(code)
        self._names |= names
        self.add(function.__globals__, set(_globals_in(code) if self.only_variables else names))
        if names & _LOOKUPS:
            self.add(function.__globals__, _names_of_arrays(function.__globals__))
        # An import inside the function leads to a module that its globals need not hold.
        for name in filter(sys.modules.__contains__, names):
            if self._is_users(name):
                self.value(sys.modules[name])
        for cell, name in zip(function.__closure__ or (), code.co_freevars, strict=True):
            self.add(cell, name=name)
        if function.__defaults__:
            self.add(function)
        for namespace in (function.__kwdefaults__, vars(function)):
            if namespace:
                self.add(namespace)

    def _enter_instance(self, instance: Any) -> None:
        kind: type = type(instance)
        if kind.__dictoffset__:
            self.add(namespace_of(instance))
        if slots_of(kind):
            self.add(instance)
        self.value(kind)

    def _is_users(self, module: Any) -> bool:
        if not isinstance(module, str):
            return False
        return not is_library(module) or package_of(module) == self.package


def _parts(value: Any) -> tuple[Any, ...]:
    """What a wrapper from the standard library, or a fused function, holds and cannot replace."""
    kind = type(value)
    if kind is MethodType:
        return value.__self__, value.__func__
    if kind in (staticmethod, classmethod):
        return (value.__func__,)
    if kind is property:
        return value.fget, value.fset
    if kind is functools.partial:
        return value.func, value.keywords, *value.args
    if kind is weakref.ref:
        return (value(),)
    if kind is functools.cached_property:
        return (value.func,)
    if issubclass(kind, BaseException):
        return (vars(value),)
    if package_of(kind.__module__) == "fusejit" and callable(value):
        return (getattr(value, "__wrapped__", None),)
    return ()


@lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> frozenset[str]:
    inner = (_names_in(found) for found in code.co_consts if isinstance(found, CodeType))
    return frozenset(code.co_names).union(*inner)


@lru_cache(maxsize=4096)
def _globals_in(code: CodeType) -> frozenset[str]:
    """Those of its names that are not only attributes."""
    inner = (_globals_in(found) for found in code.co_consts if isinstance(found, CodeType))
    steps = listing_of(code).steps
    return frozenset(str(s.argument) for s in steps if s.name.endswith(_VARIABLES)).union(*inner)


def _names_of_arrays(namespace: dict[str, Any]) -> set[str]:
    return {name for name, value in list(namespace.items()) if type(value) is np.ndarray}
