"""The oracle accepts what rounding can do to an element, and refuses anything more."""

import itertools

import numpy as np
import pytest

from fusejit.testing import assert_matches_numpy

RNG = np.random.default_rng(0)
LARGE = 300 + RNG.random((6, 40), np.float32)
# Rows that range from 1 down to 1e-20, so that no one tolerance fits them all.
FADING = (RNG.random((6, 40)) + 1) * 1e-4 ** np.arange(6)[:, None]


def softmax(x):
    e = np.exp(x - x.max())
    return e / e.sum()


def blurred(x, last_tap=0.25):
    y = np.tanh(x)
    return 0.25 * y[:, :-2] + 0.5 * y[:, 1:-1] + last_tap * y[:, 2:]


def last_row(change):
    def wrong(x):
        y = blurred(x)
        y[-1] = change(y, x)
        return y

    return wrong


def except_on_call(number, usual, other):
    """The oracle's call 0 is NumPy's and call 1 is fused. Later ones measure the tolerance."""
    calls = itertools.count()
    return lambda x: (other if next(calls) == number else usual)(x)


FAULTS = {
    "zeros": (softmax, lambda x: softmax(x) * 0, LARGE),
    "a tenth of a percent": (softmax, lambda x: softmax(x) * np.float32(1.001), LARGE),
    "a dropped tap": (blurred, last_row(lambda y, x: blurred(x, 0)[-1]), FADING),
    "a shifted row": (blurred, last_row(lambda y, x: np.roll(y[-1], 1)), FADING),
    "a swapped sign": (blurred, last_row(lambda y, x: -y[-1]), FADING),
    "a dropped term": (lambda x: x.sum(1), lambda x: x[:, 1:].sum(1), LARGE),
    "an ulp in a running total": (np.cumsum, lambda x: np.nextafter(np.cumsum(x), 0), FADING),
    "a NaN": (blurred, last_row(lambda y, x: np.nan), FADING),
    "an infinity": (blurred, last_row(lambda y, x: np.inf), FADING),
    "single precision": (np.exp, lambda x: np.exp(x.astype(np.float32)).astype(float), FADING),
    "a variance that cancels": (np.var, lambda x: (x * x).mean() - x.mean() ** 2, LARGE),
    "an ulp beside a rounded value": (
        lambda x: (np.exp(x), x + 1),
        lambda x: (np.exp(x), np.nextafter(x + 1, 9)),
        FADING,
    ),
    "an ulp in a sum of whole numbers": (
        lambda x: np.floor(x).sum(1),
        lambda x: np.nextafter(np.floor(x).sum(1), 0),
        LARGE[:, :9].astype(float),
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_refused(fault):
    right, wrong, x = FAULTS[fault]
    assert_matches_numpy(right, x, backend="checker")
    with pytest.raises(AssertionError, match="differs"):
        assert_matches_numpy(except_on_call(1, right, wrong), x, backend="checker")


def test_zeros_are_refused_however_large_the_inputs_are():
    faces = except_on_call(0, lambda x: softmax(x) * 0, softmax)
    with pytest.raises(AssertionError, match="differs in 1024 of 1024"):
        assert_matches_numpy(faces, np.resize(LARGE, 1024), backend="checker")


def test_state_that_drifts_between_runs_excuses_nothing():
    draws = np.random.default_rng(0)
    with pytest.raises(AssertionError, match="differs"):
        assert_matches_numpy(lambda x: np.exp(x) + draws.random(), FADING, backend="checker")


def off_by_three_ulps(values):
    signs = np.random.default_rng(1).choice((-1, 1), values.shape).astype(values.dtype)
    return values + 3 * signs * np.spacing(values)


@pytest.mark.parametrize(
    "after",
    [
        lambda y: y,
        lambda y: y - 1,
        lambda y: np.diff(y) / 1e-6,
        lambda y: (y * 1e6).astype(np.float16),
        lambda y: (y - y.mean()).sum(0),
    ],
)
def test_errors_may_grow_as_the_later_operations_make_them(after):
    x = np.linspace(-1e-3, 1e-3, 90, dtype=np.float32).reshape(3, 30)
    faces = except_on_call(
        0, lambda x: after(np.exp(x)), lambda x: after(off_by_three_ulps(np.exp(x)))
    )
    assert_matches_numpy(faces, x, backend="checker")


ROUNDED = {
    "softmax": softmax,
    "statistics": lambda x: (x.var(), x.std(0), x.mean(1), (x - x.mean()).sum(), (x / 300).prod()),
    "finite difference": lambda x: np.diff(np.sin(x / 300)) * 1e4,
    "complex": lambda x: np.exp(1j * x) * (x + 2j) / (1 - x * 1j),
    "products": lambda x: (np.einsum("ij,kj->ik", x - 300.5, x), x[0] @ x[1], np.cumsum(np.sin(x))),
    "underflow": lambda x: np.exp((299 - x) * 55),
}


def test_real_kernels_are_accepted(backend):
    def everything(x):
        return [function(x) for function in ROUNDED.values()]

    assert_matches_numpy(everything, LARGE, backend=backend, strict=True)


def test_fastmath_may_round_any_arithmetic():
    def cancels(x):
        return (x[1:] * 0.3 + 0.1) - x[:-1] / 3.3 + x[1:] * 1e-3

    assert_matches_numpy(cancels, LARGE, backend="cpu", fastmath=True, strict=True)
