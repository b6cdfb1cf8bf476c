"""Keeps Python's garbage collector out of fusejit's own work."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def without_collections() -> Iterator[None]:
    """Importing and compiling make many small objects and few cycles.

    They would set off a collection of the whole heap, which takes 0.1 s once SciPy is loaded.
    """
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()
