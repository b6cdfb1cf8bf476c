"""A call under a bare `@fuse` on the CPU, which goes as `policy` says.

Work that is bit for bit NumPy's also runs in kernels as soon as a cache or another process has
them. The policy is not told, so it goes on alike in every run.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from typing import TYPE_CHECKING, Any

from fusejit import profiling
from fusejit.baseline.budget import Budget
from fusejit.collector import without_collections
from fusejit.driver import foreign, plans
from fusejit.driver.caller import Caller, note_library_call, note_recording
from fusejit.driver.options import Options
from fusejit.driver.policy import History, Policy, Tally
from fusejit.driver.temporaries import keep_pages
from fusejit.frontend import recorder
from fusejit.frontend.python.script import script_of
from fusejit.frontend.replay.source import LATE_MISS, MISS
from fusejit.frontend.tape.estimates import estimate
from fusejit.runtime import cache
from fusejit.runtime.counters import count_library_call

if TYPE_CHECKING:
    from fusejit.runtime.cpu.planner import Order

# A first call may spend this long, and this share of its time, on looking for plans on disk.
_LOOKUP_SECONDS, _LOOKUP_SHARE = 0.03, 0.1
_MANY_OPERATIONS = 500


class AdaptiveCaller(Caller):
    def __init__(self, options: Options, budget: Budget) -> None:
        super().__init__("cpu", options)
        self.policy, self.budget = Policy(), budget

    def call(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        policy, is_due = self.policy, False
        if policy.is_counting and (
            history := policy.histories.get(policy.size_class(args, kwargs))
        ):
            history.calls += 1
            if history.purchase:
                self._follow_purchase(history)
            is_due = history.calls >= history.next_recording
            if history.is_plain and not is_due:
                if history.shortcut:
                    result = history.shortcut(fn, args, kwargs)
                    if result is LATE_MISS:
                        history.shortcut = history.exact_replay = None
                    elif result is not MISS:
                        return result
                if profiling.IS_ON:
                    profiling.count("plain", None, history.why_plain())
                return fn(*args, **kwargs)
        if not is_due and (result := self._replays.run(fn, args, kwargs)) is not MISS:
            policy.replayed += 1
            return result
        if foreign.is_foreign(fn, args, kwargs):
            return foreign.call(self._options, fn, args, kwargs)
        return self._record_adaptively(fn, args, kwargs)

    def _record_adaptively(
        self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
    ) -> Any:
        policy, options = self.policy, self._options
        self.budget.start_call()
        history = policy.history(fn, args, kwargs)
        tally, script = Tally(history), self._replays.script(count_library_call)
        disk, handover = _DiskSearch(options, tally), self._handover(fn, self._memory)
        # For each segment, how many loops had started when it first ran, and its runs.
        seen: dict[recorder.Key, tuple[int, int]] = {}

        def repeats_of(key: recorder.Key) -> int | None:
            """How many more times a loop will run the segment, as known from its second run on."""
            if handover is None or not handover.is_in_loop():
                return None
            starts, runs = seen.get(key, (handover.starts, 0))
            seen[key] = starts, runs + 1
            return max(handover.trips_around(starts) - runs - 1, 0) if runs else 0

        def run(segment: recorder.Segment) -> None:
            key = segment.key
            if policy.buys(key, tally, repeats_of(key)):
                launch = plans.timed(
                    plans.executable_for(segment, "cpu", options).run, "kernels", key
                )
                if script:
                    script.runners[key] = launch
                launch(segment.arrays(), segment.scalars)
            else:
                keep_pages()
                disk.search(key)
                found = estimate(key)
                may_switch = found.is_exact and found.saving > 0 and not options.fastmath
                runner = plans.timed(recorder.Segment.evaluate, "library", key)
                runner = (
                    partial(_run_in_kernels_if_ready, options, runner) if may_switch else runner
                )
                if script:
                    script.segment_runners[key] = runner
                runner(segment)

        def on_library_call(call: recorder.LibraryCall) -> None:
            keep_pages()
            note_library_call(call)
            tally.add_library_call(call.elements)

        recording = recorder.Options(
            run,
            may_give_up=True,
            picks_rare=True,
            has_lost=lambda: tally.has_lost,
            on_library_call=on_library_call,
            handover=handover,
        )
        try:
            call = recorder.record(fn, args, kwargs, recording, script)
        except Exception:
            policy.review(tally, has_replay=False)
            raise
        note_recording(call)
        tally.add_steps(call.steps)
        if call.gave_up and tally.operations >= _MANY_OPERATIONS and _has_source(fn):
            # Its loops are short, but too long to record.
            self.on_long_loop()
        replay = self._replays.learn(script)
        tally.is_exact &= call.follows_numpy and not options.fastmath
        policy.review(tally, replay is not None)
        history.shortcut, history.exact_replay = None, replay if tally.is_exact else None
        history.refusal = call.refusal
        with plans.compiling(*history.wanted):
            self._prepare(history)
        return call.result

    def _prepare(self, history: History) -> None:
        """Acts on what the policy has chosen for the next calls."""
        options, purchase = self._options, history.purchase
        if history.is_plain:
            self._replays.give_up_for_now()
        if history.wanted and all(plans.find(key, "cpu", options) for key in history.wanted):
            history.shortcut = history.exact_replay
        if purchase and purchase.order is None:
            purchase.order = _order(purchase.keys, options)
            purchase.order.start()
            _leave_marks(purchase.keys)

    def _follow_purchase(self, history: History) -> None:
        """Collects the ordered plans once they are ready, or waits for them if they are due."""
        if (purchase := history.purchase) is None:
            return
        purchase.calls_left -= 1
        is_due, order = purchase.calls_left <= 0, purchase.order
        if order and not purchase.is_collected and (is_due or order.is_delivered()):
            purchase.is_collected = True
            with plans.compiling(*purchase.keys):
                for key, plan in zip(purchase.keys, order.wait(), strict=True):
                    plans.keep(key, plan, self._options)
            history.shortcut = history.exact_replay
        if is_due:
            self.policy.complete(history)
            self._replays.clear()


class _DiskSearch:
    """Looks on disk for the plans of a first call's exact segments, while that is cheap."""

    def __init__(self, options: Options, tally: Tally) -> None:
        self._options, self._tally = options, tally
        self._searched: set[recorder.Key] = set()
        self._seconds = 0.0

    def search(self, key: recorder.Key) -> None:
        found, tally, options = estimate(key), self._tally, self._options
        is_fair = found.saving > 0 and tally.has_forgone_fair_saving
        has_time = self._seconds + found.lookup <= _LOOKUP_SECONDS + _LOOKUP_SHARE * tally.numpy
        is_wanted = tally.is_first and found.is_exact and not options.fastmath and is_fair
        if is_wanted and has_time and key not in self._searched and cache.load(_mark(key)):
            self._searched.add(key)
            self._seconds += found.lookup
            with plans.compiling(key):
                order = None if plans.find(key, "cpu", options) else _order([key], options)
                if order and order.is_cached:
                    plans.keep(key, order.wait()[0], options)


def _mark(key: recorder.Key) -> str:
    """An entry that says that a function has had plans. Looking for one needs the planner."""
    return f"planned {key.trace.name!r}"


def _leave_marks(keys: Iterable[recorder.Key]) -> None:
    for mark in {_mark(key) for key in keys if estimate(key).is_exact}:
        cache.store(mark, b"yes")


def _has_source(fn: Any) -> bool:
    code = getattr(getattr(fn, "func", fn), "__code__", None)
    return code is not None and script_of(code) is not None


@without_collections()
def _order(keys: list[recorder.Key], options: Options) -> Order:
    from fusejit.runtime.cpu.planner import Order

    return Order([key.program for key in keys], options.fastmath)


def _run_in_kernels_if_ready(
    options: Options, evaluate: Callable[..., None], segment: recorder.Segment
) -> None:
    if executable := plans.find(segment.key, "cpu", options):
        plans.timed(executable.run, "kernels", segment.key)(segment.arrays(), segment.scalars)
    else:
        evaluate(segment)
