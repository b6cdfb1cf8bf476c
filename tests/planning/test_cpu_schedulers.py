"""The CPU's automatic schedules, at sizes where their tiles and blocks have ragged ends."""

import os
import subprocess
import sys

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fusejit
from benchmarks.programs.core import harris, jacobi, softmax
from benchmarks.programs.further import allen_cahn, sharpen_rgb
from tests.planning.helpers import check, field, plan_of


def staged(kernel):
    return {name: b.shape for name, b in kernel.buffers.items() if b.memory != "global"}


@pytest.mark.parametrize("order", "CF")
def test_a_pipeline_slides_a_few_lines_down_its_strips(order):
    image = np.asarray(field(141, 4133, dtype=np.float32), order=order)
    assert check(harris, image, backend="cpu") == 1
    (kernel,) = plan_of(harris, image).kernels
    assert min(staged(kernel)["ix"]) <= 4


def test_interleaved_channels_are_unrolled():
    photo = np.random.default_rng(0).integers(0, 256, (35, 4201, 3), np.uint8)
    assert check(sharpen_rgb, photo, backend="cpu") == 1


@pytest.mark.parametrize("function", [jacobi, allen_cahn])
def test_large_grids_take_several_steps_a_pass(function):
    assert check(function, 0.1 * field(1101, 1103), backend="cpu") <= 6


def test_swapped_buffers_take_several_steps_a_pass():
    def ping_pong(u, v):
        for _ in range(16):
            v[1:-1] = 0.5 * (u[2:] + u[:-2])
            u, v = v, u

    assert check(ping_pong, field(1031, 1033), field(1031, 1033, seed=1), backend="cpu") <= 6


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.float64, np.complex64])
def test_transposes_go_through_a_tile(dtype):
    def transpose_add(a, b):
        return a.T + b

    a, b = np.abs(50 * field(283, 263)).astype(dtype), np.ones((263, 283), dtype)
    check(transpose_add, a, b, backend="cpu")
    (kernel,) = plan_of(transpose_add, a, b).kernels
    assert ("transpose_square" in kernel.source) == (dtype != np.complex64)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [((3_000_017,), None), ((3, 1_000_003), 1), ((300_007, 19), 0), ((70, 211, 213), (0, 2))],
)
def test_long_sums_are_as_accurate_as_pairwise_ones(shape, axis):
    a = np.full(shape, 0.1, np.float32)
    total = fusejit.fuse(lambda a: a.sum(axis), backend="cpu", strict=True)(a)
    np.testing.assert_allclose(total, a.sum(axis, np.float64), rtol=1e-6)


def test_sums_do_not_depend_on_the_number_of_threads():
    script = (
        "import numpy as np, fusejit\n"
        "a = np.random.default_rng(0).random((1500, 1501), np.float32)\n"
        "f = fusejit.fuse(lambda a: (a.sum(), a.sum(0)), backend='cpu', strict=True)\n"
        "print([total.tobytes().hex() for total in f(a)])"
    )
    outputs = {
        subprocess.check_output(
            [sys.executable, "-c", script], env={**os.environ, "NUMBA_NUM_THREADS": threads}
        )
        for threads in ("1", "3")
    }
    assert len(outputs) == 1


@pytest.mark.parametrize("axis", [None, 1])
def test_lanes_find_the_first_of_equal_extremes(axis):
    a = np.random.default_rng(0).integers(0, 900, (131, 1237)).astype(np.float32)
    a[5, [700, 77]] = np.nan
    check(lambda a: (a.argmax(axis), a[6:].argmin(axis)), a, backend="cpu")


def test_lanes_combine_their_moments():
    check(lambda a: (a.var(), a.std(1)), 1e3 + field(131, 1237), backend="cpu", rtol=1e-12)


def test_a_row_is_reduced_and_used_in_one_kernel():
    assert check(softmax, field(19, 1301), backend="cpu", rtol=1e-14) == 1


def normalise_rows(x):
    x -= x.max(axis=1, keepdims=True)
    x /= x.min(axis=1, keepdims=True)


def subtract_previous_row_max(x):
    x[1:] -= x[:-1].max(axis=1, keepdims=True)


@pytest.mark.parametrize(
    ("function", "launches"), [(normalise_rows, 1), (subtract_previous_row_max, 2)]
)
def test_rows_are_normalised_in_place_unless_they_meet(function, launches):
    assert check(function, field(19, 301), backend="cpu") == launches


def test_a_large_window_adds_a_row_of_terms_at_a_time():
    def correlate(x, weights):
        return (sliding_window_view(x, weights.shape) * weights).sum(axis=(2, 3))

    assert check(correlate, field(40, 90), field(7, 9), backend="cpu", rtol=1e-13) == 1


@pytest.mark.parametrize("dtype", ["u1", "i8", "f4"])
@pytest.mark.parametrize("shape", [(3, 17), (5, 2500), (1, 200_001)])
def test_a_search_finds_the_first_extreme_or_the_first_nan(dtype, shape):
    def places(a):
        return a.argmax(1), (a[:, ::-1] * 2).argmin(1), a.argmax(), a.T.argmin()

    a = np.random.default_rng(0).integers(0, 50, shape).astype(dtype)
    if dtype == "f4":
        a[0] = -np.inf
        a[-1, [shape[1] // 2, -2]] = np.nan
    found = fusejit.fuse(places, backend="cpu", strict=True)(a)
    for got, want in zip(found, places(a), strict=True):
        np.testing.assert_array_equal(got, want, strict=True)
