"""Executes statements on abstract values, and adds their steps to the code."""

from __future__ import annotations

import ast
import operator
from collections.abc import Sequence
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
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.expressions import BINARY, defined, evaluate, unpacked
from fusejit.frontend.capture.paths import jump, leave
from fusejit.frontend.capture.support import EXIT_SECONDS
from fusejit.frontend.capture.values import Refusal, Value, is_array, type_of
from fusejit.frontend.capture.variables import kept, load_name, store_name
from fusejit.frontend.python.script import Stage, Statement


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
            # One that is caught here is no error but a jump, so the loop will go on.
            c.spend(-EXIT_SECONDS * _is_in_try(statement))
            raise leave(c)
        case ast.Pass() | ast.Global() | ast.Nonlocal() | ast.AnnAssign(ast.Name()):
            pass
        case _:
            raise Refusal(f"it is a statement of the kind {type(statement.node).__name__}")


def _is_in_try(statement: Statement) -> bool:
    """Within the innermost loop."""
    around = statement.parent
    if around is None or around.is_loop:
        return False
    return isinstance(around.node, ast.Try) or _is_in_try(around)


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
