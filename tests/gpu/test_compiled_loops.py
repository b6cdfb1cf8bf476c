"""On a GPU, a compiled loop drives launches, and independent element loops are kernels."""

import copy
import math
import os
import signal
from types import SimpleNamespace

import numpy as np
import pytest

import fusejit
from tests.gpu.devices import GpuArray, on_host

pytestmark = pytest.mark.gpu

U = np.random.default_rng(0).integers(1, 9, (20, 44)).astype(np.float64)


def stencil(u):
    new = u.copy()
    for i in range(1, u.shape[0] - 1):
        for j in range(1, u.shape[1] - 1):
            new[i, j] = 0.1 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] * 0.3 + u[i, j + 1]) + i
    return new


def stencil_in_time(u):
    new = u.copy()
    for _ in range(12):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                new[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])
        u, new = new, u
    return u


def three_deep(u):
    out = np.empty((10, *u.shape), np.float32)
    for k in range(10):
        for i in range(u.shape[0]):
            for j in range(u.shape[1]):
                out[k, i, j] = u[i, j] / (k + 1) if j % 3 else -u[i, -j]
    return out


def scans_of_rows(u):
    for i in range(u.shape[0]):
        for j in range(1, u.shape[1]):
            u[i, j] += 0.7 * u[i, j - 1]
    return u


def escape_times(u):
    counts = np.zeros(u.shape, np.uint8)
    for i in range(u.shape[0]):
        for j in range(u.shape[1]):
            z, n = 0j, 0
            while z.real * z.real + z.imag * z.imag < 4 and n < 20:
                z, n = z * z + complex(j / 20 - 1.5, math.sqrt(u[i, j]) / 4), n + 1
            counts[i, j] = n
    return counts


def driven_and_probed(u):
    total = 0.0
    for step in range(60):
        u[3, 4] += step
        u[1:-1, 1:] = 0.5 * (u[2:, 1:] + u[:-2, :-1])
        total += u[step % 20, 7]
        if total > 400:
            break
    return u + total


def sweep_from_odd_addresses(u):
    flat = u.reshape(-1)
    for start in range(40):
        flat[start : start + 512] *= 1.5
        if flat[0] < 0:
            break
    return u


def until_small(u):
    while True:
        u = u * 0.5 + np.roll(u, 1, 0) * 0.25
        if u.max() < 0.1:
            return u


ON_DEVICE = [
    *(stencil, stencil_in_time, three_deep, scans_of_rows, escape_times, driven_and_probed),
    *(sweep_from_odd_addresses, until_small),
]


@pytest.mark.parametrize("function", ON_DEVICE)
def test_arrays_stay_on_the_device(function, emulator):
    fused = fusejit.fuse(function, strict=True)
    for _ in range(2):
        u, expected = GpuArray(U), U.copy()
        emulator.restart()
        result = fused(u)
        copies = [event.size for event in emulator.log if event.name in ("download", "upload")]
        assert max(copies, default=0) <= U.itemsize
        assert 0 < emulator.count("launch") < 200
        np.testing.assert_array_equal(on_host(result), function(expected), strict=True)
        np.testing.assert_array_equal(on_host(u), expected)


def seidel(u):
    for _ in range(10):
        u *= 0.9
        for i in range(1, len(u)):
            for j in range(1, u.shape[1]):
                u[i, j] = 0.5 * (u[i - 1, j] + u[i, j - 1])
    return u * 2


def shifted_onto_itself(u):
    a, b = u[1:], u[:-1]
    for i in range(len(a)):
        for j in range(u.shape[1]):
            a[i, j] = b[i, j] + 1
    return u * 2


def row_onto_itself(u):
    a, b = u[:, 1:], u[:, :-1]
    for i in range(len(a)):
        for j in range(a.shape[1]):
            a[i, j] = b[i, j] + 1
    return u * 2


def bad_index_is_caught(u):
    index, out = (u * 2).astype(int), u + 1
    index[13, 5] = 99
    try:
        for i in range(u.shape[0]):
            for j in range(u.shape[1]):
                out[i, j] += u[i, index[i, j]]
    except IndexError:
        out[0, 0] = i * 100 + j
    return out * 2


def error_is_caught_on_each_trip(u):
    for step in range(40):
        u = u * 0.5 + 1
        try:
            if 1 / (step % 16):
                u[0, 0] += 1
        except ZeroDivisionError:
            u = u + u.sum().round()
    return u


def stored_where_other_code_looks(u):
    state = STATE
    for step in range(40):
        state.u = u + step
        if step == 35:
            state.kept.append(state.u * 2)
    found = copy.deepcopy(state)
    return found.u + found.kept.pop()


def selection_is_live_at_the_end(u):
    step = 0
    while u[0, 0] < 100:
        u = u * 2 + step
        large, step = u[u > 150], step + 1
    return u + large.size


def made_by_the_host(u):
    row = u[0] * 2
    while len(row) > 3:
        row = row[1:] - 1.5 * row[:-1]
    return u * row[0] + row.max()


def selection_from_before_the_loop(u):
    large = (u * 3)[u > 4]
    while u[0, 0] < 100:
        u = u * 2
    return u + large[5]


STATE = SimpleNamespace(kept=[])


@pytest.mark.parametrize("on_device", [True, False])
@pytest.mark.parametrize(
    "function",
    [
        *(seidel, shifted_onto_itself, row_onto_itself, bad_index_is_caught),
        *(error_is_caught_on_each_trip, stored_where_other_code_looks),
        *(selection_is_live_at_the_end, selection_from_before_the_loop, made_by_the_host),
    ],
)
def test_the_host_gets_current_values(function, on_device):
    u, expected = GpuArray(U) if on_device else U.copy(), U.copy()
    fetched = on_host if on_device else np.asarray
    STATE.__init__(kept=[], u=None)
    result = fetched(fusejit.fuse(function, backend="cuda")(u))
    STATE.__init__(kept=[], u=None)
    np.testing.assert_array_equal(result, function(expected), strict=True)
    np.testing.assert_array_equal(fetched(u), expected)


def test_ctrl_c_comes_between_two_trips():
    def count(u, state):
        while u[0, 0] >= 0:
            u += 1
            state.steps += 1

    def interrupt(number, frame):
        os.kill(os.getpid(), signal.SIGINT)

    fused = fusejit.fuse(count, backend="cuda", strict=True)
    fused(np.full(U.shape, -1.0), SimpleNamespace(steps=0))
    u, state = np.zeros(U.shape), SimpleNamespace(steps=0)
    before = signal.signal(signal.SIGALRM, interrupt)
    try:
        with pytest.raises(KeyboardInterrupt):
            signal.setitimer(signal.ITIMER_REAL, 1)
            fused(u, state)
    finally:
        signal.signal(signal.SIGALRM, before)
    assert (u == state.steps).all()


def test_no_room_is_an_error_at_a_statement(emulator):
    def grow(u, state):
        while state.steps < 500:
            state.frames.append(u + state.steps)
            state.steps += 1

    state = SimpleNamespace(steps=0, frames=[])
    fused = fusejit.fuse(grow, backend="cuda", strict=True)
    with emulator.room_for(20 * U.nbytes), pytest.raises(MemoryError):
        fused(U, state)
    assert len(state.frames) == state.steps > 0
    np.testing.assert_array_equal(state.frames[-1], U + state.steps - 1)


def test_explain_says_that_the_loop_is_compiled():
    (loop,) = fusejit.fuse(until_small, backend="cuda").explain(U).loops
    assert loop.is_compiled
