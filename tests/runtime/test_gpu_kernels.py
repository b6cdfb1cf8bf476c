"""The GPU's intrinsics: their values on each backend, and the instructions that they become."""

import re

import numpy as np
import pytest

from fusejit.backends import ptx
from fusejit.emit.code import Repeat, Scratch
from fusejit.errors import FusejitError
from fusejit.runtime.cuda.assemble import resources
from tests.runtime.helpers import aligned, array, arrays, counter, kernel, run, scalar

everywhere = pytest.mark.parametrize(
    "backend", ["checker", "simulator", pytest.param("cuda", marks=pytest.mark.gpu)]
)
DTYPES = ["bool_", "uint8", "float16", "int32", "float32", "int64", "float64", "complex64"]


def sample(count, name):
    values = np.random.default_rng(1).integers(0, 2 if name == "bool_" else 100, count)
    return aligned(values + 1j * values[::-1] if "complex" in name else values, getattr(np, name))


def stencil():
    source = """
    def stencil(x, out, weight, n):
        tile = cuda.shared.array(18, float32)
        pair = cuda.local.array(2, float32)
        t: int32 = cuda.threadIdx.x + 4 * cuda.threadIdx.y
        for k in range(t, 18, 16):
            j: int32 = 16 * cuda.blockIdx.y + k - 1
            tile[k] = x[j] if 0 <= j < n else float32(0.0)
        cuda.syncthreads()
        i: int32 = 16 * cuda.blockIdx.y + t + opaque_zero()
        if i < n:
            for side in range(0, 2):
                pair[side] = tile[t + 2 * side]
            out[i // n * n + i % n] = pair[0] * weight + pair[1] / (weight - weight)
    """
    buffers = [np.float32(np.arange(21) % 3 - 1), np.zeros(21, np.float32)]
    code = kernel(source, *arrays(*buffers), scalar("f4", 0), 21, grid=(1, 2), block=(4, 4))
    return code, buffers


@everywhere
@pytest.mark.filterwarnings("error")
def test_a_tiled_stencil(backend):
    code, (x, out) = stencil()
    run(backend, code, [x, out], [0.1])
    padded = np.pad(x, 1)
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(out, padded[:-2] * np.float32(0.1) + padded[2:] / 0)


def test_a_stencils_machine_code_is_lean():
    code, _ = stencil()
    text, report = ptx(code), resources(code)
    for wanted in (".maxntid 16", "ld.global.nc.f32", "ld.shared.f32", "bar.sync", "mul.rn.f32"):
        assert wanted in text
    assert not re.search(r"\.f64|fma\.|(div|rem)\.(s\d+|u64)|\.local|(ld|st)\.f32", text)
    assert (report.spill_bytes, report.stack_bytes, report.shared_bytes) == (0, 0, 1024 + 72)
    assert 8 <= report.registers <= 32
    assert report.cubin.startswith(b"\x7fELF")


def vectors(name):
    x = sample(64, name)
    lanes = 16 // x.itemsize
    items = ", ".join(f"v{lane}" for lane in range(lanes))
    source = f"""
    def vectors(x, out):
        tile = cuda.shared.array({2 * lanes}, {name})
        i: int32 = {lanes} * cuda.threadIdx.x
        {items} = load_vector(x, i, {lanes})
        store_vector(tile, i, ({items}))
        cuda.syncthreads()
        {items} = load_vector(tile, {lanes} - i, {lanes})
        store_vector(out, i, ({", ".join(reversed(items.split(", ")))}))
    """
    buffers = [x, aligned(np.zeros(2 * lanes), x.dtype)]
    return kernel(source, *arrays(*buffers), block=2), buffers


@everywhere
@pytest.mark.parametrize("name", DTYPES)
def test_vectors(backend, name):
    code, (x, out) = vectors(name)
    run(backend, code, [x, out])
    np.testing.assert_array_equal(out, x[: out.size][::-1])


@pytest.mark.parametrize("name", DTYPES)
def test_a_vector_is_one_instruction(name):
    text = ptx(vectors(name)[0])
    accesses = re.findall(r"(?:ld|st)\.(?!param)\S+", text)
    assert [re.sub(r"\.(v4\.\w32|v2\.\w64)$", "", access) for access in accesses] == [
        "ld.global.nc",
        "st.shared",
        "ld.shared",
        "st.global",
    ]


