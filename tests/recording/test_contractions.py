"""Sums of products fuse, with NumPy's dtypes, layouts and errors."""

import pytest

from tests.recording.oracle import assert_acts_like_numpy, assert_raises_like_numpy
from tests.recording.phrases import parse, table

PRODUCTS = table("""
    v @ v
    np.dot(v * 2, a[0])
    v.dot(i[1])
    np.inner(z[0], z[1])
    np.matmul(h[0], h[1])
    np.vdot(z, z + 1)
    np.vdot(f, a)
    u[0] @ u[1]
    m[0] @ m[1]
    empty[:, 0] @ empty[:, 1]
    [1, 2, 3, 4, 5, 6] @ v
    np.dot(s, a)
""")

MISTAKES = table("""
    v @ v[:1]
    v @ s
    np.vdot(a, v)
""")


@pytest.mark.parametrize("phrase", PRODUCTS)
def test_products(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)


@pytest.mark.parametrize("phrase", MISTAKES)
def test_mistakes(phrase):
    assert_raises_like_numpy(*parse(phrase))
