"""Programs against the rewrites that remove, merge or move a write or a read."""

import numpy as np
import pytest

from tests.planning.helpers import check, field


def gradient(x):
    g, f0 = np.empty_like(x), np.max(x * x)
    for i in range(len(x)):
        old = x[i]
        x[i] = old + 1e-3
        g[i] = (np.max(x * x) - f0) / 1e-3
        x[i] = old
    return g


def trial_step(u):
    old = u.copy()
    u += 1
    result = u * 2
    u[:] = old
    return result


def keep_edge(u):
    edge = u[-1]
    u *= 2
    u[-1] = edge


def keep_edge_in_a_loop(u):
    for _ in range(20):
        first = u[0]
        u += 0.1 * (np.roll(u, 1) + np.roll(u, -1) - 2 * u)
        u[0] = first


@pytest.mark.parametrize("function", [gradient, trial_step, keep_edge, keep_edge_in_a_loop])
@pytest.mark.parametrize("size", [3, 4, 37])
def test_a_saved_value_is_put_back(function, size):
    check(function, field(size), backend="checker")


def test_a_write_of_what_is_there_already_launches_nothing():
    def idle(u):
        u[1:] = u[1:]

    assert check(idle, field(9), backend="checker") == 0
