"""Runs statements one at a time, so that compiled code can take over and hand back between any two.

Python itself runs each simple statement, test and `try`. Only the control flow is here.
"""

from __future__ import annotations

import ast
import itertools
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from functools import partial
from types import CellType, CodeType, FunctionType
from typing import Any, NamedTuple

from fusejit.baseline.horizon import RUNNING, Horizon, Outlook
from fusejit.baseline.progress import Progress
from fusejit.baseline.regions import Scope, Settings
from fusejit.baseline.sites import Site
from fusejit.frontend.python.cursors import DESCRIBED, Cursor, described
from fusejit.frontend.python.lengths import most_recorded_trips
from fusejit.frontend.python.pieces import BREAK, CONTINUE, Builder, name
from fusejit.frontend.python.script import UNBOUND, Script, Stage, Statement, script_of

# None, `BREAK`, `CONTINUE`, or a returned value in a tuple.
Signal = Any
Operands = Mapping[int, Any]

_NO_OPERANDS: Operands = {}
_SPENT = object()

# A loop that nothing can be made of goes back to its own bytecode after it has started so often.
_TRIAL_STARTS = 100
# Where blocks in a loop may be worth compiling, so many trips are run statement by statement.
_TRIPS_TO_LOOK_WITHIN = 3
# Python runs trips in chunks that grow by about this factor, between which the outlook is renewed.
_CHUNK_GROWTH = 3


class Point(NamedTuple):
    """Where an exit has left a frame. Nodes are given by their positions in the statement."""

    function: Any
    statement: int
    stage: int
    variables: dict[int, Any]
    operands: dict[int, Any]
    stores: dict[int, Any]
    cursors: dict[int, tuple[Any, int]]
    call: int | None


class Body:
    """What is known of one function's statements. `callee` is asked for each function it calls."""

    def __init__(self, script: Script, tier: Tier) -> None:
        self.script, self.tier = script, tier
        self.loops = {s: Site(s, True, tier.settings) for s in script.statements if s.is_loop}
        # The statements at which a region may start.
        self.entries: dict[Statement, Site] = {}
        self._sites_in: dict[Statement | None, list[Site]] = {}
        self.plain_loops: set[Statement] = set()
        self.refused_loops: set[Statement] = set()
        self.idle_runs = dict.fromkeys(self.loops, 0)
        self.pieces: dict[Hashable, CodeType] = {}

    def enter_at(self, block: Sequence[Statement], index: int) -> None:
        if (
            index < len(block)
            and block[index] not in self.entries
            and not self.tier.settings.is_strict
        ):
            site = self.entries[block[index]] = Site(block[index], False, self.tier.settings)
            self._sites_in.setdefault(next(block[index].loops_around(), None), []).append(site)

    def sites_in(self, loop: Statement | None) -> list[Site]:
        """Those of the blocks in a loop's own trip, or outside all loops."""
        return self._sites_in.get(loop, [])

    def is_promising(self, loop: Statement | None) -> bool:
        return any(site.is_promising for site in self.sites_in(loop))

    def enter_around(self, statement: Statement) -> None:
        """Python runs this statement, so look for work within it and after it."""
        if not statement.is_loop:
            self.enter_at(statement.body, 0)
            self.enter_at(statement.orelse, 0)
        inner: Statement | None = statement
        while inner is not None:
            self.enter_at(inner.block, inner.index + 1)
            inner = inner.parent if inner.parent and not inner.parent.is_loop else None


class Tier:
    """The bodies of all functions that run under the same settings."""

    def __init__(self, settings: Settings, callee: Callable[[Any], Any]) -> None:
        self.settings, self.callee = settings, callee
        self.bodies: dict[Script, Body] = {}

    def body(self, script: Script) -> Body:
        return self.bodies.get(script) or self.bodies.setdefault(script, Body(script, self))


