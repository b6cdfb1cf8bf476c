"""Signals and other threads get their turn while a compiled loop runs."""

import contextlib
import signal
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusejit
from tests.loops.helpers import counting, numbers

FOREVER = 10**15


class State:
    def __init__(self):
        self.u, self.v, self.steps, self.stops = np.zeros(300), np.zeros(300), 0, False


@contextlib.contextmanager
def ticking(handler):
    """Calls the handler after each 10 ms of CPU time."""
    before = signal.signal(signal.SIGVTALRM, lambda *_: handler())
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.01, 0.01)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


def ctrl_c_once_written(array):
    def handler():
        if array[0]:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
            raise KeyboardInterrupt

    return ticking(handler)


def advance(state, steps):
    for _ in range(steps):
        state.v[:] = state.u + 1
        state.u, state.v = state.v, state.u
        state.steps += 1


def test_ctrl_c_comes_between_two_steps():
    state = State()
    with ctrl_c_once_written(state.u), counting() as counts, pytest.raises(KeyboardInterrupt):
        fusejit.fuse(advance, backend="cpu")(state, FOREVER)
    assert counts.python_trips == 0 < state.steps
    assert (state.u == state.steps).all()
    assert (state.v == state.steps - 1).all()


@pytest.mark.parametrize("rows", [1, 50])
def test_ctrl_c_stops_a_loop_that_calls_nothing(rows):
    def count(cell, rows, trips):
        for _ in range(rows):
            for i in range(trips):
                cell[0] = cell[0] / 2 + i
                cell[1] = i

    cell = np.zeros(2)
    with ctrl_c_once_written(cell), pytest.raises(KeyboardInterrupt):
        fusejit.fuse(count, backend="cpu")(cell, rows, FOREVER)
    assert cell[0] == 2 * cell[1] - 2 > 0


def test_a_loop_that_catches_ctrl_c_itself():
    def run(state):
        while True:
            try:
                advance(state, FOREVER)
            except KeyboardInterrupt:
                return "caught"

    state = State()
    with ctrl_c_once_written(state.u):
        assert fusejit.fuse(run, backend="cpu")(state) == "caught"


def test_a_signal_handler_sees_the_state_and_may_stop_the_loop():
    def run(state):
        while not state.stops:
            state.steps += 1

    def stop(number, frame):
        state.stops = state.steps > 0

    state, before = State(), signal.signal(signal.SIGTERM, stop)
    try:
        with ticking(lambda: signal.raise_signal(signal.SIGTERM)), counting() as counts:
            fusejit.fuse(run, backend="cpu")(state)
    finally:
        signal.signal(signal.SIGTERM, before)
    assert counts.python_trips <= 1 < state.steps


def test_the_handler_of_any_signal_may_stop_the_loop():
    def run(state, limit):
        trips = 0
        while not state.stops and trips < limit:
            state.u[trips % 8] += 1
            trips += 1
        return trips

    def stop():
        state.stops = bool(state.u[0] > 10**6)

    state, limit = State(), 10**9
    with counting() as counts, ticking(stop):
        trips = fusejit.fuse(run)(state, limit)
    assert counts.entries and state.u.sum() == trips < limit


def test_another_thread_may_stop_the_loop():
    def run(state, started):
        started.set()
        while not state.stops:
            state.steps += 1

    state, started = State(), threading.Event()
    with ThreadPoolExecutor(1) as pool:
        done = pool.submit(fusejit.fuse(run, backend="cpu"), state, started)
        while not (state.steps > 10**6 or done.done()):
            started.wait()
            threading.Event().wait(0.01)
        state.stops = True
        done.result()


def test_threads_run_one_loop_at_once():
    def run(u):
        for t in range(2000):
            u = np.roll(u, 1) + t % 3
        return u

    fused, inputs = fusejit.fuse(run, backend="cpu"), [numbers(300, seed=seed) for seed in range(6)]
    with ThreadPoolExecutor(3) as pool:
        np.testing.assert_array_equal(list(pool.map(fused, inputs)), list(map(run, inputs)))
