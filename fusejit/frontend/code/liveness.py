"""Unbinds the recording arrays in local variables that will never be read again.

A loop's temporaries stay bound until its next trip replaces them. Without this, a flush in
between, as for `while residual > tol`, would write each of them to memory.
"""

import ctypes
import dis
import gc
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FrameType
from typing import Any

from fusejit.frontend.code.bytecode import (
    NO_FALLING_THROUGH,
    Listing,
    by_code,
    is_rewritten,
    listing_of,
    locate,
)
from fusejit.frontend.code.packages import is_installed

# Code that names any of these may read its variables in ways that its bytecode does not show.
_INTROSPECTION = {"locals", "vars", "eval", "exec", "breakpoint", "f_locals", "set_trace"}
_JUMPS = {dis.opname[opcode] for opcode in dis.hasjrel}


class _FrameObject(ctypes.Structure):
    """The start of CPython 3.14's `PyFrameObject`."""

    _fields_ = (
        ("header", ctypes.c_char * object.__basicsize__),
        ("back_frame_and_trace", ctypes.c_void_p * 3),
        ("line_and_flags", ctypes.c_int * 2),
        ("extra_and_cached_locals", ctypes.c_void_p * 2),
        ("overwritten", ctypes.c_void_p),
    )


def unbind_dead_variables(outermost: int, is_pending: Callable[[Any], bool]) -> None:
    """Visit the user's frames on this thread, up to the frame whose identity is `outermost`."""
    frame: FrameType | None = sys._getframe(1)
    while frame is not None and id(frame) != outermost:
        # A debugger that is stepping through a frame may want any of its variables.
        if frame.f_trace is None and not is_installed(frame.f_code.co_filename):
            code, step = locate(frame)
            if dead := _dead_after(code)[step]:
                _unbind(frame, dead, is_pending)
        frame = frame.f_back


def _unbind(frame: FrameType, names: tuple[str, ...], is_pending: Callable[[Any], bool]) -> None:
    with variables_of(frame) as variables:
        for name in names:
            if is_pending(variables.get(name)):
                variables[name] = None


@contextmanager
def variables_of(frame: FrameType) -> Iterator[dict[str, Any]]:
    """The variables of a function's frame, which may be assigned."""
    variables = frame.f_locals
    yield variables
    if sys.version_info < (3, 13):
        # Here `f_locals` is a copy, which must be written back and then must not hold anything.
        ctypes.pythonapi.PyFrame_LocalsToFast(ctypes.py_object(frame), 0)
        variables.clear()
    elif sys.version_info >= (3, 14) and is_rewritten(frame.f_code):
        _release_overwritten(frame)


def _release_overwritten(frame: FrameType) -> None:
    """Python 3.14 keeps each value that `f_locals` replaces, in case the stack has borrowed it.

    Code with hooks borrows nothing, and a long loop would keep every trip's arrays.
    """
    field = _FrameObject.from_address(id(frame))
    if field.overwritten in [id(each) for each in gc.get_referents(frame) if type(each) is tuple]:
        address, field.overwritten = field.overwritten, None
        ctypes.pythonapi.Py_DecRef(ctypes.c_void_p(address))


def is_introspective(code: CodeType) -> bool:
    return not _INTROSPECTION.isdisjoint(code.co_names)


@by_code
def variables_named_in(code: CodeType) -> frozenset[str]:
    """Those that a library may look up by name, as in `table.query("x > @limit")`."""
    names = frozenset({*code.co_varnames, *code.co_cellvars, *code.co_freevars})
    if is_introspective(code):
        return names
    steps = listing_of(code).steps
    texts = [step.argument for step in steps if step.name == "LOAD_CONST"]
    return names & {
        word for text in texts if type(text) is str for word in re.findall(r"\w+", text)
    }


@by_code
def _dead_after(code: CodeType) -> list[tuple[str, ...]]:
    """For each step, the variables that no path from it reads before it assigns them."""
    listing = listing_of(code)
    names = [name for name in code.co_varnames if name not in code.co_cellvars]
    # `super()` reads the first argument, and a class body or a module has no fast variables.
    names = names["__class__" in code.co_freevars :]
    names = [name for name in names if name not in variables_named_in(code)]
    bits: dict[object, int] = {name: 1 << place for place, name in enumerate(names)}
    successors = _successors(code, listing)
    live_before, live_after = [0] * len(listing.steps), [0] * len(listing.steps)
    has_changed = True
    while has_changed:
        has_changed = False
        for number, step in reversed(list(enumerate(listing.steps))):
            live = 0
            for successor in successors[number]:
                live |= live_before[successor]
            live_after[number] = live
            if step.name == "STORE_FAST":
                live &= ~bits.get(step.argument, 0)
            elif "_FAST" in step.name:
                live |= bits.get(step.argument, 0)
            has_changed |= live != live_before[number]
            live_before[number] = live
    dead = {live: tuple(n for n in names if not bits[n] & live) for live in set(live_after)}
    return [dead[live] for live in live_after]


def _successors(code: CodeType, listing: Listing) -> list[list[int]]:
    """The steps that may follow each step, the handlers of its exceptions included."""
    handlers = dis.Bytecode(code).exception_entries  # type: ignore[attr-defined]
    successors = []
    for number, step in enumerate(listing.steps):
        offsets = [entry.target for entry in handlers if entry.start <= step.offset < entry.end]
        if step.name in _JUMPS:
            offsets.append(step.argument)
        following = [listing.first_step_at(offset) for offset in offsets]
        if step.name not in NO_FALLING_THROUGH and number + 1 < len(listing.steps):
            following.append(number + 1)
        successors.append(following)
    return successors
