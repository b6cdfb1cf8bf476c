"""Runs a function fused and plain, and shows how it was planned."""

import copy

import numpy as np

import fusejit


def field(*shape, dtype=np.float64, seed=0):
    return np.random.default_rng(seed).standard_normal(shape).astype(dtype)


def check(function, *args, backend, rtol=0.0, **options):
    """Asserts that results and effects are NumPy's. Returns the number of launches."""
    plain, fused = copy.deepcopy(args), copy.deepcopy(args)
    expected = function(*plain)
    before = fusejit.stats().launches
    actual = fusejit.fuse(function, backend=backend, strict=True, **options)(*fused)
    for got, wanted in zip(_flat(actual) + list(fused), _flat(expected) + list(plain), strict=True):
        if isinstance(wanted, np.ndarray | np.generic):
            np.testing.assert_allclose(got, wanted, rtol=rtol, atol=rtol, strict=True)
    return fusejit.stats().launches - before


def plan_of(function, *args, backend="cpu", **options):
    return fusejit.fuse(function, backend=backend, strict=True, **options).explain(*args)


def _flat(result):
    return list(result) if isinstance(result, tuple | list) else [result]
