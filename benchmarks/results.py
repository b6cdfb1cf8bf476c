"""Comparing what two functions computed, and counting its bytes."""

from collections.abc import Iterator
from typing import Any

import numpy as np


def leaves(value: Any) -> Iterator[np.ndarray]:
    """Every array and number in nested tuples, lists, dicts and plain objects."""
    if isinstance(value, dict):
        yield from leaves(list(value.items()))
    elif isinstance(value, tuple | list):
        for item in value:
            yield from leaves(item)
    elif hasattr(value, "__array__") or np.isscalar(value):
        yield np.asarray(value)
    elif value is not None:
        yield from leaves(list(vars(value).values()))


def total_bytes(value: Any) -> int:
    return sum(leaf.nbytes for leaf in leaves(value))


def new_bytes(result: Any, arguments: Any) -> int:
    """The size of the results that are not arguments, or views of them."""
    given = list(leaves(arguments))
    return sum(
        leaf.nbytes
        for leaf in leaves(result)
        if not any(np.may_share_memory(leaf, argument) for argument in given)
    )


def with_effects(function):
    """`function`, returning its arguments too, so that a check covers what it wrote to them."""
    return lambda *arguments: (function(*arguments), arguments)


def check(actual: Any, expected: Any) -> None:
    """Require equal shapes, dtypes and integers, and floats that agree to half their digits.

    That admits every peer's reassociation and fused multiply-adds.
    """
    for got, want in zip(leaves(actual), leaves(expected), strict=True):
        if (got.shape, got.dtype) != (want.shape, want.dtype):
            raise AssertionError(f"{got.dtype} {got.shape} should be {want.dtype} {want.shape}")
        if np.array_equal(got, want):
            continue
        if not np.issubdtype(want.dtype, np.inexact):
            raise AssertionError(f"{np.count_nonzero(got != want)} elements differ from NumPy's")
        is_same = (got == want) | (np.isnan(got) & np.isnan(want))
        error = np.abs(got[~is_same] - want[~is_same]).max(initial=0)
        scale = np.abs(want[np.isfinite(want)]).max(initial=0)
        if not error <= np.sqrt(np.finfo(want.dtype).eps) * scale:
            raise AssertionError(f"the result is {error:.3g} from NumPy's")
