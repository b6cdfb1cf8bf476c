"""Kernels have the same source for other shapes."""

import numpy as np
import pytest

from benchmarks.programs.core import harris
from tests.planning.helpers import check, field, plan_of

SHAPES = [(20, 20), (23, 57), (64, 64), (100, 31), (129, 1000), (513, 511), (2048, 2048)]
# On a GPU, the alignment of rows sets the vector width, and narrow rows share a block.
ALIGNED_SHAPES = [(20, 1200), (129, 1608), (2048, 2048)]


def sources(function, shapes, backend):
    plans = (plan_of(function, np.zeros(shape, np.float32), backend=backend) for shape in shapes)
    return {tuple(kernel.source for kernel in plan.kernels) for plan in plans}


def mirrored(a):
    return a[::-1, 1:] - a[:, :-1]


def periodic(a):
    return np.roll(a, 1, 0) + np.roll(a, -2, 1)


def padded(a):
    wide = np.pad(a, 2, mode="reflect")
    return wide[4:, 4:] + np.pad(a, 1)[:-2, 2:] + np.pad(a, 1, mode="edge")[2:, :-2]


def far_ends(a):
    return a[-1] - a[0] + a[-2]


def transposed_copy(a):
    return a.T.reshape(-1) * 2


def halves(a):
    return a[::2, ::2] + 1


@pytest.mark.parametrize(("backend", "shapes"), [("cpu", SHAPES), ("checker", ALIGNED_SHAPES)])
@pytest.mark.parametrize("function", [mirrored, periodic, padded, far_ends, halves])
def test_source_does_not_depend_on_the_shape(function, backend, shapes):
    assert len(sources(function, shapes, backend)) == 1


@pytest.mark.parametrize("target", ["cpu", "checker"])
def test_harris_needs_few_kernels_for_many_shapes(target):
    assert len(sources(harris, [(5, 5), (6, 9), (9, 300), (3000, 7), *SHAPES], target)) <= 4


def test_strides_of_views_are_parameters():
    views = [np.zeros((n, n + 30))[:, : n + 1] for n in (40, 77)]
    first, second = (plan_of(mirrored, view).kernels[0].source for view in views)
    assert first == second


@pytest.mark.parametrize("shape", [(5, 5), (7, 6), (33, 34)])
@pytest.mark.parametrize("function", [mirrored, periodic, padded, far_ends, transposed_copy])
def test_symbols_keep_their_values_where_numbers_coincide(function, shape):
    check(function, field(*shape), backend="checker")
