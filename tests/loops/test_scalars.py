"""Each operation on each type of number gives Python's or NumPy's own type, value and error."""

import itertools
import runpy
from unittest import mock

import numpy as np
import pytest

import fusejit
from fusejit.baseline import regions
from tests.loops.helpers import counting

PYTHONS = {"bool": "bool", "int": "int64", "float": "float64", "complex": "complex128"}
NUMPYS = [np.dtype(code).name for code in "?bBhHiIlLefdFD"]
TYPES = [*PYTHONS, *(f"np.{name}" for name in NUMPYS)]

OPERATORS = ("+", "-", "*", "/", "//", "%", "&", "|", "^", ">>", "<", "<=", "==", "!=")
BINARY = [
    *(f"x {operator} y" for operator in OPERATORS),
    *("x << y if y < 99 else 0", "x ** y if abs(y.real) < 99 else 0"),
    *("min(x, y)", "max(x, y)", "x and y", "x or y", "0 < x <= y", "stored(a, y)"),
    *("math.copysign(x, y) if y == y else 0", "math.pow(x, y)", "math.gcd(x, y)", "complex(x, y)"),
]
UNARY = [
    *("-x", "+x", "~x", "not x", "abs(x)", "round(x)", "x.real", "x.imag", "x.conjugate()"),
    *("x ** 2", "x ** -1", "x ** 0.5", "2 ** x if x < 99 else 0", "x / 300", "x * 1e30", "x < 2.5"),
    *("x + 100", "x - 300", "x == 2 ** 63", "x > -1", "x // -1", "x % 7", "divmod(x, -3)"),
    *(f"{kind}(x)" for kind in TYPES),
    *(f"math.{name}(x)" for name in ("floor", "ceil", "trunc", "sqrt", "log", "exp", "isnan")),
    *(f"np.{name}(x)" for name in ("sign", "sqrt", "floor", "isfinite")),
    "cmath.phase(x)",
]

_SOURCE = """\
import cmath
import math

import numpy as np


def stored(like, number):
    cell = np.zeros(1, like.dtype)
    cell[0] = number
    return cell[0]


def sweep(a, b, results):
    for t in range({count} * len(a) * len(b)):
        x, y, case = {left}(a[t % len(a)]), {right}(b[t // len(a) % len(b)]), t // len(a) // len(b)
        try:
{cases}
        except (ArithmeticError, TypeError, ValueError, AttributeError) as error:
            results.append(type(error))
"""


def edges(kind):
    dtype = np.dtype(PYTHONS.get(kind, kind.removeprefix("np.")))
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        least, most = np.iinfo(dtype).min, np.iinfo(dtype).max
        values = (0, 1, 3, 63, -1, -7, 2**24 + 1, 2**53 + 1, least, most)
        return np.array([value for value in values if least <= value <= most], dtype)
    if dtype.kind == "c":
        return np.array([0, 1.5 - 2j, complex(-0.0, 4), complex(np.inf, 1), np.nan], dtype)
    values = (0.0, -0.0, 0.1, -2.5, 3, 300, 2.0**53, np.finfo(dtype).max, -np.inf, np.nan)
    return np.array(values, float).astype(dtype)


def is_rounded(formula, result, kinds):
    """What docs/numerics.md allows to differ in the last places."""
    if isinstance(result, np.complexfloating):
        return any(part in formula for part in ("**", "/", "sqrt", "sign"))
    is_converted = f"np.{type(result).__name__}" not in kinds or type(result) is np.float16
    return "**" in formula and isinstance(result, np.floating) and is_converted


def assert_sweep_agrees(formulas, left, right, folder):
    cases = (
        f"{' ' * 12}{'el' * bool(number)}if case == {number}:\n{' ' * 16}results.append({formula})"
        for number, formula in enumerate(formulas)
    )
    path = folder / "sweep.py"
    path.write_text(
        _SOURCE.format(count=len(formulas), left=left, right=right, cases="\n".join(cases))
    )
    sweep, expected, actual = runpy.run_path(str(path))["sweep"], [], []
    # Most edges exit, and a region that does little else would be given up.
    with np.errstate(all="ignore"), mock.patch.object(regions, "_MOST_IDLE_RUNS", 1 << 30):
        a, b = edges(left), edges(right)
        sweep(a, b, expected)
        with counting() as counts:
            fusejit.fuse(sweep, backend="cpu")(a, b, actual)
    assert 0 < counts.entries < 0.9 * len(expected)
    inputs = itertools.product(formulas, b, a)
    wrong = [
        f"{formula} for x={x}, y={y}: {found!r}, not {wanted!r}"
        for (formula, y, x), wanted, found in zip(inputs, expected, actual, strict=True)
        if (type(found), repr(found)) != (type(wanted), repr(wanted))
        and not (is_rounded(formula, wanted, (left, right)) and is_close(found, wanted))
    ]
    assert not wrong, "\n".join(wrong[:: len(wrong) // 12 + 1])


def is_close(found, wanted):
    if type(found) is not type(wanted) or not np.isfinite(wanted):
        return type(found) is type(wanted) and not np.isfinite(found)
    return abs(found - wanted) <= 8 * np.finfo(wanted).eps * abs(wanted)


def sampled(cases, usual):
    return [
        pytest.param(*case, marks=() if " ".join(case) in usual else pytest.mark.slow)
        for case in cases
    ]


USUAL_PAIRS = (
    *("int int", "int float", "float float", "bool int", "complex float", "np.uint8 int"),
    *("float np.float32", "np.int64 np.uint64", "np.float16 np.int16", "np.complex64 float"),
)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(("left", "right"), sampled(itertools.product(TYPES, TYPES), USUAL_PAIRS))
def test_operations_on_two_numbers(left, right, tmp_path):
    assert_sweep_agrees(BINARY, left, right, tmp_path)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("kind", sampled(zip(TYPES), ("int", "float", "np.int8", "np.float32")))
def test_operations_on_one_number(kind, tmp_path):
    assert_sweep_agrees(UNARY, kind, "bool", tmp_path)
