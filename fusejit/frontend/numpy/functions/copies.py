"""Records copies: into a new array, by assignment, and into `out=`."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable, new_array
from fusejit.frontend.numpy.dispatch import warn_user
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    from_sequence,
    is_number,
    kernel_dtype,
    readable,
    stored_number,
    writable,
)
from fusejit.frontend.tape.forms import Form, dense, order_like
from fusejit.frontend.tape.operations import COPY
from fusejit.frontend.tape.ops import Operand, View
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import DType

OUT_OF_ANOTHER_DTYPE = "there is no kernel for an out= of another dtype"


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


def deliver_through_copy(session: Session, result: Recorded, out: Any) -> Any:
    """For functions that fill a safe cast of `out`, and then cast that back."""
    is_safe = out is None or np.can_cast(out.dtype, result.dtype)
    return deliver(session, result, out, "unsafe" if is_safe else "no")
