"""Frozen dataclasses that are quick to define, since a first call imports over a hundred."""

import dataclasses
from collections.abc import Callable
from operator import attrgetter
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def immutable(cls: type[T], /) -> type[T]: ...
@overload
def immutable(*, eq: bool = True) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def immutable(cls: Any = None, /, *, eq: bool = True) -> Any:
    """`dataclass(frozen=True)`, except that mypy refuses an assignment and Python does not.

    That decorator compiles six methods for each class. This one compiles only `__init__`.
    """

    def define(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Otherwise one is made from the signature.
        dataclasses.dataclass(cls, eq=False, repr=False)
        if cls.__repr__ is object.__repr__:
            cls.__repr__ = _repr
        if eq:
            _compare_by_fields(cls)
        return cls

    return define if cls is None else define(cls)


def _repr(self: Any) -> str:
    shown = (field.name for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"


def _compare_by_fields(cls: Any) -> None:
    values = attrgetter("__class__", *(f.name for f in dataclasses.fields(cls) if f.compare))
    cls.__eq__ = lambda a, b: values(a) == values(b) if type(a) is type(b) else NotImplemented
    cls.__hash__ = lambda self: hash(values(self))
