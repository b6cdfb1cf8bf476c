"""The 64-bit words through which Python and a running host program talk."""

from collections.abc import Iterable
from typing import Any

WORD = 8

# Written by the program: which exit it took (from 1), which call it makes, and what it has done.
EXIT, CALL, WORK, LAUNCHES = range(4)
# Addresses that differ from process to process.
SAVE_THREAD, RESTORE_THREAD, CALL_OBJECT, RELEASE_OBJECT, TRUE = range(4, 9)
POOL, RUN_PROGRAM, THREADS, WORKSPACE, PLANS, SLOTS = range(9, 15)
# Whether a poll leaves the program, so that the user's variables are current while others run.
POLLS_EXIT = 15
# From here on lie the outputs and results of calls and exits.
EXCHANGE = 16

# Arrays of one form are taken from one pool. A slot holds an array object's address, or 0.
POOL_SLOTS = 64

# Where `PyArray_DATA` and `PyArray_DIMS` are in an array object, in bytes.
ARRAY_DATA = object.__basicsize__
ARRAY_SHAPE = ARRAY_DATA + 2 * WORD

_CODES = {"F": "ff", "D": "dd"}

# Work is counted in about nanoseconds.
WORK_BETWEEN_POLLS = 100_000_000


def exchange_bytes(dtype: Any) -> int:
    return int(max(dtype.itemsize, WORD))


def exchange_format(dtypes: Iterable[Any]) -> str:
    """For `struct`. A complex number is two items."""
    codes = (
        (_code(dtype) + (f"{WORD - dtype.itemsize}x" if dtype.itemsize < WORD else ""))
        for dtype in dtypes
    )
    return "=" + "".join(codes)


def _code(dtype: Any) -> str:
    if dtype.kind in "iu":
        code = {1: "b", 2: "h", 4: "i", 8: "q"}[dtype.itemsize]
        return code.upper() if dtype.kind == "u" else code
    return _CODES.get(dtype.char) or str(dtype.char)
