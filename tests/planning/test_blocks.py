"""Writes become versions of arrays, and blocks end where they must or had better."""

import numpy as np
import pytest

from tests.planning.helpers import check, field, plan_of


def overwritten_interior(u):
    u[1:-1] = 7.0
    u[1:-1] = 2.0


def dead_temporary(a):
    scratch = np.zeros_like(a)
    scratch[1:] = np.exp(a[1:])
    return a + 1.0


def framed(a):
    out = np.zeros_like(a)
    out[1:-1, 1:-1] = a[2:, 1:-1] - a[:-2, 1:-1]
    return out


def ghost_cells(a):
    g = np.empty((a.shape[0] + 2, a.shape[1]))
    g[1:-1] = a
    g[0], g[-1] = g[-2], g[1]
    return g[2:] - g[:-2]


def planes(a):
    out = np.empty((3, *a.shape))
    shared = np.sqrt(np.abs(a))
    for k in range(3):
        out[k] = shared * (k + 1.0)
    return out


def four_walls(p):
    p[:, -1] = p[:, -2]
    p[0] = p[1]
    p[:, 0] = p[:, 1]
    p[-1] = 0.0


@pytest.mark.parametrize(
    "function", [overwritten_interior, dead_temporary, framed, ghost_cells, planes, four_walls]
)
def test_piecewise_writes_fuse_into_one_kernel(function, backend):
    assert check(function, field(13, 37), backend=backend) == 1


def point_source(u):
    u *= 0.5
    u[6, 9] += 1.0


def walls_after_update(u):
    u += 1.0
    u[0] = u[1]
    u[:, -1] = u[:, -2]


@pytest.mark.parametrize("function", [point_source, walls_after_update])
def test_thin_writes_after_a_large_one_are_a_kernel_of_their_own(function, backend):
    assert check(function, field(13, 37), backend=backend) == 2


def red_black(u):
    for i, j in [(1, 1), (2, 2), (1, 2), (2, 1)]:
        u[i:-1:2, j:-1:2] = u[i - 1 : -2 : 2, j:-1:2] + u[i:-1:2, j + 1 :: 2]


def test_interleaved_lattices_are_updated_in_place(backend):
    assert check(red_black, field(14, 38), backend=backend) <= 4


def diagonal(a):
    a += 1.0
    a.reshape(-1)[:: a.shape[1] + 1] = 0.0
    return a * 2.0


def value_outlives_its_source(a, b):
    old = a * 3.0 + b
    a[1:] = 0.5
    b[:] = a[::-1]
    a[0] = b[1]
    return old + b


def many_rows(a):
    for k in [*range(0, 40, 2), *range(39, 0, -6), 3, 17, 4]:
        a[k] = a[(k * 7) % 40] + k * k


def overlapping_strides(a):
    a[::2] = 1.0
    a[::3] += 2.0
    a[5:20:4] *= a[6:21:4]


@pytest.mark.parametrize("function", [diagonal, many_rows, overlapping_strides])
def test_awkward_writes_keep_their_order(function, backend):
    check(function, field(40, 41), backend=backend)


def test_a_value_is_kept_when_its_source_is_overwritten(backend):
    check(value_outlives_its_source, field(9, 11), field(9, 11, seed=1), backend=backend)


def test_dead_work_is_not_computed():
    (kernel,) = plan_of(dead_temporary, field(13, 37)).kernels
    assert "exp" not in kernel.source


def test_a_small_write_touches_only_its_region():
    def corner(a):
        a[:40, :40] += 1.0

    (kernel,) = plan_of(corner, np.zeros((4000, 4000))).kernels
    assert [buffer.shape for buffer in kernel.buffers.values()] == [(40, 40)]


def accumulated_laplacian(u):
    out = 4.0 * u
    out[1:] -= u[:-1]
    out[:-1] -= u[1:]
    out[:, 1:] -= u[:, :-1]
    out[:, :-1] -= u[:, 1:]
    return out


def accumulated_fluxes(u, change):
    across, down = u[:, 1:] - u[:, :-1], u[1:] - u[:-1]
    change[:, :-1] += across
    change[:, 1:] -= across
    change[:-1] += down
    change[1:] -= down


def test_updates_that_differ_only_at_the_borders_are_one_pass(backend):
    u = field(37, 41)
    assert check(accumulated_laplacian, u, backend=backend) == 1
    assert check(accumulated_fluxes, u, field(37, 41, seed=1), backend=backend) == 1
