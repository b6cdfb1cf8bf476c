"""Runs a function under recording."""

from __future__ import annotations

import copy
import functools
import inspect
import sys
from collections.abc import Callable, Mapping, Sequence
from types import FunctionType
from typing import Any

import numpy as np

from fusejit.errors import FusejitError
from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.numpy.nesting import leaves
from fusejit.frontend.numpy.selection import resolve_selections
from fusejit.frontend.python.patching import Patcher
from fusejit.frontend.python.sites import home_package, name_of
from fusejit.frontend.tape.ops import Varying
from fusejit.frontend.tape.options import Call, Options
from fusejit.frontend.tape.session import THREAD, Session
from fusejit.ir.program import Line

# Pending work could take minutes. After Ctrl-C it is dropped if it is more than a second's worth.
_MAX_ELEMENTS_AFTER_INTERRUPT = 10**9


def record(
    function: Callable[..., Any], args: Sequence[Any], kwargs: Mapping[str, Any], options: Options
) -> Call:
    """Call `function`, with its array work going to `options.run` in segments."""
    while type(function) is functools.partial:
        args, kwargs = (*function.args, *args), {**function.keywords, **kwargs}
        function = function.func
    if inspect.isgeneratorfunction(function) or inspect.iscoroutinefunction(function):
        # Its body runs after the call has returned.
        return Call(function(*args, **kwargs), (), False, None)
    session, names = _open(function, len(args), options)
    named = [*zip(names, args, strict=True), *kwargs.items()]
    named = [(name, _admit(session, name, value)) for name, value in named]
    session.outermost_frame = id(sys._getframe())
    patcher = Patcher(session)
    # The function's result, or its exception, in a box so that it can be replaced like any other.
    outcome: list[Any] = []
    function, values = patcher.enter(function, named)
    outer, THREAD.session = THREAD.session, session
    try:
        keywords = zip(kwargs, values[len(args) :], strict=True)
        outcome.append(function(*values[: len(args)], **dict(keywords)))
    except KeyboardInterrupt:
        session.is_strict = False
        session.failed |= session.pending.elements > _MAX_ELEMENTS_AFTER_INTERRUPT
        raise
    except BaseException as error:
        session.transcript, session.is_strict = None, False
        outcome.append(error)
        raise
    finally:
        values = keywords = None  # type: ignore[assignment]
        try:
            _land(session, outcome)
        finally:
            THREAD.session = outer
            session.finished, session.is_strict = True, False
            patcher.leave(outcome)
            session.close()
    if session.failed:
        raise FusejitError(
            "a kernel could not be built or run, and the error was caught inside the fused "
            "function, so some of its work was never done. Let that error pass to see its cause."
        )
    result = None if options.explain else outcome[0]
    return Call(result, tuple(session.library_calls), session.gave_up, session.transcript)


def _open(function: Any, count: int, options: Options) -> tuple[Session, list[str]]:
    """A session, and names for `count` positional arguments."""
    inner, skipped = inspect.unwrap(function), 0
    if not inspect.isroutine(inner):
        inner, skipped = type(inner).__call__, 1
    elif inspect.ismethod(function):
        inner, skipped = getattr(inner, "__func__", inner), 1
    code = inner.__code__ if isinstance(inner, FunctionType) else None
    package = home_package(inner)
    if package in ("numpy", "fusejit"):
        package = ""
    names = list(code.co_varnames[skipped : code.co_argcount]) if code else []
    names += [f"arg{position}" for position in range(len(names), count)]
    name = name_of(function)
    return Session(name, options, code, package), names[:count]


def _admit(session: Session, name: str, value: Any) -> Any:
    """An array of a kind that is not recorded keeps its own behaviour, outside the kernels."""
    kind = type(value)
    if not hasattr(kind, "__array_ufunc__") or not hasattr(kind, "shape"):
        return value
    if session.memory.holds(value) or issubclass(kind, Recorded | Varying):
        return value
    what = f"dtype {value.dtype}" if kind is np.ndarray else f"type {kind.__name__}"
    if session.entry:
        session.line = Line(session.entry.co_filename, session.entry.co_firstlineno)
    session.note_library_call(f"work on '{name}'", f"kernels do not take arrays of {what}")
    return copy.deepcopy(value) if session.dry_run else value


def _land(session: Session, outcome: list[Any]) -> None:
    """Run the work that is still pending."""
    if not session.failed and not session.finished:
        arrays = [value for value in leaves(outcome) if issubclass(type(value), Recorded)]
        session.flush([array._view for array in arrays if array._view])
        resolve_selections(session)
    if session.dry_run and outcome and not isinstance(outcome[0], BaseException):
        outcome.clear()
