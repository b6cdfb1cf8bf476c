"""Sends each operation on arrays to inline loops, to kernels, or back to NumPy as a step."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fusejit.frontend.capture import inline, picking, steps, views
from fusejit.frontend.capture.arithmetic import OPERATORS, apply, promotion_kind, tried
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import beside_arrays, stored
from fusejit.frontend.capture.inline_functions import FUNCTIONS
from fusejit.frontend.capture.mathematics import scalar_ufunc
from fusejit.frontend.capture.values import (
    Array,
    Lazy,
    NeedsConstant,
    NoKernel,
    Range,
    Refusal,
    Selected,
    Value,
    forced,
    inside,
    is_array,
    is_number,
    is_row_major,
    named_method,
    type_of,
)
from fusejit.frontend.capture.variables import kept
from fusejit.scalars.exactness import is_exact_scalar
from fusejit.scalars.table import ops_of

_IN_PLACE = {
    f: getattr(operator, f"i{f.__name__.rstrip('_')}", None) for f in (*OPERATORS, operator.matmul)
}
_UPDATES = {update: function for function, update in _IN_PLACE.items() if update}
# Their results keep their shapes when their numbers change, unless those are counts.
_SHAPE_KEEPING = {np.roll, np.take, np.linspace, np.interp, np.convolve, np.correlate, np.select}
_QUESTIONS = {np.shape: "shape", np.ndim: "ndim", np.size: "size"}
_SYNONYMS: dict[object, object] = {np.amin: np.min, np.amax: np.max}


def call(c: Capture, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """A library's function, an operator, or a method of `np.ndarray`."""
    args = [arg if arg is None else resolved(c, arg) for arg in args]
    if (found := _without_kernels(c, function, args, kwargs)) is not None:
        return found
    if not kwargs and picking.scatter_at(c, function, args):
        return None
    # The handlers take longer to load than the rest of capture, and element loops need none.
    from fusejit.frontend.capture import kernels

    try:
        if _is_costly_selection(c, function, args):
            raise NoKernel("NumPy works it out only where the mask is true")
        return kernels.record(c, operator.abs if function is abs else function, args, kwargs)
    except NoKernel as refusal:
        reason = str(refusal)
    except NeedsConstant:
        if not _is_better_as_step(c, function, args):
            raise
        reason = "one of its numbers changes in the loop"
    if function is np.bincount and (found := picking.bincount(c, args, kwargs)) is not None:
        return found
    if any(isinstance(arg, Selected) for arg in inside(tuple(args), c.values)):
        return _with_own_shapes(c, function, args, kwargs)
    has_masks = any(
        isinstance(v, Array) and v.dtype.kind == "b" for v in inside(tuple(args[1:2]), c.values)
    )
    if not steps.is_pure(function) or (function is operator.getitem and has_masks):
        name = getattr(function, "__name__", "np.r_ or np.c_")
        raise Refusal(f"it calls {name}, and {reason}")
    owner = getattr(function, "__self__", None)
    method = named_method(function.__name__, owner) if isinstance(owner, np.ufunc) else None
    return steps.library_call(c, function, args, kwargs, reason, method=method)


def _is_better_as_step(c: Capture, function: Any, args: Sequence[Value]) -> bool:
    """Than as an exit, if it needs a constant that no unrolling of an inner loop can give."""
    keeps_shape = function in _SHAPE_KEEPING or "scipy.ndimage" in str(
        getattr(function, "__module__", "")
    )
    return keeps_shape and not (c.is_in_inner_loop or any(map(inline.has_changing_shape, args)))


