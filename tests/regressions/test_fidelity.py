"""Details that a program can see: signs of zero, roundings, flags, layouts and memory use."""

import mmap
import sys

import numpy as np
import pytest

import fusejit


def both(function, *args, backend="checker", **options):
    return fusejit.fuse(function, backend=backend, **options)(*args), function(*args)


def zeros_of_either_sign(z, s):
    total = np.zeros_like(z)
    total += z
    column = np.stack([z, z])
    return (
        *(z + np.zeros_like(z), z + 0, 0 - z, z * 1, total, np.sqrt(z), z * s, z % 1, z**0.5),
        *(np.round(z, 0), np.sign(z), np.nan_to_num(z), (z + 0j).real, np.where(z == 0, 0, z)),
        *(np.clip(z, 0, 1), np.clip(z, -1, 0), np.clip(z, -0.0, 1), np.clip(z, z[1], 1)),
        *(np.clip(z, np.nan, 1), np.clip(z, 0, np.nan), z[0] ** 0.5, z[2] ** 0.5),
        *(column.sum(0), column[:1].sum(0), column.mean(0), z.sum(()), z[0].sum(), z[0].mean()),
        *(column.sum(0, initial=-0.0), column.sum(0, initial=-0.0, where=z < 0)),
        np.arange(-0.0, 5000)[:4] * 1,
    )


def test_zeros_have_numpys_sign(backend):
    z = np.float32([-0.0, 0.0, -np.inf, 2.25])
    for s in (0.0, -0.0):
        with np.errstate(all="ignore"):
            got, wanted = both(zeros_of_either_sign, z, s, backend=backend, strict=True)
        # Unlike the one for arrays, this comparison of Python floats tells -0 from +0.
        np.testing.assert_equal([v.tolist() for v in got], [v.tolist() for v in wanted])


def test_a_byte_order_that_is_asked_for_is_kept():
    def make(a):
        return (
            np.stack([a, a], dtype=">f8"),
            np.arange(9000, dtype=">i4") * 1,
            np.arange(9000, dtype=">f4"),
        )

    for got, wanted in zip(*both(make, np.ones(2), strict=True), strict=True):
        assert (got.dtype.str, got.tobytes()) == (wanted.dtype.str, wanted.tobytes())
    with pytest.raises(TypeError):
        both(lambda a: np.sqrt(a, casting="no"), np.ones(2, ">f4"))


def test_a_complex_sum_from_minus_zero_stays_there():
    zero = complex(-0.0, -0.0)
    got, wanted = both(lambda z: z.sum(initial=zero), np.full(3, zero))
    assert got.tobytes() == wanted.tobytes()


def test_a_mean_divides_by_a_count_that_float32_cannot_hold():
    def means(a):
        return a.mean(), np.nanmean(a), a.reshape(1, -1).mean(axis=1)

    a = np.zeros(2**24 + 1, np.float32)
    a[5] = 2**24 - 1
    for got, wanted in zip(*both(means, a, backend="cpu", strict=True), strict=True):
        np.testing.assert_array_equal(got, wanted, strict=True)


def test_a_linspace_whose_step_underflows():
    def ramp(ends):
        return np.linspace(ends[0], ends[1], 50)

    np.testing.assert_array_equal(*both(ramp, np.array([0, 9 * 5e-324]), strict=True))


def particles(x):
    made = np.zeros(len(x), dtype=[("x", "f8"), ("v", "f8")])
    made["x"] += x * 2
    return made["x"], made["v"]


def charges(x):
    sources = np.array([(0.2, 1.0), (0.7, -2.0)], dtype=[("at", "f8"), ("charge", "f8")])
    return (sources["charge"] * np.abs(x[:, None] - sources["at"])).sum(axis=1)


@pytest.mark.parametrize("function", [particles, charges])
def test_records_made_inside_are_fused_field_by_field(function):
    fused, x = fusejit.fuse(function, backend="checker", strict=True), np.linspace(0, 1, 9)
    for _ in range(4):
        np.testing.assert_array_equal(fused(x), function(x))


def layout(a):
    flags = ("C", "F", "W", "A", "B", "X", "CA", "FA", "FNC", "FORC")
    return a.dtype, a.shape, a.strides, [a.flags[flag] for flag in flags]


