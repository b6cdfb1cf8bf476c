"""Reads and writes names: a frame's own, those in cells, globals and builtins."""

from __future__ import annotations

from fusejit.frontend.capture.choices import has_tag, narrowed, select
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.frames import is_transient
from fusejit.frontend.capture.values import (
    UNTOUCHED,
    Array,
    Choice,
    Key,
    Lazy,
    Location,
    Refusal,
    Value,
    inside,
)
from fusejit.frontend.python.script import UNBOUND


def read(c: Capture, location: Location) -> Value:
    """What a location holds, which is `UNBOUND` only if it is so on every path."""
    value = c.read(location)
    if value is UNTOUCHED:
        return c.at_entry(location)
    if not isinstance(value, Choice):
        return value
    choice = value
    is_untouched = any(option is UNTOUCHED for option in choice.options.values())
    if is_untouched and (first := c.at_entry(location)) is not UNBOUND:
        cases = [
            (has_tag(c, choice, tag), lambda found=first if option is UNTOUCHED else option: found)
            for tag, option in choice.options.items()
        ]
        value = select(c, cases)
        if any(isinstance(part, Array) for part in inside(value, c.values)):
            # Merged anew for each read, one view would become several objects.
            c.values[location] = value
    if isinstance(value, Choice):
        bound = (tag for tag, v in value.options.items() if v is not UNBOUND and v is not UNTOUCHED)
        return narrowed(c, value, list(bound))
    return value


def load_name(c: Capture, name: str) -> Value:
    frame = c.frame
    if name in frame.scope:
        return frame.scope[name]
    if frame.closure and name in frame.closure and not frame.closure[name][0]:
        return frame.closure[name][1]
    value = read(c, location_of(c, name))
    if value is UNBOUND and name not in frame.script.variables:
        value = read(c, Location(c.guards.load("{}.__builtins__", frame.function), name))
    if value is UNBOUND:
        raise Refusal(f"it reads {name!r} before anything is assigned to it")
    return _named(value, name, rename=False)


def store_name(c: Capture, name: str, value: Value) -> None:
    c.write(location_of(c, name), _named(kept(value), name, rename=True))


def kept(value: Value) -> Value:
    """A value in a form that can outlast its statement."""
    if isinstance(value, Lazy):
        return value.force()
    if is_transient(value):
        raise Refusal("it keeps an iterator")
    return value


def location_of(c: Capture, name: str) -> Location:
    frame, load = c.frame, c.guards.load
    script = frame.script
    if name not in script.variables:
        return Location(load("{}.__globals__", frame.function), name)
    if frame.closure and name in frame.closure:
        return Location(frame.closure[name][1], Key.CONTENTS)
    if frame is c.frames[0]:
        if name in script.shared:
            return Location(load("cells[{}]", script.variables.index(name)), Key.CONTENTS)
    elif name in script.code.co_freevars:
        cell = load("{}.__closure__[{}]", frame.function, script.code.co_freevars.index(name))
        return Location(cell, Key.CONTENTS)
    return Location(frame, name)


def _named(value: Value, name: str, rename: bool) -> Value:
    """Kernels call an array by the user's name for it."""
    if isinstance(value, Array):
        is_new = value.base.pointer is None and value.is_owner is True
        if not value.base.name or (rename and is_new):
            value.base.name = name
    return value
