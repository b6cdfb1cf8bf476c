"""Python's built-in functions, and the few of NumPy's and itertools' that are built from them."""

from __future__ import annotations

import copy
import itertools
import operator
import sys
from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from fusejit.frontend.capture import arrays, instances, objects, operators, sequences, steps, views
from fusejit.frontend.capture.arithmetic import apply, require, tried
from fusejit.frontend.capture.choices import distributed, resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import as_index, converted
from fusejit.frontend.capture.integers import fixed
from fusejit.frontend.capture.mathematics import extremum
from fusejit.frontend.capture.values import (
    NUMPY_NUMBERS,
    TABLES,
    Array,
    Backwards,
    Choice,
    Entries,
    Generated,
    Invariant,
    Lazy,
    Method,
    Range,
    Refusal,
    Value,
    forced,
    grid_of,
    inside,
    is_array,
    is_constant,
    is_iterator,
    is_number,
    range_of,
    type_of,
    zip_of,
)
from fusejit.frontend.capture.variables import kept
from fusejit.frontend.python.script import UNBOUND


def _range(c: Capture, *ends: Value) -> Range:
    if not 1 <= len(ends) <= 3:
        raise Refusal("it raises TypeError")
    start, stop, step = (
        as_index(c, end) for end in ((0, *ends, 1) if len(ends) == 1 else (*ends, 1)[:3])
    )
    require(c, apply(c, operator.ne, step, 0))
    return range_of(start, stop, step)


def _sequence(c: Capture, value: Value) -> Value:
    value = resolved(c, value)
    sequences.length(c, value)
    return forced(value)


def _enumerate(c: Capture, items: Value, start: Value = 0) -> Value:
    return zip_of((_sequence(c, items),), as_index(c, start))


def _zip(c: Capture, first: Value, *others: Value, strict: Value = False) -> Value:
    parts = [_sequence(c, part) for part in (first, *others)]
    for part in parts[1:] if fixed(c, strict) else ():
        require(c, apply(c, operator.eq, sequences.length(c, parts[0]), sequences.length(c, part)))
    return zip_of(tuple(parts))


def _reversed(c: Capture, items: Value) -> Value:
    items = kept(resolved(c, items))
    if isinstance(items, Range):
        start, _, step = items.parts
        steps_taken = apply(c, operator.sub, sequences.length(c, items), 1)
        last = apply(c, operator.add, start, apply(c, operator.mul, steps_taken, step))
        turned: Value = range_of(
            last, apply(c, operator.sub, start, step), apply(c, operator.neg, step)
        )
    elif isinstance(items, Array):
        turned = arrays.get_item(c, items, slice(None, None, -1))
    elif type_of(items) is list:
        turned = Backwards("Turned({}, {})", (items, sequences.length(c, items)))
    elif type_of(items) in TABLES or isinstance(items, Entries):
        turned = Backwards("reversed({})", (items, sequences.length(c, items)))
    elif hasattr(type_of(items), "__reversed__"):
        raise Refusal(f"it reverses an object of type {type_of(items).__name__}")
    else:
        turned = sequences.items(c, items)[::-1]
    return Generated("{}", (turned,))


def _ndindex(c: Capture, *shape: Value) -> Value:
    extents = [as_index(c, n) for n in (shape[0] if [*map(type, shape)] == [tuple] else shape)]
    for extent in extents:
        require(c, apply(c, operator.ge, extent, 0))
    return _product(c, *(range_of(0, extent, 1) for extent in extents))


def _product(c: Capture, *parts: Value) -> Value:
    if not parts:
        raise Refusal("it makes an empty product")
    fixed_parts = (part if isinstance(part, Range) else sequences.items(c, part) for part in parts)
    return grid_of(tuple(fixed_parts))


def _allclose(c: Capture, a: Value, b: Value, *args: Value, **options: Value) -> Value:
    if is_number(a) and is_number(b):
        return arrays.call(c, np.allclose, (a, b, *args), options)
    close = arrays.call(c, np.isclose, (a, b, *args), options)
    return operators.truth(c, arrays.call(c, np.all, [close], {}))


def _array_equal(c: Capture, a: Value, b: Value) -> Value:
    if not (isinstance(a, Array | Lazy) and isinstance(b, Array | Lazy) and a.shape):
        return arrays.call(c, np.array_equal, (a, b), {})
    if len(a.shape) != len(b.shape):
        return False
    for extents in zip(a.shape, b.shape, strict=True):
        require(c, apply(c, operator.eq, *extents), "it compares arrays of different shapes")
    return operators.truth(c, arrays.call(c, np.all, [arrays.operate(c, operator.eq, a, b)], {}))


def _len(c: Capture, items: Value) -> Value:
    kept_items = resolved(c, items)
    if method := instances.special_method(c, kept_items, "__len__"):
        count = as_index(c, instances.repeatably(c, method, [kept_items], {}))
        require(c, apply(c, operator.ge, count, 0))
        return count
    if is_array(kept_items):
        return sequences.subscript(c, arrays.attribute(c, kept_items, "shape"), 0)
    return sequences.length(c, kept(kept_items))


def _extreme(function: Any, c: Capture, first: Value, *others: Value) -> Value:
    values = (first, *others) if others else sequences.items(c, first)
    if not values or not all(is_number(resolved(c, value)) for value in values):
        raise Refusal(f"it takes the {function.__name__} of something other than numbers")
    return reduce(partial(extremum, c, function), (resolved(c, value) for value in values))


