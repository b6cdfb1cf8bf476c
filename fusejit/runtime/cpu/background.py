"""Compiling in other processes, since planning is Python and would hold this one's interpreter.

A compiler process is sent calls through its standard input, and exits when that is closed, as it
is however this process ends. It writes no file: what it would have cached comes back with each
result. A task that no process finishes is left to its owner.
"""

from __future__ import annotations

import atexit
import os
import pickle
import subprocess
import sys
import threading
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from fusejit.forking import on_fork
from fusejit.runtime import cache, counters
from fusejit.runtime.cpu.messages import GREETING, greeting, receive, send
from fusejit.runtime.cpu.sharing import thread_count

MOST_PROCESSES = 4
# An idle process holds about 100 MB, so it is ended after this long.
_IDLE_SECONDS = 5.0
# A process that takes longer over one task may have been stopped.
_MOST_WAIT_SECONDS = 20.0

_PROGRAM = f"""\
import sys
sys.path[:] = sys.argv[1:]
from {__package__}.compile_server import main
main()
"""
# NumPy's BLAS would start a thread for each core.
_ENVIRONMENT = dict.fromkeys(("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"), "1")


class Task:
    """A call of a module's function, which has no effect but on the caches."""

    def __init__(self, function: Callable[..., Any], *args: Any) -> None:
        self.request = pickle.dumps((function, args))
        self.reply: bytes | None = None
        self._result: Any = None

    @property
    def is_pending(self) -> bool:
        """Whether a process has it, or is going to take it."""
        return self in _team.pending

    def withdraw(self) -> bool:
        """Takes it back, unless a process has begun it. Returns whether none has."""
        with _team.changed:
            if self in _team.queue:
                _team.queue.remove(self)
                _team.pending.discard(self)
            return not self.is_pending and self.reply is None

    def result(self) -> Any:
        """Waits for the function's result. None if no process gave one."""
        with _team.changed:
            _team.changed.wait_for(lambda: not self.is_pending, _MOST_WAIT_SECONDS)
            if self.reply and self in _team.unread:
                _team.unread.remove(self)
                self._result, entries, compiles = pickle.loads(self.reply)
                counters.compiles.add(compiles)
                for key, data in entries:
                    cache.store(key, data)
        return self._result


class _Team:
    """The compiler processes, and for each a thread that does nothing but pass messages."""

    def __init__(self) -> None:
        self.has_failed = False
        self._renew()
        on_fork(after_in_child=self._disown)
        atexit.register(self._close)

    def _renew(self) -> None:
        self.changed = threading.Condition()
        self.queue: deque[Task] = deque()
        self.pending: set[Task] = set()
        self.unread: set[Task] = set()
        self.processes: list[subprocess.Popen[bytes]] = []

    def add(self, tasks: list[Task], processes: int) -> None:
        with self.changed:
            try:
                while len(self.processes) < processes:
                    self._start()
            except (OSError, RuntimeError):
                self.has_failed = True
            if self.processes:
                self.queue += tasks
                self.pending.update(tasks)
                self.changed.notify_all()

    def _start(self) -> None:
        # In a session of its own, it does not get the terminal's Ctrl-C.
        process = subprocess.Popen(
            [sys.executable, "-c", _PROGRAM, *(p for p in sys.path if isinstance(p, str))],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            env=os.environ | _ENVIRONMENT,
            start_new_session=True,
        )
        arguments = (process, greeting())
        try:
            threading.Thread(None, self._serve, "fusejit-compiler", arguments, daemon=True).start()
        except RuntimeError:
            _end(process)
            raise
        self.processes.append(process)

    def _serve(self, process: subprocess.Popen[bytes], expected: bytes) -> None:
        assert process.stdin and process.stdout
        task = None
        try:
            # Python's start-up may print. No task is taken before the process can begin it.
            line = next((line for line in process.stdout if GREETING in line), b"")
            if not line.endswith(expected):
                raise EOFError
            while task := self._next(process):
                send(process.stdin, task.request)
                self._finish(task, receive(process.stdout))
        except (OSError, EOFError, ValueError):
            with self.changed:
                self.has_failed = True
                self.processes.remove(process)
                self.pending -= {task, *(() if self.processes else self.queue)}
                self.queue = deque(each for each in self.queue if each in self.pending)
                self.changed.notify_all()
        _end(process)

    def _next(self, process: subprocess.Popen[bytes]) -> Task | None:
        with self.changed:
            if self.changed.wait_for(lambda: self.queue, _IDLE_SECONDS):
                return self.queue.popleft()
            self.processes.remove(process)
            return None

    def _finish(self, task: Task, reply: bytes) -> None:
        with self.changed:
            task.reply = reply
            self.unread.add(task)
            self.pending.remove(task)
            self.changed.notify_all()

    def _disown(self) -> None:
        """A forked child must not keep the pipes open, nor wait for its parent's processes."""
        for process in self.processes:
            process.returncode = 0
            _end(process)
        self._renew()

    def _close(self) -> None:
        """What is finished is kept for later processes."""
        for process in list(self.processes):
            _end(process)
        for task in list(self.unread):
            task.result()


def _end(process: subprocess.Popen[bytes]) -> None:
    assert process.stdin and process.stdout
    process.kill()
    with suppress(OSError):
        process.stdin.close()
        process.stdout.close()
    process.wait()


_team = _Team()


def spare_cores() -> int:
    """How many processes could compile beside this one."""
    # A frozen application's `sys.executable` is the application itself.
    is_python = os.path.basename(sys.executable or "").lower().startswith("python")
    is_printing = os.environ.get("FUSEJIT_IR") == "print"
    if not is_python or getattr(sys, "frozen", False) or is_printing or _team.has_failed:
        return 0
    return min(thread_count() - 1, MOST_PROCESSES) if cache.installation() else 0


def submit(tasks: list[Task], processes: int = 1) -> None:
    """Gives tasks to about so many processes, if there are cores for any."""
    _team.add(tasks, min(processes, spare_cores()))
