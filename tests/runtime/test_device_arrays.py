"""Fused calls on the `cuda` backend, with host and device arrays, against a mock of the driver."""

import sys
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import numpy as np
import pytest

import fusejit
from fusejit.frontend.numpy.dispatch import HANDLERS
from tests.runtime.mock_gpu import MockArray, on_host

X = np.linspace(1, 2, 40, dtype=np.float32)


def fuse(fn, **options):
    return fusejit.fuse(fn, backend="cuda", **options)


def smooth(x):
    return (x[:-2] + x[2:]) * 0.5


def relax(u):
    while np.abs(u[1:-1] - smooth(u)).max() > 0.2:
        u[1:-1] = smooth(u)
    return u


def test_host_arrays_cross_once_each_way(mock_gpu):
    fused = fuse(smooth, strict=True)
    for calls in (1, 2, 3):
        np.testing.assert_array_equal(fused(X), smooth(X))
        assert (mock_gpu.uploaded, mock_gpu.downloaded) == (calls * 160, calls * 152)
    assert not mock_gpu.blocks


def test_host_arrays_stay_on_the_device_while_python_reads_a_residual(mock_gpu):
    u = np.zeros(40)
    u[0] = 9
    expected = relax(u.copy())
    assert fuse(relax, strict=True)(u) is u
    np.testing.assert_array_equal(u, expected)
    assert mock_gpu.count("launch") > 10
    assert mock_gpu.uploaded == u.nbytes
    assert mock_gpu.downloaded <= u.nbytes + 8 * mock_gpu.count("launch")


def test_device_arrays_are_never_copied_and_work_is_on_their_stream(mock_gpu):
    fused, x = fuse(smooth, strict=True), MockArray(mock_gpu, X, stream=77)
    for _ in range(3):
        result = fused(x[::-1])
        np.testing.assert_array_equal(on_host(result), smooth(X[::-1]))
        assert result.__cuda_array_interface__["stream"] == 77
    del result
    assert set(mock_gpu.log) == {("allocate", 77), ("launch", 77), ("free", 77)}
    assert len(mock_gpu.blocks) == 1


def test_writes_aliasing_and_identity(mock_gpu):
    def shuffle(a, b, *, c):
        a += b
        return a, {"part": b[::2], "total": c.max()}

    fused, expected = fuse(shuffle, strict=True), X.copy()
    whole = MockArray(mock_gpu, X)
    for _ in range(3):
        a = whole[1:21]
        same, rest = fused(a, whole[:20], c=whole)
        _, wanted = shuffle(expected[1:21], expected[:20], c=expected)
        assert same is a
        assert rest["total"] == wanted["total"]
        assert np.shares_memory(on_host(rest["part"]), whole.values)
        np.testing.assert_array_equal(on_host(rest["part"]), wanted["part"])
        np.testing.assert_array_equal(whole.values, expected)


OFFSETS = np.arange(40, dtype=np.float32)


def test_replays_on_separate_arrays_give_every_kind_of_result(mock_gpu):
    def several(a, b, host, scale):
        a += b[::-1] * scale + OFFSETS
        host[:] = a
        return a, b[3::2], (a * a).reshape(5, 8).T, a.max(), a[:0] + 1

    fused = fuse(several, strict=True)
    for scale in (0.5, 1.5, 2.5, 3.5, 4.5):
        a, b, host = MockArray(mock_gpu, X), MockArray(mock_gpu, X * scale)[::-1], np.zeros_like(X)
        same, part, square, largest, nothing = fused(a, b, host, scale)
        wanted = several(X.copy(), (X * scale)[::-1], np.zeros_like(X), scale)
        assert same is a
        assert np.shares_memory(on_host(part), b.values)
        assert nothing.__cuda_array_interface__["shape"] == (0,)
        got = (a.values, on_host(part), on_host(square), largest)
        for value, expected in [*zip(got, wanted[:4], strict=True), (host, wanted[0])]:
            np.testing.assert_array_equal(value, expected, strict=True)
    assert fused._callers["cuda"]._replays.misses == 0


def test_library_calls_see_and_change_device_arrays(mock_gpu):
    def mixed(x, weights):
        x *= -weights
        x.sort()
        x[:5] += 1
        return np.cumsum(x) + x, np.cumsum(x)

    x, expected = MockArray(mock_gpu, X), X.copy()
    for got, wanted in zip(fuse(mixed)(x, X), mixed(expected, X), strict=True):
        np.testing.assert_array_equal(on_host(got), wanted)
    np.testing.assert_array_equal(x.values, expected)


def test_an_index_array_that_changes_on_the_device_is_seen(mock_gpu):
    fused = fuse(lambda x, n: x[: n[0]] * 2)
    x, n = MockArray(mock_gpu, X), MockArray(mock_gpu, [0])
    for count in (9, 9, 9, 12, 9):
        n.values[0] = count
        np.testing.assert_array_equal(on_host(fused(x, n)), X[:count] * 2)


class Model:
    def __init__(self, u):
        self.u, self.history = u, []

    def step(self):
        self.history.append(self.u)
        self.u = self.u * 2


def test_device_arrays_on_an_object(mock_gpu):
    first = MockArray(mock_gpu, X)
    model, step = Model(first), fuse(Model.step, strict=True)
    for _ in range(3):
        step(model)
    assert model.history[0] is first
    np.testing.assert_array_equal(
        [*map(on_host, [*model.history, model.u])], [X, 2 * X, 4 * X, 8 * X]
    )
    assert mock_gpu.uploaded == mock_gpu.downloaded == 0


