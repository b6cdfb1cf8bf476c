"""Fused functions on Dask arrays give NumPy's results, however the arrays are chunked."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fusejit
from benchmarks.programs import CORE, FURTHER
from tests.chunked.helpers import check, da, random

UNEVEN = ((4, 1, 0, 6, 2), (5, 6))


def laplacian(padded):
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:]


@pytest.mark.parametrize("name", CORE)
def test_workloads(name):
    arrays = CORE[name].inputs("toy")
    chunks = [
        tuple(-(-n // 2) if n > 20 else n for n in a.shape) if a.ndim > 1 else None for a in arrays
    ]
    check(CORE[name].function, arrays, chunks, "cpu", rtol=2e-5)


@pytest.mark.slow
@pytest.mark.parametrize("name", FURTHER)
def test_further_workloads(name):
    arrays = FURTHER[name].inputs("toy")
    chunks = [tuple(-(-n // 3) if n > 8 else n for n in a.shape) for a in arrays]
    check(FURTHER[name].function, arrays, chunks, "cpu", rtol=1e-4)


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
def test_pads_apply_at_true_edges_only(mode):
    def twice(x):
        return laplacian(np.pad(laplacian(np.pad(x, 1, mode)), 1, mode))

    result = check(twice, [random(13, 11)], [((4, 1, 8), (5, 6))])
    assert result.chunks == ((4, 1, 8), (5, 6))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("width", [(3, 2), (25, 14)])
def test_pads_wider_than_chunks(mode, width):
    check(lambda x: np.pad(x, width, mode), [random(11)], [2])


ONE_ARRAY = {
    "roll": lambda x: np.roll(x, (1, -2), (0, 1)) - x,
    "far roll": lambda x: np.roll(x, 6, 0),
    "flat roll": lambda x: np.roll(x, 3),
    "shift": lambda x: fusejit.shift(x, (2, -1), fill=7) * x,
    "gather": lambda x: fusejit.gather(x, 3, pad=1, strides=2).max(axis=(2, 3)),
    "windows": lambda x: sliding_window_view(x, 5, axis=0).min(axis=-1),
    "crop": lambda x: x[5:9, 3:] - x[:4, :-3],
    "steps": lambda x: x[::-3, 1::2] * 2,
    "view": lambda x: x[::-1, 2:].T,
    "element": lambda x: x[7, 3],
    "empty": lambda x: x[:0] + 1,
    "first column": lambda x: x - x[:, :1],
    "own transpose": lambda x: x[:11] + x[:11].T,
    "diagonal": lambda x: np.diagonal(x) + 1,
    "pool": lambda x: x[:12, :10].reshape(6, 2, 5, 2).max(axis=(1, 3)),
    "flatten": lambda x: x.reshape(-1) + 1,
    "reshape": lambda x: (x + 1).reshape(11, 13),
    "repeat": lambda x: np.repeat(x, 2, axis=0),
    "tile": lambda x: np.tile(x, (2, 1)),
    "concatenate": lambda x: np.concatenate([x, -x[::-1], x[:1]]),
    "stack": lambda x: np.stack([x, 2 * x], axis=-1),
    "gradient": lambda x: tuple(np.gradient(x)),
    "several": lambda x: (x + 1, x > 5, x[1:] - x[:-1], x.max(), np.zeros_like(x)),
    "masked": lambda x: (x // 1)[x > 5].sum(),
    "complex": lambda x: (x + 1j * x[::-1]).imag,
}


@pytest.mark.parametrize("name", ONE_ARRAY)
def test_uneven_chunks(name):
    check(ONE_ARRAY[name], [random(13, 11)], [UNEVEN])


def test_chunks_smaller_than_the_halo():
    check(lambda x: np.roll(x, 5) + np.pad(x, 4, "edge")[8:], [random(17)], [1])


def test_positions_count_from_the_start_of_the_whole_array():
    check(lambda x: x + np.arange(6000), [random(6000)], [1000], "cpu")


def test_arguments_with_other_chunks_and_numpy_arguments():
    def mix(a, b, row, column, whole):
        return (a + b.T)[1:] * row + column[1:] - whole[:-1]

    arrays = [random(*shape, seed=1) for shape in [(9, 7), (7, 9), (7,), (9, 1), (9, 7)]]
    check(mix, arrays, [(4, 7), (3, 5), None, None, None])


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.float16, np.complex64, ">f4"])
def test_dtypes(dtype):
    check(lambda x: x[1:] + x[:-1], [random(9, dtype=dtype)], [4])


def test_lookups_within_a_chunk():
    def recolour(image, table):
        return (table * 2)[image[..., [2, 0, 1]]]

    check(recolour, [random(6, 5, 3, dtype=np.uint8), random(256)], [(2, 5, 3), None])


@pytest.mark.parametrize("axis", [None, 0, 1])
@pytest.mark.parametrize("name", ["sum", "max", "argmin", "std", "any"])
def test_reductions_across_chunks(name, axis):
    # Small integers tie often, and the first of equal minima must win.
    x = random(9, 8, dtype=np.int32) % 4
    check(lambda x: getattr(np, name)(x, axis=axis), [x], [(3, 4)], rtol=1e-12)


def test_reductions_feed_later_work():
    def standardise(x):
        d = x - x.mean(axis=0)
        return (d[1:] - d[:-1]) / np.abs(d).max()

    check(standardise, [random(13, 11)], [UNEVEN], rtol=1e-12)


def test_a_reduction_of_many_chunks_is_a_tree():
    result = check(lambda x: x.max(), [random(14, 10)], [(1, 1)])
    assert max(map(len, result.dask.get_all_dependencies().values())) <= 32


def boundaries(u):
    u[1:-1, 1:-1] = laplacian(u)
    u[0], u[-1] = u[-2], u[1]
    u[:, 0] = 0
    return u


def through_views(u):
    inner = u[1:-1]
    inner *= 2
    u[::-2, 1::3] -= 1
    u[u > 15] = 0
    return inner + u[2:]


def temporaries(x):
    out = np.empty(x.shape)
    out[:6], out[6:] = x[7:], -x[:7]
    np.fill_diagonal(out, 3)
    out.reshape(-1)[5:100:7] = 9
    return out


@pytest.mark.parametrize("function", [boundaries, through_views, temporaries])
def test_writes(function):
    check(function, [random(13, 11)], [UNEVEN])


def test_a_write_rebinds_the_argument_and_leaves_its_blocks_alone():
    original = random(6, 5)
    u = da.from_array(original, 3).persist()
    earlier = u.copy()
    assert fusejit.fuse(boundaries, backend="checker")(u) is u
    np.testing.assert_array_equal(u.compute(), boundaries(original.copy()))
    np.testing.assert_array_equal(earlier.compute(), original)


def periodic(u):
    for _ in range(13):
        u = 0.5 * (np.roll(u, 1) + np.roll(u, -1))
    return u


def leapfrog(u):
    before, probe = u.copy(), np.zeros(70)
    for step in range(70):
        before, u = u, u + 0.1 * (np.roll(u, 1) - before)
        u[3] += np.sin(0.3 * step)
        probe[step] = u[7]
    return u, probe


def driven(u):
    for step in range(101):
        u[1:-1] = 0.5 * (u[:-2] + u[2:])
        u[0] = 0.01 * step
    return u


def nested(u):
    for _ in range(5):
        u = u / u.max()
        for _ in range(6):
            u[1:] += 0.1 * u[:-1]
    return u


def snapshots(u):
    frames = []
    for _ in range(6):
        u = u + np.roll(u, 1)
        frames.append(u)
    return tuple(frames)


@pytest.mark.parametrize("function", [periodic, leapfrog, driven, nested, snapshots])
def test_time_loops(function):
    check(function, [random(20)], [7], "cpu")


def test_values_that_are_written_after_a_library_call():
    def revise(u):
        frames = list(snapshots(u))
        totals = [np.cumsum(frame) for frame in frames[:3]]
        for _ in range(8):
            total = np.cumsum(totals.pop())
            total += 1
            totals.insert(0, total)
        frames[1] += 1
        return frames[1], *totals

    check(revise, [random(6, dtype=np.int64)], [3], strict=False)


def test_a_chain_that_does_not_roll_is_cut():
    def chain(x):
        for k in range(190):
            x = x + 1 if k * k % 19 % 2 else x * 0.5
        return x

    check(chain, [random(4)], [2])


def test_state_on_an_object():
    class Rod:
        def __init__(self, u):
            self.u, self.weights = u, np.array([1.0, 3.0])

        def step(self):
            self.weights /= self.weights.sum()
            self.u = self.weights[0] * self.u + self.weights[1] * np.roll(self.u, 1)

    plain, lazy = Rod(random(9)), Rod(da.from_array(random(9), 4))
    for _ in range(2):
        plain.step()
        fusejit.fuse(Rod.step, backend="checker", strict=True)(lazy)
    assert (type(lazy.u), type(lazy.weights)) == (da.Array, np.ndarray)
    np.testing.assert_array_equal(lazy.weights, plain.weights)
    np.testing.assert_array_equal(lazy.u.compute(), plain.u)


def test_a_numpy_argument_is_written_beside_a_result_of_its_shape():
    def decay(x, weights):
        weights *= 0.5
        return x * weights

    check(decay, [random(9), random(9, seed=1)], [4, None])


def test_a_dask_array_that_is_only_within_reach_changes_nothing():
    data = {"used": random(5), "unused": da.ones(5)}
    result = fusejit.fuse(lambda d: d["used"] + 1, backend="checker", strict=True)(data)
    assert type(result) is np.ndarray
    np.testing.assert_array_equal(result, random(5) + 1)


def test_numpy_arguments_are_read_at_the_call():
    weights = np.ones(6)
    result = fusejit.fuse(lambda x, w: x * w, backend="checker")(da.ones(6, chunks=3), weights)
    weights[:] = 5
    np.testing.assert_array_equal(result.compute(), np.ones(6))


def test_a_branch_on_a_scalar_computes_it():
    def settle(u):
        while u.max() - u.min() > 3:
            u = 0.5 * (u + np.roll(u, 1))
        return u

    result = fusejit.fuse(settle, backend="checker", strict=True)(da.from_array(random(8), 4))
    np.testing.assert_array_equal(result.compute(), settle(random(8)))


@pytest.mark.parametrize(
    "function",
    [
        lambda a: a - a.mean().compute(),
        lambda a: (a + 1).persist() * 2,
        lambda a: a * (2 if isinstance(a + 1, da.Array) else 3),
        lambda a: a + np.sort((-a).compute()),
        lambda a: (a * 2).rechunk(2).map_blocks(np.negative) + a.npartitions,
    ],
)
def test_dasks_own_methods(function):
    lazy = da.from_array(np.arange(8.0), chunks=4)
    got = fusejit.fuse(function, backend="checker")(lazy)
    assert type(got) is da.Array
    np.testing.assert_array_equal(got.compute(), function(lazy).compute())
