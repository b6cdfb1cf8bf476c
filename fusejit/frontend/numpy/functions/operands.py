"""Turns what the user passes into operands, and records plain copies of them."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import (
    Recorded,
    RecordedScalar,
    Unrecordable,
    new_array,
    view_of,
)
from fusejit.frontend.numpy.dispatch import warn_user
from fusejit.frontend.numpy.library import constant_array, plain
from fusejit.frontend.numpy.nesting import leaves, map_leaves
from fusejit.frontend.tape.deduction import contents, is_constant, is_deducible
from fusejit.frontend.tape.forms import Form, Shape, dense, order_like
from fusejit.frontend.tape.operations import COPY
from fusejit.frontend.tape.ops import Number, Operand, Varying, View
from fusejit.frontend.tape.registry import is_writeable
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import DType
from fusejit.scalars import DTYPES

# A longer list of recorded scalars is read and converted by NumPy.
_MAX_STACKED_SCALARS = 32
OUT_OF_ANOTHER_DTYPE = "there is no kernel for an out= of another dtype"
_SCALARS = (int, float, complex, np.number, np.bool_, Varying)


def is_number(value: Any) -> bool:
    return issubclass(type(value), _SCALARS)


def is_recorded(value: Any) -> bool:
    return issubclass(type(value), Recorded)


def number(session: Session, origin: Any, dtype: DType, is_literal: bool = False) -> Number:
    """Every Python or NumPy scalar becomes an operand here."""
    if issubclass(type(origin), Varying):
        return Number(origin.cast(dtype.type), False, origin)
    return Number(dtype.type(origin), is_literal or id(origin) in session.literals, origin)


def kernel_dtype(dtype: Any) -> DType:
    """The native form of a dtype, which must be one that kernels compute in."""
    found: DType = dtype if isinstance(dtype, np.dtype) else np.dtype(plain(dtype))
    native = found if found.isnative else found.newbyteorder("=")
    if native not in DTYPES:
        raise Unrecordable(f"kernels do not take dtype {found}")
    return native


def as_array(session: Session, value: Any) -> Recorded:
    """Anything that `np.asarray` takes, as a recording array to read or write at once."""
    kind = type(value)
    if issubclass(kind, Recorded):
        found: Recorded = value
        return found
    if session.memory.holds(value):
        return Recorded(session, session.view_of_plain(value), None, is_writeable(value))
    if is_number(value):
        dtype = kernel_dtype(np.result_type(value.value if isinstance(value, Varying) else value))
        return new_array(session, COPY, dense((), dtype), [number(session, value, dtype)])
    if kind in (list, tuple, range):
        return from_sequence(session, value, None)
    what = f"dtype {value.dtype}" if kind is np.ndarray else f"type {kind.__name__}"
    raise Unrecordable(f"kernels do not take operands of {what}")


def from_sequence(session: Session, items: Any, dtype: Any) -> Recorded:
    """`np.array(items, dtype)` for nested lists of numbers and arrays."""
    found = list(leaves(items))
    if not all(is_number(v) or is_recorded(v) or type(v) in (np.ndarray, range) for v in found):
        raise Unrecordable("kernels take only lists of numbers and arrays")
    scalars = [value for value in found if type(value) is RecordedScalar]
    lazy = [value for value in scalars if not is_deducible(session, view_of(session, value))]
    arrays = [v for v in found if type(v) is not RecordedScalar and isinstance(v, np.ndarray)]
    if arrays or (lazy and len(found) <= _MAX_STACKED_SCALARS):
        rows = [_row(session, item, dtype) for item in items]
        stacked: Any = np.stack(rows)
        result: Recorded = stacked.astype(dtype or stacked.dtype, order="C", copy=False)
        return result
    array = np.array(map_leaves(items, plain), dtype)
    kernel_dtype(array.dtype)
    return constant_array(session, array)


def _row(session: Session, item: Any, dtype: Any) -> Recorded:
    """Each item goes straight to `dtype`. The items' common dtype might not hold them all."""
    if type(item) in (list, tuple, range):
        return from_sequence(session, item, dtype)
    if dtype is None:
        return as_array(session, item)
    native = kernel_dtype(dtype)
    if is_number(item):
        return new_array(session, COPY, dense((), native), [stored_number(session, item, native)])
    row: Recorded = as_array(session, item).astype(native, copy=False)
    return row


def sole_output(out: Any) -> Any:
    """NumPy hands a ufunc's `out` over as a tuple."""
    return out[0] if type(out) is tuple else out


def python_value(session: Session, value: Any) -> Any:
    """A small argument such as a shift or a pad width, with real arrays for recorded ones."""

    def read(leaf: Any) -> Any:
        if is_recorded(leaf):
            return contents(session, view_of(session, leaf)).copy()[()]
        return plain(leaf)

    return map_leaves(value, read)


