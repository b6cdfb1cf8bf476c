"""Calls that run outside kernels, on real arrays."""

from __future__ import annotations

import weakref
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import takewhile
from typing import Any

import numpy as np

from fusejit import profiling
from fusejit.frontend.code.packages import name_of, package_of
from fusejit.frontend.numpy.array import (
    Recorded,
    RecordedScalar,
    new_array,
    new_view,
    read_only,
    view_of,
)
from fusejit.frontend.numpy.nesting import leaves, map_leaves
from fusejit.frontend.tape.deduction import contents, is_constant
from fusejit.frontend.tape.memory import HOST
from fusejit.frontend.tape.operations import COPY
from fusejit.frontend.tape.ops import Varying
from fusejit.frontend.tape.registry import is_writeable
from fusejit.frontend.tape.session import THREAD, Session
from fusejit.frontend.tape.transcript import Transcript

Function = Callable[..., Any]

# NumPy's functions give the same array for the same Python values, except for these.
_FILE_FUNCTIONS = {
    *("load", "loadtxt", "genfromtxt", "fromfile", "fromregex", "memmap", "open_memmap"),
    *("save", "savez", "savez_compressed", "savetxt", "ndarray.tofile", "ndarray.dump"),
}
# These use the terminal, the clock or NumPy's own settings.
_IMPURE = {
    *("datetime64", "get_printoptions", "set_printoptions", "printoptions", "getbufsize", "info"),
    *("setbufsize", "geterr", "geterrcall", "seterr", "seterrcall", "show", "show_runtime"),
    *("array2string", "array_str", "array_repr", "set_default_printstyle"),
}
_IMPURE_MODULES = ("numpy.testing", "numpy.ctypeslib", "numpy.f2py")
_INDEXERS = {id(getattr(np, name)): f"numpy.{name}" for name in ("r_", "c_", "mgrid", "ogrid")}
_PLAIN_VALUES = (int, float, complex, str, slice, range, type, type(None), np.generic, np.dtype)


def plain(value: Any) -> Any:
    """The real object behind anything that the recorder may have put in its place."""
    kind = type(value)
    if issubclass(kind, Recorded):
        return value._plain()
    return value.fix() if issubclass(kind, Varying) else value


def call_plainly(function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]) -> Any:
    """Call `function` from a thread that is not recording."""
    return function(*map_leaves(args, plain), **map_leaves(kwargs, plain))


def call_library(
    session: Session,
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    reason: str,
) -> Any:
    """Run what is pending, call `function` unrecorded, and wrap the arrays that it returns."""
    inputs = list(leaves((args, kwargs)))
    stateless = is_stateless(function)
    # A ufunc's `at` writes even to a read-only array.
    if (
        stateless
        and name_of(function) != "at"
        and all(_is_plain_value(session, value) for value in inputs)
    ):
        with suppress(_NeedsStorage):
            return _fold(session, function, args, kwargs)
    work = elements_in(inputs)
    transcript = _transcript_for(session, inputs) if work and stateless else None
    if not stateless:
        session.transcript = None
        session.flush()
    if work:
        if session.is_strict and (stateless or function in (bool, int, float, complex)):
            _raise_numpys_error(session, function, args, kwargs)
        session.note_library_call(qualified_name(function), reason, work)
    lent: dict[int, tuple[Any, Recorded]] = {}
    timed = profiling.timed(function, "library", lambda: {session.line: 1.0})
    if counterpart := _counterpart(session, function, args, kwargs):
        session.catch_up()
        storage = [
            view_of(session, v).array(session.memory) if type(v) is Recorded else v for v in args
        ]
        result = _call_unrecorded(counterpart, storage, kwargs, lent)
    else:
        result = _call_unrecorded(timed, args, kwargs, lent)
    made = elements_in(leaves(result))
    if made and not work:
        session.note_library_call(qualified_name(function), reason)
    if made or work:
        session.flush()
        session.count_work(1, max(made, work))
    others = [v for v in inputs if hasattr(type(v), "__array__") and not _is_ours(v)]
    result = map_leaves(result, lambda value: _wrap_result(session, value, lent, others))
    if transcript and not others:
        session.transcript = transcript
        return transcript.add_call(timed, args, kwargs, result)
    return result


