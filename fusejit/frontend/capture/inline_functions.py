"""NumPy's functions on few elements or on changing shapes. Each gives None to decline a call."""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.capture import allocation, inline, picking, sequences, views
from fusejit.frontend.capture.arithmetic import FLOAT64, apply, cast, require, tried
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import (
    as_index,
    beside_arrays,
    converted,
    is_index,
    stored,
)
from fusejit.frontend.capture.inline import Indices, applies, lazy, reader, shape_of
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
from fusejit.host.program import BOOL, INT64, DType, Operand, Store, Variable

_ARRAYS = (Array, Lazy)
# NumPy takes this much longer to start a reduction than any other ufunc.
_REDUCTION_SECONDS = 1.5e-6
_CLIP: np.ufunc = np._core.umath.clip  # type: ignore[attr-defined]
_SCATTERS = (np.add, np.subtract, np.minimum, np.maximum)
_IDENTITIES = {"logical_or": np.False_, "logical_and": np.True_}


def _takes(c: Capture, *arrays: Value) -> bool:
    return all(isinstance(array, _ARRAYS) for array in arrays) and applies(c, arrays)


def _dtype(c: Capture, given: Value, default: Any) -> DType | None:
    dtype: DType = tried(np.dtype, default if given is None else fixed(c, given))
    return dtype if dtype.type in NUMPY_NUMBERS and dtype.isnative else None


def _reduction(
    along: Callable[[Capture, Indices, inline.Reader, DType], Operand],
    result_of: Callable[[Any], Any],
    c: Capture,
    a: Value,
    axis: Value = None,
) -> Value:
    """`along` reduces the elements of a shape, and `result_of` is the function in NumPy."""
    if (
        type(axis) is tuple
        or not _takes(c, a)
        or (a.dtype.kind == "c" and result_of not in (np.sum, np.mean))
    ):
        return None
    return _reduced(along, result_of, c, a, axis)


def _reduced(
    along: Callable[[Capture, Indices, inline.Reader, DType], Operand],
    result_of: Callable[[Any], Any],
    c: Capture,
    a: Value,
    axis: Value = None,
) -> Value:
    shape, dtype = shape_of(c, a), result_of(np.zeros(1, a.dtype)).dtype
    read = reader(c, a, a.dtype)
    inline.spend(c, shape)
    c.spend(_REDUCTION_SECONDS)
    axis = axis if axis is None else fixed(c, as_index(c, axis))
    if axis is not None and not -len(shape) <= axis < len(shape):
        return None
    reduced = shape if axis is None else (shape[axis],)
    if result_of not in (np.sum, np.any, np.all):
        for extent in reduced:
            require(c, apply(c, operator.gt, extent, 0))
    if len(reduced) == len(shape):
        return Computed(dtype.type, c.compute("cast", dtype, along(c, shape, read, dtype)))
    axis %= len(shape)

    def element(at: Indices) -> Operand:
        return along(c, reduced, lambda own: read((*at[:axis], *own, *at[axis:])), dtype)

    return lazy(c, dtype, shape[:axis] + shape[axis + 1 :], element, [a], pointwise=False).force()


def _sum(c: Capture, shape: Indices, read: inline.Reader, dtype: DType) -> Operand:
    return inline.total(c, shape, lambda at: c.compute("cast", dtype, read(at)), dtype)


def _mean(c: Capture, shape: Indices, read: inline.Reader, dtype: DType) -> Operand:
    # NumPy divides by the count in the longest floats.
    wide = np.result_type(dtype, np.float64)
    count: Operand = np.int64(1)
    for extent in shape:
        count = c.compute("multiply", INT64, count, c.operand(extent))
    total = _sum(c, shape, read, np.result_type(dtype, np.float32))
    parts = (c.compute("cast", wide, part) for part in (total, count))
    return c.compute("divide", wide, *parts)


def _combined(op: str, c: Capture, shape: Indices, read: inline.Reader, dtype: DType) -> Operand:
    first = _IDENTITIES[op] if op in _IDENTITIES else read((0,) * len(shape))

    def step(at: Indices, so_far: Variable) -> list[Operand]:
        return [c.compute(op, dtype, so_far, c.compute("cast", dtype, read(at)))]

    return inline.fold(c, shape, [first], step)[0]


