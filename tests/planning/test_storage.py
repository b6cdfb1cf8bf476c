"""Updates in place, spare buffers, and loops."""

import tracemalloc

import numpy as np
import pytest

import fusejit
from tests.planning.helpers import check, field, plan_of


def untiled(s):
    s.time_tile(1)


def smooth(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])


def forced(u, steps):
    for step in range(steps):
        u[1:-1] = 0.5 * (u[:-2] + u[2:]) + 0.125 * step
        u[0] = u[1]


def nested(u, v):
    for _ in range(5):
        for _ in range(7):
            u[1:-1] = 0.5 * (u[:-2] + u[2:]) + v[1:-1]
        v[:-1] -= 0.1 * (u[1:] - u[:-1])


@pytest.mark.parametrize(("steps", "launches"), [(6, 6), (7, 8)])
def test_a_loop_alternates_buffers_and_copies_back_at_most_once(steps, launches, backend):
    assert check(smooth, field(11, 37), steps, backend=backend, schedule=untiled) == launches


@pytest.mark.parametrize("steps", [8, 9])
def test_each_of_two_alternating_steps_gets_its_own_counter(steps, backend):
    check(forced, field(11, 13), steps, backend=backend)


def test_nested_loops_keep_track_of_their_buffers(backend):
    check(nested, field(41), field(41, seed=1), backend=backend)


@pytest.mark.parametrize("view", [np.s_[1:, 3:], np.s_[::-1, ::2]])
def test_a_view_alternates_with_a_spare_of_its_own_layout(view, backend):
    plain, fused = field(12, 29), field(12, 29)
    smooth(plain[view], 5)
    fusejit.fuse(smooth, backend=backend, strict=True)(fused[view], 5)
    np.testing.assert_array_equal(fused, plain)


def test_an_array_is_read_before_it_is_updated_in_place(backend):
    def total_then_clear(a):
        rows = a.max(axis=0)
        a *= 0.0
        return rows

    assert check(total_then_clear, field(20, 37), backend=backend) == 2


@pytest.mark.parametrize(("steps", "factor"), [(8, 2), (11, 3), (5, 7)])
@pytest.mark.parametrize("function", [smooth, forced])
def test_time_tiles_take_every_step(function, steps, factor, backend):
    check(function, field(9, 21), steps, backend=backend, schedule=lambda s: s.time_tile(factor))


def test_a_time_tile_is_one_launch(backend):
    def tiled(s):
        s.time_tile(3)

    assert check(smooth, field(9, 21), 12, backend=backend, schedule=tiled) == 4


def down_and_up(q):
    for k in range(1, q.shape[2]):
        q[:, :, k] += 0.5 * q[:, :, k - 1]
    for k in range(q.shape[2] - 2, -1, -1):
        q[:, :, k] -= 0.25 * q[:, :, k + 1]


def wavefront(a):
    for k in range(1, len(a)):
        a[k, 1:] = a[k - 1, :-1] + 0.5 * a[k - 1, 1:]


def logistic(x, steps):
    for _ in range(steps):
        x[:] = 3.5 * x * (1 - x)


def test_a_sweep_is_one_launch(backend):
    assert check(down_and_up, field(5, 7, 23), backend=backend) == 2


def test_a_sweep_whose_columns_meet_is_launched_step_by_step(backend):
    assert check(wavefront, field(23, 300), backend=backend, schedule=untiled) == 22


def test_a_pointwise_time_loop_is_one_launch(backend):
    assert check(logistic, np.linspace(0.1, 0.9, 37), 200, backend=backend) == 1


def test_temporaries_share_memory():
    def chain(a):
        for k in range(3):
            a = a[::-1] + k
            a = np.exp(-a * a) / np.exp(-a * a).max()
        return a

    a = field(512, 512)
    fused = fusejit.fuse(chain, backend="cpu", strict=True)
    fused(a)
    tracemalloc.start()
    fused(a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 3.5 * a.nbytes


@pytest.mark.parametrize("counts", [(10, 31), (50, 5000)], ids=["rolled", "compiled whole"])
def test_the_number_of_steps_is_not_in_the_source(counts):
    first, second = (plan_of(forced, field(30, 30), n).kernels[0].source for n in counts)
    assert first == second


@pytest.mark.parametrize("steps", [6, 7])
def test_a_loop_starts_from_the_array_that_was_copied_and_ends_at_home(steps, backend):
    def smoothed(initial, steps):
        u = initial.copy()
        smooth(u, steps)
        return u

    assert check(smoothed, field(11, 37), steps, backend=backend, schedule=untiled) == steps


def test_an_inner_loop_starts_from_a_copy_on_every_outer_trip(backend):
    def restarted(a):
        for _ in range(5):
            u = a.copy()
            smooth(u, 7)
            a += u

    check(restarted, field(9, 11), backend=backend)


def test_a_copy_that_a_sweep_updates_in_place_is_made(backend):
    def cumulated(a):
        x = a.copy()
        logistic(x, 200)
        return x

    check(cumulated, np.linspace(0.1, 0.9, 37), backend=backend)
