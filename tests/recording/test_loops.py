"""Loops are rolled, so that the program does not grow with the step count, and stay right."""

import sys

import numpy as np
import pytest

import fusejit
from fusejit.frontend.recorder import Options, record
from fusejit.frontend.tape import session
from tests.recording.oracle import assert_acts_like_numpy, normal


def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) - 2 * u


def in_place(u, v, steps):
    for _ in range(steps):
        u[1:-1] = 0.25 * (u[2:] + u[:-2]) + 0.1 * v[1:-1]
        u[0], u[-1] = u[1], 0.0


def rebound(u, v, steps):
    for _ in range(steps):
        u = u + 0.1 * laplacian(u)
        v = 0.5 * (v + u)
    return u, v


def swapped(u, v, steps):
    for _ in range(steps):
        v[1:-1] = 0.5 * (u[2:] + u[:-2])
        u, v = v, u
    return u


def three_rotating(u, v, steps):
    new = np.zeros_like(u)
    for _ in range(steps):
        new[1:-1] = 2 * v[1:-1] - u[1:-1] + 0.1 * (v[2:] - 2 * v[1:-1] + v[:-2])
        u, v, new = v, new, u
    return u, v


def two_levels_rebound(u, v, steps):
    for _ in range(steps):
        u, v = v, 2 * v - u + 0.1 * laplacian(v)
    return u, v


def copied_each_step(u, v, steps):
    for _ in range(steps):
        old = u.copy()
        u[1:] = old[1:] - 0.3 * (old[1:] - old[:-1])
    return old


def boundary_written_before_rebinding(u, v, steps):
    for _ in range(steps):
        u[0] = v[1]
        u = u + 0.1 * laplacian(u)
    return u


def scratch_made_each_step(u, v, steps):
    for _ in range(steps):
        new = np.empty_like(u)
        new[1:-1] = 0.5 * (u[2:] + u[:-2])
        new[0], new[-1] = new[1], u[0]
        u = new
    return u


def driven_by_a_source(u, v, steps):
    for step in range(steps):
        u[1:] += 0.5 * (v[:-1] - v[1:])
        u[3] += np.sin(0.1 * step)
        v[:-1] += 0.5 * (u[:-1] - u[1:])


def step_size_from_the_data(u, v, steps):
    time = 0.0
    for _ in range(steps):
        dt = 0.1 / np.abs(u).max()
        u = u + dt * laplacian(u)
        time += dt
    return u, time


def keeps_every_maximum(u, v, steps):
    maxima = []
    for _ in range(steps):
        u += 0.1 * laplacian(u)
        maxima.append(u.max())
    return maxima, np.array(maxima)


def keeps_every_state(u, v, steps):
    states = []
    for _ in range(steps):
        u = u + 0.1 * laplacian(u)
        states.append(u)
    return states, states[2] + states[-1]


def fills_a_history(u, v, steps):
    history = np.zeros((steps + 1, *u.shape))
    history[0] = u
    for step in range(steps):
        history[step + 1] = history[step] + 0.1 * laplacian(history[step])
    return history


def masked_iteration(u, v, steps):
    for _ in range(steps):
        small = np.abs(u) < 2
        u[small] = u[small] * u[small] + v[small]


def nested(u, v, steps):
    for _ in range(steps):
        source = laplacian(u)
        for _ in range(6):
            v[1:-1] = 0.5 * (v[2:] + v[:-2]) - 0.01 * source[1:-1]
        u = u - 0.1 * v
    return u


def nested_and_rebound(u, v, steps):
    for _ in range(steps):
        p = np.zeros_like(u)
        for _ in range(7):
            p = 0.5 * laplacian(p) + p + 0.01 * u
        u = u - 0.1 * p
    return u


def sweeps_in_time(u, v, steps):
    for _ in range(steps):
        for row in range(1, len(u)):
            u[row] = 0.5 * u[row] + 0.25 * u[row - 1]
        for row in range(len(u) - 2, -1, -1):
            v[row] = u[row] - 0.5 * v[row + 1]


def gathers_each_step(u, v, steps):
    right = np.roll(np.arange(len(u)), -1)
    for _ in range(steps):
        u = 0.5 * (u + u[right])
    return u


LOOPS = [
    *(in_place, rebound, swapped, three_rotating, two_levels_rebound, copied_each_step),
    *(boundary_written_before_rebinding, scratch_made_each_step, driven_by_a_source),
    *(step_size_from_the_data, keeps_every_maximum, fills_a_history, masked_iteration),
    *(keeps_every_state, nested, nested_and_rebound, sweeps_in_time, gathers_each_step),
]


def arguments(steps):
    return lambda rng: (*normal((13, 3), (13, 3))(rng), steps)


def segments_of(function, *args):
    segments = []
    record(function, args, {}, Options(segments.append, strict=True, explain=True))
    return segments


@pytest.mark.parametrize("function", LOOPS)
def test_values(function, backend):
    assert_acts_like_numpy(function, arguments(14), backend)


@pytest.mark.parametrize("function", LOOPS)
def test_the_program_does_not_grow_with_the_step_count(function):
    short, long = (
        sum(s.statements for s in segments_of(function, *arguments(n)(np.random.default_rng(0))))
        for n in (48, 96)
    )
    assert long == short


