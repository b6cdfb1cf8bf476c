"""Programs against the rewrites that remove, merge or move a write or a read."""

import numpy as np
import pytest

import fusejit
from fusejit.graph.pipeline import build_graph
from fusejit.graph.steps import leaves
from fusejit.ir.program import Write
from fusejit.ir.ranges import upper
from fusejit.testing.recording import record_segments
from tests.planning.helpers import check, field, plan_of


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


def narrow_column_feeds_wide_one(x, y):
    for t in range(12):
        x[t + 1, :, :1] = x[t, :, :1] * 0.5 + 1
        y += x[t, :, :1]


def test_a_loop_stays_outside_a_kernel_whose_points_share_an_element():
    def siblings(s):
        wide, narrow = sorted(s.outputs, key=lambda stage: stage.shape, reverse=True)
        narrow.compute_with(wide)
        wide.bind({wide.axes[-1]: "threadIdx.x"})

    x, y = field(13, 5, 3), field(5, 40)
    check(narrow_column_feeds_wide_one, x, y, backend="checker", schedule=siblings)


def band_with_walls(new, old):
    new[:7, 1:-1] = old[:7, 2:] + old[:7, :-2]
    new[:7, 0] = new[:7, -1] = 0.0


def band_in_a_loop(u, _):
    for _ in range(9):
        u[:7, 1:-1] = (u[:7, 2:] + u[:7, :-2]) * 0.5


def band_of_lattices(u, _):
    u[:7:2] = 1.0
    u[:7:3] = 2.0
    u[:7] *= 2.0


@pytest.mark.parametrize("function", [band_with_walls, band_in_a_loop, band_of_lattices])
def test_rows_that_another_worker_may_own_are_not_stored(function):
    u, other = field(13, 9), field(13, 9, seed=1)
    (segment,) = record_segments(function, (u, other))
    writes = [leaf for leaf in leaves(build_graph(segment).steps) if isinstance(leaf, Write)]
    assert max(upper(w.at[0], exact=True) for w in writes if not w.array.temporary) == 6
    check(function, u, other, backend="checker")


def test_a_sweep_over_a_temporary_stores_only_its_rows():
    def running(a):
        rows = np.empty_like(a)
        rows[0] = a[0]
        for t in range(1, 40):
            rows[t] = rows[t - 1] + a[t]
            rows[0] = rows[t] * 0.5
        return rows[0] + rows[-1]

    plan = plan_of(running, field(40, 9))
    assert {buffer.shape for k in plan.kernels for buffer in k.buffers.values()} == {(9,)}
    check(running, field(40, 9), backend="checker")


def read_before_it_is_covered(a, b):
    a[:] = 1.0
    seen = b * 2.0
    a[:] = 2.0
    return seen


def covered_only_on_the_last_trip(a, b):
    for t in range(len(a)):
        b += a[-1]
        a[t] = t


def same_expression_after_a_write(a, b):
    before = (a * 2.0).max()
    b[1:] = b[:-1] + 1.0
    return before, (a * 2.0).max()


def value_waits_past_a_loop(a, b):
    early = a * 3.0
    for _ in range(9):
        b[1:] = b[:-1] * 0.5
    return early + 1.0


def swap_and_swap_back(a, b):
    for _ in range(2):
        first = a[0]
        a[0] = b[-1]
        b[-1] = first


def original_changes_under_its_copy(a, b):
    u = a.copy()
    for _ in range(9):
        u = np.roll(u, 1) + a
        b += 1.0
    return u


def copy_is_replaced_only_in_part(a, b):
    u = a.copy()
    for _ in range(9):
        u[2:] = u[:-2] + b[2:]
    return u


def next_column_of_the_last_step(a, b):
    for t in range(1, len(a)):
        a[t, 1:] = b[t - 1, :-1] + a[t - 1, 1:]


@pytest.mark.parametrize(
    "function",
    [
        read_before_it_is_covered,
        covered_only_on_the_last_trip,
        same_expression_after_a_write,
        value_waits_past_a_loop,
        swap_and_swap_back,
        original_changes_under_its_copy,
        copy_is_replaced_only_in_part,
        next_column_of_the_last_step,
    ],
)
@pytest.mark.parametrize(
    "second", [lambda m: m[1].copy(), lambda m: m[0], lambda m: m.ravel()[3:68].reshape(13, 5)]
)
def test_each_rewrite_holds_when_arguments_are_apart_the_same_or_overlapping(function, second):
    plain, fused = field(2, 13, 5), field(2, 13, 5)
    wanted = function(plain[0], b := second(plain))
    got = fusejit.fuse(function, backend="checker", strict=True)(fused[0], c := second(fused))
    np.testing.assert_equal((got, fused, c), (wanted, plain, b))
