"""Records stencils over an array that is already padded: what filters and convolutions share."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, new_array
from fusejit.frontend.numpy.functions.operands import readable
from fusejit.frontend.numpy.functions.reductions import reduced
from fusejit.frontend.numpy.functions.views import windows
from fusejit.frontend.tape.forms import Shape, dense
from fusejit.frontend.tape.ops import Number
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.stencils import Fold, Stencil, Taps
from fusejit.ir.expr import DType

# Each tap is written out in the kernel, so more would take too long to compile.
MOST_TAPS = 257
TOO_WIDE = "there is no kernel for so wide a filter"
# A window with more taps than this is summed by loops.
MOST_WINDOW_TAPS = 128
# The most taps that those loops take along an axis.
WIDEST_WINDOW = 64
# A longer run of taps is folded in two steps, of about its square root each.
_LONGEST_DIRECT_RUN = 15
# Whole weights up to this are compiled in. The others are parameters, so that kernels are reused.
_LARGEST_LITERAL = 16


def stencil(
    session: Session,
    operation: Stencil,
    source: Recorded,
    shape: Shape,
    scalars: Any = (),
    dtype: DType | None = None,
) -> Recorded:
    """Record a stencil. It is computed in the source's dtype, and then cast to `dtype`."""
    own = source.dtype
    numbers = [_number(value.tobytes(), own) for value in np.asarray(scalars, own)]
    form = dense(shape, dtype or own)
    return new_array(session, operation, form, [readable(session, source), *numbers])


@lru_cache(maxsize=4096)
def _number(data: bytes, dtype: Any) -> Number:
    """Equal weights have one origin, which makes them one parameter."""
    value = np.frombuffer(data, dtype)[0]
    is_literal = dtype.kind != "c" and abs(float(value)) <= _LARGEST_LITERAL and value == int(value)
    return Number(value, bool(is_literal), value)


def taps_along(axis: int, rank: int, steps: Sequence[int]) -> Taps:
    return tuple((0,) * axis + (step,) + (0,) * (rank - axis - 1) for step in steps)


def taps_of(footprint: Any) -> Taps:
    return tuple(map(tuple, np.argwhere(footprint).tolist()))


def shrunk(shape: Shape, axis: int, by: int) -> Shape:
    return (*shape[:axis], shape[axis] - by, *shape[axis + 1 :])


def folded_run(session: Session, join: str, source: Recorded, axis: int, length: int) -> Any:
    """Each `length` neighbours along an axis, joined as by `Fold`."""

    def fold(array: Recorded, steps: Sequence[int], shape: Shape) -> Recorded:
        return stencil(session, Fold(taps_along(axis, array.ndim, steps), join), array, shape)

    shape = shrunk(source.shape, axis, length - 1)
    if length <= _LONGEST_DIRECT_RUN:
        return fold(source, range(length), shape)
    part = math.isqrt(length)
    parts = fold(source, range(part), shrunk(source.shape, axis, part - 1))
    starts, rest = range(0, length - part + 1, part), length % part
    if join != "add":
        # An extremum may take an element twice.
        return fold(parts, sorted({*starts, length - part}), shape)
    total = fold(parts, starts, shape)
    return np.add(total, fold(source, range(length - rest, length), shape)) if rest else total


def window_products(session: Session, source: Recorded, weights: Any) -> Any:
    """The correlation with weights of the same rank and dtype, summed in the kernel's own order."""
    rank = source.ndim
    terms = np.multiply(windows(session, source, weights.shape), weights)
    total = reduced(session, "sum", terms, tuple(range(rank, 2 * rank)), source.dtype, False)
    return total.astype(source.dtype, order="C", copy=False)
