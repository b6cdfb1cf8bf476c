"""What capture knows about the user's objects.

A value is one of the classes here, a tuple or slice of values, or else a plain constant.
"""

from __future__ import annotations

import enum
import itertools
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from dataclasses import dataclass, field
from types import CodeType, FunctionType
from typing import Any, NamedTuple

import numpy as np

from fusejit.frontend.python.script import UNBOUND
from fusejit.host.program import DType, Family, Operand, Variable
from fusejit.immutable import immutable

Value = Any

PYTHON_NUMBERS = (bool, int, float, complex)
NUMPY_NUMBERS = tuple(np.dtype(code).type for code in "?bBhHiIlLqQefdFD")
NUMBERS = frozenset(PYTHON_NUMBERS + NUMPY_NUMBERS)
LEAST_INT, GREATEST_INT = -(1 << 63), (1 << 63) - 1

# A `defaultdict` is read as a dict, so a key that it lacks is left to Python.
TABLES = (dict, defaultdict)

next_serial = itertools.count().__next__


class Refusal(Exception):
    """Leaves what is being evaluated to Python. The argument tells the user why."""


class NeedsConstant(Refusal):
    """A refusal that unrolling a loop around it may mend."""


class NoKernel(Refusal):
    """The call can still be a step back into Python."""


class Drift(enum.IntEnum):
    """How a number has differed between entries to a region, and so where it counts as constant."""

    STABLE = 0  # in branches, offsets and extents
    CHANGED = 1  # only where a constant is needed, as in extents
    VARYING = 2  # nowhere


@immutable(eq=False)
class Invariant:
    """An object that the guards load or work out on entry. It has `value` at this entry.

    Its type is guarded. `path` names it in the same way in every capture.
    """

    number: int
    value: Any
    path: str
    drift: Drift = Drift.STABLE

    @property
    def name(self) -> str:
        return f"v{self.number}"


@immutable(eq=False)
class Computed:
    """A Python or NumPy scalar of `type` in native code. An integer lies within `bounds`.

    `origin` is the function and operands that gave it. `guess` is source for a typical value.
    """

    type: type
    variable: Variable
    bounds: tuple[int, int] | None = None
    origin: tuple[Callable[..., Any], tuple[Value, ...]] | None = None
    guess: str | None = None


@dataclass(eq=False)
class Memory:
    """One allocation: a slot of one of `pools`, or for a negative `owner`, an array from outside.

    It has no owner until the kernel that makes it is launched.
    """

    family: Family = field(default_factory=Family)
    owner: Operand | None = None
    pools: frozenset[int] = frozenset()
    given: Invariant | None = None
    # Older allocations that may be this one, or overlap it.
    aliases: set[Memory] = field(default_factory=set)
    # It is one of these, if there are any.
    options: tuple[Memory, ...] = ()
    serial: int = field(default_factory=next_serial)

    def may_alias(self, other: Memory) -> bool:
        if other is self or other in self.aliases or self in other.aliases:
            return True
        # An array from outside may have been loaded after the join that made the other.
        if (self.given or other.given) and not self.aliases.isdisjoint(other.aliases):
            return True
        return any(map(other.may_alias, self.options)) or any(map(self.may_alias, other.options))


@dataclass(eq=False)
class Base:
    """Elements of a memory, of which kernels take views at constant offsets."""

    memory: Memory
    dtype: DType
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    pointer: Variable | None = None
    name: str = ""


@immutable(eq=False)
class Array:
    """A view `offset` bytes into `base`, or, if it `is_owner`, the memory's own array object."""

    base: Base
    dtype: DType
    shape: tuple[Value, ...]
    strides: tuple[Value, ...]
    offset: int = 0
    is_owner: Value = False
    writeable: bool = True

    @property
    def memory(self) -> Memory:
        return self.base.memory

    @property
    def is_its_base(self) -> bool:
        base = self.base
        form = (self.offset, self.dtype, self.shape, self.strides)
        return form == (0, base.dtype, base.shape, base.strides)

    @classmethod
    def of(cls, base: Base, is_owner: Value = True, writeable: bool = True) -> Array:
        return cls(base, base.dtype, base.shape, base.strides, 0, is_owner, writeable)