class Frame:
    """A call of `function`, whose variables are in `cells`."""

    __slots__ = ("body", "cells", "function")

    def __init__(self, body: Body, function: FunctionType, cells: tuple[Any, ...]) -> None:
        self.body, self.function, self.cells = body, function, cells

    def block(self, block: Sequence[Statement], start: int = 0) -> Signal:
        entries = self.body.entries
        for index in range(start, len(block)):
            statement = block[index]
            if statement in entries and (outcome := self._native(entries[statement], None, 1)):
                return self._resume_in(block, *outcome)
            if signal := self.statement(statement):
                return signal
        return None

    def statement(self, statement: Statement, operands: Operands = _NO_OPERANDS) -> Signal:
        node = statement.node
        if isinstance(node, ast.For):
            return self.loop(statement, self._piece(_cursor, statement, operands))
        if isinstance(node, ast.While):
            return self.loop(statement, None)
        if isinstance(node, ast.If):
            return self.block(
                statement.body if self._piece(_test, statement, operands) else statement.orelse
            )
        if statement.body:
            return self._piece(_guarded, statement, operands, partial(self.block, statement.body))
        return self._piece(_simple, statement, operands)

    def loop(self, loop: Statement, cursor: Cursor | None) -> Signal:
        """From between two trips to the end."""
        body, progress = self.body, Progress.count
        outlook = None if RUNNING.outlook else Outlook(body.loops[loop])
        RUNNING.outlook = outer = outlook or RUNNING.outlook
        try:
            return self._loop(loop, cursor, outlook)
        finally:
            RUNNING.outlook = None if outlook else outer
            is_opaque = cursor is not None and cursor.source is None
            is_idle = Progress.count == progress and (is_opaque or body.loops[loop].is_hopeless)
            body.idle_runs[loop] = body.idle_runs[loop] + 1 if is_idle else 0
            if body.idle_runs[loop] >= _TRIAL_STARTS:
                body.plain_loops.add(loop)

    def _loop(self, loop: Statement, cursor: Cursor | None, outlook: Outlook | None) -> Signal:
        body = self.body
        site, is_opaque = body.loops[loop], cursor is not None and cursor.source is None
        if is_opaque:
            body.enter_at(loop.body, 0)
        lookup = partial(Scope(self.cells, self.function, None).value_of, loop.script)
        done, horizon = 0, None if cursor else Horizon(loop, lookup)
        site.note_entry(has_run=False)
        while True:
            remaining = cursor.remaining() if cursor else None
            if remaining is not None and remaining <= 0:
                return self.block(loop.orelse)
            if not done and (remaining is None or remaining > most_recorded_trips(loop)):
                Progress.long_loops += 1
            if horizon and not site.is_hopeless:
                remaining = horizon.trips_left(done)
            outcome = None if is_opaque else self._native(site, cursor, remaining)
            done += 1
            if outlook:
                outlook.update(done, remaining, site.is_whole)
            if outcome is not None:
                site.note_entry(has_run=True)
                signal = self._resume_trip(loop, cursor, *outcome)
                if cursor and remaining:
                    trips = max(remaining - (left := cursor.remaining() or 0), 1)
                    site.count_trips(trips, has_exited=left > 0)
                    done += trips - 1
            elif remaining and cursor and loop in body.plain_loops:
                signal = self._plain_trips(loop, cursor, remaining)
            elif done <= _TRIPS_TO_LOOK_WITHIN and body.sites_in(loop):
                signal = self._trip(loop, cursor)
            else:
                signal, count = self._some_trips(loop, cursor, _CHUNK_GROWTH * done - 2, remaining)
                done += count - 1
            if signal is _SPENT:
                return self.block(loop.orelse)
            if signal and signal != CONTINUE:
                return None if signal == BREAK else signal

    def _some_trips(
        self, loop: Statement, cursor: Cursor | None, most: int, remaining: int | None
    ) -> tuple[Signal, int]:
        """Those until the loop or one of its blocks has something to do, and their count."""
        blocks = [site for site in self.body.sites_in(loop) if site.is_promising]
        most = min([most, *(site.quiet_visits for site in blocks)])
        is_opaque = cursor is not None and cursor.source is None
        if blocks and (is_opaque or most < 1):
            return self._trip(loop, cursor), 1
        if is_opaque:
            return self._plain_trips(loop, cursor, None) or _SPENT, 1
        count = self.body.loops[loop].pass_over(most, remaining)
        for site in blocks:
            site.count_visits(count)
        return self._plain_trips(loop, cursor, count), count

    def _plain_trips(self, loop: Statement, cursor: Cursor | None, count: int | None) -> Signal:
        """So many trips at Python's own speed, apart from the loops within them."""
        items = cursor.take(count) if cursor else itertools.repeat(None, count or 0)
        return self._piece(_trips, loop, _NO_OPERANDS, items, self.statement, self.body.plain_loops)

    def _trip(
        self, loop: Statement, cursor: Cursor | None, operands: Operands = _NO_OPERANDS
    ) -> Signal:
        if cursor is None:
            if not self._piece(_test, loop, operands):
                return _SPENT
        elif (item := cursor.next(_SPENT)) is _SPENT:
            return _SPENT
        else:
            self._piece(_target, loop, _NO_OPERANDS, item)
        return self.block(loop.body)

    def _native(
        self, site: Site, cursor: Cursor | None, trips: int | None
    ) -> tuple[Any, Any] | None:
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
        stores: Sequence[int] = (),
    ) -> Any:
        key = (build, statement, *operands, *stores)
        code = self.body.pieces.get(key)
        if code is None:
            builder = Builder(self.body.script, self.function.__globals__, self.body.tier.callee)
            names = [f".{at}" for at in operands] + [f".given{at}" for at in range(len(given))]
            builder.replacements = {statement.nodes[at]: name(f".{at}") for at in operands}
            body = build(builder, statement, *([stores] if stores else []))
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
        point = Point._make(points[0])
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
        point = Point._make(points[0])
        statement = inner = self.body.script.statements[point.statement]
        while statement.block is not block:
            assert statement.parent is not None
            inner, statement = statement, statement.parent
        if statement is inner:
            signal = self._finish(statement, point, points, error)
        elif isinstance(statement.node, ast.Try | ast.With):
            signal = self._piece(
                _guarded,
                statement,
                _NO_OPERANDS,
                partial(self._resume_in, inner.block, points, error),
            )
        else:
            signal = self._resume_in(inner.block, points, error)
            if statement.is_loop and inner.block is statement.body:
                signal = self._go_round(statement, point, signal)
        if signal:
            return signal
        self.body.enter_at(block, statement.index + 1)
        return self.block(block, statement.index + 1)

    def _finish(self, statement: Statement, point: Point, points: Any, error: Any) -> Signal:
        operands = self._operands(statement, points, error)
        if point.stage == Stage.STORE:
            self._store(statement, point, operands)
            return (
                self._go_round(statement, point, self.block(statement.body))
                if statement.is_loop
                else None
            )
        if point.stage == Stage.HEAD:
            return self._go_round(statement, point, None)
        if point.stage == Stage.END:
            return None
        if isinstance(statement.node, ast.While):
            return self._go_round(statement, point, self._trip(statement, None, operands))
        self.body.enter_around(statement)
        return self.statement(statement, operands)

    def _go_round(self, loop: Statement, point: Point, signal: Signal) -> Signal:
        """The rest of a loop, after a trip that ended with `signal`."""
        if signal is _SPENT:
            return self.block(loop.orelse)
        if signal and signal != CONTINUE:
            return None if signal == BREAK else signal
        return self.loop(
            loop, Cursor(*point.cursors[loop.number]) if isinstance(loop.node, ast.For) else None
        )

    def _operands(self, statement: Statement, points: Any, error: Any) -> Operands:
        """Those of the first point, once the call that it is in the middle of has returned."""
        operands = Point._make(points[0]).operands
        if len(points) > 1:
            callee = Point._make(points[1])
            assert callee.call is not None
            operands[callee.call] = self._piece(
                _called,
                statement,
                _NO_OPERANDS,
                partial(self._return_of, callee, points[1:], error),
            )
        elif error is not None:
            self._piece(_raised, statement, _NO_OPERANDS, error)
        return operands

    def _return_of(self, callee: Point, points: Any, error: Any) -> Any:
        function = callee.function
        script = script_of(function.__code__)
        assert script is not None
        free = dict(zip(script.code.co_freevars, function.__closure__ or (), strict=True))
        cells = tuple(free[name] if name in free else CellType() for name in script.variables)
        for at, value in callee.variables.items():
            if value is not UNBOUND:
                cells[at].cell_contents = value
        signal = Frame(self.body.tier.body(script), function, cells)._resume_in(
            script.body, points, error
        )
        return signal[0] if signal else None

    def _store(self, statement: Statement, point: Point, operands: Operands) -> None:
        if point.stores:
            self._piece(
                _stores, statement, operands, *point.stores.values(), stores=tuple(point.stores)
            )


