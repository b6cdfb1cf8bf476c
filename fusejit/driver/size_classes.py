"""Sorts a function's calls by the size of what they are given, in about a microsecond.

Calls of one class are taken to do about the same work. A wrong guess costs only speed.
"""

from collections.abc import Iterable
from functools import partial
from itertools import islice
from types import FunctionType, MethodType
from typing import Any

from numpy import ndarray

from fusejit.frontend.code.packages import is_library_object
from fusejit.frontend.python.script import contents

# The bit length of the arrays' bytes, the kinds of value, and the size of the integers.
SizeClass = tuple[int, int, int]

# A call with no more bytes than this may take its sizes from its integers.
_FEW_BYTES = 1024
_LEAST_COUNT = 64
_FIRST_ITEMS, _MOST_ATTRIBUTES = 3, 64
_PLAIN = frozenset({float, bool, str, complex, type(None)})


class Sizer:
    """Looks at the arguments, one level into them, and at the function's own global arrays."""

    def __init__(self, fn: Any) -> None:
        self._bound: tuple[Any, ...] = ()
        while type(fn) is partial:
            self._bound, fn = (*self._bound, *fn.args, *fn.keywords.values()), fn.func
        if type(fn) is not FunctionType:
            is_method = type(fn) is MethodType
            self._bound += (fn.__self__ if is_method else fn,)
            fn = fn.__func__ if is_method else fn
        self._globals: dict[str, Any] = {}
        self._names: list[str] = []
        self._cells: list[Any] = []
        if type(fn) is FunctionType:
            self._globals = names = fn.__globals__
            self._names = [n for n in fn.__code__.co_names if _is_data(names.get(n), names)]
            self._cells = [cell for cell in fn.__closure__ or () if _is_data(contents(cell), names)]
        self._looks_further = bool(self._bound or self._names or self._cells)

    def size_class(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> SizeClass:
        if kwargs or self._looks_further:
            named = map(self._globals.get, self._names)
            args = (*args, *kwargs.values(), *self._bound, *named, *map(contents, self._cells))
        total = kinds = count = 0
        for value in args:
            kind = type(value)
            if kind is ndarray:
                total += value.nbytes
                kinds += value.dtype.num << value.ndim
            elif kind is int:
                count |= abs(value)
            elif kind not in _PLAIN:
                kinds += id(kind)
                for part in _parts(value, kind):
                    if type(part) is ndarray:
                        total += part.nbytes
                    elif kind is tuple and type(part) is int:
                        count |= abs(part)
        is_counted = total <= _FEW_BYTES and count >= _LEAST_COUNT
        return (total | _FEW_BYTES).bit_length(), kinds, count.bit_length() // 2 * is_counted


def _parts(value: Any, kind: type) -> Iterable[Any]:
    """None of the user's code may run here."""
    if kind is list or kind is tuple:
        return value[:_FIRST_ITEMS]  # type: ignore[no-any-return]
    if issubclass(kind, tuple):
        return islice(tuple.__iter__(value), _MOST_ATTRIBUTES)
    if kind is not dict:
        if not kind.__dictoffset__ or issubclass(kind, type):
            return ()
        try:
            value = object.__getattribute__(value, "__dict__")
        except AttributeError:
            return ()
    # Another thread may be adding to it.
    return [*islice(value.values(), _MOST_ATTRIBUTES)] if type(value) is dict else ()


def _is_data(value: Any, home: dict[str, Any]) -> bool:
    kind = type(value)
    if kind in (ndarray, int, list, tuple, dict):
        return True
    return not (callable(value) or is_library_object(kind, home))
