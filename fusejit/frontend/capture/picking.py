"""Indexing by masks and by arrays of integers, and scatters, as loops of the host program.

Kernels keep a selection at its full shape. Here it has its own, as in NumPy, which is better for
costly work on few elements, and is the only way for some.
"""

from __future__ import annotations

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from fusejit.frontend.capture import allocation, inline, views
from fusejit.frontend.capture.arithmetic import FLOAT64, apply, require
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import as_index, is_index
from fusejit.frontend.capture.inline import Indices, each, reader, shape_of
from fusejit.frontend.capture.integers import guess
from fusejit.frontend.capture.values import (
    Array,
    Computed,
    Lazy,
    Method,
    Refusal,
    Selected,
    Value,
    dtype_of,
    is_number,
    is_row_major,
    type_of,
)
from fusejit.host.program import BOOL, INT64, If, Move, Operand, Step, Store, Subscript, Variable

# Runs of so many flags are skipped at once if none is set.
_RUN = 64
# The share of a mask that is taken to be true.
_TYPICAL_DENSITY = 8
# NumPy takes this many times longer over an element that it gathers or scatters.
_SCATTERED_ELEMENTS = 4
_SCATTERS = (np.add, np.subtract, np.minimum, np.maximum)


def compressed(c: Capture, selected: Selected) -> Array:
    """The selection as an array, which takes its place wherever it is held."""
    values, mask = selected.parts
    if ":" in selected.template or not (is_row_major(values) and is_row_major(mask)):
        raise Refusal("the shape of a selection by a mask depends on the data")
    source, statement, writes = selected.source or (None, None, None)
    if (statement, writes) == (c.frame.statement, c.writes) and source in list(c.reachable()):
        # Nothing has changed what it was selected from, so the copy of that is not needed.
        values = source
    plain = Selected(selected.template, (values, mask))
    _substitute(c, selected, plain)
    result = selected_rows(c, values, mask)
    _substitute(c, plain, result)
    return result


def selected_rows(c: Capture, values: Array, mask: Array) -> Array:
    """`values[mask]`."""
    with c.holding(values, mask):
        c.settle()
        rest = shape_of(c, values)[len(mask.shape) :]
        result = allocation.new_array(c, values.dtype, (_count(c, mask), *rest))
    read = reader(c, values, values.dtype)
    inline.spend_on_rows(c, shape_of(c, values))

    def copy(at: Indices, place: Computed) -> None:
        each(c, rest, lambda own: _store(c, result, (place, *own), read(at + own)))

    _where_true(c, mask, copy)
    return result


def _substitute(c: Capture, old: Value, new: Value) -> None:
    """It fails for a value deep inside another, before anything has been changed."""

    def replaced(value: Value) -> Value:
        if isinstance(value, Method) and value.parts[1] is old:
            return Method(value.template, (value.parts[0], new))
        if type(value) is tuple and any(part is old for part in value):
            return tuple(map(replaced, value))
        return new if value is old else value

    values = {at: replaced(value) for at, value in c.values.items()}
    operands = [[(node, replaced(value)) for node, value in frame.operands] for frame in c.frames]
    before = c.values, [frame.operands for frame in c.frames]
    for c.values, lists in ((values, operands), before):
        for frame, own in zip(c.frames, lists, strict=True):
            frame.operands = own
        if not any(value is old for value in c.reachable(with_held=False)):
            return
    raise Refusal("the shape of a selection by a mask depends on the data")


def expand(c: Capture, target: Array, mask: Array, value: Array | Lazy) -> None:
    """`target[mask] = value`, where that has a row for each flag that is set."""
    rank = len(mask.shape)
    views.require_writeable(c, target)
    rest, given = shape_of(c, target)[rank:], shape_of(c, value)
    if len(given) != 1 + len(rest) or value.dtype.kind == "c" != target.dtype.kind:
        raise Refusal("there is no native form of this assignment")
    source = _apart_from(c, target, value)
    with c.holding(target, mask, source):
        c.settle()
    if mask.memory.may_alias(target.memory):
        raise Refusal("it writes an array that is its own mask")
    for a, b in zip(
        (*mask.shape, *given), (*target.shape[:rank], _count(c, mask), *rest), strict=True
    ):
        inline.require_equal(c, a, b)
    read = reader(c, source, target.dtype)

    def copy(at: Indices, place: Computed) -> None:
        each(c, rest, lambda own: _store(c, target, at + own, read((place, *own))))

    _where_true(c, mask, copy)
    c.forget_exit()


