"""Large arrays of zeros that are hardly used, such as a history sized for the worst case.

As in NumPy, their untouched pages take no memory, so no kernel may fill them.
"""

from collections import Counter
from typing import Any

import numpy as np

from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.operations import COPY, UNSET
from fusejit.frontend.tape.ops import Buffer, Number, Op, View
from fusejit.frontend.tape.pending import Pending

_LEAST_BYTES = 1 << 23
# Where more than this share is used at once, it pays to fuse the zeros with the rest.
_MOST_USED = 0.25


def untouched_zeros(form: Form) -> Any:
    return np.zeros(form.shape, form.dtype, "C" if form.is_c_contiguous else "F")


def allocate_sparse_zeros(pending: Pending) -> None:
    """Gives such arrays their storage in place of the op that fills them."""
    ops = pending.ops
    fills = [
        op
        for time, op in enumerate(ops, pending.flushed + 1)
        if op.operation is COPY and op.target.buffer.born == time and _is_large_fill(op)
    ]
    # A loop that makes one on each trip rolls only while they have no storage.
    lines = Counter(op.line for op in fills)
    makers = {op.target.buffer: op for op in fills if lines[op.line] == 1}
    if not makers:
        return
    used: dict[Buffer, set[tuple[Form, int]]] = {buffer: set() for buffer in makers}
    for op in ops:
        for view in (op.target, *op.operands):
            if isinstance(view, View) and makers.get(view.buffer, op) is not op:
                used[view.buffer].add((view.form, view.offset))
    sparse = [
        buffer
        for buffer, views in used.items()
        if sum(_bytes(form) for form, _ in views) <= _MOST_USED * _bytes(buffer.form)
    ]
    for buffer in sparse:
        makers[buffer].operation, makers[buffer].operands = UNSET, []
        buffer.storage, buffer.settled, buffer.is_zeroed = untouched_zeros(buffer.form), True, True


def _is_large_fill(op: Op) -> bool:
    (value,), form = op.operands, op.target.form
    if not isinstance(value, Number) or _bytes(form) < _LEAST_BYTES or not value.is_literal:
        return False
    is_packed = form.is_c_contiguous or form.is_f_contiguous
    return is_packed and op.target.is_whole and not any(value.value.tobytes())


def _bytes(form: Form) -> int:
    return form.span[1] - form.span[0]
