"""Turns recorded segments into executables, and keeps the ones used most recently."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Hashable
from contextlib import AbstractContextManager
from functools import lru_cache, partial
from typing import Any, TypeVar

from fusejit import profiling
from fusejit.backends import (
    Backend,
    Executable,
    gpu_obstacle,
    may_choose_gpu,
    prepare,
)
from fusejit.collector import without_collections
from fusejit.driver import autotune
from fusejit.driver.options import Options
from fusejit.forking import on_fork
from fusejit.frontend.recorder import Key, Segment
from fusejit.ir.line import Line
from fusejit.runtime.cpu.plan import CpuPlan

F = TypeVar("F", bound=Callable[..., Any])

MOST_PLANS = 256


class _RecentlyUsed:
    def __init__(self) -> None:
        self._entries: OrderedDict[Hashable, Executable] = OrderedDict()
        self._renew_locks()
        on_fork(after_in_child=self._renew_locks)

    def _renew_locks(self) -> None:
        self._lock = threading.RLock()
        # One plan is built at a time: threads that want the same one then share it, and
        # `ast.parse` is not safe from several threads on Python 3.11.
        self.building = threading.RLock()

    def get(self, key: Hashable) -> Executable | None:
        with self._lock:
            if key in self._entries:
                self._entries.move_to_end(key)
            return self._entries.get(key)

    def add(self, key: Hashable, executable: Executable) -> None:
        with self._lock:
            self._entries[key] = executable
            if len(self._entries) > MOST_PLANS:
                self._entries.popitem(last=False)


_executables = _RecentlyUsed()


def timed(function: F, kind: profiling.Kind, key: Key) -> F:
    """For the profile, a function that does a segment's work."""
    return profiling.timed(function, kind, partial(_shares, key))


def compiling(*keys: Key) -> AbstractContextManager[object]:
    return profiling.span("compiling", partial(_shares, *keys))


@lru_cache(maxsize=MOST_PLANS)
def _shares(*keys: Key) -> dict[Line | None, float]:
    from fusejit.frontend.tape.estimates import shares_of_lines

    return shares_of_lines(*keys)


def find(key: Key, backend: Backend, options: Options) -> Executable | None:
    return _executables.get(_key(key, backend, options))


def keep(key: Key, plan: CpuPlan, options: Options) -> None:
    from fusejit.runtime.cpu.executable import CpuExecutable

    _executables.add(_key(key, "cpu", options), CpuExecutable(plan))


def executable_for(segment: Segment, backend: Backend, options: Options) -> Executable:
    return find(segment.key, backend, options) or _build(segment, backend, options)


def executable_on_gpu(key: Key, options: Options) -> Executable:
    """For a launch of a compiled loop."""
    if (executable := find(key, "cuda", options)) is None:
        with _executables.building, compiling(key):
            executable = _prepare(key, "cuda", options)
            _executables.add(_key(key, "cuda", options), executable)
    return executable


@without_collections()
def _build(segment: Segment, backend: Backend, options: Options) -> Executable:
    with _executables.building, compiling(segment.key):
        if (executable := find(segment.key, backend, options)) is not None:
            return executable
        if is_offloaded(segment, options):
            from fusejit.driver.offloading import Offloaded

            for_cpu = partial(_prepare, segment.key, "cpu", options)
            executable = Offloaded(_planned(segment, "cuda", options), for_cpu)
        else:
            executable = _planned(segment, backend, options)
        _executables.add(_key(segment.key, backend, options), executable)
        return executable


def is_offloaded(segment: Segment, options: Options) -> bool:
    if not may_choose_gpu(options.backend) or segment.memory.is_device:
        return False
    from fusejit.driver.offloading import repays_copies

    return repays_copies(segment) and not gpu_obstacle()


def _planned(segment: Segment, backend: Backend, options: Options) -> Executable:
    if options.autotune:
        return autotune.fastest(segment, backend, options)
    return _prepare(segment.key, backend, options)


def _prepare(key: Key, backend: Backend, options: Options) -> Executable:
    if not _is_reusable(backend, options):
        return prepare(options.plan(key.program, backend).launches, backend)
    from fusejit.driver.resizing import plan_for
    from fusejit.runtime.cpu.executable import CpuExecutable

    with _executables.building:
        return CpuExecutable(plan_for(key, options.fastmath))


def _is_reusable(backend: Backend, options: Options) -> bool:
    """Whether other shapes and later processes can have the plan."""
    return backend == "cpu" and options.schedule is None


def _key(key: Key, backend: Backend, options: Options) -> Hashable:
    # A schedule function may depend on anything, so each use of the decorator asks it anew.
    choices = options if options.schedule else (options.fastmath, options.autotune)
    return key, backend, choices, may_choose_gpu(options.backend)
