"""Concatenation, and what is built on it. NumPy's own `stack` and its relatives call it too."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusejit.frontend.numpy.array import Recorded, Unrecordable, new_array
from fusejit.frontend.numpy.dispatch import records
from fusejit.frontend.numpy.functions.copies import assign, deliver
from fusejit.frontend.numpy.functions.creation import asarray
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    converted_item,
    is_number,
    kernel_dtype,
    peek,
    python_value,
    readable,
)
from fusejit.frontend.numpy.functions.views import ravel
from fusejit.frontend.numpy.nesting import leaves, map_leaves
from fusejit.frontend.tape.forms import Form, dense
from fusejit.frontend.tape.operations import UNSET, Concatenation
from fusejit.frontend.tape.session import Session

# More pieces than this are written one by one, since a choice among them would be slow.
_MAX_CHOICES = 16


@records(np.concatenate)
def concatenate(
    session: Session,
    arrays: Any,
    axis: Any = 0,
    out: Any = None,
    *,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    if not isinstance(arrays, list | tuple | np.ndarray) or (out is not None and dtype is not None):
        raise TypeError("bad arguments")
    pieces = [as_array(session, piece) for piece in arrays]
    if axis is None:
        if dtype is None and out is None:
            # Python's numbers among the pieces are weak.
            pairs = zip(arrays, pieces, strict=True)
            dtype = np.result_type(*(item if is_number(item) else piece for item, piece in pairs))
            pieces = [piece.astype(dtype, copy=False) for piece in pieces]
        pieces, axis = [ravel(session, piece) for piece in pieces], 0
    views = [readable(session, piece) for piece in pieces]
    if dtype is None:
        dtype = np.result_type(*(view.form.dtype for view in views)) if out is None else out.dtype
    if not all(np.can_cast(view.form.dtype, dtype, casting) for view in views):
        raise TypeError("the cast is not allowed")
    axis = normalize_axis_index(axis, pieces[0].ndim)
    form = _joined([view.form for view in views], axis, kernel_dtype(dtype))
    views = [view for view in views if view.form.size]
    if len(views) <= _MAX_CHOICES:
        result = new_array(session, Concatenation(axis, form.dtype), form, views)
    else:
        result, start = new_array(session, UNSET, form, []), 0
        for piece in pieces:
            stop = start + piece.shape[axis]
            assign(session, result[(*[slice(None)] * axis, slice(start, stop))], piece)
            start = stop
    return deliver(session, result.astype(dtype, copy=False), out)


def _joined(forms: list[Form], axis: int, dtype: Any) -> Form:
    others = {(*form.shape[:axis], 1, *form.shape[axis + 1 :]) for form in forms}
    if len(others) != 1 or len({len(form.shape) for form in forms}) != 1:
        raise ValueError("the shapes do not match")
    shape = list(others.pop())
    shape[axis] = sum(form.shape[axis] for form in forms)
    return dense(tuple(shape), dtype, _agreed_order(forms))


def _agreed_order(forms: list[Form]) -> list[int]:
    """The pieces' axis order where they agree, and otherwise C's."""
    order: list[int] = []
    for axis in range(len(forms[0].shape)):
        place = len(order)
        for position, other in reversed(list(enumerate(order))):
            long = [f.strides for f in forms if f.shape[axis] != 1 and f.shape[other] != 1]
            if not all(abs(strides[axis]) > abs(strides[other]) for strides in long):
                break
            if long:
                place = position
        order.insert(place, axis)
    return order


def _position(
    session: Session, arr: Any, obj: Any, axis: Any
) -> tuple[Recorded, int, int, tuple[slice, ...]]:
    """The array, the position `obj` and the axis, and a key for the axes before that one."""
    array, position = as_array(session, arr), python_value(session, obj)
    if type(position) is bool or not isinstance(position, int | np.integer):
        raise Unrecordable("there is no kernel for several positions")
    if axis is None:
        array, axis = ravel(session, array), 0
    axis = normalize_axis_index(axis, array.ndim)
    return array, int(position), axis, (slice(None),) * axis


def _laid_out_like(array: Recorded, joined: Recorded) -> Any:
    return joined.astype(array.dtype, order="F" if array.flags.fnc else "C", copy=False)


@records(np.delete)
def delete(session: Session, arr: Any, obj: Any, axis: Any = None) -> Any:
    array, position, axis, lead = _position(session, arr, obj, axis)
    at = range(array.shape[axis])[position]
    pieces = [array[(*lead, slice(at))], array[(*lead, slice(at + 1, None))]]
    return _laid_out_like(array, concatenate(session, pieces, axis))


@records(np.insert)
def insert(session: Session, arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    array, at, axis, lead = _position(session, arr, obj, axis)
    if abs(at) > array.shape[axis]:
        raise IndexError("the position is out of range")
    added = asarray(session, values, array.dtype)
    added = np.moveaxis(added[(None,) * (array.ndim - added.ndim) + (...,)], 0, axis)
    shape = (*array.shape[:axis], added.shape[axis], *array.shape[axis + 1 :])
    before, after = array[(*lead, slice(at))], array[(*lead, slice(at, None))]
    pieces = [before, np.broadcast_to(added, shape), after]
    return _laid_out_like(array, concatenate(session, pieces, axis))


@records(np.append)
def append(session: Session, arr: Any, values: Any, axis: Any = None) -> Any:
    pieces = [as_array(session, arr), as_array(session, values)]
    return concatenate(session, pieces, axis)


@records(np.r_)
def join_rows(session: Session, key: Any) -> Any:
    items = key if type(key) is tuple else (key,)
    if any(isinstance(item, str | slice) for item in items):
        raise Unrecordable("there is no kernel for ranges and directives among its pieces")
    pieces = [item if is_number(item) else as_array(session, item) for item in items]
    dtype = np.result_type(*map(peek, pieces))
    arrays = [converted_item(session, piece, dtype) for piece in pieces]
    return concatenate(session, [a if a.ndim else a[None] for a in arrays])


@records(np.c_)
def join_columns(session: Session, key: Any) -> Any:
    items = key if type(key) is tuple else (key,)
    if not all(isinstance(item, np.ndarray) and item.ndim in (1, 2) for item in items):
        raise Unrecordable("there is no kernel for pieces other than vectors and matrices")
    return np.column_stack(items)


@records(np.block)
def block(session: Session, arrays: Any) -> Any:
    if type(arrays) is not list:
        raise Unrecordable("there is no kernel for a lone block")
    pieces = map_leaves(arrays, partial(as_array, session))
    depth = _depth(pieces)
    rank = max(depth, *(piece.ndim for piece in leaves(pieces)))

    def joined(part: Any, level: int) -> Any:
        if level == depth:
            return part[(*[None] * (rank - part.ndim), ...)]
        return concatenate(session, [joined(each, level + 1) for each in part], level - depth)

    return joined(pieces, 0)


def _depth(blocks: Any) -> int:
    """How deep the lists go, which must be the same everywhere."""
    if type(blocks) is tuple:
        raise TypeError("blocks must be in lists")
    if type(blocks) is not list:
        return 0
    (inner,) = set(map(_depth, blocks))
    return inner + 1


@records(np.ediff1d)
def ediff1d(session: Session, ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    flat = ravel(session, ary)
    steps = flat[1:] - flat[:-1]
    if to_begin is None and to_end is None:
        return steps
    pieces = [ravel(session, piece) for piece in (to_begin, steps, to_end) if piece is not None]
    return concatenate(session, pieces, dtype=flat.dtype)
