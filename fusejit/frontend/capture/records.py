"""Dicts and plain objects that a region makes. They are never built unless Python needs them."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.integers import fixed
from fusejit.frontend.capture.values import (
    Invariant,
    Key,
    Location,
    NewObject,
    Refusal,
    Value,
    inside,
    is_constant,
)
from fusejit.frontend.capture.variables import kept, read
from fusejit.frontend.python.script import UNBOUND


def is_record(value: Value) -> bool:
    return isinstance(value, NewObject) and value.kind is not list


def new_record(c: Capture, kind: type, entries: Mapping[Any, Value]) -> NewObject:
    made = NewObject(kind=kind)
    c.values[Location(made, Key.CONTENTS)] = tuple((k, kept(v)) for k, v in entries.items())
    return made


def entries_of(c: Capture, record: NewObject) -> dict[Any, Value]:
    pairs = resolved(c, c.values[Location(record, Key.CONTENTS)])
    if not all(is_constant(key) for key, _ in pairs):
        raise Refusal("an object has other entries on other paths")
    return dict(pairs)


def set_entry(c: Capture, record: NewObject, key: Any, value: Value) -> None:
    entries = entries_of(c, record)
    is_iterated = any(
        record is v for f in c.frames for v in inside(tuple(f.running().values()), c.values)
    )
    if key not in entries and is_iterated:
        raise Refusal("it adds a key to a dict that a loop is going through")
    replace_contents(c, record, tuple({**entries, key: kept(value)}.items()))


def replace_contents(c: Capture, owner: NewObject, contents: tuple[Value, ...]) -> None:
    if owner.is_merged:
        raise Refusal("it changes an object that may be one of several")
    if any(part is owner for part in inside(contents, c.values)):
        raise Refusal("it puts an object inside itself")
    c.write(Location(owner, Key.CONTENTS), contents)


def as_key(c: Capture, key: Value) -> Any:
    key = fixed(c, key)
    parts = key if type(key) is tuple else (key,)
    if not all(type(part) in (str, int, type(None)) for part in parts):
        raise Refusal("it looks up a key that is not made of strings and integers")
    return key


def in_dict(c: Capture, table: Invariant, key: Value) -> Location:
    """Python may store to a dict at once, or the region at its exits, but not both."""
    if (table, "steps") in c.findings.written:
        raise Refusal("it reads a dict that it adds keys to")
    location = Location(table, as_key(c, key))
    c.findings.frozen.add((table, "keys"))
    return location


def keys_of(c: Capture, table: Value) -> tuple[Any, ...]:
    """Of a dict from outside or a new one."""
    if isinstance(table, NewObject):
        return tuple(entries_of(c, table))
    in_dict(c, table, None)
    keys = c.guards.load("tuple({})", table)
    if type(keys) is not tuple:
        raise Refusal("it goes through a large dict")
    return tuple(as_key(c, key) for key in keys)


def entry(c: Capture, table: Value, key: Value) -> Value:
    """`UNBOUND` if there is none."""
    if isinstance(table, NewObject):
        return entries_of(c, table).get(as_key(c, key), UNBOUND)
    return read(c, in_dict(c, table, key))
