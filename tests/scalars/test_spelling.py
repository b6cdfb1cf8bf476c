"""How operations and numbers read in a kernel, and what the table tells its callers."""

import ast
import subprocess
import sys

import numpy as np
import pytest

from fusejit import scalars
from tests.scalars.harness import (
    Formula,
    edge_values,
    run_compiled,
    run_python,
    spelled,
    ulps_apart,
)
from tests.scalars.sweep import LOOPS, disagreement

both_forms = pytest.mark.parametrize("run", [run_python, run_compiled], ids=["python", "cpu"])


@pytest.mark.parametrize(
    ("op", "arg_types", "text"),
    [
        ("multiply", "ff", "a * b"),
        ("floor_divide", "ii", "a // b"),
        ("less", "dd", "a < b"),
        ("less", "qQ", "less(a, b)"),
        ("logical_not", "?", "~a"),
        ("logical_not", "f", "logical_not(a)"),
        ("exp", "f", "exp(a)"),
        ("add", "ee", "float16(widen(a) + widen(b))"),
        ("where", "?ee", "where(a, b, c)"),
    ],
)
def test_spelling(op, arg_types, text):
    assert spelled(op, [np.dtype(code) for code in arg_types]).text == text


@pytest.mark.parametrize(
    ("value", "dtype", "text"),
    [
        (1 / 3, "float32", "float32(0.33333334)"),
        (-np.inf, "float64", "float64(-inf)"),
        (True, "bool", "bool_(True)"),
        (2j, "complex64", "complex(float32(0.0), float32(2.0))"),
    ],
)
def test_literal_text(value, dtype, text):
    assert ast.unparse(scalars.literal(value, np.dtype(dtype))) == text


@both_forms
def test_literals_are_exact(run):
    # The shortest digits of this float32 give its neighbour when read through a float64.
    awkward = np.uint32(0x15AE43FD).view(np.float32)
    numbers = [awkward]
    for dtype in scalars.DTYPES:
        numbers += list(edge_values(dtype, few=True)[:: 9 if dtype.kind == "c" else 1])
    formulas = [Formula(ast.unparse(scalars.literal(x, x.dtype)), x.dtype) for x in numbers]
    for number, result in zip(numbers, run(formulas, [np.zeros(1)]), strict=True):
        assert result.tobytes() == number.tobytes()


def literal_power(exponent, dtype):
    args = [ast.Name("a", ast.Load()), scalars.literal(exponent, dtype)]
    return Formula(ast.unparse(scalars.spell("power", args, [dtype, dtype], dtype)), dtype)


@both_forms
@pytest.mark.parametrize("dtype", [np.dtype(code) for code in "bIefdF"], ids=str)
def test_literal_exponents_avoid_the_general_power(dtype, run):
    whole = {"f": [1, 2, 3, 4, -1, -2], "c": [2]}.get(dtype.kind, [1, 2, 3, 4])
    exponents = [*whole, *([-1.5, -0.5, 1.5] if dtype.kind == "f" else [])]
    formulas = [literal_power(exponent, dtype) for exponent in exponents]
    assert not any("power" in formula.text for formula in formulas)
    values = np.concatenate([edge_values(dtype), np.linspace(0, 50, 1000).astype(dtype)])
    for exponent, actual in zip(exponents, run(formulas, [values]), strict=True):
        with np.errstate(all="ignore"):
            assert not disagreement(np.power, [values, abs(values)], actual, values**exponent)


@both_forms
def test_a_literal_half_is_a_square_root_as_in_numpy(run):
    values = edge_values(np.dtype(np.float64))
    (actual,) = run([literal_power(0.5, values.dtype)], [values])
    with np.errstate(all="ignore"):
        assert not ulps_apart(actual, values**0.5).any()


def test_the_table_has_numpys_loops_with_their_result_types():
    for dtypes, ufuncs in LOOPS.items():
        for ufunc in ufuncs:
            results = ufunc.resolve_dtypes((*dtypes, *[None] * ufunc.nout))[ufunc.nin :]
            ops = scalars.ops_of(ufunc)
            assert all(scalars.supports(op, dtypes) for op in ops)
            assert tuple(scalars.result_dtype(op, dtypes) for op in ops) == results


def test_what_the_table_lacks():
    special = pytest.importorskip("scipy.special")
    assert scalars.ops_of(np.matmul) == scalars.ops_of(special.log1p) == ()
    assert not scalars.supports("exp", [np.dtype(np.int32)])
    assert not scalars.supports("add", [np.dtype("m8[s]")] * 2)
    assert not scalars.supports("negative", [np.dtype(">f4" if np.little_endian else "<f4")])
    assert not scalars.supports("cast", [np.dtype(object)])


def test_importing_the_table_loads_no_compiler():
    code = "import sys, fusejit.scalars; assert not {'numba', 'llvmlite'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)
