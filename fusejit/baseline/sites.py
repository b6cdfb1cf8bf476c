"""When a place in the user's code is captured, and when that is compiled.

Every choice follows from the program and its sizes, never from a clock. A kernel may round a sum
otherwise than NumPy, so a region that has one starts at the same trip whatever the cache holds.
"""

from __future__ import annotations

import ast
import signal
import threading
from collections.abc import Iterable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from fusejit.baseline.regions import Region, Scope, Settings, Shelf
from fusejit.frontend.capture.support import Note
from fusejit.frontend.python.script import LOOPS, Statement, contents, own_nodes

# Rough seconds. A place is captured when it seems to take the first, and is compiled when it
# would spare at least the second, and a share of the price beyond what any first call may cost.
CAPTURE_SECONDS = 2e-3
LEAST_SAVING = 2e-2
_SHARE_OF_PRICE, _FREE_SECONDS = 0.8, 0.35
# Going into native code and out again.
ENTRY_SECONDS = 1e-5
_OPERATION_SECONDS, _ELEMENT_SECONDS = 1e-7, 6e-10
_OPERATIONS_IN_A_CALL, _TRIPS_OF_INNER_LOOPS, _TRIPS_OF_A_WHILE = 5, 100, 200
_MOST_REGIONS = 12
_OPERATIONS = (ast.BinOp, ast.UnaryOp, ast.Compare, ast.Subscript, ast.AugAssign)
_SIGNALS = [
    getattr(signal, name)
    for name in ("SIGINT", "SIGTERM", "SIGALRM", "SIGUSR1")
    if hasattr(signal, name)
]


class Progress:
    """Counts the times that any region ran, or was found to be worth waiting for."""

    count = 0


class Trial:
    """Tells when watching some code has gone on for too long with nothing to show."""

    def __init__(self, length: int) -> None:
        self._left = self._length = length
        self._progress = Progress.count

    def has_failed(self) -> bool:
        self._left -= 1
        if self._left > 0:
            return False
        if self._progress != Progress.count:
            self._progress, self._left = Progress.count, self._length
        return self._left <= 0


