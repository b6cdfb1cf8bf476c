"""The segments that a call flushes."""

from collections.abc import Callable, Hashable
from typing import Any

from fusejit.driver.explaining import state_kept
from fusejit.frontend import recorder
from fusejit.ir.program import Program


def record_segments(fn: Callable[..., Any], args: tuple[Any, ...]) -> list[Program]:
    """The distinct segments, in order. The arguments stay as they are.

    A function that raises has those that it flushed by then.
    """
    segments: dict[Hashable, Program] = {}

    def note(segment: recorder.Segment) -> None:
        segments[segment.key] = segment.program

    try:
        with state_kept(fn, *args):
            recorder.record(fn, args, {}, recorder.Options(note, explain=True))
    except Exception:
        if not segments:
            raise
    return list(segments.values())
