"""Lengths and items of what a loop can go through: ranges, tuples, lists, arrays and their zips."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from fusejit.frontend.capture import records, views
from fusejit.frontend.capture.arithmetic import apply, tried
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import as_index
from fusejit.frontend.capture.integers import bounds, fixed, guess, is_fixable
from fusejit.frontend.capture.mathematics import choose, extremum
from fusejit.frontend.capture.support import sample_of
from fusejit.frontend.capture.values import (
    NUMBERS,
    TABLES,
    Array,
    Backwards,
    Character,
    Computed,
    Drift,
    Entries,
    Generated,
    Grid,
    Invariant,
    Key,
    Location,
    NeedsConstant,
    NewObject,
    Range,
    Refusal,
    Value,
    Zip,
    forced,
    is_iterator,
    is_number,
    range_of,
    type_of,
)
from fusejit.frontend.capture.variables import read
from fusejit.frontend.python.script import UNBOUND
from fusejit.host.program import INT64

# A longer sequence is not taken apart item by item.
LONGEST_UNROLLED = 256
_LONGEST_CHAIN = 16


def new_list(c: Capture, items: Sequence[Value]) -> NewObject:
    made = NewObject()
    c.values[Location(made, Key.CONTENTS)] = tuple(items)
    return made


def contents(c: Capture, sequence: Value) -> Value:
    """A tuple for a sequence that the region has made, and else the sequence."""
    sequence = resolved(c, sequence)
    if isinstance(sequence, Generated):
        return contents(c, sequence.parts[0])
    if records.is_record(sequence) and _is_tuple(sequence.kind):
        return tuple(records.entries_of(c, sequence).values())
    if type_of(sequence) in TABLES:
        return records.keys_of(c, sequence)
    if type_of(sequence) is list and isinstance(sequence, NewObject):
        return resolved(c, c.values[Location(sequence, Key.CONTENTS)])
    return forced(sequence)


def length(c: Capture, sequence: Value) -> Value:
    sequence = contents(c, sequence)
    if type(sequence) in (tuple, str):
        return len(sequence)
    if isinstance(sequence, Array) and sequence.shape:
        return sequence.shape[0]
    if isinstance(sequence, Range):
        start, stop, step = sequence.parts
        if not (step := fixed(c, step)):
            raise Refusal("it raises ValueError")
        return views.count_between(c, start, stop, step)
    if isinstance(sequence, Backwards):
        return sequence.parts[1]
    if isinstance(sequence, Entries):
        return length(c, sequence.parts[0])
    if isinstance(sequence, Grid):
        return reduce(partial(apply, c, operator.mul), (length(c, p) for p in sequence.parts[0]))
    if isinstance(sequence, Invariant) and type(sequence.value) in (str, bytes):
        return c.guards.derive("len({})", sequence)
    if isinstance(sequence, Zip):
        return reduce(partial(extremum, c, min), (length(c, part) for part in sequence.parts[0]))
    if isinstance(sequence, Invariant) and type(sequence.value) is list:
        return read(c, Location(sequence, Key.LENGTH))
    if isinstance(sequence, Invariant) and _is_tuple(type(sequence.value)):
        return c.guards.load("len({})", sequence)
    raise Refusal(f"it goes through an object of type {type_of(sequence).__name__}")


def _is_tuple(kind: type) -> bool:
    """Named tuples count, unless they have their own ways to give their items."""
    return issubclass(kind, tuple) and all(
        getattr(kind, name) is getattr(tuple, name)
        for name in ("__getitem__", "__len__", "__iter__")
    )


def item(c: Capture, sequence: Value, position: Value) -> Value:
    """The item at a position that the sequence is known to have."""
    sequence = contents(c, sequence)
    if isinstance(sequence, Range):
        return _counted(c, sequence, position)
    if isinstance(sequence, Backwards):
        turned, last = sequence.parts[0], apply(c, operator.sub, sequence.parts[1], 1)
        return item(c, turned, apply(c, operator.sub, last, position))
    if isinstance(sequence, Entries):
        key = item(c, sequence.parts[0], position)
        pair = key, records.entry(c, sequence.parts[0], key)
        return {"{}.keys()": key, "{}.values()": pair[1]}.get(sequence.template, pair)
    if isinstance(sequence, Grid):
        return _grid_point(c, sequence.parts[0], position)
    if type_of(sequence) in (str, bytes) and not is_fixable(position, Drift.STABLE):
        code = views.load_at(c, c.guards.load("codes({})", sequence), [position])
        number = Computed(int, c.compute("cast", INT64, code.variable), (0, 0x10FFFF))
        return number if type_of(sequence) is bytes else Character("chr({})", (number,))
    if isinstance(sequence, Zip):
        parts, first = sequence.parts
        found = tuple(item(c, part, position) for part in parts)
        return found if first is None else (apply(c, operator.add, first, position), found[0])
    if isinstance(sequence, Array):
        if len(sequence.shape) == 1:
            return views.load_element(c, sequence, [position])
        return views.view(c, sequence, [position, *[slice(None)] * (len(sequence.shape) - 1)])
    if (
        not is_fixable(position, Drift.STABLE)
        and (found := _number_at(c, sequence, position)) is not None
    ):
        return found
    position = fixed(c, position)
    if not isinstance(sequence, Invariant):
        return sequence[position]
    if type(sequence.value) is list:
        return read(c, Location(sequence, position))
    return c.guards.load("{}[{}]", sequence, position)


def _grid_point(c: Capture, parts: Sequence[Value], position: Value) -> tuple[Value, ...]:
    found: list[Value] = []
    for part in reversed(parts[1:]):
        count = length(c, part)
        found.insert(0, item(c, part, apply(c, operator.mod, position, count)))
        position = apply(c, operator.floordiv, position, count)
    return (item(c, parts[0], position), *found)


def items(c: Capture, sequence: Value) -> tuple[Value, ...]:
    count = fixed(c, length(c, sequence))
    if count > LONGEST_UNROLLED:
        raise Refusal("it takes apart a long sequence")
    with c.holding(sequence) as found:
        found += (item(c, sequence, position) for position in range(count))
        return tuple(found[1:])


def subscript(c: Capture, sequence: Value, key: Value) -> Value:
    """`sequence[key]`, for any but an array."""
    if is_iterator(sequence) or isinstance(sequence, Entries):
        raise Refusal("it raises TypeError")
    if type(key) is slice:
        if isinstance(sequence, Invariant) and type(sequence.value) in (str, bytes):
            return c.guards.derive("{}[{}]", sequence, fixed(c, key))
        if isinstance(sequence, Range):
            picked = tried(range(*fixed(c, sequence.parts)).__getitem__, fixed(c, key))
            return range_of(picked.start, picked.stop, picked.step)
        whole = sequence if type(sequence) is str else items(c, sequence)
        found = tried(operator.getitem, whole, fixed(c, key))
        return new_list(c, found) if type_of(sequence) is list else found
    index = as_index(c, key)
    is_list = isinstance(sequence, Invariant) and type(sequence.value) is list
    if (
        is_list
        and type(index) is int
        and index == -1
        and (sequence, "items") not in c.findings.written
    ):
        c.findings.frozen.add((sequence, "items"))
        if (last := read(c, Location(sequence, Key.LAST))) is UNBOUND:
            raise Refusal("it reads the last item of a list, which only Python has")
        return last
    count = length(c, sequence)
    if type(index) is int and index < 0:
        count = fixed(c, count)
    return item(c, sequence, views.position(c, index, count))


def advanced(c: Capture, position: Value, count: Value) -> Value:
    """A position or a length, further on. It cannot overflow, so there is no check to exit at."""
    if type(count) is int and (type(position) is int or not count):
        return position + count if count else position
    if type(position) is int and not position:
        return count
    total = c.compute("add", INT64, c.operand(position), c.operand(count), is_bounded=True)
    return Computed(int, total, (0, 1 << 62), guess=f"({guess(position)} + {guess(count)})")


def _counted(c: Capture, numbers: Range, position: Value) -> Value:
    start, stop, step = numbers.parts
    if not isinstance(position, Computed):
        return apply(c, operator.add, start, apply(c, operator.mul, position, step))
    # It lies between the ends, so it cannot overflow.
    step = fixed(c, step)
    distance = c.compute("multiply", INT64, position.variable, np.int64(step), is_bounded=True)
    value = c.compute("add", INT64, c.operand(start), distance, is_bounded=True)
    first, last = bounds(c, start), bounds(c, stop)
    limits = (first[0], last[1] - 1) if step > 0 else (last[0] + 1, first[1])
    return Computed(
        int, value, (limits[0], max(limits)), guess=f"({guess(start)} + {step} * {guess(position)})"
    )


def _number_at(c: Capture, sequence: Value, position: Value) -> Value:
    """The item at a position that changes, or None unless all are numbers."""
    if type(sequence) is tuple:
        if not (sequence and all(map(is_number, sequence))):
            return None
        if len(sequence) > _LONGEST_CHAIN:
            return _look_up(c, c.guards.derive("{}", _invariants(sequence)), position)
        found = sequence[-1]
        for at, option in enumerate(sequence[:-1]):
            found = choose(c, apply(c, operator.eq, position, at), option, found)
        return found
    return _look_up(c, sequence, position) if isinstance(sequence, Invariant) else None


def _invariants(numbers: tuple[Value, ...]) -> tuple[Value, ...]:
    if not all(is_fixable(number, Drift.VARYING) for number in numbers):
        raise NeedsConstant("it picks from a long tuple of numbers that change")
    return numbers


def _look_up(c: Capture, sequence: Invariant, position: Value) -> Value:
    """The guards copy the numbers into an array."""
    kinds = set(map(type, sequence.value if c.insists else sample_of(sequence.value)))
    if len(kinds) != 1 or (kind := kinds.pop()) not in NUMBERS:
        return None
    if c.findings.written & {(sequence, "items"), (sequence, "length")}:
        raise NeedsConstant("it reads a list that changes at a position that changes")
    c.findings.frozen |= {(sequence, "items"), (sequence, "length")}
    table = c.guards.load("table({}, {})", sequence, kind)
    return replace(views.load_at(c, table, [position]), type=kind)
