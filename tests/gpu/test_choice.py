"""Where work runs when a GPU answers and no backend is named."""

import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest

import fusejit
from fusejit.driver import offloading
from tests.gpu.devices import GpuArray, on_host
from tests.gpu.test_device_arrays import X, smooth
from tests.pages import ROOT

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("strict", [False, True])
def test_a_call_runs_where_its_arrays_are(strict, emulator):
    fused, x = fusejit.fuse(smooth, strict=strict), GpuArray(X)
    for launches in (1, 2):
        np.testing.assert_array_equal(fused(X), smooth(X))
        np.testing.assert_array_equal(on_host(fused(x)), smooth(X))
        assert emulator.count("launch") == launches
    assert "on cpu" in str(fused.explain(X))
    assert "on cuda" in str(fused.explain(x))


def test_an_attribute_that_moves_to_the_device_is_followed():
    fused, model = fusejit.fuse(lambda model: smooth(model.u)), SimpleNamespace(u=X)
    np.testing.assert_array_equal(fused(model), smooth(X))
    model.u = GpuArray(X)
    np.testing.assert_array_equal(on_host(fused(model)), smooth(X))


def test_light_work_on_the_host_never_starts_the_driver():
    script = """if True:
        import sys, numpy, fusejit
        from fusejit.runtime.cuda.probe import is_driver_in_use
        fusejit.fuse(lambda x: x[1:] - x[:-1], strict=True)(numpy.ones(1_000_000))
        assert not is_driver_in_use() and "cuda.bindings" not in sys.modules
    """
    subprocess.run([sys.executable, "-c", script], check=True, cwd=ROOT)


def potential(x):
    return np.exp(-np.abs(x[:, None] - x)).max(axis=1)


def test_only_work_that_repays_its_copies_goes_to_the_gpu(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "16")
    heavy, light = (fusejit.fuse(f, strict=True) for f in (potential, smooth))
    assert "on cuda" in str(heavy.explain(np.zeros(100_000, np.float32)))
    assert "on cpu" in str(heavy.explain(np.zeros(1000, np.float32)))
    assert "on cpu" in str(light.explain(np.zeros(500_000_000, np.float32)))


def test_the_cpu_steps_in_when_the_gpu_is_full(emulator, monkeypatch):
    monkeypatch.setattr(offloading, "LEAST_SAVING", -1)
    fused, x = fusejit.fuse(smooth, strict=True), X[:37].copy()
    np.testing.assert_array_equal(fused(x), smooth(x))
    assert emulator.count("launch") == 1
    with emulator.room_for(0):
        np.testing.assert_array_equal(fused(x), smooth(x))
    assert emulator.count("launch") == 1


@pytest.mark.parametrize("name", [None, "cuda"])
def test_dask_arguments_are_fused(name, emulator):
    da = pytest.importorskip("dask.array")
    lazy = fusejit.fuse(smooth, backend=name, strict=True)(da.from_array(X, chunks=20))
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), smooth(X))
    assert bool(emulator.count("launch")) == (name == "cuda")
