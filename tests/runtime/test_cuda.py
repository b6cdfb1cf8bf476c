"""Launches and transfers of hand-written kernels."""

import re

import numpy as np
import pytest

from fusejit.backends import gpu_obstacle, prepare, ptx
from fusejit.emit.code import Launches, Repeat
from fusejit.errors import FusejitError, KernelError
from fusejit.runtime.cuda import executable
from fusejit.runtime.cuda.device import Function, device
from tests.runtime import test_gpu_kernels as samples
from tests.runtime.helpers import aligned, array, arrays, counter, kernel, run, scalar

COPY = """
def copy(x, out, x_step, out_step):
    t: int32 = cuda.threadIdx.x
    out[t * out_step] = x[t * x_step] + float32(1)
"""
COUNT = "def count(total, step):\n total[0] += int64(step)"


def copying(x, out):
    return kernel(COPY, *arrays(x, out), x.strides[0] // 4, out.strides[0] // 4, block=x.size)


def every_scalar():
    values = [np.True_, np.float16(1.5), np.complex128(2 - 3j), np.int8(-3), np.complex64(1 + 2j)]
    source = "def fill(p, q, r, s, t, a, b, c, d, e, n):\n"
    source += "".join(f" {out}[n] = {value}\n" for out, value in zip("pqrst", "abcde", strict=True))
    outs = [np.zeros(2, value.dtype) for value in values]
    numbers = [scalar(value.dtype, slot) for slot, value in enumerate(values)]
    return kernel(source, *arrays(*outs), *numbers, 1), outs, values


def test_an_absent_gpu_is_a_clear_error():
    if not gpu_obstacle():
        pytest.skip("there is a GPU")
    with pytest.raises(FusejitError, match=r'needs a GPU, but .*NVIDIA.*backend="cpu"'):
        prepare(Launches(()), "cuda")


def test_parameters_are_those_that_a_launch_passes():
    bits = re.findall(r"\.param \.\w(\d+)", ptx(every_scalar()[0]))
    assert list(map(int, bits)) == [64] * 5 + [8, 16, 64, 64, 8, 32, 32, 32]


@pytest.mark.gpu
class TestOnAnyGpu:
    def test_scalars_of_every_width_arrive(self):
        code, outs, values = every_scalar()
        run("cuda", code, outs, values)
        assert [out[1] for out in outs] == values

    def test_temporaries_scratch_and_counters(self):
        samples.test_repeats_temporaries_scratch_and_negative_strides("cuda")

    def test_dynamic_shared_memory(self):
        samples.test_asynchronous_copies_into_static_and_dynamic_shared_memory("cuda", 15000)

    def test_alignment_is_kept(self):
        x, out = aligned(np.arange(7), phase=4), np.zeros(1, np.float32)
        source = "def last(x, out):\n a, b, c, d = load_vector(x, 3, 4)\n out[0] = d"
        run("cuda", kernel(source, *arrays(x, out)), [x, out])
        assert out[0] == 6

    def test_overlapping_arrays_stay_one_piece_of_memory(self):
        memory = np.arange(12, dtype=np.float32)
        expected = memory.copy()
        buffers = [memory[:4], memory[8:], memory[6:10][::-1], memory[2:6]]
        for source, target in [(slice(0, 4), slice(8, 12)), (slice(9, 5, -1), slice(2, 6))]:
            expected[target] = expected[source] + 1
        a, b, c, d = arrays(*buffers)
        steps = [kernel(COPY, a, b, 1, 1, block=4), kernel(COPY, c, d, -1, 1, block=4)]
        run("cuda", steps, buffers)
        np.testing.assert_array_equal(memory, expected)

    @pytest.mark.parametrize("uses_counter", [False, True])
    def test_long_loops(self, uses_counter):
        total, outer, inner = np.zeros(1, np.int64), counter(1, 3), counter(0, 150)
        step = outer.index + inner.index * uses_counter
        run(
            "cuda",
            Repeat(outer, (Repeat(inner, (kernel(COUNT, array(total, 0), step),)),)),
            [total],
        )
        assert total[0] == 450 + uses_counter * 149 * 150


@pytest.mark.gpu
class TestDriverCalls:
    def test_only_written_elements_come_back(self, emulator, monkeypatch):
        x, memory = np.ones(4, np.float32), np.zeros(8, np.float32)
        launch = Function.launch

        def meanwhile(*arguments):
            x[:] = memory[::2] = 7
            launch(*arguments)

        monkeypatch.setattr(Function, "launch", meanwhile)
        run("cuda", copying(x, memory[::-2]), [x, memory[::-2]])
        assert (x.tolist(), memory.tolist()) == ([7] * 4, [7, 2] * 4)
        assert not emulator.bytes_held

    def test_a_loop_that_repeats_itself_becomes_a_graph(self, emulator):
        total = np.zeros(1, np.int64)
        run("cuda", Repeat(counter(0, 325), (kernel(COUNT, array(total, 0), 2),)), [total])
        assert (total[0], emulator.count("graph"), emulator.count("launch")) == (650, 10, 5)

    def test_a_heavy_loop_is_not_queued_all_at_once(self, emulator):
        total = np.zeros(1, np.int64)
        heavy = kernel(COUNT, array(total, 0), 1, work=executable._WORK_BETWEEN_WAITS)
        run("cuda", Repeat(counter(0, 5), (heavy,)), [total])
        assert [event.name for event in emulator.log][3:13] == ["launch", "wait"] * 5

    def test_exhausted_memory_leaves_the_arguments_alone(self, emulator):
        x, out = np.ones(64, np.float32), np.zeros(64, np.float32)
        with emulator.room_for(400), pytest.raises(MemoryError, match="GPU 0 is out") as caught:
            run("cuda", copying(x, out), [x, out])
        assert isinstance(caught.value, FusejitError)
        assert not out.any()

    def test_launches_past_the_limits_are_refused(self):
        total = array(np.zeros(1, np.int64), 0)
        with pytest.raises(KernelError, match=r"gridDim\.z is 70000"):
            prepare(Launches((kernel(COUNT, total, 1, grid=(1, 1, 70000)),)), "cuda")
        limit = device(0).attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
        with pytest.raises(FusejitError, match=rf"shared memory.* {limit}"):
            prepare(Launches((samples.buffered(limit // 4)[0],)), "cuda")