def _without_kernels(
    c: Capture, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    if isinstance(function, np.ufunc) and not kwargs and ops_of(function):
        if all(map(is_number, args)):
            return scalar_ufunc(c, function, *args)
        if function.nout == 1 and len(args) == function.nin and inline.applies(c, args):
            return _inline_or_none(c, function, args)
    if function in _QUESTIONS and len(args) == 1 and not kwargs and is_array(args[0]):
        return attribute(c, args[0], _QUESTIONS[function])
    if function is np.bincount and any(map(inline.has_changing_shape, args)):
        return picking.bincount(c, args, kwargs)
    form, count, optional = FUNCTIONS.get(_SYNONYMS.get(function, function), (None, 0, None))
    values = [*args, *kwargs.values()]
    fits = (
        len(args) >= count and len(values) <= count + bool(optional) and set(kwargs) <= {optional}
    )
    return form(c, *values) if form and fits else None


def _inline_or_none(c: Capture, ufunc: np.ufunc, values: Sequence[Value]) -> Value:
    try:
        return inline.elementwise(c, ufunc, values)
    except Refusal:
        if any(map(inline.has_changing_shape, values)):
            raise
        return None


def _is_costly_selection(c: Capture, function: Any, args: Sequence[Value]) -> bool:
    """A kernel would work on every element, where NumPy takes just those selected."""
    ufunc = OPERATORS[function][1] if function in OPERATORS else function
    is_selected = any(isinstance(value, Selected) for value in args)
    if not isinstance(ufunc, np.ufunc) or not is_selected:
        return False
    is_square = function is operator.pow and type(args[1]) is int and args[1] == 2
    return not is_square and not all(is_exact_scalar(op, np.dtype(float)) for op in ops_of(ufunc))


def _with_own_shapes(
    c: Capture, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]
) -> Value:
    """The call again, on the selected elements alone."""
    made: dict[Selected, Array] = {}
    with c.holding(*(arg for arg in args if not isinstance(arg, Selected))) as held:
        for value in list(inside(tuple(args), c.values)):
            if isinstance(value, Selected) and value not in made:
                held.append(made.setdefault(value, picking.compressed(c, value)))

        def replaced(value: Value) -> Value:
            if type(value) is tuple:
                return tuple(map(replaced, value))
            return made[value] if isinstance(value, Selected) else value

        args = replaced(tuple(args))
        if function is operator.getitem:
            return get_item(c, *args)
        if function is operator.setitem:
            return set_item(c, *args)
        if function in _UPDATES:
            return operate_in_place(c, _UPDATES[function], *args)
        return (
            operate(c, function, *args)
            if function in OPERATORS
            else call(c, function, args, kwargs)
        )


def operate(c: Capture, function: Any, *values: Value) -> Value:
    """An operator with an array among its operands."""
    values = tuple(
        views.load_element(c, v, ()) if isinstance(v, Array) and not v.shape else v for v in values
    )
    if function is not operator.matmul:
        if all(map(is_number, values)):
            return scalar_ufunc(c, OPERATORS[function][1], *values)
        if inline.applies(c, values) and (found := _inline_operator(c, function, values)):
            return found
    return call(c, np.absolute if function is abs else function, values, {})


def _inline_operator(c: Capture, function: Any, values: Sequence[Value]) -> Value:
    if function is operator.pow and type(values[1]) is int and values[1] == 2:
        return _inline_or_none(c, np.square, values[:1])
    return _inline_or_none(c, OPERATORS[function][1], values)


def operate_in_place(c: Capture, function: Any, target: Value, value: Value) -> Value:
    if (
        function is not operator.matmul
        and isinstance(target, Array)
        and inline.applies(c, [target, value])
    ):
        value = beside_arrays(c, c.loaded(value), [target.dtype])
        kind = value.dtype if is_array(value) else promotion_kind(value)
        tried(OPERATORS[function][1].resolve_dtypes, (target.dtype, kind, target.dtype))
        if result := _inline_operator(c, function, (target, value)):
            inline.assign(c, target, result)
            return target
    return call(c, _IN_PLACE[function], (target, value), {})


def _with_ranges_as_arrays(c: Capture, key: Value, *held: Value) -> Value:
    """As in `scores[range(n), labels]`."""
    if type(key) is not tuple or not any(isinstance(part, Range) for part in key):
        return key
    with c.holding(key, *held) as made:
        made += (kept(call(c, np.arange, p.parts, {})) if isinstance(p, Range) else p for p in key)
        return tuple(made[-len(key) :])


def get_item(c: Capture, array: Value, key: Value) -> Value:
    array = forced(array)
    key = _with_ranges_as_arrays(c, key, array)
    parts = views.basic_key(c, key, len(array.shape)) if isinstance(array, Array) else None
    if parts is None:
        indices = picking.leading_indices(key, array) if isinstance(array, Array) else None
        if indices and _is_picked_inline(c, array, indices):
            return picking.gather(c, array, indices)
        if isinstance(array, Array) and _is_mask(key) and _is_selected_inline(c, array, key):
            with c.holding(array):
                mask = kept(key)
            for extents in zip(mask.shape, array.shape, strict=False):
                inline.require_equal(c, *extents)
            return picking.selected_rows(c, array, mask)
        found = call(c, operator.getitem, (array, key), {})
        is_whole = isinstance(found, Selected) and isinstance(array, Array) and _is_mask(key)
        return replace(found, source=(array, c.frame.statement, c.writes)) if is_whole else found
    if views.picks_element(key, parts):
        return views.load_element(c, array, parts)
    return views.view(c, array, parts)


