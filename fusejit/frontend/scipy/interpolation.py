"""ndimage's routines that resample, of orders 0 and 1. They compute in float64."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable, view_of
from fusejit.frontend.numpy.functions.copies import assign
from fusejit.frontend.numpy.library import constant_array
from fusejit.frontend.scipy.edges import (
    BOOLEAN_OUTPUT,
    CONSTANT,
    GRID_CONSTANT,
    GRID_WRAP,
    MIRROR,
    NEAREST,
    REFLECT,
    WRAP,
    real_dtype,
)
from fusejit.frontend.tape.session import Session
from fusejit.scalars.dtypes import FLOAT64

# Each axis doubles the elements that one result reads.
_HIGHEST_RANK = 4


def require_low_order(order: int) -> None:
    if order not in (0, 1):
        raise Unrecordable("there is no kernel for a spline of an order above 1")


def geometric_transform(
    session: Session,
    array: Recorded,
    mapping: None,
    coordinates: Recorded,
    matrix: None,
    shift: None,
    output: Recorded,
    order: int,
    mode: int,
    fill: float,
    *unused: Any,
) -> None:
    real_dtype(coordinates)
    places = [coordinates[axis].astype(FLOAT64, copy=False) for axis in range(array.ndim)]
    _resample(session, array, places, output, order, mode, fill)


def zoom_shift(
    session: Session,
    array: Recorded,
    zooms: Any,
    shifts: Any,
    output: Recorded,
    order: int,
    mode: int,
    fill: float,
    padding: int,
    is_grid: bool,
) -> None:
    """The places along each axis are known, so NumPy works out what each one reads."""
    places = []
    for axis, extent in enumerate(output.shape):
        place = np.arange(extent) + (0.0 if shifts is None else shifts[axis])
        if zooms is not None:
            place = (place + 0.5) * zooms[axis] - 0.5 if is_grid else place * zooms[axis]
        places.append(place.reshape(-1, *[1] * (array.ndim - axis - 1)))
    _resample(session, array, places, output, order, mode, fill)


def _resample(
    session: Session,
    array: Recorded,
    places: Sequence[Any],
    output: Recorded,
    order: int,
    mode: int,
    fill: float,
) -> None:
    real_dtype(array)
    if not (array.size and output.size) or array.ndim > _HIGHEST_RANK:
        raise Unrecordable("there is no kernel for an empty array, or for so many axes")
    if view_of(session, array).buffer.is_remote:
        raise Unrecordable("the places may lie in any chunk")

    def recorded(value: Any) -> Any:
        return constant_array(session, value) if type(value) is np.ndarray else value

    neighbours, are_inside = [], []
    for place, extent in zip(places, array.shape, strict=True):
        with np.errstate(all="ignore"):
            place, is_inside = _mapped(place, extent, mode)
            found = [list(map(recorded, each)) for each in _neighbours(place, extent, order, mode)]
        # The clip changes nothing, but shows that the index is in range.
        neighbours.append([(index.clip(0, extent - 1), *rest) for index, *rest in found])
        are_inside += [] if is_inside is None else [recorded(is_inside)]
    total: Any = 0.0
    for corner in itertools.product(*neighbours):
        indices, weights, are_real = zip(*corner, strict=True)
        term = array[indices].astype(FLOAT64, copy=False)
        if mode == GRID_CONSTANT:
            term = np.where(reduce(np.logical_and, are_real), term, float(fill))
        total = total + (reduce(np.multiply, weights, term) if order else term)
    if are_inside:
        total = np.where(reduce(np.logical_and, are_inside), total, float(fill))
    assign(session, output, _rounded(total, output))


def _mapped(place: Any, extent: int, mode: int) -> tuple[Any, Any]:
    """A place brought near the array, and whether it is sampled at all, or None if all are."""
    n = float(extent)
    if mode in (NEAREST, GRID_CONSTANT):
        return place, None
    if mode == CONSTANT:
        return place, (place >= 0.0) & (place <= n - 1)
    period = {MIRROR: 2 * n - 2, REFLECT: 2 * n, WRAP: n - 1, GRID_WRAP: n}[mode]
    if extent == 1:
        place = np.where(np.isnan(place), place, 0.0)
        return place, place > -1.0
    whole = np.trunc(place / period)
    above = below = place - period * whole
    if mode == MIRROR:
        below = np.where(below <= 1 - n, below + period, -below)
        above = np.where(above >= n, period - above, above)
    elif mode == REFLECT:
        below = np.where(place < -period, below, place)
        below = np.where(below < -n, below + period, np.maximum(-below, 1e-15) - 1.0)
        above = np.where(above >= n, period - above - 1.0, above)
    else:
        turns = -whole if mode == WRAP else np.trunc((-1.0 - place) / period)
        below = place + period * (turns + 1.0)
    place = np.where(place < 0.0, below, np.where(place > n - 1, above, place))
    return place, place > -1.0


def _neighbours(place: Any, extent: int, order: int, mode: int) -> list[tuple[Any, Any, Any]]:
    """The index and the weight of each element read, and whether it is one of the array's."""
    start = np.floor(place if order else place + 0.5)
    first = 1.0 - (place - start)
    found = []
    for step, weight in enumerate([first, 1.0 - first] if order else [None]):
        index = start + 1.0 if step else start
        is_real = (index >= 0.0) & (index < float(extent)) if mode == GRID_CONSTANT else None
        # A mapped place is less than one element outside, so its neighbours are at most one.
        if mode == GRID_WRAP:
            index = np.where(
                index < 0.0, extent - 1.0, np.where(index >= extent, index - extent, index)
            )
        elif mode in (MIRROR, WRAP, CONSTANT):
            index = np.minimum(index, 2.0 * extent - 2.0 - index)
        elif mode == REFLECT:
            index = np.minimum(index, 2.0 * extent - 1.0 - index)
        found.append((np.fmin(np.fmax(index, 0.0), extent - 1.0).astype(np.int64), weight, is_real))
    return found


def _rounded(value: Any, output: Recorded) -> Any:
    """Integers round half away from zero, and saturate."""
    dtype = real_dtype(output)
    if dtype.kind == "f":
        return value
    if dtype.kind == "b":
        raise Unrecordable(BOOLEAN_OUTPUT)
    limits = np.iinfo(dtype)
    return np.where(value > 0.0, value + 0.5, value - 0.5).clip(
        float(limits.min), float(limits.max)
    )
