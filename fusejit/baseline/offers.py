"""Takes the long loops that a recorded call offers."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from fusejit.baseline.budget import Budget
from fusejit.baseline.interpreter import Frame
from fusejit.baseline.regions import Scope, Settings
from fusejit.baseline.watcher import spending, watcher
from fusejit.frontend.python.cursors import Cursor
from fusejit.frontend.python.script import Comprehension, Statement


class Offers:
    """Under `strict`, it takes only a loop that compiles whole, and the recorder keeps the rest."""

    def __init__(
        self, settings: Settings, package: str, budget: Budget, on_taken: Callable[[], object]
    ) -> None:
        self._budget = budget
        self._bodies, self._on_taken = watcher(settings, package).bodies, on_taken

    def wants(self, loop: Statement) -> bool:
        return loop not in self._bodies.of(loop.script).refused_loops

    def run(
        self, loop: Statement, function: FunctionType, cells: tuple[Any, ...], cursor: Cursor | None
    ) -> tuple[Any, ...] | None:
        body, scope = self._bodies.of(loop.script), Scope(cells, function, cursor)
        if self._bodies.settings.is_strict and not body.is_ready_else_refuse(loop, scope):
            return None
        self._on_taken()
        return spending(self._budget, Frame(body, function, cells).loop, loop, cursor) or ()

    def evaluate(
        self, place: Comprehension, function: FunctionType, cells: tuple[Any, ...], items: Any
    ) -> Any:
        self._on_taken()
        frame = Frame(self._bodies.of(place.statement.script), function, cells)
        return spending(self._budget, frame.comprehension, place, items)
