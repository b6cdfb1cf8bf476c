import numpy as np
import pytest

import fusejit
from tests.regressions.helpers import check, numbers


def test_wrapped_index_is_computed_outside_its_guard(backend):
    def function(a):
        b = np.roll(a + 1, -1, 0)
        return b * 2

    def schedule(s):
        out = s.outputs[0]
        i, j = out.axes
        _, ii = out.split(i, 32)
        out.reorder(j, ii)
        out.bind({ii: "threadIdx.x"})

    check(function, numbers(8, 13), backend=backend, schedule=schedule)


def test_passes_over_a_lone_thread_stop_at_their_own_part(backend):
    def function(a):
        b = a + 1
        return b[None] * 2

    def schedule(s):
        out, b = s.outputs[0], s["b"]
        out.bind({out.axes[0]: "threadIdx.y"})
        b.compute_at(out, None, memory="shared")
        part, element = b.split(b.axes[0], parts=4)
        b.reorder(element, part)
        b.bind({element: "threadIdx.y", part: "threadIdx.x"})

    check(function, numbers(7), backend=backend, schedule=schedule)


def test_a_local_stage_is_not_blamed_for_the_halo_of_its_host(backend):
    def smooth(x):
        square = x * x
        shifted = square + 1
        return shifted[:-2] + shifted[2:]

    def schedule(s):
        out, shifted = s.outputs[0], s["shifted"]
        block, thread = out.split(*out.axes, 8)
        out.bind({block: "blockIdx.x", thread: "threadIdx.x"})
        shifted.compute_at(out, block, memory="shared")
        shifted.bind({shifted.axes[0]: "threadIdx.x"})
        s["square"].compute_at(shifted, None)

    check(smooth, numbers(21), backend=backend, schedule=schedule)


def test_a_local_stage_may_feed_a_tile_that_was_spread_unasked(backend):
    def smooth(x):
        square = x * x
        pairs = square[1:] + square[:-1]
        return pairs[1:] + pairs[:-1]

    def schedule(s):
        out = s.outputs[0]
        block, thread = out.split(*out.axes, 8)
        out.bind({block: "blockIdx.x", thread: "threadIdx.x"})
        s["pairs"].compute_at(out, block, memory="shared")
        s["square"].compute_at(out, block, memory="local")

    check(smooth, numbers(21), backend=backend, schedule=schedule)


def test_a_prologue_keeps_its_definitions_when_its_loop_has_run(backend):
    def function(a):
        windows = fusejit.gather(a, 3, pad=((1, 1), (0, 1)), strides=(2, 3))
        return windows.max(axis=(-2, -1))

    def schedule(s):
        out = s.outputs[0]
        i, j = out.axes
        rows, _ = out.split(i, 1)
        _, columns = out.split(j, 5)
        terms = out.merge(*out.reduce_axes)
        out.unroll(out.merge(columns, rows))
        s["windows"].compute_at(out.rfactor(terms), terms)
        s["windows"].double_buffer()

    check(function, numbers(12, 5), backend=backend, schedule=schedule)


def test_a_stage_follows_its_loop_when_its_host_is_staged(backend):
    def function(x):
        square = x * x
        first = square + 1
        return first, first[1:] + first[:-1]

    def schedule(s):
        first, second = s.outputs
        block, _ = first.split(*first.axes, 8)
        first.bind({block: "blockIdx.x"})
        s["square"].compute_at(first, block)
        first.compute_at(second, None, memory="shared")

    with pytest.raises(fusejit.ScheduleError, match="'square'"):
        check(function, numbers(21), backend=backend, schedule=schedule)


def test_the_cpu_accepts_a_local_stage_that_a_gpu_does(backend):
    def smooth(x):
        square = x * x
        return square[1:] + square[:-1]

    def schedule(s):
        out = s.outputs[0]
        only, _ = out.split(*out.axes, 32)
        out.bind({only: "threadIdx.x"})
        s["square"].compute_at(out, None, memory="local")

    check(smooth, numbers(21), backend=backend, schedule=schedule)


def test_an_asynchronous_copy_needs_a_barrier_after_its_wait(backend):
    def function(a):
        twice = 2 * a[:, ::-1]
        mixed = twice[:, ::-1] + twice * twice
        return mixed[:, ::-1] - mixed

    def schedule(s):
        out, tile = s.outputs[0], s.cache("a")
        rows, columns = out.axes
        out.bind({columns: "threadIdx.x"})
        for stage in (s["mixed"], s["twice"], tile):
            stage.compute_at(out, rows, memory="shared")
        tile.double_buffer()
        tile.merge(*tile.axes)

    check(function, numbers(5, 8), backend=backend, schedule=schedule)


