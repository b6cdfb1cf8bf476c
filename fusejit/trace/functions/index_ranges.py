"""Bounds on an array of integers from how it was made, which can spare a check of its values."""

from collections.abc import Sequence

import numpy as np

from fusejit.ir.expr import DType
from fusejit.trace.library import plain
from fusejit.trace.operations import COPY, Count, Elementwise
from fusejit.trace.session import Session
from fusejit.trace.tape import Number, Operand

Range = tuple[int, int]

_MAX_DEPTH = 6


def index_range(session: Session, operand: Operand, depth: int = 0) -> Range:
    """The least and greatest value that an integer or boolean operand can have."""
    if isinstance(operand, Number):
        plain(operand.origin)
        return int(operand.value), int(operand.value)
    whole, buffer = _dtype_range(operand.form.dtype), operand.buffer
    op = session.pending.maker(buffer)
    if op is None or depth > _MAX_DEPTH or buffer.form.dtype != operand.form.dtype:
        return whole
    if isinstance(op.operation, Count):
        return 0, buffer.form.size - 1
    is_elementwise = isinstance(op.operation, Elementwise)
    dtypes = [o.value.dtype if isinstance(o, Number) else o.form.dtype for o in op.operands]
    if not (is_elementwise or op.operation is COPY) or any(d.kind not in "biu" for d in dtypes):
        return whole
    # An operand that has been written since has no maker, and so gives its dtype's range.
    ranges = [index_range(session, each, depth + 1) for each in op.operands]
    name = op.operation.op if isinstance(op.operation, Elementwise) else "copy"
    least, most = _combined(name, ranges) or whole
    return (least, most) if whole[0] <= least and most <= whole[1] else whole


def _dtype_range(dtype: DType) -> Range:
    return (0, 1) if dtype.kind == "b" else (int(np.iinfo(dtype).min), int(np.iinfo(dtype).max))


def _combined(name: str, ranges: Sequence[Range]) -> Range | None:
    match name, ranges:
        case "copy", [same]:
            return same
        case "add", [(a, b), (c, d)]:
            return a + c, b + d
        case "subtract", [(a, b), (c, d)]:
            return a - d, b - c
        case "minimum", [(a, b), (c, d)]:
            return min(a, c), min(b, d)
        case "maximum", [(a, b), (c, d)]:
            return max(a, c), max(b, d)
        case "clip", [(a, b), (c, d), (e, f)]:
            return min(max(a, c), e), min(max(b, d), f)
        case "remainder", [_, (c, d)] if c > 0:
            return 0, d - 1
        case "bitwise_and", [_, (c, d)] if c >= 0:
            return 0, d
        case "where", [_, (a, b), (c, d)]:
            return min(a, c), max(b, d)
    return None
