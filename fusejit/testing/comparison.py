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
from fusejit.testing.cloning import clone
from fusejit.testing.contents import has_equality, leaves
from fusejit.testing.recording import evaluated
from fusejit.testing.tolerance import MARGIN, Noise

# Errors can cancel by chance in one run, but hardly in all of these.
_MOST_NOISY_RUNS = 32

_Nearness = Callable[[NDArray[Any], NDArray[np.bool_]], Any]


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
    operations that may round differently. Each element may then differ by what those operations'
    errors can do to it, and by `atol`. With no `options`, a fused `fn` is checked as it is.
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
    runs = _NoisyRuns(fused, args, atol)
    for path, wanted in expected.values.items():
        is_near = functools.partial(runs.is_near, path)
        if problem := _difference(wanted, actual.values[path], is_near):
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
    return _Outcome(dict([*leaves(result, "result"), *leaves(args, "args")]), error)


def _overlaps(outcome: _Outcome) -> set[str]:
    arrays = sorted(path for path, value in outcome.values.items() if type(value) is np.ndarray)
    return {
        f"{a} and {b}"
        for a, b in itertools.combinations(arrays, 2)
        if np.shares_memory(outcome.values[a], outcome.values[b])
    }


def _difference(expected: Any, actual: Any, is_near: _Nearness) -> str | None:
    if type(actual) is not type(expected):
        return f"is a {type(actual).__name__}, but NumPy's is a {type(expected).__name__}"
    if not isinstance(expected, np.ndarray | np.generic | float | complex):
        # A value that holds a NaN is unequal to its own copy, but prints alike.
        is_unequal = has_equality(expected) and np.any(actual != expected)
        differs = is_unequal and (isinstance(expected, type) or repr(actual) != repr(expected))
        return f"is {actual!r}, but NumPy's is {expected!r}" if differs else None
    expected, actual = np.asarray(expected), np.asarray(actual)
    for what in ("dtype", "shape"):
        if (own := getattr(actual, what)) != (theirs := getattr(expected, what)):
            return f"has {what} {own}, but NumPy's has {theirs}"
    if expected.tobytes() == actual.tobytes():
        return None
    if expected.dtype.kind not in "fc":
        wrong = np.asarray(expected != actual)
    else:
        a, b = _real_and_imag(expected), _real_and_imag(actual)
        wrong = ((a != b) | (np.signbit(a) != np.signbit(b))) & ~(np.isnan(a) & np.isnan(b))
        if wrong.any():
            wrong &= ~is_near(_distance(a, b), wrong)
        wrong = np.asarray(wrong.any(axis=0))
    if not wrong.any():
        return None
    first = tuple(np.argwhere(wrong)[0].tolist())
    return (
        f"differs in {wrong.sum()} of {wrong.size} elements. "
        f"At {first} it is {actual[first]!r}, but NumPy's is {expected[first]!r}"
    )


def _real_and_imag(values: Any) -> NDArray[Any]:
    """Along a new first axis, in at least double precision."""
    return np.array([np.real(values), np.imag(values)], np.result_type(np.real(values), np.float64))


def _distance(a: NDArray[Any], b: NDArray[Any]) -> NDArray[Any]:
    with np.errstate(all="ignore"):
        return np.asarray(np.abs(a - b))


class _NoisyRuns:
    """Runs of the function with errors added, made only as they are needed."""

    def __init__(self, fused: Fused[..., Any], args: tuple[Any, ...], atol: float) -> None:
        self._fused, self._args, self._atol = fused, args, atol
        self._noisy = functools.cache(self._run)

    def _run(self, number: int) -> tuple[Noise, dict[str, Any]]:
        noise = Noise(number, self._fused._options.fastmath)
        return noise, _run(evaluated(self._fused.__wrapped__, noise), self._args).values

    def is_near(self, path: str, distance: NDArray[Any], asked: NDArray[np.bool_]) -> Any:
        """Whether rounding can explain each `distance`. It stops once all those `asked` are."""
        noise, quiet = self._noisy(0)
        if not noise.has_rounded:
            return (distance == 0) & (not noise.keeps_signed_zeros)

        def movement(values: dict[str, Any]) -> Any:
            pair = [found.get(path) for found in (quiet, values)]
            if not all(_is_floats(value, distance.shape[1:]) for value in pair):
                return 0.0
            return np.nan_to_num(_distance(*map(_real_and_imag, pair)), posinf=0)

        near = distance <= self._atol
        # What moves with no error added, as a draw from a global generator does, excuses nothing.
        is_steady = movement(self._run(0)[1]) == 0
        for number in range(1, _MOST_NOISY_RUNS + 1):
            if near[asked].all():
                break
            near |= is_steady & (distance <= MARGIN * movement(self._noisy(number)[1]) + self._atol)
        return near


def _is_floats(value: Any, shape: tuple[int, ...]) -> bool:
    is_number = isinstance(value, np.ndarray | np.generic | float | complex)
    return is_number and np.shape(value) == shape and np.asarray(value).dtype.kind in "fc"
