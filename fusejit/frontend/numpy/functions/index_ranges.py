"""Bounds on an array of indices, found as cheaply as will do."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import view_of
from fusejit.frontend.numpy.library import plain
from fusejit.frontend.tape.deduction import MAX_DEDUCED, contents, is_constant, is_deducible
from fusejit.frontend.tape.operations import COPY, Count, Elementwise
from fusejit.frontend.tape.ops import Number, Operand, View
from fusejit.frontend.tape.registry import is_exposed
from fusejit.frontend.tape.session import Session
from fusejit.ir.expr import DType

Range = tuple[int, int]

_MAX_DEPTH = 6


def index_ranges(session: Session, index: Any) -> Iterator[Range]:
    """Ranges that hold every index, the cheapest to find first. The last is exact."""
    view = view_of(session, index)
    yield _inferred(session, view, False)
    is_stored = not (session.pending.is_waiting(view.buffer) or view.buffer.is_lazy)
    yield _inferred(session, view, True)
    if is_stored:
        return
    if index.size <= MAX_DEDUCED and is_deducible(session, view) and not view.buffer.is_lazy:
        yield _measured(session, view)
    else:
        least, most = index.min(), index.max()
        yield int(least), int(most)


def checked_index(session: Session, index: Any, extent: int) -> Any:
    """`index` counted from the start. An error must come now, before any later write is made."""
    if not index.size:
        return index
    index, ranges = assumed_ranges(session, index, -extent, extent - 1)
    least = next((r[0] for r in ranges if -extent <= r[0] <= r[1] < extent), None)
    if least is None:
        raise IndexError("an index is out of range")
    if least >= 0:
        return index
    index = index.astype(np.int64, copy=False)
    return np.where(index < 0, index + extent, index)


def assumed_ranges(session: Any, index: Any, least: int, most: int) -> tuple[Any, Iterable[Range]]:
    """An index and its ranges. A compiled loop assumes these bounds, and checks them as it runs."""
    ranges = index_ranges(session, index)
    is_assumed = session.checks_indices_later and least <= most
    if not is_assumed or is_constant(session, view_of(session, index)):
        return index, ranges
    low, high = next(ranges)
    if low < least or high > most:
        (index, low), high = session.assumed_within(index, least, most), most
    return index, [(low, high)]


def _measured(session: Session, view: View) -> Range:
    """Remembered on the buffer, since a time loop gathers by the same indices at every step."""
    buffer = view.buffer
    stamp = (view.form, view.offset, buffer.written, session.exposures)
    if stamp in buffer.ranges and not is_exposed(buffer):
        return buffer.ranges[stamp]
    values = contents(session, view)
    # Piece by piece, the second pass finds its values in the cache.
    pieces = (
        np.array_split(values, min(len(values), values.size >> 16))
        if values.size >> 17
        else [values]
    )
    ends = [(int(piece.min()), int(piece.max())) for piece in pieces]
    found = min(least for least, _ in ends), max(most for _, most in ends)
    if not is_exposed(buffer):
        current = {key: other for key, other in buffer.ranges.items() if key[2:] == stamp[2:]}
        buffer.ranges = {**current, stamp: found}
    return found


def _inferred(session: Session, operand: Operand, may_read: bool, depth: int = 0) -> Range:
    """A range that follows from the pending operations, and if `may_read` from their inputs."""
    if isinstance(operand, Number):
        if session.checks_indices_later and not getattr(operand.origin, "is_fixable", True):
            return _dtype_range(operand.value.dtype)
        plain(operand.origin)
        return int(operand.value), int(operand.value)
    whole, buffer = _dtype_range(operand.form.dtype), operand.buffer
    if may_read and not (session.pending.is_waiting(buffer) or buffer.is_lazy):
        return _measured(session, operand)
    op = session.pending.maker(buffer)
    if op is None or depth > _MAX_DEPTH or buffer.form.dtype != operand.form.dtype:
        return whole
    if isinstance(op.operation, Count):
        return 0, buffer.form.size - 1
    dtypes = [o.value.dtype if isinstance(o, Number) else o.form.dtype for o in op.operands]
    if isinstance(op.operation, Elementwise):
        name, fits = op.operation.op, all(map(np.can_cast, dtypes, op.operation.arg_dtypes))
    else:
        name, fits = "copy", op.operation is COPY
    if not fits or any(dtype.kind not in "biu" for dtype in dtypes):
        return whole
    # An operand that has been written since is waiting and has no maker, so nothing is assumed.
    ranges = [_inferred(session, each, may_read, depth + 1) for each in op.operands]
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
        case "multiply", [(a, b), (c, d)]:
            return min(a * c, a * d, b * c, b * d), max(a * c, a * d, b * c, b * d)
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
