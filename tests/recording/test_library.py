"""What has no kernel runs in NumPy or its library, sees current values, and is reported."""

import numpy as np
import pytest

import fusejit
from tests.recording.oracle import assert_acts_like_numpy, normal
from tests.recording.phrases import parse, table

NUMPY = table("""
    a @ b.T
    np.linalg.det(a[:, :5])
    a.dot(v)
    np.einsum('ij,ij->i', a, b)
    np.sort(a * 2)
    a.sort()
    np.cumsum(a, 0)
    a.cumsum()
    np.median(a)
    np.linalg.svd(a)[1]
    np.linalg.eigh(a @ a.T).eigenvalues
    np.nonzero(m)
    np.where(m)
    a[m]
    a[m] * 2
    a[m] + b[~m][:1]
    a[m][0]
    np.concatenate(collections.UserList([a * 2, b]))
    np.interp(v, list(range(-50, 50)), [0.5 * x for x in range(100)])
    rows = a[a[:, 0] > 0]; first = rows[:, 0]; rows.sort(); first += 1; rows, first
    picked = z[m]; part = picked.imag; picked *= 2; part
    len(a[m])
    a[m] = np.arange(m.sum())
    np.unique(i)
    np.histogram(a)
    np.interp(v, [0, 1], [2, 3])
    np.add.at(v, k, 1)
    np.add.accumulate(a)
    np.bincount(u.ravel())
    a.tolist()
    str(a)
    a.tobytes()
    bytes(u)
    pickle.loads(pickle.dumps(a * 2))
    pickle.loads(pickle.dumps(a.sum()))
    json.dumps([a.max()])
    hashlib.md5(a).hexdigest()
    a.astype(str)
    a.astype(object) * 2
    a.astype(np.longdouble) + 1
    np.ma.masked_less(a, 0).sum()
    (a * np.ma.array(b, mask=m)).filled(0)
    a.view(np.matrix) * b.T
    a == None
    a == 'x'
    np.vectorize(lambda x: x + 1)(a)
    np.apply_along_axis(lambda r: r.sum() * v[0], 0, a)
    np.pad(a, 1, 'mean')
    np.pad(a, 1, 'reflect', reflect_type='odd')
    i ** abs(i)
    np.repeat(v, [1, 2, 0, 1, 1, 1])
    a[np.nonzero(m[1:, 1:])] = 0
    rows, columns = np.where(m); rows += 0; columns -= 1; a[rows, columns] = 1; rows
    rows, columns = np.where(m[:, :5]); a[columns, rows] = 1
    w = np.where(v > 0)[0]; len(w), w[-1], w * 2
    np.nonzero(empty)
    np.transpose(np.nonzero(m))
    a[True]
    t[t[:, 0, 0] > 0, [1]]
    list(a.flat)
    [float(x) for x in np.nditer(a * 2)]
    list(np.ndenumerate(v))
    np.einsum('ii->i', a[:, :5])
    w = np.einsum('ii->i', a[:, :5]); w += 1; a * 2
    w = a.flat; a += 1; q = w[0]; r = a * 2; w[1] = 5; q, r, a + 0
    a @= np.eye(6) * 2
    np.matmul(a, np.eye(6), out=b)
    np.convolve(v, [1, 2])
    np.linalg.norm(a, 2)
    records[0, 0]['x']
    records.copy()
    records[0] = records[1]
    np.zeros(2, [('a', 'f8')])
    a.byteswap()
    w = a * 1; w.resize(3, 10); w
    np.put(a, [0], 1)
    np.place(a, m, [1, 2])
    memoryview(a).nbytes
    np.testing.assert_allclose(a, a * 1)
    np.random.default_rng(0).normal(size=6) + v
    np.random.default_rng(0).shuffle(v)
    np.random.RandomState(0).rand(6) * a
    np.array(['a'])
    np.piecewise(v, [v < 0], [lambda x: -x, 0])
    np.insert(v, [1, 3], 0)
    np.delete(a, slice(2), 0)
    np.resize(a, 7)
    np.digitize(a, [0, 1])
    np.from_dlpack(a * 2)
    np.ones(3, like=a)
    a.data.shape
    np.array(a[m])
    np.array([x for x in a.ravel()] * 2)
    w = np.array([3, 1, 2]); w.sort(); w
    w = np.zeros(3); np.add.at(w, [0, 0], 1); w
    w = np.eye(3); np.einsum('ii->i', w)[:] = 2; w
    w = np.zeros(3); w.flat[1] = 2; w
    w = np.zeros(3); np.put(w, [1], 2); w
    w = np.zeros((3, 3)); np.fill_diagonal(w, 2); w
    w = np.zeros(3); w.resize(3, 1); w
""")

SCIPY = table("""
    scipy.ndimage.gaussian_filter(a * 2, 1)
    scipy.ndimage.laplace(a, output=b)
    scipy.special.erf(a)
    scipy.special.j0(a.sum())
    scipy.signal.convolve2d(a, b, 'same')
    scipy.linalg.solve(a @ a.T, b)
    scipy.sparse.eye(6).tocsr() @ (v * 2)
    scipy.sparse.csr_matrix(a * 2).dot(v)
    (v * 2) @ scipy.sparse.eye(6).tocsr()
    scipy.sparse.linalg.splu(scipy.sparse.eye(6).tocsc()).solve(v * 2)
    scipy.sparse.linalg.factorized(scipy.sparse.eye(6).tocsc())(v * 2)
    scipy.fft.dctn(a + 1)
    scipy.interpolate.CubicSpline(np.arange(6), v * 2)(v + 1)
    scipy.interpolate.RegularGridInterpolator((np.arange(5), np.arange(6)), a * 2)(abs(a[:, :2]))
    scipy.spatial.cKDTree(a * 2).query(b + 1)
    scipy.linalg.blas.daxpy(v, v * 2)
    scipy.linalg.lu_solve(scipy.linalg.lu_factor(a[:, :5]), b)
    scipy.sparse.diags([v, v[1:]], [0, 1]).toarray()
    scipy.interpolate.interp1d(np.arange(6), v)(abs(v))
    scipy.sparse.csr_array(a) @ b.T
""")


