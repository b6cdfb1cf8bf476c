"""Whole kernels, to show how a change reads. `--update-golden` writes the files anew."""

import ast
from pathlib import Path

import pytest

from examples import tutorial
from tests.schedules.harness import kernel
from tests.schedules.patterns import BX, TX, five_point_mean, gpu_tile, share

GOLDEN = Path(__file__).parent / "golden"


def comments(source):
    return [(number, line) for number, line in enumerate(source.splitlines()) if "#" in line]


def row_sums(x):
    return (x * x).sum(axis=1)


def unswitched(s):
    out = s.outputs[0]
    block = gpu_tile(out, 8, 32)
    share(s.cache("x"), out, block)
    out.unswitch(block)


def block_reduction(s):
    out = s.outputs[0]
    out.bind({out.axes[0]: BX, out.split(out.reduce_axes[0], 128)[1]: TX})


def line_buffer(s):
    out, rows = s.outputs[0], s["rows"]
    strip, row = out.split(out.axes[0], 32)
    out.bind({strip: BX})
    rows.compute_at(out, row)
    rows.store_at(out, strip)


@pytest.mark.parametrize(
    ("schedule", "function", "target"),
    [
        (tutorial.tiled, tutorial.blur, "cuda"),
        (tutorial.double_buffered, tutorial.blur, "cuda"),
        (tutorial.sliding, tutorial.blur, "cuda"),
        (unswitched, five_point_mean, "cuda"),
        (block_reduction, row_sums, "cuda"),
        (line_buffer, tutorial.blur, "cpu"),
    ],
)
def test_kernel_is_as_recorded(request, schedule, function, target):
    source = kernel(function, schedule, (100, 300), backend=target).source
    path = GOLDEN / f"{schedule.__name__}_{target}.txt"
    if request.config.getoption("--update-golden"):
        path.write_text(source, encoding="utf-8")
    recorded = path.read_text(encoding="utf-8")
    # Versions of Python put parentheses in different places, so the trees are compared.
    assert ast.unparse(ast.parse(source)) == ast.unparse(ast.parse(recorded))
    assert comments(source) == comments(recorded)
