import contextlib

import numpy as np
import pytest

import fusejit

dask = pytest.importorskip("dask")
da = pytest.importorskip("dask.array")


def random(*shape, dtype=np.float64, seed=0):
    return (np.random.default_rng(seed).random(shape) * 10).astype(dtype)


@contextlib.contextmanager
def nothing_computed():
    def refuse(*args, **kwargs):
        raise AssertionError("something was computed")

    with dask.config.set(scheduler=refuse):
        yield


def check(function, arrays, chunks, backend="checker", rtol=0, strict=True):
    """Results and arguments are lazy, and then as NumPy's. Chunks of None keep an ndarray."""
    plain = [array.copy() for array in arrays]
    expected = function(*plain)
    args = [
        array.copy() if each is None else da.from_array(array, each)
        for array, each in zip(arrays, chunks, strict=True)
    ]
    with nothing_computed():
        result = fusejit.fuse(function, backend=backend, strict=strict)(*args)
    results, expected = (r if isinstance(r, tuple) else (r,) for r in (result, expected))
    assert all(type(each) is da.Array for each in results)
    computed = dask.compute(*results, *args, scheduler="threads")
    for lazy, got, want in zip([*results, *args], computed, [*expected, *plain], strict=True):
        assert (lazy.shape, lazy.dtype) == (want.shape, want.dtype)
        np.testing.assert_allclose(got, want, rtol=rtol, atol=rtol, strict=True)
    return result


def blocks_read(result, block, source):
    """The blocks of `source` that a block of `result` takes directly."""
    needed = dask.core.get_dependencies(dict(result.dask), (result.name, *block))
    assert {name for name, *_ in needed} == {source.name}
    return {tuple(at) for _, *at in needed}
