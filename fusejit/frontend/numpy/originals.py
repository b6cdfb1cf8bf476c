"""Notes the call that a handler has just recorded, so that it can still be left to its library."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from typing import Any, TypeVar, cast

import numpy as np

from fusejit.frontend.numpy.array import Recorded, RecordedScalar
from fusejit.frontend.numpy.nesting import leaves, map_leaves
from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.operations import COPY, UNSET, Elementwise
from fusejit.frontend.tape.ops import Buffer, Op, Varying, View
from fusejit.frontend.tape.originals import Original
from fusejit.frontend.tape.session import Session
from fusejit.frontend.tape.stencils import is_faster_than_scipy
from fusejit.immutable import immutable

Handler = TypeVar("Handler", bound=Callable[..., Any])

# On fewer elements, noting a call takes longer than it could spare.
LEAST_ELEMENTS = 8192
# Weights and tables of at most so many are copied.
_MOST_COPIED = 1 << 16
_VALUES = (int, float, complex, str, range, type, type(None), type(...), np.number, np.dtype)


class _Unrepeatable(Exception):
    """An argument may have changed by the time of the flush, or may run the user's code."""


@immutable
class _Operand:
    """An argument that the ops read, so that it will be as it is now when their turn comes."""

    view: View
    is_scalar: bool


def library_takes(share: float) -> Callable[[Handler], Handler]:
    """For a handler whose library does in one pass what its ops do in many. See `Op.share`."""

    def decorate(handler: Handler) -> Handler:
        @wraps(handler)
        def marking(session: Session, /, *args: Any, **kwargs: Any) -> Any:
            start = session.pending.now
            result = handler(session, *args, **kwargs)
            for op in session.pending.since(start):
                op.share = share
            return result

        return cast(Handler, marking)

    return decorate


def note_original(
    session: Session,
    start: int,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    result: Any,
) -> None:
    """`start` is the time before the handler ran."""
    pending = session.pending
    ops = pending.since(start) if start >= pending.flushed else []
    if not _is_detour(ops) or any(op.target.buffer.born <= start for op in ops):
        return
    made = {op.target.buffer for op in ops}
    read = {view.buffer for op in ops for view in op.operands if isinstance(view, View)} - made
    try:
        results = [_result(value, made) for value in leaves(result)]
        postponed = _postponed(session, read, (tuple(args), dict(kwargs)))
    except _Unrepeatable:
        return
    pending.originals[ops[0]] = Original(ops, partial(_call, function, postponed), results)


def _is_detour(ops: Sequence[Op]) -> bool:
    operations = [op.operation for op in ops if op.operation is not UNSET]
    if len(operations) < 2 and all(o is COPY or type(o) is Elementwise for o in operations):
        return False
    views = (view for op in ops for view in (op.target, *op.operands) if isinstance(view, View))
    is_large = any(view.form.size >= LEAST_ELEMENTS for view in views)
    return is_large and not any(map(is_faster_than_scipy, operations))


def _result(value: Any, made: set[Buffer]) -> View | None:
    if not issubclass(type(value), Recorded):
        return None
    view: View | None = value._view
    if view is None or type(value) not in (Recorded, RecordedScalar):
        raise _Unrepeatable
    if view.buffer not in made:
        return None
    is_packed = view.form.is_c_contiguous or view.form.is_f_contiguous
    is_alike = (view.form.size, view.form.dtype) == (view.buffer.form.size, view.buffer.form.dtype)
    if not (view.is_whole or (is_packed and is_alike)):
        raise _Unrepeatable
    return view


def _postponed(session: Session, read: set[Buffer], value: Any) -> Any:
    """Unlike `map_leaves`, it copies every list, which the user may change before the flush."""
    kind, inner = type(value), partial(_postponed, session, read)
    if kind is tuple or kind is list:
        return kind(map(inner, value))
    if kind is dict:
        return {key: inner(item) for key, item in value.items()}
    if kind is slice:
        return slice(inner(value.start), inner(value.stop), inner(value.step))
    if kind is Recorded or kind is RecordedScalar:
        if value._session is not session or (view := value._view) is None:
            raise _Unrepeatable
        if view.buffer in read:
            return _Operand(view, kind is RecordedScalar)
        copy = inner(_present_contents(session, view))
        return copy[()] if kind is RecordedScalar else copy
    if kind is np.ndarray and value.size <= _MOST_COPIED and not value.dtype.hasobject:
        return value.copy("K")
    if issubclass(kind, Varying):
        return value.value
    if issubclass(kind, _VALUES) or kind is np.bool_:
        return value
    raise _Unrepeatable


def _present_contents(session: Session, view: View) -> Any:
    buffer = view.buffer
    if buffer.known is not None:
        return HOST.view(buffer.known, view.form, view.offset)
    if session.pending.is_waiting(buffer) or buffer.storage is None:
        raise _Unrepeatable
    return view.array(HOST)


def _call(function: Callable[..., Any], postponed: Any) -> list[Any]:
    """The tape takes each result for a new array, so none may be an argument."""
    args, kwargs = map_leaves(postponed, _realised)
    given = {id(value) for value in leaves((args, kwargs)) if type(value) is np.ndarray}
    return [
        each.copy("K") if id(each) in given else each for each in leaves(function(*args, **kwargs))
    ]


def _realised(value: Any) -> Any:
    if type(value) is not _Operand:
        return value
    array = value.view.array(HOST)
    return array[()] if value.is_scalar else array
