"""Runs the threads of one block in step: a warp at each shuffle, and all at each barrier."""

from collections.abc import Generator, Sequence
from typing import Any

from fusejit.checker.clock import THREAD_STEP, Clock, Fault
from fusejit.schedule.gpu_limits import WARP

# Why a thread has stopped: the line of a barrier, a shuffle's (line, column, value, lane mask),
# or None at its end.
Stop = int | tuple[int, int, Any, int] | None
Thread = Generator[Stop, Any, None]


def run_in_step(threads: Sequence[Thread], clock: Clock) -> None:
    while True:
        stops: list[Stop] = []
        for first in range(0, len(threads), WARP):
            stops += _run_warp(threads[first : first + WARP], first, clock)
        if stops.count(stops[0]) < len(stops):
            raise _divergence(stops, 0, clock)
        if stops[0] is None:
            return
        clock.pass_barrier()


def _run_warp(lanes: Sequence[Thread], first: int, clock: Clock) -> list[Stop]:
    """Runs until no lane is at a shuffle."""
    replies: list[Any] = [None] * len(lanes)
    while True:
        stops: list[Stop] = []
        clock.stamp = clock.stamp_of(first)
        for lane, reply in zip(lanes, replies, strict=True):
            try:
                stops.append(lane.send(reply))
            except StopIteration:
                stops.append(None)
            clock.stamp += THREAD_STEP
        shuffles = [stop for stop in stops if type(stop) is tuple]
        if not shuffles:
            return stops
        if len(shuffles) < len(stops) or len({stop[:2] for stop in shuffles}) > 1:
            raise _divergence(stops, first, clock)
        replies = []
        for position, (line, _, _, mask) in enumerate(shuffles):
            if not 0 <= position ^ mask < len(shuffles):
                clock.stamp = clock.stamp_of(first + position)
                raise Fault(f"shuffles with lane {position ^ mask}, which its warp lacks", line)
            replies.append(shuffles[position ^ mask][2])


def _divergence(stops: list[Stop], first: int, clock: Clock) -> Fault:
    places = [stop[:2] if isinstance(stop, tuple) else stop for stop in stops]
    waiting = next(thread for thread, place in enumerate(places) if place is not None)
    other = next(thread for thread, place in enumerate(places) if place != places[waiting])
    clock.stamp = clock.stamp_of(first + waiting)
    kind, line = _describe(stops[waiting])
    other_kind, other_line = _describe(stops[other])
    doing = f"waits at the {other_kind} on line {other_line}" if other_line else "has ended"
    other_name = clock.name(clock.stamp_of(first + other))
    return Fault(f"waits at a divergent {kind}: {other_name} {doing}", line)


def _describe(stop: Stop) -> tuple[str, int | None]:
    return ("shuffle", stop[0]) if isinstance(stop, tuple) else ("barrier", stop)
