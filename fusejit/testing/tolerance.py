"""Rounding errors as large as docs/numerics.md allows, added on purpose to a run on NumPy.

How far such runs move an element of a result bounds how far fusejit's may be from NumPy's.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.frontend.tape import operations
from fusejit.frontend.tape.operations import Elementwise, Operation, Reduction
from fusejit.frontend.tape.scans import Scan
from fusejit.frontend.tape.stencils import Rank, Stencil
from fusejit.frontend.tape.sums import Contraction
from fusejit.frontend.tape.tables import Polynomial

_ULPS_FOR_AN_OPERATION = 4
# An added error may be only half of the above, so an element may be off by twice its movement.
MARGIN = 2

# On real operands, these give NumPy's bits.
_EXACT = frozenset({
    "add", "subtract", "multiply", "divide", "floor_divide", "remainder", "fmod", "reciprocal",
    "negative", "positive", "absolute", "fabs", "sign", "heaviside", "square", "sqrt", "copysign",
    "floor", "ceil", "trunc", "rint", "modf_fraction", "frexp_mantissa", "ldexp", "nextafter",
    "spacing", "widen", "complex", "conjugate", "real", "imag", "cast", "where",
    "maximum", "minimum", "fmax", "fmin", "clip",
})  # fmt: skip
_ROUNDED_IF_COMPLEX = frozenset(["multiply", "divide", "reciprocal", "square", "sqrt", "absolute"])
_RELAXED = frozenset(["add", "subtract", "multiply", "divide", "reciprocal", "square"])
_EXTREMES = frozenset(["maximum", "minimum", "fmax", "fmin", "clip", "min", "max"])
_MOVES = (
    operations.Unset,
    operations.Copy,
    operations.Extension,
    operations.Concatenation,
    operations.Count,
    operations.Take,
    Rank,
)


class Noise:
    """Evaluates operations. Run 0 adds no error, run 1 errs away from zero, the rest at random."""

    def __init__(self, run: int, fastmath: bool) -> None:
        self._run, self._fastmath = run, fastmath
        self._random = np.random.default_rng(run)
        self.has_rounded = False
        self.keeps_signed_zeros = not fastmath

    def __call__(self, operation: Operation, out: NDArray[Any], *operands: Any) -> None:
        if out.dtype.kind not in "fc" or isinstance(operation, _MOVES):
            operation.evaluate(out, *operands)
            return
        before = [np.array(operand) for operand in operands]
        operation.evaluate(out, *operands)
        error = self._error(operation, out, before)
        if error is None:
            return
        self.has_rounded, self.keeps_signed_zeros = True, False
        if self._run:
            error = np.nan_to_num(error * _ULPS_FOR_AN_OPERATION, posinf=0)
            for part in (out.real, out.imag) if out.dtype.kind == "c" else (out,):
                sign = np.copysign(1, part)
                if self._run > 1:
                    sign = self._random.choice((-1, 1), out.shape)
                part += sign * self._random.uniform(0.5, 1, out.shape) * error

    def _error(self, operation: Operation, out: NDArray[Any], operands: list[Any]) -> Any:
        """What an ulp comes to for each element, or None where the bits are NumPy's."""
        match operation:
            case Elementwise(op=name) | Reduction(kind=name) if name in _EXTREMES:
                self.keeps_signed_zeros = False
                return None
            case Elementwise(op, arg_dtypes, dtype):
                is_relaxed = self._fastmath and op in _RELAXED
                is_complex = arg_dtypes[0].kind == "c" and op in _ROUNDED_IF_COMPLEX
                if dtype.kind not in "fc" or (op in _EXACT and not (is_relaxed or is_complex)):
                    return None
                terms = operands if op in ("add", "subtract") else [out]
                return _ulp(sum(map(_magnitude, terms)), dtype)
            case Reduction(kind, axes, dtype):
                if dtype.kind not in "fc" or kind.startswith("arg"):
                    return None
                self.keeps_signed_zeros = False
                return _reduction_error(kind, axes, operands[0].astype(dtype), out)
            case Scan(step) if self._error(step, out, [out]) is None:
                return None
        # Anything else is taken for a sum of its operands' elements or their products.
        sizes = np.empty_like(out)
        operation.evaluate(sizes, *(abs(x) if x.dtype.kind in "fc" else x for x in operands))
        return math.sqrt(_terms(operation, out, operands)) * _ulp(_magnitude(sizes), out.dtype)


def _terms(operation: Operation, out: NDArray[Any], operands: list[Any]) -> float:
    """How many values one element of `out` may combine."""
    match operation:
        case Stencil(taps=parts) | Polynomial(coefficients=parts):
            return len(parts)
        case Contraction():
            return math.prod(np.broadcast_shapes(*(x.shape for x in operands))) / out.size
    return float(max(x.size for x in operands))


def _reduction_error(kind: str, axes: tuple[int, ...], terms: NDArray[Any], out: Any) -> Any:
    # A schedule may add serially, and those errors grow like a random walk.
    walk = math.sqrt(terms.size / out.size)
    if kind == "prod":
        return walk * _ulp(_magnitude(out), terms.dtype)
    if kind == "moments":
        # The second part is what an error in the mean adds.
        off_centre = np.square(walk * _ulp(_magnitude(terms), terms.dtype)).sum(axes)
        return walk * _ulp(_magnitude(out), terms.dtype) + off_centre.reshape(out.shape)
    total = _magnitude(terms).sum(axes, keepdims=True)
    # Multiples of one power of two add exactly in any order, if their sum fits the mantissa. The
    # bits to spare tell them from rounded products that happen to end in zeros.
    unit = np.ldexp(1.0, np.frexp(total)[1] - np.finfo(terms.dtype).nmant * 3 // 4)
    is_inexact = (terms.real % unit != 0) | (terms.imag % unit != 0)
    error = walk * _ulp(total, terms.dtype) * is_inexact.any(axes, keepdims=True)
    return error.reshape(out.shape) if error.any() else None


def _magnitude(values: Any) -> Any:
    return np.abs(np.asarray(values, np.result_type(values, np.float64)))


def _ulp(magnitude: Any, dtype: np.dtype[Any]) -> Any:
    limits = np.finfo(dtype)
    return np.maximum(magnitude, float(limits.smallest_normal)) * float(limits.eps)
