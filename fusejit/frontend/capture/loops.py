"""`for` and `while` statements: rolled into one body, or unrolled where constants are needed."""

from __future__ import annotations

import ast
import operator
from collections.abc import Sequence
from functools import partial
from typing import NoReturn, Protocol

import numpy as np

from fusejit.frontend.capture import batches, operators, sequences
from fusejit.frontend.capture.arithmetic import apply, require
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.expressions import evaluate
from fusejit.frontend.capture.fixpoint import Checkpoint, NeedsPeeling, roll
from fusejit.frontend.capture.frames import Target
from fusejit.frontend.capture.integers import fixed, guess, hint, is_fixable
from fusejit.frontend.capture.mathematics import extremum
from fusejit.frontend.capture.paths import PathEnded, attempt, converge, either, jump, leave
from fusejit.frontend.capture.support import OWN_REGION
from fusejit.frontend.capture.values import (
    TABLES,
    Computed,
    Drift,
    Entries,
    Generated,
    Refusal,
    Value,
    Zip,
    forced,
    type_of,
    zip_of,
)
from fusejit.frontend.python.script import LOOPS, Stage, Statement, bound_names
from fusejit.host.program import INT64, Operand

# A loop of so few trips is unrolled at once.
_ALWAYS_UNROLLED = 2
# A simple loop that uses its counter, as over the channels of an image, is unrolled up to so many
# trips, so that its array work fuses with the work before it.
_MOST_CHANNELS = 20
# The most copies of a body that are made to turn its counter into a constant: if compiling has been
# asked for, and if it must repay its time.
_MOST_COPIES, _MOST_AFFORDABLE_COPIES = 400, 100
# A loop of so many trips is worth a region of its own.
_LEAST_OF_ITS_OWN = 20
# An inner `for` loop that can break is taken to make its count to this power of trips.
_POWER_OF_A_CAP = 0.75
# The root goes back to Python after this many trips, so that even the shortest are interrupted.
_LONGEST_RUN = 1 << 23


class FirstTripDiffers(Exception):
    """Once Python has run a trip, there will be less to compile."""


class Body(Protocol):
    def assign(self, c: Capture, item: Value) -> None: ...
    def run(self, c: Capture, block: Sequence[Statement]) -> None: ...


def run(c: Capture, loop: Statement, body: Body) -> None:
    frame = c.frame
    source = _source(c, evaluate(c, loop.node.iter)) if isinstance(loop.node, ast.For) else None
    count = None if source is None else sequences.length(c, source)

    def until_broken(broken: Target) -> None:
        frame.breaks[loop] = broken
        trips = _Trips(c, loop, body, source)
        converge(c, partial(trips.run, count), trips.arrive)
        body.run(c, loop.orelse)
        frame.move_to(loop, Stage.END)

    converge(c, until_broken, partial(frame.move_to, loop, Stage.END))


def run_root(c: Capture, loop: Statement, body: Body, may_wait: bool) -> None:
    """The region's own loop, from the trip that Python has reached. Python runs what follows."""
    trips, count = _Trips(c, loop, body, None, is_root=True), None
    if isinstance(loop.node, ast.For):
        trips.source = c.guards.load("cursor.source")
        trips.first = c.guards.load("cursor.position", drift=Drift.VARYING)
        trips.at_head(0)
        count = extremum(
            c,
            min,
            apply(c, operator.sub, sequences.length(c, trips.source), trips.first),
            _LONGEST_RUN,
        )
    trips.may_wait = may_wait
    trips.rolled(count)
    raise leave(c)


def _may_break(loop: Statement) -> bool:
    within = (each for each in loop.script.statements if next(each.loops_around(), None) is loop)
    return any(isinstance(each.node, ast.Break | ast.Return) for each in within)


def _source(c: Capture, value: Value) -> Value:
    """What a cursor can go through."""
    value = resolved(c, value)
    if isinstance(value, Zip):
        return zip_of(tuple(_source(c, part) for part in value.parts[0]), value.parts[1])
    if isinstance(value, Generated):
        return value.parts[0]
    if type_of(value) in TABLES or isinstance(value, Entries):
        # An exit makes the iterator at once, so that it notices if the rest of the trip adds a key.
        return Generated("iter({})", (value,))
    return forced(value)