def set_item(c: Capture, array: Value, key: Value, value: Value) -> None:
    array = forced(array)
    key = _with_ranges_as_arrays(c, key, array, value)
    parts = views.basic_key(c, key, len(array.shape)) if isinstance(array, Array) else None
    value = resolved(c, value)
    if parts is None:
        _set_picked(c, array, key, value)
    elif views.picks_element(key, parts):
        if isinstance(value, Array) and not value.shape:
            value = views.load_element(c, value, ())
        c.emit(views.element_store(c, array, parts, value))
        c.forget_exit()
    else:
        target = views.view(c, array, parts)
        with c.holding(target):
            _assign(c, target, value)


def _is_mask(key: Value) -> bool:
    return isinstance(key, Array | Lazy) and key.dtype.kind == "b" and bool(key.shape)


def _is_selected_inline(c: Capture, array: Array, mask: Value) -> bool:
    changes = inline.has_changing_shape(array) or inline.has_changing_shape(mask)
    return changes and len(mask.shape) <= len(array.shape) and inline.applies(c, [array, mask])


def _is_picked_inline(c: Capture, array: Array, indices: Sequence[Value]) -> bool:
    """Few elements are, even of a large array."""
    rest = array.shape[len(indices) :]
    if not is_row_major(array) or not inline.applies(c, indices, (*indices[0].shape, *rest)):
        return False
    c.flush()
    return True


def _set_picked(c: Capture, array: Value, key: Value, value: Value) -> None:
    if isinstance(array, Array) and (is_number(value) or isinstance(value, Array | Lazy)):
        indices = picking.leading_indices(key, array)
        is_rows = not is_number(value) and len(value.shape) == len(array.shape) + 1 - len(
            getattr(key, "shape", ())
        )
        if indices and _is_picked_inline(c, array, indices) and inline.applies(c, [value]):
            return picking.scatter(c, array, indices, value)
        if _is_mask(key) and is_rows and inline.has_changing_shape(value):
            return picking.expand(c, array, kept(key), value)
        if (
            _is_mask(key)
            and is_number(value)
            and len(key.shape) == len(array.shape)
            and inline.applies(c, [array, key])
        ):
            return _set_where(c, array, key, value)
    call(c, operator.setitem, (array, key, value), {})
    return None


def _set_where(c: Capture, array: Array, mask: Value, number: Value) -> None:
    for extents in zip(mask.shape, array.shape, strict=True):
        inline.require_equal(c, *extents)
    inline.assign(c, array, inline.where(c, mask, stored(c, number, array.dtype), array))


def _assign(c: Capture, target: Array, value: Value) -> None:
    if isinstance(value, Array) and inline.is_same(target, value) and target.writeable:
        # `a[key] += b` ends by assigning the view to itself.
        return
    if type_of(value) in (list, tuple) and inline.applies(c, [target]):
        value = FUNCTIONS[np.array][0](c, value, target.dtype) or value
    if inline.applies(c, [target, value]):
        inline.assign(c, target, value)
    else:
        call(c, operator.setitem, (target, ..., value), {})


def attribute(c: Capture, array: Value, name: str) -> Value:
    if callable(getattr(np.ndarray, name, None)):
        return named_method(name, forced(array))
    if isinstance(array, Selected):
        array = picking.compressed(c, array)
    match name:
        case "shape" | "dtype":
            return getattr(array, name)
        case "ndim":
            return len(array.shape)
        case "size":
            return inline.size_of(c, array.shape)
        case "itemsize":
            return array.dtype.itemsize
        case "nbytes":
            return apply(c, operator.mul, inline.size_of(c, array.shape), array.dtype.itemsize)
        case "T":
            return views.transposed(forced(array))
        case "real" | "imag":
            return call(c, getattr(np, name), [array], {})
    raise Refusal(f"it reads an array's {name}")