@dataclass(eq=False)
class Lazy:
    """An array expression within one statement, as a function from indices to an element.

    `reads` are the arrays that it reads, and whether only at the element's own indices.
    `parts` are the lazy arrays that it is made of, at any depth.
    """

    dtype: DType
    shape: tuple[Value, ...]
    element: Callable[[tuple[Value, ...]], Value]
    reads: tuple[tuple[Array, bool], ...]
    parts: tuple[Lazy, ...]
    store: Callable[[Lazy], Array]
    stored: Array | None = None

    def force(self) -> Array:
        if self.stored is None:
            self.stored = self.store(self)
        return self.stored


@dataclass(eq=False)
class Reduced:
    """A NumPy scalar that a pending kernel will give."""

    array: Array
    loaded: Computed | None = None


@dataclass(eq=False)
class NewObject:
    """A mutable object made in the region. Its `Key.CONTENTS` are a list's items, or else pairs.

    One that a join has merged with another cannot be changed.
    """

    kind: type = list
    is_merged: bool = False
    serial: int = field(default_factory=next_serial)


@immutable(eq=False)
class Built:
    """An immutable object, which Python makes by `template.format(*parts)` if it is ever needed."""

    template: str
    parts: tuple[Value, ...]


class Text(Built):
    """A string formatted from numbers."""


class Range(Built):
    """Its parts are the start, the stop and the step."""


class Method(Built):
    """Its parts are a function or a name, and the object that it is bound to."""


class Zip(Built):
    """Its parts are those of `cursors.Zipped`. It stands for an iterator, so it is never kept."""


class Backwards(Built):
    """Its parts are a list, a dict or a view of one, and the length that it had."""


class Grid(Built):
    """Its one part has those of `cursors.Product`. It stands for an iterator too."""


class Entries(Built):
    """A view of the keys, the values or the items of its one part, a dict."""


class Character(Built):
    """A string of one character. Its one part is the code point."""


class Generated(Built):
    """An iterator over its one part, as from a generator expression. It is never kept."""


@immutable(eq=False)
class Closure(Built):
    """A function that the region makes. Its parts are the arguments of `support.closure`."""

    code: CodeType


@immutable(eq=False)
class Selected(Built):
    """`values[mask]`, and the recorder's own selection, until a join has parted them."""

    recorded: Any = None
    # The array that was indexed, the statement that did so, and the count of writes by then.
    source: tuple[Array, object, int] | None = None


@immutable(eq=False)
class Choice:
    """It is `options[tag]`, where `tag` is known only at run time.

    The options differ in type, and the newest is last.
    """

    tag: Variable
    options: dict[int, Value]


class Untouched:
    """The type of what a location has on a path that has not written it."""


UNTOUCHED = Untouched()


class Location(NamedTuple):
    """A variable of a frame, an item of a dict or list, a slot, or the contents of a cell."""

    owner: Any
    key: Hashable


class Key(enum.Enum):
    """Keys of locations that no dict can have."""

    CONTENTS = enum.auto()  # of a cell, or of a new object as a tuple
    LENGTH = enum.auto()  # of a list that is appended to
    LAST = enum.auto()  # its last item
    RESULT = enum.auto()  # what the paths to a join have worked out


_SYMBOLIC = (Invariant, Computed, Array, Lazy, Reduced, NewObject, Built, Choice, Untouched)


def range_of(start: Value, stop: Value, step: Value) -> Range:
    return Range("range({}, {}, {})", (start, stop, step))


def zip_of(sequences: Value, first: Value = None) -> Zip:
    """With a `first` number, it is `enumerate` of the one sequence."""
    return Zip("Zipped({}, {})", (sequences, first))


def grid_of(sequences: Value) -> Grid:
    return Grid("Product({})", (sequences,))


def bound_method(function: Value, owner: Value) -> Method:
    return Method("MethodType({}, {})", (function, owner))


