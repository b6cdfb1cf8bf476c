import array
import collections
import dataclasses
import datetime
import decimal
import itertools
import types

import numpy as np
import pytest

import fusejit
from fusejit.testing import assert_matches_numpy
from fusejit.testing.cloning import clone

X = np.linspace(1, 2, 12, dtype=np.float32)


def two_faced(plain, fused):
    """A function that is `plain` on its first call, which is NumPy's, and `fused` afterwards."""
    faces = itertools.chain([plain], itertools.repeat(fused))
    return lambda x: next(faces)(x)


def write(x, value):
    x[3] = value


DIFFERENCES = {
    "differs in 12 of 12": (lambda x: x + 0, lambda x: np.nextafter(x, 9)),
    r"At \(0,\) it is np.float32\(-0.0\)": (lambda x: x * 0, lambda x: x * -0.0),
    "differs in 1 of 1": (lambda x: x.sum(), lambda x: x[1:].sum()),
    "has dtype float64": (lambda x: x + 0, lambda x: x.astype(float)),
    r"has shape \(1, 12\)": (lambda x: x + 0, lambda x: x[None] + 0),
    "is a ndarray": (lambda x: x.max(), lambda x: x.max(keepdims=True)),
    r"args\[0\] differs in 1": (lambda x: write(x, 1), lambda x: write(x, 2)),
    r"gives result\[1\]": (lambda x: [x + 1], lambda x: [x + 1, x]),
    "share memory": (lambda x: x[1:], lambda x: x[1:].copy()),
    "only NumPy raises IndexError": (lambda x: x[99], lambda x: x[0]),
}


@pytest.mark.parametrize("message", DIFFERENCES)
def test_a_difference_is_named(message):
    with pytest.raises(AssertionError, match=message):
        assert_matches_numpy(two_faced(*DIFFERENCES[message]), X, backend="checker")


def test_rounded_operations_may_differ_in_their_last_bits(backend):
    x = np.random.default_rng(0).normal(size=(3, 500)).astype(np.float32)
    assert_matches_numpy(lambda x: (np.exp(x), x.sum(0), x.sum()), x, backend=backend, strict=True)


def test_errors_and_the_writes_before_them_must_agree():
    def fails_late(x):
        x += 1
        return x + x[:5]

    x = X.copy()
    assert_matches_numpy(fails_late, x, backend="checker")
    assert np.array_equal(x, X)


def test_fusejits_own_errors_pass_through():
    with pytest.raises(fusejit.ScheduleError, match="no stage 'y'"):
        assert_matches_numpy(lambda x: x + 1, X, backend="checker", schedule=lambda s: s["y"])


def test_a_method_runs_on_copies_of_its_object():
    class Field:
        def __init__(self):
            self.u = X.copy()

        @fusejit.fuse(backend="checker", strict=True)
        def step(self):
            self.u[1:] += self.u[:-1]

    field, before = Field(), fusejit.stats().launches
    assert_matches_numpy(field.step)
    assert fusejit.stats().launches > before
    assert np.array_equal(field.u, X)


def test_copies_keep_strides_alignment_and_overlap():
    base = np.arange(40, dtype=np.float32)
    original = types.SimpleNamespace(views=[base[1::2], base[:0:-1]])
    twins = clone(original).views
    for twin, view in zip(twins, original.views, strict=True):
        assert np.array_equal(twin, view)
        assert (twin.strides, twin.ctypes.data % 16) == (view.strides, view.ctypes.data % 16)
        assert not np.shares_memory(twin, base)
    assert np.shares_memory(*twins)


@dataclasses.dataclass(slots=True)
class Slotted:
    u: np.ndarray


@pytest.mark.parametrize(
    "wrap",
    [
        Slotted,
        lambda x: collections.deque([x]),
        lambda x: np.ma.array(X, mask=x > 2.5),
        lambda x: pytest.importorskip("xarray").DataArray(x),
    ],
)
def test_arrays_are_found_inside_other_objects(wrap):
    assert_matches_numpy(lambda x: wrap(x + 1), X, backend="checker")
    with pytest.raises(AssertionError, match="differs"):
        faces = two_faced(lambda x: wrap(x + 1), lambda x: wrap(x + 2))
        assert_matches_numpy(faces, X, backend="checker")


@pytest.mark.parametrize(
    "wrap",
    [
        slice,
        range,
        bytearray,
        ValueError,
        decimal.Decimal,
        datetime.timedelta,
        lambda n: np.dtype(f"U{n}"),
        lambda n: array.array("d", [n, np.nan]),
        lambda n: {"a": X * n}.values(),
        lambda n: {(0, n), float("nan")},
        lambda n: {object() for _ in range(n)},
    ],
)
def test_values_of_builtin_types_are_compared(wrap):
    assert_matches_numpy(lambda x: wrap(1), X, backend="checker")
    with pytest.raises(AssertionError):
        assert_matches_numpy(two_faced(lambda x: wrap(1), lambda x: wrap(2)), X, backend="checker")


def test_objects_without_a_value_need_only_have_one_type():
    assert_matches_numpy(lambda x: (object(), (n for n in "ab"), [].append), X, backend="checker")


def test_a_forgotten_argument_is_no_agreement():
    with pytest.raises(TypeError, match="missing"):
        assert_matches_numpy(lambda x, y: x + y, X)


def test_a_sum_that_cancels_is_judged_by_its_integer_terms():
    pixels = np.random.default_rng(0).integers(0, 200, 100, np.uint8)
    assert_matches_numpy(lambda x: (x - x.mean()).sum(), pixels, backend="checker")


def test_atol_widens_only_what_may_be_rounded():
    rounded = [lambda x: np.sin(x), lambda x: np.sin(x) + 1e-3]
    assert_matches_numpy(two_faced(*rounded), X, backend="checker", atol=2e-3)
    exact = two_faced(lambda x: x + 0, lambda x: x + 1e-3)
    with pytest.raises(AssertionError, match="differs"):
        assert_matches_numpy(exact, X, backend="checker", atol=2e-3)


def test_the_masked_constant_is_a_result_like_any_other():
    masked = np.ma.array([1.0, 2.0], mask=[False, True])
    assert_matches_numpy(lambda m: m[1], masked, backend="checker")
    with pytest.raises(AssertionError):
        assert_matches_numpy(two_faced(lambda m: m[1], lambda m: m[0]), masked, backend="checker")


def test_copies_keep_the_gaps_of_a_strided_argument():
    def filled(x):
        return np.lib.stride_tricks.as_strided(x, (5,), (8,)) * 2

    assert_matches_numpy(filled, np.arange(6.0)[::2], backend="checker")
