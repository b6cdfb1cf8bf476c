"""Runs LLVM on a second thread, while the first plans the next kernel.

Planning is Python and LLVM is not, and they take about as long as each other.
"""

from __future__ import annotations

import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from queue import SimpleQueue

from fusejit.codegen import machine
from fusejit.forking import compiler_lock
from fusejit.runtime.compiled import cached, compiled

# A module takes some fifty calls into LLVM, and after each its thread waits for the interpreter.
_SWITCH_SECONDS = 1e-4


class CodeQueue:
    """`code` has the object code of each name that was added, once the queue is closed."""

    def __init__(self) -> None:
        self.code: dict[str, bytes] = {}
        self._missing: dict[str, Callable[[], bytes]] = {}
        self._built: dict[str, bytes] = {}
        self._waiting: SimpleQueue[str] = SimpleQueue()
        self._thread = threading.Thread(None, self._serve, "fusejit-llvm", daemon=True)
        self._is_abandoned = False

    def add(self, name: str, assembly: Callable[[], str], level: int = 2) -> bool:
        """`name` stands for all that the assembly depends on. Returns whether it is new."""
        if name in self.code or name in self._missing:
            return False
        if (code := cached(machine.machine_key() + name, bytes)) is not None:
            self.code[name] = code
            return False
        self._missing[name] = partial(machine.object_code_unlocked, assembly(), level)
        self._waiting.put(name)
        if len(self._missing) == 1:
            with suppress(RuntimeError):
                self._thread.start()
        return True

    def _serve(self) -> None:
        # What fails here is tried again by the owner, and raises there.
        with suppress(Exception):
            while (name := self._waiting.get()) and not self._is_abandoned:
                self._built[name] = self._missing[name]()

    def _close(self, is_wanted: bool) -> None:
        self._is_abandoned = not is_wanted
        self._waiting.put("")
        try:
            if self._thread.ident:
                self._thread.join()
        finally:
            self._is_abandoned = True
        for name in self._missing if is_wanted else ():
            self.code[name] = compiled(
                machine.machine_key() + name, partial(self._take, name), bytes
            )

    def _take(self, name: str) -> bytes:
        return self._built.get(name) or self._missing[name]()


@contextmanager
def code_queue() -> Iterator[CodeQueue]:
    """The thread works under its owner's hold of the compiler's lock, and ends before that."""
    with compiler_lock:
        queue, interval, is_wanted = CodeQueue(), sys.getswitchinterval(), False
        sys.setswitchinterval(min(interval, _SWITCH_SECONDS))
        try:
            yield queue
            is_wanted = True
        finally:
            sys.setswitchinterval(interval)
            queue._close(is_wanted)
