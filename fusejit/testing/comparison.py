"""`assert_matches_numpy`: runs a function plain and fused, and compares all that each leaves."""

import functools
import inspect
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from types import FunctionType, MethodType
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.driver.decorator import Fused, FusedMethod, fuse
from fusejit.errors import FusejitError
from fusejit.testing.cloning import clone, leaves
from fusejit.testing.recording import record_segments
from fusejit.testing.tolerance import Tolerance, tolerance_of


@dataclass(frozen=True)
class _Outcome:
    """`values` are those in the result and the arguments, by their paths."""

    values: dict[str, Any]
    error: Exception | None


def assert_matches_numpy(
    fn: Callable[..., Any], *args: Any, atol: float = 0.0, **options: Any
) -> None:
    """Check that `fuse(fn, **options)` returns, writes and raises what `fn` does.

    Each runs on its own copy of `args`. Values must agree bit for bit, unless the function has
    operations that may round differently. Those may also differ by `atol`. With no `options`, a
    fused `fn` is checked as it is.
    """
    __tracebackhide__ = True
    method: Any = fn
    if isinstance(method, MethodType | FusedMethod):
        # As an argument, the method's object is copied for each run.
        fn, args = method.__func__, (method.__self__, *args)
    fused = fn if isinstance(fn, Fused) and not options else fuse(fn, **options)
    expected, actual = _run(fused.__wrapped__, args), _run(fused, args)
    if isinstance(expected.error, TypeError) and isinstance(fused.__wrapped__, FunctionType):
        # A forgotten argument would make both raise alike, and nothing would be checked.
        inspect.signature(fused.__wrapped__, follow_wrapped=False).bind(*args)
    if type(actual.error) is not type(expected.error):
        raise actual.error or AssertionError(f"only NumPy raises {expected.error!r}")
    if unmatched := sorted(expected.values.keys() ^ actual.values.keys()):
        raise AssertionError(f"only one of NumPy and fusejit gives {unmatched[0]}")

    @functools.cache
    def tolerance() -> Tolerance:
        if expected.error:
            return Tolerance()
        segments = record_segments(fused.__wrapped__, clone(args))
        return tolerance_of(segments, fused._options.fastmath)

    for path, wanted in expected.values.items():
        if problem := _difference(wanted, actual.values[path], tolerance, atol, args):
            raise AssertionError(f"{path} {problem}")
    if unmatched := sorted(_overlaps(expected) ^ _overlaps(actual)):
        raise AssertionError(f"only one of NumPy and fusejit lets {unmatched[0]} share memory")


def _run(fn: Callable[..., Any], args: tuple[Any, ...]) -> _Outcome:
    args, result, error = clone(args), None, None
    try:
        with np.errstate(all="ignore"):
            result = fn(*args)
    except FusejitError:
        raise
    except Exception as raised:
        error = raised
    return _Outcome(dict([*leaves(result, "result", set()), *leaves(args, "args", set())]), error)


def _overlaps(outcome: _Outcome) -> set[str]:
    arrays = sorted(path for path, value in outcome.values.items() if type(value) is np.ndarray)
    return {
        f"{a} and {b}"
        for a, b in itertools.combinations(arrays, 2)
        if np.shares_memory(outcome.values[a], outcome.values[b])
    }


def _difference(
    expected: Any,
    actual: Any,
    tolerance: Callable[[], Tolerance],
    atol: float,
    args: tuple[Any, ...],
) -> str | None:
    if type(actual) is not type(expected):
        return f"is a {type(actual).__name__}, but NumPy's is a {type(expected).__name__}"
    if not isinstance(expected, np.ndarray | np.generic | float | complex):
        # Copies of other objects may differ only in their identity.
        differs = isinstance(expected, int | str | bytes | type) and actual != expected
        return f"is {actual!r}, but NumPy's is {expected!r}" if differs else None
    expected, actual = np.asarray(expected), np.asarray(actual)
    for what in ("dtype", "shape"):
        if (own := getattr(actual, what)) != (theirs := getattr(expected, what)):
            return f"has {what} {own}, but NumPy's has {theirs}"
    if expected.tobytes() == actual.tobytes():
        return None
    if expected.dtype.kind not in "fc":
        wrong = np.asarray(expected != actual)
    elif (wrong := _wrong_floats(expected, actual, Tolerance(), 0, 0)).any():
        # A sum may cancel, and then its errors are of the size of its terms.
        inputs = (leaf for _, leaf in leaves(args, "", set()) if isinstance(leaf, np.ndarray))
        lists = (np.array(arg) for arg in args if type(arg) is list and _are_numbers(arg))
        scale = max(map(_largest, (expected, *inputs, *lists)))
        wrong = _wrong_floats(expected, actual, tolerance(), scale, atol)
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"differs in {wrong.sum()} of {wrong.size} elements. "
        f"At {first} it is {actual[first]!r}, but NumPy's is {expected[first]!r}"
    )


def _are_numbers(items: list[Any]) -> bool:
    return all(isinstance(item, int | float | complex) for item in items)


def _largest(array: NDArray[Any]) -> float:
    if array.dtype.kind not in "iufc":
        return 0.0
    return float(np.abs(array[np.isfinite(array)] * 1.0).max(initial=0))


def _wrong_floats(
    expected: NDArray[Any], actual: NDArray[Any], tolerance: Tolerance, scale: float, atol: float
) -> NDArray[np.bool_]:
    # The result itself may be rounded to a narrower type than the operations were.
    allowed = tolerance.relative and (tolerance.relative + float(np.finfo(expected.dtype).eps))
    wrong = np.zeros(expected.shape, bool)
    for part in (np.real, np.imag):
        a, b = part(expected).astype(np.float64), part(actual).astype(np.float64)
        same = (a == b) & ((np.signbit(a) == np.signbit(b)) | (not tolerance.signed_zeros))
        with np.errstate(invalid="ignore"):
            near = np.abs(a - b) < (allowed and allowed * scale + atol)
        wrong |= ~(same | near | (np.isnan(a) & np.isnan(b)))
    return wrong
