"""Makes one set of values out of those on several paths, with a variable wherever they differ."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import replace

import numpy as np

from fusejit.frontend.capture.context import Capture, TooLarge
from fusejit.frontend.capture.frames import Edge, Frame
from fusejit.frontend.capture.integers import guess
from fusejit.frontend.capture.values import (
    GREATEST_INT,
    LEAST_INT,
    NUMBERS,
    UNTOUCHED,
    Array,
    Base,
    Built,
    Choice,
    Closure,
    Computed,
    Invariant,
    Key,
    Lazy,
    Location,
    Memory,
    NewObject,
    Reduced,
    Selected,
    Value,
    dtype_of,
    identity,
    is_number,
    is_placeholder,
    is_row_major,
    parts_of,
    steady_value,
    type_of,
    with_parts,
)
from fusejit.frontend.python.script import UNBOUND
from fusejit.host.program import INT64, Compute, DType, Move, Operand, Step, Variable

RESULT = Location(None, Key.RESULT)
# What one place holds on each edge.
Column = Sequence[Value]
# Stands in a column for an edge that has a value of another type.
_ABSENT = object()
# A smaller constant is more likely the start of a count.
_LEAST_TELLING = 16


class Join:
    """`values` stand for those of any of the edges, once `connect` has added the moves.

    Each of `phis` is a new variable, and what each edge gives it. `widened` says that the join is
    more general than edge number `model` in some other way, such as in types or aliases. It
    `needs_peeling` if an array has lost its constant form, or is an array on only some edges.
    """

    def __init__(self, c: Capture, edges: Sequence[Edge], model: int = 0) -> None:
        self.values: dict[Location, Value] = {}
        self.phis: dict[tuple[Hashable, ...], tuple[Variable, list[Operand]]] = {}
        self.widened = self.needs_peeling = False
        self._c, self._edges, self._model = c, edges, model
        self._joined: dict[Hashable, Value] = {}
        self.memories: dict[Memory, Column] = {}
        self._stand_ins: dict[tuple[int, Value], Value] = {}
        places = dict.fromkeys(at for edge in edges for at in edge.values)
        for at in places:
            if not isinstance(at.owner, NewObject):
                self.values[at] = self.value([self._at(edge, at) for edge in edges])
        self.value([c.held()] * len(edges))
        self._find_aliases()

    def connect(self, edge: int, code: list[Step], targets: Sequence[Variable] = ()) -> None:
        phis = list(self.phis.values())
        if phis:
            sources = tuple(given[edge] for _, given in phis)
            code.append(Move(tuple(targets or (phi for phi, _ in phis)), sources))

    def _at(self, edge: Edge, at: Location) -> Value:
        if at in edge.values:
            return edge.values[at]
        if isinstance(at.owner, Frame) and at.owner is not self._c.frames[0]:
            return UNBOUND
        # What has not been read need not be loaded, or guarded.
        return self._c.initial.get(at, UNTOUCHED)

    def value(self, column: Column) -> Value:
        column = [_plain(value) for value in column]
        key = tuple(map(identity, column))
        if key not in self._joined:
            self._joined[key] = self._value(column, len(set(key)) == 1)
        return self._joined[key]

    def _value(self, column: Column, is_same: bool) -> Value:
        if is_same:
            self._keep(column[0])
            return column[0]
        options = [self._options(value) for value in column]
        tags = list(dict.fromkeys(tag for found in options for tag in found))
        joined = {tag: self._alike([found.get(tag, _ABSENT) for found in options]) for tag in tags}
        if len(tags) == 1:
            return joined[tags[0]]
        self.widened |= len(options[self._model]) < len(tags)
        solid = [value for value in joined.values() if not is_placeholder(value)]
        self.needs_peeling |= len(solid) > 1 and not all(map(is_number, solid))
        given = [
            value.tag if isinstance(value, Choice) else np.int64(next(iter(found), 0))
            for value, found in zip(column, options, strict=True)
        ]
        return Choice(self._phi(given, INT64, force=True), joined)  # type: ignore[arg-type]

    def _keep(self, value: Value) -> None:
        """Go through a value that is the same on all paths, for its lists and its memory."""
        if isinstance(value, NewObject):
            self._list([value] * len(self._edges))
        elif isinstance(value, Array):
            self.memories[value.memory] = [value.memory] * len(self._edges)
        else:
            if isinstance(value, Selected):
                self._standing_for([value] * len(self._edges), value)
            for part in value.options.values() if isinstance(value, Choice) else parts_of(value):
                self.value([part] * len(self._edges))

    def _options(self, value: Value) -> dict[int, Value]:
        if value is _ABSENT:
            return {}
        return value.options if isinstance(value, Choice) else {_tag_of(self._c, value): value}

    def _alike(self, column: Column) -> Value:
        """Joins values of one kind."""
        first = next(value for value in column if value is not _ABSENT)
        if isinstance(first, Array):
            return self._array(column, first)
        if isinstance(first, NewObject):
            return self._list(column)
        if _is_native_number(first):
            return self._number(column, type_of(first))
        if type(first) not in (tuple, slice) and not isinstance(first, Built):
            return first
        rows = [[v] * len(parts_of(first)) if v is _ABSENT else parts_of(v) for v in column]
        parts = tuple(map(self.value, zip(*rows, strict=True)))
        if isinstance(first, Selected):
            return self._standing_for(column, Selected(first.template, parts))
        if isinstance(first, Built):
            return replace(first, parts=parts)
        return with_parts(first, parts)

    def _number(self, column: Column, kind: type) -> Value:
        if len(set(map(identity, column))) == 1:
            return column[0]
        dtype = dtype_of(kind)
        given = [dtype.type(0) if v is _ABSENT else self._c.operand(v) for v in column]
        variable = self._phi(given, dtype, force=True)
        assert isinstance(variable, Variable)
        number = Computed(kind, variable, guess=_guess(self._c, column) if kind is int else None)
        return self._joined.setdefault((variable, kind), number)

    def _phi(self, given: list[Operand], dtype: DType, force: bool) -> Operand:
        key = tuple(g if isinstance(g, Variable) else (g.dtype, g.tobytes()) for g in given)
        if len(set(key)) == 1 and not force:
            return given[0]
        return self.phis.setdefault(key, (Variable(dtype), given))[0]

    def _list(self, column: Column) -> NewObject:
        lists = [value for value in column if value is not _ABSENT]
        joined: NewObject = lists[0]
        if all(other is joined for other in lists):
            # Where this place has something else, another may still have the list.
            at = Location(joined, Key.CONTENTS)
            column = [joined if at in edge.values else _ABSENT for edge in self._edges]
        else:
            joined = NewObject(joined.kind, is_merged=True)
            self.widened |= not getattr(column[self._model], "is_merged", False)
        at = Location(self._standing_for(column, joined), Key.CONTENTS)
        if at not in self.values:
            self.values[at] = ()
            self.values[at] = self.value(
                [
                    each if each is _ABSENT else edge.values[Location(each, Key.CONTENTS)]
                    for each, edge in zip(column, self._edges, strict=True)
                ]
            )
        return joined

    def _standing_for(self, column: Column, joined: Value) -> Value:
        """Python is given a new object for each, so a change through one must show in no other."""
        for key in enumerate(column):
            if key[1] is not _ABSENT and self._stand_ins.setdefault(key, joined) is not joined:
                raise TooLarge("two names have one new list or selection on only some paths")
        return joined

    def _array(self, column: Column, first: Array) -> Array:
        arrays = [array for array in column if array is not _ABSENT]
        shape, strides = (self._extents(_fields(column, name)) for name in ("shape", "strides"))
        if len({(a.offset, _form(a.base)) for a in arrays}) == 1:
            offset, bases = first.offset, _fields(column, "base")
        else:
            pairs = zip(column, self._edges, strict=True)
            offset, bases = 0, [a if a is _ABSENT else _rebased(a, edge) for a, edge in pairs]
            self.widened |= not getattr(column[self._model], "is_its_base", False)
        key = ("base", *bases)
        if key not in self._joined:
            self._joined[key] = self._base(bases)
        owners = set(_fields(arrays, "is_owner"))
        is_owner = (
            owners.pop() if owners < {True, False} else self.value(_fields(column, "is_owner"))
        )
        return Array(
            self._joined[key], first.dtype, shape, strides, offset, is_owner, first.writeable
        )

    def _base(self, column: Column) -> Base:
        first: Base = next(base for base in column if base is not _ABSENT)
        memory = self._memory(_fields(column, "memory"))
        if all(base is first for base in column):
            return first
        shape, strides = (self._extents(_fields(column, name)) for name in ("shape", "strides"))
        given = [np.int64(0) if base is _ABSENT else base.pointer for base in column]
        pointer = self._phi(given, INT64, force=False)
        assert isinstance(pointer, Variable)
        return Base(memory, first.dtype, shape, strides, pointer, first.name)

    def _memory(self, column: Column) -> Memory:
        key = ("memory", *column)
        if key not in self._joined:
            memories = [memory for memory in column if memory is not _ABSENT]
            joined = memories[0]
            if any(memory is not joined for memory in column):
                given = [np.int64(-1) if m is _ABSENT else m.owner for m in column]
                pools = frozenset().union(*(memory.pools for memory in memories))
                joined = Memory(joined.family, self._phi(given, INT64, force=True), pools)
                # It is as old as the oldest, for a comprehension that may write only its own.
                joined.serial = min(memory.serial for memory in memories)
                for memory in memories:
                    joined.family.unite(memory.family)
                self.widened |= pools != getattr(column[self._model], "pools", None)
            self._joined[key], self.memories[joined] = joined, column
        found: Memory = self._joined[key]
        return found

    def _extents(self, rows: Column) -> tuple[Value, ...]:
        """Those that are equal at this entry are taken to be constant, as kernels need."""
        rank = len(next(row for row in rows if row is not _ABSENT))
        joined = []
        for column in zip(*([row] * rank if row is _ABSENT else row for row in rows), strict=True):
            present = [value for value in column if value is not _ABSENT]
            hints = {steady_value(value) for value in present}
            if len(hints) > 1 or None in hints:
                joined.append(self.value(column))
                self.needs_peeling |= (
                    joined[-1] is not present[0] and steady_value(present[0]) is not None
                )
            elif len(set(present)) == 1:
                joined.append(present[0])
            else:
                for value in present:
                    if isinstance(value, Invariant):
                        self._c.guards.fix(value)
                joined.append(hints.pop())
        return tuple(joined)

    def _find_aliases(self) -> None:
        edges = len(self._edges)
        columns: dict[Memory, Column] = {
            array.memory: [array.memory] * edges for array in self._c.guards.arrays
        }
        columns |= self.memories
        for memory, column in columns.items():
            for other, theirs in columns.items() if column[0] is not memory else ():
                meet = [
                    a is not _ABSENT and b is not _ABSENT and a.may_alias(b)
                    for a, b in zip(column, theirs, strict=True)
                ]
                if other is not memory and any(meet):
                    memory.aliases.add(other)
                    self.widened |= not meet[self._model]


def join(c: Capture, edges: Sequence[Edge], is_whole: bool = True) -> dict[Location, Value]:
    """Unless the edges have all that is live, the aliases that it finds are not all there are."""
    joined = Join(c, edges)
    for number, edge in enumerate(edges):
        joined.connect(number, edge.code)
    for memory, column in () if is_whole else joined.memories.items():
        if memory not in column:
            memory.options = tuple(each for each in column if each is not _ABSENT)
    return joined.values


def _tag_of(c: Capture, value: Value) -> int:
    """The same for values that one set of variables can stand for."""
    kind: object
    if isinstance(value, Array):
        kind = value.dtype, len(value.shape), value.writeable, is_row_major(value)
    elif isinstance(value, Built):
        kind = type(value), value.template, len(value.parts)
        if isinstance(value, Closure):
            kind = kind, id(value.code), identity(value.parts[0])
    elif type(value) in (tuple, slice, NewObject):
        kind = type(value), type_of(value), len(parts_of(value))
    else:
        kind = type_of(value) if _is_native_number(value) else identity(value)
    return c.tags.setdefault(kind, len(c.tags))


def _guess(c: Capture, column: Column) -> str | None:
    """A length that only some paths shorten is likely to stay of the order of the longest."""
    guesses = [guess(value) for value in column if _is_telling(value)]
    return max(guesses, key=c.guards.evaluate, default=None)


def _is_telling(number: Value) -> bool:
    if isinstance(number, Computed):
        return number.guess is not None
    return isinstance(number, Invariant) or (type(number) is int and number > _LEAST_TELLING)


def _plain(value: Value) -> Value:
    if isinstance(value, Reduced):
        return value.loaded or value
    return value.stored or value if isinstance(value, Lazy) else value


def _is_native_number(value: Value) -> bool:
    number = value.value if isinstance(value, Invariant) else value
    is_wide = type(number) is int and not LEAST_INT <= number <= GREATEST_INT
    return type_of(value) in NUMBERS and not is_wide


def _fields(column: Column, field: str) -> list[Value]:
    return [value if value is _ABSENT else getattr(value, field) for value in column]


def _form(base: Base) -> Hashable:
    return base.dtype, tuple(
        steady_value(n) if steady_value(n) is not None else n for n in base.shape + base.strides
    )


def _rebased(array: Array, edge: Edge) -> Base:
    if array.is_its_base:
        return array.base
    pointer = start = array.base.pointer
    if array.offset:
        assert start is not None
        pointer = Variable(INT64)
        edge.code.append(Compute(pointer, "add", (start, np.int64(array.offset))))
    return Base(array.memory, array.dtype, array.shape, array.strides, pointer, array.base.name)
