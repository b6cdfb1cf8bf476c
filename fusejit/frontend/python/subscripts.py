"""The hooks for `owner[key]`, as a load, a store or a deletion, and for `in`."""

from __future__ import annotations

import operator
import sys
from collections import defaultdict, deque
from types import FunctionType, GeneratorType
from typing import Any

import numpy as np

from fusejit.frontend.numpy.dispatch import HANDLERS, NO_KERNEL, dispatch
from fusejit.frontend.numpy.nesting import container_base, map_leaves
from fusejit.frontend.python import containers
from fusejit.frontend.python.bulk import any_is_long
from fusejit.frontend.python.calls import (
    call,
    call_other,
    call_pure,
    meet_result,
)
from fusejit.frontend.python.containers import as_index, contents
from fusejit.frontend.python.data import (
    PROXIES,
    SELF_SUFFICIENT,
    Opaque,
    arguments,
    as_key,
    data,
    stored_in,
)
from fusejit.frontend.python.heap import Heap, active
from fusejit.frontend.python.instrument import hook
from fusejit.frontend.python.iteration import iterable
from fusejit.frontend.python.members import has_python_method, member
from fusejit.frontend.python.operators import binary, identity, read_method, truth
from fusejit.frontend.python.unread import reason_for
from fusejit.frontend.replay.values import ABSENT, is_scalar_type
from fusejit.frontend.replay.varying import fixed

_INDEXERS = {type(each) for each in (np.r_, np.c_, np.mgrid, np.ogrid)}


@hook
def is_in(value: Any, container: Any) -> bool:
    heap = active()
    if heap is None or (type(container) in SELF_SUFFICIENT and type(value) in SELF_SUFFICIENT):
        return value in container
    if method := read_method(heap, container, "__contains__"):
        return truth(call(method, container, value))
    if container_base(type(container)) and not has_python_method(
        heap, type(container), "__contains__"
    ):
        return contains(heap, container, value)
    if type(container) is GeneratorType and not heap.is_outside(container):
        return _search(container, value)
    return bool(call_pure(heap, operator.contains, container, value))


def contains(heap: Heap, container: Any, value: Any) -> bool:
    """A builtin container's own test."""
    base = container_base(type(container))
    try:
        if issubclass(base, dict):
            return containers.entry(heap, container, as_key(heap, value)) is not ABSENT
        is_unchanged = heap.is_outside(container) and id(container) not in heap.overlay.changes
        if base in (set, frozenset) and is_unchanged:
            return bool(heap.read("", base.__contains__, container, as_key(heap, value)))
        if any_is_long(heap, [container]):
            return bool(call_other(heap, base.__contains__, (container, value)))
        return data(heap, value, True) in data(heap, contents(heap, container), True)
    except Opaque:
        if base in (tuple, list, deque):
            return _search(contents(heap, container), value)
    return bool(call_other(heap, base.__contains__, (container, value)))


def _search(items: Any, value: Any) -> bool:
    return any(identity(x) is identity(value) or truth(binary(x, value, "==")) for x in items)


@hook
def item(owner: Any, key: Any) -> Any:
    heap, kind = active(), type(owner)
    if heap is None or (type(key) is int and (kind is tuple or kind in PROXIES)):
        return owner[key]
    owner = heap.wrap(fixed(owner))
    kind = type(owner)
    if kind not in SELF_SUFFICIENT and not is_scalar_type(kind):
        if method := read_method(heap, owner, "__getitem__"):
            return call(method, owner, key)
        if container_base(kind) and not has_python_method(heap, kind, "__getitem__"):
            return item_of_container(heap, owner, key)
        if isinstance(owner, type) or kind.__module__ == "typing" or kind is type(np.s_):
            return owner[key]
    try:
        if kind in SELF_SUFFICIENT or is_scalar_type(kind):
            return meet_result(heap, owner[data(heap, key)])
        if kind in _INDEXERS:
            args = (map_leaves(data(heap, key), fixed),)
            found = dispatch(sys._getframe(), HANDLERS.get(owner), owner.__getitem__, args, {})
            return meet_result(heap, found)
    except Opaque:
        if kind in PROXIES and (method := read_method(heap, key, "__index__")):
            return owner[call(method, key)]
    return call_other(heap, operator.getitem, (owner, key), reason=_subscript_reason(owner))


