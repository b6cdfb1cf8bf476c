"""Stores into objects from outside the call, which wait here until the arrays in them are real."""

import operator
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from fusejit.frontend.numpy.nesting import container_base
from fusejit.frontend.replay.values import ABSENT

# A function, the object that it changes, and its other arguments.
Store = tuple[Any, ...]


class DictView:
    """Stands for `keys()`, `values()` or `items()` of a dict from outside the call.

    The true view would miss the stores that wait, and a view of a copy would miss later ones.
    """

    __slots__ = ("name", "table")

    def __init__(self, table: Any, name: str) -> None:
        self.table, self.name = table, name

    def of(self, table: Any) -> Any:
        """The true view, of the dict itself or of a copy."""
        return getattr(container_base(type(self.table)), self.name)(table)

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        return type(self.of(self.table))

    def __getattr__(self, name: str) -> Any:
        return getattr(self.of(self.table), name)


def _forward(name: str) -> None:
    setattr(DictView, name, lambda self, *args: getattr(self.of(self.table), name)(*args))


# For code with no hooks, as when recording is given up while a view is on the stack.
for _name in ("len", "iter", "reversed", "repr", "eq", "ne", "lt", "le", "gt", "ge"):
    _forward(f"__{_name}__")
for _name in ("and", "or", "sub", "xor", "rand", "ror", "rsub", "rxor"):
    _forward(f"__{_name}__")


class Change:
    """What is to become of one container. Only the last store under a key is kept.

    After anything but such stores and appends, a `copy` holds all of the new contents.
    Until then, `new_keys` counts the stores that make a dict longer.
    """

    __slots__ = ("appended", "copy", "items", "new_keys", "target")

    def __init__(self, target: Any) -> None:
        self.target = target
        self.items: dict[Any, Any] = {}
        self.new_keys = 0
        self.appended: list[Any] = []
        self.copy: Any = None

    def apply_to(self, contents: Any) -> None:
        for key, value in self.items.items():
            contents[key] = value
        if self.appended:
            contents.extend(self.appended)

    def stores(self) -> Iterator[Store]:
        target, base = self.target, container_base(type(self.target))
        if self.copy is not None:
            yield refill, target, self.copy
        for key, value in self.items.items():
            yield operator.setitem if type(target) is base else base.__setitem__, target, key, value
        if self.appended:
            yield base.extend, target, self.appended


class Overlay:
    def __init__(self) -> None:
        # By the identity of the container, or of the object and of a slot's descriptor.
        self.changes: dict[int, Change] = {}
        self._fields: dict[tuple[int, int], Store] = {}

    def __bool__(self) -> bool:
        return bool(self.changes or self._fields)

    def change(self, container: Any) -> Change:
        if id(container) not in self.changes:
            self.changes[id(container)] = Change(container)
        return self.changes[id(container)]

    def field(self, instance: Any, descriptor: Any) -> Any:
        store = self._fields.get((id(instance), id(descriptor)))
        return ABSENT if store is None else store[-1]

    def set_field(self, instance: Any, descriptor: Any, value: Any) -> None:
        self._fields[id(instance), id(descriptor)] = set_field, instance, descriptor, value

    def stores(self) -> list[Store]:
        stores = [store for change in self.changes.values() for store in change.stores()]
        return [*stores, *self._fields.values()]

    def clear(self) -> None:
        self.changes.clear()
        self._fields.clear()


def field_of(instance: Any, descriptor: Any) -> Any:
    """The value in a slot or a cell, or `ABSENT`."""
    try:
        return descriptor.__get__(instance)
    except (AttributeError, ValueError):  # An empty cell raises ValueError.
        return ABSENT


def set_field(instance: Any, descriptor: Any, value: Any) -> None:
    descriptor.__set__(instance, value)


def copy_of(container: Any, items: Any = None) -> Any:
    """A plain container like `container`, with its own items or with others."""
    base = container_base(type(container))
    if items is None:
        items = base.items(container) if issubclass(base, dict) else base.__iter__(container)
    return deque(items, container.maxlen) if base is deque else base(items)


def refill(container: Any, contents: Any) -> None:
    """Give a container other contents, without running any of its class's own code."""
    base = container_base(type(container))
    if base is list:
        list.__setitem__(container, slice(None), contents)
    elif issubclass(base, dict):
        if [*contents][: dict.__len__(container)] != [*base.keys(container)]:
            base.clear(container)
        for key, value in contents.items():
            base.__setitem__(container, key, value)
    else:
        base.clear(container)
        (base.extend if base is deque else base.update)(container, contents)


def undoing(store: Store) -> Callable[[], object]:
    """A function that takes back a store which is about to be made."""
    function, target, *arguments = store
    if function is set_field:
        old = field_of(target, arguments[0])
        if old is ABSENT:
            return lambda: arguments[0].__delete__(target)
        return lambda: set_field(target, arguments[0], old)
    if isinstance(target, dict) and function is not refill:
        base, key = container_base(type(target)), arguments[0]
        old = dict.get(target, key, ABSENT)
        return lambda: base.pop(target, key, None) if old is ABSENT else function(target, key, old)
    contents = copy_of(target)
    return lambda: refill(target, contents)
