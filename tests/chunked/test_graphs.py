"""What the tasks read, how many there are, and how many programs they share."""

import pickle

import numpy as np
import pytest

import fusejit
from benchmarks.programs.core import blur, harris
from tests.chunked.helpers import blocks_read, check, da, nothing_computed, random


def lazily(function, *args, **options):
    with nothing_computed():
        return fusejit.fuse(function, strict=True, **options)(*args)


def own_tasks(result):
    return [task for task, *_ in result.dask.layers[result.name].values()]


def programs(result):
    found = (task[0] for layer in result.dask.layers.values() for task in layer.values())
    return {task.work.program for task in found if hasattr(task, "work")}


def test_each_chunk_is_one_task_on_just_its_region():
    x = da.zeros((50, 50), chunks=10)
    result = lazily(lambda x: harris(np.pad(x, 2, "edge")), x)
    assert result.chunks == x.chunks
    assert len(result.dask) == len(x.dask) + 25
    assert blocks_read(result, (2, 2), x) == {(i, j) for i in (1, 2, 3) for j in (1, 2, 3)}
    shapes = {window.shape for task in own_tasks(result) for window in task.work.inputs}
    assert shapes == {(12, 12), (12, 14), (14, 12), (14, 14)}


def test_a_one_sided_stencil_has_a_one_sided_halo():
    x = da.zeros((30, 30), chunks=10)
    assert blocks_read(lazily(lambda x: x[1:] - x[:-1], x), (1, 1), x) in (
        {(0, 1), (1, 1)},
        {(1, 1), (2, 1)},
    )


def test_a_roll_fetches_the_far_edge_and_not_the_axis():
    x = da.zeros(100, chunks=10)
    result = lazily(lambda x: np.roll(x, 1) + np.roll(x, -1), x)
    assert blocks_read(result, (0,), x) == {(9,), (0,), (1,)}
    assert max(sum(w.shape[0] for w in task.work.inputs) for task in own_tasks(result)) == 12


def drift(u):
    for _ in range(2):
        flux = np.roll(u, (1, -2), (0, 1)) * u
        u = flux - np.roll(flux, -1, 0) / 8
    return u


def channel(u):
    u[:, 0] = 1
    return np.roll(u * u, (1, 1), (0, 1))


@pytest.mark.parametrize(("function", "kinds"), [(drift, 1), (channel, 2)])
def test_edge_chunks_share_the_inner_ones_program_along_a_periodic_axis(function, kinds):
    result = check(function, [random(24, 36) / 8], [(8, 12)])
    assert len(programs(result)) == kinds


@pytest.mark.parametrize("chunks", [1, (2, 4, 1), (6, 1), 7])
@pytest.mark.parametrize("shift", [1, -3, 4])
def test_a_window_may_wrap_past_the_whole_axis(shift, chunks):
    def twice(x):
        y = np.roll(x, shift) - 2 * x
        return np.pad(y * np.roll(y, shift), 2)[1:] + np.pad(y, (1, 2), "wrap")

    check(twice, [random(7)], [(chunks,)])


def test_thousands_of_chunks_are_restricted_a_few_times(monkeypatch):
    from fusejit.interop.chunked import layers

    calls = []
    restrict = layers.restrict
    monkeypatch.setattr(layers, "restrict", lambda *args: calls.append(1) or restrict(*args))
    # Eighty gigabytes, in chunks of two sizes that alternate.
    x = da.zeros((100_000, 100_000), chunks=((1500, 2500) * 25, 2000))
    result = lazily(lambda x: blur(np.pad(x, 1)), x)
    assert len(own_tasks(result)) == 2500
    assert len(calls) == 12


def test_a_long_loop_has_the_halo_and_programs_of_a_short_one():
    def diffuse(u, steps):
        for step in range(steps):
            u[1:-1] = 0.5 * (u[:-2] + u[2:]) + 0.1 * step
        return u

    short, long = (lazily(diffuse, da.from_array(random(150), 50), n) for n in (100, 1000))
    assert len(programs(long)) == len(programs(short)) == 3
    assert max(w.shape[0] for task in own_tasks(long) for w in task.work.inputs) == 58


def test_outputs_share_their_common_work():
    def both(x):
        y = np.exp(x)
        return y + 1, y * 2

    a, b = lazily(both, da.zeros(9, chunks=3))
    assert a.dask.dependencies[a.name] == b.dask.dependencies[b.name]


def test_tasks_survive_pickling():
    result = lazily(
        lambda x: np.roll(x, 1).argmax(), da.from_array(random(9), 3), backend="checker"
    )
    assert pickle.loads(pickle.dumps(result)).compute() == np.roll(random(9), 1).argmax()


