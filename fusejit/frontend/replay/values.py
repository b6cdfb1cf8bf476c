"""How a guard can recognise an object: by its value, or as the very same object."""

import ctypes
import enum
import types
from collections.abc import Callable
from functools import lru_cache
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")

REAL_TYPES = frozenset(
    {int, float, *(np.dtype(code).type for code in np.typecodes["AllInteger"] + "efd")}
)
VALUE_TYPES = REAL_TYPES | {bool, complex, str, bytes, range, np.bool_, np.complex64, np.complex128}

_CONSTANTS = (
    *(type, types.ModuleType, types.CodeType, types.NoneType, types.EllipsisType, enum.Enum),
    *(types.NotImplementedType, types.BuiltinFunctionType, types.MethodDescriptorType),
    *(types.WrapperDescriptorType, types.MemberDescriptorType, types.GetSetDescriptorType),
    *(types.UnionType, property, staticmethod, classmethod),
    *(np.dtype, np.ufunc, type(np.sum), np.finfo, np.iinfo),
    *map(type, (np.s_, np.r_, np.c_, np.mgrid, np.ogrid)),
)
_NUMBER_MODULES = ("fractions", "decimal", "datetime")


class _Absent(enum.Enum):
    ABSENT = enum.auto()


# What a load finds where there is nothing.
ABSENT = _Absent.ABSENT


def by_type(question: Callable[[Any], T]) -> Callable[[Any], T]:
    """Remember the answers about each class."""
    return lru_cache(maxsize=4096)(question)


def namespace_of(instance: Any) -> Any:
    try:
        return object.__getattribute__(instance, "__dict__")
    except AttributeError:
        # Some classes written in C, such as `asyncio.Future`, have one and do not show it.
        signature = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.py_object, ctypes.c_void_p)
        return signature(("PyObject_GenericGetDict", ctypes.pythonapi))(instance, None)


def is_value(value: object) -> bool:
    """Whether it is immutable, holds no other object, and means what its equals mean."""
    return type(value) in VALUE_TYPES


def fingerprint(value: object) -> tuple[type, object]:
    """The same for two values only if no program can tell them apart. Zeros have signs."""
    return type(value), value if isinstance(value, int | str | bytes) else repr(value)


@by_type
def is_constant_type(kind: type) -> bool:
    """Whether a replay holds on to such an object, and is only for that very one."""
    return issubclass(kind, _CONSTANTS) or is_scalar_type(kind)


@by_type
def is_scalar_type(kind: type) -> bool:
    """Whether its objects never change, and their methods look at nothing else."""
    if issubclass(kind, np.void):
        return False
    is_numpys = issubclass(kind, np.generic | np.dtype | np.finfo | np.iinfo)
    is_atom = kind in VALUE_TYPES or kind in (types.NoneType, types.EllipsisType)
    return is_atom or is_numpys or kind.__module__ in _NUMBER_MODULES
