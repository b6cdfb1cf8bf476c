"""ndimage's routines that choose among neighbours: extrema, ranks and binary erosion."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable
from fusejit.frontend.numpy.functions.copies import assign
from fusejit.frontend.numpy.functions.neighbours import (
    MOST_TAPS,
    TOO_WIDE,
    folded_run,
    stencil,
    taps_of,
)
from fusejit.frontend.numpy.originals import library_takes
from fusejit.frontend.scipy.edges import (
    CONSTANT,
    is_constant_mode,
    padded,
    padded_along,
    real_dtype,
    store,
)
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.stencils import Fold, Rank
from fusejit.ir.expr import BOOL, DType
from fusejit.scalars.dtypes import FLOAT64

# A sorting network's size grows faster than its count of taps. Along one axis SciPy keeps a heap.
_MOST_RANKED = 49
_MOST_RANKED_IN_LINE = 25
# The most points of a `structure`, whose heights are added tap by tap.
_MOST_STRUCTURE_TAPS = 49


def _join(dtype: DType, is_minimum: bool) -> str:
    if dtype == BOOL:
        return "logical_and" if is_minimum else "logical_or"
    return "least" if is_minimum else "greatest"


def _working_dtype(array: Recorded) -> DType:
    """The routines pass values through doubles, which changes only integers of 64 bits."""
    dtype = real_dtype(array)
    return FLOAT64 if dtype.itemsize == 8 else dtype


def _fits(value: Any, dtype: DType) -> bool:
    with np.errstate(all="ignore"):
        return bool(float(np.float64(value).astype(dtype)) == value)


def _own_fill(array: Recorded, mode: int, fill: float) -> Any:
    """`fill` as the routines for footprints cast it to the input's type."""
    dtype = real_dtype(array)
    if not is_constant_mode(mode):
        return 0
    if dtype.kind != "f" and not _fits(np.trunc(fill), dtype):
        raise Unrecordable("cval does not fit the input's dtype")
    return dtype.type(fill if dtype.kind == "f" else np.trunc(fill))


def _taps(footprint: Any, most: int) -> Any:
    taps = taps_of(footprint)
    if not 0 < len(taps) <= most:
        raise Unrecordable(TOO_WIDE if taps else "the footprint is empty")
    return taps


def extremum1d(
    session: Session,
    array: Recorded,
    size: int,
    axis: int,
    output: Recorded,
    mode: int,
    fill: float,
    origin: int,
    is_minimum: bool,
) -> None:
    if size > MOST_TAPS:
        raise Unrecordable(TOO_WIDE)
    dtype = _working_dtype(array)
    if is_constant_mode(mode) and not _fits(fill, dtype):
        dtype = FLOAT64
    if array.size:
        source = padded_along(session, array, dtype, axis, size, origin, mode, fill)
        store(session, output, folded_run(session, _join(dtype, is_minimum), source, axis, size))


def extremum(
    session: Session,
    array: Recorded,
    footprint: Any,
    structure: Any,
    output: Recorded,
    mode: int,
    fill: float,
    origins: list[int],
    is_minimum: bool,
) -> None:
    if not array.size:
        return
    dtype = _working_dtype(array) if structure is None else real_dtype(array)
    fill = _own_fill(array, mode, fill)
    source = padded(session, array, dtype, footprint.shape, origins, mode, fill)
    if structure is None:
        operation = Fold(_taps(footprint, MOST_TAPS), _join(dtype, is_minimum))
        store(session, output, stencil(session, operation, source, array.shape))
        return
    heights = -structure[footprint] if is_minimum else structure[footprint]
    if dtype.kind == "b" or not (
        dtype.kind == "f" or all(_fits(h, np.dtype("i4")) for h in heights)
    ):
        raise Unrecordable("the structure does not fit the input's dtype")
    taps = dict(zip(_taps(footprint, _MOST_STRUCTURE_TAPS), heights, strict=True))
    _raised_extremum(session, source, taps, output, is_minimum)


@library_takes(0.2)
def _raised_extremum(
    session: Session, source: Recorded, taps: dict[Any, Any], output: Recorded, is_minimum: bool
) -> None:
    """`taps` has the height that is added at each."""
    best: Any = None
    dtype = source.dtype
    for tap, height in taps.items():
        value = source[tuple(slice(by, by + n) for by, n in zip(tap, output.shape, strict=True))]
        # SciPy adds the first height as a double, and the others in the input's type.
        if best is None:
            best = value.astype(FLOAT64) + height
        else:
            own = height if dtype.kind == "f" else height.astype(np.int64)
            value = (value + own.astype(dtype)).astype(FLOAT64)
            best = np.where(value < best if is_minimum else value > best, value, best)
    store(session, output, best)


def rank(
    session: Session,
    array: Recorded,
    position: int,
    footprint: Any,
    output: Recorded,
    mode: int,
    fill: float,
    origins: list[int],
) -> None:
    operation = Rank(_taps(footprint, _MOST_RANKED), int(position))
    if array.size:
        dtype, fill = _working_dtype(array), _own_fill(array, mode, fill)
        source = padded(session, array, dtype, footprint.shape, origins, mode, fill)
        store(session, output, stencil(session, operation, source, array.shape))


def rank1d(
    session: Session,
    array: Recorded,
    position: int,
    size: int,
    output: Recorded,
    mode: int,
    fill: Any,
    origin: int,
) -> None:
    dtype = real_dtype(array)
    if output.dtype != dtype or size > array.size:
        raise Unrecordable("there is no kernel for another output dtype, or for so short a line")
    operation = Rank(_taps(np.ones(size), _MOST_RANKED_IN_LINE), int(position))
    source = padded_along(session, array, dtype, 0, size, origin, mode, fill)
    assign(session, output, stencil(session, operation, source, array.shape))


def binary_erosion(
    session: Session,
    array: Recorded,
    structure: Any,
    mask: Recorded | None,
    output: Recorded,
    border: int,
    origins: list[int],
    is_dilation: bool,
    *hints: Any,
) -> None:
    operation = Fold(_taps(structure, MOST_TAPS), _join(BOOL, not is_dilation))
    if not array.size:
        return
    is_set = range(2)[border]
    source = padded(session, array, BOOL, structure.shape, origins, CONSTANT, is_set)
    result: Any = stencil(session, operation, source, array.shape)
    if mask is not None:
        real_dtype(mask)
        result = np.where(mask, result, array.astype(BOOL, copy=False))
    store(session, output, result)
