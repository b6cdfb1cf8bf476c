"""Finds small values that Python asks for, such as an index or a shift, without a flush.

A value that follows from constants, or from a table that the call has not written, does not
stop the call from being replayed.
"""

from typing import Any

import numpy as np

from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.operations import UNSET, Operation, Reduction
from fusejit.frontend.tape.ops import Number, Op, Varying, View
from fusejit.frontend.tape.session import Session

MAX_DEDUCED = 1 << 16
_MAX_CONSTANT = 1024
_MAX_DEPTH = 12


def contents(session: Session, view: View) -> Any:
    """The current contents of a view, to be read at once and not kept."""
    with session.lock:
        if is_deducible(session, view):
            return _deduce(session, view)
    return session.observe(view)


def is_deducible(session: Session, view: View, depth: int = 0) -> bool:
    buffer = view.buffer
    if buffer.known is not None:
        return True
    if not session.pending.is_waiting(buffer):
        # Arithmetic on arrays of data is the kernels' job.
        is_index = view.form.dtype.kind in "iu" and view.form.size <= MAX_DEDUCED
        return depth == 0 or (is_index and not buffer.is_lazy) or not view.form.shape
    op = session.pending.maker(buffer)
    if op is None or depth > _MAX_DEPTH or buffer.form.size > MAX_DEDUCED:
        return False
    if op.operation is UNSET or isinstance(op.operation, Reduction):
        return False
    views = {(v.buffer, v.form, v.offset): v for v in op.operands if isinstance(v, View)}
    return all(
        source.buffer.written < buffer.born and is_deducible(session, source, depth + len(views))
        for source in views.values()
    )


def is_constant(session: Session, view: View, depth: int = 0) -> bool:
    """Whether a small view follows from Python values alone."""
    if view.buffer.known is not None:
        return True
    op = session.pending.maker(view.buffer)
    if (
        op is None
        or view.buffer.form.size > _MAX_CONSTANT
        or not is_deducible(session, view, depth)
    ):
        return False
    return all(is_constant(session, v, depth + 1) for v in op.operands if isinstance(v, View))


def peek(session: Session, view: View) -> Any:
    """The contents of a view that is stored or deducible, with no assumption made of them."""
    op = session.pending.maker(view.buffer)
    if op is None:
        return session.memory.readable(view.array(session.memory))
    operands = [o.value if isinstance(o, Number) else peek(session, o) for o in op.operands]
    return HOST.view(evaluated(op.operation, op.target.form, *operands), view.form, view.offset)


def evaluated(operation: Operation, form: Form, *operands: Any) -> Any:
    out = HOST.allocate(form)
    with np.errstate(all="ignore"):
        operation.evaluate(out, *operands)
    return out


def _deduce(session: Session, view: View) -> Any:
    buffer = view.buffer
    if buffer.known is None:
        op = session.pending.maker(buffer)
        if op is None:
            return _read_stored(session, view)
        buffer.known = _evaluate(session, op)
    return HOST.view(buffer.known, view.form, view.offset)


def _read_stored(session: Session, view: View) -> Any:
    transcript, buffer = session.transcript, view.buffer
    array = session.observe(view)
    if transcript and buffer.given and not buffer.written and array.size <= MAX_DEDUCED:
        # `observe` has dropped it, but a replay can guard on these contents.
        session.transcript = transcript
        transcript.assume(view, array)
    return array


def _evaluate(session: Session, op: Op) -> Any:
    operands = []
    for operand in op.operands:
        if isinstance(operand, Number):
            if issubclass(type(operand.origin), Varying):
                operand.origin.fix()
            operands.append(operand.value)
        else:
            operands.append(_deduce(session, operand))
    return evaluated(op.operation, op.target.form, *operands)
