"""Captures one region: the rest of a loop, or the statements from one to the end of its block."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from fusejit.frontend.capture import loops, statements
from fusejit.frontend.capture.context import Capture, TooLarge
from fusejit.frontend.capture.frames import Frame
from fusejit.frontend.capture.guards import Guards
from fusejit.frontend.capture.paths import attempt, leave
from fusejit.frontend.capture.support import Note, Summary
from fusejit.frontend.capture.values import Invariant, Refusal
from fusejit.frontend.python.script import Stage, Statement, bound_names
from fusejit.host.program import Call, Launch, Loop, Program, callbacks, walk

# Rough seconds to compile the host program, a step of it, a segment, and a statement of that.
_HOST_PRICE, _STEP_PRICE, _SEGMENT_PRICE, _STATEMENT_PRICE = 0.08, 2e-4, 0.06, 3e-3


def capture(
    statement: Statement,
    is_loop: bool,
    scope: dict[str, Any],
    hints: list[Mapping[str, Any]],
    is_library: Callable[[Any], bool],
    insists: bool,
) -> tuple[Summary, Program] | Note:
    """`scope` has the frame's `cells` and `function`, and the loop's `cursor`.

    If it `insists`, kernels are used even where NumPy would be faster. A note says why nothing
    could be captured.
    """
    guards = Guards(scope, hints, is_library)
    function = guards.load("function")
    assert isinstance(function, Invariant)
    around = list(statement.loops_around())
    changing = bound_names(around[-1].nodes) if around else set()
    root = Frame(
        statement.script, function, statement, stage=Stage.HEAD if is_loop else Stage.START
    )
    c = Capture(guards, root, statements.inline, changing, insists)

    def run() -> None:
        if is_loop:
            loops.run_root(c, statement, statements.Body(statement))
        statements.run_block(c, statement.block[statement.index :])
        raise leave(c)

    try:
        with np.errstate(all="ignore"):
            attempt(c, run)
    except (TooLarge, Refusal, RecursionError) as error:
        reason = "it nests too deeply" if isinstance(error, RecursionError) else str(error)
        return Note(
            statement.script.code.co_filename, statement.node.lineno, reason, True, statement.number
        )
    program = Program(tuple(guards.parameters.values()), guards.prologue + c.code)
    savings = [f"{seconds:.3g}*{times}" for times, seconds in c.findings.savings.items()]
    source = guards.source(
        [step.source for step in callbacks(program.body)], " + ".join(savings) or "0"
    )
    steps = list(walk(program.body))
    exchanged = [program.parameters, *(step.outputs for step in callbacks(program.body))]
    exchanged += [step.results for step in steps if isinstance(step, Call)]
    segments = {step.key for step in steps if isinstance(step, Launch)}
    price = _HOST_PRICE + _STEP_PRICE * len(steps)
    summary = Summary(
        source,
        tuple(guards.constants),
        tuple(guards.pins),
        guards.hints,
        tuple(dict.fromkeys(c.findings.notes)),
        2 * max(map(len, exchanged)) + 1,
        len(c.pools),
        price + sum(_SEGMENT_PRICE + _STATEMENT_PRICE * key.work[0] for key in segments),
        c.findings.is_exact,
        is_loop and c.findings.comes_round,
        any(isinstance(step, Launch | Loop) for step in steps),
    )
    return summary, program
