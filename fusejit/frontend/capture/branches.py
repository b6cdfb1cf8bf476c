"""`if` statements. An arm that seldom runs is left to Python, and costs no compiling."""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

from fusejit.frontend.capture import operators, picking
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.fixpoint import Checkpoint
from fusejit.frontend.capture.frames import Target
from fusejit.frontend.capture.integers import hint, is_fixable
from fusejit.frontend.capture.paths import PathEnded, attempt, converge, fork, jump, leave
from fusejit.frontend.capture.support import SELDOM
from fusejit.frontend.capture.values import Invariant, Selected, Value, type_of
from fusejit.frontend.python.script import Stage, Statement
from fusejit.host.program import Launch, Step, walk

RunBlock = Callable[[Capture, Sequence[Statement]], None]

# An exit and the way back cost about as much as compiled code gains in this many small trips.
_LEAST_RARE_PERIOD = 40
_RARE, _UNLIKELY, _EVEN = 1 / _LEAST_RARE_PERIOD, 0.1, 0.5


def run(c: Capture, statement: Statement, test: Value, run_block: RunBlock) -> None:
    outcome = operators.decide(c, test)
    if type(outcome) is bool:
        return run_block(c, statement.body if outcome else statement.orelse)
    c.settle()
    chance = _chance(c, statement.node.test)
    if isinstance(statement.body[-1].node, ast.Raise | ast.Break) and chance == _EVEN:
        chance = _UNLIKELY

    def arm(block: Sequence[Statement], share: float, target: Target) -> None:
        with c.weighing(f"{share:.3g}"):
            before, steps = dict(c.findings.savings), len(c.code)
            try:
                _run_arm(c, block, share <= _RARE, partial(_then_compress, run_block))
                c.settle()
            finally:
                if chance == _EVEN and not statement.orelse:
                    _discount(c, before, c.code[steps:])
        c.frame.move_to(statement, Stage.END)
        raise jump(c, target)

    def both(target: Target) -> None:
        arms = (statement.body, chance), (statement.orelse, 1 - chance)
        fork(c, outcome, *(partial(arm, *each, target) for each in arms), times="1")

    converge(c, both, partial(c.frame.move_to, statement, Stage.END))
    return None


def _then_compress(run_block: RunBlock, c: Capture, block: Sequence[Statement]) -> None:
    """A selection that an arm stores in an object is to stand for the array of the other arm."""
    run_block(c, block)
    for at in [] if c.insists else list(c.values):
        if isinstance(value := c.values[at], Selected) and isinstance(at.owner, Invariant):
            picking.compressed(c, value)


def _discount(c: Capture, before: Mapping[Any, float], code: Sequence[Step]) -> None:
    """Array work under a lone `if`, such as a rebuild, is seldom done on half of the trips."""
    if any(isinstance(step, Launch) for step in walk(code)):
        for key, seconds in c.findings.savings.items():
            earlier = before.get(key, 0.0)
            c.findings.savings[key] = earlier + (seconds - earlier) * _RARE / _EVEN


def _run_arm(c: Capture, block: Sequence[Statement], is_rare: bool, run_block: RunBlock) -> None:
    """Kernels are not worth compiling for a rare arm, or on the way to a line that Python runs."""
    if c.insists or c.barrier or not block:
        return run_block(c, block)
    start = Checkpoint.of(c)
    goes_on = attempt(c, partial(run_block, c, block))
    notes = [note for note in c.findings.notes[len(start.findings.notes) :] if note.is_exit]
    is_dead_end = not goes_on and [len(t.edges) for t in c.targets] == start.edges
    if is_rare and goes_on:
        c.settle()
    if (is_rare or is_dead_end) and any(isinstance(s, Launch) for s in walk(c.code[start.steps :])):
        start.restore(c)
        c.frame.move_to(block[0], Stage.START)
        c.findings.notes += notes[-1:]
        if not notes:
            c.note(SELDOM, True)
        raise leave(c)
    if not goes_on:
        raise PathEnded
    return None


def _chance(c: Capture, test: ast.expr) -> float:
    """About how often a test holds, from its form."""
    match test:
        case ast.BoolOp(ast.And(), parts):
            return math.prod(_chance(c, part) for part in parts)
        case ast.BoolOp(ast.Or(), parts):
            chances = [_chance(c, part) for part in parts]
            # As in `step % 100 == 0 or step == last`.
            others = (p for p, part in zip(chances, parts, strict=True) if not _is_equation(part))
            return max(others, default=0) or min(chances)
        case ast.UnaryOp(ast.Not(), operand):
            return 1 - _chance(c, operand)
        case ast.Compare(left, [ast.Eq()]) if left in c.periods:
            return _once_in(c, c.periods[left])
        case ast.Compare(left, [ast.NotEq()]) if left in c.periods:
            return 1 - _once_in(c, c.periods[left])
        case ast.BinOp() if test in c.periods:
            return 1 - _once_in(c, c.periods[test])
    return _EVEN


def _is_equation(test: ast.expr) -> bool:
    return isinstance(test, ast.Compare) and isinstance(test.ops[0], ast.Eq)


def _once_in(c: Capture, period: Value) -> float:
    """A compiled arm may round sums otherwise, so a guard holds whether the period is long."""
    if type_of(period) is not int or not is_fixable(period):
        return _EVEN
    c.guards.consult(period)
    is_long = hint(period) >= _LEAST_RARE_PERIOD
    if isinstance(period, Invariant):
        c.guards.assume(f"{{}} {'>=' if is_long else '<'} {_LEAST_RARE_PERIOD}", period)
    return 1 / max(int(hint(period)), 1)
