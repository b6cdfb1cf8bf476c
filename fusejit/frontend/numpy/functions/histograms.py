"""Counting values, or summing their weights, by bin."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Unrecordable
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.bins import binned, require_few_bins
from fusejit.frontend.numpy.functions.index_ranges import assumed_ranges
from fusejit.frontend.numpy.functions.lookups import searched
from fusejit.frontend.numpy.functions.operands import as_array, python_value, refuse_constants
from fusejit.frontend.numpy.library import constant_array
from fusejit.frontend.numpy.originals import library_takes
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import INT64
from fusejit.scalars.dtypes import FLOAT64


@records(np.bincount)
def bincount(session: Session, x: Any, /, weights: Any = None, minlength: Any = 0) -> Any:
    x, length = as_array(session, x), operator.index(python_value(session, minlength))
    arrays = [x] if weights is None else [x, as_array(session, weights)]
    is_valid = x.ndim == 1 and x.shape == arrays[-1].shape and arrays[-1].dtype.kind != "c"
    if not (is_valid and x.size and length >= 0 and np.can_cast(x.dtype, INT64)):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    refuse_constants(session, *arrays)
    require_few_bins(session, max(length, 1), x.size)
    x, ranges = assumed_ranges(session, x, 0, length - 1)
    for least, most in ranges:
        if least >= 0 and most < length:
            break
    if least < 0:
        raise ValueError("an index is negative")
    length = max(length, most + 1)
    require_few_bins(session, length, x.size)
    values, dtype = (1, INT64) if weights is None else (arrays[1], FLOAT64)
    return binned(session, "sum", x, values, length, dtype)


@records(np.histogram)
@library_takes(0.4)
def histogram(
    session: Session,
    a: Any,
    bins: Any = 10,
    range: Any = None,
    density: Any = None,
    weights: Any = None,
) -> Any:
    a, bins, span = as_array(session, a), python_value(session, bins), python_value(session, range)
    is_even = isinstance(bins, int | np.integer)
    if weights is not None:
        weights = as_array(session, weights)
        if not is_even or weights.shape != a.shape or weights.dtype != FLOAT64:
            raise Unrecordable("there is no kernel for these weights")
    if isinstance(bins, str) or a.dtype.kind not in "iuf" or not a.ndim:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    refuse_constants(session, a)
    count = bins if is_even else len(bins) - 1
    require_few_bins(session, count and count + 1, a.size)
    if is_even and span is None:
        span = python_value(session, (a.min(), a.max()))
    edges = np.histogram_bin_edges(np.zeros(1, a.dtype), bins, span)
    if is_even:
        first, last = span if span[0] != span[1] else (span[0] - 0.5, span[1] + 0.5)
        index = _even_bin(session, a.astype(edges.dtype, copy=False), edges)
    else:
        first, last = edges[[0, -1]]
        index = np.minimum(searched(session, edges, a, "right") - 1, count - 1)
    # One more bin takes what is out of range.
    index = np.where((a >= first) & (a <= last), index, count)
    values, dtype = (1, INT64) if weights is None else (weights, FLOAT64)
    counts = binned(session, "sum", index, values, count + 1, dtype)[:count].copy()
    if density:
        counts = counts / constant_array(session, np.diff(edges).astype(float)) / counts.sum()
    return counts, constant_array(session, edges)


def _even_bin(session: Session, x: Any, edges: Any) -> Any:
    """An estimate, which rounding may leave one off, and then a look at that bin's edges."""
    table, last = constant_array(session, edges), len(edges) - 2
    low, high = float(edges[0]), float(edges[-1])
    if not np.isfinite(high - low):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    share = (x.astype(float, copy=False) - low) / (high - low)
    guess = (share * float(last + 1)).astype(INT64).clip(0, last)
    return (guess - (x < table[guess]) + (x >= table[1:][guess])).clip(0, last)
