"""Every elementwise ufunc by every type by edge values, and how closely each must agree."""

from collections import defaultdict

import numpy as np
from numpy._core.umath import clip

from fusejit import scalars
from tests.scalars.harness import ulps_apart

UFUNCS = sorted(
    {f for f in (*vars(np).values(), clip) if isinstance(f, np.ufunc) and f.signature is None},
    key=lambda ufunc: ufunc.__name__,
)

ROUNDED = {
    *("exp", "exp2", "expm1", "log", "log2", "log10", "log1p", "logaddexp", "logaddexp2"),
    *("sin", "cos", "tan", "arcsin", "arccos", "arctan", "arctan2", "hypot", "cbrt"),
    *("sinh", "cosh", "tanh", "arcsinh", "arccosh", "arctanh", "power", "float_power"),
}
ROUNDED_IF_COMPLEX = {"multiply", "divide", "square", "reciprocal", "sqrt", "absolute", "sign"}
EITHER_ZERO = {"maximum", "minimum", "fmax", "fmin", "clip"}


def _loops_by_operand_types():
    loops = defaultdict(dict)
    for ufunc in UFUNCS:
        for loop in ufunc.types:
            dtypes = tuple(map(np.dtype, loop.split("->")[0]))
            if set(dtypes) <= set(scalars.DTYPES):
                loops[dtypes][ufunc] = None
    return {dtypes: list(ufuncs) for dtypes, ufuncs in loops.items()}


LOOPS = _loops_by_operand_types()


def name_of(dtypes):
    return "-".join(dtype.name for dtype in dtypes)


def operands_for(ufunc, operands):
    """Without what NumPy refuses."""
    if ufunc is np.power and operands[1].dtype.kind == "i":
        return [operands[0], np.maximum(operands[1], 0)]
    return operands


@np.errstate(all="ignore")
def _is_within_numpys_own_error(ufunc, operands, actual, expected):
    """Where NumPy's formula magnifies the last bit of C's functions, which a GPU does not have."""
    name, is_complex = ufunc.__name__, actual.dtype.kind == "c"
    allowed = 4 * np.finfo(actual.dtype).eps
    if name.startswith("logaddexp"):
        return abs(actual - expected) <= allowed * np.minimum(abs(np.maximum(*operands)), 1)
    if is_complex and name == "log1p":
        return abs(actual - expected) <= allowed / 4
    if is_complex and name.endswith("power"):
        growth = abs(operands[1] * np.log(operands[0]))
        # The sign of a zero may be a NaN's.
        is_near = np.isfinite(growth) & (abs(actual - expected) <= allowed * growth * abs(expected))
        parts = zip(*((z.real, z.imag) for z in (actual, expected)), strict=True)
        same = np.all([(a == b) | np.isnan(a) & np.isnan(b) for a, b in parts], axis=0)
        return is_near | (same & ~np.isfinite(growth))
    if actual.dtype == np.complex64 and name in ("tan", "tanh"):
        return ulps_apart(actual, ufunc(operands[0].astype(np.complex128))) <= 4
    return np.zeros(actual.shape, bool)


def disagreement(ufunc, operands, actual, expected, on_gpu=False):
    """A description of the first few results that break the rules of exactness, or ""."""
    name = ufunc.__name__
    assert actual.dtype == expected.dtype, name
    if actual.dtype.kind not in "fc":
        wrong = actual != expected
    else:
        rounded = name in ROUNDED or (name in ROUNDED_IF_COMPLEX and operands[0].dtype.kind == "c")
        wrong = ulps_apart(actual, expected) > (4 if rounded else 0)
        if on_gpu and rounded:
            wrong &= ~_is_within_numpys_own_error(ufunc, operands, actual, expected)
    if name in EITHER_ZERO:
        wrong &= actual != expected
    if ufunc is np.power and actual.dtype.kind == "i":
        wrong &= operands[1] >= 0
    return "".join(
        f"{name}({', '.join(str(x[i]) for x in operands)}) = {actual[i]!s}, not {expected[i]!s}"
        f" (one of {wrong.sum()})\n"
        for i in np.flatnonzero(wrong)[:: max(1, wrong.sum() // 6)]
    )
