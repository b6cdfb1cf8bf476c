"""Finds the lines on which fused functions spend the time that no span accounts for.

A thread looks at the others' frames. If it got the interpreter without having to ask for it, the
thread that it looks at was in a library's native code.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from functools import cache
from types import FrameType

from fusejit.forking import on_fork
from fusejit.frontend.code.packages import is_installed, package_of
from fusejit.ir.line import Line
from fusejit.profiling import Kind, ledger

# By default a thread that wants the interpreter waits 5 ms, and would miss shorter stretches.
_PAUSE_SECONDS, _SWITCH_SECONDS = 2e-3, 4e-4
_OWN = os.path.join(os.path.dirname(os.path.dirname(__file__)), "")


@cache
def start() -> None:
    sys.setswitchinterval(min(sys.getswitchinterval(), _SWITCH_SECONDS))
    threading.Thread(None, _sample, "fusejit-profile", daemon=True).start()


on_fork(after_in_child=start.cache_clear)


def _sample() -> None:
    while True:
        before = time.perf_counter()
        time.sleep(_PAUSE_SECONDS)
        seconds = time.perf_counter() - before
        had_to_ask = seconds > _PAUSE_SECONDS + sys.getswitchinterval()
        for thread, frame in sys._current_frames().items():
            for span in ledger.stacks.get(thread, [])[-1:]:
                if span.kind is None and span.account:
                    span.account.samples[_seen(frame, span, had_to_ask)] += seconds
        del frame


def _seen(
    innermost: FrameType, span: ledger.Span, had_to_ask: bool
) -> tuple[tuple[Line, ...], Kind]:
    """The user's lines, from the innermost, and the kind of work."""
    assert span.account
    lines: list[Line] = []
    files: list[str] = []
    frame: FrameType | None = innermost
    while frame is not None and frame is not span.frame:
        if _is_users(frame, span.account):
            lines.append(Line(frame.f_code.co_filename, frame.f_lineno or 0))
        elif not lines:
            files.append(frame.f_code.co_filename)
        frame = frame.f_back
    if not any(file.startswith(_OWN) for file in files):
        return tuple(lines), "library" if files or not had_to_ask else "python"
    is_importing = any(file.startswith("<frozen importlib") for file in files)
    return tuple(lines), "compiling" if is_importing else "python"


def _is_users(frame: FrameType, account: ledger.Account) -> bool:
    file, module = frame.f_code.co_filename, frame.f_globals.get("__name__")
    # Dataclasses and named tuples make their methods from strings, and guards have no module.
    is_made = file == "<string>" and module != "__main__"
    if file.startswith((_OWN, "<frozen", "<fusejit")) or module is None or is_made:
        return bool(account.line and file == account.line.file)
    return not is_installed(file) or package_of(module) == account.package != "numpy"
