"""Finds a class's members as Python does, and says which functions and classes are read."""

from __future__ import annotations

from functools import lru_cache
from types import FunctionType
from typing import Any

from fusejit.frontend.code.packages import is_installed, is_library, package_of
from fusejit.frontend.python.heap import Heap
from fusejit.frontend.replay.guards import member_of
from fusejit.frontend.replay.values import ABSENT

_IMMUTABLE_TYPE = 1 << 8
# What these do is mostly to call the user's code, or to move the user's values about.
_READ_MODULES = frozenset(
    """
    abc argparse collections collections.abc _collections_abc contextlib copy copyreg dataclasses
    enum functools numbers types typing numpy.lib.mixins
    """.split()  # noqa: SIM905
)
_POLYNOMIALS = ("numpy.polynomial", "numpy.lib._polynomial_impl")


def member(heap: Heap, cls: type, name: str, after: type | None = None) -> Any:
    """What `name` is in the first base that has it, or `ABSENT`. `after` is as for `super`."""
    bases = cls.__mro__
    if cls.__flags__ & _IMMUTABLE_TYPE and after is None:
        return _builtin_member(cls, name)
    is_guarded = heap.script is not None
    if is_guarded:
        heap.read("", bases_of, cls)
    for base in bases if after is None else bases[bases.index(after) + 1 :]:
        found = base.__dict__.get(name, ABSENT)
        if not base.__flags__ & _IMMUTABLE_TYPE and (is_guarded or found is not ABSENT):
            found = heap.read(name, member_of, base, name)
        if found is not ABSENT:
            return found
    return ABSENT


def bases_of(cls: type) -> tuple[type, ...]:
    return cls.__mro__


@lru_cache(maxsize=4096)
def _builtin_member(cls: type, name: str) -> Any:
    return next((vars(base)[name] for base in cls.__mro__ if name in vars(base)), ABSENT)


def has_python_method(heap: Heap, cls: type, *names: str) -> bool:
    """Whether any of these methods of a class is written in Python."""
    if cls.__flags__ & _IMMUTABLE_TYPE:
        return False
    return any(type(member(heap, cls, name)) is FunctionType for name in names)


def is_read(function: Any, package: str) -> bool:
    """Whether a Python function gets hooks. `package` is the decorated function's own."""
    code, module = function.__code__, function.__globals__.get("__name__")
    return _is_read(code.co_filename, code.co_name, str(module), str(function.__module__), package)


def is_read_module(module: object, package: str) -> bool:
    if not isinstance(module, str) or package_of(module) == "fusejit":
        return False
    return module in _READ_MODULES or package_of(module) == package or not is_library(module)


@lru_cache(maxsize=4096)
def _is_read(file: str, name: str, home: str, claimed: str, package: str) -> bool:
    """A library's wrapper claims the module of the function that it wraps."""
    if not is_installed(file) and not (file.startswith("<") and is_library(home)):
        return True
    if home.startswith(_POLYNOMIALS):
        return name in ("__call__", "mapdomain", "mapparms") or name.endswith("val")
    is_wrapper = claimed not in (home, "None") and package_of(home) != "fusejit"
    is_of_users = is_wrapper and claimed not in _READ_MODULES and is_read_module(claimed, package)
    return is_of_users or home in _READ_MODULES or package_of(home) == package
