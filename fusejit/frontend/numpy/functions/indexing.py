"""Reading and writing `array[key]`, by slices, masks and arrays of integers."""

from __future__ import annotations

import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from fusejit.frontend.numpy.array import (
    Recorded,
    RecordedScalar,
    Unrecordable,
    kind_for,
    new_array,
    new_view,
    view_of,
)
from fusejit.frontend.numpy.dispatch import UNUSUAL_ARGUMENTS, records
from fusejit.frontend.numpy.functions.conversions import reinterpreted
from fusejit.frontend.numpy.functions.copies import assign, copy_of, deliver_through_copy
from fusejit.frontend.numpy.functions.elementwise import assign_where
from fusejit.frontend.numpy.functions.index_ranges import checked_index
from fusejit.frontend.numpy.functions.keys import Fancy, basic_key, sliced, split_key
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    form_of,
    from_sequence,
    is_number,
    kernel_dtype,
    peek,
    readable,
    writable,
)
from fusejit.frontend.numpy.functions.scatters import scatter
from fusejit.frontend.numpy.functions.views import broadcast_to, ravel
from fusejit.frontend.numpy.selection import (
    Mask,
    Selection,
    is_best_picked,
    is_unresolved,
    spread_out,
)
from fusejit.frontend.tape.deduction import contents, is_deducible
from fusejit.frontend.tape.forms import Form, common_order, dense
from fusejit.frontend.tape.operations import COPY, Take
from fusejit.frontend.tape.ops import View
from fusejit.frontend.tape.session import Session

# An assignment through this many known indices is done as one write for each.
_MAX_LISTED_WRITES = 16


@records(operator.getitem)
def getitem(session: Session, array: Recorded, key: Any) -> Any:
    if type(array) is Selection and _keeps_selection(session, array, key):
        return _get_from_selection(session, array, key)
    basic = basic_key(key)
    if basic is None:
        return _field(session, array, key) if type(key) is str else _get_fancy(session, array, key)
    view = view_of(session, array)
    form, offset, is_element = sliced(view.form, basic)
    part = new_view(session, array, form, offset)
    if not is_element:
        return part
    element = readable(session, part)
    if view.buffer.known is not None:
        return contents(session, element)[()]
    return new_array(session, COPY, dense((), kernel_dtype(form.dtype)), [element], RecordedScalar)


@records(operator.setitem)
def setitem(session: Session, array: Recorded, key: Any, value: Any) -> None:
    if type(array) is RecordedScalar:
        raise TypeError("a scalar cannot be written")
    basic = basic_key(key)
    if basic is not None:
        form, offset, is_element = sliced(form_of(session, array), basic)
        if is_element and not is_number(value) and np.ndim(value):
            raise Unrecordable("an element is set from a sequence")
        assign(session, new_view(session, array, form, offset), value)
    elif type(key) is str:
        assign(session, _field(session, array, key), value)
    else:
        fancy = split_key(session, array, key)
        (_set_masked if fancy.is_mask else _set_listed)(session, fancy, value)


def _keeps_selection(session: Session, array: Selection, key: Any) -> bool:
    """Whether a key is like `[:, 0]` or `[:, order]`, on a selection along the first axis."""
    if not is_unresolved(array) or array._mask.before or type(key) is not tuple or len(key) != 2:
        return False
    is_whole = type(key[0]) is slice and basic_key(key[0]) == basic_key(slice(None))
    return is_whole and (basic_key(key) is not None or as_array(session, key[1]).dtype.kind in "iu")


def _get_from_selection(session: Session, array: Selection, key: Any) -> Recorded:
    rank = array._mask.array.ndim
    values = array._values[(*[slice(None)] * rank, key[1])]
    mask = array._mask.followed_by(values.ndim - rank)
    if basic_key(key) is None:
        return Selection(session, values, mask)
    return array._viewed(values, mask, operator.itemgetter(key))


def _field(session: Session, array: Recorded, name: str) -> Recorded:
    form = form_of(session, array)
    if name not in (form.dtype.names or ()):
        raise ValueError("no such field")
    dtype, offset = form.dtype.fields[name][:2]  # type: ignore[index]
    inner = dense(dtype.shape, dtype.base)
    field = Form(form.shape + inner.shape, form.strides + inner.strides, inner.dtype)
    return reinterpreted(session, array, field, offset)


def _get_fancy(session: Session, array: Recorded, key: Any) -> Recorded:
    fancy = split_key(session, array, key)
    if fancy.is_mask:
        if is_best_picked(session, fancy.array, fancy.indices[0]):
            raise Unrecordable("its mask is seldom true")
        return Selection(session, copy_of(session, fancy.array), _mask(session, fancy))
    source = readable(session, fancy.array)
    first, stop = fancy.first, fancy.first + len(fancy.indices)
    looked_up = np.broadcast_shapes(*(index.shape for index in fancy.indices))
    extents = source.form.shape[first:stop]
    if session.memory.is_lazy:
        _require_one_piece(session, source, range(first, stop))
    pairs = zip(fancy.indices, extents, strict=True)
    indices = [checked_index(session, index, extent) for index, extent in pairs]
    shape = (*source.form.shape[:first], *looked_up, *source.form.shape[stop:])
    # NumPy puts the indexed axes outermost in memory, and keeps the order of the others.
    grown = len(looked_up) - len(indices)
    others = common_order([source.form], source.form.shape)
    others = [axis + grown * (axis >= stop) for axis in others if not first <= axis < stop]
    outer = range(len(looked_up))
    if not others:
        outer = common_order([form_of(session, index) for index in fancy.indices], looked_up)  # type: ignore[assignment]
    form = dense(shape, source.form.dtype, [*(first + axis for axis in outer), *others])
    operands = [source, *(readable(session, index) for index in indices)]
    return new_array(session, Take(first), form, operands, kind_for(shape))


