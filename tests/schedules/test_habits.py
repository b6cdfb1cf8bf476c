"""The same ideas as users write them: in another order, in part, or with every default."""

import itertools

import numpy as np
import pytest

import fusejit
from fusejit import gather, shift
from tests.schedules import syntax
from tests.schedules.harness import also_simulated, arrays, check_values, kernel, kernels
from tests.schedules.patterns import (
    BLOCKS,
    BX,
    BY,
    THREADS,
    TX,
    TY,
    TZ,
    blur,
    five_point_mean,
    gpu_tile,
    merge,
    share,
    spread,
    tile,
)


def test_order_of_calls_does_not_matter():
    def in_order(order):
        def schedule(s):
            out, rows, cache = s.outputs[0], s["rows"], s.cache("image")
            (row, column), (i, j) = tile(out, 4, 8)
            calls = [
                lambda: out.bind({row: BX, i: TY, j: TX}),
                lambda: share(rows, out, column),
                lambda: share(cache, out, column),
                lambda: cache.double_buffer(),
            ]
            for position in order:
                calls[position]()

        return schedule

    orders = itertools.permutations(range(4))
    assert (
        len({k.source for order in orders for k in kernels(blur, in_order(order), (20, 30))}) == 1
    )


def test_compute_point_follows_its_loop_through_a_later_split(check):
    def schedule(s):
        out = s.outputs[0]
        run, _ = out.split(out.axes[1], 4)
        s["rows"].compute_at(out, run)
        out.split(run, 2)

    check(blur, schedule, (9, 21), rows=(3, 4))


@pytest.mark.parametrize(
    ("flat", "loops"),
    [(False, ["range(ty, 6, 4)", "range(tx, 10, 8)"]), (True, ["range(tx, 60, 32)"])],
)
def test_shared_tile_left_unbound_is_filled_by_all_threads(check, flat, loops):
    def schedule(s):
        out = s.outputs[0]
        outer, inner = tile(out, 4, 8)
        spread(out, outer, BLOCKS)
        spread(out, [merge(out, inner)] if flat else inner, THREADS)
        s["x"].compute_at(out, outer[-1], memory="shared")

    check(five_point_mean, schedule, (11, 21), x=(6, 10))
    assert syntax.ranges(kernel(five_point_mean, schedule, (11, 21)).tree) == loops


def test_default_memory_inside_the_thread_loops(check):
    def schedule(s):
        out = s.outputs[0]
        gpu_tile(out, 4, 8)
        s["rows"].compute_at(out, out.axes[-1])

    (made,) = check(blur, schedule, (11, 21), rows=(3, 1))
    assert made.buffers["rows"].memory == "local"


def test_shared_memory_inside_a_thread_loop(check):
    def schedule(s):
        out = s.outputs[0]
        gpu_tile(out, 4, 8)
        share(s["rows"], out, out.axes[-2])

    check(blur, schedule, (11, 21))


