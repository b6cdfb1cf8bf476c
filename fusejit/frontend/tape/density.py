"""Estimates how much of a mask is true from a few of its elements, if possible without a flush."""

import math
from typing import Any

import numpy as np

from fusejit.frontend.tape.operations import Copy, Elementwise
from fusejit.frontend.tape.ops import Number, View
from fusejit.frontend.tape.session import Session

_SAMPLES = 512
_MOST_OPERATIONS = 48
# A mask this large is worth a flush.
_LEAST_FLUSHED = 1 << 20


class _Unknown(Exception):
    """The elements follow from more than a few elementwise operations on stored arrays."""


def density(session: Session, mask: View) -> float:
    """1 if it is not known. The same data gives the same answer."""
    # Multiples of the golden ratio fall in step with no row length.
    spread = np.arange(_SAMPLES) * (math.sqrt(5) - 1) / 2 % 1
    at = np.unravel_index((spread * mask.form.size).astype(np.intp), mask.form.shape)
    if session.dry_run:
        session.dry_run.catch_up()
    try:
        with np.errstate(all="ignore"):
            return float(_sampled(session, mask, at, []).mean())
    except _Unknown:
        return float(session.observe(mask)[at].mean()) if mask.form.size >= _LEAST_FLUSHED else 1.0


def _sampled(session: Session, view: View, at: tuple[Any, ...], done: list[object]) -> Any:
    buffer, form = view.buffer, view.form
    if not session.pending.is_waiting(buffer) and (buffer.storage is not None or buffer.home):
        return view.array(session.memory)[at]
    op = session.pending.maker(buffer)
    done.append(op)
    is_simple = op and isinstance(op.operation, Elementwise | Copy) and op.target.is_whole
    if not (op and is_simple and form.dtype == buffer.form.dtype) or len(done) > _MOST_OPERATIONS:
        raise _Unknown
    whole = buffer.form
    offset = view.offset + sum(i * stride for i, stride in zip(at, form.strides, strict=True))
    at = tuple(offset // step % n for n, step in zip(whole.shape, whole.strides, strict=True))
    operands = [
        each.value
        if isinstance(each, Number)
        else _sampled(
            session, View(each.buffer, each.form.broadcast(whole.shape), each.offset), at, done
        )
        for each in op.operands
    ]
    out = np.empty(_SAMPLES, whole.dtype)
    op.operation.evaluate(out, *operands)
    return out
