"""From a host program to machine code and the plans that it launches."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fusejit.codegen import machine
from fusejit.host.checks import with_checks_hoisted
from fusejit.host.compiled import Compiled
from fusejit.host.linear import LinearForms
from fusejit.host.main import NOTHING, Main, work_of_launch
from fusejit.host.program import (
    MOST_OPTIMISED_STEPS,
    Launch,
    Loop,
    Program,
    Step,
    Variable,
    bodies,
    callbacks,
    walk,
    work_of,
)
from fusejit.host.sharing import with_loops_shared
from fusejit.runtime import counters

if TYPE_CHECKING:
    from fusejit.runtime.cpu.plan import CpuPlan
    from fusejit.runtime.cpu.planner import Order

# Where kernels take this many times as long as the code between them, that is not optimised.
_KERNELS_TO_HOST = 20


class Compilation:
    """Other processes may `start` on the kernels, which are most of the work."""

    def __init__(self, program: Program, fastmath: bool) -> None:
        self._program = program
        self._keys = list(dict.fromkeys(s.key for s in walk(program.body) if isinstance(s, Launch)))
        self._order: Order | None = None
        if self._keys:
            # Element loops launch nothing, and need not load the planner.
            from fusejit.runtime.cpu import planner

            self._order = planner.Order([key.program for key in self._keys], fastmath, in_loop=True)

    def start(self) -> bool:
        return self._order is not None and self._order.start()

    def is_ready(self) -> bool:
        return self._order is not None and self._order.is_ready()

    def finish(self) -> Compiled:
        parameters, body = self._program.parameters, self._program.body
        plans = dict(zip(self._keys, self._order.wait() if self._order else (), strict=True))
        forms = LinearForms(body)
        return compiled_main(Program(parameters, with_loops_shared(body, forms)), forms, plans)


def compiled_main(program: Program, forms: LinearForms, plans: Mapping[Any, CpuPlan]) -> Compiled:
    sources = list(dict.fromkeys([NOTHING, *(step.source for step in callbacks(program.body))]))
    body = with_checks_hoisted(program.body, forms)
    numbers = {source: number for number, source in enumerate(sources)}
    main = Main(Program(program.parameters, body), plans, numbers)
    is_quick = sum(1 for _ in walk(program.body)) > MOST_OPTIMISED_STEPS or _is_mostly_kernels(
        body, plans
    )
    code = (machine.quick_object_code if is_quick else machine.object_code)(
        str(main.function.module)
    )
    counters.compiles.add()
    return Compiled(code, tuple(plans.values()), tuple(sources), main.shares)


def _is_mostly_kernels(body: Sequence[Step], plans: Mapping[Any, CpuPlan]) -> bool:
    """LLVM's optimiser takes seconds over the many small loops of a multigrid's coarse levels."""
    for loop in (step for step in walk(body) if isinstance(step, Loop)):
        is_fixed = not isinstance(loop.count, Variable | None)
        if not (is_fixed or _work_of_kernels(loop.body, plans)):
            return False
    return _work_of_kernels(body, plans) >= _KERNELS_TO_HOST * work_of(body, inner_loops=True)[0]


def _work_of_kernels(body: Sequence[Step], plans: Mapping[Any, CpuPlan]) -> float:
    work = 0.0
    for step in body:
        times = max(step.typical_count, 1) if isinstance(step, Loop) else 1
        work += work_of_launch(plans[step.key]) if isinstance(step, Launch) else 0
        work += times * sum(_work_of_kernels(inner, plans) for inner in bodies(step))
    return work
