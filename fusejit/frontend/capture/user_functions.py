"""Reads the body of one of the user's functions in place of a call to it."""

from __future__ import annotations

import ast
from collections.abc import Mapping, Sequence
from typing import Any

from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.frames import Frame, Target
from fusejit.frontend.capture.integers import hint
from fusejit.frontend.capture.parameters import bound_arguments
from fusejit.frontend.capture.paths import converge
from fusejit.frontend.capture.statements import run_block
from fusejit.frontend.capture.values import Array, Closure, Invariant, Location, Refusal, Value
from fusejit.frontend.capture.variables import kept
from fusejit.frontend.python.lengths import is_long_code, operations_in_code
from fusejit.frontend.python.script import script_of

_MOST_FRAMES = 32
_CALL_SECONDS = 1.5e-7


def inline_call(
    c: Capture,
    function: Invariant | Closure,
    args: Sequence[Value],
    kwargs: Mapping[str, Value],
    node: ast.expr,
) -> Value:
    if isinstance(function, Closure):
        (owner, _, _, free), code = function.parts, function.code
        closure = dict(zip(code.co_freevars, free, strict=True))
    else:
        owner, code, closure = function, function.value.__code__, None
    if is_long_code(code):
        c.count_expression(operations_in_code(code))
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
