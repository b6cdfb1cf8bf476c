"""The counts behind `fusejit.stats()`."""

import threading
from dataclasses import dataclass

from fusejit.forking import on_fork


@dataclass(frozen=True)
class Stats:
    """What this process has done so far, over all backends.

    `compiles` counts kernels that no cache held. `library_calls` counts array operations that
    ran outside a kernel.
    """

    compiles: int
    launches: int
    library_calls: int


class Counter:
    def __init__(self) -> None:
        self.total = 0
        self._renew_lock()
        on_fork(after_in_child=self._renew_lock)

    def _renew_lock(self) -> None:
        self._lock = threading.Lock()

    def add(self, count: int = 1) -> None:
        with self._lock:
            self.total += count


compiles = Counter()
launches = Counter()
_library_calls = Counter()

count_library_call = _library_calls.add


def stats() -> Stats:
    """This process's counts of kernels compiled, kernels launched and library calls."""
    return Stats(compiles.total, launches.total, _library_calls.total)
