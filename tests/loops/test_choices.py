"""Which loops a bare `@fuse` compiles, and at which trip."""

import asyncio
import contextlib
from unittest import mock

import numpy as np
import pytest

import fusejit
from fusejit.baseline import costs, sites
from fusejit.baseline.regions import Region
from fusejit.baseline.visits import RUNNING
from fusejit.frontend.python.lengths import reaches_long_loops
from tests.loops.helpers import agrees, counting, numbers


def bare(function, *args, must_compile=True):
    return agrees(function, *args, fused=fusejit.fuse(function), must_compile=must_compile)


def smoothed(u):
    u[1:-1] = 0.25 * (u[2:] + u[:-2]) + 0.5 * u[1:-1]


def until(u, end):
    t = 0.0
    while t < end:
        smoothed(u)
        t += 0.5


def until_broken(u, end):
    clock = {"t": end}
    while True:
        smoothed(u)
        clock["t"] -= 0.5
        if clock["t"] <= 0:
            break


@pytest.mark.parametrize("function", [until, until_broken])
def test_a_while_loop_with_a_far_end_is_compiled_after_its_first_trips(function):
    assert bare(function, numbers(4000), 4000.0).python_trips <= 4


def test_the_length_of_a_list_foretells_the_end_of_a_while_loop():
    def run(u, count):
        middles = []
        while len(middles) < count:
            smoothed(u)
            middles.append(u[2000])
        return middles

    assert bare(run, numbers(4000), 12_000).python_trips <= 4


def test_a_loop_that_keeps_catching_its_own_exception_is_not_compiled():
    def run(a, flags):
        failures = 0
        for flag in flags:
            a[0] += a[1] * 0.5 - a[2] * 0.25 + a[3] * 0.125
            try:
                if flag:
                    raise ArithmeticError
            except ArithmeticError:
                failures += 1
        return failures

    assert not bare(run, numbers(), np.arange(100_000) % 2, must_compile=False).entries


def test_later_calls_compile_only_what_they_have_paid_for():
    def run(u):
        for _ in range(1500):
            smoothed(u)

    fused, before = fusejit.fuse(run), fusejit.stats().launches
    launched = []
    for _ in range(400):
        fused(numbers(3000))
        launched.append(fusejit.stats().launches > before)
        if launched[-1]:
            break
    assert launched[-1]
    assert len(launched) > 30


def test_a_first_trip_that_differs_is_compiled_once_the_loop_has_started_often(monkeypatch):
    def advance(u):
        elapsed = 0.0
        for _ in range(300):
            smoothed(u)
            elapsed += u[7]
        return elapsed

    monkeypatch.setattr(costs, "RECAPTURE_SECONDS", 0.005)
    u, fused = numbers(400_000), fusejit.fuse(advance)
    python_trips = []
    for _ in range(12):
        with counting() as counts:
            fused(u)
        python_trips.append(counts.python_trips)
    assert 1 in python_trips
    assert python_trips[-1] == 0


def test_a_while_loop_with_a_near_end_is_not_compiled():
    assert not bare(until, numbers(100_000), 5.0, must_compile=False).entries


def test_a_loop_that_broadcasts_small_arrays_is_compiled():
    def attract(x):
        for _ in range(300):
            x += (x.reshape(-1, 1) - x).max(axis=1) / 64

    bare(attract, numbers(500))


def test_a_long_body_is_not_recorded_trip_by_trip():
    def run(u):
        for _ in range(200):
            smoothed(u)
            smoothed(u[::-1])

    assert bare(run, numbers(100_000)).entries == 1


def test_a_region_that_exits_on_every_trip_for_nothing_is_dropped():
    def run(a, seen):
        for i in range(40_000):
            a[i % 7] += a[i % 5] * 0.5 - a[i % 3] * 0.25 + a[i % 2] * 0.125 - a[i % 11] * 0.5
            if i >= 0:
                seen.add(i % 3)

    assert bare(run, numbers(), set(), must_compile=False).entries < 500


