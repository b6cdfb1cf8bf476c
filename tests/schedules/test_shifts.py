"""Zero-filled shifts. The numbers are the cases' places in nvFuser's shift and gather suite."""

import numpy as np
import pytest

from fusejit import shift
from tests.schedules.harness import also_simulated
from tests.schedules.patterns import (
    BLOCKS,
    BX,
    THREADS,
    TX,
    TY,
    five_point_mean,
    gpu_tile,
    leave_alone,
    merge,
    share,
    spread,
    three_point_mean,
    tile,
)


def moved_right(x):
    t = x + 1
    return shift(t, (0, 1))


def chain_moved(offsets):
    def function(x):
        a = x + 1
        b = a + 2
        return shift(b, offsets)

    return function


def in_runs_of(length, *names):
    """Compute the named stages for each run along the output's last axis."""

    def schedule(s):
        out = s.outputs[0]
        run, _ = out.split(out.axes[-1], length)
        for name in names:
            s[name].compute_at(out, run)

    return schedule


def test_01_four_directions(check):
    def function(x):
        return shift(x, (-1, 0)), shift(x, (0, 1)), shift(x, (2, 2)), shift(x, (-2, -2))

    check(function, leave_alone, (9, 11))


def test_02_every_stage_in_global_memory(check):
    def function(x):
        t = x + 1
        a = x + 2
        b = a + 3
        around = shift(b, (-1, 0)) + shift(b, (0, -1)) + shift(b, (1, 0)) + shift(b, (0, 0))
        return shift(t, (-1, 0)), around

    def schedule(s):
        for name in "tab":
            s[name].compute_root()

    kernels = check(function, schedule, (9, 11), t=(9, 11), a=(9, 11), b=(9, 11))
    assert {buffer.memory for k in kernels for buffer in k.buffers.values()} == {"global"}


def test_03_shifted_axis_inside_the_compute_point(check):
    def schedule(s):
        out = s.outputs[0]
        s["t"].compute_at(out, out.axes[0], memory="global")

    (kernel,) = check(moved_right, schedule, (20, 21), t=(1, 20))
    assert kernel.buffers["t"].memory == "global"


@pytest.mark.parametrize("place", ["inline", "innermost"])
def test_04_shifted_axis_outside_the_compute_point(check, place):
    def function(x):
        a = x + 1
        b = a + 2
        moved = shift(b, (-1, 0))
        return moved + 3

    def schedule(s):
        out = s.outputs[0]
        for stage in (s["a"], s["b"], s["moved"]):
            stage.inline() if place == "inline" else stage.compute_at(out, out.axes[-1])

    check(function, schedule, (9, 11), b=None if place == "inline" else (1, 1))


@also_simulated
def test_05_two_outputs_share_a_run(check):
    def function(x):
        t = x + 1
        return shift(t, (0, 1)), shift(t, (0, -2))

    def schedule(s):
        runs = [out.split(out.axes[1], 4)[0] for out in s.outputs]
        s["t"].compute_at(s.outputs[0], runs[0])

    assert len(check(function, schedule, (9, 11), t=(1, 7))) == 1


def test_06_halo_reaches_only_what_is_shifted(check):
    def function(x):
        a = x + 1
        b = a + 1
        left = shift(b, (0, -1))
        right = shift(b, (0, 1))
        other = x + 2
        return left + right, shift(other, (0, 0)) + 1

    def schedule(s):
        in_runs_of(4, "a", "b", "left", "right")(s)
        second = s.outputs[1]
        s["other"].compute_at(second, second.split(second.axes[1], 4)[0])

    check(function, schedule, (9, 11), a=(1, 6), b=(1, 6), right=(1, 4), other=(1, 4))


def test_07_haloed_axis_split_again(check):
    def schedule(s):
        in_runs_of(8, "a", "b")(s)
        s["a"].split(s["a"].axes[1], 4)

    check(chain_moved((0, 1)), schedule, (9, 21), a=(1, 8), b=(1, 8))


@pytest.mark.parametrize("double", [False, True])
def test_08_three_points_from_registers(check, double):
    def schedule(s):
        in_runs_of(4, "x")(s)
        if double:
            s.cache("x").double_buffer()

    check(three_point_mean, schedule, 99, x=(6,))


def nine_point_mean(x):
    return sum(shift(x, (i, j)) for i in (-1, 0, 1) for j in (-1, 0, 1)) / 9


@pytest.mark.parametrize("function", [five_point_mean, nine_point_mean], ids=["09", "10"])
def test_tile_double_buffered_in_registers(check, function):
    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        (_, column), _ = tile(out, 4, 8)
        cache.compute_at(out, column)
        cache.double_buffer()

    check(function, schedule, (19, 21), x=(6, 10))


def test_11_run_in_shared_memory(check):
    def schedule(s):
        out = s.outputs[0]
        run, lane = out.split(out.axes[1], 32)
        out.bind({lane: TX})
        share(s["t"], out, run, rank=1)

    check(moved_right, schedule, (10, 101), t=(1, 32))