def _count(c: Capture, mask: Array) -> Computed:
    shape = shape_of(c, mask)
    count = inline.total(c, shape, reader(c, mask, INT64), INT64)
    typical = f"({'*'.join(map(guess, shape))} // {_TYPICAL_DENSITY})"
    inline.spend(c, shape)
    return Computed(int, count, (0, 1 << 48), guess=typical)


def _where_true(c: Capture, mask: Array, body: Callable[[Indices, Computed], None]) -> None:
    """`body` is given the indices of each flag that is set, and how many came before it."""
    *rows, width = shape_of(c, mask)
    read, place = reader(c, mask, BOOL), Variable(INT64)
    c.emit(Move((place,), (np.int64(0),)))
    runs = apply(c, operator.floordiv, apply(c, operator.add, width, _RUN - 1), _RUN)

    def one_run(at: Indices) -> None:
        start = c.compute("multiply", INT64, c.operand(at[-1]), np.int64(_RUN))
        left = c.compute("subtract", INT64, c.operand(width), start)
        length = (
            Computed(int, c.compute("minimum", INT64, left, np.int64(_RUN)), guess=str(_RUN)),
        )

        def indices(own: Indices) -> Indices:
            return (*at[:-1], Computed(int, c.compute("add", INT64, start, c.operand(own[0]))))

        def if_set(own: Indices) -> None:
            whole, then = indices(own), list[Step]()
            flag = read(whole)
            with c.emitting(then):
                body(whole, Computed(int, place))
                c.emit(Move((place,), (c.compute("add", INT64, place, np.int64(1)),)))
            c.emit(If(flag, then, []))

        def either(own: Indices, so_far: Variable) -> list[Operand]:
            return [c.compute("logical_or", BOOL, so_far, read(indices(own)))]

        (has_any,), steps = inline.fold(c, length, [np.False_], either), list[Step]()
        with c.emitting(steps):
            each(c, length, if_set)
        c.emit(If(has_any, steps, []))

    each(c, (*rows, runs), one_run)


def leading_indices(key: Value, array: Array) -> Sequence[Array | Lazy] | None:
    """The arrays of integers that a key starts with, if it has nothing else but whole axes."""
    parts = list(key if type(key) is tuple else (key,))
    if len(parts) > len(array.shape):
        return None
    while parts and type(parts[-1]) is slice and parts[-1] == slice(None):
        parts.pop()
    are_arrays = all(
        isinstance(p, Array | Lazy) and p.dtype.kind in "iu" and p.shape for p in parts
    )
    return parts if parts and are_arrays and all(p.dtype != np.uint64 for p in parts) else None


def gather(c: Capture, array: Array, indices: Sequence[Array | Lazy]) -> Array:
    """It is stored at once, so that a bad index exits before anything else is written."""
    shape, positions = _positions(c, array, indices)
    rest, read = shape_of(c, array)[len(indices) :], reader(c, array, array.dtype)

    def element(at: Indices) -> Operand:
        return read((*positions(at[: len(shape)]), *at[len(shape) :]))

    if rest:
        each(c, shape, positions)
    inline.spend(c, (*shape, *rest), _SCATTERED_ELEMENTS)
    return inline.lazy(c, array.dtype, (*shape, *rest), element, [array, *indices], False).force()


def scatter(c: Capture, target: Array, indices: Sequence[Array | Lazy], value: Value) -> None:
    """`target[indices] = value`. Of the values for one element, the last stays."""
    views.require_writeable(c, target)
    with c.holding(target, value) as held:
        for index in (*indices, value):
            held.append(_apart_from(c, target, index))
        c.force()
    *indices, value = held[2:]
    shape, positions = _positions(c, target, indices)
    whole = (*shape, *shape_of(c, target)[len(indices) :])
    read = inline.assigned_reader(c, value, whole, target.dtype)
    each(c, shape, positions)
    rank = len(shape)
    each(c, whole, lambda at: _store(c, target, (*positions(at[:rank]), *at[rank:]), read(at)))
    c.forget_exit()


def scatter_at(c: Capture, function: Any, args: Sequence[Value]) -> bool:
    """Whether it has done a call such as `np.add.at`, whose indices change in number."""
    ufunc: Any = getattr(function, "__self__", None)
    if not (
        any(ufunc is each for each in _SCATTERS) and function.__name__ == "at" and len(args) == 3
    ):
        return False
    target, index, value = args
    is_changing = _are_indices(index) and inline.has_changing_shape(index)
    if not (isinstance(target, Array) and is_changing and inline.applies(c, args)):
        return False
    kind = value.dtype if isinstance(value, Array | Lazy) else dtype_of(type_of(value))
    rank = len(index.shape) + len(target.shape) - 1
    if kind != target.dtype or kind.kind not in "if" or len(shape_of(c, value)) > rank:
        return False
    _accumulate_at(c, ufunc, target, index, value)
    return True


