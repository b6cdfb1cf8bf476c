"""Unrolling, vectors, double buffers and swizzles show in the kernel and in its PTX."""

import ast
import re

import numpy as np
import pytest

from tests.schedules import syntax
from tests.schedules.harness import also_simulated, check_values, kernel
from tests.schedules.patterns import (
    BLOCKS,
    BX,
    TX,
    TY,
    blur,
    five_point_mean,
    gpu_tile,
    share,
    spread,
    three_point_mean,
    tile,
)


def double(x):
    return x * 2


def test_unroll_leaves_no_loop_and_turns_a_haloed_buffer_into_scalars(check):
    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        block, inner = out.split(out.axes[0], 4)
        out.bind({block: BX})
        out.unroll(inner)
        cache.compute_at(out, block)
        cache.unroll(cache.axes[0])

    check(three_point_mean, schedule, 50, x=(6,))
    made = kernel(three_point_mean, schedule, 50)
    assert syntax.loops(made.tree) == []
    assert len(syntax.accesses(made.tree, "x")) == 6
    assert "local.array" not in made.source
    assert ".local" not in made.ptx()


def vectors_of(lanes):
    def schedule(s):
        out = s.outputs[0]
        rest, lane = out.split(out.axes[-1], lanes)
        block, thread = out.split(rest, 8)
        spread(out, (*out.axes[:-3], block), BLOCKS)
        out.bind({thread: TX})
        out.vectorize(lane)

    return schedule


def vector_bits(ptx, instruction):
    """The widths of the vector forms of an instruction."""
    found = re.findall(rf"{instruction}[.\w]*\.v(\d)\.[a-z](\d+)", ptx)
    return {int(lanes) * int(bits) for lanes, bits in found}


def numbers(count, dtype=np.float32, skip=0):
    return lambda: np.arange(skip + count).astype(dtype)[skip:]


@pytest.mark.parametrize(
    ("dtype", "lanes", "bits"),
    [
        ("f4", 4, 128),
        ("f4", 2, 64),
        ("f8", 2, 128),
        ("f4", 8, 128),
        ("i2", 8, 128),
        ("u1", 16, 128),
    ],
)
def test_vector_loads_and_stores_reach_the_ptx(check, dtype, lanes, bits):
    check(double, vectors_of(lanes), numbers(203, dtype))
    ptx = kernel(double, vectors_of(lanes), numbers(203, dtype)).ptx()
    assert vector_bits(ptx, "ld.global") == vector_bits(ptx, "st.global") == {bits}


@pytest.mark.parametrize("skip", [1, 2, 3])
def test_misaligned_start_and_tail(check, skip):
    def function(x):
        x *= 2

    check(function, vectors_of(4), numbers(203, skip=skip))
    ptx = kernel(function, vectors_of(4), numbers(203, skip=skip)).ptx()
    assert vector_bits(ptx, "ld.global") == vector_bits(ptx, "st.global") == {128}


@also_simulated
@pytest.mark.parametrize(("width", "bits"), [(64, 128), (66, 64), (67, 128)])
def test_vectors_in_rows_of_any_length(check, width, bits):
    check(double, vectors_of(4), (5, width))
    assert bits in vector_bits(kernel(double, vectors_of(4), (5, width)).ptx(), "ld.global")


def test_vectorized_stencil(check):
    check(five_point_mean, vectors_of(4), (9, 64))
    ptx = kernel(five_point_mean, vectors_of(4), (9, 64)).ptx()
    assert vector_bits(ptx, "ld.global") == vector_bits(ptx, "st.global") == {128}


@pytest.mark.parametrize("function", [blur, five_point_mean])
def test_vectorized_haloed_axis(check, function):
    def schedule(s):
        out, cache = s.outputs[0], s.cache("image" if function is blur else "x")
        outer, (i, j) = tile(out, 4, 32)
        spread(out, outer, BLOCKS)
        out.bind({i: TY, j: TX})
        cache.compute_at(out, outer[1], memory="shared")
        thread, lane = cache.split(cache.axes[1], 4)
        cache.bind({cache.axes[0]: TY, thread: TX})
        cache.vectorize(lane)

    (made,) = check(function, schedule, (11, 100))
    assert (6, 34) in [buffer.shape for buffer in made.buffers.values()]
    ptx = kernel(function, schedule, (11, 100)).ptx()
    assert re.search(r"ld\.global\S*\.v4", ptx)
    assert re.search(r"st\.shared\S*\.v4", ptx)