@also_simulated
def test_12_three_points_double_buffered_in_shared_memory(check):
    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        run, lane = out.split(out.axes[0], 32)
        out.bind({lane: TX})
        share(cache, out, run, rank=1)
        cache.double_buffer()

    check(three_point_mean, schedule, 99, x=(34,))


def test_13_haloed_tile_has_more_elements_than_a_block_has_threads(check, backend):
    def schedule(s):
        share(s.cache("x"), s.outputs[0], gpu_tile(s.outputs[0], 32, 32))

    (kernel,) = check(five_point_mean, schedule, (35, 37), x=(34, 34))
    assert kernel.block == ((1, 1, 1) if backend == "cpu" else (32, 32, 1))


def merged_tiles(*names):
    def schedule(s):
        out = s.outputs[0]
        (_, column), inner = tile(out, 4, 4)
        merge(out, inner)
        for stage in map(s.__getitem__, names):
            stage.compute_at(out, column)
            merge(stage, stage.axes)

    return schedule


def test_14_merged_tile_with_one_shift(check):
    def function(x):
        t = x + 1
        return shift(t, (-1, 1))

    check(function, merged_tiles("t"), (19, 21), t=(4, 4))


def test_15_merged_tile_with_opposite_shifts(check):
    def function(x):
        t = x + 1
        return shift(t, (1, -1)) + shift(t, (-1, 1))

    check(function, merged_tiles("t"), (19, 21), t=(6, 6))


def test_16_unrelated_splits_in_global_memory(check):
    def function(x):
        t = x + 1
        right = shift(t, (0, 1))
        up = shift(t, (-1, 0))
        return right + up

    def schedule(s):
        for stage, factor in zip((s["t"], s["right"], s["up"]), (4, 8, 2), strict=True):
            stage.split(stage.axes[1], factor)
            stage.compute_root()
        merge(s["t"], s["t"].axes[1:])
        s.outputs[0].split(s.outputs[0].axes[1], 3)

    assert len(check(function, schedule, (19, 21), t=(19, 21))) == 4


def test_17_haloed_axis_split_and_merged_back(check):
    def schedule(s):
        in_runs_of(8, "a", "b")(s)
        merge(s["a"], s["a"].split(s["a"].axes[1], 4))

    check(chain_moved((0, 1)), schedule, (9, 21), a=(1, 8), b=(1, 8))


def test_18_two_levels_of_tiles_merged(check):
    def schedule(s):
        out = s.outputs[0]
        outer, inner = tile(out, 32, 32)
        coarse, fine = tile(out, 4, 4, axes=inner)
        block = merge(out, outer)
        out.bind({block: BX, merge(out, coarse + fine): TX})
        for stage in (s["a"], s["b"]):
            stage.compute_at(out, block, memory="shared")
            coarse, fine = tile(stage, 4, 4)
            stage.bind({merge(stage, coarse + fine): TX})

    check(chain_moved((1, 1)), schedule, (35, 37), a=(32, 32), b=(32, 32))


def test_19_flat_block_fills_a_haloed_tile(check):
    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        outer, inner = tile(out, 4, 32)
        spread(out, outer, BLOCKS)
        out.bind({merge(out, inner): TX})
        cache.compute_at(out, outer[1], memory="shared")
        cache.bind({merge(cache, cache.axes): TX})

    check(five_point_mean, schedule, (11, 69), x=(6, 34))


@pytest.mark.parametrize("second", [1, -1], ids=["20", "21"])
def test_shifts_in_a_row_neither_add_up_nor_cancel_at_the_edge(check, second):
    def function(x):
        once = shift(x, (0, 1))
        return shift(once, (0, second))

    check(function, in_runs_of(4, "once"), (9, 21), once=(1, 4))


def test_22_two_shifts_of_a_computed_stage(check):
    def function(x):
        t = x + 1
        once = shift(t, (0, 1))
        return shift(once, (0, 1))

    check(function, in_runs_of(4, "t", "once"), (9, 21), t=(1, 4), once=(1, 4))


def test_23_four_growing_shifts(check):
    def function(x):
        a = shift(x, (1, -1))
        b = shift(a, (2, -2))
        c = shift(b, (3, -3))
        return shift(c, (4, -4))

    check(function, merged_tiles(*"abc"), (19, 21), a=(4, 4), b=(4, 4), c=(4, 4))


@also_simulated
def test_24_halos_add_up_along_a_chain(check):
    def function(x):
        mean = five_point_mean(x)
        return five_point_mean(mean)

    def schedule(s):
        out = s.outputs[0]
        block = gpu_tile(out, 16, 16)
        share(s.cache("x"), out, block)
        share(s["mean"], out, block)

    (kernel,) = check(function, schedule, (23, 37), x=(20, 20), mean=(18, 18))
    assert kernel.buffers["x"].halo == ((2, 2), (2, 2))
    assert kernel.buffers["mean"].halo == ((1, 1), (1, 1))


def shifted_row_sums(x):
    t = x + 1
    sums = t.sum(axis=1)
    return shift(sums, 1)


