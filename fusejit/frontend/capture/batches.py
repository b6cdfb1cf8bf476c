"""Which loops give the planner several of their trips as one segment.

It can then fuse a filter's taps, move a sweep into its kernel, tile in time, or alternate between
an array and its spare. Each function is given a loop as it was first read, one trip to a launch.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import Any

from fusejit.frontend.tape.trace import Role, statements
from fusejit.host.program import (
    Block,
    Call,
    Compute,
    Draw,
    Exit,
    Guard,
    Launch,
    Load,
    Loop,
    Step,
    Store,
    Subscript,
    assigned,
    walk,
)

# A loop with kernels in it is unrolled up to so many trips. One that is a single launch on a moving
# window is unrolled further, up to so many statements in all.
_UNROLLED_TO_FUSE, _MOST_FUSED_STATEMENTS = 4, 160
_LEAST_SWEEP, _MOST_SWEPT_STATEMENTS = 10, 1500
# A launch on the first number of bytes is tiled in time. One that needs a spare array is batched
# if its trips touch the second number between them, or if a batch divides their count.
LEAST_TILED_BYTES, _LEAST_ALTERNATED_BYTES = 1 << 22, 1 << 27
TILED_TRIPS, _MOST_TILED_STATEMENTS = 12, 60


def most_unrolled(steps: Sequence[Step]) -> int:
    """For the loop that `steps` end with."""
    launches = [step for step in walk(steps) if isinstance(step, Launch)]
    if len(launches) == 1 and _only_launch(steps[-1]) and _moves_a_window(steps[-1]):
        return int(max(_MOST_FUSED_STATEMENTS // launches[0].key.work[0], _UNROLLED_TO_FUSE))
    return _UNROLLED_TO_FUSE * bool(launches)


def is_sweep(loop: Step, trips: int) -> bool:
    """Whether each trip writes the next slice of an array, with the same numbers."""
    launch = _repeated_launch(loop)
    if launch is None or not _LEAST_SWEEP <= trips <= _MOST_SWEPT_STATEMENTS // launch.key.work[0]:
        return False
    moved = {step.target for step in walk([loop]) if _is_advance(step)}  # type: ignore[union-attr]
    regions = zip(launch.key.regions, launch.pointers, strict=True)
    return any(region.slot in launch.key.written and at in moved for region, at in regions)


def batch_of(loop: Step, trips: int | None) -> int:
    """How many trips one launch is to take, or 0. It divides `trips`, if known and possible."""
    launch = _repeated_launch(loop)
    if launch is None or not isinstance(loop, Loop) or loop.typical_count < 2 * TILED_TRIPS:
        return 0
    is_checked = any(isinstance(step, Guard | Subscript) for step in loop.body)
    if is_checked or _moves_a_window(loop) or launch.key.work[0] > _MOST_TILED_STATEMENTS:
        return 0
    if launch.size >= LEAST_TILED_BYTES:
        return TILED_TRIPS
    if not _needs_a_spare(launch):
        return 0
    exact = (batch for batch in range(TILED_TRIPS, 3, -2) if trips and trips % batch == 0)
    return next(exact, TILED_TRIPS * (launch.size * loop.typical_count >= _LEAST_ALTERNATED_BYTES))


def _only_launch(loop: Step) -> Launch | None:
    """The launch that is all of a trip's work, apart from finding its arrays."""
    if not isinstance(loop, Loop) or loop.count is None:
        return None
    launches = [step for step in loop.body if isinstance(step, Launch)]
    others = (isinstance(step, Store | Loop | Block | Call | Draw | Exit) for step in loop.body)
    return launches[0] if len(launches) == 1 and not any(others) else None


def _repeated_launch(loop: Step) -> Launch | None:
    """The only launch, if every trip gives it the same numbers."""
    launch = _only_launch(loop)
    if launch is None or not isinstance(loop, Loop):
        return None
    changing = {variable for step in walk([loop]) for variable in assigned(step)}
    reads = any(isinstance(step, Load) and step.address.family is not None for step in loop.body)
    return None if reads or not changing.isdisjoint(launch.scalars) else launch


def _is_advance(step: Step) -> bool:
    return isinstance(step, Compute) and step.op == "advance"


def _moves_a_window(loop: Step) -> bool:
    return isinstance(loop, Loop) and any(map(_is_advance, loop.body))


def _needs_a_spare(launch: Launch) -> bool:
    """Whether it rewrites most of an array from other elements of the same."""
    trace = launch.key.trace
    reads: dict[int, set[Any]] = defaultdict(set)
    writes = set()
    for statement, _ in statements(trace.parts):
        target, *sources = statement.accesses
        slot = trace.slots[target.slot]
        if slot.role is Role.STORED and 2 * target.form.size > slot.form.size:
            writes.add(target[:3])
        for source in sources:
            reads[source.slot].add(source[:3])
    return any(reads[slot] - writes for slot, _, _ in writes)
