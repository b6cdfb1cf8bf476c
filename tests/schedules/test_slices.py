"""Unpadded shifts, which in NumPy are smaller slices. Numbered as in nvFuser's suite."""

import numpy as np
import pytest

from fusejit import shift
from tests.schedules.harness import also_simulated
from tests.schedules.patterns import (
    BLOCKS,
    BX,
    THREADS,
    TX,
    gpu_tile,
    merge,
    share,
    spread,
    tile,
    valid_five_point_mean,
)


def diffuse(x, weight):
    lap = 4 * x[:, 1:-1, 1:-1] - (
        x[:, 2:, 1:-1] + x[:, :-2, 1:-1] + x[:, 1:-1, 2:] + x[:, 1:-1, :-2]
    )
    across = lap[:, 1:-1, 1:] - lap[:, 1:-1, :-1]
    flux_x = np.where(across * (x[:, 2:-2, 2:-1] - x[:, 2:-2, 1:-2]) > 0, 0, across)
    down = lap[:, 1:, 1:-1] - lap[:, :-1, 1:-1]
    flux_y = np.where(down * (x[:, 2:-1, 2:-2] - x[:, 1:-2, 2:-2]) > 0, 0, down)
    change = flux_x[:, :, 1:] - flux_x[:, :, :-1] + flux_y[:, 1:] - flux_y[:, :-1]
    return x[:, 2:-2, 2:-2] - weight[:, 2:-2, 2:-2] * change


DIFFUSION_TILES = {"lap": (1, 10, 34), "flux_x": (1, 8, 33), "flux_y": (1, 9, 32)}


def test_33_horizontal_diffusion(check):
    def function(x, weight, out):
        out[:, 2:-2, 2:-2] = diffuse(x, weight)

    def schedule(s):
        block = gpu_tile(s.outputs[0], 8, 32)
        for name in DIFFUSION_TILES:
            share(s[name], s.outputs[0], block)

    check(function, schedule, *[(2, 19, 41)] * 3, **DIFFUSION_TILES)


def test_34_horizontal_diffusion_unswitched(check):
    def schedule(s):
        out = s.outputs[0]
        outer, (level, *inner) = tile(out, 16, 8, 32)
        spread(out, outer, BLOCKS)
        spread(out, inner, THREADS)
        out.unswitch(outer[-1])
        for name in DIFFUSION_TILES:
            share(s[name], out, level)

    check(diffuse, schedule, *[(17, 12, 39)] * 2, **DIFFUSION_TILES)


def diagonals(x):
    t = x + 1
    return t[:-2, 2:] + t[2:, :-2]


def reduce_in_one_block(total, t, flat):
    _, inner = tile(total, 4, 8, axes=total.reduce_axes)
    spread(total, [merge(total, inner)] if flat else inner, THREADS)
    t.compute_at(total, None, memory="shared")
    _, inner = tile(t, 4, 8)
    spread(t, [merge(t, inner)] if flat else inner, THREADS)


@also_simulated
@pytest.mark.parametrize("flat", [False, True], ids=["54", "55"])
def test_total_of_the_valid_part(check, flat):
    def function(x):
        return diagonals(x).sum()

    check(function, lambda s: reduce_in_one_block(s.outputs[0], s["t"], flat), (19, 21), t=(19, 21))


@pytest.mark.parametrize("statistic", ["mean", "var"])
def test_56_statistics_of_the_valid_part(check, statistic):
    def function(x):
        return getattr(diagonals(x), statistic)()

    def schedule(s):
        reduce_in_one_block(s.outputs[0], s["t"], flat=True)

    check(function, schedule, (19, 21), rtol=1e-5, t=(19, 21))


def test_57_padded_and_unpadded_shift_under_a_merge(check):
    def function(x):
        t = x + 1
        return shift(t, (1, -1))[:-1, 1:] + t[1:, :-1]

    def schedule(s):
        s["t"].compute_root()
        for stage in (s["t"], s.outputs[0]):
            merge(stage, stage.axes)

    check(function, schedule, (9, 11), t=(9, 11))


