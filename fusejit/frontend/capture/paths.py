"""Control flow: paths that part at a branch, end at an exit, and meet again."""

from __future__ import annotations

import ast
from collections.abc import Callable

from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.frames import Edge, Target
from fusejit.frontend.capture.joins import RESULT, join
from fusejit.frontend.capture.values import NeedsConstant, Refusal, Value
from fusejit.frontend.python.script import Stage
from fusejit.host.program import Block, If, Leave, Operand, Step


class PathEnded(Exception):
    """Control does not go on from here: the path has jumped or left the region."""


class _Arrived(Exception):
    """A jump that nothing else leads past, and that so needs no code."""

    def __init__(self, target: Target, value: Value) -> None:
        self.target, self.value = target, value


def leave(c: Capture) -> PathEnded:
    """Exit to Python, which goes on from this very point."""
    root = c.frames[0]
    is_at_head = root.statement is c.root_loop and root.stage is Stage.HEAD
    if is_at_head and isinstance(root.statement.node, ast.While):
        # From there Python would enter this region again at once, so it is sent into the trip.
        root.stage = Stage.START
    c.flush()
    c.forget_exit()
    c.emit(c.exit())
    return PathEnded()


def attempt(c: Capture, run: Callable[[], object]) -> bool:
    """Whether control comes out at the end of `run`. A refusal on the way becomes an exit."""
    frames, barrier, targets = len(c.frames), c.barrier, len(c.targets)
    try:
        try:
            run()
        except Refusal as refusal:
            c.note(str(refusal), True, isinstance(refusal, NeedsConstant))
            raise leave(c) from None
    except PathEnded:
        del c.frames[frames:], c.targets[targets:]
        c.barrier = barrier
        return False
    return True


def jump(c: Capture, target: Target, value: Value = None) -> Exception:
    passed = c.targets[c.targets.index(target) :]
    if c.code is target.code and not any(each.edges for each in passed):
        return _Arrived(target, value)
    with c.holding(value):
        c.settle()
    end = Block([])
    target.edges.append(Edge({**c.values, RESULT: value}, end.body))
    c.code += [end, Leave(target.label)]
    return PathEnded()


def converge(c: Capture, run: Callable[[Target], Value], arrive: Callable[[], object]) -> Value:
    """Run code whose paths end by jumping to one target, or by giving their value.

    `arrive` puts the frames where the paths meet.
    """
    target = Target(c.code)
    start, known, depth = len(c.code), len(c.known), len(c.targets)
    c.targets.append(target)

    def until_jump() -> None:
        raise jump(c, target, run(target))

    try:
        attempt(c, until_jump)
    except _Arrived as arrived:
        if arrived.target is not target:
            raise
        arrive()
        return arrived.value
    finally:
        del c.targets[depth:]
    if not target.edges:
        raise PathEnded
    c.code[start:] = [Block(c.code[start:], target.label)]
    c.forget(known)
    c.forget_exit()
    arrive()
    edges = []
    for edge in target.edges:
        c.values = edge.values
        edges.append(Edge(c.live(), edge.code))
    c.values = join(c, edges)
    return c.values.pop(RESULT)


def fork(c: Capture, condition: Operand, *arms: Callable[[], object], times: str) -> None:
    """Run each arm, which must jump or exit, on one side of a branch. The path ends with them.

    Each arm runs about `times` as often as the branch. All work so far must be in the code.
    """
    frame = c.frame
    values, place = c.values, (frame.statement, frame.stage, [*frame.operands], [*frame.stores])
    sides: list[list[Step]] = [[], []]
    for code, arm in zip(sides, arms, strict=True):
        c.values = dict(values)
        frame.statement, frame.stage = place[:2]
        frame.operands, frame.stores = [*place[2]], [*place[3]]
        c.forget_exit()
        with c.emitting(code, times):
            falls_through = attempt(c, arm)
            assert not falls_through
    c.emit(If(condition, *sides))
    raise PathEnded


def either(
    c: Capture,
    condition: Operand,
    then: Callable[[], Value],
    otherwise: Callable[[], Value],
    times: str = "0.5",
) -> Value:
    """A conditional expression, whose arms may do anything."""
    c.settle()
    frame = c.frame
    place = frame.statement, frame.stage, [*frame.operands], [*frame.stores]

    def arrive() -> None:
        frame.statement, frame.stage, frame.operands, frame.stores = place

    def run(target: Target) -> None:
        def arm(result: Callable[[], Value]) -> Callable[[], None]:
            def go() -> None:
                raise jump(c, target, result())

            return go

        fork(c, condition, arm(then), arm(otherwise), times=times)

    return converge(c, run, arrive)