def test_cache_serves_only_the_kernel_it_is_placed_in(check):
    def function(x):
        smooth = five_point_mean(x)
        return five_point_mean(x) - smooth[::-1]

    def schedule(s):
        s["smooth"].compute_root()
        share(s.cache("x"), s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    assert check(function, schedule, (11, 21))[-1].buffers["x"].shape == (6, 10)


@pytest.mark.parametrize("placed", ["image", "rows"])
def test_stage_computed_inside_another_staged_one(check, placed):
    def schedule(s):
        out, rows, cache = s.outputs[0], s["rows"], s["image"]
        (_, column), _ = tile(out, 4, 8)
        cache.compute_at(rows, rows.axes[0])
        if placed == "rows":
            rows.compute_at(out, column)

    check(blur, schedule, (11, 21), image=(1, 10 if placed == "rows" else 21))


def two_differences(x):
    t = x * x
    return t - shift(t, (0, 1)), t - shift(t, (1, 0))


@pytest.mark.parametrize("host", [0, 1])
def test_each_sibling_scheduled_alike(check, host):
    def schedule(s):
        blocks = [gpu_tile(out, 4, 8) for out in s.outputs]
        share(s["t"], s.outputs[host], blocks[host])

    assert len(check(two_differences, schedule, (11, 21), t=(5, 9))) == 1


@pytest.mark.parametrize("alike", [True, False])
def test_sibling_placed_in_the_loops_of_the_first(check, alike):
    def schedule(s):
        first, second = s.outputs
        block = gpu_tile(first, 4, 8)
        if alike:
            gpu_tile(second, 4, 8)
        second.compute_at(first, block)
        share(s["t"], first, block)

    assert len(check(two_differences, schedule, (11, 21), t=(5, 9))) == 1


def test_stage_placed_in_each_sibling_in_turn(check):
    def schedule(s):
        for out in s.outputs:
            share_at = gpu_tile(out, 4, 8)
            s["t"].compute_at(out, share_at, memory="shared")
        spread(s["t"], s["t"].axes, THREADS)

    assert len(check(two_differences, schedule, (11, 21), t=(5, 9))) == 1


def test_returned_stage_that_is_also_staged(check):
    def function(x):
        t = x * x
        return five_point_mean(t), t

    def schedule(s):
        share(s["t"], s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    (made,) = check(function, schedule, (11, 21), t=(6, 10))
    assert made.buffers["t"].memory == "shared"


def test_every_output_tiled_before_one_is_staged(check):
    def function(x):
        t = x * x
        return five_point_mean(t), t

    def schedule(s):
        blocks = [gpu_tile(out, 4, 8) for out in s.outputs]
        share(s["t"], s.outputs[0], blocks[0])

    assert len(check(function, schedule, (11, 21), t=(6, 10))) == 1


def test_kernel_keeps_the_users_names():
    def function(x):
        t = x * x
        return five_point_mean(t)

    def schedule(s):
        block = gpu_tile(s.outputs[0], 4, 8)
        for name in "xt":
            share(s[name], s.outputs[0], block)

    source = kernel(function, schedule, (11, 21)).source
    assert " t = cuda.shared.array(" in source
    assert " x_tile = cuda.shared.array(" in source


def test_returned_view_of_a_stage(check):
    def function(x):
        t = x * x
        mean = five_point_mean(t)
        return mean[1:-1, 1:-1]

    def schedule(s):
        share(s["t"], s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    check(function, schedule, (11, 21), t=(6, 10))


def test_interior_of_a_new_array(check):
    def function(x):
        rows = x[:, :-2] + x[:, 2:]
        out = np.zeros_like(x)
        out[1:-1, 1:-1] = rows[:-2] + rows[2:]
        return out

    def schedule(s):
        share(s["rows"], s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    check(function, schedule, (11, 21), rows=(6, 8))


def test_update_in_place_from_a_cached_tile(check):
    def function(u):
        u[1:-1, 1:-1] = (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:]) / 4

    def schedule(s):
        share(s.cache("u"), s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    check(function, schedule, (11, 21))


@pytest.mark.parametrize("mode", ["constant", "edge", "reflect", "symmetric", "wrap"])
@pytest.mark.parametrize("staged", ["x", "padded"])
def test_padded_tile(backend, mode, staged):
    def function(x):
        padded = np.pad(x, 1, mode=mode)
        return blur(padded)

    def schedule(s):
        share(s[staged], s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    check_values(function, schedule, (19, 37), backend=backend)
    (made,) = kernels(function, schedule, (19, 37), backend=backend)
    assert np.prod(made.buffers[staged].shape) <= (8 * 16 if staged == "x" else 6 * 10)


def row_sums(x):
    t = x + 1
    return t.sum(axis=1)


def partial_left_alone(out, serial, lane):
    out.bind({lane: TX})
    out.rfactor(serial)


def partial_bound_like_its_total(out, serial, lane):
    partial = out.rfactor(serial)
    out.bind({out.reduce_axes[0]: TX})
    partial.bind({partial.axes[-1]: TX})


def partial_bound_by_the_old_loop(out, serial, lane):
    partial = out.rfactor(serial)
    out.bind({lane: TX})
    partial.bind({lane: TX})


def partial_at_the_row(out, serial, lane):
    partial = out.rfactor(serial)
    out.bind({lane: TX})
    partial.compute_at(out, out.axes[0])


def partial_in_shared_memory(out, serial, lane):
    partial = out.rfactor(serial)
    share(partial, out, out.axes[0], rank=1)


def partial_in_its_own_kernel(out, serial, lane):
    out.rfactor(serial).compute_root()


def partial_on_blocks(out, serial, lane):
    partial = out.rfactor(lane)
    spread(partial, partial.axes, BLOCKS)
    partial.bind({lane: TX})


def partial_over_the_threads(out, serial, lane):
    out.bind({lane: TX})
    out.rfactor(lane)


def partial_inlined(out, serial, lane):
    out.rfactor(serial).inline()


def partial_of_a_partial(out, serial, lane):
    partial = out.rfactor(serial)
    partial.rfactor(partial.split(serial, 2)[1])


@pytest.mark.parametrize(
    "arrange",
    [
        partial_left_alone,
        partial_bound_like_its_total,
        partial_bound_by_the_old_loop,
        partial_at_the_row,
        partial_in_shared_memory,
        partial_in_its_own_kernel,
        partial_on_blocks,
        partial_over_the_threads,
        partial_inlined,
        partial_of_a_partial,
    ],
)
def test_places_for_partial_results(backend, arrange):
    def schedule(s):
        out = s.outputs[0]
        out.bind({out.axes[0]: BX})
        arrange(out, *out.split(out.reduce_axes[0], 32))

    check_values(row_sums, schedule, (3, 101), backend=backend)


def test_stage_placed_at_a_loop_that_rfactor_has_moved(check):
    def schedule(s):
        out = s.outputs[0]
        serial, lane = out.split(out.reduce_axes[0], 32)
        out.rfactor(serial)
        out.bind({lane: TX})
        share(s["t"], out, serial, rank=1)

    check(row_sums, schedule, (3, 101))
    assert kernel(row_sums, schedule, (3, 101)).buffers["t"].shape == (1, 32)


@also_simulated
def test_cache_around_a_factored_convolution(check):
    def function(x, filters):
        windows = gather(x, (1, 3, 3), ((0, 0), (1, 1), (1, 1)))[:, :, :, 0]
        products = windows[None] * filters[:, :, None, None]
        return products.sum(axis=(1, 4, 5))

    def schedule(s):
        out = s.outputs[0]
        (_, column), (i, j) = tile(out, 4, 8)
        serial, lane = out.split(out.reduce_axes[0], 2)
        out.reorder(serial, lane, i, j)
        out.bind({out.axes[0]: BX, lane: TZ, i: TY, j: TX})
        share(s.cache("x"), out, column, rank=3)
        out.rfactor(*(axis for axis in out.reduce_axes if axis is not lane))

    check(function, schedule, (3, 6, 11), (2, 3, 3, 3), x=(3, 6, 10))


def test_mean_and_variance_share_a_stage_and_their_loops(check):
    def function(x):
        t = x + 1
        both = t[:-2, 2:] + t[2:, :-2]
        return both.mean(), both.var()

    def schedule(s):
        for out in s.outputs:
            outer, inner = tile(out, 4, 8, axes=out.reduce_axes)
            out.bind({merge(out, inner): TX})
        t = s["t"]
        t.compute_at(out, outer[-1], memory="shared")
        t.bind({merge(t, t.axes): TX})

    assert len(check(function, schedule, (19, 21), rtol=1e-5, t=(6, 10))) == 1


def test_named_mean_and_variance_in_a_normalisation(check):
    def function(x):
        mean = x.mean(axis=1, keepdims=True)
        variance = x.var(axis=1, keepdims=True)
        return (x - mean + 100) / np.sqrt(variance)

    def schedule(s):
        out = s.outputs[0]
        row, column = out.axes
        out.bind({row: BX, out.split(column, 32)[1]: TX})
        for stage in (s["mean"], s["variance"]):
            stage.compute_at(out, row)
            stage.bind({stage.split(stage.reduce_axes[0], 32)[1]: TX})

    assert len(check(function, schedule, (3, 101), rtol=1e-5)) == 1


def test_reduction_bound_but_not_placed(check):
    def function(x):
        total = x.sum(axis=1)
        return shift(total, 1)

    def schedule(s):
        total = s["total"]
        total.bind({total.axes[0]: BY, total.split(total.reduce_axes[0], 32)[1]: TX})

    assert len(check(function, schedule, (5, 101))) == 2


def test_whole_reduced_axis_on_threads(check):
    def schedule(s):
        out = s.outputs[0]
        out.bind({out.axes[0]: BX, out.reduce_axes[0]: TX})

    check(row_sums, schedule, (3, 101))


def test_window_loops_unrolled(check):
    def function(x):
        return gather(x, (3, 3), 1).mean(axis=(2, 3))

    def schedule(s):
        out = s.outputs[0]
        share(s["x"], out, gpu_tile(out, 4, 8))
        for axis in out.reduce_axes:
            out.unroll(axis)

    check(function, schedule, (11, 21), x=(6, 10))


def steps(u):
    for _ in range(7):
        rows = (u + shift(u, (0, 1)) + shift(u, (0, -1))) / 3
        u = (rows + shift(rows, (1, 0)) + shift(rows, (-1, 0))) / 3
    return u


@pytest.mark.parametrize("count", [1, 2, 3])
def test_tiles_inside_a_time_loop(check, count):
    def schedule(s):
        s.time_tile(count)
        out = s.outputs[0]
        share(s["rows"], out, gpu_tile(out, 4, 8))

    check(steps, schedule, (11, 21), rows=(6, 8))


def test_outputs_has_one_stage_for_each_array(check):
    def function(u):
        u[1:-1] = u[:-2] + u[2:]
        u[0] = u[1]
        u[-1] = 0

    def schedule(s):
        (out,) = s.outputs
        gpu_tile(out, 4, 8)

    assert (8, 4, 1) in [made.block for made in kernels(function, schedule, (11, 21))]
    check(function, schedule, (11, 21))


def test_printed_schedule_gives_the_same_kernels(backend):
    def function(x):
        return (x + 1).var(axis=1)

    def schedule(s):
        out = s.outputs[0]
        partial_bound_like_its_total(out, *out.split(out.reduce_axes[0], 32))

    plan = fusejit.fuse(function, backend=backend, schedule=schedule).explain(*arrays([(9, 101)]))
    exec(plan.schedule, pasted := {})
    again = kernels(function, pasted["schedule"], (9, 101), backend=backend)
    assert [made.source for made in again] == [made.source for made in plan.kernels]
