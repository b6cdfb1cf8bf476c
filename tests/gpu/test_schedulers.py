"""Each automatic GPU scheduler gives NumPy's values, and the kernel that it is meant to."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view

import fusejit
from benchmarks.programs.core import blur, harris, jacobi, layer_norm, softmax
from fusejit.autoschedule.cuda.shapes import TUNINGS
from fusejit.backends import card_of
from fusejit.runtime.cuda.device import device
from fusejit.schedule.gpu_limits import H100
from fusejit.testing import assert_matches_numpy

on_gpu_backends = pytest.mark.parametrize(
    "backend", ["checker", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def numbers(*shape, dtype=np.float32):
    return np.random.default_rng(0).integers(1, 9, shape).astype(dtype)


def star(u):
    return u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1] + u[1:-1, 2:, 1:-1] + u[1:-1, 1:-1, 2:]


def stream_and_mix(f):
    density = f.sum(axis=0)
    return np.stack([np.roll(f[k], (k % 3 - 1, k // 3 - 1), (0, 1)) + density for k in range(9)])


def running_sum(q):
    for k in range(1, q.shape[1]):
        q[:, k] += q[:, k - 1]


def kernels_of(function, *arguments):
    return fusejit.fuse(function, backend="cuda", strict=True).explain(*arguments).kernels


PROGRAMS = {
    "0-d": (lambda x: x * 2, numbers()),
    "broadcast channels": (lambda a, b: a * b, numbers(40, 1, 3), numbers(50, 3)),
    "stacked channels": (lambda x: np.stack([x, x * 2, x + 1], -1), numbers(40, 40)),
    "components": (stream_and_mix, numbers(9, 40, 50)),
    "1-d stencil": (lambda x: x[2:] + x[:-2] * x[1:-1], numbers(9000)),
    "interior tiles": (harris, numbers(72, 140)),
    "Fortran stencil": (blur, np.asfortranarray(numbers(140, 40))),
    "strided stencil": (blur, numbers(50, 120)[::-1, ::2]),
    "complex stencil": (blur, numbers(50, 60, dtype=np.complex128)),
    "half stencil": (blur, numbers(40, 50, dtype=np.float16)),
    "large window": (lambda x: sliding_window_view(x, (7, 7)).sum((2, 3)), numbers(40, 45)),
    "upsampled": (lambda x: blur(x.repeat(2, 0).repeat(2, 1)), numbers(40, 40)),
    "downsampled": (lambda x: blur(x)[::2, ::2] * 2, numbers(80, 90)),
    "siblings": (lambda x: (blur(x), harris(x)), numbers(50, 60)),
    "streamed": (lambda u: star(np.sqrt(star(u))), numbers(36, 37, 40)),
    "transposed": (lambda a, b: a.transpose(2, 1, 0) + b, numbers(40, 3, 50), numbers(50, 3, 40)),
    "sweep": (running_sum, numbers(100, 40)),
    "total": (lambda x: x.sum(), numbers(300, 400)),
    "strided total": (lambda x: x[::2, 1:].max(), numbers(100, 90)),
    "row sums": (lambda x: x.sum(1), numbers(50, 77)),
    "narrow columns": (lambda x: x.sum(0), numbers(9000, 3)),
    "middle axis": (lambda x: x.argmax(1), numbers(5, 70, 40)),
    "short rows": (softmax, numbers(70, 50)),
    "long rows": (softmax, numbers(3, 3000)),
    "odd rows": (layer_norm, numbers(66, 37), numbers(37), numbers(37)),
    "planes as rows": (lambda x: x / x.sum((1, 2), keepdims=True), numbers(66, 5, 40)),
    "one row": (lambda x: x / x.sum(), numbers(40, 40)),
}


@on_gpu_backends
@pytest.mark.parametrize("name", PROGRAMS)
def test_values(name, backend):
    assert_matches_numpy(*PROGRAMS[name], backend=backend, strict=True)


def periodic_sum(a):
    return a + np.roll(a, 1, 0) + np.roll(a, -1, 0) + np.roll(a, 1, 1) + np.roll(a, -1, 1)


WRAPS_OF_PARTS = [
    lambda a: periodic_sum(a[1:-1, 1:-1]),
    lambda a: periodic_sum(np.sqrt(a)[:, ::2]),
    lambda a: blur(np.pad(np.exp(blur(a)), 1, "wrap")),
]


@pytest.mark.parametrize("function", WRAPS_OF_PARTS)
def test_a_wrap_of_part_of_an_array_does_not_cache_whole_rows(function):
    (kernel,) = kernels_of(function, np.zeros((300, 300), np.float32))
    assert "a" not in kernel.buffers


def test_tiles_that_turn_out_too_large_give_way_to_plain_kernels(monkeypatch):
    monkeypatch.setattr("fusejit.driver.options.card_of", lambda _: H100._replace(shared_bytes=64))
    image = numbers(41, 43)
    assert all(kernel.shared_bytes == 0 for kernel in kernels_of(harris, image))
    assert_matches_numpy(harris, image, backend="checker", strict=True)


def test_a_row_stays_in_registers_between_its_reductions():
    (kernel,) = kernels_of(layer_norm, np.zeros((512, 2048), np.float32), *numbers(2, 2048))
    assert kernel.buffers["x"].memory == "local"
    assert "cuda.local.array" not in kernel.source


def test_a_3d_stencil_streams_through_a_window_of_planes():
    (kernel,) = kernels_of(star, np.zeros((300, 256, 256), np.float32))
    assert kernel.buffers["u"].shape[0] == 3
    assert "copy_async" in kernel.source


def laplacian(u):
    m = slice(1, -1)
    return star(u) + u[m, :-2, m] + u[m, m, :-2] - 6 * u[m, m, m]


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_tiles_fit_the_card_that_is_there(dtype):
    gpu, u = device(0), numbers(36, 70, 132, dtype=dtype)
    limit = gpu.attribute("MAX_SHARED_MEMORY_PER_BLOCK_OPTIN")
    assert card_of("cuda") == (
        gpu.cc,
        gpu.attribute("MULTIPROCESSOR_COUNT"),
        gpu.attribute("MAX_THREADS_PER_MULTIPROCESSOR"),
        gpu.attribute("MAX_REGISTERS_PER_BLOCK"),
        limit,
    )
    (kernel,) = kernels_of(laplacian, u)
    assert 0 < kernel.shared_bytes <= limit
    assert ("copy_async" in kernel.source) == (gpu.cc >= (8, 0))
    assert_matches_numpy(laplacian, u, backend="cuda", strict=True)


def test_a_time_loop_takes_several_steps_in_one_tile():
    (kernel,) = kernels_of(jacobi, np.zeros((512, 512), np.float32))
    assert kernel.buffers["u"].halo == ((5, 5), (5, 5))
    assert kernel.shared_bytes <= 48 * 1024


def test_a_sweep_is_one_launch_with_a_thread_for_each_column():
    fused, before = fusejit.fuse(running_sum, backend="checker", strict=True), fusejit.stats()
    fused(numbers(100, 40))
    assert fusejit.stats().launches == before.launches + 1


@pytest.mark.parametrize("name", ["interior tiles", "streamed", "long rows", "narrow columns"])
def test_the_printed_schedule_gives_the_same_kernels(name):
    function, *arguments = PROGRAMS[name]
    plan = fusejit.fuse(function, backend="cuda").explain(*arguments)
    namespace = {}
    exec(plan.schedule, namespace)
    pasted = fusejit.fuse(function, backend="cuda", schedule=namespace["schedule"])
    assert [k.source for k in pasted.explain(*arguments).kernels] == [
        k.source for k in plan.kernels
    ]


@pytest.mark.parametrize("variant", range(1, len(TUNINGS)))
@pytest.mark.parametrize("name", ["Fortran stencil", "transposed", "odd rows", "narrow columns"])
def test_every_candidate_for_autotuning_is_right(name, variant, monkeypatch):
    monkeypatch.setattr("fusejit.autoschedule.cuda.TUNINGS", [TUNINGS[variant]])
    # A schedule of its own keeps this plan apart from the default's in the cache.
    assert_matches_numpy(*PROGRAMS[name], backend="checker", strict=True, schedule=lambda s: None)
