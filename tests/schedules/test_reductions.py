"""Every reduction under every way of sharing it out: serial, rfactor, warp, block and grid."""

import numpy as np
import pytest

import fusejit
from tests.schedules import syntax
from tests.schedules.harness import also_simulated, check_values, kernel, kernels
from tests.schedules.patterns import BX, BY, TX, TY, merge


def serial(s):
    out = s.outputs[0]
    out.split(out.reduce_axes[0], 7)


def factored(s):
    out = s.outputs[0]
    out.rfactor(out.split(out.reduce_axes[0], 7)[1])


def across_threads(count):
    def schedule(s):
        out = s.outputs[0]
        out.bind({out.axes[0]: BX, out.split(out.reduce_axes[0], count)[1]: TX})

    return schedule


def across_blocks(s):
    out = s.outputs[0]
    block, lane = out.split(out.reduce_axes[0], 32)
    out.bind({out.axes[0]: BY, block: BX, lane: TX})


WAYS = {
    "serial": serial,
    "rfactor": factored,
    "warp": across_threads(32),
    "block": across_threads(96),
    "odd block": across_threads(21),
    "grid": across_blocks,
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("reduction", [np.sum, np.argmax, np.var], ids=lambda f: f.__name__)
def test_sums_and_tuples(check, reduction, way):
    check(lambda x: reduction(x, axis=1), WAYS[way], (3, 150), rtol=1e-5)


@pytest.mark.parametrize("reduction", [np.min, np.any, np.mean, np.std], ids=lambda f: f.__name__)
def test_other_reductions_across_blocks(backend, reduction):
    check_values(
        lambda x: reduction(x, axis=1), across_blocks, (3, 150), backend=backend, rtol=1e-5
    )


def row_sums(x):
    return x.sum(axis=1)


def test_warp_reduction_uses_shuffles_alone():
    made = kernel(row_sums, across_threads(32), (3, 150))
    assert len(syntax.calls(made.tree, "shuffle_xor")) == 5
    assert (made.shared_bytes, syntax.barriers(made.tree)) == (0, 0)
    assert "shfl.sync.bfly" in made.ptx()


@also_simulated
def test_block_reduction_joins_its_warps_at_one_barrier(check):
    check(row_sums, across_threads(64), (2, 150))
    assert syntax.barriers(kernel(row_sums, across_threads(64), (2, 150)).tree) == 1


def test_rfactor_keeps_partial_results():
    def schedule(s):
        out = s.outputs[0]
        partial = out.rfactor(out.split(out.reduce_axes[0], 8)[0])
        partial.compute_at(out, out.axes[0])

    assert kernel(row_sums, schedule, (3, 150)).buffers["out_partial"].shape == (1, 8)


def test_variance_takes_one_pass():
    made = kernel(lambda x: x.var(axis=1), across_threads(32), (3, 150))
    assert len(syntax.loops(made.tree)) == 1


def test_grid_reduction_has_no_atomics_and_repeats_exactly(backend):
    x = np.random.default_rng(0).standard_normal((3, 500), np.float32)
    fused = fusejit.fuse(row_sums, backend=backend, schedule=across_blocks, strict=True)
    assert len({fused(x).tobytes() for _ in range(4)}) == 1
    assert not any("atom." in made.ptx() for made in kernels(row_sums, across_blocks, (3, 500)))


def test_reduction_over_one_element(check):
    check(row_sums, across_threads(32), (5, 1))


def test_column_sums_with_the_reduced_loop_outside(check):
    def schedule(s):
        out = s.outputs[0]
        block, lane = out.split(out.axes[0], 8)
        step, row = out.split(out.reduce_axes[0], 4)
        out.reorder(block, step, row, lane)
        out.bind({block: BX, row: TY, lane: TX})

    check(lambda x: x.sum(axis=0), schedule, (30, 21))


def test_total_over_merged_axes_needs_no_division(check):
    def schedule(s):
        out = s.outputs[0]
        step, lane = out.split(merge(out, out.reduce_axes), 32)
        out.bind({lane: TX})
        out.rfactor(step)

    check(lambda x: x.sum(), schedule, (30, 21))
    made = kernel(lambda x: x.sum(), schedule, (30, 21))
    assert [syntax.divisions(node) for node in syntax.accesses(made.tree, "x")] == [[]]