def test_a_loop_whose_shapes_change_on_each_trip_leaves_its_inner_loop_to_be_compiled():
    def carve(a):
        for _ in range(12):
            a = np.roll(a, 1, axis=0) * 0.5
            for i in range(1, a.shape[0]):
                for j in range(a.shape[1]):
                    a[i, j] += min(a[i - 1, j], a[i - 1, j - 1])
            a = a[:, 1:].copy()
        return a

    before = fusejit.stats().compiles
    bare(carve, numbers(300, 300))
    assert fusejit.stats().compiles - before < 12


def states(u, steps, log):
    try:
        for step in range(steps):
            u[1:-1] = (u[2:] + 2 * u[1:-1] + u[:-2]) / 4 + np.abs(u[1:-1]) / 64 - u[2:] / 32
            if step % 7 == 3:
                continue
            if step == 2900:
                break
            kick = yield step, u
            u[0] += kick or 0
        return "done"
    finally:
        log.append(step)


@pytest.mark.parametrize("last", [2000, 5000])
def test_the_work_between_the_yields_of_a_generator(last):
    def run(u):
        log, peaks = [], []
        running = states(u, 3000, log)
        try:
            while (step := running.send(1 if peaks else None)[0]) < last:
                peaks.append(u[step])
        except StopIteration as stop:
            log.append(stop.value)
        running.close()
        return log, peaks

    bare(run, numbers(60_000))


def test_a_generator_that_is_itself_decorated():
    RUNNING.budget.charge(100, [], is_exact=False)  # What others have spent is not its concern.
    expected, found = numbers(60_000), numbers(60_000)
    with counting() as counts:
        assert sum(1 for _ in fusejit.fuse(states)(found, 3000, [])) == sum(
            1 for _ in states(expected, 3000, [])
        )
    np.testing.assert_array_equal(found, expected)
    assert counts.entries > 1000


@pytest.mark.parametrize("is_watched", [False, True])
def test_a_loop_whose_shapes_keep_changing_is_compiled_for_any_length(is_watched, monkeypatch):
    monkeypatch.setattr(sites, "_is_watched", lambda: is_watched)

    def attract(x, steps):
        first = second = None
        for step in range(steps):
            if step % 200 == 0:
                first, second = np.nonzero(np.abs(x[:, None] - x) < 1 + step / 1000)
            pull = np.clip(x[second] - x[first], -1, 1)
            x += np.bincount(first, pull > 5, len(x))

    x = np.random.default_rng(0).random(300) * 40
    with mock.patch.object(Region, "load", autospec=True, side_effect=Region.load) as loads:
        counts = bare(attract, x, 6000)
    assert counts.entries >= 28
    assert counts.python_trips < 200
    assert loads.call_count <= 4


def test_a_short_call_is_not_held_up_for_the_trips_of_earlier_ones():
    u, fused = numbers(1000), fusejit.fuse(until)
    with counting() as counts:
        for _ in range(300):
            fused(u, 50.0)
        assert not counts.entries
        for _ in range(3000):
            fused(u, 50.0)
    assert counts.entries


def test_an_object_that_hides_its_attributes_is_left_alone():
    def run(u, future):
        trips = 0
        while trips < future.limit:
            u[trips % 8] += 1
            trips += 1

    with contextlib.closing(asyncio.new_event_loop()) as events:
        future = events.create_future()
        future.limit = 400
        fusejit.fuse(run)(u := np.zeros(8), future)
    assert u.tolist() == [50] * 8


def over_own_lists(x):
    levels = [x / 2**k for k in range(4)]
    table = [[a * b for a in levels] for b in levels[1:]]
    steps = []
    for angle in np.arange(4) * np.pi / 4:
        steps.append(x * angle)
    return sum(item for row in table for item in row) + sum(step for step in steps[::-1])


def over_a_list_that_becomes_long(x):
    rows = [x]
    rows = list(x)
    return [row.sum() for row in rows]


def test_short_lists_that_a_function_makes_are_no_long_loops():
    x = np.ones((100, 3))
    assert not reaches_long_loops(over_own_lists, (x,), {})
    assert reaches_long_loops(over_a_list_that_becomes_long, (x,), {})
