"""Which objects are values, which are known to be pure, and which can be looked into."""

import abc
import builtins
import cmath
import enum
import functools
import itertools
import math
import operator
import typing
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from fusejit.frontend.numpy.windows import gather, shift
from fusejit.frontend.python.sites import is_installed, is_library, package_of

REAL_TYPES = frozenset(
    {int, float, *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd")}
)
_VALUE_TYPES = REAL_TYPES | {bool, complex, str, bytes, np.bool_, np.complex64, np.complex128}

_BUILTINS = """
    abs all any bool callable complex dict divmod enumerate filter float int isinstance iter len
    list map max min next pow range reversed round slice sorted sum super tuple zip
""".split()  # noqa: SIM905
# These touch files, the terminal, the clock or NumPy's own settings, or expose raw memory.
_IMPURE_NUMPY = """
    datetime64 from_dlpack frombuffer fromfile frompyfunc fromregex genfromtxt get_include
    get_printoptions getbufsize geterr geterrcall info load loadtxt memmap printoptions save
    savetxt savez savez_compressed set_printoptions setbufsize seterr seterrcall show_config
    show_runtime test
""".split()  # noqa: SIM905

# Their instances keep all their state in attributes, or in the items of a named tuple.
_PLAIN_BASES = (object, SimpleNamespace, tuple, typing.Generic, abc.ABC)
_HEAP_TYPE = 1 << 9


def is_value(value: object) -> bool:
    """Whether it is immutable, holds no other object, and means what its equals mean."""
    return type(value) in _VALUE_TYPES


def fingerprint(value: object) -> tuple[type, object]:
    """The same for two values only if no program can tell them apart. Zeros have signs."""
    return type(value), value if isinstance(value, int | str | bytes) else repr(value)


def is_constant(value: object) -> bool:
    """Whether it never changes, and calling it has no effect and depends only on the arguments."""
    if id(value) in _constants():
        return True
    if isinstance(value, np.dtype):
        return value.kind in "biufc"
    return _is_plain_enum(value if isinstance(value, type) else type(value))


def is_plain_class(cls: type) -> bool:
    """Whether all that its instances do is written in Python, and attributes are found as usual."""
    return type(cls) in (type, abc.ABCMeta) and all(map(_is_plain_base, written_bases(cls)))


def written_bases(cls: type) -> list[type]:
    return [base for base in cls.__mro__ if base not in _PLAIN_BASES]


def is_users(definition: FunctionType | type, own_package: str) -> bool:
    """Whether the recorder looks into it. Other installed packages than the function's are shut."""
    package = package_of(definition.__module__)
    if isinstance(definition, type):
        is_shut = is_library(definition.__module__)
    else:
        is_shut = is_installed(definition.__code__.co_filename)
    return package != "fusejit" and (not is_shut or package == own_package)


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


def _is_plain_enum(cls: type) -> bool:
    if not isinstance(cls, enum.EnumType):
        return False
    members: list[Any] = list(cls)
    methods = [
        name
        for base in cls.__mro__
        if base.__module__ not in ("enum", "builtins")
        for name, member in vars(base).items()
        if isinstance(member, FunctionType | property | classmethod)
        and getattr(member, "__module__", None) != "enum"
    ]
    return not methods and all(is_value(member.value) for member in members)


@functools.cache
def _constants() -> dict[int, object]:
    modules = (math, cmath, itertools, operator, np.linalg, np.fft, np.lib.stride_tricks)
    public = [
        getattr(module, name)
        for module in modules
        for name in getattr(module, "__all__", dir(module))
        if not name.startswith("_") and name not in ("attrgetter", "methodcaller", "test")
    ]
    public += [value for name, value in vars(np).items() if _is_pure_numpy_name(name)]
    known = [
        *(value for value in public if callable(value)),
        *(getattr(builtins, name) for name in _BUILTINS),
        *(ValueError, TypeError, RuntimeError, NotImplementedError, FloatingPointError),
        *(None, Ellipsis, np.s_, np.index_exp, np.r_, np.c_, np.mgrid, np.ogrid),
        *(functools.reduce, functools.partial, tuple.__new__, shift, gather),
    ]
    return {id(value): value for value in known}


def _is_pure_numpy_name(name: str) -> bool:
    return name in np.__all__ and name not in _IMPURE_NUMPY
