"""What a forked child must put right, having lost every thread but one."""

import os
from collections.abc import Callable


def on_fork(**handlers: Callable[[], object]) -> None:
    """`os.register_at_fork`, on systems that can fork."""
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(**handlers)