class _Trips:
    """The trips of one loop. A `for` loop goes through `source`, from the position `first`."""

    def __init__(
        self, c: Capture, loop: Statement, body: Body, source: Value, is_root: bool = False
    ) -> None:
        self._c, self._frame, self._loop, self._body = c, c.frame, loop, body
        self.source, self._is_root = source, is_root
        self.first: Value = 0
        self.may_wait = False
        self._done: Target | None = None

    def run(self, count: Value, done: Target) -> None:
        c, self._done = self._c, done
        c.guards.consult(count)
        is_known = count is not None and is_fixable(count)
        is_constant = type(count) is int
        if (is_constant and count <= _ALWAYS_UNROLLED) or (
            is_known and self._is_over_channels(count)
        ):
            return self._unrolled()
        self.at_head(0)
        if c.stops_at_loops and not c.barrier and self._is_long(count):
            c.note(OWN_REGION, True)
            raise leave(c)
        if is_fixable(count, Drift.VARYING) and count is not None:
            is_long = hint(count) > _LONGEST_RUN
            require(c, apply(c, operator.gt if is_long else operator.le, count, _LONGEST_RUN))
            if is_long:
                # It becomes a root of its own.
                raise leave(c)
        c.settle()
        start = Checkpoint.of(c)
        goes_on = attempt(c, partial(self.rolled, count))
        if goes_on and is_known and batches.is_sweep(c.code[-1], hint(count)):
            start.restore(c)
            self._unrolled()
            return self._flush_rolled()
        if is_known and 0 < hint(count) <= self._most_unrolled(start):
            start.restore(c)
            return self._unrolled()
        if not goes_on:
            raise PathEnded
        if is_known and hint(count) > 0 and not (c.findings.comes_round or c.insists):
            # Only a loop of no trips would get here, so what follows is not worth compiling.
            raise leave(c)
        return None

    def _is_long(self, count: Value) -> bool:
        return count is None or self._c.guards.evaluate(guess(count)) >= _LEAST_OF_ITS_OWN

    def _is_over_channels(self, count: Value) -> bool:
        c, loop = self._c, self._loop
        if c.tape is None or c.tape.is_empty or hint(count) * c.copies > _MOST_CHANNELS:
            return False
        nodes = [node for statement in loop.body for node in statement.nodes]
        names = {node.id for node in nodes if isinstance(node, ast.Name)}
        is_simple = not any(isinstance(node, (*LOOPS, ast.If)) for node in nodes)
        return is_simple and not names.isdisjoint(bound_names(ast.walk(loop.node.target)))

    def _flush_rolled(self) -> None:
        """Launch the unrolled trips as one segment, in which they are a loop again."""
        from fusejit.frontend.capture.kernels import tape_of

        self._c.force()
        if not (tape := tape_of(self._c)).is_empty:
            tape.flush(rolls=True)

    def _most_unrolled(self, start: Checkpoint) -> int:
        """Given the loop as it has been rolled since `start`."""
        c = self._c
        if any(note.needs_constant for note in c.findings.notes[len(start.findings.notes) :]):
            copies = _MOST_COPIES if c.insists else _MOST_AFFORDABLE_COPIES
            return min(sequences.LONGEST_UNROLLED, copies // c.copies)
        return batches.most_unrolled(c.code[start.steps :])

    def arrive(self) -> None:
        """After the last trip."""
        orelse = self._loop.orelse
        self._frame.move_to(*((orelse[0], Stage.START) if orelse else (self._loop, Stage.END)))

    def at_head(self, number: Value) -> None:
        self._frame.move_to(self._loop, Stage.HEAD)
        if self.source is not None:
            self._frame.cursors[self._loop] = (
                self.source,
                sequences.advanced(self._c, self.first, number),
            )

    def rolled(self, count: Value) -> None:
        c, first = self._c, self.first
        times = "1" if self._is_root else None
        if times is None and count is not None and _may_break(self._loop):
            times = f"max({guess(count)}, 1) ** {_POWER_OF_A_CAP}"
        start = Checkpoint.of(c)
        try:
            roll(c, count, self.at_head, self._trip, True, times, self.may_wait)
        except NeedsPeeling:
            if self.may_wait:
                raise FirstTripDiffers from None
            with c.weighing("0" if self._is_root else "1"):
                self._peeled(count)
                self.first = sequences.advanced(c, first, 1)
                self.at_head(0)
                c.settle()
            count = count if count is None else apply(c, operator.sub, count, 1)
            roll(c, count, self.at_head, self._trip, False, times)
        else:
            is_stable = count is not None and is_fixable(count, Drift.STABLE)
            if batch := batches.batch_of(c.code[-1], hint(count) if is_stable else None):
                start.restore(c)
                is_exact = is_stable and hint(count) % batch == 0
                count = self._in_batches(fixed(c, count) if is_exact else count, batch)
        if self._is_root:
            self.at_head(count)
        else:
            self.arrive()

    def _in_batches(self, count: Value, batch: int) -> Value:
        """The planner is given several trips as one segment. Gives the count of the odd ones."""
        c, first = self._c, self.first
        self.at_head(0)
        whole, odd = (apply(c, each, count, batch) for each in (operator.floordiv, operator.mod))

        def start_of(number: Value) -> Value:
            if type(number) is int:
                return number * batch
            product = c.compute("multiply", INT64, c.operand(number), np.int64(batch))
            return Computed(int, product, (0, 1 << 62))

        def trips(number: Value) -> None:
            for trip in range(batch):
                self._trip(sequences.advanced(c, start_of(number), trip))
            self._flush_rolled()

        share = f"{1 / batch}" if self._is_root else f"max({guess(count)} / {batch}, 0)"
        roll(c, whole, lambda number: self.at_head(start_of(number)), trips, False, share)
        self.first = sequences.advanced(c, first, start_of(whole))
        if type(odd) is not int or odd:
            roll(c, odd, self.at_head, self._trip, False, "0")
        return odd

    def _peeled(self, count: Value) -> None:
        self.at_head(0)
        if count is not None and not self._is_root:
            self._stop_unless(operators.decide(self._c, apply(self._c, operator.gt, count, 0)))
        self._trip(0)

    def _unrolled(self) -> None:
        c, position = self._c, 0
        self.first = 0
        self.at_head(0)
        copies = c.copies
        try:
            while position < (count := fixed(c, sequences.length(c, self.source))):
                if position > sequences.LONGEST_UNROLLED:
                    raise Refusal("it goes through a list that keeps growing")
                c.copies = copies * count
                self._trip(position)
                position += 1
                self.at_head(position)
        finally:
            c.copies = copies
        self.arrive()

    def _trip(self, number: Value) -> None:
        c, frame, loop = self._c, self._frame, self._loop
        self.at_head(number)
        if self.source is None:
            frame.move_to(loop, Stage.START)
            # The poll's exit is at the head, where Python would enter the region again.
            c.forget_exit()
            self._stop_unless(operators.decide(c, evaluate(c, loop.node.test, as_test=True)))
        else:
            item = sequences.item(c, self.source, frame.cursors[loop][1])
            self._assign(item, number)

        def until_continued(target: Target) -> None:
            frame.continues[loop] = target
            self._body.run(c, loop.body)

        converge(c, until_continued, partial(frame.move_to, loop.body[-1], Stage.END))

    def _assign(self, item: Value, number: Value) -> None:
        c, frame, loop = self._c, self._frame, self._loop
        following = sequences.advanced(c, frame.cursors[loop][1], 1)
        frame.stage, frame.stores = Stage.STORE, [(loop.node.target, item)]
        frame.cursors[loop] = self.source, following
        self._body.assign(c, item)

    def _stop_unless(self, goes_on: bool | Operand) -> None:
        c, done = self._c, self._done

        def stop() -> NoReturn:
            if done is None:
                raise leave(c)
            self.arrive()
            raise jump(c, done)

        if goes_on is False:
            stop()
        elif goes_on is not True:
            either(c, goes_on, lambda: None, stop, times="1")