def test_a_schedule_applies_to_each_chunk():
    def staged(s):
        s["rows"].compute_root()

    fused = fusejit.fuse(blur, backend="checker", schedule=staged)
    x = da.from_array(random(10, 9), (5, 9))
    np.testing.assert_array_equal(fused(x).compute(), blur(random(10, 9)))
    assert all(len(segment.planned.kernels) == 2 for segment in fused.explain(x)._report.segments)


def test_explain_changes_and_compiles_nothing():
    def smooth(u):
        u[1:-1] = u[:-2] + u[2:]
        return np.cumsum(u)

    u = da.zeros(40, chunks=10)
    name, before = u.name, fusejit.stats()
    with nothing_computed():
        plan = fusejit.fuse(smooth, backend="cpu").explain(u)
    assert (u.name, fusejit.stats()) == (name, before)
    assert plan.kernels and "smooth" in str(plan)
    assert [call.name for call in plan.library_calls] == ["numpy.cumsum"]


THROUGH_DASK = {
    "cumsum": lambda x: np.cumsum(x[1:] * 2, axis=0) - x[:-1],
    "matmul": lambda x: (np.tile(x, (4, 4)) @ np.tile(x.T, (4, 4))) + 1,
    "rows by index": lambda x: (x + 1)[[7, 0, 4, 4]] * 2,
}


@pytest.mark.parametrize("name", THROUGH_DASK)
def test_calls_without_a_kernel_run_through_dask(name):
    check(THROUGH_DASK[name], [random(9, 8)], [(4, 4)], rtol=1e-12, strict=False)
    with pytest.raises(fusejit.NotFusible, match=r"test_graphs\.py"):
        lazily(THROUGH_DASK[name], da.ones((9, 8), chunks=4))


def test_dasks_own_methods_see_the_current_values():
    def f(x):
        y = (x + 1)[2:].map_blocks(np.sqrt)
        return x[2:] * y

    result = fusejit.fuse(f, backend="checker")(da.from_array(random(9), 4))
    np.testing.assert_array_equal(result.compute(), random(9)[2:] * np.sqrt(random(9) + 1)[2:])


def test_small_numpy_work_stays_in_numpy():
    def f(x, matrix):
        return x * np.linalg.det(matrix + 1)

    check(f, [random(9), random(2, 2)], [4, None], strict=False)


def test_a_table_may_be_indexed_by_a_dask_array():
    fused = fusejit.fuse(lambda table, labels: table[labels], backend="checker", strict=True)
    labels = random(9, dtype=np.int64) - 3
    result = fused(random(7), da.from_array(labels, 4))
    np.testing.assert_array_equal(result.compute(), random(7)[labels])
    with pytest.raises(IndexError):
        fused(random(3), da.from_array(labels, 4))


def test_unknown_chunk_sizes_are_left_to_dask():
    x = da.from_array(random(9), 4)
    result = fusejit.fuse(lambda x: x * 2)(x[x > 5])
    np.testing.assert_array_equal(result.compute(), random(9)[random(9) > 5] * 2)


def scatter(x):
    x[np.arange(20)[::-1]] = 1


BUFFER = np.zeros(40)


def into_numpy(x):
    BUFFER[:] = x


REFUSED = {
    "conversion": (lambda x: np.interp(0.5, x, x), "would gather"),
    "selection": (lambda x: x[x > 0], "depends on the data"),
    "bytes": (lambda x: x.view(np.int32) + 1, "another type"),
    "scatter": (scatter, "writes to a Dask array"),
    "into NumPy": (into_numpy, "'BUFFER' would gather"),
}


@pytest.mark.filterwarnings("ignore:.*not implemented by Dask")
@pytest.mark.parametrize("name", REFUSED)
def test_nothing_is_gathered_silently(name):
    function, message = REFUSED[name]
    with nothing_computed(), pytest.raises(fusejit.FusejitError, match=message):
        fusejit.fuse(function)(da.ones(40, chunks=10))


def test_overlapping_numpy_arguments_cannot_be_written():
    def f(x, a, b):
        a += 1
        return x * b

    data = np.zeros(9)
    with pytest.raises(fusejit.FusejitError, match="overlaps"):
        lazily(f, da.ones(8, chunks=4), data[1:], data[:-1])


def test_a_chunk_that_needs_a_whole_large_array_is_refused():
    columns = da.zeros((40_000, 40_000), chunks=(-1, 400))
    with pytest.raises(fusejit.FusejitError, match="Rechunk"):
        lazily(lambda x: x.reshape(-1) + 1, columns)


def test_blocks_of_the_wrong_shape_are_reported():
    x = da.ones(8, chunks=4).map_blocks(lambda block: block[:2], dtype=float)
    with pytest.raises(ValueError, match=r"shape \(2,\)"):
        lazily(lambda x: x + 1, x, backend="checker").compute()
