"""Each primitive that shapes or binds loops leaves its mark on the kernel."""

import ast

import numpy as np
import pytest

import fusejit
from fusejit import shift
from tests.schedules import syntax
from tests.schedules.harness import check_values, kernel, kernels
from tests.schedules.patterns import (
    BLOCKS,
    BX,
    BY,
    BZ,
    THREADS,
    TX,
    blur,
    five_point_mean,
    gpu_tile,
    merge,
    share,
    three_point_mean,
    tile,
)


def add_one(x):
    return x + 1


def blank(*shape):
    """An input for `explain` that takes no memory, since nothing touches its pages."""
    return lambda: np.zeros(shape, np.uint8)


def test_split_by_factor_fixes_the_inner_loop(check):
    check(add_one, schedule := lambda s: s.outputs[0].split(s.outputs[0].axes[0], 8), 50)
    assert syntax.ranges(kernel(add_one, schedule, 50).tree) == ["range((n0 + 7) // 8)", "range(8)"]


def test_split_by_parts_fixes_the_outer_loop(check):
    check(add_one, schedule := lambda s: s.outputs[0].split(s.outputs[0].axes[0], parts=8), 50)
    assert syntax.ranges(kernel(add_one, schedule, 50).tree) == ["range(8)", "range((n0 + 7) // 8)"]


@pytest.mark.parametrize(("second", "guards"), [(4, 1), (3, 2)])
def test_only_a_split_that_does_not_divide_has_a_guard(second, guards):
    def schedule(s):
        out = s.outputs[0]
        out.split(out.split(out.axes[0], 8)[1], second)

    assert len(syntax.nodes(kernel(add_one, schedule, 50).tree, ast.Compare)) == guards


def test_reorder_moves_the_loops():
    made = kernel(add_one, lambda s: s.outputs[0].reorder(*s.outputs[0].axes[::-1]), (20, 30))
    assert [loop.target.id for loop in syntax.loops(made.tree)] == ["j", "i"]


def flat(s):
    out = s.outputs[0]
    block, lane = out.split(merge(out, out.axes), 32)
    out.bind({block: BX, lane: TX})


@pytest.mark.parametrize("shape", [(20, 30), (10, 11, 12), (20, 3), (20, 1, 30)])
def test_contiguous_merge_needs_no_division(check, shape):
    check(add_one, flat, shape)
    assert syntax.divisions(kernel(add_one, flat, shape).tree) == []


def test_merge_split_twice_and_vectorized_needs_no_division(check):
    def schedule(s):
        out = s.outputs[0]
        rest, lane = out.split(merge(out, out.axes), 4)
        block, thread = out.split(rest, 32)
        out.bind({block: BX, thread: TX})
        out.vectorize(lane)

    check(add_one, schedule, (21, 31))
    assert syntax.divisions(kernel(add_one, schedule, (21, 31)).tree) == []


@pytest.mark.parametrize(
    "view",
    [
        lambda x: x[:, :-1],
        lambda x: x[::-1, ::2],
        lambda x: x.T,
        lambda x: np.broadcast_to(x[0], x.shape),
    ],
    ids=["cropped", "reversed and strided", "transposed", "broadcast"],
)
def test_merge_over_any_strides(check, view):
    def given():
        return view(np.arange(400, dtype=np.float32).reshape(20, 20))

    check(lambda x, y: x + y, flat, given, given().shape)


def test_inline_keeps_no_buffer():
    made = kernel(blur, lambda s: s["rows"].inline(), (20, 30))
    assert "rows" not in made.buffers
    assert "rows" not in {node.value.id for node in syntax.nodes(made.tree, ast.Subscript)}


def test_compute_root_makes_a_kernel(check):
    first, second = check(blur, lambda s: s["rows"].compute_root(), (20, 30), rows=(20, 28))
    assert first.buffers["rows"].memory == "global"
    assert "image" not in second.source


@pytest.mark.parametrize("memory", ["local", "shared", "global"])
def test_halo_has_its_own_width_on_each_side_in_every_memory(check, memory):
    def function(x):
        t = x + 1
        return t + shift(t, (2, 0), fill=7) + shift(t, (-1, -3), fill=-1)

    def schedule(s):
        out = s.outputs[0]
        (row, column), inner = tile(out, 4, 8)
        out.bind({row: BY, column: BX})
        s["t"].compute_at(out, column, memory=memory)
        if memory != "local":
            out.bind({inner[1]: TX})
            s["t"].bind({s["t"].axes[1]: TX})

    (made,) = check(function, schedule, (19, 21), t=(7, 11))
    assert made.buffers["t"].memory == memory
    assert made.buffers["t"].halo == ((2, 1), (0, 3))


