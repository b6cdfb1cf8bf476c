"""Each fault that the checker knows is planted in a small kernel, beside its mended form."""

import textwrap

import numpy as np
import pytest

from fusejit.checker.requests import record_requests
from fusejit.emit.code import Launches, Scratch
from fusejit.errors import KernelError
from tests.runtime.helpers import aligned, array, arrays, kernel, run

PRELUDE = """\
def planted(x, out, n):
    tile = cuda.shared.array(64, float32)
    own = cuda.local.array(4, float32)
    t: int32 = cuda.threadIdx.x
    i: int32 = 64 * cuda.blockIdx.x + t
"""
FIRST_LINE = 6


def planted(body, buffers, **options):
    source = PRELUDE + textwrap.indent(body, "    ")
    return kernel(source, *arrays(*buffers), 128, **{"grid": 2, "block": 64, **options})


def fresh():
    return [aligned(np.arange(128)), aligned(np.zeros(128))]


def report(body, buffers=None, **options):
    buffers = buffers or fresh()
    with pytest.raises(KernelError) as caught:
        run("checker", planted(body, buffers, **options), buffers)
    return str(caught.value)


SYNC = "cuda.syncthreads()"
COPY = "copy_async(tile, t, x, i, 1)\ncommit_copies()"

# The body, the line of it that is at fault, and phrases that the report must have.
FAULTS = {
    "read past the end": (
        "out[i] = x[i + 1]",
        0,
        ["thread (63, 0, 0) of block (1, 0, 0)", "x[128]", "out of bounds"],
    ),
    "write past the end": ("out[i + 1] = x[i]", 0, ["writes out[128]", "out of bounds"]),
    "negative index": ("out[i] = x[i - 1]", 0, ["x[-1]", "negative index"]),
    "shared overrun": ("tile[t + 1] = x[i]", 0, ["tile[64] in shared", "out of bounds"]),
    "local overrun": ("own[t] = x[i]", 0, ["own[4] in local", "out of bounds"]),
    "data as an index": ("k = int64(t)\nout[i] = x[k]", 1, ["not an index"]),
    "wrong dtype": ("out[i] = float64(x[i])", 0, ["holds float32"]),
    "uninitialised shared": ("out[i] = tile[t]", 0, ["tile[0]", "uninitialised"]),
    "shared left by another block": (
        "if i < 64:\n    tile[t] = x[i]\nout[i] = tile[t]",
        2,
        ["block (1, 0, 0)", "uninitialised"],
    ),
    "uninitialised local": ("own[0] = x[i]\nout[i] = own[1]", 1, ["own[1]", "uninitialised"]),
    "unbound scalar": ("if t < 5:\n    v = x[i]\nout[i] = v", 2, ["(5, 0, 0)", "'v'"]),
    "no barrier before a read": (
        "tile[t] = x[i]\nout[i] = tile[max(t - 1, 0)]",
        1,
        ["thread (1, 0, 0)", "reads tile[0]", "thread (0, 0, 0) of block (0, 0, 0) wrote", "race"],
    ),
    "no barrier before an overwrite": (
        f"tile[t] = x[i]\n{SYNC}\nout[i] = tile[min(t + 1, 63)]\ntile[t] = x[i]",
        3,
        ["writes tile[1]", "thread (0, 0, 0) of block (0, 0, 0) read", "no barrier"],
    ),
    "overwrite by the first of several readers": (
        f"tile[t] = x[i]\n{SYNC}\nv = shuffle_xor(tile[0], 1)\nif t == 0:\n    tile[0] = v",
        4,
        ["writes tile[0]", "race"],
    ),
    "two writers": ("tile[t // 2] = x[i]", 0, ["writes tile[0]", "wrote", "race"]),
    "two blocks write": (
        f"{SYNC}\nout[t] = x[i]\n{SYNC}",
        1,
        ["block (1, 0, 0) writes out[0]", "block (0, 0, 0) wrote", "race"],
    ),
    "in place across blocks": (
        f"v = out[min(i + 1, 127)]\n{SYNC}\nout[i] = v",
        2,
        ["block (1, 0, 0) writes out[64]", "thread (63, 0, 0) of block (0, 0, 0) read"],
    ),
    "another block's read is not forgotten": (
        f"v = out[64]\n{SYNC}\nout[i] = v",
        2,
        ["writes out[64]", "block (0, 0, 0)", "race"],
    ),
    "early return": (
        f"if t >= 40:\n    return\n{SYNC}",
        2,
        ["divergent barrier", "thread (40, 0, 0) of block (0, 0, 0) has ended"],
    ),
    "different barriers": (
        f"if t < 32:\n    {SYNC}\nelse:\n    {SYNC}",
        1,
        ["divergent barrier", f"line {FIRST_LINE + 3}"],
    ),
    "divergent shuffle": (
        "if t < 48:\n    v = shuffle_xor(x[i], 1)",
        1,
        ["divergent shuffle", "thread (48, 0, 0)"],
    ),
    "shuffle out of the warp": ("v = shuffle_xor(x[i], 32)", 0, ["lane 32"]),
    "misaligned load": ("a, b = load_vector(x, t, 2)", 0, ["x[1]", "misaligned"]),
    "misaligned store": ("store_vector(tile, 2, (x[0], x[1], x[2], x[3]))", 0, ["misaligned"]),
    "impossible vector": ("a, b, c = load_vector(x, 0, 3)", 0, ["12 bytes"]),
    "overflow": ("k: int32 = i * n * n * n * n // n", 0, ["thread (8, 0, 0)", "overflows int32"]),
    "overflow on the way": ("out[2147483600 + i - 2147483600] = x[i]", 0, ["overflows int32"]),
    "negative dividend": ("out[i] = x[(i - 1) // 2 + 1]", 0, ["-1 // 2", "negative"]),
    "negative modulo": ("out[i] = x[(i - 1) % n]", 0, ["-1 % 128", "negative"]),
    "wrap too far": ("out[i] = x[wrap(i - 9, 4)]", 0, ["x[-5]", "out of bounds"]),
    "copy not waited for": (f"{COPY}\n{SYNC}\nout[i] = tile[t]", 3, ["asynchronous copy"]),
    "copy still pending": (f"{COPY}\nwait_copies(1)\nout[i] = tile[t]", 3, ["asynchronous copy"]),
    "copy not committed": (
        "copy_async(tile, t, x, i, 1)\nwait_copies(0)\nout[i] = tile[t]",
        2,
        ["asynchronous copy"],
    ),
    "barrier before the wait": (
        f"{COPY}\n{SYNC}\nwait_copies(0)\nout[i] = tile[0]",
        4,
        ["reads tile[0]", "race"],
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_is_reported(fault):
    body, line, phrases = FAULTS[fault]
    message = report(body)
    assert f"kernel 'planted', line {FIRST_LINE + line}:" in message
    for phrase in phrases:
        assert phrase in message


def test_barriers_order_a_block():
    x, out = buffers = fresh()
    body = (
        f"tile[t] = x[i]\n{SYNC}\nv = tile[63 - t]\n{SYNC}\ntile[t] = v\nout[i] = tile[t] + out[i]"
    )
    run("checker", planted(body, buffers), buffers)
    np.testing.assert_array_equal(out, x.reshape(2, 64)[:, ::-1].ravel())


def test_wide_indices_do_not_overflow():
    x, out = buffers = fresh()
    run(
        "checker",
        planted("out[i] = x[i * n * n * n * n // 268435456]", buffers, index_type="i8"),
        buffers,
    )
    np.testing.assert_array_equal(out, x)


def test_a_gap_between_rows_is_out_of_bounds():
    rows = np.zeros((16, 9), np.float32)[:, :8]
    assert "x[8] in global memory: out of bounds, in a gap" in report(
        "out[i] = x[i]", [rows, fresh()[1]]
    )


def test_alignment_follows_the_arrays_address():
    buffers = [aligned(np.arange(128), phase=4), fresh()[1]]
    assert "misaligned" in report("a, b, c, d = load_vector(x, 0, 4)", buffers)
    run("checker", planted("a, b, c, d = load_vector(x, 3, 4)\nout[i] = d", buffers), buffers)
    assert (buffers[1] == 6).all()


def test_pointers_that_alias_race():
    memory = aligned(np.zeros(256))
    assert "through 'x'" in report("out[i] = x[i]", [memory[1:129], memory[:128]])


def test_interleaved_arrays_do_not_alias():
    memory = aligned(np.arange(256))
    buffers = [memory[::2], memory[1::2]]
    run("checker", planted("out[2 * i] = x[2 * i]", buffers), buffers)
    np.testing.assert_array_equal(memory, np.arange(256) // 2 * 2)


def test_a_temporary_is_uninitialised_until_written():
    out = np.zeros(4, np.float32)
    spare = array(out, 1, temporary=True)
    fill = kernel("def fill(a):\n a[cuda.threadIdx.x] = float32(1)", spare, block=3)
    copy = "def copy(a, out):\n out[cuda.threadIdx.x] = a[cuda.threadIdx.x]"
    with pytest.raises(KernelError, match=r"a\[3\] in global memory, which is uninitialised"):
        run("checker", [fill, kernel(copy, spare, array(out, 0), block=4)], [out])


def test_tasks_share_no_scratch():
    source = """
    def tasks(out, row, first_task, last_task):
        for task in range(first_task, last_task):
            if task == 0:
                row[0] = float32(1)
            out[task] = row[0]
    """
    out = np.zeros(2, np.float32)
    with pytest.raises(KernelError, match=r"task 1 reads row\[0\].*uninitialised"):
        run("checker", kernel(source, array(out, 0), Scratch(out.dtype, 1), grid=2), [out])


@pytest.mark.parametrize(
    ("options", "phrase"),
    [
        ({"block": (64, 32)}, "threads in a block is 2048"),
        ({"block": (1, 1, 65)}, "blockDim.z is 65"),
        ({"grid": (1, 65536)}, "gridDim.y is 65536"),
    ],
)
def test_launch_limits(options, phrase):
    assert phrase in report("pass", **options)


def test_shared_memory_limit():
    assert "shared memory in bytes is 240256" in report("big = cuda.shared.array(30000, float64)")


def test_requests_are_grouped_by_warp_instruction_and_trip():
    buffers = fresh()
    body = """\
for k in range(0, 2):
    if t % 2 == k and t < 32:
        a, b, c, d = load_vector(x, 4 * t, 4)
        tile[t] = a"""
    launches = Launches((planted(body, buffers),))
    load, store, second_load, _ = record_requests(launches, buffers, [], most_blocks=1)
    start = buffers[0].ctypes.data
    assert (load.buffer, load.memory, load.writes, load.width) == ("x", "global", False, 16)
    assert load.addresses == {lane: start + 16 * lane for lane in range(0, 32, 2)}
    assert set(second_load.addresses) == set(range(1, 32, 2))
    assert (store.memory, store.writes, store.width, store.line) == ("shared", True, 4, 9)
    assert len(record_requests(launches, buffers, [])) == 8


def test_a_temporary_has_its_phase():
    spare = array(aligned(np.zeros(8), phase=4)[::-1], 0, temporary=True)
    source = "def fill(a, at):\n v = float32(1)\n store_vector(a, at, (v, v, v, v))"
    run("checker", kernel(source, spare, -4), [])
    with pytest.raises(KernelError, match="misaligned"):
        run("checker", kernel(source, spare, -3), [])