# The pieces. What they are given beyond operands has the names ".given0" and so on.


def _simple(builder: Builder, statement: Statement) -> list[ast.stmt]:
    node = statement.node
    if isinstance(node, ast.AugAssign) and node.target in builder.replacements:
        # The target has been read already.
        old = builder.replacements.pop(node.target)
        update = ast.AugAssign(ast.Name(old.id, ast.Store()), node.op, builder.copied(node.value))
        return [update, ast.Assign([builder.copied(node.target)], old)]
    return [builder.copied(node, signals=True)]


def _test(builder: Builder, statement: Statement) -> list[ast.stmt]:
    return [
        ast.Return(
            ast.IfExp(builder.copied(statement.node.test), ast.Constant(True), ast.Constant(False))
        )
    ]


def _cursor(builder: Builder, statement: Statement) -> list[ast.stmt]:
    def describing(node: ast.expr) -> ast.expr:
        match node:
            case ast.Call(ast.Name(called) | ast.Attribute(_, called)) if (
                called in DESCRIBED and node not in builder.replacements
            ):
                call = builder.call(
                    described, builder.copied(node.func), *map(describing, node.args)
                )
                call.keywords = builder.copied(node.keywords)
                return ast.copy_location(call, node)
        found: ast.expr = builder.copied(node)
        return found

    return [ast.Return(builder.call(Cursor, describing(statement.node.iter)))]


