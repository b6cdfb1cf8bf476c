"""Which work gives NumPy's very bits in a kernel, and so may move there at any moment.

Whatever is not listed here counts as inexact. See also `Session.follows_numpy`.
"""

from fusejit.frontend.tape import operations, scans, stencils, sums, tables
from fusejit.frontend.tape.operations import Operation
from fusejit.scalars.exactness import is_exact_scalar

_MOVES = (
    *(operations.Unset, operations.Copy, operations.Extension, operations.Concatenation),
    *(operations.Count, operations.Take, tables.Search, stencils.Rank),
)
_UNORDERED = ("min", "max", "any", "all", "argmin", "argmax")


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
