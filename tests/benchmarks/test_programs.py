"""Every program that is timed gives NumPy's answer, and those said to fuse do."""

import numpy as np
import pytest

import fusejit
from benchmarks.programs import WORKLOADS
from benchmarks.programs.unhelped import UNHELPED
from benchmarks.results import check, leaves, with_effects

# These have no float sums and no transcendental functions, so they agree bit for bit.
EXACT = {
    "blur",
    "harris",
    "horizontal_diffusion",
    "jacobi",
    "transpose_add",
    "wave_3d",
    "life",
    "allen_cahn",
    "local_range",
    "conv_pool",
    "sharpen_rgb",
}


def outcomes(program, size, **options):
    fused = fusejit.fuse(program.function, **options)
    return [with_effects(f)(*program.inputs(size)) for f in (fused, program.function)]


@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_fuses(name, backend):
    actual, expected = outcomes(WORKLOADS[name], "toy", backend=backend, strict=True)
    for got, want in zip(leaves(actual), leaves(expected), strict=True):
        if name in EXACT:
            np.testing.assert_array_equal(got, want, strict=True)
        else:
            tolerance = 32 * np.finfo(want.dtype).eps * np.abs(want).max()
            np.testing.assert_allclose(got, want, rtol=0, atol=tolerance, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_fuses_at_full_size(name):
    check(*outcomes(WORKLOADS[name], "cpu", backend="cpu", strict=True))


@pytest.mark.gpu
@pytest.mark.parametrize("name", WORKLOADS)
def test_workload_fuses_at_a_size_with_many_blocks(name):
    check(*outcomes(WORKLOADS[name], "cpu", backend="cuda", strict=True))


@pytest.mark.parametrize("name", UNHELPED)
def test_unhelped_program_is_right(name):
    check(*outcomes(UNHELPED[name], "toy", backend="checker"))


@pytest.mark.parametrize("name", WORKLOADS)
def test_gpu_size_is_ten_times_the_l2_cache(name):
    workload = WORKLOADS[name]
    shapes = [*workload.shapes("gpu"), workload.gpu]
    assert max(map(np.prod, shapes)) * np.dtype(workload.dtype).itemsize >= 10 * 50 * 2**20
