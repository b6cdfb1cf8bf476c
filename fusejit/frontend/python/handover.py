"""Lets a function that runs with hooks offer its long loops to be compiled whole.

Each `for x in items: body` becomes the following, and a `while` loop likewise. An offer that is
taken runs the whole loop, and then gives no items.

    for x in offer(items): body
    for result in outcome(): return result
"""

from __future__ import annotations

import ast
import itertools
import math
import sys
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache, partial
from types import CellType, CodeType, FrameType, FunctionType
from typing import Any, NamedTuple, Protocol

import numpy as np

from fusejit.frontend.code.bytecode import by_code, is_rewritten
from fusejit.frontend.code.liveness import variables_of
from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.python.calls import call
from fusejit.frontend.python.cursors import DESCRIBED, Cursor, behind_bar, described
from fusejit.frontend.python.heap import active
from fusejit.frontend.python.lengths import (
    MOST_RECORDED_TRIPS,
    has_loops,
    is_counted,
    most_recorded_trips,
)
from fusejit.frontend.python.pieces import Builder, returning
from fusejit.frontend.python.script import UNBOUND, Statement, bound_names, contents, script_of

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
    heap = active()
    return heap.session.options.handover if heap else None


def with_offers(code: CodeType, rewritten: Callable[[Builder, Statement], ast.stmt]) -> CodeType:
    script = script_of(code) if has_loops(code) else None
    if script is None:
        return code
    builder = Builder(script, {}, None)
    for loop in reversed(script.statements):
        jumps = (node for each in loop.orelse for node in each.nodes)
        if loop.is_loop and not any(isinstance(n, ast.Break | ast.Continue) for n in jumps):
            builder.replacements[loop.node] = rewritten(builder, loop)
    return builder.compiled(
        script.definition.args, builder.copied(script.nodes), script.definition, ()
    )


def offering(builder: Builder, loop: Statement) -> ast.If:
    node = builder.copied(loop.node)
    place = builder.constant(loop), builder.closure(_cell_names(loop))
    if isinstance(node, ast.For):
        node.iter = builder.call(_offer_items, *place, _postponed(builder, node.iter))
    else:
        node.test = ast.BoolOp(ast.And(), [builder.call(_offer_trips, *place), node.test])
    if node.orelse:
        node.orelse = [ast.If(builder.call(_is_declined), node.orelse, [])]
    return ast.If(ast.Constant(True), [node, returning(builder.call(_outcome))], [])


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
def _cell_names(loop: Statement) -> Sequence[str]:
    code = loop.script.code
    return sorted({*code.co_cellvars, *code.co_freevars}.intersection(loop.script.variables))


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
    """0 for anything but a sequence."""
    kind = type(items := behind_bar(items))
    if kind is _Pairing and items.function is np.ndindex:
        extents = items.args[0] if [*map(type, items.args)] == [tuple] else items.args
        return math.prod(extent if type(extent) is int else 0 for extent in extents)
    if kind is _Pairing:
        lengths = [*map(_length, items.args[: 1 if items.function is enumerate else None])]
        return (
            math.prod(lengths) if items.function is itertools.product else min(lengths, default=0)
        )
    if kind is range:
        return max((items.stop - items.start) // items.step, 0)
    is_array = (kind is np.ndarray or kind is Recorded) and items.ndim
    return len(items) if is_array or kind in (list, tuple, str, bytes) else 0


def _offer_items(loop: Statement, closure: Any, items: Any) -> Any:
    handover, trips = _handover(), _length(items)
    if handover:
        handover.note_start(loop, trips)
    is_long = handover and trips and handover.is_long(loop, trips)
    return () if is_long and _hand_over(loop, closure, items, sys._getframe(1)) else _paired(items)


def _offer_trips(loop: Statement, closure: Any) -> bool:
    """Whether Python is to go on with a `while` loop."""
    if handover := _handover():
        handover.note_start(loop, 0)
    is_long = handover and handover.is_long(
        loop, _TRIP_OF_A_COUNT if is_counted(loop) else sys.maxsize
    )
    return not (is_long and _hand_over(loop, closure, None, sys._getframe(1)))


def _hand_over(loop: Statement, closure: Any, items: Any, frame: FrameType) -> bool:
    script, heap, handover = loop.script, active(), _handover()
    assert heap and handover
    shared = dict(zip(closure.__code__.co_freevars, closure.__closure__ or (), strict=True))
    cells = {name: shared.get(name) or CellType() for name in script.variables}
    with variables_of(frame) as variables:
        bound = {name: variables[name] for name in cells.keys() - shared if name in variables}
    if bound.keys() & _unbound_by(loop):
        # A running frame's variable cannot be unbound from outside.
        return False
    free = tuple(cells[name] for name in script.code.co_freevars)
    function = FunctionType(script.code, frame.f_globals, None, None, free or None)
    try:
        with heap.session.memory.handed_over(), heap.suspended() as escape:
            escape(tuple(shared.values()))
            for name in list(bound):
                cells[name].cell_contents = escape(bound.pop(name))
            cursor = None if items is None else Cursor(_described(items, escape))
            handover.outcome = handover.runner().run(loop, function, tuple(cells.values()), cursor)
    finally:
        with variables_of(frame) as variables:
            for name in bound_names(loop.nodes) & cells.keys() - shared.keys():
                if (value := contents(cells[name])) is not UNBOUND:
                    variables[name] = heap.meet(value, name)
    return handover.outcome is not None


def _described(items: Any, escape: Any) -> Any:
    if type(items) is not _Pairing:
        return escape(items)
    args = (_described(arg, escape) for arg in items.args)
    return described(items.function, *args, **escape(items.options))


def _unbound_by(loop: Statement) -> set[str]:
    deleted = (n for n in loop.nodes if isinstance(getattr(n, "ctx", None), ast.Del))
    return bound_names([*deleted, *(n for n in loop.nodes if isinstance(n, ast.ExceptHandler))])


def _is_declined() -> bool:
    handover = _handover()
    return handover is None or handover.outcome is None


def _outcome() -> tuple[Any, ...]:
    """What the loop that has just ended has returned, if anything."""
    heap, handover = active(), _handover()
    if not (heap and handover and handover.outcome is not None):
        return ()
    returned, handover.outcome = handover.outcome, None
    return tuple(map(heap.meet, returned))
