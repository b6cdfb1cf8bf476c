"""One call of a fused function: a replay if one fits, else a recording."""

from collections.abc import Callable
from typing import Any

from fusejit.backends import Backend, Executable
from fusejit.driver import foreign, plans
from fusejit.driver.options import Options
from fusejit.driver.pace import Pace, Tally, call_plain
from fusejit.frontend import recorder
from fusejit.frontend.code.packages import home_package
from fusejit.frontend.replay.replays import Replays
from fusejit.frontend.replay.script import Runner
from fusejit.frontend.replay.source import MISS
from fusejit.runtime.counters import count_library_call


class Caller:
    """What one fused function has learnt on one backend."""

    def __init__(
        self, backend: Backend, options: Options, memory: recorder.Memory = recorder.HOST
    ) -> None:
        self._backend = backend
        self._options = options
        self._memory = memory
        self._replays = Replays(memory)
        self._pace = Pace() if backend == "cpu" and not options.insists_on_kernels else None
        self.on_long_loop: Callable[[], object] = lambda: None

    def call(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        result = self._replays.run(fn, args, kwargs)
        if result is not MISS:
            return result
        if foreign.is_foreign(fn, args, kwargs):
            return foreign.call(self._options, fn, args, kwargs)
        if self._pace and (spell := self._pace.plain_spell(args)):
            return call_plain(spell, fn, args, kwargs)
        return self._record(fn, args, kwargs, self._memory)

    def _runner(self, executable: Executable, memory: recorder.Memory) -> Runner:
        return executable.run

    def _handover(self, fn: Callable[..., Any]) -> recorder.Handover | None:
        options = self._options
        if self._backend != "cpu" or options.schedule or options.autotune:
            return None

        def runner() -> Any:
            from fusejit.baseline.offers import Offers
            from fusejit.baseline.regions import Settings

            settings = Settings(options.fastmath, options.insists_on_kernels, options.strict)
            return Offers(settings, home_package(fn), self.on_long_loop)

        return recorder.Handover(runner)

    def _record(
        self,
        fn: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        memory: recorder.Memory,
    ) -> Any:
        pace, tally = self._pace, Tally()
        if pace and self._replays.misses == 0:
            pace.restore_trust()
        script = self._replays.script(count_library_call)

        def run(segment: recorder.Segment) -> None:
            executable = plans.find(segment, self._backend, self._options)
            if executable is None and (pace is None or pace.should_plan(segment)):
                with tally.planning():
                    executable = plans.build(segment, self._backend, self._options)
            tally.add_segment(segment, in_kernels=executable is not None)
            if executable is None:
                segment.evaluate()
            else:
                if script:
                    script.runners[segment.key] = self._runner(executable, self._memory)
                self._runner(executable, memory)(segment.arrays(), segment.scalars)

        def on_library_call(_: object) -> None:
            count_library_call()
            tally.add_library_call()

        options = recorder.Options(
            run,
            self._options.strict,
            may_give_up=pace is not None,
            on_library_call=on_library_call,
            memory=memory,
            handover=self._handover(fn),
        )
        call = recorder.record(fn, args, kwargs, options, script)
        expects_replay = self._replays.learn(script)
        if pace and not expects_replay and (call.gave_up or tally.cost > tally.saving):
            pace.begin_plain_spell(args, tally)
            self._replays.give_up_for_now()
        return call.result
