"""Gives recording arrays the operators, methods and attributes of real ones."""

from __future__ import annotations

import copy
import math
import operator
import sys
from collections.abc import Iterator
from functools import cache
from types import MethodDescriptorType, MethodType
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, RecordedScalar, Unrecordable, view_of
from fusejit.frontend.numpy.attributes import ATTRIBUTES, SETTERS
from fusejit.frontend.numpy.dispatch import (
    HANDLERS,
    READS_ALL,
    dispatch,
    enter_nearest_line,
    handler_of,
)
from fusejit.frontend.numpy.elements import read_element, write_element
from fusejit.frontend.numpy.functions.conversions import astype
from fusejit.frontend.numpy.functions.indexing import getitem, setitem
from fusejit.frontend.numpy.functions.operators import ARITHMETIC, COMPARISONS, UNARY
from fusejit.frontend.numpy.library import Function, plain
from fusejit.frontend.tape.deduction import contents, is_deducible
from fusejit.frontend.tape.session import MAX_STREAK, THREAD

_NO_KEYWORDS: dict[str, Any] = {}


def _operator(function: Function, is_reflected: bool = False) -> Function:
    handler = HANDLERS[function]

    def method(*args: Any) -> Any:
        args = args[::-1] if is_reflected else args
        return dispatch(sys._getframe(1), handler, function, args, _NO_KEYWORDS)

    return method


def _getitem(self: Recorded, key: Any) -> Any:
    session = self._session
    if session.finished and THREAD.session is None:
        return (self._settled() if self._real is None else self._real)[key]
    if session.streak > MAX_STREAK and (found := read_element(self, key)) is not None:
        return found
    return dispatch(sys._getframe(1), getitem, operator.getitem, (self, key), _NO_KEYWORDS)


def _setitem(self: Recorded, key: Any, value: Any) -> None:
    session = self._session
    if session.finished and THREAD.session is None:
        (self._settled() if self._real is None else self._real)[key] = value
    elif session.streak <= MAX_STREAK or not write_element(self, key, value):
        dispatch(sys._getframe(1), setitem, operator.setitem, (self, key, value), _NO_KEYWORDS)


def _array_ufunc(self: Recorded, ufunc: Any, method: str, *args: Any, **kwargs: Any) -> Any:
    function = ufunc if method == "__call__" else getattr(ufunc, method)
    return dispatch(sys._getframe(1), handler_of(function), function, args, kwargs)


