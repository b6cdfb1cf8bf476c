"""Finds out whether a run touched a line that rules replay out.

A `print` in a branch that is not taken does no harm: a replay's guards make it take the same
branches. So impure lines are watched during the one recorded run, not refused beforehand.
"""

import sys
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from types import FrameType
from typing import Any

from fusejit.frontend.replay.bytecode import Spot


class Tripped(BaseException):
    """Stops a run before an impure line. It is no `Exception`, so that handlers let it by."""


class Tripwires:
    """A context in which `spots` are watched on this thread."""

    def __init__(self, spots: Iterable[Spot], abort: bool = False) -> None:
        self._lines: dict[int, set[int | None]] = defaultdict(set)
        for code, line in spots:
            self._lines[code].add(line)
        self._abort = abort
        self._watching = False
        self.tripped = False

    def __enter__(self) -> "Tripwires":
        if self._lines and sys.gettrace() is not None:
            self._trip()  # A debugger or a coverage tool has the hook, and keeps it.
        elif self._lines:
            self._watching = True
            sys.settrace(self._on_call)
        return self

    def __exit__(self, *_: object) -> None:
        if self._watching and sys.gettrace() != self._on_call:
            self.tripped = True
        self._stop()

    @contextmanager
    def paused(self) -> Iterator[None]:
        """For fusejit's own slow work, which tracing would slow further."""
        if not self._watching:
            yield
            return
        sys.settrace(None)
        try:
            yield
        finally:
            sys.settrace(self._on_call)

    def _on_call(self, frame: FrameType, event: str, _: object) -> Callable[..., Any] | None:
        if id(frame.f_code) not in self._lines:
            return None
        if None in self._lines[id(frame.f_code)]:
            self._trip()
        return self._on_line

    def _on_line(self, frame: FrameType, event: str, _: object) -> Callable[..., Any] | None:
        if event == "line" and frame.f_lineno in self._lines[id(frame.f_code)]:
            self._trip()
        return self._on_line

    def _trip(self) -> None:
        self.tripped = True
        self._stop()
        if self._abort:
            raise Tripped

    def _stop(self) -> None:
        if self._watching and sys.gettrace() == self._on_call:
            sys.settrace(None)
        self._watching = False
