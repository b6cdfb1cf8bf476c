"""Schedules of kinds that other compilers' lowering has got wrong."""

import numpy as np
import pytest

from fusejit import shift
from tests.schedules.harness import also_simulated
from tests.schedules.patterns import BX, TX, TY, merge, share, three_point_mean, tile


@pytest.mark.parametrize("reduces", [True, False])
def test_unswitch_over_a_remainder_that_is_not_monotonic(check, reduces):
    def function(x):
        return x.sum() if reduces else x + 1

    def schedule(s):
        out = s.outputs[0]
        i, j = out.axes + out.reduce_axes
        run, _ = out.split(j, 4)
        group, _ = out.split(out.merge(i, run), 4)
        out.unswitch(out.split(group, 1)[1])

    check(function, schedule, (4, 10))


def test_unswitch_keeps_idle_threads_out_of_shared_memory(check):
    def function(weights, x):
        scale = weights * 2
        return x * scale[:, None]

    def schedule(s):
        out, scale = s.outputs[0], s["scale"]
        (_, column), (i, j) = tile(out, 4, 8)
        out.bind({i: TY, j: TX})
        out.unswitch(column)
        # Only four of the eight threads along x have an element, and only one row of them.
        share(scale, out, column, rank=1)

    check(function, schedule, 13, (13, 27), scale=(4,))


@pytest.mark.parametrize("mark", ["unroll", "vectorize", "unswitch"])
def test_inner_split_that_does_not_divide_visits_nothing_twice(check, mark):
    def function(x):
        x += 1

    def schedule(s):
        out = s.outputs[0]
        _, inner = out.split(out.axes[0], 10)
        middle, last = out.split(inner, 4)
        getattr(out, mark)(middle if mark == "unswitch" else last)

    check(function, schedule, 40)


def test_axis_of_one_element_merged_and_split_unevenly(check):
    def function(x):
        t = x + 1
        return t.sum(axis=2)

    def schedule(s):
        out = s.outputs[0]
        i, one = out.axes
        _, padded = out.split(one, 3)
        run, _ = out.split(out.merge(i, padded), 4)
        s["t"].compute_at(out, run)

    check(function, schedule, (11, 1, 1))


@pytest.mark.parametrize("shape", [(7, 1), (1, 9)], ids=["column", "row"])
def test_broadcast_axis_merged_and_computed_innermost(check, shape):
    def function(small, x):
        t = small + 1
        u = t * 2
        return u + x

    def schedule(s):
        out = s.outputs[0]
        run, last = out.split(merge(out, out.axes), 4)
        s["t"].compute_at(out, run)
        s["u"].compute_at(out, last)

    check(function, schedule, shape, (7, 9))


@also_simulated
def test_buffers_refilled_under_a_branch_wait_for_their_readers(check):
    def function(x):
        a = three_point_mean(x)
        b = three_point_mean(a)
        return three_point_mean(b)

    def schedule(s):
        out = s.outputs[0]
        run, lane = out.split(out.axes[0], 8)
        block, step = out.split(run, 3)
        out.bind({block: BX, lane: TX})
        out.unswitch(block)
        for name in "xab":
            share(s[name], out, step, rank=1)

    check(function, schedule, 77, x=(14,), a=(12,), b=(10,))


def test_shared_buffers_at_different_depths(check):
    def function(x, y):
        row = x + 1
        run = y + 2
        return row[:, ::-1] + shift(run, (0, 1)) + run

    def schedule(s):
        out = s.outputs[0]
        i, j = out.axes
        step, lane = out.split(j, 8)
        out.bind({lane: TX})
        share(s["row"], out, i, rank=1)
        share(s["run"], out, step, rank=1)

    check(function, schedule, (5, 21), (5, 21), row=(1, 21), run=(1, 9))


@pytest.mark.parametrize("threads", [24, 64])
def test_consecutive_block_reductions_keep_their_partial_results_apart(check, threads):
    def function(x):
        most = x.max(axis=1, keepdims=True)
        total = (x - most).sum(axis=1, keepdims=True)
        return x + total

    def schedule(s):
        out = s.outputs[0]
        row, column = out.axes
        out.bind({out.split(column, threads)[1]: TX})
        for stage in (s["most"], s["total"]):
            stage.compute_at(out, row, memory="shared")
            stage.bind({stage.split(stage.reduce_axes[0], threads)[1]: TX})

    check(function, schedule, (3, 150), most=(1, 1), total=(1, 1))


@pytest.mark.parametrize("memory", ["local", "shared"])
@pytest.mark.parametrize(("length", "depth"), [(7, 2), (8, 3), (13, 4)])
def test_prefetch_when_the_loop_is_shorter_than_the_depth(check, memory, length, depth):
    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        step, lane = out.split(out.axes[0], 8)
        cache.compute_at(out, step, memory=memory)
        cache.double_buffer(depth)
        if memory == "shared":
            out.bind({lane: TX})
            cache.bind({cache.axes[0]: TX})

    check(three_point_mean, schedule, length)


def test_constant_fill_of_shared_memory_stays_in_bounds(check):
    def function(x):
        ones = np.ones_like(x)
        return x + shift(ones, 1) + ones

    def schedule(s):
        out, ones = s.outputs[0], s["ones"]
        block, lane = out.split(out.axes[0], 8)
        out.bind({block: BX, lane: TX})
        ones.compute_at(out, block, memory="shared")
        ones.bind({ones.split(ones.axes[0], 4)[1]: TX})

    check(function, schedule, 21, ones=(9,))
