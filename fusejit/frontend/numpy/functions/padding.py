"""Functions that continue an array past its edges: pads, rolls, tiles and shifts."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from fusejit.frontend.numpy.array import Recorded, Unrecordable, new_array
from fusejit.frontend.numpy.dispatch import SHAPE_FROM_DATA, records
from fusejit.frontend.numpy.functions.copies import assign, copy_of
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    as_shape,
    is_number,
    python_value,
    readable,
    stored_number,
)
from fusejit.frontend.numpy.functions.views import broadcast_to, ravel, reshape
from fusejit.frontend.tape.forms import Shape, dense, order_like
from fusejit.frontend.tape.operations import UNSET, Extension
from fusejit.frontend.tape.ops import Number, Operand
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import DType

_MODES = ("constant", "edge", "reflect", "symmetric", "wrap")


def extended(
    session: Session,
    array: Recorded,
    shape: Shape,
    shifts: Sequence[int],
    mode: str,
    order: str = "K",
    fill: Any = 0,
    dtype: DType | None = None,
) -> Recorded:
    """`result[i] = array[i - shifts]`, with `mode` or `fill` giving what lies outside."""
    view = readable(session, array)
    form = dense(shape, dtype or view.form.dtype, order_like(view.form, order))
    if not shape:
        return copy_of(session, array)
    axes = zip(shifts, view.form.shape, shape, strict=True)
    if mode == "constant" and any(max(by, 0) >= min(by + n, total) for by, n, total in axes):
        result = new_array(session, UNSET, form, [])
        assign(session, result, fill)
        return result
    if form.size and not view.form.size:
        raise ValueError("an empty axis cannot be extended")
    operands: list[Operand] = [view]
    if mode == "constant" and is_number(fill):
        value = stored_number(session, fill, form.dtype)
        is_default = type(fill) is int and fill == 0
        operands.append(Number(value.value, value.is_literal or is_default, fill))
    elif mode == "constant":
        fill = reshape(session, fill, ())
        operands.append(readable(session, fill))
    return new_array(session, Extension(mode, tuple(shifts)), form, operands)


def pad_widths(session: Session | None, pad_width: Any, rank: int) -> list[list[int]]:
    """The widths before and after each axis, from any form that `np.pad` takes."""
    if type(pad_width) is dict and np.lib.NumpyVersion(np.__version__) >= "2.4.0":
        by_axis = {normalize_axis_index(axis, rank): w for axis, w in pad_width.items()}
        pad_width = [pad_widths(session, by_axis.get(axis, 0), 1)[0] for axis in range(rank)]
    widths = np.asarray(python_value(session, pad_width) if session else pad_width)
    if widths.dtype.kind != "i":
        raise TypeError("pad widths must be integers")
    if (widths < 0).any():
        raise ValueError("pad widths cannot be negative")
    pairs: list[list[int]] = np.broadcast_to(widths, (rank, 2)).tolist()
    return pairs


@records(np.pad)
def pad(
    session: Session, array: Any, pad_width: Any, mode: Any = "constant", **options: Any
) -> Any:
    allowed = {
        "constant": "constant_values",
        "reflect": "reflect_type",
        "symmetric": "reflect_type",
    }
    if mode not in _MODES or options.keys() - {allowed.get(mode)}:
        raise Unrecordable(f"there is no kernel for mode {mode!r} with these options")
    array = as_array(session, array)
    widths = pad_widths(session, pad_width, array.ndim)
    if options.get("reflect_type") == "odd":
        return _oddly_reflected(session, array, widths, mode)
    fill = options.get("constant_values", 0)
    if is_number(fill) or np.ndim(fill) == 0:
        return _padded(session, array, widths, mode, fill)
    # A later axis covers the corners of an earlier one.
    fills = np.broadcast_to(python_value(session, fill), (array.ndim, 2))
    for axis, side in np.ndindex(array.ndim, 2):
        one_side = [[0, 0] for _ in widths]
        one_side[axis][side] = widths[axis][side]
        array = _padded(session, array, one_side, mode, fills[axis, side])
    return array


def _oddly_reflected(
    session: Session, array: Recorded, widths: Sequence[Sequence[int]], mode: str
) -> Recorded:
    """Each new element is as far on one side of the edge's value as its image is on the other."""
    result: Any = array
    skip = int(mode == "reflect")
    for axis, (before, after) in enumerate(widths):
        lines = result.swapaxes(0, axis)
        if max(before, after) > len(lines) - skip:
            raise Unrecordable("there is no kernel for an odd reflection wider than the array")
        first = 2 * lines[:1] - lines[skip : skip + before][::-1]
        last = 2 * lines[-1:] - lines[::-1][skip : skip + after]
        joined = np.concatenate([first, lines, last], dtype=array.dtype, casting="unsafe")
        result = joined.swapaxes(0, axis)
    return copy_of(session, result, order="F" if array.flags.fnc else "C")


def _padded(
    session: Session, array: Recorded, widths: Sequence[Sequence[int]], mode: str, fill: Any
) -> Recorded:
    shape = tuple(extent + sum(pair) for extent, pair in zip(array.shape, widths, strict=True))
    return extended(session, array, shape, [pair[0] for pair in widths], mode, "A", fill)


@records(np.roll)
def roll(session: Session, a: Any, shift: Any, axis: Any = None) -> Recorded:
    a = as_array(session, a)
    if axis is None:
        flat = roll(session, a if a.ndim == 1 else ravel(session, a), shift, 0)
        return flat if a.ndim == 1 else reshape(session, flat, a.shape)
    shape = a.shape
    shifts = [0] * len(shape)
    if type(shift) is int and type(axis) is int:
        shifts[axis] = shift
    else:
        axes = normalize_axis_tuple(python_value(session, axis), a.ndim, allow_duplicate=True)
        pairs = np.broadcast(python_value(session, shift), axes)
        if pairs.ndim > 1:
            raise ValueError("shift and axis must be scalars or sequences")
        for by, along in pairs:
            shifts[along] += operator.index(by)
    # The shortest way round keeps the halo small.
    shortest = [(by + n // 2) % n - n // 2 if n else 0 for by, n in zip(shifts, shape, strict=True)]
    return extended(session, a, shape, shortest, "wrap")


@records(np.tile)
def tile(session: Session, A: Any, reps: Any) -> Recorded:
    array, reps = as_array(session, A), as_shape(session, reps)
    if min(reps, default=0) < 0:
        raise ValueError("negative repeats")
    if len(reps) > array.ndim:
        array = reshape(session, array, (1,) * (len(reps) - array.ndim) + array.shape)
    reps = (1,) * (array.ndim - len(reps)) + reps
    shape = tuple(extent * times for extent, times in zip(array.shape, reps, strict=True))
    order = "K" if shape == array.shape else "C"
    return extended(session, array, shape, [0] * array.ndim, "wrap", order)


@records(np.repeat, np.ndarray.repeat)
def repeat(session: Session, a: Any, repeats: Any, axis: Any = None) -> Recorded:
    if np.size(repeats) != 1:
        raise Unrecordable(SHAPE_FROM_DATA)
    (times,) = as_shape(session, repeats)
    a = as_array(session, a)
    if axis is None:
        a, axis = ravel(session, a), 0
    axis = normalize_axis_index(axis, a.ndim)
    before, after = a.shape[: axis + 1], a.shape[axis + 1 :]
    copies = broadcast_to(session, a[(*[slice(None)] * (axis + 1), None)], (*before, times, *after))
    shape = (*before[:-1], before[-1] * times, *after)
    return reshape(session, copy_of(session, copies, order="C"), shape)
