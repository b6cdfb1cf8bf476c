"""The automatic GPU schedules of the workloads, held to what `make audit` shows."""

import numpy as np
import pytest

from benchmarks.audit.programs import audit
from benchmarks.programs import CORE, WORKLOADS

MOST_KERNELS = {"column_energy": 2, "jacobi": 3, "column_statistics": 5, "all_pairs": 2}
# Over one pass: a third of jacobi's twenty, and two reads and a write for the statistics.
MOST_TRAFFIC = {"jacobi": 20 / 3, "column_statistics": 1.3 * 3 / 2}
WIDE_LOADS = {"gated_gelu", "softmax", "layer_norm", "column_energy"}
OTHER_SHAPES = ["life", "sharpen_rgb", "all_pairs"]
# One of their blocks makes hundreds of thousands of requests, which the checker follows one by one.
LONG_BLOCKS = ["wave_3d", "conv_pool", "column_statistics"]


def assert_within_limits(result, most_kernels, most_traffic):
    assert 1 <= len(result.kernels) <= most_kernels
    assert 0.9 < result.traffic <= most_traffic
    for kernel in result.kernels:
        assert kernel.machine.spill_bytes == kernel.machine.stack_bytes == 0
        assert kernel.accesses.sector_use is None or kernel.accesses.sector_use > 0.6
        assert kernel.accesses.bank_passes <= 1.2


@pytest.mark.parametrize(
    "name",
    [*CORE, *OTHER_SHAPES, *(pytest.param(name, marks=pytest.mark.slow) for name in LONG_BLOCKS)],
)
def test_workload_passes_the_audit(name):
    workload = WORKLOADS[name]
    result = audit(workload.function, workload.blank_inputs("cpu"))

    assert_within_limits(result, MOST_KERNELS.get(name, 1), MOST_TRAFFIC.get(name, 1.3))
    for kernel in result.kernels:
        assert kernel.machine.uses_float64 == (workload.dtype is np.float64)
    if name in WIDE_LOADS:
        assert result.kernels[0].machine.loads_128_bits
    if name == "transpose_add":
        assert result.kernels[0].accesses.bank_passes == 1


def test_the_audit_sees_strides_conflicts_and_repeated_reads():
    def careless(s):
        out = s.outputs[0]
        i, j = out.axes
        ib, it = out.split(i, 32)
        jb, jt = out.split(j, 32)
        out.reorder(ib, jb, it, jt)
        out.bind({ib: "blockIdx.y", jb: "blockIdx.x", it: "threadIdx.x", jt: "threadIdx.y"})
        tile = s.cache("a")
        tile.compute_at(out, jb, memory="shared")
        tile.bind(dict(zip(tile.axes, ["threadIdx.y", "threadIdx.x"], strict=True)))

    def shifted_sum(a, b):
        return a[1:] + b[1:] + b[:-1]

    arguments = np.zeros((2, 1025, 1024), np.float32)
    result = audit(shifted_sum, list(map(np.copy, arguments)), schedule=careless)

    (kernel,) = result.kernels
    assert kernel.accesses.sector_use < 0.2
    assert kernel.accesses.bank_passes == (1 + 32) / 2
    assert result.traffic == pytest.approx(4 / 3, rel=0.01)
