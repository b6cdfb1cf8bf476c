"""One function's replays, and the choice of when to make another."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary, WeakSet

from fusejit.frontend.replay.guards import Path
from fusejit.frontend.replay.script import Script
from fusejit.frontend.replay.source import LATE_MISS, MISS, Replay
from fusejit.frontend.tape.memory import HOST, Memory

MOST_REPLAYS = 16
# After this many recordings in a row, only one in so many is made into a replay. No clock is read,
# since a replay bears on whether NumPy or a kernel rounds a result.
PATIENCE, _SELDOM = 8, 24
# A replay that turns on arrays' values wastes its work when it misses. It gains a credit for each
# hit, loses one for each such miss, and is dropped when in debt. After so many have been dropped,
# the function gets no more of that kind.
_FIRST_CREDIT, _MOST_CREDIT, _MOST_DROPPED = 2, 32, 8


class Replays:
    """Safe for many threads: the replays are a tuple, and the rest only guides effort."""

    def __init__(self, memory: Memory = HOST) -> None:
        self._memory = memory
        self._replays: tuple[Replay, ...] = ()
        self._used: WeakSet[Replay] = WeakSet()
        self._credit: WeakKeyDictionary[Replay, int] = WeakKeyDictionary()
        self._has_checks = False
        self._dropped = 0
        # Calls recorded since the last replay.
        self.misses = 0
        # The numbers that the last script loaded, and those of them that have been seen to change.
        self._numbers: dict[Path, object] = {}
        self._varying: frozenset[Path] = frozenset()

    def run(self, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        """The call's result, or `MISS` with nothing changed."""
        replays = self._replays
        for replay in replays:
            result = replay(fn, args, kwargs)
            if result is LATE_MISS:
                self._add_credit(replay, -1)
            elif result is not MISS:
                if self._has_checks:
                    self._add_credit(replay, 1)
                if self.misses or replay is not replays[0]:
                    self.misses = 0
                    self._used.add(replay)
                    self._put_first(replay)
                return result
        return MISS

    def script(self, count_library_call: Callable[[], object]) -> Script | None:
        """A script for a call that is about to be recorded, if a replay is worth trying for."""
        self.misses += 1
        if self.misses > PATIENCE and self.misses % _SELDOM:
            return None
        return Script(self._memory, count_library_call, self._numbers, self._varying)

    def learn(self, script: Script | None) -> Replay | None:
        """Make a replay of a finished call if possible."""
        if script is None:
            return None
        try:
            return None if script.refusal else self._learn(script)
        finally:
            script.release()

    def _learn(self, script: Script) -> Replay | None:
        self._numbers, self._varying = script.guards.numbers, frozenset(script.guards.followed)
        if script.source.checked and self._dropped >= _MOST_DROPPED:
            return None
        if replay := script.replay():
            self._has_checks |= script.source.checked > 0
            self._put_first(replay)
        return replay

    def clear(self) -> None:
        """Drop the replays, because segments are to run in another way."""
        self._replays, self.misses = (), 0

    def give_up_for_now(self) -> None:
        """Drop the replays that have only been a cost, and be ready to try a few more later."""
        self._replays = tuple(replay for replay in self._replays if replay in self._used)
        self.misses = min(self.misses, PATIENCE // 2)

    def _put_first(self, replay: Replay) -> None:
        others = [other for other in self._replays if other is not replay]
        self._replays = (replay, *others[: MOST_REPLAYS - 1])

    def _add_credit(self, replay: Replay, change: int) -> None:
        credit = min(self._credit.get(replay, _FIRST_CREDIT) + change, _MOST_CREDIT)
        self._credit[replay] = credit
        if credit == _MOST_CREDIT:
            self._dropped = 0
        elif credit < 0:
            self._dropped += 1
            self._replays = tuple(other for other in self._replays if other is not replay)