def _array_function(self: Recorded, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
    if THREAD.session is None and all(issubclass(kind, Recorded) for kind in types):
        # In a container that is not looked into, the array would bring the call back here.
        function = getattr(function, "_implementation", function)
    return dispatch(sys._getframe(1), HANDLERS.get(function), function, args, kwargs)


def _array(self: Recorded, dtype: Any = None, copy: bool | None = None) -> Any:
    """Called when code that the recorder does not see converts the array."""
    session = THREAD.session
    if session is not None and self._elements():
        enter_nearest_line(session, sys._getframe(1))
        session.note_library_call(
            "conversion to a plain array", "the code that asks is not recorded"
        )
        session.count_work(1, self.size)
    array = self._plain()
    return np.array(array, dtype, copy=copy if isinstance(array, np.ndarray) else None)


def _getattr(self: Recorded, name: str) -> Any:
    if name.startswith("_"):
        raise AttributeError(f"{self.__class__.__name__!r} object has no attribute {name!r}")
    if name in ATTRIBUTES and THREAD.session is not None:
        return dispatch(sys._getframe(1), ATTRIBUTES[name], _getter(name), (self,), _NO_KEYWORDS)
    if isinstance(getattr(np.ndarray, name, None), MethodDescriptorType):
        return MethodType(_method(name), self)
    is_unknown = not hasattr(np.ndarray, name) and type(self) is not RecordedScalar
    if is_unknown and not self._session.memory.is_lazy:
        # A memory map's own attributes, such as `flush`.
        owner = self._base if self._base is not None else self
        if not hasattr(owner._real, name):
            raise AttributeError(f"'numpy.ndarray' object has no attribute {name!r}")
        self._plain()
        return getattr(owner._real, name)
    return dispatch(sys._getframe(1), None, _getter(name), (self,), _NO_KEYWORDS)


@cache
def _getter(name: str) -> Function:
    def get(array: Any) -> Any:
        return getattr(array, name)

    get.__name__ = f"ndarray.{name}"
    return get


def _plain_method(name: str) -> Function:
    """Unlike `np.ndarray`'s own, it takes scalars too."""

    def call(array: Any, *args: Any, **kwargs: Any) -> Any:
        return getattr(array, name)(*args, **kwargs)

    call.__name__ = f"ndarray.{name}"
    return call


@cache
def _method(name: str) -> Function:
    call, handler = _plain_method(name), HANDLERS.get(getattr(np.ndarray, name, None))

    def method(*args: Any, **kwargs: Any) -> Any:
        return dispatch(sys._getframe(1), handler, call, args, kwargs)

    return method


def _reading(function: Function) -> Function:
    """A method that only looks at the values. It is free for one element, or for known ones."""

    def read(session: Any, array: Recorded, *args: Any, **kwargs: Any) -> Any:
        view = view_of(session, array)
        if view.form.size > 1 and (view.buffer.given or not is_deducible(session, view, 1)):
            raise Unrecordable(READS_ALL)
        values = contents(session, view)
        return function(values[()] if type(array) is RecordedScalar else values, *args, **kwargs)

    def method(*args: Any, **kwargs: Any) -> Any:
        return dispatch(sys._getframe(1), read, function, args, kwargs)

    return method


def _index(self: Recorded) -> int:
    # NumPy asks this of every index before it tries it as an array.
    if self.ndim or self.dtype.kind not in "iu":
        return operator.index(np.zeros((2,) * min(self.ndim, 1), self.dtype)[()])
    return operator.index(_item(self))


def _item(self: Recorded, *at: Any) -> Any:
    if not at:
        return _reading_item(self)
    at = at[0] if type(at[0]) is tuple else at
    return _reading_item(self.flatten()[at[0]] if len(at) == 1 and self.ndim != 1 else self[at])


_reading_item = _reading(_plain_method("item"))


def _len(self: Recorded) -> int:
    return self.shape[0] if self.ndim else len(np.zeros((), self.dtype))


def _iter(self: Recorded) -> Iterator[Any]:
    return map(self.__getitem__, range(self.shape[0])) if self.ndim else iter(np.zeros(()))


def _copy(self: Recorded, memo: Any = None) -> Any:
    def record(session: Any, array: Recorded) -> Recorded:
        return astype(session, array, array.dtype)

    return dispatch(sys._getframe(1), record, copy.copy, (self,), _NO_KEYWORDS)


def _reduce_ex(self: Recorded, protocol: Any) -> Any:
    return (np.asarray(self) if self.ndim else plain(self)).__reduce_ex__(protocol)


def _settable(name: str, handler: Function) -> property:
    def get(self: Recorded) -> Any:
        getter = ATTRIBUTES.get(name)
        return dispatch(sys._getframe(1), getter, _getter(name), (self,), _NO_KEYWORDS)

    def set_plainly(array: Any, value: Any) -> None:
        setattr(array, name, value)

    def set_(self: Recorded, value: Any) -> None:
        dispatch(sys._getframe(1), handler, set_plainly, (self, value), _NO_KEYWORDS)

    existing = vars(Recorded).get(name)
    return property(existing.fget if existing else get, set_)


def _array_methods() -> dict[str, Any]:
    methods: dict[str, Any] = {
        "getitem": _getitem,
        "setitem": _setitem,
        "getattr": _getattr,
        "array_ufunc": _array_ufunc,
        "array_function": _array_function,
        "array": _array,
        "index": _index,
        "len": _len,
        "iter": _iter,
        "copy": _copy,
        "deepcopy": _copy,
        "reduce_ex": _reduce_ex,
        "hash": None,
        "divmod": _operator(divmod),
        "rdivmod": _operator(divmod, is_reflected=True),
        "bytes": _method("tobytes"),
        # From Python 3.12 on, `np.asarray` asks for this first, so it cannot be used here.
        "buffer": lambda self, flags: _array(self).data,
        "dlpack": _method("__dlpack__"),
        "dlpack_device": lambda self: np.empty(0).__dlpack_device__(),
        "array_namespace": lambda self, **options: np,
        "contains": lambda self, value: bool((self == value).any()),
    }
    for name in (*ARITHMETIC, *COMPARISONS, *UNARY):
        methods[name] = _operator(getattr(operator, f"__{name}__"))
    for name in ARITHMETIC:
        methods[f"r{name}"] = _operator(getattr(operator, f"__{name}__"), is_reflected=True)
        methods[f"i{name}"] = _operator(getattr(operator, f"__i{name}__"))
    for function in (bool, int, float, complex, str, repr, format, round):
        methods[function.__name__] = _reading(function)
    return methods


class _Absent:
    """Hides an inherited method, for code that tells arrays from scalars by `hasattr`."""

    class Error(AttributeError, TypeError):
        pass

    def __get__(self, scalar: Any, owner: type) -> Any:
        raise self.Error("a NumPy scalar has no len()")


def _scalar_methods() -> dict[str, Any]:
    """Scalars are immutable, so `s += 1` makes a new one."""
    methods: dict[str, Any] = {f"i{name}": getattr(Recorded, f"__{name}__") for name in ARITHMETIC}
    methods |= {"iter": None, "len": _Absent()}
    return methods | {f.__name__: _reading(f) for f in (hash, math.trunc, math.floor, math.ceil)}


def install() -> None:
    for name, method in _array_methods().items():
        setattr(Recorded, f"__{name}__", method)
    for name, method in _scalar_methods().items():
        setattr(RecordedScalar, f"__{name}__", method)
    Recorded.item = _item  # type: ignore[attr-defined]
    Recorded.tolist = _reading(_plain_method("tolist"))  # type: ignore[attr-defined]
    for name, handler in SETTERS.items():
        setattr(Recorded, name, _settable(name, handler))