@also_simulated
def test_25_shift_of_a_serial_reduction(check):
    def schedule(s):
        in_runs_of(4, "sums")(s)
        s["t"].inline()

    check(shifted_row_sums, schedule, (9, 11), sums=(4,))


@pytest.mark.parametrize("factored", [False, True], ids=["26", "27"])
def test_shift_of_a_block_reduction(check, factored):
    def schedule(s):
        out, sums = s.outputs[0], s["sums"]
        sums.compute_at(out, out.split(out.axes[0], 4)[0], memory="shared")
        serial, lane = sums.split(sums.reduce_axes[0], 32)
        if factored:
            sums.rfactor(serial)
        sums.bind({lane: TX})

    check(shifted_row_sums, schedule, (21, 101), sums=(4,))


@pytest.mark.parametrize("width", [1, 11], ids=["before", "after"])
def test_28_shift_along_a_broadcast_axis(check, width):
    def function(column, x):
        wide = np.broadcast_to(column[:, None], (9, width))
        moved = shift(wide, (0, 1))
        return moved + x

    check(function, lambda s: s["moved"].inline(), 9, (9, 11))


def test_29_shift_along_the_real_axis_of_a_broadcast(check):
    def function(column, x):
        moved = shift(column[:, None], (1, 0))
        return moved + x

    def schedule(s):
        out = s.outputs[0]
        s["moved"].compute_at(out, out.split(out.axes[0], 4)[0])

    check(function, schedule, 9, (9, 11), moved=(4, 1))


@also_simulated
def test_30_stencil_of_a_broadcast_in_shared_memory(check):
    def function(column, x):
        wide = np.broadcast_to(column[:, None], x.shape)
        return shift(wide, (1, 0)) + shift(wide, (0, 1)) + shift(wide, (-1, -1)) + x

    def schedule(s):
        out = s.outputs[0]
        (row, _), inner = tile(out, 4, 4)
        spread(out, inner, THREADS)
        share(s["wide"], out, row)

    check(function, schedule, 21, (21, 23), wide=(6, 23))


def sum_of_two_moved(x):
    a = x + 1
    b = x + 2
    both = a + b
    return shift(both, (0, 1)[-x.ndim :])


def test_31_barriers_between_three_stages(check):
    def schedule(s):
        out = s.outputs[0]
        run, lane = out.split(out.axes[1], 8)
        out.bind({lane: TX})
        share(s["a"], out, run, rank=1)
        share(s["both"], out, run, rank=1)
        s["b"].inline()

    check(sum_of_two_moved, schedule, (9, 21), a=(1, 8), both=(1, 8))


def test_32_barriers_outside_every_loop(check):
    def schedule(s):
        out = s.outputs[0]
        out.bind({out.axes[0]: TX})
        share(s["a"], out, None, rank=1)
        share(s["both"], out, None, rank=1)

    check(sum_of_two_moved, schedule, 99, a=(98,), both=(98,))


def test_35_max_pooling_from_eight_shifts(check):
    def function(x):
        most = x
        for i, j in [(i, j) for i in (-1, 0, 1) for j in (-1, 0, 1) if i or j]:
            most = np.maximum(most, shift(x, (0, i, j)))
        return most

    def schedule(s):
        out = s.outputs[0]
        (_, column), inner = tile(out, 8, 32)
        out.bind({out.axes[0]: BX, inner[0]: TY, inner[1]: TX})
        share(s.cache("x"), out, column)

    check(function, schedule, (3, 19, 37), x=(1, 10, 34))


def test_67_unswitched_inner_and_outer_loops(check):
    def function(x):
        t = x + 1
        moves = [shift(x, offsets) for offsets in [(-1, 0), (0, 1), (2, 2), (-2, -2)]]
        return *moves, shift(t, (0, -1))

    def schedule(s):
        for out, axis in zip(s.outputs[:4], (1, 0, 0, 1), strict=True):
            out.unswitch(out.axes[axis])
        last = s.outputs[4]
        row, lane = last.axes
        last.bind({lane: TX})
        last.unswitch(row)
        share(s["t"], last, row, rank=1)

    check(function, schedule, (9, 11), t=(1, 10))


def test_80_inner_split_that_does_not_divide(check):
    def function(x):
        t = x + 1
        return shift(t, -1)

    def schedule(s):
        out = s.outputs[0]
        _, inner = out.split(out.axes[0], 8)
        s["t"].compute_at(out, out.split(inner, 3)[0])

    check(function, schedule, 24, t=(3,))


def test_83_threads_between_two_splits(check):
    def function(x):
        copy = x.copy()
        return copy + shift(copy, 1) + shift(copy, -1)

    def schedule(s):
        out, copy = s.outputs[0], s["copy"]
        block, inner = out.split(out.axes[0], 1024)
        out.bind({block: BX, out.split(inner, 2)[0]: TX})
        copy.compute_at(out, block, memory="shared")
        copy.bind({copy.split(copy.axes[0], 2)[0]: TX})

    check(function, schedule, 3 * 1024, copy=(1026,))