@pytest.mark.parametrize("function", LOOPS)
def test_a_tape_that_overflows_midway(function, monkeypatch):
    monkeypatch.setattr(session, "MAX_PENDING", 97)

    def run(*args):
        return record(function, args, {}, Options(lambda s: s.evaluate(), strict=True)).result

    got, want = (arguments(150)(np.random.default_rng(0)) for _ in range(2))
    with np.errstate(all="ignore"):
        np.testing.assert_equal((run(*got), got), (function(*want), want))


@pytest.mark.parametrize("function", [rebound, swapped, nested])
def test_a_long_loop_repeats_one_segment(function, monkeypatch):
    monkeypatch.setattr(session, "MAX_PENDING", 1000)
    segments = segments_of(function, *arguments(1501)(np.random.default_rng(0)))
    assert len(segments) >= 5
    assert len({segment.key for segment in segments}) <= 3
    assert max(segment.statements for segment in segments) < 40


def test_snapshots_interrupt_a_loop():
    def run(u):
        frames = []
        for step in range(60):
            u = u + 0.1 * laplacian(u)
            if step % 25 == 0:
                frames.append(u)
            if step % 40 == 0:
                frames.append(u.copy())
        return frames, u

    assert_acts_like_numpy(run, normal((7, 3)))
    assert sum(segment.statements for segment in segments_of(run, np.ones((7, 3)))) < 60


def test_a_loop_over_filter_taps_stays_one_kernel():
    def convolve(image, weights):
        out = np.zeros((6, 7))
        for i, j in np.ndindex(5, 5):
            out += weights[i, j] * image[i : i + 6, j : j + 7]
        return out

    make_args = normal((10, 11), (5, 5))
    assert_acts_like_numpy(convolve, make_args)
    before = fusejit.stats().launches
    fusejit.fuse(convolve, backend="checker")(*make_args(np.random.default_rng(0)))
    assert fusejit.stats().launches == before + 1


def test_a_tridiagonal_solve_by_sweeps(backend):
    def solve(lower, diagonal, upper, d):
        diagonal = diagonal + 8
        for k in range(1, d.shape[1]):
            w = lower[:, k] / diagonal[:, k - 1]
            diagonal[:, k] -= w * upper[:, k - 1]
            d[:, k] -= w * d[:, k - 1]
        x = np.empty_like(d)
        x[:, -1] = following = d[:, -1] / diagonal[:, -1]
        for k in range(d.shape[1] - 2, -1, -1):
            x[:, k] = following = (d[:, k] - upper[:, k] * following) / diagonal[:, k]
        return x

    assert_acts_like_numpy(solve, normal(*[(3, 20)] * 4), backend)
    assert segments_of(solve, *np.ones((4, 3, 200)))[0].statements < 40


def test_a_loop_that_ends_on_a_residual(backend):
    def relax(u):
        count, change = 0, 1.0
        while change > 0.02:
            new = 0.5 * (u[2:] + u[:-2])
            change = np.abs(new - u[1:-1]).mean()
            u[1:-1] = 0.5 * (new + u[1:-1])
            count += 1
        return count

    assert_acts_like_numpy(relax, normal(9), backend)


@pytest.mark.skipif(sys.gettrace() is not None, reason="traced frames keep their variables")
def test_a_flush_stores_only_what_is_read_later():
    def relax(u):
        for _ in range(3):
            mean = 0.5 * (u[2:] + u[:-2])
            change = mean - u[1:-1]
            kept = change * 2
            try:
                u[1:-1] += change
                if change.max() > 100:
                    raise OverflowError
            except OverflowError:
                return kept
        return None

    stored = {a.name for s in segments_of(relax, np.arange(5.0)) for a in s.program.outputs}
    assert "kept" in stored
    assert not {"mean", "change"} & stored
    assert_acts_like_numpy(relax, lambda rng: (1000 * rng.random(50),))


def test_variables_stay_bound_for_code_that_looks_them_up():
    def peek(a):
        doubled = a * 2
        return float(a.sum()), locals()["doubled"]

    assert_acts_like_numpy(peek, normal(1))


def test_element_loops_compile_nothing():
    def smooth(a):
        total = 0.0
        for i in range(1, a.shape[0]):
            for j in range(1, a.shape[1]):
                a[i, j] = 0.5 * (a[i - 1, j] + a[i][j - 1])
                total += a[i, j]
        return total

    before = fusejit.stats().launches
    assert_acts_like_numpy(smooth, normal((30, 30)))
    assert fusejit.stats().launches == before


def test_element_loops_see_and_feed_array_work():
    def alternate(a):
        for _ in range(3):
            b = a * 2
            for i in range(1, len(a)):
                a[i] = 0.25 * (a[i - 1] + b[i])
            a += b
        return b

    assert_acts_like_numpy(alternate, normal(80))


def test_a_bare_decorator_gives_up_on_element_loops():
    def running_sum(a):
        for i in range(1, len(a)):
            a[i] += a[i - 1]
        return a * 2

    a = np.arange(2000.0)
    call = record(running_sum, (a,), {}, Options(lambda s: s.evaluate(), may_give_up=True))
    assert call.gave_up
    np.testing.assert_array_equal(call.result, 2 * np.cumsum(np.arange(2000.0)))
