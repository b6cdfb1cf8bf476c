"""On a CPU, each piece of a concatenation or a long roll has a loop of its own."""

import ast

import numpy as np
import pytest

from tests.planning.helpers import check, field, plan_of

FUNCTIONS = {
    "pieces": lambda x: np.hstack([x, 2 * x[:, 50:], x[:, :40]]),
    "backwards": lambda x: np.hstack([x, -x])[:, ::-3] + 1,
    "wide pad": lambda x: np.pad(x, ((0, 0), (40, 30))),
    "long roll": lambda x: np.roll(x, 60, 1) - x,
    "reduced": lambda x: np.hstack([x, -x[:, 70:]]).max(1),
}


@pytest.mark.parametrize("name", FUNCTIONS)
def test_no_element_needs_a_test(name):
    x = field(80, 157)
    for each in (x, field(83, 171), field(80, 125)):
        check(FUNCTIONS[name], each, backend="cpu")
    nodes = ast.walk(ast.parse(plan_of(FUNCTIONS[name], x).kernels[0].source))
    loops = [node for node in nodes if isinstance(node, ast.For)]
    innermost = [loop for loop in loops if not set(ast.walk(loop)) & set(loops) - {loop}]
    text = "\n".join(ast.unparse(statement) for loop in innermost for statement in loop.body)
    assert len(innermost) > 1
    assert not any(word in text for word in ("if ", "%", "floor_", "wrap"))


def test_a_stencil_across_a_seam_and_a_roll_over_it():
    def smoothed(a, b):
        joined = np.roll(np.concatenate([a, b]), -70)
        return joined[:-2] + joined[1:-1] + joined[2:]

    check(smoothed, field(20_000), field(17_001, seed=1), backend="cpu")
