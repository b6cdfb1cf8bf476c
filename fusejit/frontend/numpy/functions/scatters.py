"""Writing through arrays of indices: `a[index] = v` and `ufunc.at`.

Each finds what lands on every element of the target, and then updates the whole of it.
"""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded, Unrecordable, new_array, new_range
from fusejit.frontend.numpy.dispatch import NO_KERNEL, UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.bins import binned, require_few_bins
from fusejit.frontend.numpy.functions.copies import assign
from fusejit.frontend.numpy.functions.elementwise import assign_where
from fusejit.frontend.numpy.functions.index_ranges import checked_index
from fusejit.frontend.numpy.functions.keys import Fancy, basic_key, split_key
from fusejit.frontend.numpy.functions.operands import as_array, is_number, kernel_dtype, writable
from fusejit.frontend.tape.forms import Shape, dense
from fusejit.frontend.tape.operations import UNSET
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import BOOL, INT64

# The reducer that combines the values for one element.
_KINDS = {
    np.add: "change",
    np.subtract: "change",
    np.multiply: "prod",
    np.minimum: "min",
    np.maximum: "max",
}


def _positions(session: Session, shape: Shape) -> Any:
    """Each element's place in C order."""
    return new_range(session, math.prod(shape)).reshape(shape)


def _flat_index(session: Session, fancy: Fancy) -> Any:
    """`_positions(array.shape)[key]`, by arithmetic."""
    array, first, stop = fancy.array, fancy.first, fancy.first + len(fancy.indices)
    if session.memory.is_lazy:
        raise Unrecordable("the indices may point into any chunk")
    writable(session, array)
    before, after = array.shape[:first], array.shape[stop:]
    picked = np.broadcast_shapes(*(index.shape for index in fancy.indices))
    require_few_bins(session, array.size, math.prod((*before, *picked, *after)))
    flat: Any = _positions(session, before + (1,) * len(picked)) if before else None
    for index, extent in zip(fancy.indices, array.shape[first:], strict=False):
        index = checked_index(session, index, extent).astype(INT64, copy=False)
        flat = index if flat is None else flat * extent + index
    if after:
        flat = flat[(..., *[None] * len(after))] * math.prod(after) + _positions(session, after)
    if not flat.ndim:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    return flat


def _assign_indexed(session: Session, array: Recorded, index: Any, value: Any) -> None:
    """Assign only to the elements that a flat index names."""
    is_indexed = binned(session, "any", index, True, array.size, BOOL)
    assign_where(session, array, value, is_indexed.reshape(array.shape))


def scatter(session: Session, fancy: Fancy, value: Any) -> None:
    """`array[indices] = value`. Of the values for one element, the last stays."""
    array, index = fancy.array, _flat_index(session, fancy)
    if is_number(value):
        return _assign_indexed(session, array, index, value)
    values = new_array(session, UNSET, dense(index.shape, kernel_dtype(array.dtype)), [])
    assign(session, values, value)
    last = binned(session, "max", index, _positions(session, index.shape), array.size, INT64)
    last = last.reshape(array.shape)
    return assign_where(session, array, values.reshape(-1)[last.clip(0, index.size - 1)], last >= 0)


@records(np.ufunc.at)
def at(ufunc: Any, session: Session, a: Recorded, indices: Any, b: Any) -> None:
    if ufunc not in _KINDS:
        raise Unrecordable(NO_KERNEL)
    if not isinstance(a, np.ndarray) or basic_key(indices) is not None:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    fancy = split_key(session, as_array(session, a), indices)
    dtype, b = kernel_dtype(a.dtype), as_array(session, b)
    # Each step rounds to the target's dtype, so values of a wider kind cannot be totalled first.
    fits = np.can_cast(b.dtype, dtype, "same_kind") and dtype.char not in "?e"
    is_ordering = _KINDS[ufunc] in ("min", "max")
    if is_ordering and dtype.kind != "f":
        fits = fits and np.can_cast(b.dtype, dtype)
    if fancy.is_mask or not fits or np.result_type(b.dtype, dtype).kind != dtype.kind:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    target, index = fancy.array, _flat_index(session, fancy)
    if ufunc is np.subtract:
        ufunc, b = np.add, -b.astype(dtype, copy=False)
    totals = binned(session, _KINDS[ufunc], index, b, target.size, dtype)
    updated = ufunc(target, totals.reshape(target.shape))
    if ufunc is np.multiply and dtype.kind == "c":
        # Times 1+0j, an element that no index names could lose a zero's sign, or become NaN.
        return _assign_indexed(session, target, index, updated)
    return assign(session, target, updated)