def leave_constants(session: Session, *arrays: Recorded) -> None:
    """Send work on Python's own values to NumPy, whose result is again a constant."""
    if all(is_constant(session, view_of(session, array)) for array in arrays):
        raise Unrecordable("its arrays are constants")


def as_shape(session: Session, shape: Any) -> Shape:
    shape = python_value(session, shape)
    return tuple(map(operator.index, shape if np.iterable(shape) else [shape]))


def form_of(session: Session, array: Recorded) -> Form:
    return view_of(session, array).form


def readable(session: Session, array: Recorded) -> View:
    view = view_of(session, array)
    if not view.form.is_native:
        kernel_dtype(view.form.dtype)
    return view


def writable(session: Session, array: Recorded) -> View:
    view = readable(session, array)
    if not array._writeable or type(array) is RecordedScalar:
        raise Unrecordable("the target is read-only")
    if view.form.may_repeat:
        raise Unrecordable("the elements of the target overlap each other")
    return view


def copy_of(
    session: Session, array: Recorded, dtype: DType | None = None, order: str | None = "K"
) -> Recorded:
    view = readable(session, array)
    form = view.form
    if dtype is not None:
        _check_cast(form.dtype, dtype)
    result = dense(form.shape, form.dtype if dtype is None else dtype, order_like(form, order))
    return new_array(session, COPY, result, [view])


def assign(session: Session, target: Recorded, value: Any) -> None:
    """`target[...] = value`."""
    view = writable(session, target)
    source: Operand
    if is_number(value):
        source = stored_number(session, value, view.form.dtype)
    else:
        if type(value) in (list, tuple):
            value = from_sequence(session, value, view.form.dtype)
        value = as_array(session, value)
        source = _fitted(readable(session, value), view.form)
        # `a[key] += b` ends by assigning the view to itself.
        if (source.buffer, source.form, source.offset) == (view.buffer, view.form, view.offset):
            return
        if _overtakes(view, source):
            raise Unrecordable("NumPy's result depends on the order in which it copies")
    session.add(COPY, view, [source])


def _overtakes(target: View, source: View) -> bool:
    """NumPy copies along one axis in place, which is safe only if neither view passes the other."""
    if source.buffer is not target.buffer or len(target.form.shape) != 1 or not source.form.shape:
        return False
    (count,), (step,), (source_step,) = target.form.shape, target.form.strides, source.form.strides
    if not count or step * source_step <= 0 or source.form.shape != (count,):
        return False
    first, last = sorted((target.offset, target.offset + (count - 1) * step))
    low, high = sorted((source.offset, source.offset + (count - 1) * source_step))
    return first <= low <= high < last or low < first <= last < high


def stored_number(session: Session, value: Any, dtype: DType) -> Number:
    """A scalar converted as assignment to an array converts it, with the same errors."""
    dtype = kernel_dtype(dtype)
    if dtype.kind in "iu" and isinstance(value, np.generic) and not np.can_cast(value.dtype, dtype):
        # A replay would cast a changing NumPy scalar, which wraps where assignment raises.
        value = plain(value)
    is_followed = issubclass(type(value), Varying)
    cell = np.empty((), dtype)
    cell[()] = value.value if is_followed else value
    return Number(cell[()], not is_followed and id(value) in session.literals, value)


def _fitted(source: View, target: Form) -> View:
    """`source` without the leading axes of length 1 that assignment lets it have."""
    form = source.form
    _check_cast(form.dtype, target.dtype)
    if form.shape == target.shape:
        return source
    extra = max(0, len(form.shape) - len(target.shape))
    if any(extent != 1 for extent in form.shape[:extra]):
        raise ValueError("the shapes do not broadcast")
    form = Form(form.shape[extra:], form.strides[extra:], form.dtype)
    form.broadcast(target.shape)
    return View(source.buffer, form, source.offset, source.alias)


def _check_cast(source: DType, target: DType) -> None:
    kernel_dtype(target)
    if source.kind == "c" and target.kind not in "cb":
        message = "Casting complex values to real discards the imaginary part"
        warn_user(message, np.exceptions.ComplexWarning)


def deliver(session: Session, result: Recorded, out: Any, casting: Any = "equiv") -> Any:
    """`result`, or `out` with the result in it.

    Many functions compute in the dtype of `out`, or refuse it. So a caller allows a `casting`
    only where NumPy too does no more than cast the result.
    """
    if out is None:
        return result
    if not isinstance(out, np.ndarray) or out.shape != result.shape:
        raise ValueError("out= has the wrong shape")
    if not np.can_cast(result.dtype, out.dtype, casting):
        raise Unrecordable(OUT_OF_ANOTHER_DTYPE)
    assign(session, as_array(session, out), result)
    return out
