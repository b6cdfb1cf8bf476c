"""Which work gives NumPy's very bits in a kernel, and so may move there at any moment.

Whatever is not listed here counts as inexact. See also `Session.follows_numpy`.
"""

from fusejit.frontend.tape import operations, scans, stencils, sums, tables
from fusejit.frontend.tape.operations import Operation
from fusejit.frontend.tape.trace import Trace, statements
from fusejit.ir.expr import DType

_EXACT_ON_COMPLEX = frozenset(
    {"cast", "add", "subtract", "negative", "positive", "conjugate", "real", "imag", "where"}
    | {"equal", "not_equal", "less", "less_equal", "greater", "greater_equal"}
    | {"logical_and", "logical_or", "logical_xor", "logical_not", "isnan", "isinf", "isfinite"}
)
_EXACT_ON_REALS = _EXACT_ON_COMPLEX.union(
    ("multiply", "divide", "floor_divide", "remainder", "fmod", "reciprocal", "square", "sqrt"),
    ("absolute", "fabs", "sign", "signbit", "copysign", "heaviside", "complex", "widen"),
    ("maximum", "minimum", "fmax", "fmin", "clip", "floor", "ceil", "trunc", "rint"),
    ("modf_fraction", "frexp_mantissa", "frexp_exponent", "ldexp", "nextafter", "spacing"),
)
_MOVES = (
    *(operations.Unset, operations.Copy, operations.Extension, operations.Concatenation),
    *(operations.Count, operations.Take, tables.Search, stencils.Rank),
)
_UNORDERED = ("min", "max", "any", "all", "argmin", "argmax")


def is_exact_scalar(op: str, dtype: DType) -> bool:
    """For an entry of the scalar table, whose last operand has `dtype`."""
    if dtype.kind == "c":
        return op in _EXACT_ON_COMPLEX
    return dtype.kind != "f" or op in _EXACT_ON_REALS


def is_exact(operation: Operation) -> bool:
    match operation:
        case operations.Elementwise(op, arg_dtypes):
            return is_exact_scalar(op, arg_dtypes[-1])
        case operations.Reduction(kind=kind, dtype=dtype) | sums.Histogram(kind=kind, dtype=dtype):
            return kind in _UNORDERED or dtype.kind not in "fc"
        case sums.Contraction(dtype):
            return dtype.kind not in "fc"
        case scans.Scan(step):
            return is_exact(step)
    return isinstance(operation, _MOVES)


def is_exact_trace(trace: Trace) -> bool:
    return all(is_exact(each.operation) for each, _ in statements(trace.parts))
