"""The graph of what a call can reach: objects, and the slots in which they hold one another."""

import enum
from dataclasses import dataclass
from typing import Any


class Kind(enum.Enum):
    """How a guard recognises an object."""

    CONSTANT = "as the very same object"
    VALUE = "by its type and value"
    ARRAY = "by its layout, and by where it lies among the other arrays"
    SEQUENCE = "by its type and length"
    MAPPING = "by its keys"
    RECORD = "by its type"
    NAMESPACE = "by nothing but the slots in it"
    OPAQUE = "not at all, so the run must not touch it"


@dataclass(frozen=True, eq=False)
class Node:
    """An object. `path` says how it was first reached, so that two calls can be compared."""

    value: Any
    kind: Kind
    path: tuple[object, ...]


class Absent(enum.Enum):
    """What an empty slot holds."""

    ABSENT = enum.auto()


ABSENT = Absent.ABSENT


@dataclass(frozen=True)
class Attribute:
    """A field that no dict holds: part of a built-in object, or one of `__slots__`."""

    owner: Node
    key: str

    def read(self) -> Any:
        try:
            return getattr(self.owner.value, self.key)
        except (AttributeError, ValueError):  # An empty cell raises ValueError.
            return ABSENT

    def write(self, value: object) -> None:
        if value is not ABSENT:
            object.__setattr__(self.owner.value, self.key, value)
        elif self.read() is not ABSENT:
            object.__delattr__(self.owner.value, self.key)


@dataclass(frozen=True)
class Item:
    """An item of a container, or a name in a namespace."""

    owner: Node
    key: Any

    def read(self) -> Any:
        try:
            return self.owner.value[self.key]
        except LookupError:
            return ABSENT

    def write(self, value: object) -> None:
        if value is ABSENT:
            self.owner.value.pop(self.key, None)
        else:
            self.owner.value[self.key] = value


Slot = Attribute | Item
