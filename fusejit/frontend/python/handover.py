"""Lets a function that runs with hooks offer its long loops to be compiled whole.

Each `for x in items: body` becomes the following, and a `while` loop likewise. An offer that is
taken runs the whole loop, and then gives no items.

    for x in offer(items): body
    for result in outcome(): return result

A comprehension is offered too, so that a long one runs with no hooks.
"""

from __future__ import annotations

import ast
import itertools
import math
import operator
import sys
import threading
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from types import CodeType, FrameType, FunctionType
from typing import Any, NamedTuple, Protocol, cast

import numpy as np

from fusejit.frontend.code.bytecode import by_code, is_rewritten
from fusejit.frontend.current import THREAD
from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.python.bulk import is_foreign_iterator, length_of, may_leave
from fusejit.frontend.python.calls import call
from fusejit.frontend.python.cursors import DESCRIBED, Cursor, behind_bar, described
from fusejit.frontend.python.heap import active
from fusejit.frontend.python.lending import Variables, met
from fusejit.frontend.python.lengths import (
    MOST_RECORDED_TRIPS,
    has_loops_within,
    is_counted,
    most_recorded_items,
    most_recorded_trips,
)
from fusejit.frontend.python.pieces import Builder, returning
from fusejit.frontend.python.script import Comprehension, Script, Statement, bound_names, script_of

_PAIRING = (zip, enumerate, reversed, np.ndindex, itertools.product)
# A `while` loop that counts may be short, so it is recorded for a few trips.
_TRIP_OF_A_COUNT = 8


class _Pairing(NamedTuple):
    """A call of `zip` or its like that has not been made yet."""

    function: Any
    args: tuple[Any, ...]
    options: dict[str, Any]


class Runner(Protocol):
    def wants(self, loop: Statement) -> bool: ...

    def run(
        self, loop: Statement, function: FunctionType, cells: tuple[Any, ...], cursor: Cursor | None
    ) -> tuple[Any, ...] | None:
        """The value that the loop returns, if any, in a tuple. None if it has not been run."""


class HostRunner(Runner, Protocol):
    """While arrays are on a device, no comprehension is offered."""

    def evaluate(
        self, place: Comprehension, function: FunctionType, cells: tuple[Any, ...], items: Any
    ) -> Any: ...


class _Handed(threading.local):
    """What an offer leaves for the next expression. A variable would show in `locals()`."""

    def __init__(self) -> None:
        self.values: list[Any] = []


_HANDED = _Handed()


class Handover:
    """The loops of one recorded call. `runner` is asked for only once a loop is long."""

    def __init__(self, runner: Callable[[], Runner]) -> None:
        self.runner = runner
        self.trips: Counter[Statement] = Counter()
        self.outcome: tuple[Any, ...] | None = None
        # How many loops have started. For each, the count at its last start, and its trips.
        self.starts = 0
        self._last_starts: dict[Statement, tuple[int, int]] = {}

    def note_start(self, loop: Statement, trips: int) -> None:
        self.starts += 1
        self._last_starts[loop] = self.starts, trips

    def is_in_loop(self) -> bool:
        """Whether a frame that has led to this call is within a loop, or its function recurses."""
        return any(
            code.co_name
            in (code.co_names if code.co_name == code.co_qualname else code.co_freevars)
            or any(
                loop.node.lineno <= line <= loop.node.end_lineno
                for loop in self._last_starts
                if loop.script.code.co_filename == code.co_filename
            )
            for code, line in _callers()
        )

    def trips_around(self, starts: int) -> int:
        """The trips of the loop that repeats some work, first done when `self.starts` was `starts`.

        That is the last loop to have started by then: any within it has started again since.
        """
        return max(
            (each for each in self._last_starts.values() if each[0] <= starts), default=(0, 0)
        )[1]

    def code_for(self, code: CodeType) -> CodeType:
        return _with_offers(code)

    def is_long(self, loop: Statement, trips: int) -> bool:
        self.trips[loop] += trips
        is_long = trips > most_recorded_trips(loop) or self.trips[loop] > MOST_RECORDED_TRIPS
        return is_long and self.runner().wants(loop)


