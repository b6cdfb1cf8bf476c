"""Runs a function under a schedule, with the plain function as its oracle."""

import numpy as np
import pytest

import fusejit

also_simulated = pytest.mark.parametrize(
    "backend", ["checker", "cpu", "simulator", pytest.param("cuda", marks=pytest.mark.gpu)]
)


def arrays(inputs):
    """Fresh arguments. A shape stands for whole numbers, whose sums are exact in any order."""
    random = np.random.default_rng(0)
    return [
        random.integers(-50, 50, given).astype(np.float32)
        if isinstance(given, tuple | int)
        else given()
        for given in inputs
    ]


def kernels(function, schedule, *inputs, backend="checker"):
    fused = fusejit.fuse(function, backend=backend, schedule=schedule, strict=True)
    return fused.explain(*arrays(inputs)).kernels


def kernel(function, schedule, *inputs, backend="checker"):
    (only,) = kernels(function, schedule, *inputs, backend=backend)
    return only


def check_values(function, schedule, *inputs, backend="checker", rtol=0):
    """The results, and the arguments afterwards, equal NumPy's."""
    fused = fusejit.fuse(function, backend=backend, schedule=schedule, strict=True)
    for actual, expected in zip(_effects(fused, inputs), _effects(function, inputs), strict=True):
        np.testing.assert_allclose(actual, expected, rtol=rtol, strict=True)


def _effects(function, inputs):
    arguments = arrays(inputs)
    result = function(*arguments)
    results = result if isinstance(result, tuple) else () if result is None else (result,)
    return [*results, *arguments]
