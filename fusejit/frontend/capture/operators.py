"""Python's operators and tests, on values of any kind."""

from __future__ import annotations

import enum
import math
import operator
from collections.abc import Sequence
from functools import partial
from types import NotImplementedType
from typing import Any

import numpy as np

from fusejit.frontend.capture import arithmetic, arrays, instances, records, sequences, steps
from fusejit.frontend.capture.arithmetic import COMPARISONS, OPERATORS, apply, tried
from fusejit.frontend.capture.choices import distributed, resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.integers import fixed, hint
from fusejit.frontend.capture.mathematics import call_mathematical
from fusejit.frontend.capture.values import (
    TABLES,
    Array,
    Character,
    Choice,
    Computed,
    Drift,
    Invariant,
    NewObject,
    Range,
    Reduced,
    Refusal,
    Text,
    Value,
    inside,
    is_array,
    is_constant,
    is_number,
    parts_of,
    type_of,
)
from fusejit.frontend.python.script import UNBOUND
from fusejit.host.program import BOOL, Operand

_DATA = (str, type(None), enum.Enum, np.dtype, type)


def operate(c: Capture, function: Any, *values: Value) -> Value:
    if not all(map(is_number, values)):
        is_none_test = function in (operator.eq, operator.ne) and any(v is None for v in values)
        parts = inside(values, c.values)
        if is_none_test and not any(_may_define_equality(c, part) for part in parts):
            same = is_identical(c, *values)
            return same if function is operator.eq else apply(c, operator.xor, same, True)
        values = tuple(value if value is None else resolved(c, value) for value in values)
        if (found := _overloaded(c, function, values)) is not NotImplemented:
            return found
    if function is operator.matmul and steps.is_sparse_matrix(values[0]):
        return steps.library_call(c, function, values, {}, "it is SciPy's")
    if any(map(is_array, values)):
        return arrays.operate(c, function, *values)
    if function is operator.matmul:
        raise Refusal("it multiplies something other than arrays")
    if all(map(is_number, values)):
        return apply(c, function, *values)
    kinds = [type_of(value) for value in values]
    if function is operator.add and kinds == [str, str] and all(map(_is_data, values)):
        # It may name an attribute or a key.
        return c.guards.derive("{} + {}", *values)
    if kinds[0] is str and (
        function is operator.mod or (function is operator.add and kinds[1] is str)
    ):
        return text(c, f"({OPERATORS[function][0]})", values)
    if function is operator.add and kinds[0] is kinds[1] in (tuple, list):
        return _like(c, kinds[0], [item for value in values for item in sequences.items(c, value)])
    is_repeated = function is operator.mul and kinds[0] in (tuple, list) and kinds[1] is int
    if is_repeated and (count := fixed(c, values[1])) <= sequences.LONGEST_UNROLLED:
        return _like(c, kinds[0], sequences.items(c, values[0]) * count)
    if function in COMPARISONS and any(isinstance(value, Character) for value in values):
        return apply(c, function, *(code_of(c, value) for value in values))
    if function in COMPARISONS and all(map(_is_data, values)):
        if all(map(is_constant, values)):
            return tried(function, *values)
        return c.guards.derive(OPERATORS[function][0], *values)
    raise Refusal(f"it applies {function.__name__} to an object of type {kinds[0].__name__}")


def _may_define_equality(c: Capture, value: Value) -> bool:
    has_own = (instances.special_method(c, value, name) for name in ("__eq__", "__ne__"))
    return is_array(value) or isinstance(value, Invariant) or any(has_own)


def _overloaded(c: Capture, function: Any, values: Sequence[Value]) -> Value:
    """By a method of one of the user's classes, where Python would surely try that one first."""
    name = function.__name__.strip("_")
    first, *others = values
    is_same_kind = all(type_of(v) is type_of(first) or is_number(v) or is_array(v) for v in others)
    if is_same_kind and (method := instances.special_method(c, first, f"__{name}__")):
        return _by_method(c, method, values)
    is_reflected = (
        others and type_of(first) in (int, float, complex) and function not in COMPARISONS
    )
    # A float's own method takes a subclass of int, and a complex's one of float too.
    if is_reflected and issubclass(kind := type_of(others[0]), int | float):
        is_reflected = type_of(first) is int or issubclass(kind, type_of(first))
    if is_reflected and (method := instances.special_method(c, others[0], f"__r{name}__")):
        return _by_method(c, method, values[::-1])
    return NotImplemented


def _by_method(c: Capture, method: Invariant, values: Sequence[Value]) -> Value:
    found = instances.repeatably(c, method, values, {})
    if any(type_of(part) is NotImplementedType for part in inside(found, c.values)):
        raise Refusal("an operator's method may return NotImplemented")
    return found


def code_of(c: Capture, character: Value) -> Value:
    """`ord(character)`."""
    if isinstance(character, Character):
        return character.parts[0]
    if type_of(character) is not str or isinstance(character, Text):
        raise Refusal("it needs a single character")
    return tried(ord, fixed(c, character))


def _is_data(value: Value) -> bool:
    """Whether the guards can compare it, without running the user's code."""
    if type(value) is tuple:
        return all(map(_is_data, value))
    is_known = isinstance(value, Invariant) or is_constant(value)
    return is_known and (is_number(value) or isinstance(hint(value), _DATA))


