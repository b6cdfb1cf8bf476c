"""From a host program to machine code and the plans that it launches."""

from fusejit.codegen import machine
from fusejit.host.checks import with_checks_hoisted
from fusejit.host.compiled import Compiled
from fusejit.host.linear import LinearForms
from fusejit.host.main import NOTHING, Main
from fusejit.host.program import Launch, Program, callbacks, walk
from fusejit.host.sharing import with_loops_shared
from fusejit.runtime import counters


def compile_program(program: Program, fastmath: bool) -> Compiled:
    keys = list(dict.fromkeys(s.key for s in walk(program.body) if isinstance(s, Launch)))
    plans = {}
    if keys:
        # Element loops launch nothing, and need not load the planner.
        from fusejit.runtime.cpu.planner import Order

        order = Order([key.program for key in keys], fastmath, in_loop=True)
        plans = dict(zip(keys, order.wait(), strict=True))
    sources = list(dict.fromkeys([NOTHING, *(step.source for step in callbacks(program.body))]))
    forms = LinearForms(program.body)
    body = with_checks_hoisted(with_loops_shared(program.body, forms), forms)
    numbers = {source: number for number, source in enumerate(sources)}
    main = Main(Program(program.parameters, body), plans, numbers)
    code = machine.object_code(str(main.function.module))
    counters.compiles.add()
    return Compiled(code, tuple(plans.values()), tuple(sources), main.shares)
