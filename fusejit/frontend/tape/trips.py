"""Decides whether a repeating stretch of the tape is a loop, and how data flows between trips."""

from __future__ import annotations

import enum
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from fusejit.frontend.tape.ops import Buffer, Number, Op, Operand, View
from fusejit.immutable import immutable

# More values than this kept from each trip suggest an inner loop, which is the one to roll.
_MAX_COLLECTED = 8


class Flow(enum.Enum):
    """Where an operand of a loop body comes from."""

    NUMBER = enum.auto()
    FIXED = enum.auto()  # one buffer from before the loop
    LOCAL = enum.auto()  # a buffer made in this trip
    CARRIED = enum.auto()  # a buffer made in the trip before


@immutable
class Lifetimes:
    """The positions on a tape where buffers are made and last used."""

    births: Mapping[Buffer, int]
    ends: Mapping[Buffer, int]


@dataclass(slots=True)
class Column:
    """One operand of the body on every trip. `maker` is the body's op that makes its buffer."""

    operands: list[Operand]
    flow: Flow
    maker: int = -1
    step: int = 0

    @property
    def first_view(self) -> View:
        view = self.operands[0]
        assert isinstance(view, View)
        return view


@dataclass
class Trips:
    """`count` trips of `period` ops from `start`. Each op has a column for its target first."""

    ops: Sequence[Op]
    lifetimes: Lifetimes
    start: int
    period: int
    count: int
    columns: list[list[Column]] = field(default_factory=list)
    # By maker: what the first trip takes in place of the previous trip's.
    initial: dict[int, Buffer | Number] = field(default_factory=dict)
    # The makers whose buffer outlives the loop on every trip.
    collected: list[int] = field(default_factory=list)

    @property
    def stop(self) -> int:
        return self.start + self.count * self.period

    def made(self, maker: int, trip: int) -> Buffer:
        return self.ops[self.start + trip * self.period + maker].target.buffer

    def analyse(self, min_trips: int) -> bool:
        """Shorten `count` to the trips that act alike, and say whether enough remain."""
        for position in range(self.period):
            ops = self.ops[self.start + position : self.stop : self.period]
            rows = zip(*[(op.target, *op.operands) for op in ops], strict=False)
            self.columns.append([self._column(list(operands)) for operands in rows])
            if self.count < min_trips:
                return False
        self._stop_at_escapes()
        return self.count >= min_trips and self._can_copy_initial_values()

    def _column(self, operands: list[Operand]) -> Column:
        first, second = operands[:2]
        if isinstance(first, Number) and isinstance(second, View):
            return self._accumulator(operands, first, second)
        if isinstance(first, Number):
            self._keep([_is_like(first, other) for other in operands])
            return Column(operands, Flow.NUMBER)
        if not isinstance(second, View):
            self.count = 0
            return Column(operands, Flow.NUMBER)
        column = Column(operands, Flow.FIXED, step=second.offset - first.offset)
        buffers = [first.buffer] * len(operands)
        if first.buffer is not second.buffer:
            buffers = self._moving_buffers(column, first.buffer, second.buffer)
        elif self.lifetimes.births.get(first.buffer, -1) >= self.start:
            self.count = 0
        form, offset, step, steps = first.form, first.offset, column.step, first.steps
        self._keep(
            [
                type(view) is View
                and view.buffer is buffer
                and view.form is form
                and view.offset == offset + trip * step
                and view.steps == steps
                for trip, (view, buffer) in enumerate(zip(operands, buffers, strict=False))
            ]
        )
        return column

    def _accumulator(self, operands: list[Operand], first: Number, second: View) -> Column:
        """A carried value that starts as a number, as in `time = 0.0` before `time += dt`."""
        maker = self.lifetimes.births.get(second.buffer, -1) - self.start
        fits = second.is_whole and second.form.dtype == first.value.dtype
        if (
            not (fits and 0 <= maker < self.period)
            or self.initial.setdefault(maker, first) is not first
        ):
            self.count = 0
        later = enumerate(operands[1 : self.count])
        alike = [
            type(v) is View and v.is_whole and v.buffer is self.made(maker, t) for t, v in later
        ]
        self._keep([True, *alike])
        return Column([second, *operands[1:]], Flow.CARRIED, maker)

    def _moving_buffers(self, column: Column, first: Buffer, second: Buffer) -> list[Buffer]:
        """The buffers that a column must have, if it is made afresh on each trip."""
        born = self.lifetimes.births.get(second, -1) - self.start
        if not 0 <= born < 2 * self.period or first.form is not second.form:
            return []
        column.maker = born % self.period
        makers = self.ops[self.start + column.maker : self.stop : self.period]
        buffers = [op.target.buffer for op in makers]
        if born >= self.period:
            column.flow = Flow.LOCAL
            return buffers
        column.flow = Flow.CARRIED
        is_older = self.lifetimes.births.get(first, -1) < self.start
        is_same = self.initial.setdefault(column.maker, first) is first
        return [first, *buffers] if is_older and is_same else []

    def _keep(self, alike: list[bool]) -> None:
        self.count = min(self.count, [*alike, False].index(False))

    def _stop_at_escapes(self) -> None:
        """End the loop before a trip whose values are wanted later, unless every trip's are."""
        makers = {c.maker for row in self.columns for c in row if c.flow is Flow.LOCAL}
        rewritten = {row[0].maker for row in self.columns if row[0].flow is Flow.CARRIED}
        births, ends = self.lifetimes.births, self.lifetimes.ends
        escapes = {}
        for maker in sorted(makers):
            places = range(self.start + maker, self.stop, self.period)
            buffers = [self.ops[place].target.buffer for place in places]
            self._keep([births.get(b) == place for b, place in zip(buffers, places, strict=True)])
            reach = (1 + (maker in self.initial)) * self.period - maker
            escapes[maker] = [ends[b] >= at + reach for b, at in zip(buffers, places, strict=True)]
        for maker, escaped in escapes.items():
            if all(escaped[:3]) and maker not in rewritten and self._may_stack(maker):
                self.collected.append(maker)
                self._keep(escaped)
            else:
                # The last trip's carried value stays where the loop leaves it.
                self._keep([True] * (maker in self.initial) + [not found for found in escaped])

    def _may_stack(self, maker: int) -> bool:
        """A row of a stack is aligned only for its own dtype, and not for views as another."""
        is_plain = all(self.made(maker, trip).ordinary for trip in range(self.count))
        return is_plain and len(self.collected) < _MAX_COLLECTED

    def _can_copy_initial_values(self) -> bool:
        """Whether the first trip may work on copies of the values that it takes over."""
        fixed = {c.first_view.buffer for row in self.columns for c in row if c.flow is Flow.FIXED}
        written = {row[0].first_view.buffer for row in self.columns}
        takers = [start for start in self.initial.values() if isinstance(start, Buffer)]
        for buffer in takers:
            if written.isdisjoint((buffer, *buffer.peers)):
                continue
            is_private = buffer in self.lifetimes.births and takers.count(buffer) == 1
            outlives = self.lifetimes.ends[buffer] >= self.start + self.period
            if not is_private or outlives or buffer in fixed:
                return False
        return True


def _is_like(first: Number, other: Operand) -> bool:
    if type(other) is not Number or type(other.value) is not type(first.value):
        return False
    if first.is_literal != other.is_literal:
        return False
    if not first.is_literal or (first.origin is other.origin and first.origin is not None):
        return True
    return bool(first.value.tobytes() == other.value.tobytes())
