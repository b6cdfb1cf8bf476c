"""All that a call did, in a form that can leave its process and be compared with NumPy's."""

import contextlib
import io
import math
import re
import time
from typing import Any, NamedTuple

from benchmarks.results import check, leaves

DECIMAL = re.compile(r"(\d+\.\d+(?:e[-+]\d+)?)")


class Outcome(NamedTuple):
    values: list  # the result, and the arguments as the call left them
    types: Any
    printed: str


def observe(function, arguments: tuple) -> tuple[float, Outcome]:
    """A call's seconds and its outcome."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        start = time.perf_counter()
        result = function(*arguments)
        seconds = time.perf_counter() - start
    return seconds, Outcome(list(leaves((result, arguments))), _types(result), printed.getvalue())


def check_outcome(actual: Outcome, expected: Outcome, same_types: bool = True) -> None:
    if len(actual.values) != len(expected.values):
        raise AssertionError(f"{len(actual.values)} values should be {len(expected.values)}")
    check(actual.values, expected.values)
    if same_types and actual.types != expected.types:
        raise AssertionError(f"the types {actual.types} should be {expected.types}")
    if not _read_alike(actual.printed, expected.printed):
        raise AssertionError("the printed text differs from NumPy's")


def _types(value: Any) -> Any:
    name = f"{type(value).__module__}.{type(value).__qualname__}"
    return (name, *map(_types, value)) if isinstance(value, tuple | list) else name


def _read_alike(actual: str, expected: str) -> bool:
    """The same text, but for far digits of decimals, which a reassociated sum may change."""
    got, want = DECIMAL.split(actual), DECIMAL.split(expected)
    return got[::2] == want[::2] and all(
        math.isclose(float(a), float(b), rel_tol=1e-6)
        for a, b in zip(got[1::2], want[1::2], strict=True)
    )