@pytest.mark.parametrize("offsets", [(0, 0), (25, 0), (-3, 40), (8, -9), (-18, 20)])
@pytest.mark.parametrize("fill", [2.5, np.nan])
def test_any_offsets_and_fill(backend, offsets, fill):
    def function(x):
        t = x + 1
        return shift(t, offsets, fill) + t

    def schedule(s):
        share(s["t"], s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    check_values(function, schedule, (19, 21), backend=backend)


def test_store_at_computes_each_row_once(check):
    def schedule(s):
        out, rows = s.outputs[0], s["rows"]
        i, j = out.axes
        strip, lane = out.split(j, 8)
        out.reorder(strip, i, lane)
        rows.compute_at(out, i)
        rows.store_at(out, strip)

    check(blur, schedule, (20, 30), rows=(3, 8))
    loops = syntax.loops(kernel(blur, schedule, (20, 30)).tree)
    around_loads = [loop for loop in loops if syntax.accesses(loop, "image")]
    assert [ast.unparse(loop.iter) for loop in around_loads[1:]] == [
        "range(-2, n0 - 2)",
        "range(8)",
    ]


def test_store_at_in_one_thread_is_a_window_of_registers(check):
    def schedule(s):
        out, rows = s.outputs[0], s["rows"]
        i, j = out.axes
        block, lane = out.split(j, 8)
        out.reorder(block, lane, i)
        out.bind({block: BX, lane: TX})
        rows.store_at(out, lane)
        rows.compute_at(out, i)

    check(blur, schedule, (20, 30), rows=(3, 1))
    made = kernel(blur, schedule, (20, 30))
    assert len(syntax.accesses(made.tree, "image")) == 3
    assert "local.array" not in made.source


def test_cache_reads_the_input_once():
    def schedule(s):
        share(s.cache("x"), s.outputs[0], gpu_tile(s.outputs[0], 8, 32))

    assert len(syntax.accesses(kernel(five_point_mean, schedule, (40, 70)).tree, "x")) == 1


def test_siblings_of_different_shapes_share_one_nest(check):
    def function(x):
        t = x * x
        return t[1:] - t[:-1], t[:, 1:] - t[:, :-1]

    def schedule(s):
        share(s["t"], s.outputs[0], gpu_tile(s.outputs[0], 4, 8))

    (made,) = check(function, schedule, (17, 25), t=(5, 9))
    assert np.prod(made.grid) == 5 * 4


def test_time_tile_runs_several_steps_in_one_launch(backend):
    def function(u):
        for _ in range(12):
            u = three_point_mean(u)
        return u

    def launches(steps):
        before = fusejit.stats().launches
        check_values(function, lambda s: s.time_tile(steps), 100, backend=backend)
        return fusejit.stats().launches - before

    assert launches(3) <= launches(1) // 2


def test_all_six_hardware_axes(check):
    def schedule(s):
        out = s.outputs[0]
        outer, inner = tile(out, 2, 3, 4)
        out.bind(dict(zip(outer[::-1] + inner[::-1], BLOCKS + THREADS, strict=True)))

    check(add_one, schedule, (9, 10, 11))
    made = kernel(add_one, schedule, (9, 10, 11))
    assert (made.grid, made.block) == ((3, 4, 5), (4, 3, 2))
    assert syntax.loops(made.tree) == []
    assert all(f"cuda.{axis}" in made.source for axis in BLOCKS + THREADS)


def test_haloed_tile_strides_over_the_block():
    def schedule(s):
        share(s["x"], s.outputs[0], gpu_tile(s.outputs[0], 8, 32))

    made = kernel(five_point_mean, schedule, (40, 70))
    assert made.block == (32, 8, 1)
    assert syntax.ranges(made.tree) == ["range(ty, 10, 8)", "range(tx, 34, 32)"]


@pytest.mark.parametrize("axis", [BY, BZ])
def test_grid_past_the_limit_in_y_and_z(check, axis):
    def schedule(s):
        s.outputs[0].bind({s.outputs[0].axes[0]: axis})

    check(add_one, schedule, 66_000)
    assert max(kernel(add_one, schedule, 66_000).grid) == 65_535


@pytest.mark.parametrize(("rows", "width"), [(2**15 - 1, "int32"), (2**15 + 1, "int64")])
def test_indices_are_wide_only_where_they_must_be(rows, width):
    made = kernel(add_one, lambda s: gpu_tile(s.outputs[0], 1, 256), blank(rows, 2**16))
    assert syntax.index_types(made.tree) == {width}
    assert ".entry" in made.ptx()


@pytest.mark.parametrize(("size", "width"), [(2**31 - 2**17, "int32"), (2**31 - 2**13, "int64")])
def test_a_loop_over_the_grid_has_room_for_its_last_step(size, width):
    made = kernel(add_one, lambda s: s.outputs[0].bind({s.outputs[0].axes[0]: BY}), blank(size))
    assert syntax.ranges(made.tree) == ["range(by, n0, 65535)"]
    assert syntax.index_types(made.tree) == {width}


def test_invariant_terms_leave_the_inner_loop():
    def schedule(s):
        s.outputs[0].bind({s.outputs[0].axes[0]: BX})

    *_, inner = syntax.loops(kernel(blur, schedule, (40, 70)).tree)
    offsets = [node.slice for node in syntax.nodes(inner, ast.Subscript)]
    names = {name.id for offset in offsets for name in syntax.nodes(offset, ast.Name)}
    assert offsets
    assert names.isdisjoint({"bx", "i"})


def test_equal_kernels_for_other_sizes():
    def schedule(s):
        share(s["rows"], s.outputs[0], gpu_tile(s.outputs[0], 8, 32))

    sources = {k.source for n in (66, 100, 1000) for k in kernels(blur, schedule, (n + 7, n))}
    assert len(sources) == 1
