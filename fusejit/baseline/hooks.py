"""The hook at each call in the user's code, which rests once it has long found nothing to watch.

It takes several times as long as a call of `list.append`, and a test of `is_on` next to nothing.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from typing import Any

# A hook rests after so many calls in a row that it left alone, or so many more once it is woken.
_PATIENCE, _PATIENCE_WHEN_WOKEN = 256, 4

# The hooks that have used up any of their patience.
_weary: set[CallHook] = set()
_resting: list[CallHook] = []


class CallHook:
    """`stand_in` is given each function that is called there, and gives what to call instead."""

    __slots__ = ("_patience", "_stand_in", "is_on")

    def __init__(self, stand_in: Callable[[Any], Any]) -> None:
        self._stand_in, self._patience, self.is_on = stand_in, _PATIENCE, True

    def callee(self, function: Any) -> Any:
        if not self.is_on:
            return function
        if (found := self._stand_in(function)) is not function:
            self._patience = _PATIENCE
            return found
        self._patience -= 1
        _weary.add(self)
        if self._patience <= 0:
            self.is_on = False
            _resting.append(self)
        return function

    def wake(self, patience: int) -> None:
        self._patience, self.is_on = patience, True


def wake_hooks() -> None:
    """Another call of a fused function may bring other functions to the same places."""
    with suppress(IndexError):
        while _resting:
            _resting.pop().wake(_PATIENCE_WHEN_WOKEN)


def reset_hooks() -> None:
    """After a loop of which Python may have run more trips in one run than in another."""
    _resting.clear()
    with suppress(KeyError):
        while _weary:
            _weary.pop().wake(_PATIENCE)
