"""What is inlined, what is staged in a tile, and where one kernel ends."""

import numpy as np
import pytest

from benchmarks.programs.core import blur, harris
from fusejit import ScheduleError
from tests.planning.helpers import check, field, plan_of


def lines(plan):
    return sum(len(kernel.source.splitlines()) for kernel in plan.kernels)


def chain(depth):
    def smooth(a):
        # Alternating constants and axes keep the recorder from rolling the loop.
        for k in range(depth):
            rolled = np.roll(a, 1, k * k // 3 % 2) + np.roll(a, -1, k * k // 5 % 2)
            a = rolled * 0.25 + a * 0.5 if bin(k).count("1") % 2 else (rolled + a) / 3
        return a

    return smooth


def test_deep_stencil_chains_grow_in_proportion(backend):
    short, long = (lines(plan_of(chain(n), field(70, 72), backend=backend)) for n in (8, 24))
    assert long < 6 * short


def test_deep_stencil_chains_are_right(backend):
    check(chain(7), field(21, 37), backend=backend)


def test_a_reduction_is_computed_once(backend):
    plan = plan_of(lambda a: a - a.max(axis=0), field(300, 301), backend=backend)
    assert "maximum" in plan.kernels[0].source
    assert "maximum" not in plan.kernels[-1].source


def test_outputs_that_share_work_share_a_kernel(backend):
    def polar(z):
        grown = np.exp(z)
        return grown + 1, grown * z

    (kernel,) = plan_of(polar, field(30, 31), backend=backend).kernels
    assert check(polar, field(30, 31), backend=backend, rtol=1e-15) == 1
    assert "grown = exp(" in kernel.source


def test_a_repeated_expression_is_computed_once():
    (kernel,) = plan_of(lambda a: np.exp(a) / (1 + np.exp(a)), field(300)).kernels
    assert kernel.source.count("exp(") == 1


def test_a_costly_broadcast_value_gets_a_kernel_of_its_own():
    plan = plan_of(lambda a, row: a * np.exp(np.sin(row)), field(300, 301), field(301))
    assert ["exp(" in kernel.source for kernel in plan.kernels] == [True, False]


def test_a_value_under_two_periods_is_not_staged(backend):
    def rolled_slices(a):
        grown = np.exp(a) * a
        inner = grown[1:] + grown[:-1]
        return np.roll(inner, 1, 0) + np.roll(inner, -1, 0)

    check(rolled_slices, field(40, 37), backend=backend, rtol=1e-14)
    for kernel in plan_of(rolled_slices, field(400, 370), backend=backend).kernels:
        assert all(b.shape[0] < 100 for b in kernel.buffers.values() if b.memory != "global")


def test_stages_around_a_partial_schedule_are_placed(backend):
    def first_pass_apart(s):
        s["rows"].compute_root()

    assert check(blur, field(21, 37), backend=backend, schedule=first_pass_apart) == 2


def gradients_together(s):
    out = s.outputs[0]
    row, _ = out.axes
    out.bind({row: "blockIdx.x"})
    s["iy"].compute_at(out, row)
    s["ix"].compute_with(s["iy"])


def test_staged_values_can_share_their_loops(backend):
    check(harris, field(9, 13), backend=backend, schedule=gradients_together)
    (kernel,) = plan_of(harris, field(9, 13), backend=backend, schedule=gradients_together).kernels
    assert kernel.buffers["ix"] == kernel.buffers["iy"]
    assert "ix_d" not in kernel.source


def test_staged_values_of_other_shapes_cannot_share_their_loops():
    def unlike(s):
        s["iy"].compute_at(s.outputs[0], s.outputs[0].axes[0])
        s["sxx"].compute_with(s["iy"])

    with pytest.raises(ScheduleError, match="shapes differ"):
        plan_of(harris, field(9, 13), schedule=unlike)


@pytest.mark.parametrize("function", [blur, harris])
def test_the_printed_schedule_gives_the_same_kernels(function, backend):
    image = field(300, 301, dtype=np.float32)
    automatic = plan_of(function, image, backend=backend)
    pasted = {}
    exec(automatic.schedule, pasted)
    manual = plan_of(function, image, backend=backend, schedule=pasted["schedule"])
    assert [k.source for k in manual.kernels] == [k.source for k in automatic.kernels]


def test_an_input_that_only_a_sibling_reads_is_cached_in_its_own_block(backend):
    def coupled(a, b):
        for _ in range(6):
            b[:] = np.roll(b, 1, 0) + np.roll(b, -1, 1)
            a += 1.0
        b[1:] += b[:-1]

    check(coupled, field(13, 9), field(13, 9), backend=backend, schedule=lambda s: s.time_tile(3))


def test_a_coarse_grid_with_a_wide_halo_is_not_computed_again_for_each_fine_row():
    def prolonged(a):
        coarse = np.sqrt(np.abs(a)) / (2.0 + a * a) // 0.001
        return blur(blur(blur(coarse.repeat(2, 0).repeat(2, 1))))

    kernels = plan_of(prolonged, field(300, 301)).kernels
    assert {k.buffers["coarse"].memory for k in kernels if "coarse" in k.buffers} == {"global"}
    check(prolonged, field(40, 41), backend="cpu")
