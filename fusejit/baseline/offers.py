"""Takes the long loops that a recorded call offers."""

from __future__ import annotations

from collections.abc import Callable
from types import FunctionType
from typing import Any

from fusejit.baseline.instrument import watcher
from fusejit.baseline.interpreter import Frame
from fusejit.baseline.regions import Scope, Settings, release_memory
from fusejit.frontend.python.cursors import Cursor
from fusejit.frontend.python.script import Statement


class Offers:
    """Under `strict`, it takes only a loop that compiles whole, and the recorder keeps the rest."""

    def __init__(self, settings: Settings, package: str, on_taken: Callable[[], object]) -> None:
        self._tier, self._on_taken = watcher(settings, package).tier, on_taken

    def wants(self, loop: Statement) -> bool:
        return loop not in self._tier.body(loop.script).refused_loops

    def run(
        self, loop: Statement, function: FunctionType, cells: tuple[Any, ...], cursor: Cursor | None
    ) -> tuple[Any, ...] | None:
        body = self._tier.body(loop.script)
        if self._tier.settings.is_strict and not (
            (cursor is None or cursor.source is not None)
            and body.loops[loop].is_ready(Scope(cells, function, cursor))
        ):
            body.refused_loops.add(loop)
            return None
        self._on_taken()
        try:
            return Frame(body, function, cells).loop(loop, cursor) or ()
        finally:
            release_memory()