def _transcript_for(session: Session, inputs: Sequence[Any]) -> Transcript | None:
    """The transcript, if a replay may repeat this call. Earlier work is run, and so noted."""
    if session.transcript is None or session.is_strict:
        return None
    for value in inputs:
        if issubclass(type(value), Recorded):
            view_of(session, value)
    session.flush()
    return session.transcript


def _counterpart(
    session: Session, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Function | None:
    """The same function in the library that stores the arrays, if all of them are recorded."""
    counterpart = session.memory.counterpart(function, args, kwargs)
    if counterpart is None or type(args[-1 if function is np.einsum else 0]) is not Recorded:
        return None
    arrays = [value for value in args if not isinstance(value, str | int | tuple | None)]
    return counterpart if all(type(v) is Recorded and v.dtype.isnative for v in arrays) else None


class _NeedsStorage(Exception):
    """A call writes to an argument, or returns a view of one."""


def _fold(
    session: Session, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """Call NumPy on values that Python made, which gives a constant and is no array work."""
    arrays = []

    def frozen(value: Any) -> Any:
        if type(value) is not Recorded:
            return plain(value)
        arrays.append(read_only(contents(session, view_of(session, value))))
        return arrays[-1]

    try:
        result = _call_unrecorded(
            function, map_leaves(args, frozen), map_leaves(kwargs, frozen), {}
        )
    except ValueError:
        if arrays:
            raise _NeedsStorage from None
        raise
    if arrays and not all(_is_own_value(value, arrays) for value in leaves(result)):
        raise _NeedsStorage
    return map_leaves(result, lambda value: _as_constant(session, value))


def _is_own_value(value: Any, arguments: Sequence[Any]) -> bool:
    if isinstance(value, np.ndarray):
        return not any(np.may_share_memory(value, argument) for argument in arguments)
    return isinstance(value, int | float | complex | str | np.number | np.bool_)


def qualified_name(function: Function) -> str:
    module, name = _module(function), name_of(function)
    owner = getattr(function, "__self__", None)
    if isinstance(owner, np.ufunc):
        return f"{qualified_name(owner)}.{name}"
    if id(owner) in _INDEXERS:
        return _INDEXERS[id(owner)]
    if package_of(module) in ("fusejit", "_operator", "builtins", "None"):
        return name
    public = takewhile(lambda part: part != "core" and part[:1] != "_", module.split("."))
    return ".".join([*public, name])


def _module(function: Function) -> str:
    owner = getattr(function, "__self__", None)
    fallback = type(function if owner is None else owner).__module__
    return str(getattr(function, "__module__", None) or fallback)


def is_stateless(function: Function) -> bool:
    """Whether a function is NumPy's or an array's own, and uses no file or random generator."""
    module = _module(function)
    is_own = package_of(module) in ("numpy", "fusejit", "_operator")
    is_random = module.startswith("numpy.random")
    return is_own and not is_random and name_of(function) not in _FILE_FUNCTIONS


def is_pure(function: Function) -> bool:
    """Whether a NumPy function, or one with a handler, depends on nothing but its arguments."""
    if isinstance(function, np.ufunc):
        # One from `np.frompyfunc` calls Python.
        return function.ntypes != 1 or "O" not in function.types[0]
    return name_of(function) not in _IMPURE and not _module(function).startswith(_IMPURE_MODULES)


def _is_plain_value(session: Session, value: Any) -> bool:
    kind = type(value)
    if kind is Recorded:
        return is_constant(session, view_of(session, value))
    return issubclass(kind, (*_PLAIN_VALUES, Varying, RecordedScalar)) or value is Ellipsis


def _is_ours(value: Any) -> bool:
    return issubclass(type(value), Recorded | np.generic)


def elements_in(values: Iterable[Any]) -> int:
    """How much work a library call is: the size of the largest array."""
    return max(map(_work, values), default=0)


def _work(value: Any) -> int:
    """The elements of an array, or 0 for anything that counts as a scalar."""
    kind = type(value)
    if issubclass(kind, Recorded):
        return int(value._elements())
    return int(value.size) if issubclass(kind, np.ndarray) and value.ndim else 0


def _call_unrecorded(
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    lent: dict[int, tuple[Any, Recorded]],
) -> Any:
    """Call `function` on real arrays. `lent` gets each one by id, with its recording array."""
    arrays: dict[int, Any] = {}

    def unwrap(value: Any) -> Any:
        if not issubclass(type(value), Recorded) or type(value) is RecordedScalar:
            return plain(value)
        if id(value) not in arrays:
            array = arrays[id(value)] = value._plain()
            lent[id(array)] = array, value
        return arrays[id(value)]

    args, kwargs = map_leaves(args, unwrap), map_leaves(kwargs, unwrap)
    session, THREAD.session = THREAD.session, None
    try:
        return function(*args, **kwargs)
    finally:
        THREAD.session = session


def _raise_numpys_error(
    session: Session, function: Function, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> None:
    """Try a call on copies, so that a mistake is reported as such, not as a failure to fuse."""

    def copied(value: Any) -> Any:
        value = plain(value)
        if not isinstance(value, np.ndarray):
            return value
        copy = value.copy("K")
        copy.flags.writeable = value.flags.writeable
        return copy

    # To copy a selection by a mask is itself a library call.
    session.is_strict = False
    try:
        _call_unrecorded(function, map_leaves(args, copied), map_leaves(kwargs, copied), {})
    finally:
        session.is_strict = True


def _as_constant(session: Session, value: Any) -> Any:
    """A result of NumPy on Python values, with its own strides and flags."""
    if not _is_trackable(value):
        return value
    if value.dtype.names:
        # No kernel copies records, so the array itself is used, and a replay could not make it.
        session.transcript = None
        return _wrap_result(session, value, {}, ())
    root, writeable = HOST.root(value), is_writeable(value)
    if value.flags.forc or not (root.flags.forc and root.dtype == value.dtype and value.size):
        copy = constant_array(session, value)
        copy._writeable = writeable
        return copy
    offset = HOST.address(value) - HOST.address(root)
    return new_view(session, constant_array(session, root), HOST.form_of(value), offset, writeable)


def constant_array(session: Session, array: Any) -> Recorded:
    """A recorded copy of an array made from Python values, whose contents are known."""
    source = session.constant(array if array.flags.forc else array.copy("K"))
    copy = new_array(session, COPY, source.form, [source])
    copy._resolved().buffer.known = source.buffer.known[...]
    return copy


def _is_trackable(value: Any) -> bool:
    return type(value) is np.ndarray and HOST.holds(value)


def _wrap_result(
    session: Session, value: Any, lent: Mapping[int, tuple[Any, Recorded]], others: Sequence[Any]
) -> Any:
    """A result as a recording array, unless plain NumPy may have another way to its memory."""
    if id(value) in lent:
        return lent[id(value)][1]
    if type(value) is np.memmap or not session.memory.holds(value):
        return value
    if not isinstance(value, np.ndarray):
        # A lazy array shares no memory. With a copy, nor does anything else hold the object.
        value, lent, others = value.copy(), {}, ()
    root = session.memory.root(value)
    arrays = (array for array, _ in lent.values() if isinstance(array, np.ndarray))
    owner = next((array for array in arrays if np.may_share_memory(array, value)), None)
    if owner is None and (
        getattr(root, "base", None) is not None
        or any(not isinstance(v, np.ndarray) or session.memory.root(v) is root for v in others)
    ):
        return value
    view, is_new = session.registry.view_of(value)
    base = None if owner is None else lent[id(owner)][1]
    array = Recorded(session, view, base, is_writeable(value))
    if is_new:
        view.buffer.holder = weakref.ref(array)
    return array
