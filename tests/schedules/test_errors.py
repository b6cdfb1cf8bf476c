"""An illegal schedule is refused before anything runs, with the stage, line, cause and mend."""

import inspect
import re

import numpy as np
import pytest

import fusejit
from fusejit import ScheduleError
from tests.schedules.harness import arrays, check_values
from tests.schedules.patterns import BX, BY, TX, TY, blur, gpu_tile, share, tile

FIRST_LINE = inspect.getsourcelines(blur)[1]
ROWS = f"stage 'rows' (patterns.py:{FIRST_LINE + 1})"
OUT = f"stage 'out' (patterns.py:{FIRST_LINE + 2})"


def refusal(schedule, function=blur, shape=(40, 70), backend="checker"):
    before = fusejit.stats()
    with pytest.raises(ScheduleError) as caught:
        fusejit.fuse(function, backend=backend, schedule=schedule, strict=True)(*arrays([shape]))
    assert fusejit.stats().launches == before.launches
    return str(caught.value)


def refusal_at_once(prepare, function=blur):
    """`prepare` does the legal part of a schedule, and returns the one call that is not."""
    reached = []

    def schedule(s):
        illegal = prepare(s)
        reached.append("before")
        illegal()
        reached.append("after")

    message = refusal(schedule, function)
    assert reached == ["before"]
    return message


def has(message, *parts):
    return all(part in message for part in parts)


def test_unknown_stage_lists_the_known_ones():
    message = refusal_at_once(lambda s: lambda: s["row"])
    assert has(message, "no stage 'row' (test_errors.py:", "image, rows, out")


def test_cache_of_something_that_is_no_input():
    assert has(refusal_at_once(lambda s: lambda: s.cache("row")), "'row'", "Use one of: image")


@pytest.mark.parametrize(
    "use",
    [
        lambda s, axis: s.outputs[0].split(axis, 2),
        lambda s, axis: s.outputs[0].merge(s.outputs[0].axes[0], axis),
        lambda s, axis: s.outputs[0].reorder(axis, s.outputs[0].axes[0]),
        lambda s, axis: s.outputs[0].bind({axis: TX}),
        lambda s, axis: s.outputs[0].unroll(axis),
        lambda s, axis: s.outputs[0].vectorize(axis),
        lambda s, axis: s.outputs[0].unswitch(axis),
        lambda s, axis: s.outputs[0].rfactor(axis),
        lambda s, axis: s["rows"].compute_at(s.outputs[0], axis),
        lambda s, axis: s["rows"].store_at(s.outputs[0], axis),
    ],
)
@pytest.mark.parametrize("cause", ["is stale", "is not one of its loops"])
def test_stale_or_foreign_axis(use, cause):
    def prepare(s):
        out = s.outputs[0]
        axis = out.axes[1] if cause == "is stale" else s["rows"].axes[1]
        out.split(out.axes[1], 4)
        return lambda: use(s, axis)

    assert has(refusal_at_once(prepare), OUT, cause, "Use one of [i, jo, ji]")


@pytest.mark.parametrize("together", [True, False])
def test_hardware_axis_bound_twice(together):
    def prepare(s):
        out = s.outputs[0]
        i, j = out.axes
        if together:
            return lambda: out.bind({i: TX, j: TX})
        out.bind({i: TX})
        return lambda: out.bind({j: TX})

    assert has(refusal_at_once(prepare), OUT, "binds threadIdx.x twice", "Merge the two loops")


def test_too_many_threads():
    message = refusal(lambda s: gpu_tile(s.outputs[0], 32, 64))
    assert has(message, OUT, "2048 in a block", "1,024 threads", "Split the loop")


def test_too_much_shared_memory():
    def schedule(s):
        out = s.outputs[0]
        (_, column), _ = tile(out, 256, 256)
        s["rows"].compute_at(out, column, memory="shared")

    message = refusal(schedule, shape=(600, 600))
    assert has(message, ROWS, "264,192 bytes of shared memory", "Use smaller tiles")


def test_local_memory_read_across_threads(backend):
    def schedule(s, memory="local"):
        out, rows = s.outputs[0], s["rows"]
        rows.compute_at(out, gpu_tile(out, 8, 32), memory=memory)
        rows.bind(dict(zip(rows.axes, [TY, TX], strict=True)))

    assert refusal(schedule, backend=backend) == (
        f"{ROWS} is in local memory, but 'out' reads it across threadIdx.y with a halo of 2. "
        'Use rows.compute_at(out, jo, memory="shared").'
    )
    check_values(blur, lambda s: schedule(s, "shared"), (20, 40), backend=backend)


def test_shared_memory_placed_outside_a_block_loop(backend):
    def schedule(s):
        out = s.outputs[0]
        gpu_tile(out, 8, 32)
        share(s["rows"], out, out.axes[0])

    mend = 'Use rows.compute_at(out, jo, memory="shared")'
    assert has(refusal(schedule, backend=backend), ROWS, "across blocks", "blockIdx.x", mend)


def test_shared_memory_filled_by_other_blocks(backend):
    def schedule(s):
        out, rows = s.outputs[0], s["rows"]
        rows.compute_at(out, gpu_tile(out, 8, 32), memory="shared")
        rows.bind({rows.axes[0]: BY})

    message = refusal(schedule, backend=backend)
    assert has(message, ROWS, "across blocks", "blockIdx.y", "Bind it to a thread axis")


def two_readers(x):
    a = x + 1
    b = a[:, 1:] * a[:, :-1]
    return b + a[:, 1:]


