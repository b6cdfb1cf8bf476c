"""NumPy's functions that make arrays of few elements or of changing shapes.

Each gives None to decline a call.
"""

from __future__ import annotations

import operator
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.capture import allocation, inline, sequences, views
from fusejit.frontend.capture.arithmetic import FLOAT64, apply, cast, require, tried
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import (
    as_index,
    beside_arrays,
    converted,
    is_index,
    stored,
)
from fusejit.frontend.capture.inline import (
    Indices,
    applies,
    applies_to_arrays,
    function_and_method,
    lazy,
    reader,
    shape_of,
)
from fusejit.frontend.capture.inline_reductions import REDUCTIONS
from fusejit.frontend.capture.integers import fixed
from fusejit.frontend.capture.mathematics import scalar_ufunc
from fusejit.frontend.capture.values import (
    NUMPY_NUMBERS,
    Array,
    Computed,
    Lazy,
    Value,
    dtype_of,
    is_number,
    type_of,
)
from fusejit.frontend.capture.variables import kept
from fusejit.host.program import BOOL, INT64, DType, Operand, Store

_ARRAYS = (Array, Lazy)
_CLIP: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]


def _dtype(c: Capture, given: Value, default: Any) -> DType | None:
    dtype: DType = tried(np.dtype, default if given is None else fixed(c, given))
    return dtype if dtype.type in NUMPY_NUMBERS and dtype.isnative else None


def _outer(c: Capture, a: Value, b: Value) -> Value:
    if not all(isinstance(v, _ARRAYS) and len(v.shape) == 1 for v in (a, b)):
        return None
    if not applies(c, [a, b], a.shape + b.shape):
        return None
    dtype = np.result_type(a.dtype, b.dtype)
    c.findings.is_exact &= dtype.kind != "c"
    left, right = reader(c, a, dtype), reader(c, b, dtype)
    shape = shape_of(c, a) + shape_of(c, b)
    return lazy(
        c,
        dtype,
        shape,
        lambda at: c.compute("multiply", dtype, left(at[:1]), right(at[1:])),
        [a, b],
        False,
    )


def _where(c: Capture, *values: Value) -> Value:
    has_arrays = any(isinstance(value, _ARRAYS) for value in values)
    return inline.where(c, *values) if has_arrays and applies(c, values) else None


def _converted(c: Capture, a: Value, dtype: Value = None) -> Value:
    if not applies_to_arrays(c, a) or (dtype := _dtype(c, dtype, a.dtype)) is None:
        return None
    if a.dtype.kind == "c" != dtype.kind:
        return None
    return lazy(c, dtype, shape_of(c, a), reader(c, a, dtype), [a]).force()


def _as_type(c: Capture, a: Value, dtype: Value) -> Value:
    """Here None is the default dtype, and not the array's own."""
    return _converted(c, a, float if dtype is None else dtype)


def _filled(fill: int | None, c: Capture, shape: Value, dtype: Value = None) -> Value:
    if type(shape) is not tuple and not is_index(shape):
        return None
    shape = tuple(as_index(c, n) for n in (shape if type(shape) is tuple else (shape,)))
    if not shape or not applies(c, [], shape) or (dtype := _dtype(c, dtype, float)) is None:
        return None
    shape = shape_of(c, lazy(c, dtype, shape, lambda at: dtype.type(0), []))
    if fill is None:
        return allocation.new_array(c, dtype, shape)
    return lazy(c, dtype, shape, lambda at: dtype.type(fill), []).force()


def _filled_like(fill: int | None, c: Capture, a: Value, dtype: Value = None) -> Value:
    return (
        _filled(fill, c, a.shape, a.dtype if dtype is None else dtype)
        if applies_to_arrays(c, a)
        else None
    )


def _eye(c: Capture, n: Value) -> Value:
    if not is_index(n) or not applies(c, [], (n := as_index(c, n), n)):
        return None

    def element(at: Indices) -> Operand:
        return c.compute("cast", FLOAT64, c.compute("equal", BOOL, *map(c.operand, at)))

    return lazy(c, FLOAT64, shape_of(c, lazy(c, FLOAT64, (n, n), element, [])), element, []).force()


