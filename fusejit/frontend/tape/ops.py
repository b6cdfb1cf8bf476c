"""What the recorder writes down: operations on views of buffers.

These classes are built for every NumPy call, so they are plain and mutable where frozen ones
would cost microseconds.
"""

from __future__ import annotations

import weakref
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.memory import Memory
from fusejit.ir.line import Line

if TYPE_CHECKING:
    from fusejit.frontend.tape.operations import Operation


class Buffer:
    """An array's worth of memory, which has no storage until a flush finds it still wanted.

    Times count the operations of a recording, from 1.
    """

    name = ""
    storage: Any = None
    # Whether the operation that makes it, if any, has been flushed.
    settled = False
    born = 0
    written = 0
    # Gives the recording array through which the function can still reach the buffer, or None.
    holder: Callable[[], Any] | None = None
    # Whether it is wanted even so.
    is_pinned = False
    # The address of the first element, or 0 for storage of the recorder's own.
    address = 0
    # Whether the storage existed before the call.
    given = False
    # Whether the storage was allocated as zeros, which no operation then stores.
    is_zeroed = False
    # Whether it follows from a lazy array that the function was given, or is made like one.
    is_remote = False
    # The contents, while they are known to follow from Python values alone.
    known: Any = None
    # For a table of numbers, the objects that its entries came from.
    origins: tuple[Any, ...] = ()
    # Buffers that may share bytes with this one.
    peers: tuple[Buffer, ...] = ()
    # Where a rolled loop has put the buffer instead: a row of a stack.
    home: View | None = None
    # False if operations on it need `Session`'s precautions.
    ordinary = True
    # Whether plain NumPy can reach the storage for good, or for as long as some loans live.
    shared = False
    loans: tuple[weakref.ref[Any], ...] = ()
    # The least and greatest values found in views of it that were used as indices.
    ranges: Mapping[tuple[Any, ...], tuple[int, int]] = MappingProxyType({})
    # What a replay calls its storage.
    source = ""

    def __init__(self, form: Form) -> None:
        self.form = form

    @classmethod
    def holding(cls, form: Form, storage: Any) -> Buffer:
        buffer = cls(form)
        buffer.storage, buffer.settled = storage, True
        buffer.is_remote = buffer.is_lazy
        return buffer

    def stored(self, memory: Memory) -> Any:
        """The storage, which is allocated at the first call."""
        # A view of a lazy array is a copy, which a later write would leave behind.
        if self.storage is None or (self.home and memory.is_lazy):
            home = self.home
            self.storage = memory.allocate(self.form) if home is None else home.array(memory)
        return self.storage

    @property
    def is_lazy(self) -> bool:
        """Whether the storage is only a promise of values, like a Dask array."""
        return not (self.storage is None or isinstance(self.storage, np.ndarray))

    @property
    def is_alive(self) -> bool:
        return self.is_pinned or (self.holder is not None and self.holder() is not None)

    @property
    def whole(self) -> View:
        return View(self, self.form)


class Alias(NamedTuple):
    """A view that the user has given a name. `parent` is the named view that it was taken from."""

    name: str
    form: Form
    offset: int
    parent: Alias | None = None

    @property
    def names(self) -> tuple[str, ...]:
        return (self.name, *(self.parent.names if self.parent else ()))


@dataclass(slots=True, eq=False)
class View:
    """Elements of a buffer. The first lies `offset` bytes after the buffer's first.

    In a rolled loop it moves: `steps` holds (depth of the loop, bytes for each trip).
    """

    buffer: Buffer
    form: Form
    offset: int = 0
    alias: Alias | None = None
    steps: tuple[tuple[int, int], ...] = ()

    @property
    def is_whole(self) -> bool:
        return self.form is self.buffer.form and not self.offset

    def array(self, memory: Memory) -> Any:
        storage = self.buffer.stored(memory)
        return storage if self.is_whole else memory.view(storage, self.form, self.offset)

    def housed(self) -> View:
        """The same elements, in the buffer that has their storage."""
        home = self.buffer.home
        if home is None:
            return self
        return View(home.buffer, self.form, home.offset + self.offset, None, self.steps)


class Varying:
    """Stands for the number `value`, on behalf of a caller that follows what is done with it."""

    __slots__ = ()
    value: Any
    # Two with one name are equal in every call.
    name: str

    def fix(self) -> Any:
        """The number, for a use that would go differently with another."""
        return self.value

    def can_be_fixed(self) -> bool:
        """If not, it can only be given to kernels. Asking may fix it."""
        return True

    def cast(self, kind: type) -> Any:
        """The number as a NumPy scalar, which an integer may not fit."""
        return kind(self.value)


@dataclass(slots=True, eq=False)
class Number:
    """A NumPy scalar made from `origin`. Only a literal one is compiled into kernels."""

    value: Any
    is_literal: bool
    origin: Any = None


Operand = View | Number


@dataclass(slots=True, eq=False)
class Op:
    """`target[...] = operation(*operands)`, with every operand read before any write.

    For estimates: the call that it is a part of takes this `share` of NumPy's time over its ops.
    """

    operation: Operation
    line: Line | None
    target: View
    operands: Sequence[Operand]
    share: float = 1.0


@dataclass(slots=True, eq=False)
class Repeat:
    """A rolled loop."""

    trips: int
    body: list[Entry]


Entry = Op | Repeat