def test_compute_point_that_misses_a_consumer_lists_places_that_work(backend):
    def schedule(s, place):
        out, a, b = s.outputs[0], s["a"], s["b"]
        i, j = out.axes
        jo, ji = out.split(j, 4)
        b.compute_at(out, jo)
        exec(place, {"a": a, "b": b, "out": out, "i": i, "jo": jo, "ji": ji})

    message = refusal(lambda s: schedule(s, "a.compute_at(out, ji)"), two_readers)
    line = inspect.getsourcelines(two_readers)[1] + 1
    assert has(message, f"stage 'a' (test_errors.py:{line})", "not enclose its consumer 'b'")
    places = re.findall(r"^  (.*)$", message, re.MULTILINE)
    assert places == [
        *(f"a.compute_at(out, {axis})" for axis in ("jo", "i", None)),
        "a.compute_root()",
        "a.inline()",
    ]
    for place in places:
        check_values(two_readers, lambda s, p=place: schedule(s, p), (3, 11), backend=backend)


def test_compute_point_in_another_kernel_than_a_consumer():
    def schedule(s):
        s["b"].compute_root()
        s["a"].compute_at(s.outputs[0], s.outputs[0].axes[0])

    assert has(refusal(schedule, two_readers), "stage 'a'", "consumer 'b'", "a.compute_root()")


@pytest.mark.parametrize(
    ("call", "parts"),
    [
        (lambda out, rows: out.split(out.axes[0], 0), [OUT, "positive integer, not 0"]),
        (lambda out, rows: out.split(out.axes[0], 2.5), [OUT, "positive integer, not 2.5"]),
        (lambda out, rows: out.split(out.axes[0]), [OUT, "either a factor or parts="]),
        (lambda out, rows: out.split(0, 4), [OUT, "axis 0", "Use one of [i, j]"]),
        (lambda out, rows: out.reorder(out.axes), [OUT, "Use one of [i, j]"]),
        (lambda out, rows: out.merge(out.axes[0], out.axes[0]), [OUT, "same axis twice"]),
        (lambda out, rows: out.bind({out.axes[0]: "warp"}), [OUT, "'warp'", BX, TX]),
        (lambda out, rows: out.bind(out.axes), [OUT, "give a dict"]),
        (lambda out, rows: out.inline(), [OUT, "is an output", "compute_root()"]),
        (lambda out, rows: out.rfactor(out.axes[0]), [OUT, "only loops that it reduces"]),
        (lambda out, rows: rows.compute_at(rows, rows.axes[0]), [ROWS, "another stage"]),
        (lambda out, rows: rows.compute_at("out", None), [ROWS, "another stage"]),
        (lambda out, rows: rows.compute_at(out, None, "texture"), [ROWS, "'texture'", "'shared'"]),
        (lambda out, rows: out.compute_at(rows, rows.axes[0]), [OUT, "which it reads"]),
        (lambda out, rows: rows.double_buffer(1), [ROWS, "1 slots", "Use 2 to"]),
        (lambda out, rows: rows.swizzle("spiral"), [ROWS, "'spiral'", "'xor'"]),
    ],
)
def test_bad_argument(call, parts):
    assert has(refusal_at_once(lambda s: lambda: call(s.outputs[0], s["rows"])), *parts)


def test_loop_with_two_roles():
    def prepare(s):
        out = s.outputs[0]
        out.bind({out.axes[1]: TX})
        return lambda: out.vectorize(out.axes[1])

    assert has(refusal_at_once(prepare), OUT, "already bound", "one role")


def test_merge_of_a_reduced_and_a_kept_axis():
    def prepare(s):
        out = s.outputs[0]
        return lambda: out.merge(*out.axes, *out.reduce_axes)

    assert has(refusal_at_once(prepare, lambda x: x.sum(axis=1)), "only one is reduced")


def test_time_tile_after_another_primitive():
    def prepare(s):
        s["rows"].inline()
        return lambda: s.time_tile(2)

    assert has(refusal_at_once(prepare), "time_tile", "before other primitives")


@pytest.mark.parametrize("primitive", ["double_buffer", "swizzle"])
def test_buffer_primitive_without_a_buffer(primitive):
    message = refusal(lambda s: getattr(s["rows"], primitive)())
    assert has(message, ROWS, primitive, "compute_at()")


def test_swizzle_in_local_memory():
    def schedule(s):
        s["rows"].compute_at(s.outputs[0], s.outputs[0].axes[0])
        s["rows"].swizzle("xor")

    assert has(refusal(schedule), ROWS, "swizzled", 'memory="shared"')


def test_double_buffer_with_no_loop_to_run_ahead_in(backend):
    def schedule(s):
        share(s["rows"], s.outputs[0], gpu_tile(s.outputs[0], 8, 32))
        s["rows"].double_buffer()

    assert has(refusal(schedule, backend=backend), ROWS, "no serial loop", "not bound")


def test_storage_inside_the_compute_point():
    def schedule(s):
        out = s.outputs[0]
        s["rows"].compute_at(out, out.axes[0])
        s["rows"].store_at(out, out.axes[1])

    assert has(refusal(schedule), ROWS, "does not enclose", "one outside it")


def test_unrolling_too_much():
    def schedule(s):
        for axis in s.outputs[0].axes:
            s.outputs[0].unroll(axis)

    assert has(refusal(schedule), OUT, "unrolls", "Split the loop")


def test_arguments_are_untouched_by_a_refused_schedule(backend):
    def function(x):
        x += 1
        x[1:] *= x[:-1]

    x = np.ones((4, 4))
    with pytest.raises(ScheduleError):
        fusejit.fuse(function, backend=backend, schedule=lambda s: s["missing"])(x)
    assert (x == 1).all()
