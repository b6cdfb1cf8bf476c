"""Spares NumPy the page faults on its temporaries, in the work that is left to it."""

import ctypes
import functools
import sys

# glibc adapts to blocks of up to 32 MiB.
_LARGEST_BLOCK = 31 << 20


@functools.cache
def keep_pages() -> None:
    """glibc hands freed memory back, so the next temporary waits for pages that are cleared anew.

    That is up to three quarters of a solver's time. Once it has seen a large block freed, it keeps
    twice that much for reuse, unless the user has set its thresholds: see `man mallopt`.
    """
    if sys.platform == "linux":
        libc = ctypes.CDLL(None)
        libc.malloc.restype = ctypes.c_void_p
        libc.free(ctypes.c_void_p(libc.malloc(ctypes.c_size_t(_LARGEST_BLOCK))))
