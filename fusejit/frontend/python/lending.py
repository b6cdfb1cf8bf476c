"""Lends the variables of a frame that runs with hooks to pieces, which run with none."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import CellType, FrameType, FunctionType
from typing import Any

from fusejit.frontend.code.liveness import variables_of
from fusejit.frontend.current import THREAD
from fusejit.frontend.python.heap import active
from fusejit.frontend.python.script import UNBOUND, Script, contents


class Variables:
    """`closure` has the frame's own cells. Its other variables, if `bound`, get new ones."""

    def __init__(self, script: Script, closure: Any, frame: FrameType) -> None:
        self._frame, names = frame, closure.__code__.co_freevars
        self._shared = dict(zip(names, closure.__closure__ or (), strict=True))
        self._cells = {name: self._shared.get(name) or CellType() for name in script.variables}
        with variables_of(frame) as variables:
            unshared = self._cells.keys() - self._shared
            self._values = {name: variables[name] for name in unshared if name in variables}
        self.bound, self.cells = set(self._values), tuple(self._cells.values())
        free = tuple(self._cells[name] for name in script.code.co_freevars)
        self.function = FunctionType(script.code, frame.f_globals, None, None, free or None)

    @contextmanager
    def lent(self, rebound: set[str]) -> Iterator[Callable[[Any], Any]]:
        """Gives what makes true values. The frame gets the `rebound` variables back at the end."""
        heap, retired = active(), THREAD.retired
        try:
            with ExitStack() as stack:
                escape: Callable[[Any], Any] = _itself
                if heap:
                    stack.enter_context(heap.session.memory.handed_over())
                    escape = stack.enter_context(heap.suspended())
                escape(tuple(self._shared.values()))
                for name in sorted(self._values):
                    self._cells[name].cell_contents = escape(self._values.pop(name))
                THREAD.retired = None
                yield escape
        finally:
            THREAD.retired = retired
            with variables_of(self._frame) as variables:
                for name in rebound & self._cells.keys() - self._shared.keys():
                    if (value := contents(self._cells[name])) is not UNBOUND:
                        variables[name] = met(value, name)


def met(value: Any, name: str = "") -> Any:
    """What a frame with hooks is to get for a true value."""
    heap = active()
    return heap.meet(value, name) if heap else value


def _itself(value: Any) -> Any:
    return value
