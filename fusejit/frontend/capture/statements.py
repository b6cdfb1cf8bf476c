"""Executes statements, and the user's functions in place of calls to them."""

from __future__ import annotations

import ast
import operator
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.capture import (
    arrays,
    branches,
    instances,
    loops,
    objects,
    operators,
    sequences,
)
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.expressions import BINARY, defined, evaluate, unpacked
from fusejit.frontend.capture.frames import Frame, Target
from fusejit.frontend.capture.integers import hint
from fusejit.frontend.capture.joins import resolved
from fusejit.frontend.capture.parameters import bound_arguments
from fusejit.frontend.capture.paths import converge, jump, leave
from fusejit.frontend.capture.values import (
    Array,
    Closure,
    Invariant,
    Location,
    Refusal,
    Value,
    is_array,
    type_of,
)
from fusejit.frontend.capture.variables import kept, load_name, store_name
from fusejit.frontend.python.script import Stage, Statement, script_of

_MOST_FRAMES = 32
_CALL_SECONDS = 1.5e-7


def run_block(c: Capture, block: Sequence[Statement]) -> None:
    for statement in block:
        c.frame.move_to(statement, Stage.START)
        _run(c, statement)
        c.frame.move_to(statement, Stage.END)


def _run(c: Capture, statement: Statement) -> None:
    frame = c.frame
    match statement.node:
        case ast.Assign(targets, value):
            assign(c, targets, evaluate(c, value))
        case ast.AugAssign():
            _update(c, statement.node)
        case ast.Expr(value):
            evaluate(c, value)
        case ast.If(test):
            branches.run(c, statement, evaluate(c, test, as_test=True), run_block)
        case ast.For() | ast.While():
            loops.run(c, statement, Body(statement))
        case ast.Return(value):
            result = value and kept(evaluate(c, value))
            raise jump(c, frame.returns, result) if frame.returns else leave(c)
        case ast.Break() | ast.Continue():
            ends = frame.breaks if isinstance(statement.node, ast.Break) else frame.continues
            end = ends.get(next(statement.loops_around()))
            raise jump(c, end) if end else leave(c)
        case ast.AnnAssign(target, _, ast.expr() as value):
            assign(c, [target], evaluate(c, value))
        case ast.Assert(test):
            if __debug__:
                _assert(c, operators.decide(c, evaluate(c, test, as_test=True)))
        case ast.Try(handlers=handlers) if any(map(_catches_interrupts, handlers)):
            raise Refusal("it catches Ctrl-C, which compiled code answers only between trips")
        case ast.Try(orelse=[], finalbody=[]):
            # Whatever would raise exits first, and Python resumes inside the `try`.
            run_block(c, statement.body)
        case ast.With([ast.withitem(ast.Call(function, [], options), None)]) if (
            evaluate(c, function) is np.errstate
        ):
            _quietly(c, statement, options)
        case ast.FunctionDef(name):
            store_name(c, name, defined(c, statement.node))
        case ast.Raise():
            raise leave(c)
        case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign(ast.Name()):
            pass
        case _:
            raise Refusal(f"it is a statement of the kind {type(statement.node).__name__}")


def _catches_interrupts(handler: ast.ExceptHandler) -> bool:
    names = (getattr(node, "id", None) for node in ast.walk(handler.type or ast.Pass()))
    return any(name in ("KeyboardInterrupt", "BaseException") for name in names)


class Body:
    """What `loops` needs to run a loop's statements."""

    def __init__(self, loop: Statement) -> None:
        self._loop = loop

    def assign(self, c: Capture, item: Value) -> None:
        assign(c, [self._loop.node.target], item)

    run = staticmethod(run_block)


def assign(c: Capture, targets: Sequence[ast.expr], value: Value) -> None:
    frame = c.frame
    is_stored_at_once = len(targets) == 1 and isinstance(targets[0], ast.Subscript)
    if is_stored_at_once and isinstance(frame.statement.node, ast.Assign):
        # A lazy array goes straight to its target.
        return _store(c, targets[0], value)
    if len(targets) > 1 or not isinstance(targets[0], ast.Tuple | ast.List):
        value = kept(value)
    stores = [pair for target in targets for pair in unpacked(c, target, value)]
    frame.stage, frame.operands, frame.stores = Stage.STORE, [], stores
    while frame.stores:
        _store(c, *frame.stores[0])
        frame.operands, frame.stores = [], frame.stores[1:]
    return None


def _store(c: Capture, target: ast.expr, value: Value) -> None:
    match target:
        case ast.Name(name):
            store_name(c, name, value)
        case ast.Attribute(owner, name):
            objects.set_attribute(c, evaluate(c, owner), name, value)
        case ast.Subscript(owner, key):
            objects.set_item(c, evaluate(c, owner), evaluate(c, key), value)