def test_threads_share_a_device_array_in_a_closure(mock_gpu):
    weights = MockArray(mock_gpu, X)
    fused = fuse(lambda x: x * weights, strict=True)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda k: on_host(fused(X + k)), range(12)))
    np.testing.assert_array_equal(results, [(X + k) * X for k in range(12)])
    assert type(weights) is MockArray


def test_an_exception_leaves_earlier_writes_and_no_mirror(mock_gpu):
    def fail(box):
        box[0] += 1
        raise KeyError

    box = [x := MockArray(mock_gpu, X)]
    with pytest.raises(KeyError):
        fuse(fail)(box)
    assert box[0] is x
    np.testing.assert_array_equal(x.values, X + 1)


def test_other_streams_are_ordered_before_and_after(mock_gpu):
    fuse(np.add)(MockArray(mock_gpu, X, stream=7), MockArray(mock_gpu, X, stream=8))
    events = [event for event in mock_gpu.log if event[0] in ("record", "follow", "launch")]
    assert events[-5:] == [
        ("record", 8),
        ("follow", 7),
        ("launch", 7),
        ("record", 7),
        ("follow", 8),
    ]


def test_a_call_runs_on_the_gpu_of_its_arrays(mock_gpu):
    fused = fuse(lambda a, b: a + b)
    first, second = MockArray(mock_gpu, X, gpu=0), MockArray(mock_gpu, X, gpu=1)
    for x in (second, first):
        np.testing.assert_array_equal(on_host(fused(x, x)), 2 * X)
    with pytest.raises(fusejit.FusejitError, match="on GPUs 0 and 1"):
        fused(first, second)


def test_exhausted_memory_leaves_device_arguments_alone(mock_gpu):
    def both(x):
        x += 1
        return x * 2

    x, mock_gpu.capacity = MockArray(mock_gpu, X), 200
    with pytest.raises(MemoryError, match="out of memory"):
        fuse(both)(x)
    np.testing.assert_array_equal(x.values, X)


def test_explain_and_autotune_take_device_arrays(mock_gpu):
    def pick(x):
        x += 1
        return smooth(x) if x.min() == 2 else np.sort(x)

    x = MockArray(mock_gpu, X)
    assert not fuse(pick).explain(x).library_calls
    np.testing.assert_array_equal(x.values, X)
    np.testing.assert_array_equal(on_host(fuse(pick, autotune=True)(x)), smooth(X + 1))


def pretend_library(name, monkeypatch):
    """The few parts of CuPy or PyTorch that fusejit calls, and the class of its arrays."""
    kind = type("Array", (MockArray,), {"__module__": name, "device": "cuda:0"})

    def adopt(array, device=None):
        result = object.__new__(kind)
        result.values, result.stream = on_host(array), None
        return result

    stream = SimpleNamespace(cuda_stream=55)
    cuda = SimpleNamespace(current_stream=lambda device: stream, get_current_stream=lambda: stream)
    library = SimpleNamespace(cuda=cuda, asarray=adopt, as_tensor=adopt)
    monkeypatch.setitem(sys.modules, name, library)
    return library, kind


@pytest.mark.parametrize("name", ["cupy", "torch"])
def test_results_have_the_callers_type(mock_gpu, monkeypatch, name):
    _, kind = pretend_library(name, monkeypatch)
    result = fuse(smooth)(kind(mock_gpu, X, stream=55 if name == "cupy" else None))
    assert type(result) is kind
    assert ("launch", 55) in mock_gpu.log
    np.testing.assert_array_equal(result.values, smooth(X))


def spectrum(x):
    power = np.fft.rfft(x * 2, axis=0).real + 1
    return power / np.dot(power, power)


def test_library_calls_on_cupy_arrays_go_to_cupy(mock_gpu, monkeypatch):
    cupy, kind = pretend_library("cupy", monkeypatch)
    cupy.fft = SimpleNamespace(rfft=lambda x, axis: kind(mock_gpu, np.fft.rfft(x.values)))
    # As for a product that is left to the library.
    monkeypatch.delitem(HANDLERS, np.dot)
    cupy.dot = lambda a, b: kind(mock_gpu, a.values @ b.values)
    np.testing.assert_array_equal(fuse(spectrum)(kind(mock_gpu, X)).values, spectrum(X))
    assert (mock_gpu.uploaded, mock_gpu.downloaded) == (0, X.itemsize)


def real_library(name):
    """How to copy to the GPU and back, and a context that changes the current stream."""
    if name == "numba":
        from numba import cuda

        stream = cuda.stream()
        return (
            lambda x: cuda.to_device(x, stream),
            lambda x: x.copy_to_host(),
            stream.auto_synchronize(),
        )
    module = pytest.importorskip(name)
    if name == "cupy":
        return module.asarray, module.asnumpy, module.cuda.Stream(non_blocking=True)
    side = module.cuda.stream(module.cuda.Stream())
    return lambda x: module.tensor(x, device="cuda"), lambda x: x.cpu().numpy(), side


@pytest.mark.gpu
@pytest.mark.parametrize("library", ["cupy", "torch", "numba"])
def test_real_device_arrays(library):
    to_device, to_host, stream = real_library(library)
    u = np.zeros(40)
    u[0] = 9
    with stream:
        x, state, fused = to_device(X), to_device(u), fuse(smooth, strict=True)
        results = [fused(x) for _ in range(3)]
        assert fuse(relax, strict=True)(state) is state
        transformed = fuse(spectrum)(x)
    pytest.importorskip("numba.cuda").synchronize()
    assert {type(result) for result in results} == {type(x)}
    np.testing.assert_array_equal([to_host(result) for result in results], [smooth(X)] * 3)
    np.testing.assert_array_equal(to_host(state), relax(u))
    np.testing.assert_allclose(to_host(transformed), spectrum(X), atol=1e-6)
