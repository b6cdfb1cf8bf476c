"""Takes the long loops that a call on a GPU offers, if they compile whole.

The arrays stay on the device for as long as only compiled code runs. If Python must run part of
the loop after all, as after an error, they are brought to the host first.
"""

from __future__ import annotations

import ast
from collections.abc import Sequence
from functools import cache, lru_cache
from types import FunctionType
from typing import Any

import numpy as np

from fusejit.baseline.bodies import Bodies, Body
from fusejit.baseline.interpreter import Frame, Operands, Signal
from fusejit.baseline.regions import Scope, Settings
from fusejit.driver import plans
from fusejit.driver.gpu_memory import MirroredMemory
from fusejit.driver.options import Options
from fusejit.frontend.interrupts import Interrupts
from fusejit.frontend.python.cursors import Cursor
from fusejit.frontend.python.lengths import has_tests_or_elements
from fusejit.frontend.python.script import Statement
from fusejit.frontend.recorder import Key
from fusejit.frontend.tape.segment import key_of
from fusejit.host.cuda.run import VISIT
from fusejit.ir.program import VECTOR_BYTES
from fusejit.runtime.cuda.executable import CudaExecutable


@cache
def _bodies(fastmath: bool) -> Bodies:
    # Helpers that Python runs get no compiled loops, since their own code would not fetch arrays.
    return Bodies(Settings.for_gpu(fastmath), lambda function: function)


class GpuOffers:
    def __init__(self, options: Options, memory: MirroredMemory) -> None:
        self._options, self._memory = options, memory
        self._bodies = _bodies(options.fastmath)

    def wants(self, loop: Statement) -> bool:
        return (
            has_tests_or_elements(loop) and loop not in self._bodies.of(loop.script).refused_loops
        )

    def run(
        self, loop: Statement, function: FunctionType, cells: tuple[Any, ...], cursor: Cursor | None
    ) -> tuple[Any, ...] | None:
        body = self._bodies.of(loop.script)
        if not body.is_ready_else_refuse(loop, Scope(cells, function, cursor)):
            return None
        visit = _Visit(self._options, self._memory)
        token = VISIT.set(visit)
        try:
            return _Frame(body, function, cells, visit).loop(loop, cursor) or ()
        finally:
            VISIT.reset(token)


class _Visit:
    """What a compiled loop asks of the driver while it runs."""

    def __init__(self, options: Options, memory: MirroredMemory) -> None:
        self._options, self._memory, self.residency = options, memory, memory.residency
        self._interrupts = Interrupts()
        self._has_python_run = False

    def executable(self, key: Key, phases: tuple[int, ...]) -> CudaExecutable:
        found = plans.executable_on_gpu(_with_phases(key, phases), self._options)
        assert isinstance(found, CudaExecutable)
        return found

    def note_used(self, array: Any) -> None:
        self._memory.owe(array)

    def before_run(self) -> None:
        self._interrupts = Interrupts().__enter__()

    def has_signal(self) -> bool:
        return bool(self._interrupts.waiting)

    def after_run(self) -> None:
        try:
            self.residency.return_all_loans()
            if self._has_python_run or self.has_signal():
                self.before_python()
        finally:
            self._interrupts.__exit__()

    def before_python(self) -> None:
        self._has_python_run = True
        self.residency.take_all()


@lru_cache(maxsize=plans.MOST_PLANS)
def _with_phases(key: Key, phases: tuple[int, ...]) -> Key:
    """A loop is read before it is known how its arrays are aligned."""
    slots = list(key.trace.slots)
    for region, phase in zip(key.regions, phases, strict=True):
        slots[region.slot] = slots[region.slot]._replace(
            phase=(phase - region.offset) % VECTOR_BYTES
        )
    return key_of(key.trace._replace(slots=tuple(slots)))


class _Frame(Frame):
    """Brings the arrays to the host before Python runs any of the loop."""

    __slots__ = ("_visit",)

    def __init__(
        self, body: Body, function: FunctionType, cells: tuple[Any, ...], visit: _Visit
    ) -> None:
        super().__init__(body, function, cells)
        self._visit = visit

    def _trip(self, loop: Statement, cursor: Cursor | None, operands: Operands = {}) -> Signal:  # noqa: B006
        if cursor is not None and cursor.remaining():
            self._visit.before_python()
        return super()._trip(loop, cursor, operands)

    def _piece(
        self,
        build: Any,
        statement: Statement,
        operands: Operands,
        *given: Any,
        parts: Sequence[int] = (),
    ) -> Any:
        if given or not _only_leaves(statement, operands):
            self._visit.before_python()
        return super()._piece(build, statement, operands, *given, parts=parts)


def _only_leaves(statement: Statement, operands: Operands) -> bool:
    """Whether all that is left of a statement is to end the loop, with no look at an array."""
    match statement.node:
        case ast.While(test):
            outcome = operands.get(statement.positions[test])
            return isinstance(outcome, bool | int | float | np.generic)
        case ast.Return(value):
            return value is None or _is_known(value, statement, operands)
    return isinstance(statement.node, ast.Break)


def _is_known(node: ast.expr, statement: Statement, operands: Operands) -> bool:
    if isinstance(node, ast.Constant | ast.Name) or statement.positions[node] in operands:
        return True
    return isinstance(node, ast.Tuple) and all(_is_known(e, statement, operands) for e in node.elts)