def shuffles(name):
    source = """
    def shuffles(x, out):
        i: int32 = cuda.threadIdx.x + 8 * cuda.threadIdx.y
        out[i] = shuffle_xor(shuffle_xor(x[i], 16), 3)
    """
    buffers = [sample(64, name), np.zeros(64, getattr(np, name))]
    return kernel(source, *arrays(*buffers), block=(8, 8)), buffers


@everywhere
@pytest.mark.parametrize("name", ["bool_", "float32", "complex128"])
def test_shuffles(backend, name):
    code, (x, out) = shuffles(name)
    run(backend, code, [x, out])
    np.testing.assert_array_equal(out, x[np.arange(64) ^ 19])


@pytest.mark.parametrize(("name", "words"), [("bool_", 1), ("float64", 2), ("complex128", 4)])
def test_a_shuffle_moves_each_word_once(name, words):
    text = ptx(shuffles(name)[0])
    assert text.count("shfl.sync.bfly.b32") == 2 * words
    assert ".local" not in text


def buffered(size=16):
    source = f"""
    def buffered(x, out):
        first = cuda.shared.array(3, uint8)
        tile = cuda.shared.array({size}, float32)
        t: int32 = cuda.threadIdx.x
        first[t] = uint8(7)
        total = float32(0.0)
        copy_async(tile, 4 * t, x, 4 * t, 4)
        commit_copies()
        for row in range(0, 4):
            if row < 3:
                copy_async(tile, (row + 1) % 2 * 8 + 4 * t, x, 8 * row + 8 + 4 * t, 4)
            commit_copies()
            wait_copies(1)
            cuda.syncthreads()
            total += tile[row % 2 * 8 + 7 - t]
            cuda.syncthreads()
        out[t] = total + float32(first[1 - t])
    """
    buffers = [aligned(np.arange(32)), np.zeros(2, np.float32)]
    return kernel(source, *arrays(*buffers), block=2), buffers


@everywhere
@pytest.mark.parametrize("size", [16, 15000])
def test_asynchronous_copies_into_static_and_dynamic_shared_memory(backend, size):
    code, (x, out) = buffered(size)
    run(backend, code, [x, out])
    np.testing.assert_array_equal(out, x.reshape(4, 8).sum(0)[:5:-1] + 7)


def test_copies_are_asynchronous_where_the_gpu_can():
    code, _ = buffered()
    for instruction in ("cg.shared.global", "commit_group", "wait_group 1"):
        assert f"cp.async.{instruction}" in ptx(code)
    assert "cp.async" not in ptx(code, (7, 5))
    assert resources(code).registers and resources(code, (7, 5)).registers


def test_large_shared_memory_is_dynamic():
    code, _ = buffered(15000)
    assert re.search(r"\.extern \.shared \.align 16", ptx(code))
    assert resources(code).shared_bytes <= 1024


def test_spills_are_reported():
    count = 90
    loads = "".join(f"    v{k} = x[i + {k * 1024}]\n" for k in range(count))
    stores = "".join(f"    x[i + {k * 1024}] = v{count - 1 - k}\n" for k in range(count))
    source = (
        f"def crowded(x):\n    i: int32 = cuda.threadIdx.x\n{loads}    cuda.syncthreads()\n{stores}"
    )
    report = resources(kernel(source, array(np.zeros(1), 0), block=1024))
    assert report.registers <= 64
    assert report.spill_bytes > 0


@everywhere
def test_repeats_temporaries_scratch_and_negative_strides(backend):
    source = """
    def step(u, out, spare, shift, way):
        t: int32 = cuda.threadIdx.x
        spare[t] = u[way * t] + int64(shift)
        cuda.syncthreads()
        out[-way * t] = spare[wrap(t + 1, 3)]
    """
    u = np.arange(3)[::-1]
    expected = np.roll(u + sum(range(2, 8)), -6)
    given, spare, pair = array(u, 0), array(np.arange(3), 1, temporary=True), counter(1, 4)
    body = (
        kernel(source, given, spare, Scratch(u.dtype, 3), 2 * pair.index, -1, block=3),
        kernel(source, spare, given, Scratch(u.dtype, 3), 2 * pair.index + 1, 1, block=3),
    )
    run(backend, Repeat(pair, body), [u])
    np.testing.assert_array_equal(u, expected)


def test_a_cpu_kernel_has_no_ptx():
    with pytest.raises(FusejitError, match="lowered for the CPU"):
        ptx(kernel("def nothing(first_task, last_task):\n pass"))
