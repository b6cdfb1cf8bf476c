"""Lookups in a short table: `searchsorted`, `digitize`, `interp` and `choose`."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable, kind_for, new_array
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.index_ranges import index_ranges
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    is_number,
    kernel_dtype,
    python_value,
    readable,
    refuse_constants,
)
from fusejit.frontend.numpy.library import constant_array
from fusejit.frontend.numpy.originals import library_takes
from fusejit.frontend.tape.forms import dense
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.tables import LONGEST_COUNTED, Search
from fusejit.ir.expr import INT64

# Reading and indexing a longer table pays only if there are several keys for each entry.
_SHORT_TABLE = 1024
_KEYS_PER_ENTRY = 8
_LONGEST_TABLE = 1 << 16
_BUCKETS_PER_ENTRY = 4
# With more steps NumPy wins on keys that come in order, since it starts from its last find.
_WIDEST_SPAN = 127
_MOST_CHOICES = 16


def _entries(session: Session, table: Recorded, keys: Recorded) -> Any:
    """A table's values. What NumPy finds in one that is not sorted depends on how it searches."""
    if table.ndim != 1 or not table.size or table.dtype.kind == "c":
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if table.size > max(_SHORT_TABLE, min(keys.size // _KEYS_PER_ENTRY, _LONGEST_TABLE)):
        raise Unrecordable("there is no kernel for so long a table")
    return python_value(session, table)


def _is_sorted(entries: Any) -> bool:
    return bool((entries[:-1] <= entries[1:]).all() and entries[0] == entries[0])


def searched(session: Session, entries: Any, keys: Recorded, side: str) -> Any:
    """`np.searchsorted` in a NumPy array."""
    dtype = kernel_dtype(np.result_type(entries.dtype, keys.dtype))
    if dtype.kind == "c" or side not in ("left", "right"):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if not _is_sorted(entries):
        raise Unrecordable("its table is not sorted")
    entries = entries.astype(dtype)
    starts, span = _narrowed(session, entries, keys.astype(dtype, copy=False))
    if span > _WIDEST_SPAN:
        raise Unrecordable("there is no kernel for so long and uneven a table")
    arrays = (constant_array(session, entries), keys, as_array(session, starts))
    operands = [readable(session, array) for array in arrays]
    form = dense(keys.shape, INT64)
    return new_array(session, Search(side, dtype, span), form, operands, kind_for(keys.shape))


def _narrowed(session: Session, entries: Any, keys: Any) -> tuple[Any, int]:
    """Where each key's search starts, and how many entries it spans: one less than a power of 2.

    Keys and entries fall into even buckets by one rising formula. Whatever its rounding, an entry
    of an earlier bucket is less than the key, and one of a later bucket is greater.
    """
    count, low, high = _BUCKETS_PER_ENTRY * len(entries), float(entries[0]), float(entries[-1])
    if len(entries) <= LONGEST_COUNTED or not 1e-200 < high - low < 1e200:
        return 0, (1 << len(entries).bit_length()) - 1

    def bucket(values: Any) -> Any:
        # NaN goes to the last.
        place = np.fmin((values.astype(float) - low) * (count / (high - low)), count - 1.0)
        return np.fmax(place, 0.0).astype(INT64).clip(0, count - 1)

    sizes = np.bincount(bucket(entries), minlength=count)
    starts = constant_array(session, sizes.cumsum() - sizes)
    return starts[bucket(keys)], (1 << int(sizes.max()).bit_length()) - 1


@records(np.searchsorted, np.ndarray.searchsorted)
def searchsorted(session: Session, a: Any, v: Any, side: str = "left") -> Any:
    a, v = as_array(session, a), as_array(session, v)
    refuse_constants(session, a, v)
    return searched(session, _entries(session, a, v), v, side)


@records(np.digitize)
def digitize(session: Session, x: Any, bins: Any, right: bool = False) -> Any:
    x, bins = as_array(session, x), as_array(session, bins)
    refuse_constants(session, x, bins)
    edges, side = _entries(session, bins, x), "left" if right else "right"
    if _is_sorted(edges):
        return searched(session, edges, x, side)
    return len(edges) - searched(session, edges[::-1], x, side)


@records(np.interp)
@library_takes(0.6)
def interp(session: Session, x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None) -> Any:
    x, xp, fp = arrays = [as_array(session, each) for each in (x, xp, fp)]
    ends = [end for end in (left, right) if end is not None]
    is_real = all(a.dtype.kind != "c" for a in (*arrays, *(as_array(session, e) for e in ends)))
    if not is_real or xp.shape != fp.shape or xp.size < 2 or any(map(np.ndim, ends)):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    refuse_constants(session, *arrays)
    entries = _entries(session, xp, x).astype(float)
    x, fp, xp = x.astype(float, copy=False), fp.astype(float), constant_array(session, entries)
    # The clip changes nothing, but shows that the index is in range.
    piece = (searched(session, entries, x, "right") - 1).clip(0, len(entries) - 2)
    slope = (np.diff(fp) / np.diff(xp))[piece]
    start, end, low, high = xp[piece], xp[1:][piece], fp[piece], fp[1:][piece]
    found = slope * (x - start) + low
    # An infinite value makes NaN from one side, and perhaps not from the other.
    found = np.where(np.isnan(found), slope * (x - end) + high, found)
    found = np.where(np.isnan(found) & (low == high) & ~np.isnan(x), low, found)
    found = np.where(x == xp[-1], fp[-1], np.where(x == start, low, found))
    found = np.where(x > xp[-1], fp[-1] if right is None else right, found)
    found = np.where(x < xp[0], fp[0] if left is None else left, found)
    return found.astype(float, order="C", copy=False) if x.ndim else found[()]


@records(np.choose)
def choose(session: Session, a: Any, choices: Any, *, mode: str = "raise") -> Any:
    index: Any = as_array(session, a)
    count = len(choices)
    if index.dtype.kind not in "biu" or index.dtype == np.uint64 or not index.ndim:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if not 0 < count <= _MOST_CHOICES or mode not in ("raise", "wrap", "clip"):
        raise Unrecordable("there is no kernel for so many choices")
    options = [each if is_number(each) else as_array(session, each) for each in choices]
    refuse_constants(session, index, *(each for each in options if not is_number(each)))
    dtype = np.result_type(*options)
    if mode == "wrap":
        index = index.astype(np.int64, copy=False) % count
    elif mode == "raise" and index.size:
        ranges = index_ranges(session, index)
        if not any(least >= 0 and most < count for least, most in ranges):
            raise ValueError("an index is out of range")
    typed = [as_array(session, each).astype(dtype, copy=False) for each in options]
    result: Any = np.where(index > 0, typed[0], typed[0])
    for position, option in enumerate(typed[1:]):
        result = np.where(index > position, option, result)
    return result.astype(dtype, order="C", copy=False)
