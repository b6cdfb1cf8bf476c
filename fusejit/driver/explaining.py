"""`explain`: records a call and plans its segments, but compiles and launches nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from fusejit import trace
from fusejit.driver import autotune
from fusejit.driver.options import Options
from fusejit.explain.plan import Plan
from fusejit.explain.report import Report, Segment
from fusejit.ir.program import Program
from fusejit.runtime.backends import choose_backend
from fusejit.trace.replay.purity import is_plain_class

if TYPE_CHECKING:
    from fusejit.planning import PlannedProgram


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

    with _attributes_kept([getattr(fn, "__self__", None), *args, *kwargs.values()]):
        call = trace.record(fn, args, kwargs, trace.Options(plan, options.strict, explain=True))
    report = Report(
        name=getattr(fn, "__name__", type(fn).__name__),
        backend=backend,
        segments=tuple(Segment(*planned[key], count) for key, count in runs.items()),
        library_calls=call.library_calls,
    )
    return Plan(report)


@contextmanager
def _attributes_kept(arguments: Iterable[object]) -> Iterator[None]:
    """The recorder spares a solver's arrays. Its clock and its counters must stay in step."""
    objects = [found for found in arguments if is_plain_class(type(found))]
    saved = [(vars(found), vars(found).copy()) for found in objects if hasattr(found, "__dict__")]
    try:
        yield
    finally:
        for attributes, before in saved:
            for name in attributes.keys() - before.keys():
                del attributes[name]
            attributes.update(before)
