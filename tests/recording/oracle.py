"""Compares a fused function with its plain self: results, layouts, aliasing, effects and errors."""

import warnings
from functools import partial
from unittest import mock

import numpy as np
import pytest

import fusejit
from fusejit.frontend import recorder
from fusejit.frontend.numpy import originals


def leaves(value):
    """The values in a result or an argument, with a marker for each container around them."""
    if isinstance(value, tuple | list):
        return [type(value), *(leaf for item in value for leaf in leaves(item))]
    if isinstance(value, dict):
        return [list(value), *leaves(list(value.values()))]
    if hasattr(value, "__dict__") and not isinstance(value, np.ndarray) and not callable(value):
        return leaves(vars(value))
    return [value]


def assert_same(got, want, ulps):
    assert type(got) is type(want)
    if not isinstance(want, np.ndarray | np.generic | float):
        assert got == want
        return
    got, want = np.asarray(got), np.asarray(want)
    assert (got.shape, got.dtype) == (want.shape, want.dtype)
    if ulps and want.dtype.kind in "fc":
        scale = np.abs(want[np.isfinite(want)]).max(initial=0).astype(np.float64)
        tolerance = ulps * float(np.finfo(want.dtype).eps) * max(scale, 1)
        np.testing.assert_allclose(got, want, rtol=0, atol=tolerance)
    else:
        np.testing.assert_array_equal(got, want)
    if want.size:
        assert _moving_strides(got) == _moving_strides(want)
        assert got.flags.writeable == want.flags.writeable


def _moving_strides(array):
    return [stride for stride, n in zip(array.strides, array.shape, strict=True) if n > 1]


def _aliasing(values):
    arrays = [value for value in values if isinstance(value, np.ndarray)]
    return [(a is b, np.shares_memory(a, b)) for a in arrays[:12] for b in arrays[-12:]]


def without_kernels(function, *args):
    """As a bare `@fuse` runs a call that is not worth compiling, were its arrays large."""
    options = recorder.Options(recorder.Segment.evaluate, may_give_up=True)
    with mock.patch.object(originals, "LEAST_ELEMENTS", 0):
        return recorder.record(function, args, {}, options).result


def assert_acts_like_numpy(function, make_args, backend="checker", strict=True, ulps=0, calls=2):
    """The second call may be a replay, and a further one has its segments left to NumPy.

    Each gets arguments from a generator with its own seed.
    """
    compiled = fusejit.fuse(function, backend=backend, strict=strict)
    for seed, fused in enumerate([*[compiled] * calls, partial(without_kernels, function)]):
        want_args, got_args = (make_args(np.random.default_rng(seed)) for _ in range(2))
        with warnings.catch_warnings(action="ignore"):
            want, got = function(*want_args), fused(*got_args)
        wanted, found = leaves([want, want_args]), leaves([got, got_args])
        assert len(found) == len(wanted)
        for pair in zip(found, wanted, strict=True):
            assert_same(*pair, ulps)
        assert _aliasing(found) == _aliasing(wanted)


def assert_raises_like_numpy(function, make_args, strict=True):
    """The same exception and message, and the same effects up to it."""
    want_args, got_args = (make_args(np.random.default_rng(0)) for _ in range(2))
    with pytest.raises(Exception) as expected:
        function(*want_args)
    with pytest.raises(expected.type) as raised:
        fusejit.fuse(function, backend="checker", strict=strict)(*got_args)
    assert str(raised.value) == str(expected.value)
    for pair in zip(leaves(got_args), leaves(want_args), strict=True):
        assert_same(*pair, 0)


def normal(*shapes, dtype=np.float64):
    """A maker of arguments: one array of noise for each shape."""
    return lambda rng: tuple(rng.standard_normal(shape).astype(dtype) for shape in shapes)
