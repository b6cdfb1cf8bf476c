"""Casts and copies, and views of an array's bytes as another type."""

from __future__ import annotations

from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import (
    Recorded,
    RecordedScalar,
    Unrecordable,
    new_array,
    new_view,
    view_of,
)
from fusejit.frontend.numpy.dispatch import records
from fusejit.frontend.numpy.functions.copies import copy_of
from fusejit.frontend.numpy.functions.operands import as_array, form_of, readable
from fusejit.frontend.numpy.library import plain
from fusejit.frontend.numpy.selection import Selection, is_unresolved
from fusejit.frontend.tape.forms import Form, dense, order_like
from fusejit.frontend.tape.operations import COPY
from fusejit.frontend.tape.ops import Number
from fusejit.frontend.tape.session import Session


@records(np.ndarray.view)
def view_as(session: Session, a: Recorded, dtype: Any = None) -> Recorded:
    form, dtype = form_of(session, a), plain(dtype)
    if dtype is None or dtype is np.ndarray:
        return new_view(session, a, form)
    if (isinstance(dtype, type) and issubclass(dtype, np.ndarray)) or type(a) is RecordedScalar:
        raise Unrecordable("kernels do not take subclasses of ndarray")
    dtype = np.dtype(dtype)
    old, new = form.dtype.itemsize, dtype.itemsize
    shape, strides = form.shape, form.strides
    if old != new:
        if (shape[-1] > 1 and strides[-1] != old) or shape[-1] * old % new:
            raise ValueError("the last axis cannot be divided so")
        shape, strides = (*shape[:-1], shape[-1] * old // new), (*strides[:-1], new)
    return reinterpreted(session, a, Form(shape, strides, dtype), 0)


def reinterpreted(session: Session, a: Recorded, form: Form, offset: int) -> Recorded:
    """A view with another dtype, whose elements may not be aligned."""
    if not session.memory.holds(np.empty(0, form.dtype)):
        raise Unrecordable(f"kernels do not take dtype {form.dtype}")
    view = view_of(session, a)
    distances = (view.buffer.form.dtype.itemsize, view.offset + offset)
    if not form.is_native or any(distance % form.dtype.itemsize for distance in distances):
        view.buffer.ordinary = False
    return new_view(session, a, form, offset)


@records(np.real)
def real(session: Session, val: Any) -> Any:
    val = as_array(session, val)
    return _part(session, val, 0) if val.dtype.kind == "c" else val


@records(np.imag)
def imag(session: Session, val: Any) -> Recorded:
    val = as_array(session, val)
    if val.dtype.kind == "c":
        return _part(session, val, 1)
    form = readable(session, val).form
    zero, order = Number(form.dtype.type(0), True), order_like(form, "A")
    kind = RecordedScalar if type(val) is RecordedScalar else Recorded
    zeros = new_array(session, COPY, dense(form.shape, form.dtype, order), [zero], kind)
    zeros._writeable = False
    return zeros


def _part(session: Session, a: Recorded, which: int) -> Recorded:
    if is_unresolved(a):
        values = _part(session, a._values, which)
        selected: Recorded = a._viewed(values, a._mask, (np.real, np.imag)[which])
        return selected
    form = form_of(session, a)
    dtype = np.empty(0, form.dtype).real.dtype
    part = reinterpreted(session, a, Form(form.shape, form.strides, dtype), which * dtype.itemsize)
    scalar: Recorded = part[()] if type(a) is RecordedScalar else part
    return scalar


@records(np.ndarray.copy)
def copy_method(session: Session, a: Recorded, order: str = "C") -> Recorded:
    return astype(session, a, a.dtype, order or "C")


@records(np.astype, np.ndarray.astype)
def astype(
    session: Session,
    a: Recorded,
    dtype: Any,
    order: str = "K",
    casting: Any = "unsafe",
    subok: bool = True,
    copy: bool = True,
) -> Recorded:
    dtype = np.dtype(plain(dtype))
    if not np.can_cast(a.dtype, dtype, casting):
        raise TypeError("the cast is not allowed")
    may_stay = not copy and dtype == a.dtype
    if is_unresolved(a):
        return a if may_stay else Selection(session, copy_of(session, a._values, dtype), a._mask)
    if may_stay and has_order(form_of(session, a), order):
        return a
    result = copy_of(session, a, dtype, order)
    scalar: Recorded = result[()] if type(a) is RecordedScalar else result
    return scalar


def has_order(form: Form, order: str | None) -> bool:
    either = form.is_c_contiguous or form.is_f_contiguous
    met = {"C": form.is_c_contiguous, "F": form.is_f_contiguous, "A": either}
    return met.get((order or "K").upper(), True)
