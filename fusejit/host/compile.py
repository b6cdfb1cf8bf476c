"""From a host program to machine code and the plans that it launches."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from fusejit.codegen import machine
from fusejit.host.checks import with_checks_hoisted
from fusejit.host.compiled import Compiled
from fusejit.host.linear import LinearForms
from fusejit.host.main import NOTHING, Main
from fusejit.host.optimising import is_worth_optimising
from fusejit.host.program import Launch, Program, callbacks, walk
from fusejit.host.sharing import with_loops_shared
from fusejit.runtime import counters

if TYPE_CHECKING:
    from fusejit.runtime.cpu.plan import CpuPlan
    from fusejit.runtime.cpu.planner import Order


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
    effort = machine.Effort.FULL if is_worth_optimising(program.body) else machine.Effort.QUICK
    code = machine.object_code(str(main.function.module), effort)
    counters.compiles.add()
    return Compiled(code, tuple(plans.values()), tuple(sources), main.shares_loops)
