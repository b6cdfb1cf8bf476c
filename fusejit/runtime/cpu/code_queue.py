"""Runs LLVM on other threads, while the first plans the next kernel and then joins in.

Planning is Python and LLVM is not, and LLVM takes the longer.
"""

from __future__ import annotations

import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial

from fusejit.codegen import machine
from fusejit.forking import compiler_lock
from fusejit.runtime.compiled import cached, compiled
from fusejit.runtime.cpu.sharing import thread_count

# A module takes some fifty calls into LLVM, and after each its thread waits for the interpreter.
_SWITCH_SECONDS = 1e-4
# Planning cannot keep more threads busy.
_MOST_THREADS = 4


class CodeQueue:
    """`code` has the object code of each name that was added, once the queue is closed."""

    def __init__(self) -> None:
        self.code: dict[str, bytes] = {}
        self._missing: dict[str, Callable[[], bytes]] = {}
        self._built: dict[str, bytes] = {}
        self._waiting: deque[str] = deque()
        self._threads: list[threading.Thread] = []

    def add(self, name: str, assembly: Callable[[], str], effort: machine.Effort) -> bool:
        """`name` stands for all that the assembly depends on. Returns whether it is new."""
        if name in self.code or name in self._missing:
            return False
        if (code := cached(machine.machine_key() + name, bytes)) is not None:
            self.code[name] = code
            return False
        self._missing[name] = partial(machine.object_code_unlocked, assembly(), effort)
        self._waiting.append(name)
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < min(thread_count() - 1, _MOST_THREADS):
            thread = threading.Thread(None, self._serve, "fusejit-llvm", daemon=True)
            with suppress(RuntimeError):
                thread.start()
                self._threads.append(thread)
        return True

    def _serve(self) -> None:
        """Ends when the empty queue raises. The owner tries a failed build again, and raises."""
        with suppress(Exception):
            while name := self._waiting.popleft():
                self._built[name] = self._missing[name]()

    def _close(self, is_wanted: bool) -> None:
        try:
            if is_wanted:
                self._serve()
        finally:
            self._waiting.clear()
            for thread in self._threads:
                thread.join()
        for name in self._missing if is_wanted else ():
            self.code[name] = compiled(
                machine.machine_key() + name, partial(self._take, name), bytes
            )

    def _take(self, name: str) -> bytes:
        return self._built.get(name) or self._missing[name]()


@contextmanager
def code_queue() -> Iterator[CodeQueue]:
    """The threads work under their owner's hold of the compiler's lock, and end before that."""
    with compiler_lock:
        queue, interval, is_wanted = CodeQueue(), sys.getswitchinterval(), False
        sys.setswitchinterval(min(interval, _SWITCH_SECONDS))
        try:
            yield queue
            is_wanted = True
        finally:
            sys.setswitchinterval(interval)
            queue._close(is_wanted)
