"""Calls on a stream that the caller is capturing into a CUDA graph."""

import contextlib
import gc

import numpy as np
import pytest
from cuda.bindings import driver

import fusejit
from fusejit.runtime.cuda import pool
from fusejit.runtime.cuda.calls import checked
from fusejit.runtime.cuda.device import device
from tests.gpu.devices import GpuArray, new_stream, on_host
from tests.gpu.test_device_arrays import OFFSETS, X, fuse, smooth

pytestmark = pytest.mark.gpu


@contextlib.contextmanager
def capturing(stream):
    """In the strictest mode, which PyTorch uses. Gives a function that launches the graph."""
    graphs = []
    with device(0):
        mode = driver.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL
        checked(driver.cuStreamBeginCapture(stream, mode))
        try:
            yield lambda: checked(driver.cuGraphLaunch(graphs[0], stream))
        finally:
            graph = checked(driver.cuStreamEndCapture(stream))
        graphs.append(checked(driver.cuGraphInstantiate(graph, 0)))


def settle(x):
    u = x + OFFSETS
    for _ in range(200):
        u[1:-1] = smooth(u)
    return u


@pytest.mark.parametrize("is_warm", [False, True])
def test_a_graph_can_be_launched_again_and_again(is_warm):
    stream = new_stream()
    fused, x = fuse(settle, strict=True), GpuArray(X, stream=stream)
    if is_warm:
        fused(x)
    with capturing(stream) as launch:
        result = fused(x)
    del fused
    gc.collect()
    for scale in (2, 3):
        x.set(X * scale)
        with device(0):
            launch()
        np.testing.assert_array_equal(on_host(result), settle(X * scale))


def test_dropping_earlier_results_does_not_spoil_a_capture(emulator, monkeypatch):
    monkeypatch.setattr(pool, "_SMALL_BYTES", 0)
    stream = new_stream()
    arrays = GpuArray(X, stream=stream), GpuArray(X)
    emulator.restart()
    earlier = list(map(fuse(smooth), arrays))
    with capturing(stream):
        earlier.clear()
    assert not emulator.bytes_held


def test_a_value_that_is_needed_on_the_host_is_a_clear_error():
    x = GpuArray(X, stream=(stream := new_stream()))
    with capturing(stream), pytest.raises(fusejit.FusejitError, match="being captured"):
        fuse(lambda x: x if x[0] > 0 else -x)(x)