@pytest.mark.parametrize(
    "make",
    [
        lambda a: np.broadcast_to(0.5, (3000, 3000)),
        lambda a: np.broadcast_to([1.0], (1,)),
        lambda a: np.flip([1, 2, 3]),
        lambda a: np.diagonal([[1, 2], [3, 4]]),
        lambda a: np.lib.stride_tricks.sliding_window_view([1, 2, 3, 4], 2),
        lambda a: np.zeros(65, np.int8)[1:].view(np.int64),
        lambda a: np.zeros(4, "i1,f8")["f1"],
        lambda a: np.zeros_like(a.T, shape=(2, 3, 2), order="A"),
        lambda a: np.zeros_like(a, shape=(2, 3, 2), order="A"),
        lambda a: np.asarray(a[:, ::2], order="A"),
    ],
)
def test_arrays_made_inside_have_numpys_layout_and_flags(make):
    def made(a):
        array = make(a)
        return array, layout(array)

    (got, seen), (wanted, _) = both(made, np.ones((3, 4)))
    assert seen == layout(got) == layout(wanted)
    np.testing.assert_array_equal(got[:2], wanted[:2])


def test_flags_compare_and_a_vectorized_function_keeps_its_docstring():
    def helper(x):
        "Documented."

    def facts(a):
        return a.flags == a.flags, a.flags == a.T.flags, a.flags.num, np.vectorize(helper).__doc__

    got, wanted = both(facts, np.ones((3, 4)))
    assert got == wanted


def test_the_flat_iterator_takes_a_computed_mask():
    def through_flat(a):
        doubled = a.T * 2.0
        picked = doubled.flat[a.ravel() > 2]
        doubled.flat[a.ravel() > 3] = -1.0
        return picked, doubled + 1.0

    np.testing.assert_equal(*both(through_flat, np.arange(6.0).reshape(2, 3)))


def test_numpys_own_test_of_unaligned_indexing():
    suite = pytest.importorskip("numpy._core.tests.test_indexing").TestIndexing
    # In its own file it would count as NumPy's code, and not be read.
    code = suite.test_unaligned.__code__.replace(co_filename=__file__)
    test = type(suite.test_unaligned)(code, {"np": np, "assert_equal": np.testing.assert_equal})
    launches = fusejit.stats().launches
    fusejit.fuse(test, backend="checker")(suite())
    assert fusejit.stats().launches > launches


def unaligned_indices(a):
    index = np.zeros(len(a) + 1).view(np.int8)[1:-7].view(np.intp)
    index[...] = np.arange(len(a))
    return a[index.astype(np.int16)], index % 2 == 0


def wide_views_of_kept_rows(a):
    rows = []
    for _ in range(8):
        a = np.roll(a, 1)
        rows.append(np.concatenate([a, a, a[:1]]).astype(np.int8))
    return [row[:32].view(np.int64) + 1 for row in rows[1:4]]


@pytest.mark.parametrize("function", [unaligned_indices, wide_views_of_kept_rows])
def test_kernels_never_reach_a_misaligned_view(function):
    np.testing.assert_equal(*both(function, np.arange(16.0)))


def decay(u):
    history = np.zeros((20_000, u.size))
    for t in range(20_000):
        u = u * 0.5
        history[t] = u
        if u.max() < 0.2:
            break
    return history


def two_rows(u):
    history = np.zeros((20_000, u.size))
    history[1] += u
    history[2] = history[1] * 2
    return history


@pytest.mark.skipif(sys.platform != "linux", reason="reads the resident size from /proc")
@pytest.mark.parametrize("function", [decay, two_rows])
def test_untouched_zeros_take_no_memory(function):
    def resident():
        with open("/proc/self/statm") as status:
            return int(status.read().split()[1]) * mmap.PAGESIZE

    fused, u = fusejit.fuse(function, backend="cpu", strict=True), np.ones(2000)
    results = [fused(u)]
    before = resident()
    results += [fused(u) for _ in range(3)]
    assert resident() - before < results[0].nbytes // 4
    for history in results:
        np.testing.assert_array_equal(history[:5], function(u)[:5])
        assert history.flags.owndata and not history[-1].any()