def _callers() -> Iterator[tuple[CodeType, int]]:
    frame: FrameType | None = sys._getframe()
    while frame is not None:
        if is_rewritten(frame.f_code):
            yield frame.f_code, frame.f_lineno or 0
        frame = frame.f_back


def _handover() -> Handover | None:
    session = THREAD.session or THREAD.retired
    return session and session.options.handover  # type: ignore[no-any-return]


def with_offers(code: CodeType, rewritten: Callable[[Builder, Statement], ast.stmt]) -> CodeType:
    script = script_of(code) if has_loops_within(code, are_comprehensions=True) else None
    if script is None:
        return code
    builder = Builder(script, {}, None)
    for place in script.comprehensions:
        builder.replacements[place.node] = _offering_comprehension(builder, place)
    for loop in reversed(script.statements):
        jumps = (node for each in loop.orelse for node in each.nodes)
        if loop.is_loop and not any(isinstance(n, ast.Break | ast.Continue) for n in jumps):
            builder.replacements[loop.node] = rewritten(builder, loop)
    return builder.compiled(
        script.definition.args, builder.copied(script.nodes), script.definition, ()
    )


def offering(builder: Builder, loop: Statement) -> ast.If:
    node = builder.copied(loop.node)
    place = builder.constant(loop), builder.closure(_cell_names(loop.script))
    if isinstance(node, ast.For):
        node.iter = builder.call(_offer_items, *place, _postponed(builder, node.iter))
    else:
        node.test = ast.BoolOp(ast.And(), [builder.call(_offer_trips, *place), node.test])
    if node.orelse:
        node.orelse = [ast.If(builder.call(_is_declined), node.orelse, [])]
    return ast.If(ast.Constant(True), [node, returning(builder.call(_outcome))], [])


def _offering_comprehension(builder: Builder, place: Comprehension) -> ast.expr:
    node = builder.copied(place.node)
    first, closure = node.generators[0], builder.closure(_cell_names(place.statement.script))
    items, first.iter = _postponed(builder, first.iter), builder.call(_taken)
    offer = builder.call(_offer_comprehension, builder.constant(place), closure, items)
    return ast.IfExp(offer, builder.call(_taken), node)


_with_offers = by_code(partial(with_offers, rewritten=offering))


def _postponed(builder: Builder, node: ast.expr) -> ast.expr:
    match node:
        case ast.Call(ast.Name(name) | ast.Attribute(_, name) as function, args, keywords) if (
            name in DESCRIBED
        ):
            call = builder.call(_pair, function, *(_postponed(builder, arg) for arg in args))
            call.keywords = keywords
            return ast.copy_location(call, node)
    return node


@lru_cache(maxsize=1024)
def _cell_names(script: Script) -> Sequence[str]:
    code = script.code
    return sorted({*code.co_cellvars, *code.co_freevars}.intersection(script.variables))


def _pair(function: Any, /, *args: Any, **options: Any) -> Any:
    if any(function is each for each in _PAIRING):
        return _Pairing(function, args, options)
    return _paired(_Pairing(function, args, options))


def _paired(items: Any) -> Any:
    """Makes the call that was put off, under hooks."""
    if type(items) is not _Pairing:
        return items
    return call(items.function, *map(_paired, items.args), **items.options)


def _length(items: Any) -> int:
    """0 for an iterator."""
    kind = type(items := behind_bar(items))
    if kind is _Pairing and items.function is np.ndindex:
        extents = items.args[0] if [*map(type, items.args)] == [tuple] else items.args
        return math.prod(extent if type(extent) is int else 0 for extent in extents)
    if kind is _Pairing:
        lengths = [*map(_length, items.args[: 1 if items.function is enumerate else None])]
        return (
            math.prod(lengths) if items.function is itertools.product else min(lengths, default=0)
        )
    # No other collection is compiled, so it is recorded unless that would take too long.
    is_sequence = kind in (range, list, tuple, str, bytes, np.ndarray, Recorded)
    return length_of(items) if is_sequence else 0