def _place(keeps: str, c: Capture, shape: Indices, read: inline.Reader, dtype: DType) -> Operand:
    """Of the first extreme element, or of the first NaN."""

    def step(at: Indices, best: Variable, place: Variable, seen: Variable) -> list[Operand]:
        x = read(at)
        stays = c.compute(keeps, BOOL, best, x), c.compute("isnan", BOOL, best)
        is_kept = c.compute("logical_or", BOOL, *stays)
        following = c.compute("add", INT64, seen, np.int64(1))
        new_best = c.compute("where", x.dtype, is_kept, best, x)
        return [new_best, c.compute("where", INT64, is_kept, place, seen), following]

    return inline.fold(c, shape, [read((0,) * len(shape)), np.int64(0), np.int64(0)], step)[1]


def _product(c: Capture, a: Value, b: Value) -> Value:
    """Of vectors and matrices."""
    if not (_takes(c, a, b) and len(a.shape) <= 2 and len(b.shape) <= 2):
        return None
    dtype = np.result_type(a.dtype, b.dtype)
    # Each element is read many times.
    a, b = (
        v.force() if isinstance(v, Lazy) and len(other.shape) > 1 else v
        for v, other in ((a, b), (b, a))
    )
    (*rows, inner), (theirs, *columns) = shape_of(c, a), shape_of(c, b)
    inline.require_equal(c, inner, theirs)
    left, right = reader(c, a, dtype), reader(c, b, dtype)

    def element(at: Indices) -> Variable:
        def term(k: Indices) -> Operand:
            return c.compute(
                "multiply", dtype, left(at[: len(rows)] + k), right(k + at[len(rows) :])
            )

        return inline.total(c, (inner,), term, dtype)

    inline.spend(c, (*rows, inner, *columns))
    if not rows and not columns:
        return Computed(dtype.type, element(()))
    return lazy(c, dtype, (*rows, *columns), element, [a, b], pointwise=False).force()


def _vector_product(c: Capture, a: Value, b: Value) -> Value:
    are_real_vectors = all(
        isinstance(v, _ARRAYS) and len(v.shape) == 1 and v.dtype.kind != "c" for v in (a, b)
    )
    return _product(c, a, b) if are_real_vectors else None


def _norm(c: Capture, a: Value) -> Value:
    if not _takes(c, a) or a.dtype.kind != "f":
        return None
    squares = _reduced(_sum, np.sum, c, inline.elementwise(c, np.square, [a]))
    return Computed(squares.type, c.compute("sqrt", a.dtype, squares.variable))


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
    if not _takes(c, a) or (dtype := _dtype(c, dtype, a.dtype)) is None:
        return None
    if a.dtype.kind == "c" != dtype.kind:
        return None
    return lazy(c, dtype, shape_of(c, a), reader(c, a, dtype), [a]).force()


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
    return _filled(fill, c, a.shape, a.dtype if dtype is None else dtype) if _takes(c, a) else None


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
    if not _takes(c, a) or a.dtype.kind == "b":
        return None
    array, whole = kept(a), [slice(None)] * (len(a.shape) - 1)
    with c.holding(array):
        parts = [views.view(c, array, [*whole, part]) for part in (slice(1, None), slice(None, -1))]
    return inline.elementwise(c, np.subtract, parts)


def _deviation(root: bool, c: Capture, a: Value) -> Value:
    if not _takes(c, a) or a.dtype not in (np.float32, np.float64):
        return None
    array = kept(a)
    apart = inline.elementwise(c, np.subtract, [array, _reduced(_mean, np.mean, c, array)])
    found = _reduced(_mean, np.mean, c, inline.elementwise(c, np.square, [apart]))
    return Computed(found.type, c.compute("sqrt", a.dtype, found.variable)) if root else found


def _rolled(c: Capture, a: Value, shift: Value, axis: Value = None) -> Value:
    if not (inline.has_changing_shape(a) and is_index(shift) and _takes(c, a)):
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
    return inline.elementwise(c, np.rint, [a]) if _takes(c, a) and a.dtype.kind == "f" else None


def _are_indices(value: Value) -> bool:
    is_integer = isinstance(value, _ARRAYS) and value.dtype.kind in "iu"
    return is_integer and np.can_cast(value.dtype, INT64)


