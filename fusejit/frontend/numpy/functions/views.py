"""Functions that give a view with another shape or other strides."""

from __future__ import annotations

import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple
from numpy.lib.stride_tricks import as_strided, sliding_window_view

from fusejit.frontend.numpy.array import Recorded, RecordedScalar, Unrecordable, new_view, view_of
from fusejit.frontend.numpy.dispatch import records
from fusejit.frontend.numpy.functions.copies import copy_of
from fusejit.frontend.numpy.functions.operands import as_array, as_shape, form_of, python_value
from fusejit.frontend.tape.forms import Form, Shape, dense, order_like
from fusejit.frontend.tape.session import Session


@records(np.transpose, np.ndarray.transpose)
def transpose(session: Session, a: Any, *order: Any, axes: Any = None) -> Recorded:
    array = as_array(session, a)
    form = form_of(session, array)
    rank = len(form.shape)
    if order:
        axes = order[0] if len(order) == 1 else order
    if type(array) is RecordedScalar:
        return array
    axes = (
        range(rank)[::-1] if axes is None else normalize_axis_tuple(as_shape(session, axes), rank)
    )
    if len(axes) != rank:
        raise ValueError("the axes do not match the array")
    return new_view(session, array, form.permuted(axes))


@records(np.swapaxes, np.ndarray.swapaxes)
def swapaxes(session: Session, a: Any, axis1: int, axis2: int) -> Recorded:
    a = as_array(session, a)
    axes = list(range(a.ndim))
    axes[axis1], axes[axis2] = axes[axis2], axes[axis1]
    return transpose(session, a, axes)


@records(np.ndarray.reshape)
def reshape_method(session: Session, a: Recorded, *shape: Any, **options: Any) -> Recorded:
    return reshape(session, a, shape[0] if len(shape) == 1 else shape, **options)


@records(np.reshape)
def reshape(
    session: Session, a: Any, shape: Any, order: str = "C", *, copy: bool | None = None
) -> Recorded:
    a = as_array(session, a)
    form = form_of(session, a)
    shape = _completed(as_shape(session, shape), form.size)
    if order == "F" or (order == "A" and form.is_f_contiguous and not form.is_c_contiguous):
        return transpose(session, reshape(session, transpose(session, a), shape[::-1], copy=copy))
    if order not in ("C", "A", None):
        raise ValueError("unknown order")
    reshaped = None if copy else form if shape == form.shape else form.reshaped(shape)
    if reshaped is None:
        if copy is False:
            raise ValueError("the reshape needs a copy")
        a, reshaped = copy_of(session, a, order="C"), dense(shape, form.dtype)
    if type(a) is RecordedScalar and not shape:
        return a
    return new_view(session, a, reshaped)


def _completed(shape: Shape, size: int) -> Shape:
    """`shape` with the extent that -1 stands for."""
    known = math.prod(extent for extent in shape if extent >= 0)
    if sum(extent < 0 for extent in shape) == 1 and known:
        shape = tuple(size // known if extent < 0 else extent for extent in shape)
    if math.prod(shape) != size or min(shape, default=0) < 0:
        raise ValueError("the sizes differ")
    return shape


@records(np.ravel, np.ndarray.ravel)
def ravel(session: Session, a: Any, order: str = "C") -> Recorded:
    a = as_array(session, a)
    ordered = transpose(session, a, order_like(form_of(session, a), order or "C"))
    is_packed = form_of(session, ordered).is_c_contiguous
    return reshape(session, ordered, -1 if a.size else 0, copy=None if is_packed else True)


@records(np.ndarray.flatten)
def flatten(session: Session, a: Recorded, order: str = "C") -> Recorded:
    ordered = transpose(session, a, order_like(form_of(session, a), order or "C"))
    return reshape(session, ordered, a.size, copy=True)


@records(np.squeeze, np.ndarray.squeeze)
def squeeze(session: Session, a: Any, axis: Any = None) -> Any:
    a = as_array(session, a)
    form = form_of(session, a)
    ones = [position for position, extent in enumerate(form.shape) if extent == 1]
    dropped = ones if axis is None else normalize_axis_tuple(axis, a.ndim)
    if not set(dropped) <= set(ones):
        raise ValueError("an axis is longer than 1")
    kept = [position for position in range(a.ndim) if position not in dropped]
    return new_view(session, a, form.permuted(kept)) if dropped else a


@records(np.broadcast_to)
def broadcast_to(session: Session, array: Any, shape: Any, subok: bool = False) -> Recorded:
    array = as_array(session, array)
    form = form_of(session, array).broadcast(as_shape(session, shape))
    return new_view(session, array, form, writeable=False)


@records(np.broadcast_arrays)
def broadcast_arrays(session: Session, *args: Any, subok: bool = False) -> tuple[Recorded, ...]:
    arrays = [as_array(session, arg) for arg in args]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(
        a if a.shape == shape else new_view(session, a, form_of(session, a).broadcast(shape))
        for a in arrays
    )


@records(sliding_window_view)
def windows(
    session: Session,
    x: Any,
    window_shape: Any,
    axis: Any = None,
    *,
    subok: bool = False,
    writeable: bool = False,
) -> Recorded:
    x = as_array(session, x)
    form, window = form_of(session, x), as_shape(session, window_shape)
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, None, True)
    shape = list(form.shape)
    for position, extent in zip(axes, window, strict=True):
        if not 0 <= extent <= shape[position]:
            raise ValueError("the window does not fit")
        shape[position] -= extent - 1
    strides = form.strides + tuple(form.strides[position] for position in axes)
    return new_view(session, x, Form((*shape, *window), strides, form.dtype), 0, writeable)


@records(as_strided)
def strided(
    session: Session,
    x: Any,
    shape: Any = None,
    strides: Any = None,
    subok: bool = False,
    writeable: bool = True,
) -> Recorded:
    x = as_array(session, x)
    view = view_of(session, x)
    shape = view.form.shape if shape is None else as_shape(session, shape)
    form = Form(shape, as_shape(session, strides), view.form.dtype)
    whole = view.buffer.form
    start, stop = (view.offset + end for end in form.span)
    is_packed = whole.is_c_contiguous or whole.is_f_contiguous
    if not (is_packed and form.is_native and whole.span[0] <= start and stop <= whole.span[1]):
        raise Unrecordable("the view may leave the array")
    return new_view(session, x, form, 0, writeable)


@records(np.diagonal, np.ndarray.diagonal)
def diagonal(session: Session, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Recorded:
    a = as_array(session, a)
    form, offset = form_of(session, a), operator.index(python_value(session, offset))
    row, column = normalize_axis_tuple((axis1, axis2), a.ndim)
    rest = form.permuted([axis for axis in range(a.ndim) if axis not in (row, column)])
    down, across = max(-offset, 0), max(offset, 0)
    length = max(0, min(form.shape[row] - down, form.shape[column] - across))
    stride = form.strides[row] + form.strides[column]
    start = (down * form.strides[row] + across * form.strides[column]) if length else 0
    line = Form((*rest.shape, length), (*rest.strides, stride), form.dtype)
    return new_view(session, a, line, start, writeable=False)