class Site:
    """The head of a loop, or the statements from one to the end of its block."""

    def __init__(self, statement: Statement, is_loop: bool, settings: Settings) -> None:
        self.statement, self._is_loop, self._settings = statement, is_loop, settings
        self.running: list[Region] = []
        # What the last look found: why it cannot be compiled, or the region, if it has gone so far.
        self.verdict: Region | Note | None = None
        self.is_hopeless = False
        self._regions: list[Region] = []
        self._shelves: dict[Region, Shelf] = {}
        self._visits = self._next_look = self._captures = 0

    def run(self, scope: Scope, trips: int | None = 1) -> tuple[Any, BaseException | None] | None:
        """Runs a region for the `trips` that remain, if one fits or is now worth compiling."""
        for region in self.running:
            if (outcome := region.run(scope, self._is_loop and _is_watched())) is not None:
                if region.is_idle and not self._settings.is_strict:
                    self.running, self._next_look, self.is_hopeless = [], 1 << 62, True
                Progress.count += 1
                return outcome
        self._visits += 1
        ahead = _TRIPS_OF_A_WHILE if trips is None else trips
        if self._visits + ahead <= self._next_look:
            return None
        self._next_look = 2 * self._visits + ahead + ahead // 2
        found = self._start(scope, ahead)
        return found.run(scope, self._is_loop and _is_watched()) if found else None

    def is_ready(self, scope: Scope) -> bool:
        """Whether a region will run."""
        fits = any(region.saving(scope) is not None for region in self.running)
        return fits or self._start(scope, 1) is not None

    def _start(self, scope: Scope, ahead: int) -> Region | None:
        if region := self._look(scope, ahead):
            Progress.count += 1
            self.running, self._visits, self._next_look = [region, *self.running], 0, 0
        return region

    def _look(self, scope: Scope, ahead: int) -> Region | None:
        insists = self._settings.insists
        region = next(
            (r for r in self._regions if r.loaded is None and r.saving(scope) is not None), None
        )
        if region is None:
            seconds = self.seconds(scope) * (self._visits + ahead)
            is_hot = insists or seconds >= CAPTURE_SECONDS * 4**self._captures
            if not is_hot or self._captures >= _MOST_REGIONS or not (region := self._find(scope)):
                self.is_hopeless = self._captures > 0
                return None
        self.verdict, summary, saving = region, region.summary, region.saving(scope) or 0.0
        pays = saving * (ahead if summary.comes_round else 1) > ENTRY_SECONDS
        self.is_hopeless = not pays
        Progress.count += pays
        is_exact = summary.is_exact and not self._settings.fastmath
        is_free = is_exact and region.compiled is not None
        price = 0 if is_free else _SHARE_OF_PRICE * (summary.price - _FREE_SECONDS)
        is_worth_it = pays and saving * (self._visits + ahead) >= max(
            LEAST_SAVING, price * (LEAST_SAVING > 0)
        )
        return (
            self._loaded(region, scope)
            if (self.accepts(region) if insists else is_worth_it)
            else None
        )

    def accepts(self, region: Region) -> bool:
        """Under `strict` nothing may be left to NumPy, and otherwise something must be compiled."""
        return not region.summary.notes if self._settings.is_strict else region.summary.has_work

    def _find(self, scope: Scope) -> Region | None:
        self._captures += 1
        shelf = Shelf(self.statement, self._is_loop, self._settings, self._regions)
        found = shelf.find(scope)
        if found is None:
            self.verdict = captured = shelf.capture(scope)
            if isinstance(captured, Note):
                return None
            shelf.store(found := captured)
        self._regions.append(found)
        self._shelves[found] = shelf
        return found

    def _loaded(self, region: Region, scope: Scope) -> Region | None:
        shelf, is_new = self._shelves[region], region.compiled is None
        if not region.can_compile:
            captured = shelf.capture(scope)
            if isinstance(captured, Note):
                return None
            self._regions[self._regions.index(region)] = self.verdict = region = captured
        region.load(self._settings)
        if is_new:
            shelf.store(region)
        return region

    def seconds(self, scope: Scope) -> float:
        """A rough figure for one trip, from its source and the sizes of its arrays."""
        operations, names = self._outline
        variables = self.statement.script.variables
        values = [
            contents(scope.cells[variables.index(name)])
            if name in variables
            else scope.function.__globals__.get(name)
            for name in names
        ]
        return operations * (_OPERATION_SECONDS + _ELEMENT_SECONDS * largest(values))

    @cached_property
    def _outline(self) -> tuple[float, set[str]]:
        """The operations, and the names that they use for more than single elements."""
        statement = self.statement
        nodes = (
            [statement.node]
            if self._is_loop
            else [each.node for each in statement.block[statement.index :]]
        )
        own = list(own_nodes(nodes))
        picked = {
            node.value
            for node in own
            if isinstance(node, ast.Subscript)
            and not any(isinstance(n, ast.Slice) for n in ast.walk(node.slice))
        }
        names = {node.id for node in own if isinstance(node, ast.Name) and node not in picked}
        # The loops within a block have sites of their own.
        inner = _TRIPS_OF_INNER_LOOPS if self._is_loop else 0
        return operations_in(
            ast.iter_child_nodes(nodes[0]) if self._is_loop else nodes, inner
        ), names


def operations_in(nodes: Iterable[ast.AST], inner_trips: int) -> float:
    total = 0.0
    for node in nodes:
        own = _OPERATIONS_IN_A_CALL if isinstance(node, ast.Call) else isinstance(node, _OPERATIONS)
        total += own + operations_in(ast.iter_child_nodes(node), inner_trips) * (
            inner_trips if isinstance(node, LOOPS) else 1
        )
    return total


def largest(values: Sequence[Any], depth: int = 2) -> int:
    """The size of the largest array among some values, their first items and their attributes."""
    size = 0
    for value in values:
        kind = type(value)
        if kind is np.ndarray:
            size = max(size, value.size)
        elif depth and kind in (list, tuple):
            size = max(size, largest(value[:4], depth - 1))
        elif depth and (kind is dict or (kind.__dictoffset__ and kind.__module__ != "builtins")):
            table = value if kind is dict else object.__getattribute__(value, "__dict__")
            size = max(size, largest(list(table.values()) if len(table) < 200 else (), depth - 1))
    return size


def _is_watched() -> bool:
    """Whether a signal handler or another thread may look at what a loop holds, or change it."""
    handlers = map(signal.getsignal, _SIGNALS)
    if any(callable(handler) and handler is not signal.default_int_handler for handler in handlers):
        return True
    return sum(not thread.name.startswith("fusejit-") for thread in threading.enumerate()) > 1
