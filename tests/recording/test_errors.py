"""A mistake raises NumPy's own error, from the user's line, after the writes before it."""

import traceback

import numpy as np
import pytest

import fusejit
from tests.recording.oracle import assert_raises_like_numpy
from tests.recording.phrases import parse, table

MISTAKES = table("""
    np.squeeze(a, 0)
    a.reshape(7, 2)
    np.broadcast_to(v, (3, 5))
    np.concatenate([a, v])
    i**-1
    u + 300
    -m
    m - m
    ~a
    a << 1
    a + (1, 2)
    a + v[:5]
    np.add(a, 1, out=i)
    np.add(a, 1, out=v)
    np.multiply(a, 2, out=t[0, 0, :1])
    a.sum(2)
    a.max(where=m)
    empty.max(0)
    empty.argmax()
    np.pad(empty, 1, 'edge')
    np.pad(a, -1)
    np.pad(a, 1.5)
    np.pad(i, 1, constant_values=np.nan)
    np.roll(a, 1, 2)
    shift(a, (1, 2, 3))
    gather(a, 9)
    gather(v, 2, strides=0)
    sliding_window_view(v, 9)
    np.insert(v, 7, 0)
    np.insert(a, 1, [1, 2], 0)
    np.insert(u, 1, 300)
    np.delete(v, 6)
    np.where(m, a)
    np.astype([v, v], 'f4')
    np.sum(a, 0, out=[v])
    a[9]
    a[1, 2, 3]
    a[::0]
    a[1.0]
    v[i * 3]
    a[[0, 1], [1, 2, 3]]
    a[v]
    a[m[:3]] = 0
    np.copyto(i, a)
    np.copyto(i, 1.5)
    np.copyto(u, 300)
    a[[0, 9]] = 1
    a[0, 0] = v
    a[0, 0] = v[:1]
    u[0] = 300
    u[0] = -1
    i[0] = np.nan
    a[0] = 1j
    i /= 2
    u += i
    np.broadcast_to(v, (2, 6))[0] = 1
    np.zeros(-1)
    np.zeros(2.0)
    np.array(a, copy=False, dtype='f4')
    np.array([[1, 2], [3]])
    len(s)
    list(s)
    a + 'x'
    np.array([a, v])
""")


@pytest.mark.parametrize("phrase", MISTAKES)
def test_the_error_is_numpys(phrase):
    assert_raises_like_numpy(*parse(f"b *= 2; {phrase}; b += 1"))


def test_the_traceback_has_the_users_line():
    def mismatched(a):
        return a[1:] + a

    with pytest.raises(ValueError, match="broadcast") as raised:
        fusejit.fuse(mismatched, backend="checker")(np.ones(3))
    assert "return a[1:] + a" in [frame.line for frame in traceback.extract_tb(raised.tb)]
    assert raised.value.__context__ is None


def test_an_index_error_can_be_caught_inside():
    @fusejit.fuse(backend="checker", strict=True)
    def look_up(table, x):
        try:
            return table[(x * 10).astype(int)]
        except IndexError:
            return -x

    np.testing.assert_array_equal(look_up(np.arange(5.0), np.array([0.1, 0.4])), [1, 4])
    np.testing.assert_array_equal(look_up(np.arange(5.0), np.array([0.1, 0.5])), [-0.1, -0.5])