def test_a_staged_output_stays_with_its_host_when_a_cache_is_placed_elsewhere(backend):
    def function(b):
        first = b * 2 + 1
        return first, b[2:] + b[:-2], first[:-1] + first[1:]

    def schedule(s):
        first, other, host = s.outputs
        _, inner = host.split(*host.axes, 2)
        first.compute_at(host, inner, memory="shared")
        s.cache("b").compute_at(other, None, memory="shared")

    check(function, numbers(7), backend=backend, schedule=schedule)


def test_an_array_that_overlapping_writes_cover_is_not_read_from_memory(backend):
    def function(a):
        v = a + 1
        v[:-1] = a[1:]
        v[-2::-2] += a[:5]
        v[1:] -= a[1:]
        return v * 2

    def schedule(s):
        with pytest.raises(fusejit.ScheduleError, match="no input 'v'"):
            s.cache("v")

    check(function, numbers(10), backend=backend, schedule=schedule)


def test_a_stage_inside_an_asynchronous_copy_is_ready_when_that_reads_it(backend):
    def function(table, keys):
        found = table[(keys != 1) * 5]
        return fusejit.shift(found, (3, 0, 0), fill=1)

    def schedule(s):
        out, found = s.outputs[0], s["found"]
        found.compute_at(out, out.axes[1], memory="shared")
        found.double_buffer()
        s.cache("keys").compute_at(found, None, memory="shared")

    check(function, numbers(10, 4), numbers(6, 4), backend=backend, schedule=schedule)


def test_threads_that_have_one_address_in_common_need_a_barrier(backend):
    def function(a):
        first = a * 2
        second = first + first * first
        return second[:, ::-1] - second

    def schedule(s):
        out, first, second = s.outputs[0], s["first"], s["second"]
        for stage, names in ((second, "zx"), (first, "xz")):
            stage.compute_at(out, out.axes[0], memory="shared")
            _, columns, only = stage.axes
            only, _ = stage.split(only, parts=3)
            stage.bind({only: f"threadIdx.{names[0]}", columns: f"threadIdx.{names[1]}"})

    check(function, numbers(4, 3, 1), backend=backend, schedule=schedule)


def test_a_box_that_grows_along_a_sliding_loop_stays_small(backend):
    def function(a):
        a[::2, ::-1] = a[:3]
        a[::2, ::-1] = a[:3]

    def schedule(s):
        tile, out = s.cache("a"), s["out"]
        threads, inner = out.split(out.merge(*out.axes), 7)
        out.bind({threads: "threadIdx.z"})
        tile.compute_at(out, inner, memory="shared")
        tile.store_at(out, None)

    check(function, numbers(5, 3), backend=backend, schedule=schedule)


@pytest.mark.parametrize("rounded_up", ["doubled", "raised"])
def test_an_update_whose_staged_row_is_rounded_up_to_a_vector(rounded_up, backend):
    def function(a):
        doubled = a * 2
        raised = doubled + 1
        a += raised

    def schedule(s):
        (out,) = s.outputs
        row = out.axes[0]
        out.bind({row: "blockIdx.x"})
        for name in ("raised", "doubled"):
            s[name].compute_at(out, row, memory="shared")
        stage = s[rounded_up]
        stage.vectorize(stage.split(stage.axes[0], 2)[1])

    check(function, numbers(4, 10), backend=backend, schedule=schedule)


def test_bins_chosen_by_a_named_value(backend):
    def function(a):
        both = np.concatenate([a, fusejit.shift(a, (-2, -1), fill=1)])
        bins = (both > 2) + 2 * (np.roll(both, 1) > 4)
        return np.bincount(bins.ravel(), both.ravel(), 4)

    check(function, np.arange(930).reshape(310, 3) % 7, backend=backend)


def test_a_tile_gets_no_zeros_from_the_trips_that_only_fill_a_sliding_buffer(backend):
    def function(a):
        rows = a[:, :-1] + a[:, 1:]
        summed = rows[:-2] + rows[1:-1] + rows[2:]
        scaled = summed / 4
        return a[2:, 1:] - scaled

    def schedule(s):
        out, summed = s["out"], s["summed"]
        i, j = out.axes
        (io, ii), (jo, ji) = out.split(i, 4), out.split(j, 2)
        out.reorder(io, jo, ii, ji)
        out.bind({io: "threadIdx.x", jo: "blockIdx.x"})
        s["scaled"].compute_at(out, jo, memory="shared")
        summed.compute_at(out, jo, memory="shared")
        s["rows"].compute_at(summed, summed.axes[0], memory="local")
        s["rows"].store_at(summed, None)

    check(function, numbers(11, 12), backend=backend, schedule=schedule)
