"""Holds back Ctrl-C and other signals until arrays and objects agree with each other."""

from __future__ import annotations

# The wrappers in `signal` take microseconds to turn handlers into enums.
import _signal  # type: ignore[import-not-found]
import threading
from collections.abc import Callable
from types import FrameType
from typing import Any

_NAMES = ("SIGINT", "SIGTERM", "SIGALRM", "SIGHUP", "SIGUSR1", "SIGUSR2")
_SIGNALS = [getattr(_signal, name) for name in _NAMES if hasattr(_signal, name)]
_ALL_BUT_CTRL_C = sorted(_signal.valid_signals() - {_signal.SIGINT})


def has_signal_handlers() -> bool:
    """Whether any signal would run Python code, apart from Ctrl-C's usual `KeyboardInterrupt`."""
    on_ctrl_c = _signal.getsignal(_signal.SIGINT)
    if callable(on_ctrl_c) and on_ctrl_c is not _signal.default_int_handler:
        return True
    return any(map(callable, map(_signal.getsignal, _ALL_BUT_CTRL_C)))


class Interrupts:
    """A context in which Python's signal handlers wait for `deliver`, or for the context's end.

    `on_signal` hears of each one with the frame that it interrupted. A signal that comes while it
    is already waiting goes straight through, so a second Ctrl-C always stops the program.
    """

    def __init__(self, on_signal: Callable[[FrameType | None], object] | None = None) -> None:
        self.on_signal = on_signal
        self.is_holding = False
        self.waiting: dict[int, FrameType | None] = {}
        self._handlers: dict[int, Any] = {}

    def __enter__(self) -> Interrupts:
        if threading.current_thread() is threading.main_thread():
            for number in _SIGNALS:
                if callable(handler := _signal.getsignal(number)):
                    self._handlers[number] = handler
                    _signal.signal(number, self._handle)
        self.is_holding = True
        return self

    def __exit__(self, *_: object) -> None:
        self.is_holding, self.on_signal = False, None
        for number, handler in self._handlers.items():
            # The function may have set a handler of its own.
            if _signal.getsignal(number) == self._handle:
                _signal.signal(number, handler)
        self.deliver()

    def deliver(self) -> None:
        while self.waiting:
            number, frame = self.waiting.popitem()
            self._handlers[number](number, frame)

    def _handle(self, number: int, frame: FrameType | None) -> None:
        is_repeated = number in self.waiting
        self.waiting[number] = frame
        if is_repeated or not self.is_holding:
            self.deliver()
        elif self.on_signal:
            self.on_signal(frame)
