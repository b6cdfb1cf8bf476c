"""The function that SciPy's solvers call is compiled like the body of a loop."""

import functools

import numpy as np
import pytest

import fusejit
from fusejit.frontend.code.solvers import with_callback_changed
from tests.loops.helpers import agrees, numbers

integrate = pytest.importorskip("scipy.integrate")
optimize = pytest.importorskip("scipy.optimize")


def rates(t, y, growth=1.0):
    u = y.reshape(150, 150)
    spread = np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u
    return (spread + growth * u * (1 - u) * (u - 0.25) / (1 + u * u)).ravel()


def by_position(y):
    return integrate.solve_ivp(rates, (0, 12), y, max_step=0.01, t_eval=[12]).y


def by_name(y):
    return integrate.solve_ivp(
        fun=lambda t, y: rates(t, y, 0.5), t_span=(0, 12), y0=y, max_step=0.01, t_eval=[12]
    ).y


@pytest.mark.parametrize("function", [by_position, by_name])
def test_a_right_hand_side_runs_in_kernels(function):
    counts = agrees(function, np.abs(numbers(22_500)) / 10, fused=fusejit.fuse(function))
    assert counts.entries > 1000


def line(x, slope, lift):
    return slope * x + lift


@functools.wraps(line)
def wrapped_line(*args):
    return line(*args)


@pytest.mark.parametrize("model", [line, wrapped_line, functools.partial(line)])
def test_a_solver_sees_the_signature_of_the_users_function(model):
    def fit(x, y):
        return optimize.curve_fit(model, x, y)[0]

    agrees(fit, numbers(), numbers(seed=1), fused=fusejit.fuse(fit), must_compile=False)


def test_a_solvers_warning_has_the_users_line():
    def run(x):
        return optimize.minimize(lambda x: x @ x, x, options={"unknown": 1})

    with pytest.warns(optimize.OptimizeWarning) as caught:
        fusejit.fuse(run)(numbers(3))
    assert (caught[0].filename, caught[0].lineno) == (__file__, run.__code__.co_firstlineno + 1)


def test_an_error_in_the_users_function_has_its_line():
    def run(x):
        return optimize.minimize(lambda x: x[99] ** 2, x).x

    agrees(run, numbers(), fused=fusejit.fuse(run), raises=IndexError, must_compile=False)


@pytest.mark.parametrize("keywords", [{"workers": 2}, {"options": {"workers": 2}}])
def test_a_function_that_may_be_pickled_is_passed_as_it_is(keywords):
    assert with_callback_changed(str, (rates,), keywords) == ((rates,), keywords)
