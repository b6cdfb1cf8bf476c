"""Long chains, many axes, mapped files, and the names that stages get."""

import gc

import numpy as np
import pytest

import fusejit
from fusejit.frontend.recorder import Options, record
from fusejit.ir.program import Stage
from tests.recording.oracle import assert_acts_like_numpy, normal


def chain(count):
    """A function of `count` operations in which no stretch repeats."""
    choices = ["x = x + {}", "x = x * 0.{}", "x = np.abs(x) - {}", "x = np.maximum(-x, x / {})"]
    picks = np.random.default_rng(0).integers(0, 4, count * 4 // 7)
    lines = [choices[pick].format(1 + step % 9) for step, pick in enumerate(picks)]
    namespace = {"np": np}
    exec("def chain(x):\n    " + "\n    ".join(lines) + "\n    return x", namespace)
    return namespace["chain"]


def test_a_chain_of_ten_thousand_operations_needs_no_recursion():
    segments = []
    record(chain(10_000), (np.ones(5),), {}, Options(segments.append, explain=True))
    assert sum(len(segment.program.steps) for segment in segments) > 9_000


@pytest.mark.parametrize("count", [300, pytest.param(10_000, marks=pytest.mark.slow)])
def test_a_long_chain(count, backend):
    assert_acts_like_numpy(chain(count), normal(5), backend)


@pytest.mark.parametrize("rank", [8, 32, 64])
def test_many_axes(rank):
    shape = (2, 3) + (1,) * (rank - 4) + (2, 2)
    assert_acts_like_numpy(lambda a: (a[::-1] + a * 2).sum(axis=1), normal(shape), ulps=4)


def test_a_memory_mapped_file(tmp_path, backend):
    path = tmp_path / "field.npy"
    np.save(path, np.arange(12.0).reshape(3, 4))

    @fusejit.fuse(backend=backend, strict=True)
    def smooth(target, source):
        target[1:] = target[:-1] + source[1:]
        target.flush()

    smooth(np.load(path, mmap_mode="r+"), np.ones((3, 4)))
    np.testing.assert_array_equal(np.load(path)[:, 0], [0, 1, 5])
    with pytest.raises(ValueError, match="read-only"):
        smooth(np.load(path, mmap_mode="r"), np.ones((3, 4)))


def box(a):
    total = a[1:] + a[:-1]
    mean = total / 2
    return mean


def test_temporaries_that_numpy_has_no_room_for_are_not_stored():
    fused = fusejit.fuse(lambda x: np.abs(x[:, None] - x).max(axis=1), backend="cpu", strict=True)
    gc.disable()
    try:
        kernels = fused.explain(np.zeros(4_000_000, np.float32)).kernels
    finally:
        gc.enable()
    shapes = [buffer.shape for kernel in kernels for buffer in kernel.buffers.values()]
    assert shapes and (4_000_000, 4_000_000) not in shapes


def test_stages_have_the_users_names():
    def named(image):
        padded = np.pad(image, 1)
        inner = padded[1:-1]
        left, right = box(inner), box(padded[2:])
        dy, dx = np.gradient(left)
        total = dy * dx if left.ndim else dy
        return total + right

    segments = []
    record(named, (np.ones((4, 4)),), {}, Options(segments.append, explain=True))
    names = {step.name for step in segments[0].program.steps if isinstance(step, Stage)}
    assert {"padded", "inner", "left", "right", "box_total", "total"} <= names


def test_a_changing_scalar_changes_no_kernel():
    fused = fusejit.fuse(lambda a, dt, k: a[1:] * dt + k / dt - 2, backend="checker")
    sources = {fused.explain(np.ones(4), 0.5 * k, k).kernels[0].source for k in range(1, 5)}
    assert len(sources) == 1
