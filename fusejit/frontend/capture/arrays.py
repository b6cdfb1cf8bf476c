"""Sends each operation on arrays to inline loops, to kernels, or back to NumPy as a step."""

from __future__ import annotations

import operator
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fusejit.frontend.capture import inline, steps, views
from fusejit.frontend.capture.arithmetic import OPERATORS, apply, promotion_kind, tried
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import beside_arrays
from fusejit.frontend.capture.inline_functions import FUNCTIONS
from fusejit.frontend.capture.joins import resolved
from fusejit.frontend.capture.mathematics import scalar_ufunc
from fusejit.frontend.capture.values import (
    Array,
    Lazy,
    Method,
    Refusal,
    Selected,
    Value,
    inside,
    is_array,
    is_number,
    type_of,
)
from fusejit.scalars.exactness import is_exact_scalar
from fusejit.scalars.table import ops_of

_IN_PLACE = {
    f: getattr(operator, f"i{f.__name__.rstrip('_')}", None) for f in (*OPERATORS, operator.matmul)
}
_QUESTIONS = {np.shape: "shape", np.ndim: "ndim", np.size: "size"}
_SYNONYMS: dict[object, object] = {np.amin: np.min, np.amax: np.max}


def call(c: Capture, function: Any, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """A library's function, an operator, or a method of `np.ndarray`."""
    args = [arg if arg is None else resolved(c, arg) for arg in args]
    if (found := _without_kernels(c, function, args, kwargs)) is not None:
        return found
    # The handlers take longer to load than the rest of capture, and element loops need none.
    from fusejit.frontend.capture import kernels

    _refuse_costly_selections(c, function, args)
    try:
        return kernels.record(c, function, args, kwargs)
    except kernels.NoKernel as refusal:
        reason = str(refusal)
    has_masks = any(
        isinstance(v, Array) and v.dtype.kind == "b" for v in inside(tuple(args[1:2]), c.values)
    )
    if not steps.is_pure(function) or (function is operator.getitem and has_masks):
        raise Refusal(f"it calls {getattr(function, '__name__', function)}, and {reason}")
    if isinstance(owner := getattr(function, "__self__", None), np.ufunc):
        return steps.library_call(c, (owner, function.__name__), function, args, kwargs, reason)
    return steps.library_call(c, (function, None), function, args, kwargs, reason)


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


def _refuse_costly_selections(c: Capture, function: Any, args: Sequence[Value]) -> None:
    """A kernel would work on every element, where NumPy takes just those selected."""
    ufunc = OPERATORS[function][1] if function in OPERATORS else function
    if (
        c.insists
        or not isinstance(ufunc, np.ufunc)
        or not any(isinstance(v, Selected) for v in args)
    ):
        return
    is_square = function is operator.pow and type(args[1]) is int and args[1] == 2
    if not is_square and not all(is_exact_scalar(op, np.dtype(float)) for op in ops_of(ufunc)):
        raise Refusal(f"NumPy works out {ufunc.__name__} only where the mask is true")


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
        value = beside_arrays(c, c.settled(value), [target.dtype])
        kind = value.dtype if is_array(value) else promotion_kind(value)
        tried(OPERATORS[function][1].resolve_dtypes, (target.dtype, kind, target.dtype))
        if result := _inline_operator(c, function, (target, value)):
            inline.assign(c, target, result)
            return target
    return call(c, _IN_PLACE[function], (target, value), {})


def get_item(c: Capture, array: Value, key: Value) -> Value:
    array = array.force() if isinstance(array, Lazy) else array
    parts = views.basic_key(c, key, len(array.shape)) if isinstance(array, Array) else None
    if parts is None:
        return call(c, operator.getitem, (array, key), {})
    if views.picks_element(key, parts):
        return views.load_element(c, array, parts)
    return views.view(c, array, parts)


def set_item(c: Capture, array: Value, key: Value, value: Value) -> None:
    array = array.force() if isinstance(array, Lazy) else array
    parts = views.basic_key(c, key, len(array.shape)) if isinstance(array, Array) else None
    value = resolved(c, value)
    if parts is None:
        call(c, operator.setitem, (array, key, value), {})
    elif views.picks_element(key, parts):
        if isinstance(value, Array) and not value.shape:
            value = views.load_element(c, value, ())
        c.emit(views.element_store(c, array, parts, value))
        c.forget_exit()
    else:
        target = views.view(c, array, parts)
        with c.holding(target):
            _assign(c, target, value)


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
        return Method(
            "getattr({1}, {0})", (name, array.force() if isinstance(array, Lazy) else array)
        )
    if isinstance(array, Selected):
        raise Refusal("the shape of a selection by a mask depends on the data")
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
            return views.transposed(array.force() if isinstance(array, Lazy) else array)
        case "real" | "imag":
            return call(c, getattr(np, name), [array], {})
    raise Refusal(f"it reads an array's {name}")
