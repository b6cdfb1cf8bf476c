"""One call of a fused function: a replay if one fits, else a recording."""

from collections.abc import Callable
from functools import partial
from typing import Any

from fusejit import profiling
from fusejit.backends import Backend, Executable
from fusejit.baseline.budget import Budget
from fusejit.driver import foreign, plans
from fusejit.driver.options import Options
from fusejit.frontend import recorder
from fusejit.frontend.code.packages import home_package
from fusejit.frontend.replay.replays import Replays
from fusejit.frontend.replay.script import Runner
from fusejit.frontend.replay.source import MISS
from fusejit.runtime.counters import count_library_call


class Caller:
    """What one fused function has learnt on one backend. All fusible work runs in kernels."""

    def __init__(
        self, backend: Backend, options: Options, memory: recorder.Memory = recorder.HOST
    ) -> None:
        self._backend = backend
        self._options = options
        self._memory = memory
        self._replays = Replays(memory)
        # Told when a loop is too long to record, so that `Tiers` can change course.
        self.on_long_loop: Callable[[], object] = lambda: None
        # What a bare `@fuse` may spend on such a loop.
        self.budget = Budget()

    def call(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._replays.run(fn, args, kwargs)
        if result is not MISS:
            return result
        if foreign.is_foreign(fn, args, kwargs):
            return foreign.call(self._options, fn, args, kwargs)
        return self._record(fn, args, kwargs, self._memory)

    def _runner(self, executable: Executable, memory: recorder.Memory) -> Runner:
        return executable.run

    def _handover(
        self, fn: Callable[..., Any], memory: recorder.Memory
    ) -> recorder.Handover | None:
        options = self._options
        if not options.compiles_loops(self._backend):
            return None

        def runner() -> Any:
            from fusejit.baseline.offers import Offers
            from fusejit.baseline.regions import Settings

            settings = Settings(options.fastmath, options.insists_on_kernels, options.strict)
            return Offers(settings, home_package(fn), self.budget, self.on_long_loop)

        return recorder.Handover(runner)

    def _record(
        self,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        memory: recorder.Memory,
    ) -> Any:
        script = self._replays.script(count_library_call)

        def run(segment: recorder.Segment) -> None:
            executable = plans.executable_for(segment, self._backend, self._options)
            timed = partial(plans.timed, kind="kernels", key=segment.key)
            if script:
                script.runners[segment.key] = timed(self._runner(executable, self._memory))
            timed(self._runner(executable, memory))(segment.arrays(), segment.scalars)

        options = recorder.Options(
            run,
            self._options.strict,
            on_library_call=note_library_call,
            memory=memory,
            handover=self._handover(fn, memory),
        )
        call = recorder.record(fn, args, kwargs, options, script)
        self._replays.learn(script)
        note_recording(call)
        return call.result


def note_library_call(call: recorder.LibraryCall) -> None:
    count_library_call()
    profiling.count("library", call.line, f"{call.name}: {call.reason}")


def note_recording(call: recorder.Call) -> None:
    profiling.count("recorded", None, call.refusal or "its shapes, counts or objects keep changing")
