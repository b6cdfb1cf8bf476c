"""Rolls the repeating stretches of a tape into loops."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from fusejit.frontend.tape.forms import Form, dense
from fusejit.frontend.tape.operations import COPY, Copy, Elementwise, Reduction
from fusejit.frontend.tape.ops import Buffer, Entry, Number, Op, Operand, Repeat, Varying, View
from fusejit.frontend.tape.periods import Run, runs
from fusejit.frontend.tape.trips import Column, Flow, Lifetimes, Trips

MIN_TRIPS = 4
# A loop over filter taps or channels fuses best unrolled, up to this many operations in all.
MAX_UNROLLED = 400
# So does one that fills channels independently, up to this many of them.
MAX_CHANNELS = 32
# Unrolled reductions seldom share a kernel, so fewer of those are left so.
MAX_REDUCTIONS = 6
# A sweep whose trips depend on each other is unrolled only when it is shorter than this.
MIN_SWEEP = 10
# Buffers that swap roles come back to their own after this many periods.
_ROTATIONS = (1, 2, 3, 4, 6)
# The first trips may differ from the rest in where their values come from.
_MAX_PEELED = 2


def lifetimes(ops: Sequence[Op], is_wanted: Callable[[Buffer], bool]) -> Lifetimes:
    """Buffers that are wanted after the last op end beyond the reach of any trip."""
    births: dict[Buffer, int] = {}
    ends: dict[Buffer, int] = {}
    for position, op in enumerate(ops):
        for operand in op.operands:
            if type(operand) is View:
                ends[operand.buffer] = position
        buffer = op.target.buffer
        if buffer not in ends and not buffer.settled:
            births[buffer] = position
        ends[buffer] = position
    ends.update((buffer, 3 * len(ops)) for buffer in births if is_wanted(buffer))
    return Lifetimes(births, ends)


def find_loops(ops: Sequence[Op], get_lifetimes: Callable[[], Lifetimes]) -> list[Trips]:
    """The outermost loops worth rolling, in order."""
    keys = [(op.operation, id(op.line), op.target.form, len(op.operands)) for op in ops]
    counts = Counter(keys)
    if max(counts.values(), default=0) < MIN_TRIPS:
        return []
    numbers = {key: number for number, key in enumerate(counts)}
    tokens = np.array([numbers[key] for key in keys], np.int64)
    lives, loops = get_lifetimes(), list[Trips]()
    stretches = [(0, len(ops))]
    while stretches:
        start, stop = stretches.pop()
        for run in runs(tokens[start:stop], MIN_TRIPS):
            shifted = Run(start + run.start, start + run.stop, run.period)
            if found := list(_loops_in(ops, lives, shifted)):
                loops += found
                stretches += [(start, found[0].start), (found[-1].stop, stop)]
                break
    return sorted(loops, key=lambda loop: loop.start)


def roll(ops: Sequence[Op], loops: Sequence[Trips], depth: int = 0) -> list[Entry]:
    """`ops` with `loops`, and the loops inside those, rolled."""
    entries: list[Entry] = []
    position = 0
    for trips in loops:
        entries += ops[position : trips.start]
        entries += _Roller(trips, depth).entries()
        position = trips.stop
    return [*entries, *ops[position:]]


def _loops_in(ops: Sequence[Op], lives: Lifetimes, run: Run) -> Iterator[Trips]:
    """Loops that cover a run. There are several if something interrupts it, like a snapshot."""
    start = run.start
    while (trips := _first_loop(ops, lives, Run(start, run.stop, run.period))) is not None:
        if not _is_worth_rolling(trips):
            return
        yield trips
        start = trips.stop


def _first_loop(ops: Sequence[Op], lives: Lifetimes, run: Run) -> Trips | None:
    for peeled in range(_MAX_PEELED + 1):
        for rotation in _ROTATIONS:
            start, period = run.start + peeled * run.period, rotation * run.period
            count = (run.stop - start) // period
            # A few trips show most failures at a fraction of the cost.
            if count >= MIN_TRIPS and Trips(ops, lives, start, period, MIN_TRIPS).analyse(2):
                trips = Trips(ops, lives, start, period, count)
                if trips.analyse(MIN_TRIPS):
                    return trips
    return None


def _is_worth_rolling(trips: Trips) -> bool:
    if trips.count * trips.period > MAX_UNROLLED:
        return True
    columns = [column for row in trips.columns for column in row]
    ops = trips.ops[trips.start : trips.start + trips.period]
    if trips.count > MAX_REDUCTIONS and any(isinstance(op.operation, Reduction) for op in ops):
        return True
    if any(column.step for column in columns):
        is_filling = trips.count > MAX_CHANNELS and any(row[0].step for row in trips.columns)
        return is_filling or (trips.count >= MIN_SWEEP and _is_recurrence(trips))
    # Unrolled, a loop that never looks at a neighbour keeps its values in registers.
    views = [view for column in columns if isinstance(view := column.operands[0], View)]
    return any(view.form is not view.buffer.form for view in views) or not all(
        isinstance(op.operation, Elementwise | Copy) for op in ops
    )


def _is_recurrence(trips: Trips) -> bool:
    """Whether each trip builds on the last one's work, otherwise than by adding to a total."""
    targets = [
        (row[0].first_view, row[0].step) for row in trips.columns if row[0].flow is Flow.FIXED
    ]
    moving = {(view.buffer, view.offset) for view, step in targets if step}
    staying = {view.buffer for view, step in targets if not step}
    if moving and (trips.initial or staying):
        return True
    return any(
        column.first_view.buffer in staying
        or (column.first_view.buffer, column.first_view.offset + column.step) in moving
        for row in trips.columns
        for column in row[1:]
        if column.step
    )


