"""Frozen dataclasses that are quick to define, since a first call imports over a hundred."""

import dataclasses
from collections.abc import Callable
from functools import cache
from operator import attrgetter
from types import CodeType, FunctionType
from typing import Any, TypeVar, dataclass_transform, overload

T = TypeVar("T")


@overload
def immutable(cls: type[T], /) -> type[T]: ...
@overload
def immutable(*, eq: bool = True) -> Callable[[type[T]], type[T]]: ...
@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def immutable(cls: Any = None, /, *, eq: bool = True) -> Any:
    """`dataclass(frozen=True)`, except that mypy refuses an assignment and Python does not.

    That decorator compiles six methods for each class. This one seldom compiles any.
    """

    def define(cls: Any) -> Any:
        cls.__doc__ = cls.__doc__ or cls.__name__  # Otherwise one is made from the signature.
        is_plain = _only_stores(cls)
        dataclasses.dataclass(cls, init=not is_plain, eq=False, repr=False)
        if is_plain:
            cls.__init__ = _initialiser(cls)
        if cls.__repr__ is object.__repr__:
            cls.__repr__ = _repr
        if eq:
            _compare_by_fields(cls)
        return cls

    return define if cls is None else define(cls)


def _only_stores(cls: Any) -> bool:
    """Whether `__init__` has nothing to do but store its arguments, and call `__post_init__`."""
    inherited = getattr(cls, "__dataclass_fields__", {}).values()
    own = (value for value in vars(cls).values() if isinstance(value, dataclasses.Field))
    return "__init__" not in vars(cls) and all(
        field.init and field.kw_only is not True and field.default_factory is dataclasses.MISSING
        for field in (*inherited, *own)
    )


def _initialiser(cls: Any) -> FunctionType:
    """The code for so many fields, under the names of these."""
    fields = dataclasses.fields(cls)
    names = tuple(field.name for field in fields)
    hooks = ("__post_init__",) if hasattr(cls, "__post_init__") else ()
    code = _storing_code(len(names), *hooks).replace(
        co_varnames=("self", *names),
        co_names=names + hooks,
        co_qualname=f"{cls.__qualname__}.__init__",
    )
    defaults = tuple(field.default for field in fields if field.default is not dataclasses.MISSING)
    return FunctionType(code, globals(), None, defaults)


@cache
def _storing_code(count: int, *hooks: str) -> CodeType:
    names = [f"field{number}" for number in range(count)]
    stores = "".join(f"self.{name} = {name}; " for name in names)
    stores += "".join(f"self.{hook}(); " for hook in hooks)
    module = compile(f"def __init__(self, {', '.join(names)}): {stores}pass", "<string>", "exec")
    return next(constant for constant in module.co_consts if isinstance(constant, CodeType))


def _repr(self: Any) -> str:
    shown = (field.name for field in dataclasses.fields(self) if field.repr)
    return f"{type(self).__name__}({', '.join(f'{n}={getattr(self, n)!r}' for n in shown)})"


def _compare_by_fields(cls: Any) -> None:
    values = attrgetter("__class__", *(f.name for f in dataclasses.fields(cls) if f.compare))
    cls.__eq__ = lambda a, b: values(a) == values(b) if type(a) is type(b) else NotImplemented
    cls.__hash__ = lambda self: hash(values(self))