@pytest.mark.parametrize("phrase", NUMPY)
def test_numpy(phrase):
    assert_acts_like_numpy(*parse(phrase), strict=False, ulps=16)


@pytest.mark.parametrize("phrase", SCIPY)
def test_scipy(phrase):
    scipy = pytest.importorskip("scipy")
    assert_acts_like_numpy(*parse(phrase, scipy=scipy), strict=False, ulps=16)


def sorted_in_between(a):
    return np.sort(a * 2) + 1


def test_explain_gives_the_line_and_the_reason():
    plan = fusejit.fuse(sorted_in_between, backend="checker").explain(np.ones(4))
    (call,) = plan.library_calls
    assert (call.name, call.reason) == ("numpy.sort", "there is no kernel for it")
    assert call.line.number == sorted_in_between.__code__.co_firstlineno + 1
    assert len(plan.kernels) == 2


def test_strict_names_the_line():
    line = sorted_in_between.__code__.co_firstlineno + 1
    with pytest.raises(fusejit.NotFusible, match=f"numpy.sort .test_library.py:{line}"):
        fusejit.fuse(sorted_in_between, backend="checker", strict=True)(np.ones(4))


@pytest.mark.parametrize(
    "array",
    [
        np.ma.masked_less([1.0, -1.0], 0),
        np.array([1, 2], np.longdouble),
        np.array([1, 2], object),
        np.array([1, 2], "timedelta64[s]"),
    ],
    ids=["masked", "longdouble", "object", "timedelta"],
)
def test_other_kinds_of_array_keep_their_own_behaviour(array):
    def scale(a, b):
        return a * (b + 1)

    b = np.array([2, 3])
    got, want = fusejit.fuse(scale, backend="checker")(array, b), scale(array, b)
    assert (type(got), got.dtype, got.tolist()) == (type(want), want.dtype, want.tolist())
    with pytest.raises(fusejit.NotFusible, match="kernels do not take"):
        fusejit.fuse(scale, backend="checker", strict=True)(array, b)


def test_a_plain_array_that_changes_before_the_flush():
    def reuse(a):
        import numpy  # An import in the body is read too.

        scratch, total = numpy.zeros(4), a * 0
        for step in range(6):
            scratch[:] = step
            total = total + a * scratch
        scratch += total
        return total, scratch[1:] * 2

    assert_acts_like_numpy(reuse, normal(4))


def test_a_view_that_a_library_keeps():
    def through_a_mask(a):
        masked = np.ma.masked_array(a)
        before = a * 2
        masked[0] = 7.0
        a += 1
        return before, masked.sum(), a + 0

    assert_acts_like_numpy(through_a_mask, normal(4), strict=False)


def test_a_subclass_on_the_same_memory():
    def both(a, matrix):
        a += 1
        matrix *= 2
        return a * 3

    def make_args(rng):
        a = rng.random((2, 2))
        return a, a.view(np.matrix)

    assert_acts_like_numpy(both, make_args, strict=False)


def test_an_array_that_a_library_object_holds_too():
    sparse = pytest.importorskip("scipy.sparse")
    matrix = sparse.eye(3, format="csr")

    @fusejit.fuse(backend="checker")
    def rescale(values, matrix):
        values *= 2
        return matrix.sum()

    assert rescale(matrix.data, matrix) == 6


def test_a_callback_from_a_library():
    integrate = pytest.importorskip("scipy.integrate")

    def decay(y, rates):
        rates *= 0.5
        return integrate.solve_ivp(lambda t, y: -np.abs(rates) * y, (0, 1), y * 2).y[:, -1] + y

    assert_acts_like_numpy(decay, normal(3, 3), strict=False)


def test_a_numba_function():
    import numba

    @numba.njit
    def clear_first(a):
        a[0] = 0.0
        return np.sum(a)

    assert_acts_like_numpy(lambda a: clear_first(a) + a, normal(3), strict=False)


def test_printing(capsys):
    def report(a):
        a += 1
        print(a, f"{a.max():.1f}")

    fusejit.fuse(report, backend="checker")(np.arange(3.0))
    assert capsys.readouterr().out == "[1. 2. 3.] 3.0\n"


def test_plotting(tmp_path):
    figures = pytest.importorskip("matplotlib.figure")

    def draw(a):
        figure = figures.Figure()
        axes = figure.subplots()
        (line,) = axes.plot(a[0] * 2)
        axes.contourf(a + 1)
        image = axes.imshow(np.abs(a))
        figure.savefig(tmp_path / "picture.png", dpi=20)
        return np.array(line.get_ydata()), np.array(image.get_array())

    assert_acts_like_numpy(draw, normal((4, 5)), strict=False, calls=1)


def test_random_numbers_are_fresh_each_call():
    rng = np.random.default_rng(0)
    noisy = fusejit.fuse(lambda a: a + rng.normal(size=3), backend="checker")
    got = [noisy(np.zeros(3)) for _ in range(3)]
    np.testing.assert_array_equal(got, np.random.default_rng(0).normal(size=(3, 3)))
