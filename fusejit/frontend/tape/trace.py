"""The structure of a flushed tape, with buffers and numbers replaced by their slots."""

from __future__ import annotations

import enum
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.operations import Operation
from fusejit.frontend.tape.ops import Alias, Buffer, Entry, Number, Op, View
from fusejit.ir.expr import Const, DType
from fusejit.ir.line import Line
from fusejit.ir.program import VECTOR_BYTES

# Builds a named tuple in a third of the time that its constructor takes.
_make = tuple.__new__


class Role(enum.IntEnum):
    STORED = enum.auto()  # has its contents from before the segment
    KEPT = enum.auto()  # made in the segment, and wanted after it
    TEMPORARY = enum.auto()


class Slot(NamedTuple):
    """A buffer. `memory` is the first slot that it may share bytes with."""

    name: str
    form: Form
    role: Role
    memory: int
    phase: int


class Access(NamedTuple):
    """A `View` of the buffer in `slot`."""

    slot: int
    form: Form
    offset: int
    alias: Alias | None
    steps: tuple[tuple[int, int], ...]

    def swept(self, trips: Sequence[int]) -> Form:
        """All that it covers, with a leading axis for each loop that moves it."""
        if not self.steps:
            return self.form
        counts = tuple(trips[depth] for depth, _ in self.steps)
        steps = tuple(step for _, step in self.steps)
        return Form(counts + self.form.shape, steps + self.form.strides, self.form.dtype)


class Statement(NamedTuple):
    """An `Op`. An operand that is an int is a scalar's slot."""

    operation: Operation
    line: Line | None
    target: Access
    operands: tuple[Access | Const | int, ...]
    share: float = 1.0

    @property
    def accesses(self) -> list[Access]:
        return [self.target, *[found for found in self.operands if type(found) is Access]]


class Repetition(NamedTuple):
    trips: int
    body: tuple[Statement | Repetition, ...]


Part = Statement | Repetition


class Trace(NamedTuple):
    """`returned` lists the slots that the function returns, in order."""

    name: str
    slots: tuple[Slot, ...]
    scalars: tuple[tuple[str, DType], ...]
    parts: tuple[Part, ...]
    returned: tuple[int, ...]


def statements(
    parts: Iterable[Part], trips: tuple[int, ...] = ()
) -> Iterator[tuple[Statement, tuple[int, ...]]]:
    """Every statement, with the trip counts of the loops around it."""
    for part in parts:
        if isinstance(part, Statement):
            yield part, trips
        else:
            yield from statements(part.body, (*trips, part.trips))


class TraceBuilder:
    """Numbers the buffers and scalars of some entries as it meets them."""

    def __init__(self) -> None:
        self.buffers: dict[Buffer, int] = {}
        self.numbers: list[Number] = []
        self._scalar_slots: dict[tuple[int, type], int] = {}

    def trace(
        self,
        name: str,
        entries: Sequence[Entry],
        is_wanted: Callable[[Buffer], bool],
        returned: Iterable[View],
        scalar_names: Mapping[int, str],
    ) -> Trace:
        parts = self._parts(entries)
        slots = tuple([self._slot(buffer, is_wanted) for buffer in self.buffers])
        scalars = tuple([(scalar_names.get(id(n.origin), ""), n.value.dtype) for n in self.numbers])
        homes = (view.housed().buffer for view in returned)
        results = tuple([self.buffers[buffer] for buffer in homes if buffer in self.buffers])
        return Trace(name, slots, scalars, parts, results)

    def _parts(self, entries: Sequence[Entry]) -> tuple[Part, ...]:
        return tuple(
            [
                self._statement(entry)
                if isinstance(entry, Op)
                else Repetition(entry.trips, self._parts(entry.body))
                for entry in entries
            ]
        )

    def _statement(self, op: Op) -> Statement:
        access, number = self._access, self._number
        operands = tuple([access(o) if isinstance(o, View) else number(o) for o in op.operands])
        return _make(Statement, (op.operation, op.line, access(op.target), operands, op.share))

    def _number(self, operand: Number) -> Const | int:
        value = operand.value
        if operand.is_literal:
            return Const(value.tobytes(), value.dtype)
        slot = self._scalar_slots.setdefault((id(operand.origin), type(value)), len(self.numbers))
        if slot == len(self.numbers):
            self.numbers.append(operand)
        return slot

    def _access(self, view: View) -> Access:
        if view.buffer.home:
            view = view.housed()
        slot = self.buffers.setdefault(view.buffer, len(self.buffers))
        return _make(Access, (slot, view.form, view.offset, view.alias, view.steps))

    def _slot(self, buffer: Buffer, is_wanted: Callable[[Buffer], bool]) -> Slot:
        role = Role.STORED if buffer.settled else Role.KEPT if is_wanted(buffer) else Role.TEMPORARY
        memory = self.buffers[buffer]
        for peer in buffer.peers:
            memory = min(memory, self.buffers.get(peer, memory))
        return _make(Slot, (buffer.name, buffer.form, role, memory, buffer.address % VECTOR_BYTES))
