"""Runs a function under recording."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FrameType, FunctionType
from typing import Any

from fusejit.errors import FusejitError
from fusejit.frontend.code.bytecode import is_rewritten
from fusejit.frontend.code.packages import home_package, name_of
from fusejit.frontend.current import THREAD
from fusejit.frontend.numpy import handlers  # noqa: F401
from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.numpy.nesting import sampled_leaves
from fusejit.frontend.numpy.selection import resolve_selections
from fusejit.frontend.python import library, methods  # noqa: F401
from fusejit.frontend.python.calls import resolve
from fusejit.frontend.python.heap import Heap
from fusejit.frontend.python.unread import type_or_dtype
from fusejit.frontend.replay.script import Script
from fusejit.frontend.tape.options import Call, Options
from fusejit.frontend.tape.session import Session
from fusejit.ir.line import Line

# Copying or looking through so many items takes as long as a trip with hooks.
_ITEMS_OF_A_STEP = 200


def record(
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    options: Options,
    script: Script | None = None,
) -> Call:
    """Call `function`, with its array work going to `options.run` in segments.

    A `script` is told all that a replay needs, or why there can be none.
    """
    inner, skipped = _innermost(function)
    if inspect.isgeneratorfunction(inner) or inspect.iscoroutinefunction(inner):
        # Its body runs after the call has returned.
        if script:
            script.source.refuse("it is a generator")
        return Call(function(*args, **kwargs), (), False)
    session = _open(function, inner, options)
    session.outermost_frame, session.transcript = id(sys._getframe()), script
    heap = session.heap = Heap(session, script)
    heap.interrupts.on_signal = functools.partial(_on_signal, heap)
    # The function's result, or its exception, in a box so that it can be replaced like any other.
    outcome: list[Any] = []
    outer = THREAD.session, THREAD.retired
    with heap.interrupts:
        try:
            THREAD.session, THREAD.retired = session, None
            function, values = _enter(heap, function, args, kwargs, skipped)
            keywords = dict(zip(kwargs, values[len(args) :], strict=True))
            outcome.append(resolve(heap, function)(*values[: len(args)], **keywords))
        except BaseException as error:
            heap.refuse("it raises an exception")
            session.is_strict = False
            outcome.append(error)
            raise
        finally:
            values = keywords = None  # type: ignore[assignment]
            try:
                _leave(heap, outcome)
            finally:
                THREAD.session, THREAD.retired = outer
                refusal = heap.refusal or (script and script.refusal)
                heap.close()
                session.close()
    if session.failed:
        raise FusejitError(
            "a kernel could not be built or run, and the error was caught inside the fused "
            "function, so some of its work was never done. Let that error pass to see its cause."
        )
    result = None if options.explain else outcome[0]
    steps = session.steps + heap.items_seen // _ITEMS_OF_A_STEP
    notes = session.gave_up, refusal or None, session.follows_numpy, steps
    return Call(result, tuple(session.library_calls), *notes)


def _innermost(function: Any) -> tuple[Any, int]:
    """The plain function behind a callable, and how many of its parameters are already bound."""
    skipped = 0
    while type(function) is functools.partial:
        function, skipped = function.func, skipped + len(function.args)
    inner = inspect.unwrap(function)
    if not inspect.isroutine(inner):
        return type(inner).__call__, skipped + 1
    if inspect.ismethod(function):
        return getattr(inner, "__func__", inner), skipped + 1
    return inner, skipped


def _open(function: Any, inner: Any, options: Options) -> Session:
    while type(function) is functools.partial:
        function = function.func
    code = inner.__code__ if isinstance(inner, FunctionType) else None
    code = options.handover.code_for(code) if code and options.handover else code
    package = home_package(inner)
    return Session(
        name_of(function), options, code, "" if package in ("numpy", "fusejit") else package
    )


def _enter(
    heap: Heap, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any], skipped: int
) -> tuple[Any, list[Any]]:
    """What to call, and with which values."""
    session, code, values = heap.session, heap.session.entry, [*args, *kwargs.values()]
    names = [*code.co_varnames[skipped : code.co_argcount]][: len(args)] if code else []
    names += [*(f"arg{position}" for position in range(len(names), len(args))), *kwargs]
    if code:
        session.line = Line(code.co_filename, code.co_firstlineno)
    for name, value in zip(names, values, strict=True):
        _check_kind(session, name, value)
    if script := heap.script:
        function, *values = script.guards.enter(function, args, kwargs)
    if type(function) is functools.partial and code:
        for value, name in zip(function.args, code.co_varnames, strict=False):
            heap.meet(value, name)
    values = [heap.meet(value, name) for name, value in zip(names, values, strict=True)]
    # With the largest first, an argument that is part of another becomes a view of it.
    for array in sorted((v for v in values if type(v) is Recorded), key=lambda each: -each.size):
        array._resolved()
    return heap.meet(function), values


def _check_kind(session: Session, name: str, value: Any) -> None:
    """An array of a kind that is not recorded keeps its own behaviour, outside the kernels."""
    kind = type(value)
    is_array = hasattr(kind, "__array_ufunc__") and hasattr(kind, "shape")
    if is_array and not (session.memory.holds(value) or issubclass(kind, Recorded)):
        what = type_or_dtype(value)
        session.note_library_call(f"work on '{name}'", f"kernels do not take arrays of {what}")


def _on_signal(heap: Heap, frame: FrameType | None) -> None:
    """Between two of the function's own instructions, a handler need not wait."""
    if THREAD.session is heap.session and frame is not None and is_rewritten(frame.f_code):
        heap.poll()


def _leave(heap: Heap, outcome: list[Any]) -> None:
    """Run the work that is still pending, make the stores, and put true values in `outcome`."""
    session = heap.session
    if session.failed:
        heap.refuse("a kernel failed")
        return
    if not session.finished:
        arrays = [value for value in sampled_leaves(outcome) if issubclass(type(value), Recorded)]
        session.flush([array._view for array in arrays if array._view])
        resolve_selections(session)
    if script := heap.script:
        try:
            script.finish(outcome[0], heap.overlay.stores(), heap.first_store)
        except RecursionError:
            heap.refuse("what it makes is nested too deeply")
    elif not session.dry_run:
        heap.refuse("Python reads an array's values, or a library is called")
    session.finished, session.is_strict = True, False
    if not session.dry_run:
        heap.commit()
        outcome[:] = map(heap.escape(), outcome)
