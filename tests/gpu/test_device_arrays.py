"""Fused calls on the `cuda` backend, with host and device arrays."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusejit
from tests.gpu.devices import GpuArray, address_of, new_stream, on_host

pytestmark = pytest.mark.gpu

X = np.linspace(1, 2, 40, dtype=np.float32)


def fuse(fn, **options):
    return fusejit.fuse(fn, backend="cuda", **options)


def smooth(x):
    return (x[:-2] + x[2:]) * 0.5


def relax(u):
    while np.abs(u[1:-1] - smooth(u)).max() > 0.2:
        u[1:-1] = smooth(u)
    return u


def test_host_arrays_cross_once_each_way(emulator):
    fused = fuse(smooth, strict=True)
    for calls in (1, 2, 3):
        np.testing.assert_array_equal(fused(X), smooth(X))
        assert (emulator.bytes_in("upload"), emulator.bytes_in("download")) == (
            calls * 160,
            calls * 152,
        )
    assert not emulator.bytes_held


def test_host_arrays_stay_on_the_device_while_python_reads_a_residual(emulator):
    u = np.zeros(140)
    u[0] = 9
    expected = relax(u.copy())
    assert fuse(relax, strict=True)(u) is u
    np.testing.assert_array_equal(u, expected)
    assert emulator.count("launch") > 10
    assert emulator.bytes_in("upload") == u.nbytes
    assert emulator.bytes_in("download") <= u.nbytes + 8 * emulator.count("launch")


def test_device_arrays_are_never_copied_and_work_is_on_their_stream(emulator):
    stream = new_stream()
    fused, x = fuse(smooth, strict=True), GpuArray(X, stream=stream)
    emulator.restart()
    results = [fused(x[::-1]) for _ in range(3)]
    assert {event[:2] for event in emulator.log} == {("allocate", stream), ("launch", stream)}
    assert {result.__cuda_array_interface__["stream"] for result in results} == {stream}
    np.testing.assert_array_equal([*map(on_host, results)], [smooth(X[::-1])] * 3)
    del results
    assert not emulator.bytes_held
    assert {event.stream for event in emulator.log} == {stream}


def test_writes_aliasing_and_identity():
    def shuffle(a, b, *, c):
        a += b
        return a, {"part": b[::2], "total": c.max()}

    fused, expected = fuse(shuffle, strict=True), X.copy()
    whole = GpuArray(X)
    for _ in range(3):
        a = whole[1:21]
        same, rest = fused(a, whole[:20], c=whole)
        _, wanted = shuffle(expected[1:21], expected[:20], c=expected)
        assert same is a
        assert rest["total"] == wanted["total"]
        assert address_of(rest["part"]) == address_of(whole)
        np.testing.assert_array_equal(on_host(rest["part"]), wanted["part"])
        np.testing.assert_array_equal(on_host(whole), expected)


OFFSETS = np.arange(40, dtype=np.float32)


def test_replays_on_separate_arrays_give_every_kind_of_result():
    def several(a, b, host, scale):
        a += b[::-1] * scale + OFFSETS
        host[:] = a
        return a, b[3::2], (a * a).reshape(5, 8).T, a.max(), a[:0] + 1

    fused = fuse(several, strict=True)
    for scale in (0.5, 1.5, 2.5, 3.5, 4.5):
        a, b, host = GpuArray(X), GpuArray(X * scale)[::-1], np.zeros_like(X)
        same, part, square, largest, nothing = fused(a, b, host, scale)
        wanted = several(X.copy(), (X * scale)[::-1], np.zeros_like(X), scale)
        assert same is a
        assert address_of(part) == address_of(b[3:])
        assert nothing.__cuda_array_interface__["shape"] == (0,)
        got = (on_host(a), on_host(part), on_host(square), largest)
        for value, expected in [*zip(got, wanted[:4], strict=True), (host, wanted[0])]:
            np.testing.assert_array_equal(value, expected, strict=True)
    assert fused._callers["cuda"]._replays.misses == 0


def test_library_calls_see_and_change_device_arrays():
    def mixed(x, weights):
        x *= -weights
        x.sort()
        x[:5] += 1
        return np.cumsum(x) + x, np.cumsum(x)

    x, expected = GpuArray(X), X.copy()
    for got, wanted in zip(fuse(mixed)(x, X), mixed(expected, X), strict=True):
        np.testing.assert_array_equal(on_host(got), wanted)
    np.testing.assert_array_equal(on_host(x), expected)


def test_an_index_array_that_changes_on_the_device_is_seen():
    fused = fuse(lambda x, n: x[: n[0]] * 2)
    x, n = GpuArray(X), GpuArray([0])
    for count in (9, 9, 9, 12, 9):
        n.set([count])
        np.testing.assert_array_equal(on_host(fused(x, n)), X[:count] * 2)


class Model:
    def __init__(self, u):
        self.u, self.history = u, []

    def step(self):
        self.history.append(self.u)
        self.u = self.u * 2


def test_device_arrays_on_an_object(emulator):
    first = GpuArray(X)
    model, step = Model(first), fuse(Model.step, strict=True)
    emulator.restart()
    for _ in range(3):
        step(model)
    assert emulator.count("upload") == emulator.count("download") == 0
    assert model.history[0] is first
    np.testing.assert_array_equal(
        [*map(on_host, [*model.history, model.u])], [X, 2 * X, 4 * X, 8 * X]
    )


def test_threads_share_a_device_array_in_a_closure():
    weights = GpuArray(X)
    fused = fuse(lambda x: x * weights, strict=True)
    with ThreadPoolExecutor(3) as threads:
        results = list(threads.map(lambda k: on_host(fused(X + k)), range(12)))
    np.testing.assert_array_equal(results, [(X + k) * X for k in range(12)])
    assert type(weights) is GpuArray


def test_an_exception_leaves_earlier_writes_and_no_mirror():
    def fail(box):
        box[0] += 1
        raise KeyError

    box = [x := GpuArray(X)]
    with pytest.raises(KeyError):
        fuse(fail)(box)
    assert box[0] is x
    np.testing.assert_array_equal(on_host(x), X + 1)


def test_other_streams_are_ordered_before_and_after():
    def exchange(a, b):
        b += a

    fused, a, b = fuse(exchange), GpuArray(X, stream=new_stream()), GpuArray(X, stream=new_stream())
    for scale in (2, 3, 4):
        b.set(X * scale)
        fused(a, b)
        np.testing.assert_array_equal(on_host(b), X * scale + X)


@pytest.mark.usefixtures("emulator")
def test_a_call_runs_on_the_gpu_of_its_arrays():
    fused = fuse(lambda a, b: a + b)
    first, second = GpuArray(X, gpu=0), GpuArray(X, gpu=1)
    for x in (second, first):
        np.testing.assert_array_equal(on_host(fused(x, x)), 2 * X)
    with pytest.raises(fusejit.FusejitError, match="on GPUs 0 and 1"):
        fused(first, second)


def test_exhausted_memory_leaves_device_arguments_alone(emulator):
    def both(x):
        x += 1
        return x * 2

    x = GpuArray(X)
    with emulator.room_for(40), pytest.raises(MemoryError, match="out of memory"):
        fuse(both)(x)
    np.testing.assert_array_equal(on_host(x), X)


def test_explain_and_autotune_take_device_arrays():
    def pick(x):
        x += 1
        return smooth(x) if x.min() == 2 else np.sort(x)

    x = GpuArray(X)
    assert not fuse(pick).explain(x).library_calls
    np.testing.assert_array_equal(on_host(x), X)
    np.testing.assert_array_equal(on_host(fuse(pick, autotune=True)(x)), smooth(X + 1))