def test_vectorized_haloed_axis_of_a_computed_stage(check):
    def function(x):
        t = x * x
        return five_point_mean(t)

    def schedule(s):
        out, t = s.outputs[0], s["t"]
        t.compute_at(out, gpu_tile(out, 4, 32), memory="shared")
        thread, lane = t.split(t.axes[1], 4)
        t.bind({t.axes[0]: TY, thread: TX})
        t.vectorize(lane)

    check(function, schedule, (11, 100), t=(6, 34))
    ptx = kernel(function, schedule, (11, 100)).ptx()
    assert 128 in vector_bits(ptx, "ld.global") | vector_bits(ptx, "st.shared")


def buffered(memory, depth):
    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        step, lane = out.split(out.axes[0], 8)
        cache.compute_at(out, step, memory=memory)
        cache.double_buffer(depth)
        if memory == "shared":
            out.bind({lane: TX})
            cache.bind({cache.axes[0]: TX})
        else:
            out.unroll(lane)
            cache.unroll(cache.axes[0])

    return schedule


@pytest.mark.parametrize("memory", ["shared", "local"])
@pytest.mark.parametrize("depth", [2, 3])
def test_next_tile_is_loaded_before_this_one_is_used(check, memory, depth):
    check(three_point_mean, buffered(memory, depth), 50, x=(10,))
    made = kernel(three_point_mean, buffered(memory, depth), 50)
    (main,) = (loop for loop in syntax.loops(made.tree) if syntax.accesses(loop, "out"))
    everywhere, inside = (
        [name.id for name in syntax.nodes(tree, ast.Name) if name.id in ("x", "out")]
        for tree in (made.tree, main)
    )
    assert everywhere.count("x") > inside.count("x") > 0, "a prologue fills the first slots"
    assert inside == sorted(inside, reverse=True), "every load comes before the first store"
    if memory == "shared":
        assert made.shared_bytes >= depth * 10 * 4
        assert syntax.barriers(made.tree) == 1
    else:
        assert "local.array" not in made.source


@pytest.mark.parametrize("memory", ["shared", "local"])
@pytest.mark.parametrize("length", [1, 9, 17, 33])
def test_circular_buffer_at_every_trip_count(backend, memory, length):
    check_values(three_point_mean, buffered(memory, 4), length, backend=backend)


def test_double_buffer_that_also_slides(check):
    def schedule(s):
        out, rows = s.outputs[0], s["rows"]
        i, j = out.axes
        block, lane = out.split(j, 8)
        out.reorder(block, i, lane)
        out.bind({block: BX, lane: TX})
        share(rows, out, i, rank=1)
        rows.store_at(out, block)
        rows.double_buffer()

    check(blur, schedule, (20, 30), rows=(3, 8))


def transposed(kind):
    def schedule(s):
        out, cache = s.outputs[0], s.cache("x")
        outer, (i, j) = tile(out, 32, 32)
        spread(out, outer, BLOCKS)
        out.bind({out.split(i, 4)[1]: TY, j: TX})
        share(cache, out, outer[1])
        if kind:
            cache.swizzle(kind)

    return schedule


def busiest_bank(made, buffer):
    """The most threads of the first warp that any access to `buffer` sends to one bank."""
    definitions = {node.target.id: node.value for node in syntax.nodes(made.tree, ast.AnnAssign)}
    definitions |= {
        loop.target.id: loop.iter.args[0] if len(loop.iter.args) > 1 else ast.Constant(0)
        for loop in syntax.loops(made.tree)
    }

    def value(node, thread):
        text = ast.unparse(node)
        if text.startswith("cuda."):
            return thread if text == "cuda.threadIdx.x" else 0
        names = (name.id for name in syntax.nodes(node, ast.Name))
        return eval(text, {name: value(definitions[name], thread) for name in names})

    banks = [
        [value(access.slice, thread) % 32 for thread in range(32)]
        for access in syntax.accesses(made.tree, buffer)
    ]
    return max(np.bincount(used).max() for used in banks)


@pytest.mark.parametrize(("kind", "conflicts"), [(None, 32), ("xor", 1), ("transpose", 1)])
def test_swizzle_spreads_a_column_over_the_banks(check, kind, conflicts):
    def function(x, y):
        return y + x.T

    check(function, transposed(kind), (70, 45), (45, 70), x=(32, 32))
    made = kernel(function, transposed(kind), (70, 45), (45, 70))
    assert made.shared_bytes == 32 * 32 * 4
    assert busiest_bank(made, "x_tile") == conflicts


@pytest.mark.parametrize("kind", ["xor", "transpose"])
def test_swizzled_haloed_tile(check, kind):
    def schedule(s):
        out = s.outputs[0]
        (_, column), (i, j) = tile(out, 4, 8)
        out.bind({i: TY, j: TX})
        share(s["x"], out, column)
        s["x"].swizzle(kind)
        s["x"].double_buffer()

    check(five_point_mean, schedule, (19, 21), x=(6, 10))
