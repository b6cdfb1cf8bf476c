"""Running sums, products and extrema."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusejit.frontend.numpy.array import Unrecordable, new_array
from fusejit.frontend.numpy.dispatch import NO_KERNEL, UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.copies import deliver
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    kernel_dtype,
    python_value,
    readable,
    refuse_constants,
    sole_output,
)
from fusejit.frontend.numpy.functions.views import ravel
from fusejit.frontend.tape.forms import common_order, dense
from fusejit.frontend.tape.operations import COPY, Elementwise
from fusejit.frontend.tape.scans import Scan
from fusejit.frontend.tape.session import Session
from fusejit.scalars import ops_of, supports

# A GPU gives each line to one thread, so it needs many lines or short ones.
_FEWEST_DEVICE_LINES = 256
_LONGEST_LONE_DEVICE_LINE = 4096
_UFUNCS = (
    *(np.add, np.subtract, np.multiply, np.minimum, np.maximum, np.fmin, np.fmax, np.logaddexp),
    *(np.logical_and, np.logical_or, np.logical_xor, np.bitwise_and, np.bitwise_or, np.bitwise_xor),
)


@records(np.ufunc.accumulate)
def accumulate(
    ufunc: Any, session: Session, array: Any, axis: Any = 0, dtype: Any = None, out: Any = None
) -> Any:
    array, out = as_array(session, array), sole_output(out)
    if ufunc not in _UFUNCS:
        raise Unrecordable(NO_KERNEL)
    if session.memory.is_lazy:
        raise Unrecordable("a running total crosses chunks")
    axis = normalize_axis_index(python_value(session, axis), array.ndim)
    result = kernel_dtype(ufunc.accumulate(np.zeros(1, kernel_dtype(array.dtype)), 0, dtype).dtype)
    (name,), length = ops_of(ufunc), array.shape[axis]
    drops_imaginary = array.dtype.kind == "c" and result.kind != "c"
    if drops_imaginary or (out is not None and out.dtype != result):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if not supports(name, (result, result)):
        raise Unrecordable(f"there is no kernel for {result}")
    is_narrow = length > _LONGEST_LONE_DEVICE_LINE and array.size < length * _FEWEST_DEVICE_LINES
    if session.memory.is_device and is_narrow:
        raise Unrecordable("there is no GPU kernel for a few long running totals")
    refuse_constants(session, array)
    view = readable(session, array)
    form = dense(array.shape, result, common_order([view.form], array.shape))
    scan = Scan(Elementwise(name, (result, result), result, ufunc, 0), axis)
    return deliver(session, new_array(session, scan if length > 1 else COPY, form, [view]), out)


def _cumulative(
    ufunc: Any, session: Session, a: Any, axis: Any = None, dtype: Any = None, out: Any = None
) -> Any:
    a = as_array(session, a)
    if axis is None:
        a, axis = a if a.ndim == 1 else ravel(session, a), 0
    return accumulate(ufunc, session, a, axis, dtype, out)


records(np.cumsum, np.ndarray.cumsum)(partial(_cumulative, np.add))
records(np.cumprod, np.ndarray.cumprod)(partial(_cumulative, np.multiply))
