"""On a CPU, flattened and tiled arrays are read a row at a time."""

import ast

import numpy as np
import pytest

from tests.planning.helpers import check, field, plan_of

FUNCTIONS = {
    "tile": lambda x: np.tile(x, (2, 1, 3)),
    "tiled row": lambda x: np.tile(x[0, 0], 500)[7:-5] + 1,
    "flattened slice": lambda x: x[1:, 1:-1, 2:].ravel() * 2,
    "reduced": lambda x: x[:, :, 1:].ravel()[3:].max(),
    "other rows": lambda x: x[:, :, 1:].reshape(len(x), -1) - 1,
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_element_needs_a_division(name):
    x = field(12, 29, 75)
    check(FUNCTIONS[name], x, backend="cpu")
    check(FUNCTIONS[name], field(13, 31, 77), backend="cpu")
    loops = ast.walk(ast.parse(plan_of(FUNCTIONS[name], x).kernels[0].source))
    (row,) = (n for n in loops if isinstance(n, ast.For) and n.target.id.endswith("_column"))
    body = "\n".join(map(ast.unparse, row.body))
    assert not any(division in body for division in ("//", "%", "floor_"))


def test_pieces_with_other_periods():
    def joined(x):
        return np.concatenate([x[0, :, 1:].ravel(), x[1, :, :-9].ravel()]) + np.roll(x, 5).sum()

    check(joined, field(2, 29, 75).round(), backend="cpu")


def laplacian(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 0) + np.roll(u, 1, 1) + np.roll(u, -1, 1) - 4 * u


FLATTENED_STENCILS = {
    "added": lambda y, n: y + laplacian(y.reshape(2 * n, n)).ravel(),
    "joined": lambda y, n: np.concatenate([laplacian(u).ravel() for u in y.reshape(2, n, n)]),
}


@pytest.mark.parametrize("name", FLATTENED_STENCILS)
def test_a_flattened_stencil_keeps_its_rows_and_borders(name):
    function = FLATTENED_STENCILS[name]
    for n in (90, 101):
        check(function, field(2 * n * n), n, backend="cpu")
    *stencils, reader = plan_of(function, field(2 * 90 * 90), 90).kernels
    assert any("wrap(" in kernel.source for kernel in stencils)
    assert not any(word in reader.source for word in ("wrap(", "floor_"))