def named_method(name: str, owner: Value) -> Method:
    return Method("getattr({1}, {0})", (name, owner))


def parts_of(value: Value) -> tuple[Value, ...]:
    if type(value) is tuple:
        return value
    if type(value) is slice:
        return value.start, value.stop, value.step
    return value.parts if isinstance(value, Built) else ()


def with_parts(like: tuple[Value, ...] | slice, parts: Iterable[Value]) -> Value:
    """A tuple or a slice, whichever `like` is."""
    return tuple(parts) if type(like) is tuple else slice(*parts)


def forced(value: Value) -> Value:
    """A lazy array once it is stored, and any other value as it is."""
    return value.force() if isinstance(value, Lazy) else value


def is_constant(value: Value) -> bool:
    return not isinstance(value, _SYMBOLIC) and all(map(is_constant, parts_of(value)))


def type_of(value: Value) -> type:
    """The type of the user's object. A `Choice` has none, and gives its own."""
    if isinstance(value, Computed):
        return value.type
    if isinstance(value, Invariant):
        return type(value.value)
    if isinstance(value, Reduced):
        return value.array.dtype.type
    if isinstance(value, NewObject):
        return value.kind
    return _TYPES.get(type(value), type(value))


_TYPES: dict[type, type] = {
    **dict.fromkeys((Array, Lazy, Selected), np.ndarray),
    **{Character: str, Text: str, Range: range, Zip: zip, Closure: FunctionType},
}


def is_number(value: Value) -> bool:
    if isinstance(value, Choice):
        return all(map(is_number, value.options.values()))
    return type_of(value) in NUMBERS


def is_array(value: Value) -> bool:
    return isinstance(value, Array | Lazy | Selected)


def is_iterator(value: Value) -> bool:
    """Capture reads it by position like a sequence, which Python's own object is not."""
    return isinstance(value, Zip | Grid | Generated)


def is_placeholder(value: Value) -> bool:
    return value is None or value is UNBOUND or value is UNTOUCHED


def is_row_major(array: Array) -> bool:
    """Whether strides shrink along the axes. Those known only at run time are made to."""
    pairs = zip(map(steady_value, array.shape), map(steady_value, array.strides), strict=True)
    steps = [abs(stride) for extent, stride in pairs if stride and extent != 1]
    return steps == sorted(steps, reverse=True)


def steady_value(extent: Value) -> int | None:
    """An extent or a stride at this entry, unless it keeps changing."""
    if isinstance(extent, Invariant):
        return None if extent.drift is Drift.VARYING else int(extent.value)
    return extent if type(extent) is int else None


def dtype_of(kind: type) -> DType:
    """How native code holds a number of this type."""
    return np.dtype(np.int64 if kind is int else kind)


def identity(value: Value) -> object:
    """Equal only for values that nothing can tell apart: not for 1 and 1.0, or 0.0 and -0.0."""
    kind = type(value)
    if kind is tuple or kind is slice:
        return kind, *map(identity, parts_of(value))
    if kind in NUMBERS or kind is str or isinstance(value, np.dtype):
        return kind, repr(value)
    return _Itself(value)


class _Itself:
    """Compares by identity, and keeps the object alive."""

    __slots__ = ("value",)

    def __init__(self, value: Any) -> None:
        self.value = value

    def __hash__(self) -> int:
        return id(self.value)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Itself) and other.value is self.value


def inside(value: Value, lists: dict[Location, Value]) -> Iterator[Value]:
    """The value and all that it holds. `lists` has the contents of new objects."""
    waiting, seen = [value], set()
    while waiting:
        found = waiting.pop()
        yield found
        if isinstance(found, Choice):
            waiting += found.options.values()
        elif isinstance(found, Reduced) and found.loaded is None:
            waiting.append(found.array)
        elif isinstance(found, Lazy):
            waiting += [found.stored] if found.stored else [array for array, _ in found.reads]
        elif isinstance(found, NewObject) and found not in seen:
            seen.add(found)
            waiting.append(lists[Location(found, Key.CONTENTS)])
        else:
            waiting += parts_of(found)
