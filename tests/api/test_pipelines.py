"""Stencil pipelines through every layer: one kernel each, and NumPy's very bits."""

import re

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusejit
from benchmarks.programs.core import blur, harris, horizontal_diffusion
from fusejit.backends import gpu_obstacle
from fusejit.runtime.cuda.assemble import resources

BACKENDS = ["simulator", "checker", "cpu", pytest.param("cuda", marks=pytest.mark.gpu)]


def padded_edges(image):
    wide = np.pad(image, ((1, 1), (2, 0)), mode="reflect")
    smooth = (wide[:-2, 2:] + wide[2:, :-2]) / 2
    framed = np.pad(smooth, 1, constant_values=-1)
    return np.maximum(framed[:-2, 2:], framed[2:, :-2]) - smooth


def periodic_biharmonic(u):
    def laplacian(a):
        return np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1) - 4 * a

    return u - 0.01 * laplacian(laplacian(u))


def shifted_windows(x):
    rise = x - fusejit.shift(x, (1, -2), fill=3)
    return fusejit.gather(rise, (3, 2), pad=((1, 1), (0, 1))).max(axis=(2, 3)) + rise


PIPELINES = {
    blur: [(21, 71)],
    harris: [(23, 41)],
    horizontal_diffusion: [(3, 15, 39)] * 2,
    padded_edges: [(19, 37)],
    periodic_biharmonic: [(19, 37)],
    shifted_windows: [(13, 35)],
}


def noise(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("fn", PIPELINES)
def test_one_kernel_and_the_same_bits(fn, backend):
    args = [noise(*shape) + n for n, shape in enumerate(PIPELINES[fn])]
    fused = fusejit.fuse(fn, backend=backend, strict=True)
    before = fusejit.stats().launches
    got, want = fused(*args), fn(*args)
    assert fusejit.stats().launches == before + 1
    assert_array_equal(got.view(np.uint32), want.view(np.uint32), strict=True)


@pytest.mark.parametrize("fn", PIPELINES)
def test_many_ragged_tiles_on_the_cpu(fn):
    args = [noise(*shape[:-2], 523, 1031) + n for n, shape in enumerate(PIPELINES[fn])]
    fused = fusejit.fuse(fn, backend="cpu", strict=True)
    assert len(fused.explain(*args).kernels) == 1
    assert_array_equal(fused(*args).view(np.uint32), fn(*args).view(np.uint32), strict=True)


def tiled(s):
    out, rows = s.outputs[0], s["rows"]
    i, j = out.axes
    ib, it = out.split(i, 8)
    jb, jt = out.split(j, 32)
    out.reorder(ib, jb, it, jt)
    out.bind({ib: "blockIdx.y", jb: "blockIdx.x", it: "threadIdx.y", jt: "threadIdx.x"})
    rows.compute_at(out, jb, memory="shared")
    rows.bind(dict(zip(rows.axes, ["threadIdx.y", "threadIdx.x"], strict=True)))


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_users_schedule(backend):
    image = noise(21, 71)
    fused = fusejit.fuse(blur, backend=backend, schedule=tiled, strict=True)
    assert_array_equal(fused(image), blur(image), strict=True)
    assert fused.explain(image).kernels[0].buffers["rows"].shape == (10, 32)


def test_harris_as_a_cuda_kernel():
    plan = fusejit.fuse(harris, backend="cuda").explain(np.zeros((4096, 4096), np.float32))
    (kernel,) = plan.kernels
    for name in ("cuda.threadIdx", "cuda.blockIdx", "cuda.shared.array", "cuda.syncthreads"):
        assert name in kernel.source
    ptx = kernel.ptx(cc=(9, 0))
    assert ".target sm_90" in ptx
    assert not re.search(r"\.f64\b", ptx)
    assert resources(kernel._code, (9, 0)).spill_bytes == 0


@pytest.mark.parametrize("backend", ["cpu", "cuda"])
def test_twenty_shapes_need_at_most_four_kernels(backend):
    shapes = np.random.default_rng(0).integers(40, 1500, (20, 2))
    fused = fusejit.fuse(harris, backend=backend, strict=True)
    plans = [fused.explain(np.zeros(shape, np.float32)) for shape in shapes]
    assert len({kernel.source for plan in plans for kernel in plan.kernels}) <= 4


def test_an_absent_gpu():
    if gpu_obstacle() is None:
        pytest.skip("a GPU is present")
    image = noise(9, 9)
    with pytest.raises(fusejit.FusejitError, match="GPU"):
        fusejit.fuse(lambda a: a.__iadd__(1), backend="cuda")(image)
    assert_array_equal(image, noise(9, 9))


def awkward_names(cuda, math, 温度):
    range = cuda[1:] + cuda[:-1]
    float32, min, int32 = range * math[1:], range - 温度, np.abs(range)
    ρ = (float32[1:] + min[:-1]) * int32[1:]
    i, task, sqrt = ρ[:, 1:], ρ[:, :-1], np.sqrt(int32[1:, 1:])
    return i * task + sqrt


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("name", ["cuda", "größe", "<lambda>", "def"])
def test_awkward_names(backend, name, monkeypatch):
    monkeypatch.setattr(awkward_names, "__name__", name)
    args = noise(7, 9), noise(7, 9) + 1, 0.5
    fused = fusejit.fuse(awkward_names, backend=backend, strict=True)
    assert_array_equal(fused(*args), awkward_names(*args), strict=True)
    if backend == "checker":
        assert ".entry" in fused.explain(*args).kernels[0].ptx()
