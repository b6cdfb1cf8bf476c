"""`fusejit.shift` and `fusejit.gather`."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any, SupportsIndex

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray

from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.numpy.dispatch import dispatch
from fusejit.frontend.numpy.functions.operands import as_array, is_recorded, python_value
from fusejit.frontend.numpy.functions.padding import extended, pad, pad_widths
from fusejit.frontend.numpy.functions.views import windows
from fusejit.frontend.tape.session import Session

PerAxis = SupportsIndex | Sequence[SupportsIndex]


def shift(x: ArrayLike, offsets: PerAxis, fill: Any = 0) -> NDArray[Any]:
    """A new array with `out[i] = x[i - offsets]`, and `fill` where that lies outside `x`.

    `offsets` has one integer for each axis; a single integer stands for all of them.

    >>> shift(np.array([1, 2, 3]), 1)
    array([0, 1, 2])
    """
    if is_recorded(x):
        return dispatch(sys._getframe(1), _record_shift, shift, (x, offsets, fill), {})  # type: ignore[no-any-return]
    if _is_another_librarys(x):
        return _shift_by_padding(x, offsets, fill)  # type: ignore[no-any-return]
    array = np.asanyarray(x)
    out = np.empty_like(array)
    out[...] = fill
    axes = list(zip(_per_axis("offsets", offsets, array.ndim), array.shape, strict=True))
    target = tuple(slice(max(by, 0), max(n + min(by, 0), 0)) for by, n in axes)
    source = tuple(slice(max(-by, 0), max(n - max(by, 0), 0)) for by, n in axes)
    out[target] = array[source]
    return out


def gather(
    x: ArrayLike, window: PerAxis, pad: Any = 0, strides: PerAxis = 1, fill: Any = 0
) -> NDArray[Any]:
    """A new array of windows: `out[i..., w...] = x[i * strides + w - pad_before]`.

    The position axes come first, then the window axes. `window` and `strides` have one integer
    for each axis, or one for all. `pad` is as in `np.pad`, and the padding holds `fill`.

    >>> gather(np.array([1, 2, 3, 4]), 3, pad=1, strides=2)
    array([[0, 1, 2],
           [2, 3, 4]])
    """
    if is_recorded(x):
        args = (x, window, pad, strides, fill)
        return dispatch(sys._getframe(1), _record_gather, gather, args, {})  # type: ignore[no-any-return]
    array: Any = x if _is_another_librarys(x) else np.asarray(x)
    widths = pad_widths(None, pad, array.ndim)
    extents, key = _window_geometry(array.shape, window, widths, strides)
    padded = np.pad(array, widths, constant_values=fill) if array.ndim else array
    picked: np.ndarray[Any, Any] = sliding_window_view(padded, extents)[key]
    return picked.copy()


def _is_another_librarys(x: object) -> bool:
    """Such an array has NumPy's functions, and to convert it could gather it from a cluster."""
    return hasattr(x, "__array_function__") and not isinstance(x, np.ndarray)


def _shift_by_padding(x: Any, offsets: PerAxis, fill: Any) -> Any:
    pairs = zip(_per_axis("offsets", offsets, x.ndim), x.shape, strict=True)
    axes = [(max(-n, min(by, n)), n) for by, n in pairs]
    widths = [(max(by, 0), max(-by, 0)) for by, _ in axes]
    key = tuple(slice(max(-by, 0), max(-by, 0) + n) for by, n in axes)
    is_inside = np.pad(np.ones_like(x, bool), widths)[key]
    return np.where(is_inside, np.pad(x, widths)[key], np.array(fill, x.dtype))


def _record_shift(session: Session, x: Any, offsets: Any, fill: Any) -> Recorded:
    array = as_array(session, x)
    shifts = _per_axis("offsets", python_value(session, offsets), array.ndim)
    return extended(session, array, array.shape, shifts, "constant", fill=fill)


def _record_gather(
    session: Session, x: Any, window: Any, pad_width: Any, strides: Any, fill: Any
) -> Any:
    widths = pad_widths(session, pad_width, x.ndim)
    window, strides = python_value(session, (window, strides))
    extents, key = _window_geometry(x.shape, window, widths, strides)
    padded = pad(session, x, widths, constant_values=fill) if np.any(widths) else x
    return windows(session, padded, extents)[key].copy()


def _window_geometry(
    shape: Sequence[int], window: PerAxis, widths: Sequence[Sequence[int]], strides: PerAxis
) -> tuple[tuple[int, ...], tuple[Any, ...]]:
    """The window's extents, and the key that picks its positions."""
    extents, steps = (
        _per_axis("window", window, len(shape)),
        _per_axis("strides", strides, len(shape)),
    )
    if any(count < 1 for count in extents + steps):
        raise ValueError(f"window and strides must be positive, not {extents} and {steps}")
    padded = tuple(extent + sum(pair) for extent, pair in zip(shape, widths, strict=True))
    if any(map(operator.gt, extents, padded)):
        raise ValueError(f"a window of {extents} does not fit in the padded shape {padded}")
    return extents, (*(slice(None, None, step) for step in steps), ...)


def _per_axis(name: str, value: Any, rank: int) -> tuple[int, ...]:
    numbers = tuple(map(operator.index, value if np.iterable(value) else [value] * rank))
    if len(numbers) != rank:
        raise ValueError(f"{name} has {len(numbers)} entries, but the array has {rank} axes")
    return numbers
