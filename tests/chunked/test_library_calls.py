"""What runs outside kernels in a call on Dask arrays gives NumPy's answer, or an error."""

import numpy as np
import pytest

import fusejit
from fusejit.interop.chunked.memory import MOST_LOCAL_ELEMENTS
from tests.chunked.helpers import check, da, dask, nothing_computed, random

LARGE = MOST_LOCAL_ELEMENTS + 7

ON_NUMPY_ALONE = {
    "percentile": lambda u, w: u * np.percentile(w * 3, [10]),
    "median": lambda u, w: u / np.median(w * 3),
    "selection": lambda u, w: u + np.sort((w * 3)[w > 1])[:8],
    "made here": lambda u, w: u + np.sort(np.arange(LARGE)[::-1] % 1000 * 2.0)[-8:],
    "table": lambda u, w: (w * 3)[u.astype(np.uint16)],
}


@pytest.mark.parametrize("name", ON_NUMPY_ALONE)
def test_a_large_array_from_numpy_alone_stays_numpys(name):
    check(ON_NUMPY_ALONE[name], [random(8), random(LARGE)], [4, None], "cpu", strict=False)


def test_a_library_calls_result_is_written_to_a_large_numpy_argument():
    def function(u, w):
        doubled = u * 2
        w[...] = np.cumsum(w * 3)
        return doubled

    check(function, [random(8), random(LARGE)], [4, None], "cpu", strict=False)


def test_a_large_array_made_like_a_dask_array_stays_lazy():
    def function(u):
        zeros = np.zeros_like(u * 2)
        return zeros, np.cumsum(u)

    check(function, [random(LARGE)], [LARGE // 2], "cpu", rtol=1e-9, strict=False)


def test_a_small_array_made_like_a_dask_array_can_be_scattered_into():
    def function(u):
        marks = np.zeros_like(u)
        marks[np.arange(20) % 7] = 1
        return marks + u

    check(function, [random(8)], [4], strict=False)


PRODUCTS = {
    "operator": lambda a, b: a @ b,
    "reflected": lambda a, b: b @ a,
    "method": lambda a, b: a.dot(b),
    "tensordot": lambda a, b: np.tensordot(a, b, 1),
    "einsum": lambda a, b: np.einsum("ij,jk", a, b),
}


@pytest.mark.parametrize("dtype", ["bool", "int8", "uint16"])
@pytest.mark.parametrize("name", PRODUCTS)
def test_matrix_products_wrap_as_numpys_do(name, dtype):
    a = (np.arange(36).reshape(6, 6) * 37 % 100).astype(dtype)
    check(PRODUCTS[name], [a, a.T.copy()], [3, None], strict=False)


def test_indexing_that_dask_lacks_is_named():
    with pytest.raises(NotImplementedError, match="several axes"):
        fusejit.fuse(lambda u: u[(u != 1) * -1], backend="checker")(da.ones((8, 6), chunks=3))


def test_an_odd_reflection_within_the_array_fuses():
    check(lambda u: np.pad(u, 2, "reflect", reflect_type="odd"), [random(8)], [3])


DIFFERING = {
    "percentiles": lambda u: np.percentile(u, [10, 90]),
    "odd": lambda u: np.pad(u, 9, "reflect", reflect_type="odd"),
    "writes to a Dask array": lambda u: np.add.at(u, [0, 0], 1),
}


@pytest.mark.parametrize("cause", DIFFERING)
def test_what_dask_would_get_wrong_is_refused(cause):
    with pytest.raises(fusejit.FusejitError, match=cause):
        fusejit.fuse(DIFFERING[cause], backend="checker")(da.from_array(random(8), 4))


@pytest.mark.parametrize(
    ("change", "cause"),
    [(np.ma.masked_invalid, "masked"), (lambda block: block / 3, "dtype float64")],
)
def test_blocks_that_contradict_their_metadata(change, cause):
    lying = da.arange(8, chunks=4).map_blocks(change, meta=np.empty(0, np.int64))
    with pytest.raises(ValueError, match=cause):
        fusejit.fuse(lambda u: u * 2, backend="checker")(lying).compute()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: fusejit.shift(x, (2, -1), fill=7),
        lambda x: fusejit.shift(x, (0, 99)),
        lambda x: fusejit.shift(x, (1, 0), fill=np.arange(6)),
        lambda x: fusejit.gather(x, (3, 2), pad=1, strides=2, fill=7),
    ],
)
def test_shift_and_gather_are_lazy_without_the_decorator(function):
    with nothing_computed():
        lazy = function(da.from_array(random(9, 6), 4))
    np.testing.assert_array_equal(lazy.compute(), function(random(9, 6)), strict=True)


def halved_until_small(a):
    while a.max() > 3:
        a = (a / 2).persist()
    return a


@pytest.mark.parametrize(
    "function",
    [
        lambda a: (a + 1).compute() * 2,
        lambda a: np.multiply(*dask.compute(a + 1, a.max())),
        halved_until_small,
    ],
)
def test_dasks_habits_give_dasks_types(function):
    x = da.from_array(np.arange(8.0), 4)
    got, want = fusejit.fuse(function, backend="checker")(x), function(x)
    assert type(got) is type(want)
    np.testing.assert_array_equal(got, want)


def test_a_bad_index_gets_numpys_message():
    with pytest.raises(IndexError, match="index 99 is out of bounds for axis 1 with size 6"):
        fusejit.fuse(lambda u: u[:, 99])(da.ones((9, 6)))


def test_explain_puts_a_solvers_state_back():
    class Solver:
        @fusejit.fuse(backend="checker")
        def step(self):
            self.u[1:] += 1
            self.t += 1
            self.log.append(self.t)

    solver = Solver()
    solver.u, solver.t, solver.log = da.zeros(4), 0, []
    assert solver.step.explain().kernels
    assert (solver.t, solver.log, solver.u.sum().compute()) == (0, [], 0)
