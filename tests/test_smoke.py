"""One pass through every layer. CI repeats it under NUMBA_ENABLE_CUDASIM=1 and on NumPy 2.5."""

import os

import numpy as np
import pytest

import fusejit
from benchmarks.programs import CORE, STENCILS


@pytest.mark.parametrize("backend", [None, "cpu", "simulator", "checker"])
@pytest.mark.parametrize("name", STENCILS)
def test_stencil_is_one_kernel_with_numpys_bits(name, backend):
    workload = CORE[name]
    inputs = workload.inputs("toy")
    launches = fusejit.stats().launches
    result = fusejit.fuse(workload.function, backend=backend, strict=True)(*inputs)
    assert fusejit.stats().launches == launches + 1
    np.testing.assert_array_equal(result, workload.function(*inputs), strict=True)


SIMULATING = os.environ.get("NUMBA_ENABLE_CUDASIM") == "1"


@pytest.mark.skipif(SIMULATING, reason="Numba's simulator replaces its compiler")
def test_full_size_harris_compiles_to_float32_ptx():
    harris = CORE["harris"]
    plan = fusejit.fuse(harris.function, backend="cuda").explain(*harris.blank_inputs("cpu"))
    (kernel,) = plan.kernels
    ptx = kernel.ptx(cc=(9, 0))
    assert ".target sm_90" in ptx
    assert ".f64" not in ptx


@pytest.mark.skipif(not SIMULATING, reason="needs NUMBA_ENABLE_CUDASIM=1: make test-simulator")
def test_numbas_switch_makes_cuda_kernels_the_default():
    blur = CORE["blur"]
    (kernel,) = fusejit.fuse(blur.function, strict=True).explain(*blur.inputs("toy")).kernels
    assert "cuda.threadIdx" in kernel.source
