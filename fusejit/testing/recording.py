"""Calls that are recorded, but run no kernel."""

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


def evaluated(fn: Callable[..., Any], perform: Callable[..., None]) -> Callable[..., Any]:
    """`fn`, with each operation that a kernel would do handed to `perform`."""

    def call(*args: Any) -> Any:
        options = recorder.Options(lambda segment: segment.evaluate(perform))
        with state_kept(fn):
            return recorder.record(fn, args, {}, options).result

    return call
