"""Prepares values for C code, which has no hooks.

*Data* is numbers, strings, proxies and containers of those: C code can be given it without
running the user's code or making a load that has no guard. Anything else is *opaque*, and so is a
container that is too long to look through.
"""

from __future__ import annotations

import enum
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType, UnionType
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, RecordedScalar
from fusejit.frontend.numpy.attributes import Flags
from fusejit.frontend.numpy.nesting import container_base, is_numbers, retupled
from fusejit.frontend.numpy.selection import Selection
from fusejit.frontend.python.bulk import is_bulky_data
from fusejit.frontend.python.containers import contents
from fusejit.frontend.python.heap import Heap
from fusejit.frontend.python.lengths import DICT_VIEWS
from fusejit.frontend.python.members import has_python_method, member
from fusejit.frontend.python.overlay import DictView, copy_of
from fusejit.frontend.replay.values import VALUE_TYPES, is_constant_type, is_scalar_type
from fusejit.frontend.replay.varying import Followed, fixed
from fusejit.frontend.tape.deduction import is_constant, is_deducible, peek

PROXIES = frozenset({Recorded, RecordedScalar, Selection})
# Python's operators can be left to these, which do their own recording and guarding.
SELF_SUFFICIENT = VALUE_TYPES | PROXIES | {Followed, Flags, type(None)}
_BOUNDS, _MOST_AXES = frozenset({int, type(None)}), 64
_CONTAINER_METHODS = ("__eq__", "__lt__", "__hash__", "__iter__", "__getitem__", "__array__")


class Opaque(Exception):
    """There is an object among the values whose own code could run, or that C could look into."""


def data(heap: Heap, value: Any, by_identity: bool = False) -> Any:
    """A value with proxies for its arrays, and with the current contents of its containers.

    With `by_identity`, it is only to be compared or hashed, so any object will do that does
    neither in a way of its own.
    """
    kind = type(value)
    if kind in SELF_SUFFICIENT or is_scalar_type(kind) or _is_plain_index(value):
        return value
    if kind is slice:
        return slice(*(data(heap, each) for each in (value.start, value.stop, value.step)))
    if kind is tuple and len(value) <= _MOST_AXES and all(map(_is_plain_index, value)):
        return value
    if is_bulky_data(heap, value):
        raise Opaque
    if base := container_base(kind):
        if has_python_method(heap, kind, *_CONTAINER_METHODS):
            raise Opaque
        # A copy would print as its base does, and would lack a `defaultdict`'s factory.
        if kind is not base and not (by_identity or base is tuple or base is list):
            raise Opaque
        return _container(heap, contents(heap, value), base, by_identity)
    if issubclass(type(proxy := heap.wrap(value)), Recorded):
        return proxy
    if kind is DictView:
        return data(heap, value.of(contents(heap, value.table)), by_identity)
    if kind in DICT_VIEWS:
        data(heap, list(value), by_identity)
        return value
    if issubclass(kind, type | UnionType | np.ufunc | enum.Enum):
        return value
    if issubclass(kind, int | float | str) and not has_python_method(
        heap, kind, "__eq__", "__float__"
    ):
        heap.refuse("it computes with a subclass of a number or a string")
        return value
    is_plain = kind is FunctionType or is_constant_type(kind)
    is_itself = by_identity and (is_plain or member(heap, kind, "__eq__") is object.__eq__)
    if is_itself and not has_python_method(heap, kind, "__hash__", "__lt__", "__gt__"):
        return value
    raise Opaque


def _is_plain_index(value: Any) -> bool:
    """Nearly every key of an array is one of these, or a tuple of them."""
    if type(value) is slice:
        return _BOUNDS.issuperset((type(value.start), type(value.stop), type(value.step)))
    return type(value) in _BOUNDS


def _container(heap: Heap, items: Any, base: Any, by_identity: bool) -> Any:
    if is_numbers(items):
        return items
    is_mapping = issubclass(base, dict)
    old = [*items, *items.values()] if is_mapping else items
    try:
        new = [data(heap, item, by_identity) for item in old]
    except RecursionError:
        raise Opaque from None
    if all(a is b for a, b in zip(new, old, strict=True)):
        return items
    if base is tuple:
        return retupled(items, new)
    return copy_of(items, zip(new, new[len(items) :], strict=False) if is_mapping else new)


def arguments(
    heap: Heap, args: Sequence[Any], kwargs: Mapping[str, Any], by_identity: bool = False
) -> tuple[list[Any], dict[str, Any]] | None:
    """A call's arguments as data, or None if any is opaque."""
    try:
        keywords = {name: data(heap, value, by_identity) for name, value in kwargs.items()}
        return [data(heap, value, by_identity) for value in args], keywords
    except Opaque:
        return None


def as_key(heap: Heap, value: Any) -> Any:
    """A value as a dict would hold it, with true numbers."""
    return value if type(value) is str else _mapped(data(heap, value, True), _number, heap)


def _number(heap: Heap, value: Any) -> Any:
    return fixed(read_scalar(heap, value) if type(value) is RecordedScalar else value)


def _mapped(value: Any, function: Callable[[Heap, Any], Any], heap: Heap) -> Any:
    if not isinstance(value, tuple):
        return function(heap, value)
    items = [_mapped(item, function, heap) for item in value]
    is_same = all(new is old for new, old in zip(items, value, strict=True))
    return value if is_same else retupled(value, items)


def read_scalar(heap: Heap, proxy: Any) -> Any:
    """The one element of a proxy, as a number that a replay can read in its turn."""
    session, script = heap.session, heap.script
    if not script or proxy._session is not session or is_constant(session, proxy._resolved()):
        return _plain_scalar(heap, proxy)
    view = proxy._resolved()
    if view.buffer.given and not view.buffer.written and view.form.dtype.kind in "iub":
        return _plain_scalar(heap, proxy)
    if not is_deducible(session, view):
        session.flush()
    value = peek(session, view).flat[0]
    if heap.script and type(value) in VALUE_TYPES:
        return script.read(session.pending, view, value)
    heap.refuse("Python reads an array's values")
    return value


def stored_in(heap: Heap, array: Any, value: Any) -> Any:
    """NumPy raises an error for a scalar that an array of integers cannot hold, so it is read."""
    if type(value) is not RecordedScalar or heap.session.memory.is_lazy:
        return value
    is_narrowed = array.dtype.kind in "iu" and not np.can_cast(value.dtype, array.dtype)
    return read_scalar(heap, value) if is_narrowed else value


def _plain_scalar(heap: Heap, proxy: Any) -> Any:
    from_contents = proxy._plain() if type(proxy) is RecordedScalar else proxy.item()
    return proxy.dtype.type(from_contents)
