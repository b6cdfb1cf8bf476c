"""Routes each NumPy call to the function that records it, or else to NumPy."""

from __future__ import annotations

import importlib
import sys
import warnings
from collections.abc import Callable, Hashable, Mapping, Sequence
from functools import partial, wraps
from types import FrameType, FunctionType
from typing import Any, TypeVar

import numpy as np

from fusejit.frontend.code.packages import package_of
from fusejit.frontend.code.sites import Site, site_of, users_frame, variable_name
from fusejit.frontend.numpy.array import Recorded, Unrecordable
from fusejit.frontend.numpy.library import Function, call_library, call_plainly
from fusejit.frontend.numpy.nesting import leaves
from fusejit.frontend.numpy.originals import note_original
from fusejit.frontend.tape.error_state import errors_matter
from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.ops import Alias, View
from fusejit.frontend.tape.session import THREAD, Session
from fusejit.scalars import ops_of

Handler = TypeVar("Handler", bound=Function)

# A handler takes the session and then its function's arguments. Before it writes to any of them
# it may raise one of `REFUSALS`: NumPy then does the call, or raises its own error.
HANDLERS: dict[object, Function] = {}
# The functions whose handlers also take calls that have no recording array in them.
CREATORS: set[object] = set()

# The packages whose handlers have not been imported yet.
_UNREGISTERED = {"scipy.ndimage", "scipy.signal", "scipy.special"}
# These handlers may round otherwise than the library does, even where each operation is exact.
_OWN_FORMULAS = (
    "fusejit.frontend.scipy",
    "fusejit.frontend.numpy.functions.convolutions",
    "fusejit.frontend.numpy.functions.lookups",
)

REFUSALS = (Unrecordable, AttributeError, TypeError, ValueError, IndexError, OverflowError)
NO_KERNEL = "there is no kernel for it"
READS_ALL = "Python reads the whole array"
SHAPE_FROM_DATA = "the shape of its result depends on the data"
UNUSUAL_ARGUMENTS = "there is no kernel for these arguments"


def records(*functions: object, creates: bool = False) -> Callable[[Handler], Handler]:
    """Register a handler for NumPy functions, operators and methods of `np.ndarray`.

    With `creates`, it is called even if no argument is a recording array.
    """

    def register(handler: Handler) -> Handler:
        is_inexact = getattr(handler, "func", handler).__module__.startswith(_OWN_FORMULAS)
        HANDLERS.update(dict.fromkeys(functions, _inexact(handler) if is_inexact else handler))
        if creates:
            CREATORS.update(functions)
        return handler

    return register


def _inexact(handler: Function) -> Function:
    @wraps(handler)
    def noting(session: Session, /, *args: Any, **kwargs: Any) -> Any:
        result = handler(session, *args, **kwargs)
        session.follows_numpy = False
        return result

    return noting


def handler_of(function: Any) -> Function | None:
    """The handler for a function, a ufunc or a ufunc's method."""
    if _UNREGISTERED:
        _register_package_of(function)
    if isinstance(function, np.ufunc):
        return HANDLERS.get(function) or partial(HANDLERS[np.ufunc.__call__], function)
    if isinstance(ufunc := getattr(function, "__self__", None), np.ufunc):
        handler = HANDLERS.get(getattr(np.ufunc, function.__name__, None))
        return handler and partial(handler, ufunc)
    return HANDLERS.get(function) if isinstance(function, Hashable) else None


def _register_package_of(function: Any) -> None:
    """Load the handlers for a package of SciPy's, which the program has then imported itself."""
    if type(function) is FunctionType:
        package = ".".join(str(function.__module__).split(".")[:2])
    elif type(function) is np.ufunc and not ops_of(function):
        # A ufunc does not say where it is from.
        package = "scipy.special"
    else:
        return
    if package in _UNREGISTERED and package in sys.modules:
        importlib.import_module(f"fusejit.frontend.{package}")
        _UNREGISTERED.discard(package)