def _target(builder: Builder, loop: Statement) -> list[ast.stmt]:
    return [ast.Assign([builder.copied(loop.node.target)], name(".given0"))]


def _stores(builder: Builder, statement: Statement, targets: Sequence[int]) -> list[ast.stmt]:
    return [
        ast.Assign([builder.copied(statement.nodes[at])], name(f".given{n}"))
        for n, at in enumerate(targets)
    ]


def _guarded(builder: Builder, statement: Statement) -> list[ast.stmt]:
    """A `try` or a `with` around a call."""
    first, *others = statement.node.body
    builder.replacements |= dict.fromkeys(others, ast.Pass())
    builder.replacements[first] = builder.passing_on(ast.Call(name(".given0"), [], []))
    return [builder.copied(statement.node, signals=True)]


def _trips(builder: Builder, loop: Statement) -> list[ast.stmt]:
    """It is given the items, what runs an inner loop, and those loops that it is to run itself."""
    for inner in loop.script.statements:
        if inner.is_loop and next(_loops_above(inner), None) is loop and not inner.orelse:
            is_plain = ast.Compare(builder.constant(inner), [ast.In()], [name(".given2")])
            handed = ast.Call(name(".given1"), [builder.constant(inner)], [])
            builder.replacements[inner.node] = ast.If(
                is_plain, [builder.copied(inner.node, True)], [builder.passing_on(handed)]
            )
    body = builder.copied(loop.node.body, signals=True, in_loop=True)
    if isinstance(loop.node, ast.For):
        target = builder.copied(loop.node.target)
    else:
        target, test = ast.Name(".trip", ast.Store()), builder.copied(loop.node.test)
        body.insert(0, ast.If(test, [ast.Pass()], [ast.Return(builder.constant(_SPENT))]))
    trips = ast.For(target, name(".given0"), body, [ast.Return()])
    return [trips, ast.Return(ast.Constant(BREAK))]


def _loops_above(statement: Statement) -> Iterator[Statement]:
    """Those that hold it, in their bodies or after their `else`."""
    while statement.parent is not None:
        statement = statement.parent
        yield from [statement] * statement.is_loop


def _called(builder: Builder, statement: Statement) -> list[ast.stmt]:
    """This and the next give a traceback the user's line."""
    return [ast.Return(ast.Call(name(".given0"), [], []))]


def _raised(builder: Builder, statement: Statement) -> list[ast.stmt]:
    return [ast.Raise(name(".given0"))]


def _as_in_its_function(error: NameError, code: CodeType, script: Script) -> NameError:
    """A piece has the function's own variables as free ones, of which Python speaks otherwise."""
    inner = error.__traceback__ and error.__traceback__.tb_next
    is_own = inner is not None and inner.tb_next is None and inner.tb_frame.f_code is code
    if not (is_own and error.name in script.locals):
        return error
    message = f"cannot access local variable {error.name!r} where it is not associated with a value"
    return UnboundLocalError(message).with_traceback(inner)
