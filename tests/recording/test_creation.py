"""Arrays made inside the function, and what Python may ask of any array."""

import pytest

from tests.recording.oracle import assert_acts_like_numpy
from tests.recording.phrases import parse, table

CREATION = table("""
    np.zeros((2, 3), order='F')
    np.ones(3, int)
    np.zeros(())
    np.zeros((2, 0))
    np.zeros(shape=[2, 2], dtype=a.dtype)
    w = np.ndarray((2, 2), dtype='f4'); w[:] = 1; w
    np.arange(5)
    np.arange(1, 2, 0.25)
    np.arange(5000)
    np.arange(0.1, 900, 0.1)
    np.arange(9000, 0, -2, dtype='f4')
    np.arange(3, 9000, dtype='i4')
    np.linspace(0, 1, 5)
    np.linspace(-1, 3, 5000)
    np.linspace(0, 1, 5000, False, dtype='f4')
    np.linspace(0, 1, 5000, retstep=True)
    np.linspace(a.min(), a.max(), 7)
    np.linspace(0, 1, 5, True, True)
    np.meshgrid(v, v[:3])
    np.meshgrid(v, k, indexing='ij', sparse=True)
    np.meshgrid(np.arange(3), range(2))
    np.indices((2, 3))
    np.indices((2, 3), sparse=True)
    np.mgrid[0:3, 0:1:4j]
    np.mgrid[:3]
    np.ogrid[:3, 1:4]
    np.fromfunction(lambda x, y: x + y * 2, (3, 4))
    np.eye(3)
    np.fft.fftfreq(6) * v
    np.array([[1, 2], [3, 4]])
    np.array(2.0)
    np.array([1, 2], dtype=np.float32, ndmin=2)
    np.asarray(a)
    np.asarray(a, 'f4')
    np.asarray(f, order='C')
    np.ascontiguousarray(f)
    np.asfortranarray(f)
    np.hanning(6) * v
    np.prod(a.shape)
    np.array(a.shape) // 2
    np.zeros(np.array(a.shape) + 2)
    np.array([])
    np.array(range(3))
    np.logspace(0, 1, 3)
    np.zeros_like([1, 2])
    np.zeros_like(a.sum())
    np.empty_like(a, shape=(0,))
""")

QUESTIONS = table("""
    float(a.sum())
    int(i[0, 0])
    bool(a.max() > 0)
    a.max().item()
    a.item(3)
    a.item(1, 2)
    f'{a.max():.3f}'
    str(i.sum())
    repr(a[0, 0])
    math.sqrt(abs(a[0, 0]))
    [0, 1, 2, 3, 4][k[0]]
    list(range(k[0]))
    {i[0, 0]: 1}[i[0, 0]]
    k[0] * [1]
    [x * 2 for x in a]
    3 in i
    copy.copy(f)
    copy.deepcopy([a, a])
    np.arange(3).tolist()
    functools.reduce(np.add, [a, b, f])
    a[1:].base is a
    np.finfo(t.dtype).eps * t
    a.dtype.type(2) * a
    np.dot(a, 2)
    math.floor(a[0, 0])
    a.sum().is_integer()
    np.astype(a, 'f4')
    type(a) == np.ndarray
    np.empty(0).size
""")


@pytest.mark.parametrize("phrase", CREATION)
def test_creation(phrase):
    assert_acts_like_numpy(*parse(phrase))


@pytest.mark.parametrize("phrase", QUESTIONS)
def test_questions(phrase):
    assert_acts_like_numpy(*parse(phrase), ulps=16)
