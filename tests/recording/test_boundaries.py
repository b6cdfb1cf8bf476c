"""Pads, rolls, shifts and windows."""

import pytest

from tests.recording.oracle import assert_acts_like_numpy
from tests.recording.phrases import parse, table

PADS = table("""
    np.pad(f, 1)
    np.pad(a, ((0, 1), (2, 0)), constant_values=7)
    np.pad(a, 1, constant_values=(1, 2))
    np.pad(a, 2, constant_values=((1, 2), (3, 4)))
    np.pad(v, 20, 'reflect')
    np.pad(v, (20, 3), 'symmetric')
    np.pad(v, 20, 'wrap')
    np.pad(v, (5, 5), 'reflect')
    np.pad(v, 6, 'symmetric')
    np.pad(v, (0, 9), 'reflect')
    np.pad(a[:1], 2, 'reflect')
    np.pad(a[:1], 2, 'symmetric')
    np.pad(empty, 1)
    np.pad(u, 1, constant_values=a.max())
    np.pad(m, 1, constant_values=True)
    np.pad(swapped, 1, 'edge')
    np.pad(s, 1)
    np.pad(p, 1, 'wrap')
    np.pad(i, 1, constant_values=1.7)
""")

WINDOWS = table("""
    np.roll(f, 1, 0)
    np.roll(p, (1, 2), (0, 2))
    np.roll(a, 7)
    np.roll(f, 7)
    np.roll(a, 1, (0, 1))
    np.roll(a, (1, 2), 0)
    np.roll(a, k[:2], (0, 1))
    np.roll(a, k[2], 1)
    np.roll(a, 0, 0)
    np.roll(empty, 1, 0)
    np.roll(a, 1, -1)
    np.roll(s, 1)
    shift(a, (1, -2))
    shift(f, (9, 0), 3)
    shift(a, 1, fill=np.nan)
    shift(s, ())
    shift(empty, (1, 1))
    gather(a, (3, 3), 1)
    gather(a, (2, 3), ((0, 1), (2, 2)), (2, 3), fill=-1).sum((2, 3))
    sliding_window_view(a, 3, 1)
    sliding_window_view(a * 2, (2, 2)).mean((2, 3))
    as_strided(v, (4, 3), (8, 8)).sum(1)
""")


@pytest.mark.parametrize("phrase", PADS)
def test_pads(phrase):
    assert_acts_like_numpy(*parse(phrase))


@pytest.mark.parametrize("phrase", WINDOWS)
def test_windows(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)