def test_58_grid_reduction_of_a_chain(check):
    def function(x):
        t = x + 1
        once = t[:-1, 1:]
        twice = once[:-1, 1:]
        return twice.sum()

    def schedule(s):
        total = s.outputs[0]
        outer, inner = tile(total, 4, 8, axes=total.reduce_axes)
        spread(total, outer, BLOCKS)
        spread(total, inner, THREADS)
        share(s["t"], total, outer[-1])
        share(s["once"], total, outer[-1])

    check(function, schedule, (19, 21), t=(4, 8), once=(4, 8))


def test_59_rfactor_of_the_valid_part(check):
    def function(x):
        t = x + 1
        return t[:-1, 1:].sum()

    def schedule(s):
        total = s.outputs[0]
        outer, inner = tile(total, 4, 8, axes=total.reduce_axes)
        total.rfactor(*outer)
        spread(total, inner, THREADS)

    check(function, schedule, (19, 21))


def test_60_partial_padding(check):
    def function(x):
        t = x + 1
        return (shift(t, (2, -2)) + shift(t, (-3, 2)))[1:-1, :-1].sum()

    check(
        function, lambda s: reduce_in_one_block(s.outputs[0], s["t"], False), (19, 21), t=(19, 21)
    )


def test_61_tiles_cover_only_the_valid_range(check):
    def function(x):
        t = x + 1
        return t[:-2] + t[2:]

    def schedule(s):
        share(s["t"], s.outputs[0], gpu_tile(s.outputs[0], 8), rank=1)

    (kernel,) = check(function, schedule, 18, t=(10,))
    assert kernel.grid == (2, 1, 1)


def test_62_larger_sibling_is_not_cut_short(check):
    def function(x):
        t = x + 1
        return t[:-2] + t[2:], t + 1

    def schedule(s):
        out = s.outputs[0]
        s["t"].compute_at(out, out.split(out.axes[0], 4)[0])

    assert len(check(function, schedule, 18, t=(6,))) == 1


def test_63_halo_of_unequal_sides(check):
    def function(x):
        t = x + 1
        return t[:-3, :-3] + t[3:, 3:]

    def schedule(s):
        share(s["t"], s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    (kernel,) = check(function, schedule, (35, 35), t=(7, 11))
    assert np.prod(kernel.grid) == 8 * 4


def test_64_chain_of_valid_stencils(check):
    def function(x):
        mean = valid_five_point_mean(x)
        return valid_five_point_mean(mean)

    def schedule(s):
        out = s.outputs[0]
        block = gpu_tile(out, 16, 16)
        share(s["x"], out, block)
        share(s["mean"], out, block)

    (kernel,) = check(function, schedule, (68, 68), x=(20, 20), mean=(18, 18))
    assert np.prod(kernel.grid) == 4 * 4


def test_65_producer_split_over_its_own_range(check):
    def function(x):
        left = x[:, :-1]
        return left + 1

    def schedule(s):
        out, left = s.outputs[0], s["left"]
        left.compute_at(out, out.axes[0], memory="shared")
        for stage in (out, left):
            stage.bind({stage.split(stage.axes[1], 4)[1]: TX})

    check(function, schedule, (10, 11), left=(1, 10))


def test_66_each_stage_split_over_its_own_range(check):
    def function(x):
        t = x + 1
        left = t[:-1]
        return left + 1

    def schedule(s):
        out = s.outputs[0]
        for stage in (s["t"], s["left"], out):
            stage.split(stage.axes[0], 4)
        for stage in (s["t"], s["left"]):
            stage.compute_at(out, None, memory="shared")

    check(function, schedule, 9, t=(8,), left=(8,))


def test_85_merged_loops_leave_the_invalid_row_alone(check):
    def function(whole, rest):
        x = whole[:2]
        rest[:-1] = x[1:] + 1
        return shift(x, (-1, 0))

    def schedule(s):
        for out in s.outputs:
            out.bind({out.split(merge(out, out.axes), 4)[0]: BX})

    check(function, schedule, (3, 2), (2, 2))
