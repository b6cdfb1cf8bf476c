"""Finds the type and form of a library call's result, by making the call on sample arguments."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from fusejit.frontend.capture import sequences
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.integers import fixed, hint, is_fixable
from fusejit.frontend.capture.values import (
    Array,
    Computed,
    Invariant,
    NewObject,
    Reduced,
    Refusal,
    Value,
    dtype_of,
    inside,
    is_number,
    parts_of,
    type_of,
    with_parts,
)

_PRINTABLE = ("builtins", "numpy")


def sample_result(
    c: Capture, function: Any, parts: tuple[Value, ...], count: int, repeatable: bool
) -> Any:
    """`parts` has `count` arguments, and then names and values.

    It refuses if the form of the result depends on integers that change in the region.
    """
    changes = any(_is_changing_integer(value) for value in inside(parts, c.values))
    results: list[Any] = []
    for first, step in ((0, 1), (1, 1), (2, 2))[: 3 if changes else 1]:
        made: list[Any] = []
        samples = _sample(c, parts, iter(range(first, 1 << 30, step)), made)
        key = (function if repeatable else function.__name__, _description(samples))
        with suppress(Exception), warnings.catch_warnings(action="ignore"):
            if key not in c.trials:
                c.trials[key] = None
                found = function(
                    *samples[:count],
                    **dict(zip(samples[count::2], samples[count + 1 :: 2], strict=True)),
                )
                leaves = found if type(found) is tuple else (found,)
                if not any(np.may_share_memory(a, b) for a in leaves for b in made):
                    c.trials[key] = [found]
            results += c.trials[key] or ()
    forms = {_description(result, values=False) for result in results}
    has_shape = any(np.ndim(result) for result in results if type(result) is not tuple)
    if len(forms) != 1 or (changes and has_shape and not repeatable and len(results) < 2):
        raise Refusal(
            f"what {getattr(function, '__name__', 'a call')} gives is not known beforehand"
        )
    if has_shape:
        for value in inside(parts, c.values):
            if (
                isinstance(value, Invariant)
                and is_number(value)
                and dtype_of(type(value.value)).kind in "iub"
                and is_fixable(value)
            ):
                fixed(c, value)
    return results[0]


def _is_changing_integer(value: Value) -> bool:
    is_changing = is_number(value) and not is_fixable(value)
    return is_changing and dtype_of(type_of(value)).kind in "iu"


def _sample(c: Capture, value: Value, integers: Iterator[int], made: list[Any]) -> Any:
    sample: Callable[[Value], Any] = lambda part: _sample(c, part, integers, made)  # noqa: E731
    if isinstance(value, Array):
        made.append(_sample_array(c, value))
        return made[-1]
    if isinstance(value, NewObject):
        found = list(map(sample, sequences.items(c, value)))
        if len(set(map(type, found))) > 1:
            raise Refusal("it passes a list of mixed types to a library")
        return found
    if type(value) in (tuple, slice):
        return with_parts(value, map(sample, parts_of(value)))
    if _is_changing_integer(value):
        return type_of(value)(next(integers))
    return type_of(value)(0.5) if isinstance(value, Computed | Reduced) else hint(value)


def _sample_array(c: Capture, array: Array) -> Any:
    """It has the array's form. Floats differ from each other, so that no matrix is singular."""
    shape, strides = fixed(c, (array.shape, array.strides))
    given, itemsize = array.memory.given, array.dtype.itemsize
    reaches = [
        (extent - 1) * stride for extent, stride in zip(shape, strides, strict=True) if extent
    ]
    before = -sum(reach for reach in reaches if reach < 0)
    count = (sum(map(abs, reaches)) + itemsize) // itemsize + 1
    values = (
        1 + np.sin(np.arange(count, dtype=float) ** 1.5) / 2
        if array.dtype.kind in "fc"
        else np.zeros(count)
    )
    sample = np.ndarray(shape, array.dtype, values.astype(array.dtype), before, strides)
    if given and array.is_owner is True:
        sample[...] = given.value
    return sample


def _description(value: Any, values: bool = True) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides
    if type(value) in (tuple, list):
        return type(value), *(_description(item, values) for item in value)
    return (
        (repr(value) if type(value).__module__ in _PRINTABLE else id(value))
        if values
        else type(value)
    )