def bincount(c: Capture, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """For any length, since only a loop here can tell that `minlength` is the result's."""
    named = dict(zip(("x", "weights", "minlength"), args, strict=False))
    is_plain = kwargs.keys() <= {"weights", "minlength"} - named.keys()
    if not (is_plain and 0 < len(named) == len(args)):
        return None
    named |= kwargs
    index, weights, bins = named["x"], named.get("weights"), named.get("minlength")
    lines: list[Value] = [index] if weights is None else [index, weights]
    if not (_are_indices(index) and bins is not None and is_index(bins)) or c.on_device:
        return None
    if not all(isinstance(line, _ARRAYS) and len(line.shape) == 1 for line in lines):
        return None
    if not np.can_cast(lines[-1].dtype, FLOAT64):
        return None
    with c.holding(*lines):
        c.flush()
    # With no index at all, NumPy gives integers whatever the weights.
    require(c, apply(c, operator.gt, index.shape[0], 0))
    return picking.bin_counts(c, index, weights, as_index(c, bins))


def scatter_at(c: Capture, function: Any, args: Sequence[Value]) -> bool:
    """Does a call such as `np.add.at(target, index, value)`, if it is one for here."""
    ufunc: Any = getattr(function, "__self__", None)
    if not (
        any(ufunc is each for each in _SCATTERS) and function.__name__ == "at" and len(args) == 3
    ):
        return False
    target, index, value = args
    is_changing = _are_indices(index) and inline.has_changing_shape(index)
    if not (isinstance(target, Array) and is_changing and applies(c, args)):
        return False
    kind = value.dtype if isinstance(value, _ARRAYS) else dtype_of(type_of(value))
    rank = len(index.shape) + len(target.shape) - 1
    if kind != target.dtype or kind.kind not in "if" or len(shape_of(c, value)) > rank:
        return False
    picking.accumulate_at(c, ufunc, target, index, value)
    return True


def _as_array(c: Capture, a: Value) -> Value:
    return a if isinstance(a, _ARRAYS) else None


def _both(name: str) -> tuple[Any, Any]:
    return getattr(np, name), getattr(np.ndarray, name)


_REDUCTIONS: dict[str, Any] = {
    "sum": _sum,
    "mean": _mean,
    "min": partial(_combined, "minimum"),
    "max": partial(_combined, "maximum"),
    "any": partial(_combined, "logical_or"),
    "all": partial(_combined, "logical_and"),
    "argmin": partial(_place, "less_equal"),
    "argmax": partial(_place, "greater_equal"),
}
_FILLS = {"empty": None, "zeros": 0, "ones": 1}

# For each function, its form here, how many arguments that needs, and the name of one more.
FUNCTIONS: dict[object, tuple[Callable[..., Value], int, str | None]] = {
    **{
        function: (partial(_reduction, along, getattr(np, name)), 1, "axis")
        for name, along in _REDUCTIONS.items()
        for function in _both(name)
    },
    **{getattr(np, name): (partial(_filled, fill), 1, "dtype") for name, fill in _FILLS.items()},
    **{
        getattr(np, f"{n}_like"): (partial(_filled_like, fill), 1, "dtype")
        for n, fill in _FILLS.items()
    },
    **dict.fromkeys((*_both("dot"), operator.matmul, np.matmul), (_product, 2, None)),
    **dict.fromkeys((np.inner, np.vdot), (_vector_product, 2, None)),
    **dict.fromkeys(_both("copy"), (_converted, 1, None)),
    np.ndarray.astype: (_converted, 2, None),
    np.array: (_array, 1, "dtype"),
    np.linalg.norm: (_norm, 1, None),
    **dict.fromkeys(_both("clip"), (_clip, 3, None)),
    **dict.fromkeys(_both("var"), (partial(_deviation, False), 1, None)),
    **dict.fromkeys(_both("std"), (partial(_deviation, True), 1, None)),
    **dict.fromkeys((*_both("round"), np.around), (_rounded, 1, None)),
    np.asarray: (_as_array, 1, None),
    **dict.fromkeys((np.eye, np.identity), (_eye, 1, None)),
    np.diff: (_difference, 1, None),
    np.flip: (_flip, 1, None),
    np.outer: (_outer, 2, None),
    np.roll: (_rolled, 2, "axis"),
    np.where: (_where, 3, None),
}
