"""Sums of products fuse, with NumPy's dtypes, layouts and errors."""

import numpy as np
import pytest

import fusejit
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
    np.vdot(a.T, a)
    u[0] @ u[1]
    m[0] @ m[1]
    empty[:, 0] @ empty[:, 1]
    empty.T @ empty
    [1, 2, 3, 4, 5, 6] @ v
    np.dot(s, a)
    a @ v, v @ a.T, f @ b.T
    p @ p.swapaxes(1, 2)
    t[:, None] @ p.mT
    m @ m.T, u @ u.T
    np.matmul(a, np.eye(6), out=b)
    np.matmul(a[:, :5], a, out=a)
    np.dot(t, a)
    np.inner(a, f)
    np.vecdot(z, v)
    np.tensordot(a, f)
    np.tensordot(t, p, ([0, 2], [0, 2]))
    np.tensordot(v, k, 0)
    np.einsum('ij,ij->i', a, swapped)
    np.einsum('ij,kj', f, a)
    np.einsum('ij,ij->ij', f, f)
    np.einsum('ijk,ijk->ik', p, p)
    np.einsum('...k,...k', t, p[0])
    np.einsum('i...,...->...i', t, p[0, :1])
    np.einsum('ij,j,ik->k', a, v, backward)
    np.einsum('ij,j,ik->k', a, v, b, optimize=True)
    np.einsum('ii', a[:, :5]), np.einsum('ij->', i), np.einsum('ij->j', u)
    np.einsum('Ba,a', a, v, dtype=complex)
    np.einsum(a, [0, 1], v, [1]), np.einsum(t, [..., 1], [...])
    np.einsum('ij,j', a, v, out=b[:, 0])
    np.einsum(',i', 2, v)
    w = np.einsum('ii->i', a[:, :5]); w += 1; a * 2
    np.einsum('ijk->kij', t)
""")

MISTAKES = table("""
    v @ v[:1]
    v @ s
    a @ a
    np.vdot(a, v)
    np.tensordot(a, b, 1)
    np.einsum('ij,jk', a, a)
    np.einsum('ii', a)
    np.einsum('ij->k', a)
""")


@pytest.mark.parametrize("phrase", PRODUCTS)
def test_products(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)


@pytest.mark.parametrize("phrase", MISTAKES)
def test_mistakes(phrase):
    assert_raises_like_numpy(*parse(phrase))


def test_a_dense_product_is_left_to_blas():
    (call,) = fusejit.fuse(lambda a: a @ a).explain(np.ones((64, 64))).library_calls
    assert "BLAS" in call.reason


def test_a_kernel_matrix_is_never_stored():
    def smoothed(x, y):
        return np.exp(-((x[:, None] - x) ** 2)) @ y

    plan = fusejit.fuse(smoothed, backend="cpu", strict=True).explain(np.ones(300), np.ones(300))
    assert len(plan.kernels) == 1