def _update(c: Capture, node: ast.AugAssign) -> None:
    frame, target = c.frame, node.target
    store: Any
    match target:
        case ast.Name(name):
            old, store = load_name(c, name), partial(store_name, c, name)
        case ast.Attribute(owner_node, name):
            owner = evaluate(c, owner_node)
            frame.starts[target] = len(frame.operands)
            old, store = (
                objects.get_attribute(c, target, owner, name),
                partial(objects.set_attribute, c, owner, name),
            )
            frame.operands[:] = [pair for pair in frame.operands if pair[0] is not target]
        case _:
            owner, key = kept(evaluate(c, target.value)), evaluate(c, target.slice)
            old, store = objects.get_item(c, owner, key), partial(objects.set_item, c, owner, key)
    evaluated = [*frame.operands]
    frame.operands.append((target, old))
    value, function = evaluate(c, node.value), BINARY[type(node.op)]
    old = resolved(c, old)
    if type_of(old) is list:
        new = _extended(c, old, function, value)
    elif instances.special_method(c, old, f"__i{function.__name__.strip('_')}__"):
        raise Refusal("it changes an object by an operator")
    elif is_array(old):
        new = arrays.operate_in_place(c, function, old, resolved(c, value))
    else:
        new = kept(operators.operate(c, function, old, value))
    frame.stage, frame.operands, frame.stores = Stage.STORE, evaluated, [(target, new)]
    store(new)


def _extended(c: Capture, items: Value, function: Any, more: Value) -> Value:
    added = sequences.items(c, more) if function is operator.add and type_of(more) is list else ()
    # Python could not resume between two items.
    if len(added) != 1 or not isinstance(c.frame.statement.node.value, ast.List):
        raise Refusal("it extends a list")
    objects.append(c, items, added[0])
    return items


def _assert(c: Capture, outcome: Any) -> None:
    if outcome is False:
        raise Refusal("it raises AssertionError")
    if outcome is not True:
        c.guard(outcome)


def _quietly(c: Capture, statement: Statement, options: Sequence[ast.keyword]) -> None:
    """Compiled code gives no floating-point warnings in any case."""
    if not all(
        isinstance(option.value, ast.Constant) and option.value.value in ("ignore", "warn")
        for option in options
    ):
        raise Refusal("np.errstate asks for more than a warning")
    frame = c.frame
    frame.quiet_blocks += 1
    try:
        run_block(c, statement.body)
    finally:
        frame.quiet_blocks -= 1


def inline(
    c: Capture,
    function: Invariant | Closure,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    node: ast.expr,
) -> Value:
    """The result of a call of one of the user's functions."""
    if isinstance(function, Closure):
        (owner, _, _, free), code = function.parts, function.code
        closure = dict(zip(code.co_freevars, free, strict=True))
    else:
        owner, code, closure = function, function.value.__code__, None
    script = script_of(code)
    if script is None:
        raise Refusal(f"it calls {code.co_name}, which is a generator or has no source")
    c.guards.pin(owner, "{}.__code__")
    c.force()
    arguments = bound_arguments(
        c, function, [kept(v) for v in args], {k: kept(v) for k, v in kwargs.items()}
    )
    shapes = tuple(tuple(map(hint, v.shape)) for v in arguments.values() if isinstance(v, Array))
    _require_finite(c, script, shapes)
    c.spend(_CALL_SECONDS)
    # Each level of a recursion is then a segment of its own, and the levels share their plans.
    is_recursive = any(frame.script is script for frame in c.frames)
    if is_recursive:
        with c.holding(*arguments.values()):
            c.flush()
    caller = c.frame
    caller.operands[caller.starts[node] :] = [(node, None)]
    depth, frame = (
        len(c.frames),
        Frame(script, owner, script.body[0], node, closure=closure, shapes=shapes),
    )
    c.values |= {Location(frame, name): value for name, value in arguments.items()}

    def run(target: Target) -> None:
        frame.returns = target
        c.frames.append(frame)
        run_block(c, script.body)

    def arrive() -> None:
        del c.frames[depth:]

    result = converge(c, run, arrive)
    c.values = {at: value for at, value in c.values.items() if at.owner is not frame}
    caller.operands[-1] = node, result
    if is_recursive:
        c.flush()
    return result


def _require_finite(c: Capture, script: object, shapes: tuple[Any, ...]) -> None:
    """Recursion may go on while constants or shapes decide it."""
    earlier = next((frame for frame in reversed(c.frames) if frame.script is script), None)
    is_branched = earlier is not None and (
        earlier.returns is None or bool(earlier.returns.edges) or earlier.returns.code is not c.code
    )
    is_shrinking = (
        earlier is not None
        and all(type(n) is int for s in shapes for n in s)
        and shapes != earlier.shapes
    )
    if len(c.frames) >= _MOST_FRAMES or (is_branched and not is_shrinking):
        raise Refusal("it recurses to a depth that depends on the data")
