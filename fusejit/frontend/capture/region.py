"""Captures one region: the rest of a loop, or the statements from one to the end of its block."""

from __future__ import annotations

import ast
import os
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.capture import loops, statements
from fusejit.frontend.capture.context import Capture, Place, TooLarge, WritesFrozen
from fusejit.frontend.capture.frames import Frame
from fusejit.frontend.capture.guards import Guards
from fusejit.frontend.capture.paths import attempt, leave
from fusejit.frontend.capture.support import EXPRESSION_SECONDS, Request, Summary
from fusejit.frontend.capture.user_functions import inline_call
from fusejit.frontend.capture.values import Invariant, Refusal
from fusejit.frontend.python.lengths import is_long_code
from fusejit.frontend.python.script import Stage, bound_names
from fusejit.host.optimising import seconds_to_compile
from fusejit.host.program import Call, Launch, Loop, Program, callbacks, walk

# About how long any capture takes, each launch that it makes, and each element of a sample.
_CAPTURE_SECONDS, _LAUNCH_SECONDS, _SAMPLE_SECONDS = 0.007, 1.5e-3, 1.5e-8


def capture(
    request: Request, scope: dict[str, Any], is_library: Callable[[Any], bool]
) -> tuple[Summary, Program]:
    """`scope` has the frame's `cells` and `function`, and the loop's `cursor`.

    If nothing can be captured, the program only exits, and the summary's note says why.
    """
    changing: set[str] = set()
    attempts: list[Capture] = []
    while True:
        guards = Guards(scope, request.hints, is_library, request.loosens)
        c, waits = _start(request, guards, changing), False
        attempts.append(c)
        try:
            with np.errstate(all="ignore"):
                attempt(c, partial(_run, c, request))
        except WritesFrozen as written:
            changing.add(written.path)
            continue
        except Exception as error:
            waits = isinstance(error, loops.FirstTripDiffers)
            c = _start(request, guards, changing)
            c.note(_reason(error), True)
            attempt(c, partial(_leave, c, request))
        program = Program(tuple(guards.parameters.values()), guards.prologue + c.code)
        return _summary(c, program, request, waits, attempts), program


def _seconds_of(c: Capture) -> float:
    steps = EXPRESSION_SECONDS * c.expressions + _LAUNCH_SECONDS * c.launches
    return steps + _SAMPLE_SECONDS * c.sampled_elements


def _reason(error: Exception) -> str:
    """Capture has no side effect, so even after a fault of its own, Python can run the code."""
    if isinstance(error, RecursionError):
        return "it nests too deeply"
    if isinstance(error, TooLarge | Refusal | loops.FirstTripDiffers):
        return str(error) or "its first trip differs from the rest"
    if os.environ.get("FUSEJIT_IR"):
        raise error
    return f"fusejit failed to read it, with {error!r}"


def _start(request: Request, guards: Guards, changing_arrays: set[str]) -> Capture:
    statement, function = request.statement, guards.load("function")
    assert isinstance(function, Invariant)
    around = list(statement.loops_around())
    changing = bound_names(around[-1].nodes) if around else set()
    stage = Stage.HEAD if request.is_loop else Stage.START
    root = Frame(statement.script, function, statement, stage=stage)
    return Capture(guards, root, inline_call, changing | changing_arrays, request)


def _run(c: Capture, request: Request) -> None:
    statement = request.statement
    if request.is_loop:
        if is_long_code(statement.script.code):
            c.count_expression(sum(isinstance(node, ast.expr) for node in ast.walk(statement.node)))
        loops.run_root(c, statement, statements.Body(statement), request.may_wait)
    statements.run_block(c, statement.block[statement.index :])
    raise leave(c)


def _leave(c: Capture, request: Request) -> None:
    """The whole of a region that could not be captured."""
    if isinstance(request.statement.node, ast.For) and request.is_loop:
        c.frame.cursors[request.statement] = None, c.guards.load("cursor.position")
    raise leave(c)


def _summary(
    c: Capture, program: Program, request: Request, waits: bool, attempts: Sequence[Capture]
) -> Summary:
    guards, steps, exits = c.guards, list(walk(program.body)), list(callbacks(program.body))
    savings: dict[Place | None, dict[str, float]] = defaultdict(lambda: defaultdict(float))
    for (place, times), seconds in c.findings.savings.items():
        savings[place][times] += seconds
        savings[None][times] += seconds
    sums = {
        place: " + ".join(f"{seconds:.3g}*{times}" for times, seconds in terms.items())
        for place, terms in savings.items()
    }
    exchanged = [program.parameters, *(step.outputs for step in exits)]
    exchanged += [step.results for step in steps if isinstance(step, Call)]
    prices: dict[frozenset[Place] | None, float] = {None: seconds_to_compile(program.body)}
    for places, price in c.findings.prices.values():
        prices[places] = prices.get(places, 0) + price
    return Summary(
        guards.source([step.source for step in exits], sums.get(None, "0")),
        tuple(guards.constants),
        tuple(guards.pins),
        guards.hints,
        guards.consulted,
        tuple(dict.fromkeys(c.findings.notes)),
        2 * max(map(len, exchanged)) + 1,
        len(c.pools),
        prices,
        c.findings.is_exact,
        request.is_loop and c.findings.comes_round,
        any(isinstance(step, Launch | Loop) for step in steps),
        waits,
        guards.is_loose,
        _CAPTURE_SECONDS + sum(map(_seconds_of, attempts)),
        max((step.size for step in steps if isinstance(step, Launch)), default=0),
        max(each.expressions for each in attempts),
        request.most_expressions,
        {place: source for place, source in sums.items() if place},
        c.findings.lines_of_steps,
    )
