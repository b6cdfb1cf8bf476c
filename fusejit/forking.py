"""What a forked child must put right, having lost every thread but one."""

from __future__ import annotations

import os
import threading
from collections.abc import Callable


def on_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)


def fork_safe_lock() -> threading.RLock:
    """A lock that a fork waits for, so that no child inherits what it guards half done."""
    lock = threading.RLock()
    on_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


# Numba and LLVM compile one thing at a time.
compiler_lock = fork_safe_lock()
