"""The process's pool of threads, and the launcher that they and their callers run."""

import ctypes
import sys
import threading
from contextlib import suppress
from ctypes import c_int64, c_void_p, py_object
from typing import Any

from fusejit import allocation
from fusejit.codegen.machine import NativeCode
from fusejit.forking import compiler_lock, on_fork
from fusejit.runtime.cpu import layout
from fusejit.runtime.cpu.native import address_of, load_module, permanent_words, python_function
from fusejit.runtime.cpu.recycling import recycled
from fusejit.runtime.cpu.sharing import MOST_THREADS

_WORDS = layout.FIRST_SEAT + layout.SEAT_WORDS * MOST_THREADS


def _yield_function() -> Any:
    if sys.platform == "win32":
        return ctypes.windll.kernel32.SwitchToThread
    return ctypes.CDLL(None).sched_yield


class Pool:
    """Threads start when a launch first wants them, and again in a forked child."""

    def __init__(self) -> None:
        self._launcher = load_module("launcher")
        self.run_program_address = self._launcher.address("run_program")
        kind = ctypes.CFUNCTYPE(c_int64, c_void_p, c_void_p, py_object, c_void_p)
        self.run_program = kind(self.run_program_address)
        self._workers: NativeCode | None = None
        self._words = permanent_words(_WORDS)
        self.address = ctypes.addressof(self._words)
        self._reset()
        on_fork(after_in_child=self._reset)

    def _reset(self) -> None:
        self.size = 1
        self._growing = threading.Lock()
        ctypes.memset(self.address, 0, _WORDS * layout.WORD)
        self._words[layout.YIELD_FUNCTION] = address_of(_yield_function())
        self._words[layout.ACQUIRE_FUNCTION] = address_of(ctypes.pythonapi.PyThread_acquire_lock)
        self._words[layout.RELEASE_FUNCTION] = address_of(ctypes.pythonapi.PyThread_release_lock)

    def grow(self, size: int) -> None:
        workers = self._workers or load_module("workers")
        with self._growing:
            workers = self._workers = self._workers or workers
            self._words[layout.SHARE_FUNCTION] = workers.address("share")
            serve = ctypes.CFUNCTYPE(c_int64, c_void_p, c_void_p)(workers.address("serve"))
            while self.size < size:
                self.size += 1
                self._start(serve, self.size - 1)

    def _start(self, serve: Any, thread: int) -> None:
        lock = python_function("PyThread_allocate_lock", c_void_p)()
        python_function("PyThread_acquire_lock", ctypes.c_int, c_void_p, ctypes.c_int)(lock, 0)
        self._words[layout.FIRST_SEAT + layout.SEAT_WORDS * thread + layout.LOCK] = lock
        arguments = (self.address, thread)
        worker = threading.Thread(None, serve, f"fusejit-{thread}", arguments, daemon=True)
        # If the system has no more threads to give, the others take this one's tasks.
        with suppress(RuntimeError):
            worker.start()


# Empty until the one pool is made.
_pools: list[Pool] = []


def shared_pool() -> Pool:
    if not _pools:
        with compiler_lock:
            if not _pools:
                _pools.append(Pool())
                allocation.make_large = recycled
    return _pools[0]
