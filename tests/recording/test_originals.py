"""Work that gets no kernels is done by the library's own call, and not by its recorded ops."""

import warnings
from unittest import mock

import numpy as np
import pytest
from scipy import ndimage, special

import fusejit
from fusejit.driver.policy import Policy
from fusejit.frontend.tape.originals import Original
from tests.recording.oracle import assert_same, leaves

TABLE = np.linspace(0, 1, 50) ** 2


@pytest.fixture
def made(monkeypatch):
    """Whether each original that was tried has run. Nothing is worth compiling."""
    monkeypatch.setattr(Policy, "_is_worth_it_now", lambda *_: False)
    outcomes, run = [], Original.run
    monkeypatch.setattr(Original, "run", lambda self: outcomes.append(run(self)) or outcomes[-1])
    return outcomes


def assert_has_numpys_bits(function, *shapes):
    want_args, got_args = (
        [np.random.default_rng(0).random(shape) for shape in shapes] for _ in range(2)
    )
    want, got = function(*want_args), fusejit.fuse(function)(*got_args)
    for pair in zip(leaves([got, got_args]), leaves([want, want_args]), strict=True):
        assert_same(*pair, ulps=0)


@pytest.mark.parametrize(
    "function",
    [
        lambda x: ndimage.uniform_filter(x * 2, 21),
        lambda x: ndimage.maximum_filter(x.T, 5) + 1,
        lambda x: special.erf(x - 0.5),
        lambda x: special.gammaln(x.astype(np.float32)),
        lambda x: np.interp(x, TABLE, TABLE[::-1]),
        lambda x: np.histogram(x, 10, (0, 1), weights=x),
        lambda x: np.convolve(x.ravel(), [0.1, 0.7, 0.3], "same"),
        lambda x: np.linalg.norm(x) * x,
    ],
)
def test_the_call_is_made_once_and_has_the_librarys_bits(made, function):
    assert_has_numpys_bits(function, (120, 100))
    assert made == [True]


def test_the_call_sees_its_arguments_as_they_were(made):
    def smooth(x, weights):
        before = ndimage.correlate(x, weights)
        x += 1
        weights[:] = 0
        return before

    assert_has_numpys_bits(smooth, (120, 100), (3, 3))
    assert made == [True]


def test_a_result_that_is_changed_later_keeps_the_change(made):
    def clipped(x):
        smooth = ndimage.uniform_filter(x, 9)
        row = smooth[0]
        row[:] = 0
        return smooth, row

    assert_has_numpys_bits(clipped, (120, 100))
    assert made == [True]


def test_a_call_with_an_output_is_not_made_again(made):
    def in_place(x):
        ndimage.gaussian_filter(x, 1.0, output=x)

    assert_has_numpys_bits(in_place, (120, 100))
    assert not made


def test_the_users_callback_runs_once(made):
    def table(x):
        return x + np.fromfunction(callback, x.shape)

    callback = mock.Mock(side_effect=np.add)
    fusejit.fuse(table)(np.ones((120, 100)))
    assert callback.call_count == 1


def test_a_call_that_raises_leaves_the_work_to_its_ops(made):
    x = np.full((120, 100), np.nan)
    with warnings.catch_warnings(action="error"):
        assert np.isnan(fusejit.fuse(lambda x: np.nanmean(x, 1))(x)).all()
    assert made == [False]
