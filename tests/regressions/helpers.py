"""Each test in this folder is a fault that the fuzzer found, shrunk."""

import math

import numpy as np

from fusejit.testing import assert_matches_numpy


def numbers(*shape, dtype="float32"):
    """Small whole numbers, whose sums are exact."""
    return (np.arange(math.prod(shape)) * 7 % 19 - 9).astype(dtype).reshape(shape)


def check(function, *args, backend, schedule=None):
    assert_matches_numpy(function, *args, backend=backend, schedule=schedule, strict=True)
