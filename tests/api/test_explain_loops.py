"""`explain` says what a call would do with each long loop, and the call then does that."""

import inspect

import numpy as np
import pytest

import fusejit


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("FUSEJIT_BACKEND", "cpu")


def line_of(function, text):
    lines, first = inspect.getsourcelines(function)
    return first + next(at for at, line in enumerate(lines) if text in line)


def heat(u, steps):
    for _ in range(steps):
        u[1:-1] += 0.25 * (u[:-2] - 2 * u[1:-1] + u[2:])
    return u


def test_a_long_loop_is_read_once_and_nothing_is_compiled():
    u, before = np.linspace(0, 1, 500) ** 2, fusejit.stats()
    plan = fusejit.fuse(heat).explain(u, 10**7)
    (loop,) = plan.loops
    assert (loop.line.number, loop.is_compiled, loop.obstacles) == (line_of(heat, "for"), True, ())
    assert plan.kernels and "compiled to native code" in str(plan)
    assert fusejit.stats() == before
    assert np.array_equal(u, np.linspace(0, 1, 500) ** 2)


@pytest.mark.parametrize("steps", [2000, 200_000])
def test_the_call_does_what_was_said(steps):
    fused = fusejit.fuse(heat)
    (loop,) = fused.explain(np.ones(501), steps).loops
    before = fusejit.stats().launches
    fused(np.ones(501), steps)
    assert loop.is_compiled == (fusejit.stats().launches > before) == (steps > 2000)
    assert ("repaid only by" in str(loop)) != loop.is_compiled


def test_a_step_into_python_is_named_with_its_line():
    def filtered(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.25 * (u[:-2] - 2 * u[1:-1] + u[2:])
            u += 0.01 * np.sort(u)

    plan = fusejit.fuse(filtered, backend="cpu").explain(np.ones(500), 1000)
    ((obstacle,),) = (loop.obstacles for loop in plan.loops)
    assert (obstacle.line.number, obstacle.stops) == (line_of(filtered, "sort"), False)
    assert [call.line.number for call in plan.library_calls] == [obstacle.line.number]


def test_a_line_that_stops_compiled_code_is_named_with_what_to_change():
    def thinned(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.25 * (u[:-2] - 2 * u[1:-1] + u[2:])
            u = np.repeat(u[u > 0.0], 1)
        return u

    (loop,) = fusejit.fuse(thinned).explain(np.ones(500), 10**6).loops
    assert not loop.is_whole
    assert loop.first_stop.line.number == line_of(thinned, "repeat")
    assert loop.first_stop.advice in " ".join(str(loop).split())


def test_an_element_loop_is_one_loop_with_no_kernel():
    def sweep(u):
        for i in range(1, u.shape[0] - 1):
            for j in range(1, u.shape[1] - 1):
                u[i, j] = 0.25 * (u[i - 1, j] + u[i + 1, j] + u[i, j - 1] + u[i, j + 1])

    plan = fusejit.fuse(sweep).explain(np.ones((900, 900)))
    assert [loop.is_whole for loop in plan.loops] == [True]
    assert not plan.kernels


def test_an_error_that_comes_of_cutting_a_loop_short_is_reported_not_raised():
    def last_of_many(u):
        totals = []
        for _ in range(100_000):
            u *= 0.5
            totals.append(u.sum())
        return totals[500]

    assert "raises IndexError" in " ".join(
        str(fusejit.fuse(last_of_many).explain(np.ones(9))).split()
    )
