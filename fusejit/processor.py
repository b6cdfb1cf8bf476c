"""What planning and estimates know about this computer's processor."""

import sys
from contextlib import suppress
from functools import cache
from pathlib import Path

from numpy._core._multiarray_umath import __cpu_features__  # type: ignore[import-not-found]

# A larger cache is a server's, and other programs have most of it.
_MOST_CACHE_BYTES = 32 << 20


@cache
def cached_bytes(caches: Path = Path("/sys/devices/system/cpu/cpu0/cache")) -> int:
    """Arrays of this size stay in the last cache from one pass to the next: half of it."""
    size = _MOST_CACHE_BYTES
    # Only Linux lists the caches, and not in every container.
    with suppress(OSError, ValueError):
        listed = (int(file.read_text().rstrip("K\n")) << 10 for file in caches.glob("index*/size"))
        size = min(size, max(listed))
    return size // 2


def has_vector_math() -> bool:
    """Whether NumPy has SVML's math functions. Otherwise it calls C's, one element at a time."""
    return sys.platform == "linux" and bool(__cpu_features__.get("AVX512_SKX"))


def has_fast_streaming_stores() -> bool:
    """Arm's cores find streams themselves. Intel's first with 512-bit vectors are slow at them."""
    has = __cpu_features__.get
    return bool(has("SSE2") and (has("AVX512VBMI2") or not has("AVX512F")))