def _accumulate_at(c: Capture, ufunc: np.ufunc, target: Array, index: Value, value: Value) -> None:
    """`ufunc.at(target, index, value)` along one axis, in NumPy's order."""
    views.require_writeable(c, target)
    with c.holding(target, index, value) as held:
        held += [_apart_from(c, target, each) for each in (index, value)]
        c.force()
    index, value = held[3:]
    shape, positions = _positions(c, target, [index])
    whole = (*shape, *shape_of(c, target)[1:])
    inline.require_broadcasts(c, shape_of(c, value), whole)
    read, old = reader(c, value, target.dtype), reader(c, target, target.dtype)

    def update(at: Indices) -> None:
        place = (*positions(at[: len(shape)]), *at[len(shape) :])
        _store(c, target, place, c.compute(ufunc.__name__, target.dtype, old(place), read(at)))

    each(c, shape, positions)
    inline.spend(c, whole, _SCATTERED_ELEMENTS)
    each(c, whole, update)
    c.forget_exit()


def bincount(c: Capture, args: Sequence[Value], kwargs: Mapping[str, Value]) -> Value:
    """None to decline. It takes any size, since no kernel checks indices against `minlength`."""
    named = dict(zip(("x", "weights", "minlength"), args, strict=False))
    is_plain = kwargs.keys() <= {"weights", "minlength"} - named.keys()
    if not (is_plain and 0 < len(named) == len(args)):
        return None
    named |= kwargs
    index, weights, bins = named["x"], named.get("weights"), named.get("minlength")
    lines: list[Value] = [index] if weights is None else [index, weights]
    if not (_are_indices(index) and bins is not None and is_index(bins)) or c.on_device:
        return None
    if not all(isinstance(line, Array | Lazy) and len(line.shape) == 1 for line in lines):
        return None
    if not np.can_cast(lines[-1].dtype, FLOAT64):
        return None
    with c.holding(*lines):
        c.flush()
    # With no index at all, NumPy gives integers whatever the weights.
    require(c, apply(c, operator.gt, index.shape[0], 0))
    return _bin_counts(c, index, weights, as_index(c, bins))


def _bin_counts(c: Capture, index: Value, weights: Value, bins: Value) -> Array:
    """`np.bincount`, which exits if an index lies beyond its `minlength`."""
    (count,), dtype = shape_of(c, index), INT64 if weights is None else FLOAT64
    if weights is not None:
        inline.require_equal(c, count, weights.shape[0])
    with c.holding(index, weights):
        totals = inline.lazy(c, dtype, (bins,), lambda at: dtype.type(0), []).force()
    place, term = reader(c, index, INT64), reader(c, 1 if weights is None else weights, dtype)
    c.exit()

    def add(at: Indices) -> None:
        home = c.compute("cast", INT64, place(at))
        position = Variable(INT64)
        c.emit(Subscript(position, home, c.operand(bins), False, c.exit()))
        own = (Computed(int, position),)
        _store(
            c,
            totals,
            own,
            c.compute("add", dtype, views.load_at(c, totals, own).variable, term(at)),
        )

    inline.spend(c, (count,), _SCATTERED_ELEMENTS)
    each(c, (count,), add)
    return totals


def _are_indices(value: Value) -> bool:
    is_integer = isinstance(value, Array | Lazy) and value.dtype.kind in "iu"
    return is_integer and np.can_cast(value.dtype, INT64)


def _positions(
    c: Capture, array: Array, indices: Sequence[Array | Lazy]
) -> tuple[Indices, Callable[[Indices], Indices]]:
    """The shape of some indices, and what checks them at a point of it."""
    shape = inline.broadcast(c, [shape_of(c, index) for index in indices])
    readers = [reader(c, index, INT64) for index in indices]
    c.exit()

    def positions(at: Indices) -> Indices:
        found = (as_index(c, Computed(int, c.compute("cast", INT64, read(at)))) for read in readers)
        return tuple(views.position(c, *pair) for pair in zip(found, array.shape, strict=False))

    return shape, positions


def _apart_from(c: Capture, target: Array, value: Value) -> Value:
    """The value, or a copy if writing the target could change it."""
    if is_number(value):
        return value
    copy = inline.lazy(c, value.dtype, shape_of(c, value), reader(c, value, value.dtype), [value])
    overlaps = any(array.memory.may_alias(target.memory) for array, _ in copy.reads)
    return copy.force() if overlaps else value


def _store(c: Capture, array: Array, at: Indices, value: Operand) -> None:
    c.emit(Store(views.address_of(c, array, at), value))