def _array(c: Capture, given: Value, dtype: Value = None) -> Value:
    """Of a short list of numbers, or of lists of them."""
    if type_of(given) not in (list, tuple):
        return _converted(c, given, dtype)
    rows = [sequences.items(c, given)]
    shape = [len(rows[0])]
    if rows[0] and all(type_of(row) in (list, tuple) for row in rows[0]):
        rows = [sequences.items(c, row) for row in rows[0]]
        shape.append(len(rows[0]))
    numbers = [number for row in rows for number in row]
    if not numbers or len(set(map(len, rows))) > 1 or not all(map(is_number, numbers)):
        return None
    c.flush()
    # Unlike a ufunc, `np.array` gives Python's numbers their full width.
    widths = [dtype_of(type_of(o)) for n in numbers for o in getattr(n, "options", {0: n}).values()]
    plain = [dtype_of(type_of(n)) for n in numbers if not hasattr(n, "options")]
    if (
        dtype is None
        and not (plain and np.result_type(*plain) == np.result_type(*widths))
        and len(set(widths)) > 1
    ):
        numbers = [beside_arrays(c, number, ()) for number in numbers]
        widths = [dtype_of(type_of(number)) for number in numbers]
    if (dtype := _dtype(c, dtype, np.result_type(*widths))) is None:
        return None
    elements = [cast(c, stored(c, number, dtype), dtype) for number in numbers]
    array = allocation.new_array(c, dtype, shape)
    inline.spend(c, tuple(shape))
    for at, element in zip(np.ndindex(*shape), elements, strict=True):
        c.emit(Store(views.address_of(c, array, at), element))
    return array


def _flip(c: Capture, a: Value) -> Value:
    if not isinstance(a, _ARRAYS) or not a.shape:
        return None
    return views.view(c, kept(a), [slice(None, None, -1)] * len(a.shape))


def _clip(c: Capture, a: Value, least: Value, most: Value) -> Value:
    if all(map(is_number, (a, least, most))) and issubclass(type_of(a), float | np.floating):
        # Unlike a ufunc, it makes an array of a Python float.
        a = converted(c, np.float64, a) if type_of(a) is float else a
        return scalar_ufunc(c, _CLIP, a, least, most)
    is_plain = isinstance(a, _ARRAYS) and a.dtype.kind == "f"
    return (
        inline.elementwise(c, _CLIP, (a, least, most))
        if is_plain and applies(c, (a, least, most))
        else None
    )


def _difference(c: Capture, a: Value) -> Value:
    if not applies_to_arrays(c, a) or a.dtype.kind == "b":
        return None
    array, whole = kept(a), [slice(None)] * (len(a.shape) - 1)
    with c.holding(array):
        parts = [views.view(c, array, [*whole, part]) for part in (slice(1, None), slice(None, -1))]
    return inline.elementwise(c, np.subtract, parts)


def _rolled(c: Capture, a: Value, shift: Value, axis: Value = None) -> Value:
    if not (inline.has_changing_shape(a) and is_index(shift) and applies_to_arrays(c, a)):
        return None
    if axis is not None and not is_index(axis):
        return None
    rank, along = len(a.shape), 0 if axis is None else fixed(c, as_index(c, axis))
    if not -rank <= along < rank or (axis is None and rank > 1):
        return None
    shape, along, read = shape_of(c, a), along % rank, reader(c, a, a.dtype)
    require(c, apply(c, operator.gt, shape[along], 0))
    extent = c.operand(shape[along])
    by = c.operand(apply(c, operator.mod, converted(c, int, as_index(c, shift)), shape[along]))

    def element(at: Indices) -> Operand:
        back = c.compute("subtract", INT64, c.operand(at[along]), by)
        wraps = c.compute("less", BOOL, back, np.int64(0))
        place = c.compute("where", INT64, wraps, c.compute("add", INT64, back, extent), back)
        return read((*at[:along], Computed(int, place), *at[along + 1 :]))

    return lazy(c, a.dtype, shape, element, [a], pointwise=False).force()


def _rounded(c: Capture, a: Value) -> Value:
    return (
        inline.elementwise(c, np.rint, [a])
        if applies_to_arrays(c, a) and a.dtype.kind == "f"
        else None
    )


def _as_array(c: Capture, a: Value) -> Value:
    return a if isinstance(a, _ARRAYS) else None


_FILLS = {"empty": None, "zeros": 0, "ones": 1}

FUNCTIONS: inline.Functions = {
    **REDUCTIONS,
    **{getattr(np, name): (partial(_filled, fill), 1, "dtype") for name, fill in _FILLS.items()},
    **{
        getattr(np, f"{n}_like"): (partial(_filled_like, fill), 1, "dtype")
        for n, fill in _FILLS.items()
    },
    **dict.fromkeys(function_and_method("copy"), (_converted, 1, None)),
    np.ndarray.astype: (_as_type, 2, None),
    np.array: (_array, 1, "dtype"),
    **dict.fromkeys(function_and_method("clip"), (_clip, 3, None)),
    **dict.fromkeys((*function_and_method("round"), np.around), (_rounded, 1, None)),
    np.asarray: (_as_array, 1, None),
    **dict.fromkeys((np.eye, np.identity), (_eye, 1, None)),
    np.diff: (_difference, 1, None),
    np.flip: (_flip, 1, None),
    np.outer: (_outer, 2, None),
    np.roll: (_rolled, 2, "axis"),
    np.where: (_where, 3, None),
}