def _is_better_unhooked(items: Any, most: int) -> bool:
    """Whether there may be more than `most` items, and Python may be left to take them."""
    if type(items) is _Pairing and items.function in (zip, enumerate, reversed):
        parts = items.args[: 1 if items.function is enumerate else None]
        return bool(parts) and all(_is_better_unhooked(part, most) for part in parts)
    is_long = (_length(items) or length_of(items)) > most
    if (heap := active()) is None:
        return is_long or hasattr(type(items), "__next__")
    return (is_long and may_leave(heap)) or is_foreign_iterator(heap, items)


def _offer_items(loop: Statement, closure: Any, items: Any) -> Any:
    if (handover := _handover()) is None:
        return _paired(items)
    handover.note_start(loop, trips := _length(items))
    if not trips and _is_better_unhooked(items, MOST_RECORDED_TRIPS):
        trips = sys.maxsize
    is_long = trips and handover.is_long(loop, trips)
    return () if is_long and _hand_over(loop, closure, items, sys._getframe(1)) else _paired(items)


def _offer_trips(loop: Statement, closure: Any) -> bool:
    """Whether Python is to go on with a `while` loop."""
    if handover := _handover():
        handover.note_start(loop, 0)
    is_long = handover and handover.is_long(
        loop, _TRIP_OF_A_COUNT if is_counted(loop) else sys.maxsize
    )
    return not (is_long and _hand_over(loop, closure, None, sys._getframe(1)))


def _offer_comprehension(place: Comprehension, closure: Any, items: Any) -> bool:
    """Whether it has been evaluated. Its value, or else its items, are then to be `_taken`."""
    handover = _handover()
    if not (handover and _is_better_unhooked(items, most_recorded_items(place.node))):
        _HANDED.values.append(_paired(items))
        return False
    variables = Variables(place.statement.script, closure, sys._getframe(1))
    runner = cast(HostRunner, handover.runner())
    with variables.lent(rebound=set()) as escape:
        items = _true_items(items, escape, operator.call)
        value = runner.evaluate(place, variables.function, variables.cells, items)
    _HANDED.values.append(met(value))
    return True


def _taken() -> Any:
    return _HANDED.values.pop()


def _hand_over(loop: Statement, closure: Any, items: Any, frame: FrameType) -> bool:
    handover, variables = _handover(), Variables(loop.script, closure, frame)
    assert handover
    if variables.bound & _unbound_by(loop):
        # A running frame's variable cannot be unbound from outside.
        return False
    with variables.lent(rebound=bound_names(loop.nodes)) as escape:
        cursor = None if items is None else Cursor(_true_items(items, escape, described))
        handover.outcome = handover.runner().run(loop, variables.function, variables.cells, cursor)
    return handover.outcome is not None


def _true_items(items: Any, escape: Any, pair: Callable[..., Any]) -> Any:
    """Makes the calls that were put off, on true values and by way of `pair`."""
    if type(items) is not _Pairing:
        return escape(items)
    args = (_true_items(arg, escape, pair) for arg in items.args)
    return pair(items.function, *args, **escape(items.options))


def _unbound_by(loop: Statement) -> set[str]:
    deleted = (n for n in loop.nodes if isinstance(getattr(n, "ctx", None), ast.Del))
    return bound_names([*deleted, *(n for n in loop.nodes if isinstance(n, ast.ExceptHandler))])


def _is_declined() -> bool:
    handover = _handover()
    return handover is None or handover.outcome is None


def _outcome() -> tuple[Any, ...]:
    """What the loop that has just ended has returned, if anything."""
    handover = _handover()
    if not (handover and handover.outcome is not None):
        return ()
    returned, handover.outcome = handover.outcome, None
    return tuple(map(met, returned))
