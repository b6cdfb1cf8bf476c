"""Loads from lists, dicts and their like, and stores into them, wherever the container is."""

from __future__ import annotations

import operator
from collections import deque
from collections.abc import Iterator
from typing import Any

from fusejit.frontend.code.sites import item_name
from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.numpy.nesting import MANY_ITEMS, container_base, is_bulk_of_atoms, is_numbers
from fusejit.frontend.python.heap import Heap, active
from fusejit.frontend.python.overlay import copy_of, field_of, set_field
from fusejit.frontend.replay.guards import item_of
from fusejit.frontend.replay.values import ABSENT, is_scalar_type
from fusejit.frontend.replay.varying import Followed, fixed

# A longer container is not worth copying in order to put off a change to it.
_MOST_COPIED = 1024


def _own(heap: Heap, container: Any) -> Any:
    """The container that can be used in place of this one, if there is one."""
    if not heap.is_outside(container):
        return container
    change = heap.overlay.changes.get(id(container))
    return change and change.copy


def _method(container: Any, name: str) -> Any:
    return getattr(container_base(type(container)), name)


def entry(heap: Heap, table: Any, key: Any) -> Any:
    """A dict's entry, or `ABSENT`."""
    if not heap.is_outside(table):
        return dict.get(table, key, ABSENT)
    if change := heap.overlay.changes.get(id(table)):
        if change.copy is not None:
            return change.copy.get(key, ABSENT)
        if key in change.items:
            return change.items[key]
    found = dict.get(table, key, None)
    if getattr(type(found), "base", None) and heap.session.memory.holds(found):
        _meet_base(heap, table, getattr(found, "base", None))
    return heap.read(item_name(heap.name_of(table), key), item_of, table, key)


def _meet_base(heap: Heap, table: Any, base: Any) -> None:
    """After `self.inner = self.u[1:-1]`, kernels do best to see the one as a view of the other."""
    if base is not None and len(table) <= _MOST_COPIED and id(base) not in heap.session.given:
        for name, value in list(dict.items(table)):
            if value is base and type(name) is str:
                heap.read(item_name("", name), item_of, table, name)
                return


def element(heap: Heap, sequence: Any, index: int) -> Any:
    if (own := _own(heap, sequence)) is not None:
        return _method(own, "__getitem__")(own, index)
    if change := heap.overlay.changes.get(id(sequence)):
        if -len(change.appended) <= index < 0:
            return change.appended[index]
        size = fixed(heap.read("", _method(sequence, "__len__"), sequence))
        index += (size + len(change.appended)) * (index < 0)
        if not 0 <= index < size:
            return change.appended[index - size if index >= 0 else len(change.appended)]
        if index in change.items:
            return change.items[index]
    name = item_name(heap.name_of(sequence), index)
    return heap.read(name, _method(sequence, "__getitem__"), sequence, index)


def length(heap: Heap, container: Any) -> Any:
    if (own := _own(heap, container)) is not None:
        return _method(own, "__len__")(own)
    change = heap.overlay.changes.get(id(container))
    size = heap.read("", _method(container, "__len__"), container)
    if change and isinstance(container, dict):
        return size + sum(not heap.read("", dict.__contains__, container, k) for k in change.items)
    return size + len(change.appended) if change else size


def contents(heap: Heap, container: Any) -> Any:
    """A container with the same items, to be read at once and not changed."""
    base = container_base(type(container))
    if base is tuple:
        return container
    if (own := _own(heap, container)) is not None:
        return own
    items = _all_items(heap, container)
    if issubclass(base, dict):
        keys = map(fixed, items) if Followed in map(type, items) else items
        items = zip(keys, _items(heap, _values_of, container), strict=False)
    copy = copy_of(container, items)
    if change := heap.overlay.changes.get(id(container)):
        change.apply_to(copy)
    return copy


def loses_class(heap: Heap, container: Any) -> bool:
    """Whether `contents` gives an instance of another class than the container's."""
    return type(container) is not container_base(type(container)) and heap.is_outside(container)


def items_of_set(heap: Heap, container: Any) -> Any:
    """An iterator in the set's own order, which a copy need not have."""
    own = _own(heap, container)
    return iter(_all_items(heap, container) if own is None else _method(own, "__iter__")(own))


def _all_items(heap: Heap, container: Any) -> Any:
    base = container_base(type(container))
    if base.__len__(container) > MANY_ITEMS:
        heap.refuse(f"it reads the whole of a long {base.__name__}")
    return _items(heap, _keys_of, container)


def _keys_of(container: Any) -> tuple[Any, ...]:
    return tuple(_method(container, "__iter__")(container))


def _values_of(table: Any) -> tuple[Any, ...]:
    return tuple(_method(table, "values")(table))


def _items(heap: Heap, reader: Any, container: Any) -> Any:
    script, items = heap.script, reader(container)
    heap.items_seen += len(items)
    if script:
        items = script.guards.load(items, reader, [container])
    if is_numbers(items) or is_bulk_of_atoms(items):
        return items
    keys = _keys_of(container) if reader is _values_of else range(len(items))
    name = heap.name_of(container)
    return [heap.meet(item, item_name(name, key)) for item, key in zip(items, keys, strict=False)]


def elements(sequence: Any) -> Iterator[Any]:
    """Like a list's own iterator, it sees what is appended on the way."""
    index = 0
    while heap := active():
        if index >= length(heap, sequence):
            return
        yield heap.wrap(element(heap, sequence, index))
        index += 1
    while index < len(sequence):
        yield sequence[index]
        index += 1


