"""Runs statements one at a time, so that compiled code can take over and hand back between any two.

Python itself runs each simple statement, test and `try`. Only the control flow is here.

A region gives back its exit points, from the outermost frame in, and any error still to be raised.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Mapping, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from fusejit.baseline import templates
from fusejit.baseline.bodies import Body
from fusejit.baseline.hooks import reset_hooks
from fusejit.baseline.horizon import Horizon
from fusejit.baseline.progress import Progress
from fusejit.baseline.regions import Scope, is_over_iterator
from fusejit.baseline.sites import Site
from fusejit.baseline.templates import EXHAUSTED
from fusejit.baseline.visits import RUNNING, Outlook
from fusejit.collector import without_collections
from fusejit.frontend.python.cursors import Cursor
from fusejit.frontend.python.lengths import most_recorded_trips
from fusejit.frontend.python.pieces import BREAK, CONTINUE, Builder, name
from fusejit.frontend.python.script import (
    UNBOUND,
    Comprehension,
    Script,
    Stage,
    Statement,
    script_of,
)

# How a statement ended: None, `BREAK`, `CONTINUE`, `EXHAUSTED`, or a returned value in a tuple.
Signal = Any
# The parts of a statement that compiled code has already evaluated, by their positions.
Operands = Mapping[int, Any]

_NO_OPERANDS: Operands = {}

# A loop that nothing can be made of goes back to its own bytecode after it has started so often.
# It gets fewer starts if a loop around it could be compiled whole.
_TRIAL_STARTS, _TRIAL_STARTS_IN_WHOLE = 100, 10
# Where blocks in a loop may be worth compiling, so many trips are run statement by statement.
_TRIPS_TO_LOOK_WITHIN = 3
# Python runs trips in chunks that grow by about this factor, between which the outlook is renewed.
# A `for` with no blocks and no regions needs none if it is an inner one, or has run as far before.
_CHUNK_GROWTH = 3


class ExitPoint(NamedTuple):
    """Where an exit has left a frame. Nodes are given by their positions in the statement.

    `stores` has the targets that are still to be assigned, and `cursors` the sequence and position
    of each loop that is under way. `call` is the node of the caller that made this frame.
    """

    function: Any
    statement: int
    stage: int
    variables: dict[int, Any]
    operands: dict[int, Any]
    stores: dict[int, Any]
    cursors: dict[int, tuple[Any, int]]
    call: int | None


class Frame:
    """A call of `function`, whose variables are in `cells`."""

    __slots__ = ("body", "cells", "function")

    def __init__(self, body: Body, function: FunctionType, cells: tuple[Any, ...]) -> None:
        self.body, self.function, self.cells = body, function, cells

    def block(self, block: Sequence[Statement], start: int = 0) -> Signal:
        entries = self.body.entries
        for index in range(start, len(block)):
            statement = block[index]
            if statement in entries and (outcome := self._run_region(entries[statement], None, 1)):
                return self._resume_in(block, *outcome)
            if signal := self.statement(statement):
                return signal
        return None

    def statement(self, statement: Statement, operands: Operands = _NO_OPERANDS) -> Signal:
        node = statement.node
        if isinstance(node, ast.For):
            return self.loop(statement, self._piece(templates.cursor, statement, operands))
        if isinstance(node, ast.While):
            return self.loop(statement, None)
        if isinstance(node, ast.If):
            return self.block(
                statement.body
                if self._piece(templates.test, statement, operands)
                else statement.orelse
            )
        if statement.body:
            return self._piece(
                templates.guarded, statement, operands, partial(self.block, statement.body)
            )
        return self._piece(templates.simple, statement, operands)

    def comprehension(self, place: Comprehension, items: Any) -> Any:
        statement, at = place.statement, place.statement.positions[place.node]
        return self._piece(templates.comprehension, statement, _NO_OPERANDS, items, parts=[at])

    def loop(self, loop: Statement, cursor: Cursor | None) -> Signal:
        """From between two trips to the end."""
        body, progress = self.body, Progress.count
        outlook = None if RUNNING.outlook else Outlook(body.loops[loop].visits)
        RUNNING.outlook = outer = outlook or RUNNING.outlook
        assert outer is not None
        was_whole = outer.is_whole
        try:
            return self._loop(loop, cursor, outlook)
        finally:
            outer.is_whole = was_whole
            RUNNING.outlook = None if outlook else outer
            if outlook and RUNNING.budget.may_differ:
                reset_hooks()
            is_hopeless = is_over_iterator(cursor) or body.loops[loop].is_hopeless
            is_idle = Progress.count == progress and is_hopeless
            body.idle_runs[loop] = body.idle_runs[loop] + 1 if is_idle else 0
            if body.idle_runs[loop] >= _TRIAL_STARTS_IN_WHOLE and (
                body.idle_runs[loop] >= _TRIAL_STARTS
                or any(body.loops[around].is_whole for around in loop.loops_around())
            ):
                body.loops[loop].is_plain = True

    def _loop(self, loop: Statement, cursor: Cursor | None, outlook: Outlook | None) -> Signal:
        """Each turn offers the loop to its site, and then runs what that has left to Python."""
        body = self.body
        site, has_iterator = body.loops[loop], is_over_iterator(cursor)
        if has_iterator:
            body.enter_at(loop.body, 0)
        lookup = partial(Scope(self.cells, self.function, None).value_of, loop.script)
        done, horizon = 0, Horizon.of(loop, cursor.remaining() if cursor else None, lookup)
        site.tenure.has_fitted_since_start = False
        while True:
            remaining = cursor.remaining() if cursor else None
            if remaining is not None and remaining <= 0:
                return self.block(loop.orelse)
            if not done and (remaining is None or remaining > most_recorded_trips(loop)):
                Progress.long_loops += 1
            ahead = horizon.trips_left(done, remaining) if horizon else remaining or 0
            outcome = None if has_iterator else self._run_region(site, cursor, ahead)
            done += 1
            if outlook:
                outlook.update(done, ahead, site.is_whole)
            elif site.is_whole and RUNNING.outlook:
                RUNNING.outlook.is_whole = True
            if outcome is not None:
                signal = self._resume_trip(loop, cursor, *outcome)
                if cursor and remaining:
                    trips = max(remaining - (left := cursor.remaining() or 0), 1)
                    site.count_trips(trips, has_exited=left > 0)
                    done += trips - 1
            elif remaining and cursor and site.is_plain:
                signal = self._plain_trips(loop, cursor, remaining)
            elif done <= _TRIPS_TO_LOOK_WITHIN and body.sites_in(loop):
                signal = self._trip(loop, cursor)
            else:
                most = _CHUNK_GROWTH * done - 2
                if remaining and not (horizon or site.running or body.sites_in(loop)):
                    has_run_as_far = site.visits.count - done >= remaining
                    most = remaining if has_run_as_far or not outlook else most
                signal, count = self._some_trips(loop, cursor, most, ahead, outlook)
                done += count - 1
            if signal and signal != CONTINUE:
                site.last_trips = 0 if cursor else done
                if signal is EXHAUSTED:
                    return self.block(loop.orelse)
                return None if signal == BREAK else signal

    def _some_trips(
        self, loop: Statement, cursor: Cursor | None, most: int, ahead: int, outlook: Outlook | None
    ) -> tuple[Signal, int]:
        """Those until the loop or one of its blocks has something to do, and their count."""
        most = int(min(most, self.body.quiet_visits(loop)))
        has_iterator = is_over_iterator(cursor)
        if self.body.is_promising(loop) and (has_iterator or most < 1):
            return self._trip(loop, cursor), 1
        if has_iterator:
            return self._plain_trips(loop, cursor, None) or EXHAUSTED, 1
        count = self.body.loops[loop].pass_over(most, ahead)
        self.body.pass_blocks(loop, count)
        if outlook:
            outlook.pass_over(count - 1)
        return self._plain_trips(loop, cursor, count), count

    def _plain_trips(self, loop: Statement, cursor: Cursor | None, count: int | None) -> Signal:
        """So many trips at Python's own speed, apart from the loops within them."""
        items = cursor.take(count) if cursor else itertools.repeat(None, count or 0)
        return self._piece(self.body.trips_template, loop, _NO_OPERANDS, items, self.statement)

    def _trip(
        self, loop: Statement, cursor: Cursor | None, operands: Operands = _NO_OPERANDS
    ) -> Signal:
        """One trip, statement by statement, so that a block in it can run as a region."""
        if cursor is None:
            if not self._piece(templates.test, loop, operands):
                return EXHAUSTED
        elif (item := self._next_item(loop, cursor)) is EXHAUSTED:
            return EXHAUSTED
        else:
            self._piece(templates.target, loop, _NO_OPERANDS, item)
        return self.block(loop.body)

    def _next_item(self, loop: Statement, cursor: Cursor) -> Any:
        if is_over_iterator(cursor):
            # It may raise, or warn about its caller.
            return self._piece(templates.call, loop, _NO_OPERANDS, partial(cursor.next, EXHAUSTED))
        return cursor.next(EXHAUSTED)

    def _run_region(self, site: Site, cursor: Cursor | None, trips: int) -> tuple[Any, Any] | None:
        """A newly captured region shows where Python must step in. Sites are added around there."""
        verdict = site.verdict
        outcome = site.run(Scope(self.cells, self.function, cursor), trips)
        if site.verdict is not verdict and site.verdict is not None:
            for number in site.verdict.summary.stops:
                self.body.enter_around(stop := self.body.script.statements[number])
                if stop is site.statement and stop.is_loop:
                    self.body.enter_at(stop.body, 0)
        return outcome

    def _piece(
        self,
        build: Any,
        statement: Statement,
        operands: Operands,
        *given: Any,
        parts: Sequence[int] = (),
    ) -> Any:
        """Runs the piece that `build`, one of the `templates`, makes of a statement."""
        key = (build, statement, *operands, *parts)
        code = self.body.pieces.get(key)
        if code is None:
            builder = Builder(
                self.body.script, self.function.__globals__, self.body.bodies.new_hook
            )
            names = [f".{at}" for at in operands] + [f".given{at}" for at in range(len(given))]
            builder.replacements = {statement.nodes[at]: name(f".{at}") for at in operands}
            with without_collections():
                body = build(builder, statement, *([parts] if parts else []))
                code = self.body.pieces[key] = builder.piece(body, statement.node, names)
        try:
            return FunctionType(code, self.function.__globals__, None, None, self.cells or None)(
                *operands.values(), *given
            )
        except NameError as error:
            raise _as_in_its_function(error, code, self.body.script) from error.__cause__

    # Going on from an exit

    def _resume_trip(
        self, loop: Statement, cursor: Cursor | None, points: Any, error: Any
    ) -> Signal:
        """The rest of the trip in which the loop's own region has exited."""
        point = ExitPoint._make(points[0])
        has_moved = cursor is None or point.cursors[loop.number][1] != cursor.position
        if cursor is not None:
            cursor.move_to(point.cursors[loop.number][1])
        if point.statement != loop.number:
            return self._resume_in(loop.body, points, error)
        operands = self._operands(loop, points, error)
        if point.stage == Stage.STORE:
            self._store(loop, point, operands)
            return self.block(loop.body)
        return (
            CONTINUE
            if point.stage == Stage.HEAD and has_moved
            else self._trip(loop, cursor, operands)
        )

    def _resume_in(self, block: Sequence[Statement], points: Any, error: Any) -> Signal:
        """From the first of `points`, which is somewhere within `block`, to that block's end."""
        point = ExitPoint._make(points[0])
        statement = inner = self.body.script.statements[point.statement]
        while statement.block is not block:
            assert statement.parent is not None
            inner, statement = statement, statement.parent
        if statement is inner:
            signal = self._finish(statement, point, points, error)
        elif isinstance(statement.node, ast.Try | ast.With):
            signal = self._piece(
                templates.guarded,
                statement,
                _NO_OPERANDS,
                partial(self._resume_in, inner.block, points, error),
            )
        else:
            signal = self._resume_in(inner.block, points, error)
            if statement.is_loop and inner.block is statement.body:
                signal = self._continue_loop(statement, point, signal)
        if signal:
            return signal
        self.body.enter_at(block, statement.index + 1)
        return self.block(block, statement.index + 1)

    def _finish(self, statement: Statement, point: ExitPoint, points: Any, error: Any) -> Signal:
        """The rest of the very statement in which a region has exited."""
        operands = self._operands(statement, points, error)
        if point.stage == Stage.STORE:
            self._store(statement, point, operands)
            return (
                self._continue_loop(statement, point, self.block(statement.body))
                if statement.is_loop
                else None
            )
        if point.stage == Stage.HEAD:
            return self._continue_loop(statement, point, None)
        if point.stage == Stage.END:
            return None
        if isinstance(statement.node, ast.While):
            return self._continue_loop(statement, point, self._trip(statement, None, operands))
        self.body.enter_around(statement)
        return self.statement(statement, operands)

    def _continue_loop(self, loop: Statement, point: ExitPoint, signal: Signal) -> Signal:
        """The rest of a loop, after a trip that ended with `signal`."""
        if signal is EXHAUSTED:
            return self.block(loop.orelse)
        if signal and signal != CONTINUE:
            return None if signal == BREAK else signal
        return self.loop(
            loop, Cursor(*point.cursors[loop.number]) if isinstance(loop.node, ast.For) else None
        )

    def _operands(self, statement: Statement, points: Any, error: Any) -> Operands:
        """Those of the first point, once the call that it is in the middle of has returned."""
        operands = ExitPoint._make(points[0]).operands
        if len(points) > 1:
            callee = ExitPoint._make(points[1])
            assert callee.call is not None
            operands[callee.call] = self._piece(
                templates.call,
                statement,
                _NO_OPERANDS,
                partial(self._return_of, callee, points[1:], error),
            )
        elif error is not None:
            self._piece(templates.raising, statement, _NO_OPERANDS, error)
        return operands

    def _return_of(self, callee: ExitPoint, points: Any, error: Any) -> Any:
        """Finishes a helper that a region had inlined, in a frame made from its exit point."""
        function = callee.function
        script = script_of(function.__code__)
        assert script is not None
        free = dict(zip(script.code.co_freevars, function.__closure__ or (), strict=True))
        cells = tuple(free[name] if name in free else CellType() for name in script.variables)
        for at, value in callee.variables.items():
            if value is not UNBOUND:
                cells[at].cell_contents = value
        signal = Frame(self.body.bodies.of(script), function, cells)._resume_in(
            script.body, points, error
        )
        return signal[0] if signal else None

    def _store(self, statement: Statement, point: ExitPoint, operands: Operands) -> None:
        if point.stores:
            self._piece(
                templates.stores,
                statement,
                operands,
                *point.stores.values(),
                parts=tuple(point.stores),
            )


def _as_in_its_function(error: NameError, code: CodeType, script: Script) -> NameError:
    """A piece has the function's own variables as free ones, of which Python speaks otherwise."""
    inner = error.__traceback__ and error.__traceback__.tb_next
    is_own = inner is not None and inner.tb_next is None and inner.tb_frame.f_code is code
    if not (is_own and error.name in script.locals):
        return error
    message = f"cannot access local variable {error.name!r} where it is not associated with a value"
    return UnboundLocalError(message).with_traceback(inner)
