"""Finds the type and form of a library call's result, by making the call on sample arguments."""

from __future__ import annotations

import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from itertools import count as count_from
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
from fusejit.frontend.tape.forms import Form

_PRINTABLE = ("builtins", "numpy")
# A prime, so that the rows of a sample differ.
_PERIOD = 1021


def sample_result(
    c: Capture, function: Any, parts: tuple[Value, ...], count: int, repeatable: bool
) -> Any:
    """`parts` has `count` arguments, and then names and values.

    It refuses if the form of the result depends on integers that change in the region.
    """
    changes = any(_is_changing_integer(value) for value in inside(parts, c.values))
    results: list[Any] = []
    for first, step in ((0, 1), (1, 1), (2, 2))[: 3 if changes else 1]:
        described = _sample(c, parts, count_from(first, step), partial(_form_of, c))
        key = (function if repeatable else function.__name__, _description(described))
        if key not in c.trials:
            # An array from outside may not have been filled yet.
            attempts = (
                _trial(c, function, parts, count, count_from(first, step), uses_given)
                for uses_given in (True, False)
            )
            c.trials[key] = next(filter(None, attempts), ())
        results += c.trials[key]
    forms = {_description(result, values=False) for result in results}
    has_shape = any(np.ndim(result) for result in results if not isinstance(result, tuple))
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


def _trial(
    c: Capture,
    function: Any,
    parts: tuple[Value, ...],
    count: int,
    integers: Iterator[int],
    uses_given: bool,
) -> list[Any]:
    """The result, unless the call raises or gives a view of an argument."""
    made: list[Any] = []

    def make(array: Array) -> Any:
        made.append(_sample_array(c, array, uses_given))
        return made[-1]

    samples = _sample(c, parts, integers, make)
    c.sampled_elements += sum(array.size for array in made)
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        options = dict(zip(samples[count::2], samples[count + 1 :: 2], strict=True))
        found = function(*samples[:count], **options)
        leaves = found if isinstance(found, tuple) else (found,)
        c.sampled_elements += sum(leaf.size for leaf in leaves if isinstance(leaf, np.ndarray))
        if not any(np.may_share_memory(a, b) for a in leaves for b in made):
            return [found]
    return []


def _is_changing_integer(value: Value) -> bool:
    is_changing = is_number(value) and not is_fixable(value)
    return is_changing and dtype_of(type_of(value)).kind in "iu"


def _sample(c: Capture, value: Value, integers: Iterator[int], make: Callable[[Array], Any]) -> Any:
    sample = partial(_sample, c, integers=integers, make=make)
    if isinstance(value, Array):
        return make(value)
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


def _form_of(c: Capture, array: Array) -> Form:
    return Form(fixed(c, array.shape), fixed(c, array.strides), array.dtype)


def _sample_array(c: Capture, array: Array, uses_given: bool) -> Any:
    """It has the array's form. A square matrix of floats is positive definite."""
    form, given = _form_of(c, array), array.memory.given
    (low, high), is_inexact = form.span, array.dtype.kind in "fc"
    values = 1 + np.sin(np.arange(_PERIOD) ** 1.5) / 2 if is_inexact else np.zeros(_PERIOD)
    storage = np.resize(values.astype(array.dtype), (high - low) // array.dtype.itemsize + 2)
    sample = np.ndarray(form.shape, array.dtype, storage, -low, form.strides)
    if uses_given and given and array.is_owner is True:
        sample[...] = given.value
    elif is_inexact and sample.ndim > 1 and sample.shape[-1] == sample.shape[-2]:
        np.einsum("...ii->...i", sample)[...] = 2 * sample.shape[-1]
    return sample


def _description(value: Any, values: bool = True) -> Any:
    if isinstance(value, np.ndarray):
        return value.dtype, value.shape, value.strides
    if isinstance(value, Form):
        return value
    if isinstance(value, tuple | list):
        return type(value), *(_description(item, values) for item in value)
    return (
        (repr(value) if type(value).__module__ in _PRINTABLE else id(value))
        if values
        else type(value)
    )
