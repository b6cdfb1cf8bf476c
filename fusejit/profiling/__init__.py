"""Where the time of a real run goes, if `FUSEJIT_PROFILE` is set when fusejit is imported.

Any layer may use these. They are called where something is built, and never where it is run, so
that without the variable no call passes through them.
"""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING, Any, Literal, TypeVar

if TYPE_CHECKING:
    from fusejit.ir.line import Line

F = TypeVar("F", bound=Callable[..., Any])
Kind = Literal["kernels", "library", "python", "compiling"]

_SETTING = os.environ.get("FUSEJIT_PROFILE", "")
IS_ON = _SETTING not in ("", "0")
# The program may change its working directory.
PATH = os.path.abspath(_SETTING) if IS_ON and _SETTING != "1" else None


def timed(function: F, kind: Kind, shares: Callable[[], Mapping[Line | None, float]]) -> F:
    """`function`, with its time divided among lines. `shares` is called at most once."""
    if not IS_ON:
        return function
    from fusejit.profiling import ledger

    return ledger.timed(function, kind, shares())  # type: ignore[return-value]


def span(
    kind: Kind, shares: Callable[[], Mapping[Line | None, float]]
) -> AbstractContextManager[object]:
    if not IS_ON:
        return nullcontext()
    from fusejit.profiling import ledger

    return ledger.Span(kind, shares())


def watch(site: object) -> None:
    """Keeps a loop's site, for the report to ask what became of it."""
    if IS_ON:
        from fusejit.profiling import ledger

        ledger.sites.append(site)


def count(event: str, line: Line | None = None, reason: str = "") -> None:
    """Notes that something happened in the fused function that is running."""
    if IS_ON:
        from fusejit.profiling import ledger

        ledger.count(event, line, reason)
