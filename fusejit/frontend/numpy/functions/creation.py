"""Functions that make arrays, or convert other things to them."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import (
    Recorded,
    RecordedScalar,
    Unrecordable,
    new_array,
    new_range,
    view_of,
)
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.conversions import has_order
from fusejit.frontend.numpy.functions.copies import assign, copy_of
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    as_shape,
    form_of,
    from_sequence,
    is_number,
    is_recorded,
    kernel_dtype,
    python_value,
)
from fusejit.frontend.numpy.functions.views import reshape
from fusejit.frontend.numpy.library import constant_array, plain
from fusejit.frontend.numpy.nesting import map_leaves
from fusejit.frontend.numpy.originals import library_takes
from fusejit.frontend.numpy.selection import is_unresolved
from fusejit.frontend.tape.forms import Form, dense, order_like
from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.operations import COPY, UNSET
from fusejit.frontend.tape.ops import Number
from fusejit.frontend.tape.session import Session
from fusejit.scalars import DTYPES

# NumPy computes a shorter range at once, so that its values are there when Python asks.
_MAX_EAGER_RANGE = 4096
_FILLS = {"empty": None, "zeros": 0, "ones": 1}


def _form(session: Session, shape: Any, dtype: Any, order: str | None) -> Form:
    shape, dtype = as_shape(session, shape), np.dtype(plain(dtype))
    kernel_dtype(dtype)
    if order not in ("C", "F", None) or min(shape, default=0) < 0 or len(shape) > 64:
        raise ValueError("bad shape or order")
    if math.prod(shape) * dtype.itemsize > np.iinfo(np.intp).max:
        raise ValueError("the array is too big")
    return dense(shape, dtype, range(len(shape))[:: -1 if order == "F" else 1])


def _form_like(session: Session, model: Any, dtype: Any, order: str, shape: Any) -> Form:
    like = HOST.form_of(model) if HOST.holds(model) else form_of(session, as_array(session, model))
    form = _form(session, like.shape if shape is None else shape, dtype or like.dtype, "C")
    if len(form.shape) != len(like.shape):
        letter, is_fortran = (order or "K").upper(), like.is_f_contiguous > like.is_c_contiguous
        order = {"K": "C", "A": "F" if is_fortran else "C"}.get(letter, letter)
        return _form(session, form.shape, form.dtype, order)
    return dense(form.shape, form.dtype, order_like(like, order))


def _filled(session: Session, form: Form, fill: int | None) -> Recorded:
    if fill is None:
        return new_array(session, UNSET, form, [])
    return new_array(session, COPY, form, [Number(form.dtype.type(fill), True)])


def _make(
    fill: int | None, session: Session, shape: Any, dtype: Any = None, order: str | None = "C"
) -> Recorded:
    return _filled(session, _form(session, shape, dtype, order), fill)


def _make_like(
    fill: int | None,
    session: Session,
    a: Any,
    dtype: Any = None,
    order: str = "K",
    subok: bool = True,
    shape: Any = None,
) -> Recorded:
    array = _filled(session, _form_like(session, a, dtype, order, shape), fill)
    if session.memory.is_lazy and is_recorded(a):
        view_of(session, array).buffer.is_remote = view_of(session, a).buffer.is_remote
    return array


for _name, _fill in _FILLS.items():
    records(getattr(np, _name), creates=True)(partial(_make, _fill))
    records(getattr(np, f"{_name}_like"), creates=True)(partial(_make_like, _fill))


@records(np.ndarray, creates=True)
def ndarray(session: Session, shape: Any, dtype: Any = None, *, order: Any = None) -> Recorded:
    return _make(None, session, shape, dtype, order)


@records(np.full, creates=True)
def full(
    session: Session, shape: Any, fill_value: Any, dtype: Any = None, order: str = "C"
) -> Recorded:
    if dtype is None:
        dtype = as_array(session, fill_value).dtype
    array = _make(None, session, shape, dtype, order)
    assign(session, array, fill_value)
    return array


@records(np.full_like, creates=True)
def full_like(session: Session, a: Any, fill_value: Any, *args: Any, **options: Any) -> Recorded:
    array = _make_like(None, session, a, *args, **options)
    assign(session, array, fill_value)
    return array


@records(np.array, creates=True)
def array(
    session: Session,
    object: Any,
    dtype: Any = None,
    *,
    copy: bool | None = True,
    order: str | None = "K",
    subok: bool = False,
    ndmin: int = 0,
) -> Any:
    dtype = None if dtype is None else np.dtype(plain(dtype))
    is_as_wanted = not copy and (dtype is None or dtype == getattr(object, "dtype", None))
    if is_as_wanted and is_unresolved(object) and ndmin <= 1:
        return object
    # Unlike `astype`, this takes any layout for order "A".
    needed = None if order in ("A", "a") else order
    if type(object) is np.ndarray and is_as_wanted and has_order(HOST.form_of(object), needed):
        return np.array(object, copy=None, ndmin=ndmin)
    if type(object) in (list, tuple, range) or is_number(object):
        if copy is False:
            raise ValueError("a copy is needed")
        result = from_sequence(session, object, dtype)
        result = copy_of(session, result, order="F") if order in ("F", "f") else result
    else:
        result = as_array(session, object)
        is_array = type(result) is not RecordedScalar
        if not (is_as_wanted and is_array and has_order(form_of(session, result), needed)):
            if copy is False:
                raise ValueError("a copy is needed")
            result = copy_of(session, result, dtype, order)
    missing = ndmin - result.ndim
    return reshape(session, result, (1,) * missing + result.shape) if missing > 0 else result


@records(np.asarray, np.asanyarray, creates=True)
def asarray(
    session: Session, a: Any, dtype: Any = None, order: Any = None, *, copy: bool | None = None
) -> Any:
    return array(session, a, dtype, copy=copy, order=order)


@records(np.ascontiguousarray, creates=True)
def ascontiguousarray(session: Session, a: Any, dtype: Any = None) -> Any:
    return array(session, a, dtype, copy=None, order="C", ndmin=1)


@records(np.asfortranarray, creates=True)
def asfortranarray(session: Session, a: Any, dtype: Any = None) -> Any:
    return array(session, a, dtype, copy=None, order="F", ndmin=1)


@records(np.copy, creates=True)
def copy(session: Session, a: Any, order: str = "K", subok: bool = False) -> Any:
    return array(session, a, order=order)


def _convert(dtype: Any, session: Session, value: Any) -> Any:
    """`np.float32(value)` and its like."""
    converted = copy_of(session, as_array(session, value), dtype)
    return converted if converted.ndim else converted[()]


for _dtype in DTYPES:
    records(_dtype.type)(partial(_convert, _dtype))


@records(np.arange, creates=True)
def arange(session: Session, *args: Any, **options: Any) -> Any:
    args, options = python_value(session, (args, options))
    if not options.keys() <= {"dtype"} or not 1 <= len(args) <= 3:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    start, stop, step = (0, *args, 1) if len(args) == 1 else (*args, 1)[:3]
    length = math.ceil((stop - start) / step) if step else 0
    if length <= _MAX_EAGER_RANGE:
        return _constant(session, np.arange(*args, **options))
    # An empty range from numbers of the same types shows the dtype.
    dtype = np.arange(start, start * 0 + stop * 0 + start, step, **options).dtype
    if kernel_dtype(dtype).kind not in "iuf" or dtype.itemsize < 4 or not dtype.isnative:
        return _constant(session, np.arange(*args, **options))
    # NumPy converts the first two values, and goes on by their difference.
    first, second = np.array([start, start + step]).astype(dtype)
    with np.errstate(over="ignore"):
        delta = second - first
    values = new_range(session, length).astype(dtype, copy=False)
    if first != 0 or delta != 1:
        values = values * delta + first
    if dtype.kind == "f" and first + delta != second:
        values[1] = second
    if first == 0 and np.signbit(first):
        values[0] = first
    return values


@records(np.linspace, creates=True)
@library_takes(0.25)
def linspace(
    session: Session, start: Any, stop: Any, num: Any = 50, endpoint: bool = True, **options: Any
) -> Any:
    num = python_value(session, num)
    ends = [as_array(session, end) if type(end) in (list, tuple) else end for end in (start, stop)]
    is_lazy = any(is_recorded(end) for end in ends)
    if options.keys() - {"dtype", "retstep"} or any(np.ndim(end) for end in ends):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if num < 2 or not is_lazy:
        start, stop = python_value(session, (start, stop))
        if num <= _MAX_EAGER_RANGE:
            made = np.linspace(start, stop, num, endpoint, **options)
            return map_leaves(made, lambda v: _constant(session, v) if np.ndim(v) else v)
    working = np.result_type(start, stop, float(num))
    start, stop = (e.astype(working) if is_recorded(e) else working.type(e) for e in (start, stop))
    distance, intervals = stop - start, num - bool(endpoint)
    step, positions = distance / intervals, new_range(session, num)
    values: Any = positions.astype(working) * step
    if is_lazy or step == 0:
        # NumPy divides last where the step underflows.
        values = np.where(step == 0, positions.astype(working) / intervals * distance, values)
    values = values + start
    if endpoint:
        values = np.where(positions == num - 1, stop, values)
    dtype = np.dtype(plain(options.get("dtype")) or working)
    values = (np.floor(values) if dtype.kind in "iu" else values).astype(dtype, copy=False)
    return (values, step) if options.get("retstep") else values


def _constant(session: Session, made: Any) -> Recorded:
    kernel_dtype(made.dtype)
    return constant_array(session, made)


def _grid(is_sparse: bool, session: Session, key: Any) -> Any:
    """`np.mgrid` and `np.ogrid`: NumPy makes each axis, and kernels repeat it."""
    if type(key) is not tuple:
        raise Unrecordable("NumPy makes a short range itself")
    parts = [python_value(session, (part.start, part.stop, part.step)) for part in key]
    axes = [_constant(session, axis) for axis in np.ogrid[tuple(slice(*part) for part in parts)]]
    return tuple(axes) if is_sparse else np.stack(np.broadcast_arrays(*axes)).copy()


records(np.mgrid)(partial(_grid, False))
records(np.ogrid)(partial(_grid, True))