def _subscript_reason(owner: Any) -> str | None:
    """An array of objects only holds what it is given."""
    if type(owner) is np.ndarray and owner.dtype == object:
        return None
    return NO_KERNEL if type(owner) in PROXIES else reason_for(type(owner))


def item_of_container(heap: Heap, container: Any, key: Any) -> Any:
    """A builtin container's own subscript."""
    base = container_base(type(container))
    try:
        if issubclass(base, dict):
            found = containers.entry(heap, container, key := as_key(heap, key))
            return _missing(heap, container, key) if found is ABSENT else found
        if (index := as_index(key)) is not None and base in (list, deque):
            return containers.element(heap, container, index)
        if method := read_method(heap, key, "__index__"):
            return item_of_container(heap, container, call(method, key))
        if not (
            heap.is_outside(container) and base is not tuple and any_is_long(heap, [container])
        ):
            return base.__getitem__(contents(heap, container), data(heap, key))
    except (Opaque, AttributeError):
        pass
    return call_other(heap, operator.getitem, (container, key))


def _missing(heap: Heap, table: Any, key: Any) -> Any:
    method = member(heap, type(table), "__missing__")
    if type(method) is FunctionType:
        return call(method, table, key)
    factory = heap.part(table, "default_factory") if isinstance(table, defaultdict) else None
    if factory is None:
        raise KeyError(key)
    containers.set_entry(heap, table, key, value := call(factory))
    return value


@hook
def store_item(value: Any, owner: Any, key: Any) -> None:
    heap = active()
    if heap is None:
        owner[key] = value
        return
    owner = heap.wrap(owner)
    kind = type(owner)
    if kind in SELF_SUFFICIENT or kind is tuple:
        value = stored_in(heap, owner, value) if kind in PROXIES else value
        if found := arguments(heap, (key, value), {}):
            operator.setitem(owner, *found[0])
            return
    elif method := read_method(heap, owner, "__setitem__"):
        call(method, owner, key, value)
        return
    elif issubclass(kind, list | dict | deque) and not has_python_method(heap, kind, "__setitem__"):
        store_in_container(heap, owner, key, value)
        return
    call_other(heap, operator.setitem, (owner, key, value), reason=_subscript_reason(owner))


def store_in_container(heap: Heap, container: Any, key: Any, value: Any) -> None:
    base = container_base(type(container))
    try:
        if issubclass(base, dict):
            containers.set_entry(heap, container, as_key(heap, key), value)
        elif (index := as_index(key)) is not None:
            containers.set_entry(heap, container, index, value)
        elif any_is_long(heap, [value]):
            raise Opaque
        else:
            rearrange(heap, container, "__setitem__", data(heap, key), [*iterable(value)])
    except Opaque:
        call_other(heap, base.__setitem__, (container, key, value))


@hook
def delete_item(owner: Any, key: Any) -> None:
    heap = active()
    if heap is None:
        del owner[key]
    elif type(owner) not in SELF_SUFFICIENT and hasattr(type(owner), "__delitem__"):
        call(member(heap, type(owner), "__delitem__"), owner, key)
    else:
        call_other(heap, operator.delitem, (owner, key))


def rearrange(heap: Heap, container: Any, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Call a builtin container's method that moves items about without looking at them."""
    has_objects = not all(type(each) is slice or is_scalar_type(type(each)) for each in args)
    target = containers.mutable(heap, container, has_objects)
    method = getattr(container_base(type(container)), name)
    if not heap.is_outside(target):
        return method(target, *args, **kwargs)
    return heap.meet(method(target, *map(heap.escape(), args), **kwargs))
