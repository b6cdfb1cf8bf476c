"""The segments that a call flushes."""

from collections.abc import Callable, Hashable
from typing import Any

from fusejit import frontend
from fusejit.driver.explaining import state_kept
from fusejit.ir.program import Program


def record_segments(fn: Callable[..., Any], args: tuple[Any, ...]) -> list[Program]:
    """The distinct segments, in order. The arguments stay as they are.

    A function that raises has those that it flushed by then.
    """
    segments: dict[Hashable, Program] = {}

    def note(segment: frontend.Segment) -> None:
        segments[segment.key] = segment.program

    try:
        with state_kept(fn, *args):
            frontend.record(fn, args, {}, frontend.Options(note, explain=True))
    except Exception:
        if not segments:
            raise
    return list(segments.values())
