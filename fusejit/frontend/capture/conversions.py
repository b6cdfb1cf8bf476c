"""Conversions of scalars: to Python's and NumPy's types, to an index, and into an array."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from fusejit.frontend.capture.arithmetic import (
    FLOAT64,
    cast,
    on_numbers,
    promotion_kind,
    require_between,
    truth,
)
from fusejit.frontend.capture.choices import distributed, narrowed, resolved
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.integers import bounds
from fusejit.frontend.capture.values import (
    GREATEST_INT,
    PYTHON_NUMBERS,
    Choice,
    Computed,
    Refusal,
    Value,
    dtype_of,
    is_number,
    type_of,
)
from fusejit.host.program import BOOL, DType


def converted(c: Capture, kind: type, number: Value) -> Value:
    """`kind(number)`."""
    if type_of(number) is kind:
        return number
    if kind is bool:
        return truth(c, number)
    name = kind.__name__ if kind in PYTHON_NUMBERS else f"np.{kind.__name__}"
    return on_numbers(c, kind, f"{name}({{}})", partial(_convert, kind), number)


def _convert(kind: type, c: Capture, number: Computed) -> Computed:
    source, dtype = number.variable.dtype, dtype_of(kind)
    if source.kind == "c" and dtype.kind not in "cb":
        raise Refusal("it converts a complex number to a real one")
    # Between its own integer types, NumPy wraps.
    if dtype.kind in "iu" and (kind is int or number.type is int or source.kind == "f"):
        _require_fit(c, number, dtype)
    limits = bounds(c, number) if kind is int and source.kind in "biu" else None
    limits = limits and (limits[0], min(limits[1], GREATEST_INT))
    return Computed(kind, cast(c, number, dtype), limits, guess=number.guess)  # type: ignore[arg-type]


def _require_fit(c: Capture, number: Computed, dtype: DType) -> None:
    limits = np.iinfo(dtype)
    if number.variable.dtype.kind != "f":
        return require_between(c, number, limits.min, limits.max)
    wide = cast(c, number, FLOAT64)
    c.guard(c.compute("greater", BOOL, wide, np.float64(limits.min - 1)))
    return c.guard(c.compute("less", BOOL, wide, np.float64(limits.max + 1)))


def stored(c: Capture, number: Value, dtype: DType) -> Value:
    """A number as an element of an array of `dtype`. Assignment raises where a cast would wrap."""
    number = c.loaded(resolved(c, number))
    if isinstance(number, Choice):
        return distributed(c, lambda option: stored(c, option, dtype), [number])
    if not is_number(number):
        raise Refusal("it stores something other than a number in an array")
    source = dtype_of(type_of(number))
    if source.kind == "c" and dtype.kind not in "cb":
        raise Refusal("it stores a complex number in a real array")
    if dtype.kind in "iu" and type_of(number) is not dtype.type and not np.can_cast(source, dtype):
        number = converted(c, int, number)
    return converted(c, dtype.type, number)


def is_index(value: Value) -> bool:
    if isinstance(value, Choice):
        return all(map(is_index, value.options.values()))
    return is_number(value) and dtype_of(type_of(value)).kind in "iu"


def as_index(c: Capture, value: Value) -> Value:
    """`operator.index(value)`."""
    value = resolved(c, value)
    if not (is_index(value) or type_of(value) is bool):
        raise Refusal("it needs an integer")
    return converted(c, int, value)


def beside_arrays(c: Capture, number: Value, dtypes: Sequence[DType]) -> Value:
    """A number of one type, which promotes with these arrays as any of its options would."""
    if not isinstance(number, Choice):
        return number

    def result(option: Value) -> Any:
        kind = promotion_kind(option)
        return np.result_type(*dtypes, kind() if isinstance(kind, type) else kind)

    results = set(map(result, number.options.values()))
    if dtypes and len(results) == 1 and (dtype := results.pop()) == np.result_type(*dtypes):
        return converted(c, dtype.type, number)
    return narrowed(c, number, list(number.options)[-1:])


def component(c: Capture, name: str, number: Value) -> Value:
    """`number.real`, `number.imag` or `number.conjugate()`."""
    get, source = _COMPONENTS[name]
    return on_numbers(c, get, source, partial(_component, name), number)


_COMPONENTS: dict[str, tuple[Callable[[Any], Any], str]] = {
    "real": (operator.attrgetter("real"), "({}).real"),
    "imag": (operator.attrgetter("imag"), "({}).imag"),
    "conjugate": (operator.methodcaller("conjugate"), "({}).conjugate()"),
}


def _component(name: str, c: Capture, number: Computed) -> Value:
    kind = type(_COMPONENTS[name][0](number.type(1)))
    if number.variable.dtype.kind == "c":
        return Computed(kind, c.compute(name, dtype_of(kind), number.variable))
    return kind(0) if name == "imag" else converted(c, kind, number)