def _like(c: Capture, kind: type, items: Sequence[Value]) -> Value:
    return tuple(items) if kind is tuple else sequences.new_list(c, items)


def text(c: Capture, template: str, parts: Sequence[Value]) -> Text:
    """A string that is formatted only if Python comes to need it."""
    steps.require_plain(c, *parts)
    with c.holding(*parts):
        for value in list(inside(tuple(parts), c.values)):
            c.loaded(value)
    if any(is_array(v) or isinstance(v, NewObject) for v in inside(tuple(parts), c.values)):
        raise Refusal("it formats an array or a list")
    made = Text(template, tuple(parts))
    for newest in (False, True):
        _formatted(made, newest)
    try:
        for newest in (False, True):
            _formatted(made, newest, is_nan=True)
    except Refusal:
        # "%d" takes any float but those, and Python must raise here and not when it is needed.
        for value in filter(_is_float, list(inside(tuple(parts), c.values))):
            arithmetic.require(c, call_mathematical(c, math.isfinite, value))
    return made


def _is_float(value: Value) -> bool:
    return issubclass(type_of(value), float | np.floating)


def _formatted(value: Value, newest: bool, is_nan: bool = False) -> Any:
    """A sample of a value, which shows whether its format fits its type."""
    if isinstance(value, Choice):
        return _formatted(list(value.options.values())[-newest], newest, is_nan)
    if is_nan and _is_float(value):
        return math.nan
    parts = tuple(_formatted(part, newest, is_nan) for part in parts_of(value))
    if isinstance(value, Text):
        return tried(
            eval,
            value.template.format(*(f"parts[{n}]" for n in range(len(parts)))),
            {"parts": parts},
        )
    if type(value) is tuple:
        return parts
    if isinstance(value, Invariant):
        return hint(value)
    return arithmetic.sample(value) if is_number(value) else value


def is_identical(c: Capture, a: Value, b: Value) -> Value:
    if isinstance(a, Choice) or isinstance(b, Choice):
        return distributed(c, partial(is_identical, c), (a, b))
    kind = type_of(a)
    if kind is not type_of(b):
        return False
    if kind is bool:
        return apply(c, operator.eq, a, b)
    if is_number(a) or kind in (str, tuple, slice, range):
        raise Refusal(f"it asks whether two objects of type {kind.__name__} are the same")
    if a is b:
        return True
    if isinstance(a, Array) and isinstance(b, Array):
        if not a.memory.may_alias(b.memory):
            return False
        if (
            a.is_owner is True
            and b.is_owner is True
            and a.memory.owner is not None
            and b.memory.owner is not None
        ):
            return Computed(bool, c.compute("equal", BOOL, a.memory.owner, b.memory.owner))
    if all(isinstance(value, Invariant) or is_constant(value) for value in (a, b)):
        return c.guards.derive("{} is {}", a, b)
    raise Refusal("it asks whether two objects are the same")


def contains(c: Capture, container: Value, item: Value) -> Value:
    container = resolved(c, container)
    if isinstance(container, Invariant) and type(container.value) in TABLES:
        is_changing = any(isinstance(part, Computed | Reduced) for part in inside(item, c.values))
        if is_changing or (container, "steps") in c.findings.written:
            return steps.question(c, "{} in {}", item, container)
    if type_of(container) in TABLES:
        return records.entry(c, container, item) is not UNBOUND
    if type_of(container) not in (tuple, list) and not isinstance(container, Range):
        raise Refusal(f"it searches an object of type {type_of(container).__name__}")
    found: Value = False
    for other in sequences.items(c, container):
        if (
            any(is_number(v) and not _is_whole(v) for v in (item, other))
            or is_array(item)
            or is_array(other)
        ):
            raise Refusal("it searches for something that may not equal itself")
        found = apply(c, operator.or_, found, truth(c, operate(c, operator.eq, item, other)))
    return found


def _is_whole(number: Value) -> bool:
    return issubclass(type_of(number), int | np.integer)


def truth(c: Capture, value: Value) -> Value:
    """`bool(value)`."""
    if is_number(value):
        return arithmetic.truth(c, value)
    if isinstance(value, Choice):
        return distributed(c, partial(truth, c), [value])
    kind = type_of(value)
    if kind in (tuple, list, range) or (kind is dict and isinstance(value, NewObject)):
        return apply(c, operator.ne, sequences.length(c, value), 0)
    if is_constant(value):
        return bool(value)
    if isinstance(value, Invariant):
        if kind is str:
            return c.guards.derive("bool({})", value)
        methods = (instances.inherited(c, value, name) for name in ("__bool__", "__len__"))
        if all(method is UNBOUND for method in methods):
            return True
    if isinstance(value, Array) and all(type(n) is int and n == 1 for n in value.shape):
        return truth(c, arrays.get_item(c, value, (0,) * len(value.shape)))
    raise Refusal(f"it tests an object of type {kind.__name__}")


def decide(c: Capture, value: Value) -> bool | Operand:
    """A test's outcome if guards can settle it, and else the operand that will hold it."""
    outcome = truth(c, value)
    if isinstance(outcome, Invariant):
        # Recursion must come to an end.
        is_recursive = sum(frame.script is c.frame.script for frame in c.frames) > 1
        if outcome.drift is Drift.STABLE or is_recursive:
            c.guards.assume("{}" if outcome.value else "not {}", outcome)
            return bool(outcome.value)
    return outcome if type(outcome) is bool else c.operand(outcome)
