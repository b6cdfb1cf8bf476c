"""Runs spelled operations over arrays, many to a kernel, in their Python and compiled forms."""

import ast
import itertools
from dataclasses import dataclass

import numpy as np

from fusejit import scalars
from fusejit.backends import prepare
from fusejit.emit.code import Launches
from tests.runtime.helpers import arrays, kernel, scalar

OPERANDS = "abc"


@dataclass(frozen=True)
class Formula:
    """An expression of the operands a, b and c."""

    text: str
    dtype: np.dtype


def spelled(op, arg_dtypes, dtype=None, names=OPERANDS):
    dtype = scalars.result_dtype(op, arg_dtypes) if dtype is None else dtype
    args = [ast.Name(name, ast.Load()) for name in names[: len(arg_dtypes)]]
    return Formula(ast.unparse(scalars.spell(op, args, arg_dtypes, dtype)), dtype)


def run_python(formulas, operands):
    names = ", ".join(OPERANDS[: len(operands)])
    results = []
    for formula in formulas:
        function = eval(f"lambda {names}: {formula.text}", dict(scalars.python_forms()))
        with np.errstate(all="ignore"):
            values = list(map(function, *operands))
        assert {value.dtype for value in values} == {formula.dtype}, formula.text
        results.append(np.array(values))
    return results


def elementwise_kernel(formulas, arg_dtypes, target="cpu", fastmath=False):
    """Its parameters are an array for each operand, one for each result, and their length."""
    inputs = OPERANDS[: len(arg_dtypes)]
    names = [*(f"{name}_in" for name in inputs), *(f"out{k}" for k in range(len(formulas))), "n"]
    if target == "cpu":
        names += ["first_task", "last_task"]
    lines = [f"def elementwise({', '.join(names)}):"]
    lines += [" for i in range(0, n):" if target == "cpu" else " if n > cuda.threadIdx.x:"]
    lines += ["  i: int32 = cuda.threadIdx.x"] * (target == "cuda")
    lines += [f"  {name} = {name}_in[i]" for name in inputs]
    lines += [f"  out{k}[i] = {formula.text}" for k, formula in enumerate(formulas)]
    buffers = [np.empty(1, dtype) for dtype in (*arg_dtypes, *(f.dtype for f in formulas))]
    length = scalar(np.int64 if target == "cpu" else np.int32, 0)
    return kernel("\n".join(lines), *arrays(*buffers), length, fastmath=fastmath)


class CompiledLoop:
    def __init__(self, formulas, arg_dtypes, fastmath=False):
        self.formulas = formulas
        code = elementwise_kernel(formulas, arg_dtypes, fastmath=fastmath)
        self.executable = prepare(Launches((code,)), "cpu")

    def __call__(self, *operands):
        results = [np.empty(len(operands[0]), formula.dtype) for formula in self.formulas]
        self.executable.run([*map(np.ascontiguousarray, operands), *results], [len(operands[0])])
        return results


def run_compiled(formulas, operands):
    return CompiledLoop(formulas, [operand.dtype for operand in operands])(*operands)


def edge_values(dtype, few=False):
    if dtype.kind == "b":
        return np.array([False, True])
    if dtype.kind in "iu":
        info = np.iinfo(dtype)
        values = [0, 1, -1, 7, info.min, info.max]
        if not few:
            values += [2, -2, 3, -7, 12, 100, -100, info.bits - 1, info.bits, info.bits + 1]
            values += [info.min + 1, info.max - 1, info.max // 2 + 1, 1000, -1080, 2**24 + 1]
        return np.array([value for value in values if info.min <= value <= info.max], dtype)
    info = np.finfo(dtype)
    magnitudes = [0, 1, 2.5, np.inf]
    if not few:
        magnitudes += [0.1, 0.5, 2, 3, 100.25, info.max, info.smallest_subnormal]
    if not few and dtype.kind == "f":
        magnitudes += [1.5, 7, 1e-3, 709.9, 60000, info.tiny, 1 + info.eps, 1 - info.epsneg]
    reals = np.array([*magnitudes, *np.negative(magnitudes, dtype=float), np.nan], info.dtype)
    return (
        reals
        if dtype.kind == "f"
        else np.array([*itertools.product(reals, reals)]).view(dtype)[:, 0]
    )


def edge_operands(dtypes):
    """Every combination of edge values, with fewer of them where there would be too many."""
    few = len(dtypes) > (1 if dtypes[0].kind == "c" else 2)
    values = [edge_values(dtype, few) for dtype in dtypes]
    if dtypes[0].kind == "c" and len(dtypes) == 3:
        values = [choices[::4] for choices in values]
    return [grid.ravel() for grid in np.meshgrid(*values, indexing="ij")]


def ulps_apart(actual, expected):
    """In units of the last place of |expected|. Infinite where a special value differs."""
    info = np.finfo(actual.dtype)
    with np.errstate(all="ignore"):
        parts = [
            (part(actual).astype(np.longdouble), part(expected).astype(np.longdouble))
            for part in (np.real, np.imag)
        ]
        magnitude = np.hypot(*(np.where(np.isfinite(want), want, 0) for _, want in parts))
        exponent = np.frexp(np.maximum(magnitude, info.tiny))[1]
        unit = np.ldexp(np.longdouble(1), exponent - 1 - info.nmant)
        distance = np.zeros(actual.shape)
        for got, want in parts:
            rounded = want.astype(info.dtype)
            same = (np.isnan(got) & np.isnan(want)) | (np.isinf(got) & (got == rounded))
            error = np.where(same, 0, abs(got - want) / unit)
            wrong_zero = (got == 0) & (want == 0) & (np.signbit(got) != np.signbit(want))
            distance = np.maximum(distance, np.where(np.isnan(error) | wrong_zero, np.inf, error))
    return distance
