"""`explain`: records a call and plans its segments, but compiles and launches nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Hashable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from fusejit.backends import choose_backend, gpu_obstacle
from fusejit.driver import autotune, foreign
from fusejit.driver.options import Options
from fusejit.explain.plan import Plan
from fusejit.explain.report import Report, Segment
from fusejit.frontend import recorder
from fusejit.frontend.code.packages import name_of
from fusejit.frontend.replay.objects import is_plain_class
from fusejit.ir.program import Program

if TYPE_CHECKING:
    from fusejit.compile import PlannedProgram


def explain(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> Plan:
    action = partial(_explain_on_host, options=options)
    with state_kept(fn, *args, *kwargs.values()):
        if foreign.is_foreign(fn, args, kwargs):
            return foreign.explain(options, action, fn, args, kwargs)
        if choose_backend(options.backend) != "cuda" or gpu_obstacle():
            return action(fn, args, kwargs)
        from fusejit.driver.gpu import on_host_copies

        return on_host_copies(action, fn, args, kwargs)


def _explain_on_host(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> Plan:
    backend = choose_backend(options.backend)
    planned: dict[Hashable, tuple[Program, PlannedProgram]] = {}
    runs: Counter[Hashable] = Counter()

    def plan(segment: recorder.Segment) -> None:
        runs[segment.key] += 1
        if segment.key not in planned:
            program = segment.program
            if options.autotune:
                result = autotune.best_known(program, backend, options)
            else:
                result = options.plan(program, backend)
            planned[segment.key] = program, result

    call = recorder.record(fn, args, kwargs, recorder.Options(plan, options.strict, explain=True))
    report = Report(
        name=name_of(fn),
        backend=backend,
        segments=tuple(Segment(*planned[key], count) for key, count in runs.items()),
        library_calls=call.library_calls,
    )
    return Plan(report)


@contextmanager
def state_kept(fn: object, *arguments: object) -> Iterator[None]:
    """The recorder spares a solver's arrays. Its clock, counters and history must stay in step."""
    saved: dict[int, tuple[Any, Any]] = {}
    waiting: list[Any] = [getattr(fn, "__self__", fn), *arguments]
    while waiting:
        found = waiting.pop()
        if type(found) in (list, dict) and id(found) not in saved:
            saved[id(found)] = found, found.copy()
            waiting += found.values() if type(found) is dict else found
        elif isinstance(found, tuple):
            waiting += found
        elif type(found) is partial:
            waiting += [getattr(found.func, "__self__", None), found.args, found.keywords]
        elif hasattr(found, "__dict__") and is_plain_class(type(found)):
            waiting.append(vars(found))
    try:
        yield
    finally:
        for container, before in saved.values():
            if type(container) is list:
                container[:] = before
            else:
                for key in container.keys() - before.keys():
                    del container[key]
                container.update(before)
