"""Running totals, histograms, scatters, lookups and convolutions fuse, and act as NumPy's do."""

import numpy as np
import pytest

import fusejit
from tests.recording.oracle import assert_acts_like_numpy, assert_raises_like_numpy
from tests.recording.phrases import parse, table

EXACT = table("""
    np.cumsum(v * 2) + 1
    a.cumsum(), np.cumsum(f, 0), np.cumprod(p, -1)
    u.cumsum(1), m.cumsum(0), h.cumsum(1), z.cumsum(0)
    np.cumsum(a, 1, np.float32), np.cumsum(s), np.cumsum(empty, 0), np.cumsum(a[:1], 0)
    np.cumsum(a[::-1], 0)[::-1], np.cumsum(np.broadcast_to(v, (3, 6)), 0)
    np.cumsum(a, 0, out=a)
    np.maximum.accumulate(holes, 1), np.logical_or.accumulate(m), np.subtract.accumulate(i)
    [np.cumsum(row) for row in a]
    for _ in range(5): v[:] = np.cumsum(v)[::-1]
    np.bincount(u.ravel() % 7), np.bincount(i[0] + 5, minlength=12), np.bincount(m[0])
    np.histogram(a), np.histogram(t, 4, (-1, 1)), np.histogram(i, 5, (-5, 5))
    np.histogram(holes, [-1, 0, 0.5, 1]), np.histogram(u, 3, density=True)
    np.add.at(i, (i[0] % 5, i[1]), 2)
    np.subtract.at(u, k, u[:4])
    np.maximum.at(v, i, holes)
    np.minimum.at(i, (slice(None), k), i[:, :4])
    v[i] = a
    v[i] = 0.5
    a[i[0] % 5, i[1]] = v
    a[i % 5] = v
    a[:, i] = b[0]
    v[i[0, :5]] += a[:, 0]
    i[0, i] = a * 3
    np.searchsorted([-1, 0, 0, 1], holes), np.searchsorted(np.arange(-20, 20), i, 'right')
    np.searchsorted(np.linspace(-2, 2, 37), f), np.searchsorted(np.arange(3), s)
    np.searchsorted(np.arange(-9, 9) ** 3 // 99, i), np.searchsorted(np.arange(40) // 8, i, 'right')
    np.searchsorted(np.arange(20), holes * 99), np.searchsorted([-np.inf, *range(20)], holes * 9)
    np.digitize(a, [0, 1]), np.digitize(i, [3, 0, -2], True)
    np.interp(holes, [-1, 0, 1], v[:3]), np.interp(i, [-3, 0, 0, 3], [1, 2, 3, 4], -1, 7)
    np.interp(f, np.linspace(-2, 2, 30), b.ravel()), np.interp(s, [0, 5], v[:2])
    np.interp(i, [-2, 0, 2, 4], np.array([np.inf, np.inf, 1, -np.inf]))
    np.choose(i % 3, [a, 1, v]), np.choose(i, t[:, 0, :1], mode='wrap')
    np.choose(i, [u, 2], mode='clip'), np.choose(m, [f, f])
    np.convolve(i[0], [1, 2]), np.convolve([1, 2, 3, 4], u[0], 'same')
    np.correlate(i[0], k, 'same')
    np.block([[a, f], [v, v]]), np.block([v, 1]), np.block([[[v]], [[v]]])
    np.ediff1d(a), np.ediff1d(i, 9, [7, 8])
    np.pad(a, (1, 2), 'reflect', reflect_type='odd'), np.pad(f, 5, 'symmetric', reflect_type='odd')
    a[m].argmax(), np.argmin(i[m]), (m | True)[m].argmin(), (a - np.inf)[m].argmax()
""")

REORDERED = table("""
    np.bincount(i.ravel() % 4, a.ravel() * 2, 4) + np.bincount(i.ravel() % 3, b.ravel(), 4)
    np.histogram(a, 3, (-1, 1), weights=b)
    np.add.at(v, i, a)
    np.add.at(a, k, v)
    np.multiply.at(z, k, 2)
    np.convolve(v, a[0, :3]), np.correlate(z[0], z[1, :2], 'full'), np.convolve(v, t[0, 0], 'valid')
""")

MISTAKES = table("""
    np.cumsum(a, 2)
    np.bincount(i[0] - 9)
    np.bincount(v)
    np.bincount(u[0], v[:2])
    np.histogram(a, 0)
    np.histogram(holes)
    np.histogram(a, [1, 0])
    v[i * 9] = a
    v[i] = a[:2]
    np.add.at(v, i * 9, 1)
    np.digitize(a, [0, 2, 1])
    np.interp(a, [0, 1], v)
    np.choose(i, [a, b])
    np.convolve(a, v)
    np.block([[a], v])
    np.block([a, (a,)])
    np.ediff1d(i, 0.5)
    a[a > 99].argmax()
""")


@pytest.mark.parametrize("phrase", EXACT)
def test_bit_for_bit(phrase):
    assert_acts_like_numpy(*parse(phrase))


@pytest.mark.parametrize("phrase", REORDERED)
def test_sums_in_another_order(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)


@pytest.mark.parametrize("phrase", MISTAKES)
def test_mistakes(phrase):
    assert_raises_like_numpy(*parse(phrase))


@pytest.mark.parametrize("dtype", ["f4", "c16"])
@pytest.mark.parametrize("ufunc", [np.add, np.subtract, np.multiply])
@pytest.mark.parametrize("repeats", [1, 9000])
def test_ufunc_at_keeps_the_signs_of_zeros(ufunc, dtype, repeats, backend):
    def update(x):
        ufunc.at(x, index, values)
        return x

    repeats = repeats if backend == "cpu" else 1
    index = np.tile([0, 1, 2, 2, 3], repeats)
    values = np.tile(np.array([-0.0, 0.0, 1, -1, -0.0], dtype), repeats)
    x = np.array([-0.0, -0.0, -0.0, 0.0, -0.0, 0.0, np.inf], dtype)
    got = fusejit.fuse(update, backend=backend, strict=True)(x.copy())
    compared = slice(4 if ufunc is np.multiply else 0, None)
    assert got[compared].tobytes() == update(x)[compared].tobytes()


def deposit(x):
    cell = np.floor(x).astype(int) % 64
    charge = np.bincount(cell, x, 64) + np.bincount((cell + 1) % 64, 1 - x, 64)
    return np.cumsum(charge), np.bincount(cell, minlength=64)


def test_histograms_across_tasks_on_the_cpu():
    assert_acts_like_numpy(deposit, lambda rng: (rng.integers(0, 999, 40_000) / 4,), "cpu")


def test_a_cpu_histogram_has_no_test_of_bins():
    plan = fusejit.fuse(deposit, backend="cpu", strict=True).explain(np.ones(40_000))
    assert not any(" if " in kernel.source for kernel in plan.kernels)
