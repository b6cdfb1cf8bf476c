"""The sweep of ufuncs by types by edge values, through `fuse` and all that lies beneath it."""

import numpy as np
import pytest

import fusejit
from tests.scalars.harness import edge_operands
from tests.scalars.sweep import LOOPS, disagreement, name_of, operands_for

MOST_ELEMENTS = 300


@pytest.mark.parametrize("dtypes", LOOPS, ids=name_of)
def test_fused_ufuncs_on_edge_values(dtypes, backend):
    def every_ufunc(*operands):
        return [ufunc(*operands_for(ufunc, operands)) for ufunc in LOOPS[dtypes]]

    operands = edge_operands(dtypes)
    if backend == "checker":
        operands = [x[:: 1 + len(x) // MOST_ELEMENTS].copy() for x in operands]
    with np.errstate(all="ignore"):
        expected = every_ufunc(*operands)
    actual = fusejit.fuse(every_ufunc, backend=backend, strict=True)(*operands)
    report = ""
    for ufunc, *outputs in zip(LOOPS[dtypes], actual, expected, strict=True):
        for got, want in zip(*outputs, strict=True) if ufunc.nout > 1 else [outputs]:
            report += disagreement(ufunc, operands, got, want, on_gpu=backend == "cuda")
    assert not report, report


@pytest.mark.parametrize("dtype", [np.dtype(code) for code in "bIefdF"], ids=str)
def test_fused_operators_with_literals(dtype, backend):
    """A literal lets LLVM fold an operation, and `spell` shorten a power."""
    exact = ["x + 0", "0 - x", "x * 0", "x * 1", "x ** 2", "x ** 1", "x / 0", "np.maximum(x, 0)"]
    if dtype.kind != "c":
        exact += ["x / 3", "x // 3", "x % 3", "x // 0", "x % 0", "5 // x", "np.clip(x, 1, 6)"]
    if dtype.kind in "iu":
        exact += ["x ** 5", "2 ** (x & 63)", "x << 70", "x >> 70", "1 << x"]
    rounded = []
    if dtype.kind == "f":
        exact += ["x ** 0.5", "x ** -1", "x % 1", "x // -0.1"]
        rounded += ["x ** 3", "x ** -2", "x ** 1.5", "x ** -0.5", "x ** 2.2", "x ** 7", "10 ** x"]
    function = eval(f"lambda x: ({', '.join(exact + rounded)})")
    (x,) = edge_operands([dtype])
    with np.errstate(all="ignore"):
        expected = function(x)
    actual = fusejit.fuse(function, backend=backend, strict=True)(x)
    for text, got, want in zip(exact + rounded, actual, expected, strict=True):
        rule = np.exp if text in rounded else np.maximum if "np." in text else np.add
        assert not disagreement(rule, [x], got, want), text