class _Roller:
    """Writes one loop, with the copies that take values into it, round it and out of it."""

    def __init__(self, trips: Trips, depth: int) -> None:
        self.trips, self.depth = trips, depth
        self.locals: dict[int, Buffer] = {}
        # What follows the loop finds each carried value in the last trip's buffer.
        self.carriers = {
            maker: self._twin(maker) if maker in trips.collected else self._last(maker)
            for maker in trips.initial
        }

    def entries(self) -> list[Entry]:
        trips = self.trips
        body = []
        for op, row in zip(trips.ops[trips.start : trips.stop], trips.columns, strict=False):
            target, *operands = map(self._operand, row)
            assert isinstance(target, View)
            body.append(Op(op.operation, op.line, target, operands, op.share))
        body += [self._copy(maker, self._stack(maker)) for maker in trips.collected]
        body += [self._copy(maker, carrier.whole) for maker, carrier in self.carriers.items()]
        entry = [
            Op(COPY, body[maker].line, carrier.whole, [self._initial(maker)])
            for maker, carrier in self.carriers.items()
        ]
        return [*entry, Repeat(trips.count, self._with_inner_loops(body))]

    def _with_inner_loops(self, body: list[Op]) -> list[Entry]:
        lives = lifetimes(body, lambda buffer: False)
        own = set(self.locals.values())
        births = {buffer: at for buffer, at in lives.births.items() if buffer in own}
        return roll(body, find_loops(body, lambda: Lifetimes(births, lives.ends)), self.depth + 1)

    def _initial(self, maker: int) -> Operand:
        start = self.trips.initial[maker]
        return start.whole if isinstance(start, Buffer) else start

    def _last(self, maker: int) -> Buffer:
        return self.trips.made(maker, self.trips.count - 1)

    def _twin(self, maker: int) -> Buffer:
        twin = Buffer(self._last(maker).form)
        twin.name = self._last(maker).name
        return twin

    def _copy(self, maker: int, target: View) -> Op:
        line = self.trips.ops[self.trips.start + maker].line
        return Op(COPY, line, target, [self.locals[maker].whole])

    def _stack(self, maker: int) -> View:
        """This trip's row of a new buffer that houses what `maker` makes on every trip."""
        form, count = self._last(maker).form, self.trips.count
        step = form.size * form.dtype.itemsize
        stack = Buffer(Form((count, *form.shape), (step, *form.strides), form.dtype))
        stack.name, stack.is_pinned = self._last(maker).name, True
        for trip in range(count):
            self.trips.made(maker, trip).home = View(stack, form, trip * step)
        return View(stack, form, steps=((self.depth, step),))

    def _operand(self, column: Column) -> Operand:
        first, second = column.operands[:2]
        if isinstance(first, Number):
            return first if first.is_literal else self._number(column)
        buffer = first.buffer
        if column.flow is Flow.CARRIED:
            buffer = self.carriers[column.maker]
        elif column.flow is Flow.LOCAL:
            if column.maker not in self.locals:
                self.locals[column.maker] = self._twin(column.maker)
            buffer = self.locals[column.maker]
        if column.step:
            steps = (*first.steps, (self.depth, column.step))
            return View(buffer, first.form, first.offset, None, steps)
        assert isinstance(second, View)
        alias = first.alias if first.alias == second.alias else None
        return View(buffer, first.form, first.offset, alias, first.steps)

    def _number(self, column: Column) -> Operand:
        """The number if every trip has the same, and otherwise this trip's entry of a table."""
        numbers = [n for n in column.operands[: self.trips.count] if isinstance(n, Number)]
        origins = tuple([number.origin for number in numbers])
        if all(origin is origins[0] for origin in origins):
            return numbers[0]
        values = np.array([number.value for number in numbers])
        names = {each.name if issubclass(type(each), Varying) else None for each in origins}
        if len(names) == 1 and values.tobytes() == numbers[0].value.tobytes() * len(values):
            return numbers[0]
        table = Buffer.holding(dense(values.shape, values.dtype), values)
        table.name, table.known, table.origins = "table", values, origins
        return View(table, dense((), values.dtype), steps=((self.depth, values.itemsize),))
