"""Calls of code that has no hooks: it gets true values, with all earlier work done."""

from __future__ import annotations

import builtins
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache, partial
from types import (
    BuiltinFunctionType,
    CodeType,
    FrameType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
)
from typing import Any

import numpy as np

from fusejit import profiling
from fusejit.frontend.code.assembler import line_table
from fusejit.frontend.code.bytecode import original_of
from fusejit.frontend.code.liveness import is_introspective, variables_named_in, variables_of
from fusejit.frontend.code.packages import name_of, package_of
from fusejit.frontend.code.sites import users_frame, variable_name
from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.numpy.dispatch import NO_KERNEL, enter_nearest_line
from fusejit.frontend.numpy.library import elements_in, qualified_name
from fusejit.frontend.numpy.nesting import sampled_leaves
from fusejit.frontend.python.heap import Heap

# Python's own library only passes arrays along, but for these modules, which read their bytes.
_READERS = {
    *("array", "base64", "binascii", "bz2", "ctypes", "gzip", "hashlib", "_hashlib"),
    *("json", "lzma", "struct", "_struct", "zlib", "statistics", "pickle", "_pickle"),
}
_CALL = compile("__call__()", "", "eval")


class _Locals(dict[str, Any]):
    def clear(self) -> None:
        """A function's `f_locals` fills itself again, and numexpr relies on that."""


def call_unread(
    heap: Heap,
    function: Callable[..., Any],
    args: Sequence[Any],
    kwargs: Mapping[str, Any],
    reason: str | None = None,
) -> Any:
    """With a `reason`, any array work that it does counts as a library call."""
    session = heap.session
    frame = users_frame(sys._getframe(1))
    enter_nearest_line(session, frame)
    name = qualified_name(function)
    arguments = [heap.wrap(value) for value in sampled_leaves((tuple(args), dict(kwargs)))]
    work = elements_in(v for v in arguments if issubclass(type(v), Recorded)) if reason else 0
    if reason and work:
        session.note_library_call(name, reason)
    variables = _variables_for(frame, arguments)
    with heap.suspended(f"it calls {name}, which is not read") as escape:
        function, variables = escape(function), {n: escape(v) for n, v in variables.items()}
        escape = heap.escape(is_lent=bool(reason) and _owning_package(function) != "dask")
        keywords = {key: escape(value) for key, value in kwargs.items()}
        variables["__call__"] = partial(function, *escape(tuple(args)), **keywords)
        # A library may look at its caller for a line, a module or variables, as numexpr does.
        caller = frame.f_code
        code = _call_at(caller.co_filename, caller.co_name, frame.f_lineno or caller.co_firstlineno)
        with profiling.span("library", lambda: {session.line: 1.0}):
            result = eval(code, frame.f_globals, _Locals(variables))
    if session.memory.is_lazy and name_of(function) == "compute":
        session.memory.was_computed = True
    made = elements_in(sampled_leaves(result)) if reason and _makes_arrays(function) else 0
    if reason and made and not work:
        session.note_library_call(name, reason)
    if made or work:
        session.count_work(1, max(made, work))
    if type(result) is tuple:
        for at, item in enumerate(result[:8]):
            heap.meet(item, variable_name(frame, (at,), session.entry))
    is_array = session.memory.holds(result)
    return heap.meet(result, variable_name(frame, (), session.entry) if is_array else "")


def reason_for(subject: Any) -> str | None:
    """Why a call of `subject`, or of its method, is a library call if it works on arrays."""
    package = _owning_package(subject)
    is_pythons = package in sys.stdlib_module_names and package not in _READERS
    return None if is_pythons or package == "fusejit" else NO_KERNEL


def type_or_dtype(value: Any) -> str:
    """What a message says of a value that kernels do not take."""
    return f"dtype {value.dtype}" if type(value) is np.ndarray else f"type {type(value).__name__}"


def defining_class(method: Any) -> Any:
    """The class that a method written in C comes from, or None for anything else."""
    if hasattr(method, "__objclass__"):
        return method.__objclass__
    owner = method.__self__ if type(method) is BuiltinFunctionType else None
    if owner is None or isinstance(owner, ModuleType):
        return None
    bases = (*type(owner).__mro__, *(owner.__mro__ if isinstance(owner, type) else ()))
    members = ((base, vars(base).get(method.__name__)) for base in bases)
    return next((base for base, found in members if hasattr(found, "__objclass__")), type(owner))


def _owning_package(subject: Any) -> str:
    subject = subject.__func__ if type(subject) is MethodType else subject
    if type(subject) in (BuiltinFunctionType, MethodWrapperType, MethodDescriptorType):
        subject = defining_class(subject) or subject
    if not isinstance(subject, type | FunctionType | BuiltinFunctionType):
        subject = type(subject)
    # A compiled type that does not name its module, like SciPy's SuperLU, claims to be built in.
    is_unnamed = subject.__module__ == "builtins" and subject.__name__[0].isupper()
    return (
        ""
        if is_unnamed and subject.__name__ not in vars(builtins)
        else package_of(subject.__module__)
    )


def _makes_arrays(function: Any) -> bool:
    """A method written in Python, or an operator, may only hand over an array that it holds."""
    is_pythons = type(function) is MethodType and type(function.__func__) is FunctionType
    is_accessor = is_pythons and hasattr(function.__self__, "__dict__")
    is_dasks = _owning_package(function) == "dask"
    return not (is_accessor or is_dasks or _owning_package(function) in ("_operator", "builtins"))


def _variables_for(frame: FrameType, arguments: Sequence[Any]) -> dict[str, Any]:
    """The caller's variables that a callee could be asked to look up."""
    code = original_of(frame.f_code)
    texts = [text for text in arguments if type(text) is str and len(text) < 10_000]
    if not (texts or is_introspective(code)):
        return {}
    words = {word for text in texts for word in re.findall(r"\w+", text)}
    names = {*code.co_varnames, *code.co_cellvars, *code.co_freevars}
    wanted = names & (variables_named_in(code) if is_introspective(code) else words)
    if not wanted or code is frame.f_code:
        return {}
    with variables_of(frame) as variables:
        return {name: variables[name] for name in wanted if name in variables}


@lru_cache(maxsize=4096)
def _call_at(file: str, name: str, line: int) -> CodeType:
    """Code that calls the variable `__call__`, and seems to be at that line."""
    table = line_table(line, [(line, line, None, None)] * (len(_CALL.co_code) // 2))
    return _CALL.replace(co_filename=file, co_name=name, co_firstlineno=line, co_linetable=table)
