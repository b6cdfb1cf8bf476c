"""One function's replays, and the choice of when to make another."""

from __future__ import annotations

import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any
from weakref import WeakSet

from fusejit.frontend.replay import dry_run
from fusejit.frontend.replay.capture import Capture, exact_replay, following_replay
from fusejit.frontend.replay.purity import fingerprint
from fusejit.frontend.replay.reach import Reach, find_reach
from fusejit.frontend.replay.slots import Node
from fusejit.frontend.replay.source import MISS, NotReplayable, Replay
from fusejit.frontend.replay.tripwires import Tripped
from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.options import Call
from fusejit.frontend.tape.transcript import Transcript

MOST_REPLAYS = 16
# After this many recordings in a row, making replays gets only a small share of the time.
PATIENCE = 8
_SHARE = 0.02
_SEARCH_SECONDS = 1e-3


class Replays:
    """Safe for many threads: the replays are a tuple, and the rest only guides effort."""

    def __init__(self, memory: Memory = HOST) -> None:
        self._memory = memory
        self._replays: tuple[Replay, ...] = ()
        self._used: WeakSet[Replay] = WeakSet()
        # Calls recorded since the last replay.
        self.misses = 0
        self._next_try = 0.0
        # For recent sequences of segments, the numbers that the call could reach, by their path.
        self._numbers: dict[int, dict[object, Any]] = {}
        self._varying: frozenset[object] = frozenset()

    def run(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The call's result, or `MISS` with nothing changed."""
        replays = self._replays
        for replay in replays:
            result = replay(fn, args, kwargs)
            if result is not MISS:
                if self.misses or replay is not replays[0]:
                    self.misses = 0
                    self._used.add(replay)
                    self._put_first(replay)
                return result
        return MISS

    def capture(self, fn: object, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Capture:
        self.misses += 1
        if self.misses > PATIENCE and time.monotonic() < self._next_try:
            return Capture(None, self._memory)
        self._next_try = time.monotonic() + _SEARCH_SECONDS / _SHARE
        return Capture(find_reach(fn, args, kwargs), self._memory)

    def learn(self, capture: Capture, call: Call) -> bool:
        """Make a replay of a finished call if possible. Returns whether it is likely to be used."""
        if call.transcript is None or not capture.reach.roots or capture.tripwires.tripped:
            return False
        start = time.monotonic()
        try:
            replay = exact_replay(capture, call)
        except (NotReplayable, RecursionError):
            return False
        if varying := self._varying_numbers(capture.reach, call.transcript):
            # Whatever stops a dry run, the replay for these very numbers still stands.
            with suppress(Exception, Tripped):
                replay = following_replay(capture, call.transcript, varying)
        self._next_try += (time.monotonic() - start) / _SHARE
        self._put_first(replay)
        return self.misses < PATIENCE

    def give_up_for_now(self) -> None:
        """Drop the replays that have only been a cost, and be ready to try a few more later."""
        self._replays = tuple(replay for replay in self._replays if replay in self._used)
        self.misses = min(self.misses, PATIENCE // 2)

    def _put_first(self, replay: Replay) -> None:
        others = [other for other in self._replays if other is not replay]
        self._replays = (replay, *others[: MOST_REPLAYS - 1])

    def _varying_numbers(self, reach: Reach, transcript: Transcript) -> list[Node]:
        """Those that have been seen to differ between calls that launch the same segments."""
        nodes = dry_run.replaceable_numbers(reach)
        numbers: dict[object, Any] = {node.path: fingerprint(node.value) for node in nodes}
        work = hash(tuple(launch.key for launch in transcript.launches))
        earlier = self._numbers.get(work)
        self._numbers = dict([*self._numbers.items(), (work, numbers)][-MOST_REPLAYS:])
        if earlier is None:
            return []
        changed = {path for path, number in numbers.items() if earlier.get(path, number) != number}
        self._varying = frozenset(numbers.keys() & (self._varying | changed))
        return [node for node in nodes if node.path in self._varying]