def _require_one_piece(session: Session, source: View, axes: range) -> None:
    if source.buffer.known is None:
        if session.pending.is_waiting(source.buffer):
            session.flush()
        storage = session.storage_of(source.buffer.whole)
        if not session.memory.is_in_one_piece(storage, source.form, source.offset, axes):
            raise Unrecordable("the indices may point into any chunk")


def _mask(session: Session, fancy: Fancy) -> Mask:
    (mask,) = fancy.indices
    return Mask(session, mask, fancy.first, fancy.array.ndim - fancy.first - mask.ndim)


def _set_masked(session: Session, fancy: Fancy, value: Any) -> None:
    mask = _mask(session, fancy)
    if type(value) in (list, tuple):
        value = from_sequence(session, value, fancy.array.dtype)
    if not is_number(value) and not is_unresolved(value) and np.shape(value) == (1,):
        value = as_array(session, value)[0]
    spread = spread_out(session, [value], mask)
    if spread is None:
        raise Unrecordable("the values are not selected by the same mask")
    assign_where(session, fancy.array, spread[0], mask.spread)


def _set_listed(session: Session, fancy: Fancy, value: Any) -> None:
    """`array[..., [i, j], ...] = value`, as one write for each listed index in turn."""
    shape = np.broadcast_shapes(*(index.shape for index in fancy.indices))
    views = [view_of(session, index) for index in fancy.indices]
    is_short = len(shape) == 1 and shape[0] <= _MAX_LISTED_WRITES
    if not is_short or not all(is_deducible(session, view) for view in views):
        return scatter(session, fancy, value)
    array, lead = fancy.array, (slice(None),) * fancy.first
    columns = [np.broadcast_to(contents(session, view), shape).tolist() for view in views]
    targets = [array[(*lead, *point, ...)] for point in zip(*columns, strict=True)]
    writable(session, array)
    if not is_number(value):
        if type(value) in (list, tuple):
            value = from_sequence(session, value, array.dtype)
        full = (*array.shape[: fancy.first], *shape, *array.shape[fancy.first + len(views) :])
        value = broadcast_to(session, copy_of(session, as_array(session, value)), full)
    for position, target in enumerate(targets):
        assign(session, target, value if is_number(value) else value[(*lead, position, ...)])


@records(np.take, np.ndarray.take)
def take(
    session: Session, a: Any, indices: Any, axis: Any = None, out: Any = None, mode: str = "raise"
) -> Any:
    a, indices = as_array(session, a), as_array(session, indices)
    if axis is None:
        a, axis = ravel(session, a), 0
    axis = normalize_axis_index(axis, a.ndim)
    if indices.dtype.kind not in "iu" or mode not in ("raise", "wrap", "clip") or not a.size:
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    if mode != "raise":
        indices, extent = indices.astype(np.int64, copy=False), a.shape[axis]
        indices = indices % extent if mode == "wrap" else indices.clip(0, extent - 1)
    taken = a[(*[slice(None)] * axis, indices)]
    taken = taken.astype(taken.dtype, order="C", copy=not indices.ndim)
    return deliver_through_copy(session, taken, out)


@records(np.copyto)
def copyto(
    session: Session, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True
) -> None:
    if not isinstance(dst, np.ndarray):
        raise TypeError("the target is not an array")
    if is_number(src):
        np.copyto(np.empty((), dst.dtype), peek(src), casting)
    elif not np.can_cast((src := as_array(session, src)).dtype, dst.dtype, casting):
        raise TypeError("the cast is not allowed")
    assign_where(session, as_array(session, dst), src, where)


@records(np.putmask)
def putmask(session: Session, a: Any, mask: Any, values: Any) -> None:
    if np.shape(mask) != a.shape or np.shape(values) not in ((), a.shape):
        raise Unrecordable("there is no kernel for values that repeat")
    flags = as_array(session, mask).astype(bool, copy=False)
    copyto(session, a, values, "unsafe" if is_number(values) else "safe", flags)


@records(np.fill_diagonal)
def fill_diagonal(session: Session, a: Recorded, val: Any) -> None:
    if a.ndim != 2 or np.shape(val) not in ((), (min(a.shape),)):
        raise Unrecordable(UNUSUAL_ARGUMENTS)
    assign(session, new_view(session, a, form_of(session, a.diagonal())), val)


@records(np.ndarray.fill)
def fill(session: Session, a: Recorded, value: Any) -> None:
    if not is_number(value) and np.ndim(value):
        raise ValueError("the fill is not a scalar")
    assign(session, a, value)
