"""Loops and fused library functions keep their arrays on the device from step to step."""

import logging

import numpy as np
import pytest

import fusejit
from tests.gpu.devices import GpuArray, on_host

pytestmark = pytest.mark.gpu

U = np.random.default_rng(0).integers(1, 9, (12, 20)).astype(np.float64)


def mean_of_neighbours(u):
    return 0.25 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2])


def fixed_trips(u):
    for _ in range(300):
        u[1:-1, 1:-1] = mean_of_neighbours(u)
    return u


def until_converged(u):
    while True:
        new = u.copy()
        new[1:-1, 1:-1] = mean_of_neighbours(u)
        change, u = np.abs(new - u).max(), new
        if change < 0.05:
            return u


def adaptive_step(u):
    time = 0.0
    while time < 1:
        dt = min(0.5 / float(np.abs(u).max()), 1 - time)
        u = u - dt * u * (u - np.roll(u, 1, 1))
        time += dt
    return u


def step_from_a_reduction(u):
    for _ in range(40):
        dt = 0.5 / np.abs(u).max()
        u = u - dt * u * (u - np.roll(u, 1, 1))
    return u


def from_zeros(u):
    total = np.zeros_like(u)
    for step in range(40):
        total += u * step + np.zeros(u.shape)
        if total[0, 0] > 1e9:
            break
    return total


def logged(u):
    for step in range(5):
        u[1:-1, 1:-1] = mean_of_neighbours(u)
        logging.getLogger(__name__).debug("step %d", step)
    return u


def filtered(u):
    from scipy import ndimage

    for _ in range(3):
        u = ndimage.maximum_filter(ndimage.correlate1d(u, [1, 2, 1]), 3)
    return u


def scanned(u):
    return np.cumsum(u, axis=0) + np.maximum.accumulate(u, axis=1)


def scattered(u):
    counts = np.zeros(9)
    np.add.at(counts, u.astype(np.intp) % 9, u)
    return counts[u.astype(np.intp) % 9] + np.histogram(u, 4, (0, 8))[0].max()


def contracted(u):
    return np.einsum("ij,ij->i", u, u)[:, None] * np.interp(u, [0.0, 8.0], [1.0, 5.0])


# Each function, and whether Python reads a number on each step.
PROGRAMS = {
    **dict.fromkeys([fixed_trips, step_from_a_reduction, logged], False),
    **dict.fromkeys([until_converged, adaptive_step, from_zeros], True),
    **dict.fromkeys([filtered, scanned, scattered, contracted], False),
}


@pytest.mark.parametrize("function", PROGRAMS)
def test_no_array_crosses(function, emulator):
    fused = fusejit.fuse(function, strict=True)
    for _ in range(2):
        u = GpuArray(U)
        emulator.restart()
        result = fused(u)
        downloads = [event.size for event in emulator.log if event.name == "download"]
        assert max(downloads, default=0) <= U.itemsize
        assert bool(downloads) == PROGRAMS[function]
        # Tables of constants go up.
        assert emulator.bytes_in("upload") < U.nbytes / 4
        np.testing.assert_array_equal(on_host(result), function(U.copy()))


@pytest.mark.parametrize("function", [fixed_trips, until_converged, adaptive_step])
def test_host_arrays_cross_once_each_way(function, emulator):
    result = fusejit.fuse(function, backend="cuda", strict=True)(U.copy())
    np.testing.assert_array_equal(result, function(U.copy()))
    assert [event.name for event in emulator.log if event.size > U.nbytes / 4].count(
        "download"
    ) == 1
    assert emulator.bytes_in("upload") == U.nbytes


def test_compiling_keeps_no_dead_array_alive(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path))

    def function(u):
        squares = u * u
        unused = squares + 1 if (squares == 3).any() else squares + 2
        unused[1:] += squares[:-1]
        return squares

    fused = fusejit.fuse(function, backend="cuda", strict=True)
    before = fusejit.stats().launches
    np.testing.assert_array_equal(fused(U), U * U)
    first = fusejit.stats().launches - before
    fusejit.fuse(function, backend="cuda", strict=True)(U)
    assert fusejit.stats().launches - before == 2 * first
