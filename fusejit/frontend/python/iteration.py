"""The hook for iteration, which keeps the user's iterators and containers under the hooks."""

from __future__ import annotations

import sys
from collections import deque
from collections.abc import Iterator
from types import FunctionType, GeneratorType
from typing import Any

from fusejit.frontend.code.bytecode import is_rewritten
from fusejit.frontend.numpy.nesting import container_base, items_within
from fusejit.frontend.python import containers
from fusejit.frontend.python.bulk import TOO_LONG, any_is_long
from fusejit.frontend.python.calls import (
    call,
    call_other,
    is_labelled,
)
from fusejit.frontend.python.containers import contents
from fusejit.frontend.python.cursors import ITERATOR_MODULES
from fusejit.frontend.python.data import (
    SELF_SUFFICIENT,
)
from fusejit.frontend.python.heap import Heap, active
from fusejit.frontend.python.instrument import hook
from fusejit.frontend.python.members import is_read, member
from fusejit.frontend.python.operators import read_method
from fusejit.frontend.python.overlay import DictView
from fusejit.frontend.replay.values import ABSENT, is_scalar_type
from fusejit.frontend.replay.varying import fixed


@hook
def iterable(value: Any) -> Any:
    """Something with the same items, over which C code can iterate and bypass no hook."""
    kind = type(value)
    heap = None if kind is tuple or kind is range else active()
    if heap is None:
        return value
    value = heap.wrap(fixed(value))
    kind = type(value)
    if kind in SELF_SUFFICIENT or is_scalar_type(kind):
        return value
    if kind is DictView:
        return containers.live_items(heap, value.table, value.name)
    special = member(heap, kind, "__iter__")
    if type(special) is FunctionType and is_read(special, heap.session.package):
        return _iterator(heap, call(special, value))
    if container_base(kind) and type(special) is not FunctionType:
        return items_of_container(heap, value)
    if hasattr(kind, "__next__") and type(special) is not FunctionType:
        return _iterator(heap, value)
    if _is_pythons_own(heap, value):
        return value
    if special is ABSENT and (getter := read_method(heap, value, "__getitem__")):
        return _by_subscripts(getter, value)
    if special is None or (special is ABSENT and not hasattr(kind, "__getitem__")):
        return value
    return _iterator(heap, call_other(heap, iter, (value,)))


@hook
def unpacked(value: Any) -> Any:
    """`iterable`, for a `*`, which takes all items at once."""
    heap = active()
    if not (heap and type(value) is not tuple and any_is_long(heap, [value])):
        return iterable(value)
    is_nested = type(value) is list and items_within(value) > len(value)
    if not (is_nested and heap.is_outside(value) and heap.session.options.may_give_up):
        return call_other(heap, tuple, (value,), reason=TOO_LONG)
    # Keeping track of each of its rows would take longer than what is done with them.
    heap.session.gave_up = True
    heap.step(sys._getframe(1))
    return value


def items_of_container(heap: Heap, container: Any) -> Any:
    base = container_base(type(container))
    if base is list:
        return containers.elements(container)
    if base in (dict, deque) and heap.is_outside(container):
        return containers.live_items(heap, container, "keys" if base is dict else "values")
    if base is set or base is frozenset:
        return containers.items_of_set(heap, container)
    return base.__iter__(contents(heap, container))


def _is_pythons_own(heap: Heap, value: Any) -> bool:
    """Whether it is an iterator or a view that the call made, from what hooks gave it."""
    kind = type(value)
    if heap.is_outside(value) or kind.__module__ not in ITERATOR_MODULES:
        return False
    if kind is GeneratorType:
        code = value.gi_code
        is_xarrays = heap.xarray is not None
        return is_rewritten(code) or "fusejit" in code.co_filename or is_xarrays
    return kind is not memoryview


def _iterator(heap: Heap, iterator: Any) -> Any:
    return iterator if _is_pythons_own(heap, iterator) else _stepped(iterator)


def _stepped(iterator: Any) -> Iterator[Any]:
    while True:
        try:
            value = step(iterator)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        yield value
        del value


def step(iterator: Any) -> Any:
    """`next(iterator)`."""
    heap = active()
    if heap is None or _is_pythons_own(heap, iterator):
        return next(iterator)
    if method := read_method(heap, iterator, "__next__"):
        return call(method, iterator)
    is_xarrays = heap.xarray and is_labelled(iterator)
    return next(iterator) if is_xarrays else call_other(heap, next, (iterator,))


def _by_subscripts(getter: Any, sequence: Any) -> Iterator[Any]:
    for index in range(sys.maxsize):
        try:
            value = call(getter, sequence, index)
        except (IndexError, StopIteration):
            return
        yield value
