"""`explain`: records a call and plans its segments, but compiles and launches nothing."""

from collections import Counter
from collections.abc import Callable, Hashable
from typing import Any

from fusejit import trace
from fusejit.driver import autotune
from fusejit.driver.options import Options
from fusejit.explain.plan import Plan
from fusejit.explain.report import Report, Segment
from fusejit.ir.program import Program
from fusejit.planning import PlannedProgram
from fusejit.runtime.backends import choose_backend


def explain(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> Plan:
    backend = choose_backend(options.backend)
    planned: dict[Hashable, tuple[Program, PlannedProgram]] = {}
    runs: Counter[Hashable] = Counter()

    def plan(segment: trace.Segment) -> None:
        runs[segment.key] += 1
        if segment.key not in planned:
            program = segment.program
            if options.autotune:
                result = autotune.best_known(program, backend, options)
            else:
                result = options.plan(program, backend)
            planned[segment.key] = program, result

    call = trace.record(fn, args, kwargs, trace.Options(plan, options.strict, explain=True))
    report = Report(
        name=getattr(fn, "__name__", type(fn).__name__),
        backend=backend,
        segments=tuple(Segment(*planned[key], count) for key, count in runs.items()),
        library_calls=call.library_calls,
    )
    return Plan(report)
