"""The Python frames that capture is in the middle of."""

from __future__ import annotations

import ast
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from fusejit.frontend.capture.liveness import liveness_of
from fusejit.frontend.capture.values import (
    Invariant,
    Lazy,
    Location,
    Value,
    is_iterator,
)
from fusejit.frontend.python.script import Script, Stage, Statement
from fusejit.host.program import Step


class Edge(NamedTuple):
    """A path to a join: what its locations hold, and where code can be added at its end."""

    values: dict[Location, Value]
    code: list[Step]


@dataclass(eq=False)
class Target:
    """A place where paths meet, after the steps that are being added to `code`."""

    code: list[Step]
    edges: list[Edge] = field(default_factory=list)
    # The program outlives the capture, and must not lead to the user's arrays as the edges do.
    label: object = field(default_factory=object)


@dataclass(eq=False)
class Frame:
    """A call of `function`, which its caller makes at the node `call`. The root has no caller."""

    script: Script
    function: Invariant
    statement: Statement
    call: ast.expr | None = None
    stage: Stage = Stage.START
    # The parts of the statement that have been evaluated, and the assignments that remain.
    operands: list[tuple[ast.AST, Value]] = field(default_factory=list)
    stores: list[tuple[ast.expr, Value]] = field(default_factory=list)
    # For each `for` loop that is running, its sequence and its next position.
    cursors: dict[Statement, tuple[Value, Value]] = field(default_factory=dict)
    # The variables of the comprehensions that are running.
    scope: dict[str, Value] = field(default_factory=dict)
    breaks: dict[Statement, Target] = field(default_factory=dict)
    continues: dict[Statement, Target] = field(default_factory=dict)
    returns: Target | None = None
    # How many operands there were when each expression that is being evaluated began.
    starts: dict[ast.AST, int] = field(default_factory=dict)
    # The last of its own calls whose arguments have been evaluated.
    calling: ast.expr | None = None
    quiet_blocks: int = 0
    # In a function that the region has made: its free variables, as in `support.closure`.
    closure: dict[str, tuple[bool, Value]] | None = None
    # The shapes of its arguments, by which recursion comes to an end.
    shapes: tuple[Any, ...] = ()

    def move_to(self, statement: Statement, stage: Stage) -> None:
        self.statement, self.stage, self.operands, self.stores = statement, stage, [], []

    def live(self, operands: list[tuple[ast.AST, Value]]) -> frozenset[str]:
        evaluated = {node for node, value in operands if not is_transient(value)}
        return liveness_of(self.script).at(self.statement, self.stage, evaluated)

    def running(self) -> dict[Statement, tuple[Value, Value]]:
        """The cursors of the loops that the frame is inside."""
        loops = list(self.statement.loops_around())
        if self.stage in (Stage.HEAD, Stage.STORE):
            loops.append(self.statement)
        return {loop: self.cursors[loop] for loop in loops if loop in self.cursors}

    def held(self) -> tuple[Any, ...]:
        """The values that it needs apart from its variables."""
        pending = [value for _, value in (*self.operands, *self.stores)]
        return (*pending, *self.running().values(), *self.scope.values())


class Barrier(NamedTuple):
    """The start of code that Python cannot resume inside, such as a comprehension, and runs again.

    It is in frame number `depth`, after so many `operands`. Only newer objects may be written.
    """

    depth: int
    operands: int
    serial: int


def resumed_operands(
    frame: Frame, depth: int, barrier: Barrier | None
) -> list[tuple[ast.AST, Value]]:
    """Those that Python is given at an exit. It evaluates again what has followed a barrier."""
    return frame.operands[: barrier.operands if barrier and barrier.depth == depth else None]


def is_transient(value: Value) -> bool:
    """Whether Python would evaluate it again from its operands, not be given it."""
    return is_iterator(value) or (isinstance(value, Lazy) and not value.stored)
