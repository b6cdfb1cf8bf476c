"""Lets temporary arrays share memory."""

import heapq
import itertools
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import replace

from fusejit.emit.code import KernelCode, Repeat
from fusejit.ir.program import Array

Launch = KernelCode | Repeat


def with_slots(steps: Sequence[Launch], short_lived: Set[int]) -> tuple[Launch, ...]:
    """Numbers the temporaries, so that those whose lifetimes do not meet share a slot.

    The memories in `short_lived` carry nothing from one trip of a loop to the next.
    """
    lifetimes = _lifetimes(steps, short_lived, itertools.count())
    slots: dict[int, int] = {}
    busy: list[tuple[int, int]] = []
    for memory, (first, last) in sorted(lifetimes.items(), key=lambda item: item[1]):
        slots[memory] = heapq.heappop(busy)[1] if busy and busy[0][0] < first else len(busy)
        heapq.heappush(busy, (last, slots[memory]))
    return tuple(_numbered(step, slots) for step in steps)


def _lifetimes(
    steps: Sequence[Launch], short_lived: Set[int], clock: Iterator[int]
) -> dict[int, tuple[int, int]]:
    lifetimes: dict[int, tuple[int, int]] = {}
    for step in steps:
        start = next(clock)
        if isinstance(step, Repeat):
            inside = _lifetimes(step.body, short_lived, clock)
            whole = (start, next(clock))
            uses = {key: span if key in short_lived else whole for key, span in inside.items()}
        else:
            values = (parameter.value for parameter in step.parameters)
            uses = {
                v.memory: (start, start) for v in values if isinstance(v, Array) and v.temporary
            }
        for memory, (first, last) in uses.items():
            lifetimes[memory] = (lifetimes.get(memory, (first, last))[0], last)
    return lifetimes


def _numbered(step: Launch, slots: Mapping[int, int]) -> Launch:
    if isinstance(step, Repeat):
        return Repeat(step.counter, tuple(_numbered(inner, slots) for inner in step.body))
    parameters = tuple(
        replace(p, value=replace(p.value, slot=slots[p.value.memory]))
        if isinstance(p.value, Array) and p.value.temporary
        else p
        for p in step.parameters
    )
    return replace(step, parameters=parameters)