def dispatch(
    frame: FrameType,
    handler: Function | None,
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
) -> Any:
    """Record, or failing that make, the call of `function` that `frame` is making."""
    session = THREAD.session
    if session is None:
        return call_plainly(function, args, kwargs)
    frame = users_frame(frame)
    site = site_of(frame)
    is_users = site.package is None or site.package == session.package
    if is_users:
        session.line, session.literals = site.line, site.literals
        if errors_matter() and _computes(handler) and not session.memory.is_lazy:
            return _call_unfused(session, function, args, kwargs)
    reason = None if handler else NO_KERNEL
    if handler:
        start = session.pending.now
        try:
            result = handler(session, *args, **kwargs)
        except REFUSALS as refusal:
            # NumPy cannot be asked for its own IndexError about a lazy array.
            if session.failed or (session.memory.is_lazy and isinstance(refusal, IndexError)):
                raise
            is_ours = isinstance(refusal, Unrecordable)
            reason = str(refusal) if is_ours else UNUSUAL_ARGUMENTS
        else:
            if is_users and session.options.may_give_up and session.memory is HOST:
                note_original(session, start, function, args, kwargs, result)
    if reason is not None:
        result = call_library(session, function, args, kwargs, reason)
    if is_users and (site.name or site.is_returned or type(result) in (tuple, list)):
        _name_result(session, frame, site, result)
    return result


def call_numpy(
    frame: FrameType, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """`dispatch`, for a call that NumPy's protocols would not bring here."""
    handler = handler_of(function)
    if handler and function not in CREATORS and not _has_recorded((args, kwargs)):
        handler = _refuse_plain_arrays
    return dispatch(frame, handler, function, args, kwargs)


def _has_recorded(values: Any) -> bool:
    return any(issubclass(type(value), Recorded) for value in leaves(values))


def _refuse_plain_arrays(*args: Any, **kwargs: Any) -> None:
    raise Unrecordable("its arrays come from code that is not recorded")


def _computes(handler: Function | None) -> bool:
    """Whether a handler's work could meet a floating-point error."""
    module = getattr(getattr(handler, "func", handler), "__module__", "")
    is_lookup = getattr(handler, "__name__", "") in ("getitem", "read")
    return not (is_lookup or module.endswith(("attributes", "views", "questions")))


def _call_unfused(
    session: Session, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Leave a call to NumPy, so that it raises or calls as its error state says."""
    is_strict, session.is_strict, session.transcript = session.is_strict, False, None
    try:
        return call_library(session, function, args, kwargs, "NumPy's error state is not 'warn'")
    finally:
        session.is_strict = is_strict


def enter_nearest_line(session: Session, frame: FrameType | None) -> None:
    """Note the user's line that led to `frame`, which may be deep in a library."""
    while frame is not None:
        site = site_of(frame)
        if site.package is None or site.package == session.package:
            session.line = site.line
            return
        frame = frame.f_back


def warn_user(message: str, category: type[Warning]) -> None:
    """Give one of NumPy's warnings, at the line that called NumPy."""
    frame, level = sys._getframe(), 1
    while frame.f_back and package_of(frame.f_globals.get("__name__")) in ("fusejit", "numpy"):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def _name_result(session: Session, frame: FrameType, site: Site, result: Any) -> None:
    """Name arrays after the variables that they are assigned to, for schedules and kernels."""
    if type(result) in (tuple, list):
        for position, item in enumerate(result[:8]):
            _name(session, item, variable_name(frame, (position,), session.entry))
    elif site.code is session.entry and site.name:
        _name(session, result, site.name)
    else:
        _name(session, result, variable_name(frame, (), session.entry))


def _name(session: Session, array: Any, name: str) -> None:
    if not (name and issubclass(type(array), Recorded) and array._session is session):
        return
    view = array._view
    if view is None:
        return
    if array._base is None or (view.is_whole and not view.buffer.name):
        if not view.buffer.given:
            view.buffer.name = name
    elif view.form.size:
        # A name that is bound again starts afresh, so that a loop builds no long chain.
        parent = view.alias if view.alias and name not in view.alias.names else None
        alias = Alias(name, view.form, view.offset, parent)
        array._view = View(view.buffer, view.form, view.offset, alias)