def live_items(heap: Heap, container: Any, name: str, is_reversed: bool = False) -> Iterator[Any]:
    """The "keys", "values" or "items" of a dict from outside, or a sequence's "values".

    Like Python's own iterators, it gives each value as it is when its turn comes.
    """
    found = contents(heap, container)
    pairs = [*(found.items() if isinstance(found, dict) else enumerate(found))]
    if is_reversed:
        pairs.reverse()
    if name == "keys":
        items = iter([key for key, _ in pairs])
    else:
        items = _kept_current(container, pairs, name == "items")
    return _at_one_size(container, items, len(pairs)) if type(found) is dict else items


def _at_one_size(table: Any, items: Iterator[Any], size: int) -> Iterator[Any]:
    while _size_now(table) == size:
        if (item := next(items, ABSENT)) is ABSENT:
            return
        yield item
        del item
    raise RuntimeError("dictionary changed size during iteration")


def _size_now(table: Any) -> int:
    """It needs no guard, where the keys have one."""
    change = (heap := active()) and heap.overlay.changes.get(id(table))
    if not change:
        return dict.__len__(table)
    return dict.__len__(table) + change.new_keys if change.copy is None else len(change.copy)


def _kept_current(container: Any, pairs: list[tuple[Any, Any]], with_keys: bool) -> Iterator[Any]:
    for key, value in pairs:
        heap = active()
        # While a replay is being written, every store is in the overlay.
        if not (heap and heap.script) or id(container) in heap.overlay.changes:
            value = _reloaded(heap, container, key)
        if value is not ABSENT:
            yield (key, value) if with_keys else value
        elif isinstance(container, list):
            return
        else:
            raise RuntimeError(f"{type(container).__name__} changed size during iteration")


def _reloaded(heap: Heap | None, container: Any, key: Any) -> Any:
    if isinstance(container, dict):
        return entry(heap, container, key) if heap else item_of(container, key)
    if heap is None:
        return container[key] if key < len(container) else ABSENT
    return element(heap, container, key) if key < length(heap, container) else ABSENT


def set_entry(heap: Heap, container: Any, key: Any, value: Any) -> None:
    """Store under a dict's key or a list's index."""
    own = _own(heap, container)
    if own is None and not _must_wait(heap, value):
        own = container
    if own is None and not isinstance(container, dict):
        change = heap.overlay.changes.get(id(container))
        size = fixed(heap.read("", _method(container, "__len__"), container))
        if (change and change.appended) or not -size <= key < size:
            own = mutable(heap, container, may_hold_proxies=True)
            value = heap.escape()(value) if own is container else value
        else:
            key %= size
    if own is None:
        change = heap.overlay.change(container)
        if isinstance(container, dict) and key not in change.items:
            change.new_keys += not dict.__contains__(container, key)
        change.items[key] = value
    else:
        _method(own, "__setitem__")(own, key, value)


def append(heap: Heap, sequence: Any, value: Any) -> None:
    own = _own(heap, sequence)
    if own is None and not _must_wait(heap, value):
        own = sequence
    if own is None and isinstance(sequence, deque) and sequence.maxlen is not None:
        own = mutable(heap, sequence, may_hold_proxies=True)
        value = heap.escape()(value) if own is sequence else value
    if own is None:
        heap.overlay.change(sequence).appended.append(value)
    else:
        _method(own, "append")(own, value)


def mutable(heap: Heap, container: Any, may_hold_proxies: bool) -> Any:
    """The container to make any other change to. If it is outside, so are the values in it."""
    if (own := _own(heap, container)) is not None:
        return own
    is_changed = id(container) in heap.overlay.changes or may_hold_proxies
    reason = f"it rearranges a {type(container).__name__} that outlives it"
    if heap.session.dry_run or (is_changed and len(container) <= _MOST_COPIED):
        if isinstance(container, deque):
            heap.part(container, "maxlen")
        heap.note_store()
        copy, change = contents(heap, container), heap.overlay.change(container)
        change.items, change.appended, change.copy = {}, [], copy
        return copy
    # Threads may rely on one `pop` being atomic, so it is made on the container itself.
    (heap.settle if is_changed else heap.refuse)(reason)
    return container


def field(heap: Heap, instance: Any, descriptor: Any, name: str) -> Any:
    """The value in a slot or a cell, or `ABSENT`."""
    if not heap.is_outside(instance):
        return field_of(instance, descriptor)
    waiting = heap.overlay.field(instance, descriptor)
    return heap.read(name, field_of, instance, descriptor) if waiting is ABSENT else waiting


def store_field(heap: Heap, instance: Any, descriptor: Any, value: Any) -> None:
    if heap.is_outside(instance) and _must_wait(heap, value):
        heap.overlay.set_field(instance, descriptor, value)
    else:
        set_field(instance, descriptor, value)


def _must_wait(heap: Heap, value: Any) -> bool:
    return heap.note_store() or not is_scalar_type(type(value))


def as_index(value: Any) -> int | None:
    """An integer, or a proxy for one, as Python's own."""
    kind = type(value)
    if kind is int:
        return value  # type: ignore[no-any-return]
    if issubclass(kind, Recorded) or is_scalar_type(type(value := fixed(value))):
        return operator.index(value) if hasattr(type(value), "__index__") else None
    return None
