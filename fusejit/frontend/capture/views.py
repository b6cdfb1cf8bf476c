"""Basic indexing of arrays: single elements, and views that are fixed, move or shrink."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from fusejit.frontend.capture.arithmetic import apply, require, require_between, tried
from fusejit.frontend.capture.choices import resolved
from fusejit.frontend.capture.context import MOST_COMPARED, Capture
from fusejit.frontend.capture.conversions import as_index, is_index, stored
from fusejit.frontend.capture.integers import bounds, constant_difference, fixed, hint, is_fixable
from fusejit.frontend.capture.mathematics import choose, extremum
from fusejit.frontend.capture.values import (
    Array,
    Base,
    Computed,
    Drift,
    Invariant,
    NeedsConstant,
    Refusal,
    Value,
    identity,
)
from fusejit.host.program import INT64, Address, Load, Operand, Store, Subscript, Variable

_ELEMENT_SECONDS = 1e-7
_VIEW_SECONDS = 2e-7
_ALL = slice(None)


def basic_key(c: Capture, key: Value, rank: int) -> list[Value] | None:
    """An integer, a slice or None for each axis, or None for a key that is not basic."""
    parts = [p if p is None else resolved(c, p) for p in (key if type(key) is tuple else (key,))]
    if not all(p is None or p is Ellipsis or type(p) is slice or is_index(p) for p in parts):
        return None
    ellipses = [at for at, part in enumerate(parts) if part is Ellipsis]
    missing = rank + len(ellipses) - sum(part is not None for part in parts)
    if missing < 0 or len(ellipses) > 1:
        raise Refusal("it raises IndexError")
    at = ellipses[0] if ellipses else len(parts)
    parts[at : at + 1] = [_ALL] * missing
    return [as_index(c, part) if is_index(part) else part for part in parts]


def picks_element(key: Value, parts: Sequence[Value]) -> bool:
    has_ellipsis = any(part is Ellipsis for part in (key if type(key) is tuple else (key,)))
    return not has_ellipsis and all(map(is_index, parts))


def load_element(c: Capture, array: Array, indices: Sequence[Value]) -> Computed:
    c.spend(_ELEMENT_SECONDS)
    if array.base.pointer is None or (c.tape and c.tape.writes(array.memory)):
        with c.holding(array):
            c.flush()
    found = load_at(
        c, array, [position(c, *pair) for pair in zip(indices, array.shape, strict=True)]
    )
    return replace(found, origin=(partial(_fixed_element, c, array), tuple(indices)))


def load_at(c: Capture, array: Array, positions: Sequence[Value]) -> Computed:
    """An element that is known to be there."""
    variable = Variable(array.dtype)
    c.emit(Load(variable, address_of(c, array, positions)))
    return Computed(array.dtype.type, variable)


def element_store(c: Capture, array: Array, indices: Sequence[Value], number: Value) -> Store:
    """Makes every check, and gives the step that does the store."""
    c.spend(_ELEMENT_SECONDS)
    require_writeable(c, array)
    with c.holding(array, number):
        c.settle()
    positions = [position(c, *pair) for pair in zip(indices, array.shape, strict=True)]
    return Store(address_of(c, array, positions), c.operand(stored(c, number, array.dtype)))


def require_writeable(c: Capture, array: Array) -> None:
    if not array.writeable:
        raise Refusal("it writes a read-only array")
    c.will_write(array.memory)


def position(c: Capture, index: Value, extent: Value) -> Value:
    """`index` counted from the start of an axis, which must have it."""
    if not isinstance(index, Computed) and not isinstance(extent, Computed):
        is_negative = apply(c, operator.lt, index, 0)
        index = (
            apply(c, operator.add, index, apply(c, operator.mul, is_negative, extent))
            if is_negative
            else index
        )
        require(c, apply(c, operator.ge, index, 0), "it raises IndexError")
        require(c, apply(c, operator.lt, index, extent), "it raises IndexError")
        return index
    least, most = bounds(c, index)
    if least >= 0 and type(extent) is int and most < extent:
        return index
    key = "position", identity((index, extent))
    if key not in c.known:
        target = Variable(INT64)
        c.emit(Subscript(target, c.operand(index), c.operand(extent), least < 0, c.exit()))
        c.known[key] = Computed(int, target, (0, bounds(c, extent)[1]))
    return c.known[key]


def address_of(c: Capture, array: Array, positions: Sequence[Value]) -> Address:
    offset, terms = array.offset, []
    for index, stride in zip(positions, array.strides, strict=True):
        # Vectorising needs to know that elements are next to each other.
        if isinstance(stride, Invariant) and stride.value == array.dtype.itemsize:
            stride = fixed(c, stride)
        if type(index) is int and (type(stride) is int or not index):
            offset += index and index * stride
        else:
            terms.append((c.operand(index), c.operand(stride)))
    assert array.base.pointer is not None
    return Address(array.base.pointer, offset, tuple(terms), array.memory.family)


def _fixed_element(c: Capture, array: Array, *indices: int) -> Any:
    given = array.memory.given
    is_small = given is not None and given.value.size <= MOST_COMPARED
    if not (is_small and given and given.value.flags.c_contiguous):
        raise NeedsConstant("it needs a constant where it has an element of an array")
    if (
        array.base.pointer
        is not next(a for a in c.guards.arrays if a.memory is array.memory).base.pointer
    ):
        raise NeedsConstant("it needs a constant where it has an element of a moving view")
    contents = c.contents(array.memory)
    if contents is None:
        raise Refusal("it needs a constant where it has an element of an array that changes")
    shape, strides = fixed(c, (array.shape, array.strides))
    return tried(
        np.ndarray(shape, array.dtype, contents, array.offset, strides).__getitem__, indices
    )


class _Run(NamedTuple):
    """The elements that a key takes along one axis. `count` is None if the axis is dropped."""

    start: Value
    count: Value
    step: int = 1


def view(c: Capture, array: Array, parts: Sequence[Value]) -> Array:
    c.spend(_VIEW_SECONDS)
    pairs = zip((part for part in parts if part is not None), array.shape, strict=True)
    runs = [_run(c, part, extent) for part, extent in pairs]
    strides = [
        fixed(c, stride)
        if type(run.start) is int and (run.start or run.step != 1) and is_fixable(stride)
        else stride
        for run, stride in zip(runs, array.strides, strict=True)
    ]
    is_fixed = [
        type(run.start) is int
        and (type(stride) is int or not run.start)
        and not isinstance(run.count, Computed)
        for run, stride in zip(runs, strides, strict=True)
    ]
    steps = [
        s if run.step == 1 else apply(c, operator.mul, s, run.step)
        for run, s in zip(runs, strides, strict=True)
    ]
    base, offset = array.base, array.offset
    if not all(is_fixed):
        # The fixed axes stay whole, so that views of one moving row are known as such.
        axes = [
            (extent, stride) if stays else (run.count, step)
            for run, extent, stride, step, stays in zip(
                runs, array.shape, array.strides, steps, is_fixed, strict=True
            )
            if stays or run.count is not None
        ]
        starts = [0 if stays else run.start for run, stays in zip(runs, is_fixed, strict=True)]
        base, offset = _window(c, array, starts, axes), 0
    offset += sum(
        run.start * s
        for run, s, stays in zip(runs, strides, is_fixed, strict=True)
        if stays and run.start
    )
    kept = iter(zip(runs, steps, strict=True))
    axes = []
    for part in parts:
        run, step = (_Run(0, 1), 0) if part is None else next(kept)
        axes += [] if run.count is None else [(run.count, step)]
    shape, new_strides = (tuple(axis[side] for axis in axes) for side in (0, 1))
    return Array(base, array.dtype, shape, new_strides, offset, False, array.writeable)


def _window(
    c: Capture, array: Array, starts: Sequence[Value], axes: Sequence[tuple[Value, Value]]
) -> Base:
    if array.base.pointer is None:
        with c.holding(array):
            c.flush()
    shape, strides = (tuple(axis[side] for axis in axes) for side in (0, 1))
    address = address_of(c, array, starts)
    pointer: Operand = c.compute("add", INT64, address.pointer, np.int64(address.offset))
    for term in address.terms:
        pointer = c.compute("advance", INT64, pointer, *term)
    assert isinstance(pointer, Variable)
    key = "window", array.memory, pointer, array.dtype, identity((shape, strides))
    window: Base = c.known.setdefault(
        key, Base(array.memory, array.dtype, shape, strides, pointer, array.base.name)
    )
    return window


def _run(c: Capture, part: Value, extent: Value) -> _Run:
    if type(part) is not slice:
        if is_fixable(part, Drift.STABLE) and is_fixable(extent):
            return _Run(position(c, fixed(c, part), fixed(c, extent)), None)
        return _Run(position(c, part, extent), None)
    start, stop, step = (
        v if v is None else as_index(c, v) for v in (part.start, part.stop, part.step)
    )
    step = 1 if step is None else fixed(c, step)
    if not step:
        raise Refusal("it raises ValueError")
    if start is None and stop is None and step == 1:
        return _Run(0, extent)
    is_stable = all(is_fixable(end, Drift.STABLE) for end in (start, stop))
    if not is_stable and step > 0 and start is not None and stop is not None:
        is_forward = all(not is_fixable(end) or hint(end) >= 0 for end in (start, stop))
        length = constant_difference(c, stop, start) if is_forward else None
        if length is not None and length > 0:
            # A window that moves is taken to stay inside the array.
            require_between(c, start, 0, 1 << 63)
            require(c, apply(c, operator.le, stop, extent))
            return _Run(start, len(range(0, length, step)), step)
    if all(map(is_fixable, (start, stop, extent))):
        picked = range(fixed(c, extent))[fixed(c, start) : fixed(c, stop) : step]
        return _Run(picked.start, len(picked), step) if picked else _Run(0, 0)
    return _changing_run(c, start, stop, step, extent)


def _changing_run(c: Capture, start: Value, stop: Value, step: int, extent: Value) -> _Run:
    least, most = (0, extent) if step > 0 else (-1, apply(c, operator.sub, extent, 1))

    def clamped(end: Value, default: Value) -> Value:
        if end is None:
            return default
        if bounds(c, end)[0] < 0:
            end = choose(c, apply(c, operator.lt, end, 0), apply(c, operator.add, end, extent), end)
            end = extremum(c, max, end, least)
        return extremum(c, min, end, most)

    first, last = (least, most) if step > 0 else (most, least)
    start, stop = clamped(start, first), clamped(stop, last)
    return _Run(start, count_between(c, start, stop, step), step)


def count_between(c: Capture, start: Value, stop: Value, step: int) -> Value:
    """`len(range(start, stop, step))`."""
    if type(start) is int and not start and step == 1:
        return stop if bounds(c, stop)[0] >= 0 else extremum(c, max, stop, 0)
    span = apply(c, operator.sub, *((stop, start) if step > 0 else (start, stop)))
    if abs(step) > 1:
        span = apply(c, operator.floordiv, apply(c, operator.add, span, abs(step) - 1), abs(step))
    return extremum(c, max, span, 0)


def transposed(array: Array) -> Array:
    return replace(array, shape=array.shape[::-1], strides=array.strides[::-1], is_owner=False)
