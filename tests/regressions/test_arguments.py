"""Arguments whose meaning in NumPy is easy to miss, and the line that a warning names."""

import warnings

import numpy as np
import pytest

import fusejit
from tests.recording.oracle import assert_acts_like_numpy, assert_raises_like_numpy

SMALL = np.array([[-100, 100, 3], [120, -120, 7]], np.int8)
SINGLE = np.array([[0.15, 2.675, -1.3], [1e8, 1, -1e8]], np.float32)


def given(*arrays):
    return lambda rng: tuple(array.copy() for array in arrays)


@pytest.mark.parametrize("function", [np.ptp, np.mean, np.nanmean, np.var, np.std])
def test_a_statistic_is_computed_in_the_dtype_of_out(function):
    def reduced(a, out):
        return function(a, 1, out=out)

    a = SMALL if function is np.ptp else SINGLE
    if function in (np.var, np.std):
        # NumPy rounds the deviations in the data's own dtype, which these survive.
        a = np.array([[1, 2, 6, 3], [4096, -4096, 1, -1]], np.float32)
    assert_acts_like_numpy(reduced, given(a, np.zeros(2)), ulps=4)
    assert_acts_like_numpy(reduced, given(a, np.zeros(2, a.dtype)), ulps=4)
    assert_acts_like_numpy(reduced, given(a.astype(float), np.zeros(2, np.float32)), ulps=4)


@pytest.mark.parametrize(
    ("function", "a", "dtype"),
    [
        (lambda a, out: np.argmax(a, 1, out), SINGLE, np.int32),
        (lambda a, out: np.mean(a, 1, out=out), SMALL, np.int64),
        (lambda a, out: np.mean(a * 600, 1, out=out), np.abs(SMALL) * 1.0, np.float16),
        (lambda a, out: np.nanmax(a, 1, out), SINGLE, np.float64),
        (lambda a, out: np.take(a, [0, 1], out=out), SINGLE, np.int16),
        (lambda a, out: np.round(a[:, 0], 0, out), SINGLE, np.float64),
        (lambda a, out: np.round(a[:, 0], 1, out), SMALL, np.int32),
        (lambda a, out: np.round(a[:, 1], -1, out), SMALL, np.float32),
    ],
)
def test_an_out_of_another_dtype_fuses(function, a, dtype):
    with np.errstate(all="ignore"):
        assert_acts_like_numpy(function, given(a, np.zeros(2, dtype)))


def test_rounding_is_done_in_the_dtype_of_out():
    def rounded(a, out):
        return np.round(a, 2, out)

    assert_acts_like_numpy(rounded, given(SINGLE, np.zeros((2, 3))))


@pytest.mark.parametrize(
    "function",
    [
        lambda a, out: np.round(a[:, 0], 0, out),
        lambda a, out: np.take(a, [0, 1], out=out),
        lambda a, out: np.std(a, 1, out=out),
    ],
)
def test_an_integer_out_is_refused_for_floats(function):
    assert_raises_like_numpy(function, given(SINGLE, np.zeros(2, int)), strict=False)


@pytest.mark.parametrize("other", [np.float64, np.uint64])
def test_the_items_of_a_list_go_straight_to_the_dtype(other):
    def stacked(large, small):
        target = np.zeros((2, 3), np.int64)
        target[:] = [large, small]
        scalars = np.array([[large[1], small[1]], [2**53 + 1, 0.5]], np.int64)
        return np.array([large, small], np.int64), scalars, target

    assert_acts_like_numpy(stacked, given(np.arange(3) + 2**53, np.ones(3, other)))


def test_a_number_in_a_list_of_arrays_must_fit_the_dtype():
    assert_raises_like_numpy(lambda a: np.array([a[0], [1, 2, 300]], np.int8), given(SMALL))


def test_an_order_may_be_in_lower_case():
    def ordered(a):
        return np.array([a[0], a[1]], order="f"), np.abs(a.T, order="k"), np.abs(a.T, order="a")

    assert_acts_like_numpy(ordered, given(SINGLE))


def test_an_extremum_of_a_selection_needs_initial_with_where():
    assert_raises_like_numpy(
        lambda a: a[a > 0].max(where=a[a > 0] > 1), given(SINGLE), strict=False
    )


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda a: a[:0].mean(), "Mean of empty slice"),
        (lambda a: np.average(a[:, :0], 1), "Mean of empty slice"),
        (lambda a: np.var(a[:0]), "Degrees of freedom"),
        (lambda a: (a * 1j).astype(float), "discards the imaginary part"),
    ],
)
def test_a_warning_names_the_users_line(function, message):
    with warnings.catch_warnings(record=True, action="always") as warned:
        fusejit.fuse(function, backend="checker", strict=True)(SINGLE)
    (warning,) = warned
    assert message in str(warning.message)
    assert (warning.filename, warning.lineno) == (__file__, function.__code__.co_firstlineno)


@pytest.mark.parametrize(
    "function",
    [
        lambda a: np.sum(a[:0], initial=None),
        lambda a: a.prod(1, initial=None, where=a > 0),
        lambda a: np.add.reduce(a[:, :0], 1, initial=None),
        lambda a: a[a > 1e9].sum(initial=None),
    ],
)
def test_an_initial_of_none_takes_away_the_identity(function):
    assert_raises_like_numpy(function, given(SINGLE), strict=False)


def test_an_initial_of_none_fuses_where_it_is_not_needed():
    assert_acts_like_numpy(lambda a: a.sum(1, initial=None), given(SMALL))


def test_a_range_into_an_out_that_its_ends_overflow():
    a, out = np.array([[249, 131, 66, 2]], np.uint8), np.zeros(1, np.int8)
    assert_acts_like_numpy(lambda a, out: np.ptp(a, 1, out), given(a, out), strict=False)
