"""Array statements as loops of the host program: those on few elements, or on changing shapes."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from functools import partial, reduce
from typing import Any

import numpy as np

from fusejit.frontend.capture import allocation, views
from fusejit.frontend.capture.arithmetic import (
    FLOAT64,
    apply,
    cast,
    promoted,
    promotion_kind,
    require,
    ufunc_loop,
)
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import beside_arrays, stored
from fusejit.frontend.capture.integers import fixed, guess, hint, is_fixable
from fusejit.frontend.capture.values import (
    Array,
    Computed,
    Invariant,
    Lazy,
    Refusal,
    Value,
    identity,
    is_number,
    is_row_major,
)
from fusejit.frontend.tape.forms import Form
from fusejit.host.program import BOOL, INT64, DType, If, Loop, Move, Operand, Step, Store, Variable
from fusejit.scalars.exactness import is_exact_scalar

Indices = tuple[Value, ...]
Reader = Callable[[Indices], Operand]
# For a function of NumPy's: its form here, how many arguments that needs, and the name of one more.
Functions = dict[object, tuple[Callable[..., Value], int, str | None]]

# With no more elements than this, a launch and a kernel's compiling cost more than they gain.
MOST_ELEMENTS = 128
_CALL_SECONDS = 6e-7
_ELEMENT_SECONDS, _ROW_SECONDS = 4e-10, 6e-9
# A sum of fewer terms is taken in order, as NumPy does.
_FEWEST_REORDERED = 8


def has_changing_shape(value: Value) -> bool:
    return isinstance(value, Array | Lazy) and not all(
        map(is_fixable, value.shape + getattr(value, "strides", ()))
    )


def applies(c: Capture, values: Sequence[Value], shape: Sequence[Value] = ()) -> bool:
    """Whether work on these values, that makes an array of `shape`, belongs here."""
    arrays = [value for value in values if isinstance(value, Array | Lazy)]
    if not all(is_number(value) or isinstance(value, Array | Lazy) for value in values):
        return False
    if not all(
        array.shape and (isinstance(array, Lazy) or is_row_major(array)) for array in arrays
    ):
        return False
    if any(map(has_changing_shape, arrays)) or not all(map(is_fixable, shape)):
        c.flush()
        return True
    shapes = [tuple(map(hint, each)) for each in (shape, *(array.shape for array in arrays))]
    rank = max(map(len, shapes))
    spans = [
        max(extents) for extents in zip(*((1,) * (rank - len(s)) + s for s in shapes), strict=True)
    ]
    return math.prod(spans) <= MOST_ELEMENTS and (c.tape is None or c.tape.is_empty)


def applies_to_arrays(c: Capture, *values: Value) -> bool:
    return all(isinstance(value, Array | Lazy) for value in values) and applies(c, values)


def function_and_method(name: str) -> tuple[Any, Any]:
    return getattr(np, name), getattr(np.ndarray, name)


def shape_of(c: Capture, value: Value) -> Indices:
    """Small extents are constants, so that their loops unroll and it is known which broadcast."""
    shape = value.shape if isinstance(value, Array | Lazy) else ()
    return tuple(
        fixed(c, n)
        if isinstance(n, Invariant) and is_fixable(n) and n.value <= MOST_ELEMENTS
        else n
        for n in shape
    )


def require_equal(c: Capture, a: Value, b: Value) -> None:
    if identity(a) != identity(b):
        require(c, apply(c, operator.eq, a, b), "the shapes do not match")


def broadcast(c: Capture, shapes: Sequence[Indices]) -> Indices:
    """An extent that is not the constant 1 is taken not to broadcast."""
    rank = max(map(len, shapes))
    found = []
    for extents in zip(*((1,) * (rank - len(shape)) + shape for shape in shapes), strict=True):
        long = [extent for extent in extents if not _is_one(extent)] or [1]
        for extent in long[1:]:
            require_equal(c, long[0], extent)
        found.append(next((extent for extent in long if type(extent) is int), long[0]))
    return tuple(found)


def require_broadcasts(c: Capture, given: Indices, shape: Indices) -> None:
    """`given` has no more axes than `shape`."""
    for own, theirs in zip(reversed(shape), reversed(given), strict=False):
        if not _is_one(theirs):
            require_equal(c, own, theirs)


def _is_one(extent: Value) -> bool:
    return type(extent) is int and extent == 1


def reader(c: Capture, value: Value, dtype: DType) -> Reader:
    """Gives the element that broadcasts to some indices, as `dtype`."""
    if not isinstance(value, Array | Lazy):
        number = promoted(c, c.loaded(value), dtype)
        return lambda at: number
    shape = shape_of(c, value)

    def read(at: Indices) -> Operand:
        own = tuple(
            0 if _is_one(n) else i for i, n in zip(at[len(at) - len(shape) :], shape, strict=True)
        )
        array = (value.stored or value) if isinstance(value, Lazy) else value
        return cast(
            c,
            array.element(own) if isinstance(array, Lazy) else views.load_at(c, array, own),
            dtype,
        )

    return read


def lazy(
    c: Capture,
    dtype: DType,
    shape: Indices,
    element: Reader,
    sources: Sequence[Value],
    pointwise: bool = True,
) -> Lazy:
    """An array whose elements come from `sources`, each at its own indices if `pointwise`."""
    spend(c, shape)
    reads = []
    for source in sources:
        source = (source.stored or source) if isinstance(source, Lazy) else source
        inner = (
            source.reads
            if isinstance(source, Lazy)
            else [(source, True)] * isinstance(source, Array)
        )
        reads += [(array, pointwise and is_own) for array, is_own in inner]

    def number(at: Indices) -> Computed:
        return Computed(dtype.type, c.compute("cast", dtype, element(at)))

    parts = tuple(part for s in sources if isinstance(s, Lazy) for part in (s, *s.parts))
    return Lazy(dtype, shape, number, tuple(reads), parts, partial(_stored, c))


def spend(c: Capture, shape: Indices, times: int = 1) -> None:
    c.spend(_CALL_SECONDS)
    c.spend(times * _ELEMENT_SECONDS, "*".join(map(guess, shape)) or None)


def spend_on_rows(c: Capture, shape: Indices, times: int = 1) -> None:
    """NumPy starts its innermost loop anew for each row that it reduces, picks or broadcasts."""
    if len(shape) > 1:
        c.spend(times * _ROW_SECONDS, "*".join(map(guess, shape[:-1])))


def _stored(c: Capture, value: Lazy) -> Array:
    with c.holding(value):
        array = allocation.new_array(c, value.dtype, value.shape)
    _copy(c, array, reader(c, value, value.dtype))
    return array


def elementwise(c: Capture, ufunc: np.ufunc, values: Sequence[Value]) -> Lazy:
    values = _with_one_type(c, values)
    kinds = [v.dtype if isinstance(v, Array | Lazy) else promotion_kind(v) for v in values]
    op, dtypes, result = ufunc_loop(ufunc, kinds)
    if op == "power":
        exponent = values[1] if isinstance(values[1], Array | Lazy) else fixed(c, values[1])
        if result.kind != "f" or not is_number(exponent):
            raise Refusal("there is no native form of this power on an array whose shape changes")
        if result == kinds[0] and exponent in _POWERS:
            return elementwise(c, _POWERS[exponent], values[:1])
    c.findings.is_exact &= is_exact_scalar(op, dtypes[0])
    shape = broadcast(c, shapes := [shape_of(c, value) for value in values])
    if any(0 < len(own) < len(shape) or any(map(_is_one, own)) for own in shapes):
        spend_on_rows(c, shape)
    readers = [reader(c, *pair) for pair in zip(values, dtypes, strict=True)]
    return lazy(
        c, result, shape, lambda at: c.compute(op, result, *(read(at) for read in readers)), values
    )


_POWERS: dict[float, np.ufunc] = {-1: np.reciprocal, 0.5: np.sqrt, 1: np.positive, 2: np.square}


def where(c: Capture, mask: Value, *choices: Value) -> Lazy:
    choices = tuple(_with_one_type(c, choices))
    kinds = [v.dtype if isinstance(v, Array | Lazy) else promotion_kind(v) for v in choices]
    dtype = np.result_type(*(kind() if isinstance(kind, type) else kind for kind in kinds))
    values = beside_arrays(c, mask, ()), *choices
    shape = broadcast(c, [shape_of(c, value) for value in values])
    readers = [reader(c, *pair) for pair in zip(values, (BOOL, dtype, dtype), strict=True)]
    return lazy(
        c,
        dtype,
        shape,
        lambda at: c.compute("where", dtype, *(read(at) for read in readers)),
        values,
    )


def _with_one_type(c: Capture, values: Sequence[Value]) -> list[Value]:
    dtypes = [value.dtype for value in values if isinstance(value, Array | Lazy)]
    return [beside_arrays(c, c.loaded(value), dtypes) for value in values]


def each(c: Capture, shape: Indices, body: Callable[[Indices], object], at: Indices = ()) -> None:
    if not shape:
        body(at)
        return
    counter = Variable(INT64)
    code: list[Step] = []
    count = c.operand(shape[0])
    with c.emitting(code):
        each(c, shape[1:], body, (*at, Computed(int, counter)))
    c.emit(Loop(counter, count, code, c.guards.evaluate(guess(shape[0]))))


def _copy(c: Capture, target: Array, read: Reader) -> None:
    each(
        c, shape_of(c, target), lambda at: c.emit(Store(views.address_of(c, target, at), read(at)))
    )


def assigned_reader(c: Capture, value: Value, shape: Indices, dtype: DType) -> Reader:
    """For a value that is assigned to elements of this shape and dtype."""
    given = shape_of(c, value)
    if len(given) > len(shape) or (given and value.dtype.kind == "c" != dtype.kind):
        raise Refusal("there is no native form of this assignment")
    require_broadcasts(c, given, shape)
    return reader(c, value if given else stored(c, value, dtype), dtype)


def assign(c: Capture, target: Array, value: Value) -> None:
    """`target[...] = value`, with all of `value` read first."""
    views.require_writeable(c, target)
    shape = shape_of(c, target)
    read = assigned_reader(c, value, shape, target.dtype)
    source = lazy(c, target.dtype, shape, read, [value])
    with c.holding(target, source):
        c.force(*source.parts)
        hazards = [
            array
            for array, is_pointwise in source.reads
            if array.memory.may_alias(target.memory)
            and not (is_pointwise and is_same(array, target))
        ]
        if hazards:
            _assign_overlapping(c, target, source, hazards, isinstance(value, Array))
        else:
            _copy(c, target, read)
    c.forget_exit()


def is_same(a: Array, b: Array) -> bool:
    has_same_form = (a.dtype, a.shape, a.strides) == (b.dtype, b.shape, b.strides)
    return has_same_form and a.base is b.base and a.offset == b.offset


def _assign_overlapping(
    c: Capture, target: Array, source: Lazy, hazards: Sequence[Array], is_copy: bool
) -> None:
    if not is_copy and any(_surely_meet(target, array) for array in hazards):
        c.exit()
        return _copy_staged(c, target, source)
    low, high = _span(c, target)
    is_apart: Operand = np.True_
    for start, stop in (_span(c, array) for array in hazards):
        sides = c.compute("less_equal", BOOL, high, start), c.compute("less_equal", BOOL, stop, low)
        is_apart = c.compute("logical_and", BOOL, is_apart, c.compute("logical_or", BOOL, *sides))
    read = reader(c, source, target.dtype)
    if is_copy and len(target.shape) == 1 and hazards[0].strides != target.strides:
        # NumPy copies along one axis in place, so its result would depend on its order.
        c.guard(is_apart)
        return _copy(c, target, read)
    c.exit()
    branch = If(is_apart, [], [], tests_overlap=True)
    with c.emitting(branch.then):
        _copy(c, target, read)
    with c.emitting(branch.otherwise):
        _copy_staged(c, target, source)
    return c.emit(branch)


def _copy_staged(c: Capture, target: Array, source: Lazy) -> None:
    staged = allocation.scratch(c, target.dtype, source.shape)
    _copy(c, staged, reader(c, source, target.dtype))
    _copy(c, target, reader(c, staged, target.dtype))


def _surely_meet(a: Array, b: Array) -> bool:
    """Whether the spans of two views of one base, with constant forms, have a byte in common."""
    numbers = a.shape + a.strides + b.shape + b.strides
    if a.base is not b.base or any(type(n) is not int for n in numbers):
        return False
    (low, high), (start, stop) = (
        [each.offset + end for end in Form(each.shape, each.strides, each.dtype).span]
        for each in (a, b)
    )
    return low < stop and start < high


def _span(c: Capture, array: Array) -> tuple[Operand, Operand]:
    """The addresses at which its bytes start and stop."""
    assert array.base.pointer is not None
    add = partial(c.compute, "add", INT64)
    low: Operand = add(array.base.pointer, np.int64(array.offset))
    high: Operand = add(low, np.int64(array.dtype.itemsize))
    for extent, stride in zip(array.shape, array.strides, strict=True):
        reach = c.compute(
            "multiply", INT64, add(c.operand(extent), np.int64(-1)), c.operand(stride)
        )
        low = add(low, c.compute("minimum", INT64, reach, np.int64(0)))
        high = add(high, c.compute("maximum", INT64, reach, np.int64(0)))
    return low, high


def fold(
    c: Capture, shape: Indices, first: Sequence[Operand], step: Callable[..., Sequence[Operand]]
) -> Sequence[Variable]:
    """The state after `step(at, *state)` at each point of a shape, in order."""
    state = tuple(Variable(operand.dtype) for operand in first)
    c.emit(Move(state, tuple(first)))
    each(c, shape, lambda at: c.emit(Move(state, tuple(step(at, *state)))))
    return state


def total(c: Capture, shape: Indices, read: Reader, dtype: DType) -> Variable:
    """Short floats are added as long ones, which is at least as accurate as adding in pairs."""
    is_short = all(type(n) is int for n in shape) and math.prod(shape) < _FEWEST_REORDERED
    c.findings.is_exact &= dtype.kind not in "fc"
    is_wide = dtype.kind in "fc" and (not is_short or dtype.itemsize == 2)
    working = np.result_type(dtype, FLOAT64) if is_wide else dtype
    op = "add" if is_short else "accumulate"

    def step(at: Indices, so_far: Variable) -> list[Operand]:
        return [c.compute(op, working, so_far, c.compute("cast", working, read(at)))]

    return c.compute("cast", dtype, fold(c, shape, [working.type(0)], step)[0])


def size_of(c: Capture, shape: Sequence[Value]) -> Any:
    return reduce(partial(apply, c, operator.mul), shape[1:], shape[0]) if shape else 1
