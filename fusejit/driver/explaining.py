"""`explain`: records a call and plans its segments, but compiles and launches nothing."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from fusejit.backends import Backend, choose_backend, gpu_obstacle, may_choose_gpu
from fusejit.baseline.regions import Settings
from fusejit.driver import autotune, foreign, plans
from fusejit.driver.either_device import reaches_device_arrays
from fusejit.driver.forecast import Forecast, Step, around_loops, forecast
from fusejit.driver.options import Options
from fusejit.driver.surveyor import Surveyor
from fusejit.errors import FusejitError
from fusejit.explain.plan import Plan
from fusejit.explain.report import Report, Segment
from fusejit.frontend import recorder
from fusejit.frontend.code.packages import name_of
from fusejit.frontend.replay.objects import is_plain_class
from fusejit.frontend.tape.estimates import shares_of_lines

if TYPE_CHECKING:
    from fusejit.compile import PlannedProgram


def explain(
    fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any], options: Options
) -> Plan:
    backend = choose_backend(options.backend)
    if may_choose_gpu(options.backend) and reaches_device_arrays(fn, args, kwargs):
        backend = "cuda"
    action = partial(_explain_on_host, options=options, backend=backend)
    with state_kept(fn, *args, *kwargs.values()):
        if foreign.is_foreign(fn, args, kwargs):
            return foreign.explain(options, action, fn, args, kwargs)
        if backend != "cuda" or gpu_obstacle():
            return action(fn, args, kwargs)
        from fusejit.driver.gpu import on_host_copies

        return on_host_copies(action, fn, args, kwargs)


def _explain_on_host(
    fn: Callable[..., Any],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    options: Options,
    backend: Backend,
) -> Plan:
    return Plan(_Explanation(options, backend).of(fn, args, kwargs))


class _Explanation:
    def __init__(self, options: Options, backend: Backend) -> None:
        self._options, self._backend = options, backend
        self._is_adaptive = self._backend == "cpu" and not options.insists_on_kernels
        self._surveyor = Surveyor(
            Settings.for_gpu(options.fastmath)
            if backend == "cuda"
            else Settings(options.fastmath, options.insists_on_kernels, options.strict)
        )
        self._planned: dict[recorder.Key, PlannedProgram] = {}
        # The segments and library calls outside long loops, in order.
        self._steps: list[Step] = []
        # The segments within a loop that does not compile whole, and whether each gets kernels.
        self._within: dict[recorder.Key, bool] = {}
        self._offloaded: set[recorder.Key] = set()
        self._library_calls: dict[recorder.LibraryCall, None] = {}

    def of(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Report:
        options, surveyor = self._options, self._surveyor
        recording = recorder.Options(
            self._add_segment,
            options.strict,
            explain=True,
            picks_rare=self._is_adaptive,
            on_library_call=self._add_library_call,
            handover=surveyor.survey if options.compiles_loops(self._backend) else None,
        )
        try:
            call, trouble = recorder.record(fn, args, kwargs, recording), ""
        except Exception as error:
            if isinstance(error, FusejitError) or not surveyor.survey.is_cut:
                raise
            call = recorder.Call(None, (), False)
            raised = type(error).__name__
            trouble = f" The rest is not shown: with its loops cut short, it raises {raised}."
        outside = [step for step in self._steps if not isinstance(step, recorder.LibraryCall)]
        if not self._is_adaptive:
            found = Forecast(dict.fromkeys(outside, 1), "")
        elif self._within or surveyor.loops:
            found = around_loops(outside)
        else:
            found = forecast(fn, args, kwargs, self._steps, call, options.fastmath)
        segments = [
            self._segment(key, runs, found.first_calls.get(key), False)
            for key, runs in Counter(outside).items()
        ]
        segments += [self._segment(key, runs, 1, True) for key, runs in surveyor.launches.items()]
        segments += [
            self._segment(key, 1, 1 if is_compiled else None, True)
            for key, is_compiled in self._within.items()
        ]
        return Report(
            name=name_of(fn),
            backend="cuda" if self._offloaded else self._backend,
            segments=tuple(segments),
            library_calls=(*self._library_calls | surveyor.steps,),
            verdict=(found.verdict + trouble).strip(),
            loops=surveyor.loops,
        )

    def _add_segment(self, segment: recorder.Segment) -> None:
        if self._surveyor.is_in_whole_loop:
            return
        if plans.is_offloaded(segment, self._options):
            self._offloaded.add(segment.key)
        # A schedule's errors name the line that flushed.
        self._plan(segment.key)
        if around := self._surveyor.around:
            self._within[segment.key] = around[-1].is_compiled
        else:
            self._steps.append(segment.key)

    def _add_library_call(self, call: recorder.LibraryCall) -> None:
        if not self._surveyor.is_in_whole_loop:
            self._library_calls[call] = None
            self._steps.append(call)

    def _plan(self, key: recorder.Key) -> PlannedProgram:
        options, backend = self._options, "cuda" if key in self._offloaded else self._backend
        if key not in self._planned:
            self._planned[key] = (
                autotune.best_known(key.program, backend, options)
                if options.autotune
                else options.plan(key.program, backend)
            )
        return self._planned[key]

    def _segment(
        self, key: recorder.Key, runs: int, first_call: int | None, is_in_loop: bool
    ) -> Segment:
        lines = frozenset(line for line in shares_of_lines(key) if line)
        return Segment(key.program, self._plan(key), runs, first_call, lines, is_in_loop)


@contextmanager
def state_kept(fn: object, *arguments: object) -> Iterator[None]:
    """Undoes changes to lists, dicts and attributes, since `explain` leaves arrays unchanged."""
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
