"""ndimage's linear routines. They sum in float64, and these keep their order of terms."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable
from fusejit.frontend.numpy.functions.neighbours import (
    MOST_TAPS,
    MOST_WINDOW_TAPS,
    TOO_WIDE,
    WIDEST_WINDOW,
    folded_run,
    stencil,
    taps_along,
    taps_of,
    window_products,
)
from fusejit.frontend.numpy.library import constant_array
from fusejit.frontend.numpy.originals import library_takes
from fusejit.frontend.scipy.edges import is_constant_mode, padded, padded_along, real_dtype, store
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.stencils import WeightedSum
from fusejit.ir.expr import DType
from fusejit.scalars.dtypes import FLOAT64

# SciPy takes weights that differ by no more than this for equal.
_EPSILON = np.finfo(np.float64).eps

_window_products = library_takes(0.25)(window_products)


def correlate1d(
    session: Session,
    array: Recorded,
    weights: Any,
    axis: int,
    output: Recorded,
    mode: int,
    fill: float,
    origin: int,
) -> None:
    count = len(weights)
    if count > MOST_TAPS:
        raise Unrecordable(TOO_WIDE)
    if not array.size:
        return
    source = padded_along(session, array, FLOAT64, axis, count, origin, mode, fill)
    if pairing := _pairing(weights):
        outer = range(count // 2)
        steps = [count // 2, *(step for left in outer for step in (left, count - 1 - left))]
        scalars = weights[[count // 2, *outer]]
    else:
        steps = [count - 1, *range(count - 1)]
        scalars = weights[steps]
    operation = WeightedSum(taps_along(axis, array.ndim, steps), pairing)
    store(
        session, output, stencil(session, operation, source, array.shape, scalars, _stored(output))
    )


def _stored(output: Recorded) -> DType:
    """A sum is rounded where it is made, so that it takes no more room than its output if kept."""
    dtype = real_dtype(output)
    return dtype if dtype.kind == "f" else FLOAT64


def _pairing(weights: Any) -> str:
    """The ufunc that joins opposite taps, if the weights are symmetric or antisymmetric."""
    half = len(weights) // 2
    left, right = weights[:half], weights[:half:-1]
    if len(weights) % 2 == 0:
        return ""
    with np.errstate(all="ignore"):
        if not (abs(left - right) > _EPSILON).any():
            return "add"
        return "" if (abs(left + right) > _EPSILON).any() else "subtract"


def correlate(
    session: Session,
    array: Recorded,
    weights: Any,
    output: Recorded,
    mode: int,
    fill: float,
    origins: list[int],
) -> None:
    if not array.size:
        return
    is_used = abs(weights) > _EPSILON
    source = padded(session, array, FLOAT64, weights.shape, origins, mode, fill)
    if is_used.sum() <= MOST_WINDOW_TAPS:
        operation = WeightedSum(taps_of(is_used), "")
        total = stencil(
            session, operation, source, array.shape, [*weights[is_used], 0], _stored(output)
        )
    elif max(weights.shape) <= WIDEST_WINDOW and is_used.all() and output.dtype.kind == "f":
        total = _window_products(session, source, constant_array(session, weights.copy()))
    else:
        raise Unrecordable(TOO_WIDE)
    store(session, output, total)


@library_takes(0.45)
def uniform1d(
    session: Session,
    array: Recorded,
    size: int,
    axis: int,
    output: Recorded,
    mode: int,
    fill: float,
    origin: int,
) -> None:
    """SciPy keeps a running sum. Any order gives its bits where the terms are whole numbers."""
    if size > MOST_TAPS:
        raise Unrecordable(TOO_WIDE)
    is_whole = array.dtype.kind in "biu" and not (is_constant_mode(mode) and fill % 1)
    if output.dtype.kind != "f" and not is_whole:
        raise Unrecordable("an integer mean of fractions depends on the order of SciPy's sum")
    if array.size:
        source = padded_along(session, array, FLOAT64, axis, size, origin, mode, fill)
        store(session, output, folded_run(session, "add", source, axis, size) / float(size))
