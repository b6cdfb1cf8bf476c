"""Ufuncs, operators and the functions that are made of them."""

import pytest

from tests.recording.oracle import assert_acts_like_numpy
from tests.recording.phrases import parse, table

UFUNCS = table("""
    a**2
    a**0.5
    a**-1
    2**a
    m**2
    i**3
    u**u
    2 ** np.arange(4)
    t**2.0
    z**2
    a[0, 0] ** 2
    divmod(a, 2)
    divmod(7, i)
    np.modf(a)
    np.frexp(a)
    np.ldexp(a, i)
    u < 300
    u > -1
    u == 1000
    i << 2
    abs(z)
    +a
    a + [1, 2, 3, 4, 5, 6]
    a + True
    t * np.float64(2)
    t * s
    t + 1j
    u * 1.5
    np.add(i, 1, dtype='f4')
    np.add(f, 1, order='C')
    np.add(a, 1, out=i, casting='unsafe')
    np.add(v, 1, out=a)
    np.sqrt(a, out=np.zeros_like(a), where=a > 0)
    np.divide(1, i, out=b, where=i != 0)
    np.modf(a, out=(a, b))
    np.add(a, a.T[:5, :5].sum(), a)
    np.sqrt(a, where=a > 0)[a > 0].sum()
    np.float64(2) * a
    np.float32(a.sum())
    np.float32(a)
    np.uint8(abs(a) * 9)
    np.clip(a, -1, 1)
    a.clip(0)
    a.clip(max=0)
    np.clip(u, -5, 300)
    np.clip(u, 10, 100)
    np.clip(a, b, 1, out=a)
    np.clip(i, 0.5, 2)
    np.clip(a, a_min=0, a_max=None)
    np.clip(a, min=0)
    np.clip(1.0, a, b)
    np.where(m, 1, 0)
    np.where(m, t[0, 0, 0], 2.0)
    np.where(a, u, 3)
    np.where(m, 1.0, z)
    np.where(True, a, b)
    np.where(s > 0, 1, 2)
    np.where(m, True, False)
    np.select([a > 1, a > 0], [a, 2], -1)
    np.select([m, ~m], [1, 2])
    np.select([m], [u])
""")

COMPOSITES = table("""
    np.nan_to_num(holes)
    np.nan_to_num(1 / i, nan=1, posinf=9)
    np.nan_to_num(z)
    np.nan_to_num(holes, copy=False)
    np.nan_to_num(i)
    np.nan_to_num(holes.sum())
    np.angle(z)
    np.angle(a, deg=True)
    np.sinc(a)
    np.isposinf(1 / i)
    np.isreal(z)
    np.allclose(a, a)
    np.isclose(a, b, atol=1)
    np.isclose(i, 1)
    np.isclose(holes, holes, equal_nan=True)
    np.array_equal(a, b)
    np.take_along_axis(a, a.argmax(1)[:, None], 1)
    np.triu(a)
    np.tril(a, -1)
    np.fft.fftshift(a)
    np.round(a)
    np.round(a, 2)
    a.round(-1)
    np.round(t, 3)
    np.round(i * 7, -1)
    np.round(z, 1)
    np.round(i)
    np.round(h, 1)
    np.around(a.sum(), 2)
    round(a.sum(), 2)
    round(a[0, 0])
    np.fix(a)
    np.fix(i)
    z.real
    z.imag * 2
    a.imag
    a.real
    z.conj()
    a.conj()
    z.sum().real
    z.real = 1; z.imag *= 2
    w = z * 2; w.imag[1:] = a[1:]; w
    z.view('f8') * 2
    a.view('i8') & 1
    (a * 2).view('u1') + 1
    a.view('c16') + 1
    a.view()
    np.diff(a)
    np.diff(m, axis=0)
    np.diff(v, prepend=0)
    np.diff(a, 2, 0, append=a[:1])
    np.gradient(v)
    np.gradient(a, axis=1, edge_order=2)
    np.gradient(i)
    np.gradient(v, np.arange(6.0) ** 2)
    np.gradient(t, 0.1)
    np.trapezoid(a, dx=0.1)
    np.trapezoid(v, v * 2)
    np.average(a)
    np.average(a, axis=1, weights=np.arange(1, 7))
    np.cross(p.T, p.T[::-1])
    np.outer(v, v)
    np.add.outer(v, k)
    np.subtract.outer(a, v)
    np.polyval([1, 2, 3], a)
    np.polyval(v, a)
""")


@pytest.mark.parametrize("phrase", UFUNCS)
def test_ufuncs(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)


@pytest.mark.parametrize("phrase", COMPOSITES)
def test_composites(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)
