"""Turns what the user passes into operands: arrays, numbers, dtypes and shapes."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, RecordedScalar, Unrecordable, new_array, view_of
from fusejit.frontend.numpy.library import constant_array, plain
from fusejit.frontend.numpy.nesting import leaves, map_leaves
from fusejit.frontend.tape.deduction import contents, is_constant, is_deducible
from fusejit.frontend.tape.forms import Form, Shape, dense
from fusejit.frontend.tape.operations import COPY
from fusejit.frontend.tape.ops import Number, Varying, View
from fusejit.frontend.tape.registry import is_writeable
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import DType
from fusejit.scalars import DTYPES

# A longer list of recorded scalars is read and converted by NumPy.
_MAX_STACKED_SCALARS = 32
_SCALARS = (int, float, complex, np.number, np.bool_, Varying)


def is_number(value: Any) -> bool:
    return issubclass(type(value), _SCALARS)


def peek(value: Any) -> Any:
    """The number that a `Varying` has now. Unlike `plain`, this lets a replay have another."""
    return value.value if issubclass(type(value), Varying) else value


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
        dtype = kernel_dtype(np.result_type(peek(value)))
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
    varying = [] if arrays or lazy else [v for v in found if issubclass(type(v), Varying)]
    is_changing = not all(each.can_be_fixed() for each in varying)
    if is_changing and is_number(items):
        return converted_item(session, items, dtype)
    if arrays or ((lazy or is_changing) and len(found) <= _MAX_STACKED_SCALARS):
        rows = [converted_item(session, item, dtype) for item in items]
        stacked: Any = np.stack(rows)
        result: Recorded = stacked.astype(dtype or stacked.dtype, order="C", copy=False)
        return result
    array = np.array(map_leaves(items, plain), dtype)
    kernel_dtype(array.dtype)
    return constant_array(session, array)


def converted_item(session: Session, item: Any, dtype: Any) -> Recorded:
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


def refuse_constants(session: Session, *arrays: Recorded) -> None:
    """Leave a call to NumPy if all of its arrays are constants, so that its result is one too."""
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


def stored_number(session: Session, value: Any, dtype: DType) -> Number:
    """A scalar converted as assignment to an array converts it, with the same errors."""
    dtype = kernel_dtype(dtype)
    if dtype.kind in "iu" and isinstance(value, np.generic) and not np.can_cast(value.dtype, dtype):
        # A replay would cast a changing NumPy scalar, which wraps where assignment raises.
        value = plain(value)
    cell = np.empty((), dtype)
    cell[()] = peek(value)
    is_literal = not issubclass(type(value), Varying) and id(value) in session.literals
    return Number(cell[()], is_literal, value)