def add_to_sum(c: Capture, total: Value, term: Value) -> Value:
    """From 3.12 on, `sum` compensates for the rounding of Python's own floats."""
    kinds = {type_of(value) for value in inside((total, term), c.values)}
    if sys.version_info >= (3, 12) and kinds & {float, complex}:
        raise Refusal("it sums Python floats")
    return kept(operators.operate(c, operator.add, total, term))


def _sum(c: Capture, items: Value, start: Value = 0) -> Value:
    terms = sequences.items(c, items)
    with c.holding(*terms, start) as held:
        for term in terms:
            held[-1] = add_to_sum(c, held[-1], term)
        return held[-1]


def _tested(function: Any, c: Capture, items: Value) -> Value:
    tests = (operators.truth(c, item) for item in sequences.items(c, items))
    return reduce(partial(apply, c, function), tests, function is operator.and_)


def _convert(kind: type, c: Capture, value: Value) -> Value:
    value = resolved(c, value)
    if isinstance(value, Array) and not value.shape and kind not in NUMPY_NUMBERS:
        value = views.load_element(c, value, ())
    if type_of(value) is str and is_constant(value):
        return tried(kind, value)
    return arrays.call(c, kind, [value], {}) if is_array(value) else converted(c, kind, value)


def _isinstance(c: Capture, value: Value, kinds: Value) -> Value:
    if isinstance(value, Choice):
        return distributed(c, lambda option: _isinstance(c, option, kinds), [value])
    listed = kinds if type(kinds) is tuple else (kinds,)
    if not all(type(kind) is type for kind in listed):
        raise Refusal("it asks for an abstract class")
    if is_iterator(value) or isinstance(value, Method | Entries):
        raise Refusal("it asks for the class of an iterator, a method or a view of a dict")
    if isinstance(value, Invariant):
        return c.guards.derive("isinstance({}, {})", value, kinds)
    return issubclass(type_of(value), kinds)


def _getattr(c: Capture, owner: Value, name: Value, *default: Value) -> Value:
    found = objects.attribute_by_name(c, owner, name)
    if len(default) > 1 or (found is UNBOUND and not default):
        raise Refusal("it raises AttributeError")
    return default[0] if found is UNBOUND else found


def _setattr(c: Capture, owner: Value, name: Value, value: Value) -> None:
    if type(name := fixed(c, name)) is not str:
        raise Refusal("it raises TypeError")
    objects.set_attribute(c, owner, name, value)


def _print(c: Capture, *args: Value, **options: Value) -> None:
    steps.require_plain(c, *args, *options.values())
    template, parts = steps.call_template([kept(arg) for arg in args], options)
    steps.effect(c, f"print({template})", *parts)


def _limits(kind: type, c: Capture, dtype: Value) -> Value:
    """`np.finfo` and `np.iinfo`."""
    if not isinstance(dtype, np.dtype | type):
        raise Refusal(f"it calls {kind.__name__} with something other than a dtype")
    return c.guards.load(f"np.{kind.__name__}({{}})", dtype)


def _copy(c: Capture, array: Value, /) -> Value:
    if not (isinstance(array := resolved(c, array), Array | Lazy) and array.shape):
        raise Refusal("it calls copy or deepcopy, which is not read, on what is no array")
    return arrays.call(c, np.ndarray.copy, [array], {"order": "K"})


def _slice(c: Capture, *ends: Value) -> slice:
    if not 1 <= len(ends) <= 3:
        raise Refusal("it raises TypeError")
    return slice(*ends)


def _formatted(name: str, c: Capture, value: Value, *spec: Value) -> Value:
    return operators.text(c, f"{name}({'{}, ' * (1 + len(spec))})", (value, *spec))


_CONVERTERS: tuple[type, ...] = (int, float, *NUMPY_NUMBERS)
BUILTINS: dict[object, Callable[..., Value]] = {
    **{kind: partial(_convert, kind) for kind in _CONVERTERS},
    **{function: partial(_formatted, function.__name__) for function in (str, repr, format)},
    abs: lambda c, x: operators.operate(c, abs, x),
    pow: lambda c, x, y: operators.operate(c, operator.pow, x, y),
    divmod: lambda c, x, y: (apply(c, operator.floordiv, x, y), apply(c, operator.mod, x, y)),
    bool: operators.truth,
    range: _range,
    enumerate: _enumerate,
    zip: _zip,
    reversed: _reversed,
    len: _len,
    min: partial(_extreme, min),
    max: partial(_extreme, max),
    sum: _sum,
    any: partial(_tested, operator.or_),
    all: partial(_tested, operator.and_),
    tuple: lambda c, items=(): sequences.items(c, items),
    list: lambda c, items=(): sequences.new_list(c, sequences.items(c, items)),
    slice: _slice,
    isinstance: _isinstance,
    getattr: _getattr,
    hasattr: lambda c, owner, name: objects.attribute_by_name(c, owner, name) is not UNBOUND,
    setattr: _setattr,
    print: _print,
    ord: operators.code_of,
    itertools.product: _product,
    np.ndindex: _ndindex,
    np.finfo: partial(_limits, np.finfo),
    np.iinfo: partial(_limits, np.iinfo),
    copy.copy: _copy,
    copy.deepcopy: _copy,
    np.allclose: _allclose,
    np.array_equal: _array_equal,
}
