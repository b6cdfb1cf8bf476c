"""One function's replays, and the making of a new one from a recorded call."""

from __future__ import annotations

from collections.abc import Callable, Collection
from contextlib import suppress
from typing import Any

import numpy as np

from fusejit.trace.memory import HOST
from fusejit.trace.options import Call, Options
from fusejit.trace.recording import record
from fusejit.trace.replay import dry_run
from fusejit.trace.replay.actions import Actions, Runner
from fusejit.trace.replay.guards import Guards
from fusejit.trace.replay.layouts import guard_layouts
from fusejit.trace.replay.reach import Reach, find_reach
from fusejit.trace.replay.slots import Node
from fusejit.trace.replay.source import MISS, NotReplayable, Replay, Source
from fusejit.trace.replay.state import State
from fusejit.trace.replay.tripwires import Tripped, Tripwires
from fusejit.trace.replay.varying import Followed
from fusejit.trace.segment import Key
from fusejit.trace.transcript import Given, Place, Transcript

MOST_REPLAYS = 16
# After this many recordings in a row, only a few of the next ones are made into replays.
PATIENCE = 8
_LONGEST_PAUSE = 256


class Capture:
    """A call that is about to be recorded. The driver adds the `runners` of its segments."""

    def __init__(self, reach: Reach | None) -> None:
        self.reach = reach or Reach()
        self.before = State(self.reach)
        self.tripwires = Tripwires(self.reach.tripwires)
        self.runners: dict[Key, Runner] = {}


class Replays:
    """Safe for many threads: the replays are a tuple, and the rest only guides effort."""

    def __init__(self) -> None:
        self._replays: tuple[Replay, ...] = ()
        # Calls recorded since the last replay.
        self.misses = 0
        # For recent sequences of segments, the numbers that the call could reach, by their path.
        self._numbers: dict[int, dict[object, Any]] = {}
        self._varying: frozenset[object] = frozenset()

    def run(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The call's result, or `MISS` with nothing changed."""
        replays = self._replays
        for replay in replays:
            result = replay(fn, args, kwargs)
            if result is not MISS:
                self.misses = 0
                if replay is not replays[0]:
                    self._put_first(replay)
                return result
        return MISS

    def capture(self, fn: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Capture:
        self.misses += 1
        is_due = self.misses.bit_count() == 1 or self.misses % _LONGEST_PAUSE == 0
        return Capture(find_reach(fn, args, kwargs) if self.misses <= PATIENCE or is_due else None)

    def learn(self, capture: Capture, call: Call) -> bool:
        """Make a replay of a finished call if possible. Returns whether it is likely to be used."""
        if call.transcript is None or not capture.reach.roots or capture.tripwires.tripped:
            return False
        try:
            replay = _Writer(capture).finish(capture.before, call)
        except (NotReplayable, RecursionError):
            return False
        if varying := self._varying_numbers(capture.reach, call.transcript):
            # Whatever stops a dry run, the replay for these very numbers still stands.
            with suppress(Exception, Tripped):
                replay = _Writer(capture, varying).follow(call.transcript)
        self._put_first(replay)
        return self.misses < PATIENCE

    def renew_patience(self) -> None:
        self.misses = min(self.misses, PATIENCE // 2)

    def _put_first(self, replay: Replay) -> None:
        others = [other for other in self._replays if other is not replay]
        self._replays = (replay, *others[: MOST_REPLAYS - 1])

    def _varying_numbers(self, reach: Reach, transcript: Transcript) -> list[Node]:
        """Those that have been seen to differ between calls that launch the same segments."""
        nodes = dry_run.replaceable_numbers(reach)
        numbers: dict[object, Any] = {node.path: repr(node.value) for node in nodes}
        work = hash(tuple(launch.key for launch in transcript.launches))
        earlier = self._numbers.get(work)
        self._numbers = dict([*self._numbers.items(), (work, numbers)][-MOST_REPLAYS:])
        if earlier is None:
            return []
        changed = {path for path, number in numbers.items() if earlier.get(path, number) != number}
        self._varying = frozenset(numbers.keys() & (self._varying | changed))
        return [node for node in nodes if node.path in self._varying]


class _Writer:
    """Writes one replay: first the guards on the call's reach, then what the call did."""

    def __init__(self, capture: Capture, varying: Collection[Node] = ()) -> None:
        self._capture, self._varying = capture, varying
        self._source = Source()
        self._guards = Guards(self._source, capture.reach, capture.before, set(varying))
        self._arrays = arrays = capture.reach.of_type(np.ndarray)
        names = [self._guards.name(node) for node in arrays]
        guard_layouts(self._source, names, [node.value for node in arrays])

    def finish(self, before: State, call: Call) -> Replay:
        assert call.transcript is not None
        if any(id(node.value) not in call.transcript.wrapped for node in self._arrays):
            raise NotReplayable("plain NumPy could reach an array without the recorder")
        actions = Actions(self._source, self._capture.reach, self._guards, call.transcript)
        actions.require_assumptions()
        actions.launch(self._capture.runners)
        for slot, value in before.changes():
            actions.store(slot, value)
        return self._source.finish(actions.value(call.result))

    def follow(self, real: Transcript) -> Replay:
        """Finish from a dry run, which must launch just what the `real` run did."""
        if not all(_still_holds(real, *assumption) for assumption in real.assumptions):
            raise NotReplayable("the call overwrote a value that steered it")
        reach = self._capture.reach
        ledger: dict[str, Any] = {}
        stand_ins = {
            node: Followed(node.value, self._guards.name(node), self._source, ledger)
            for node in self._varying
        }
        with dry_run.rewound(reach, self._capture.before, stand_ins) as (fn, args, kwargs):
            before = State(reach)
            with Tripwires(reach.tripwires, abort=True):
                call = record(fn, args, kwargs, Options(lambda s: s.arrays(), strict=True))
            if call.transcript is None or _launched(call.transcript) != _launched(real):
                raise NotReplayable("the function treats a stand-in unlike its number")
            return self.finish(before, call)


def _still_holds(transcript: Transcript, place: Place, expected: Any) -> bool:
    source = transcript.sources[place.source]
    assert isinstance(source, Given)
    return bool(HOST.view(source.array, place.form, place.offset).tobytes() == expected.tobytes())


def _launched(transcript: Transcript) -> list[object]:
    return [
        (launch.key.outline, [scalar.tobytes() for scalar in launch.scalars])
        for launch in transcript.launches
    ]
