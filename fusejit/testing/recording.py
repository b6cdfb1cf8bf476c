"""The segments that a call flushes."""

from collections.abc import Callable, Hashable
from typing import Any

from fusejit import trace
from fusejit.ir.program import Program


def record_segments(fn: Callable[..., Any], args: tuple[Any, ...]) -> list[Program]:
    """The distinct segments, in order. The arguments stay as they are."""
    segments: dict[Hashable, Program] = {}

    def note(segment: trace.Segment) -> None:
        segments[segment.key] = segment.program

    trace.record(fn, args, {}, trace.Options(note, explain=True))
    return list(segments.values())
