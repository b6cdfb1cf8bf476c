"""Rolled loops whose columns are independent, so that the loop can run inside its kernel.

Each thread or task then takes its own columns through every step, while they are in its cache.
This covers sweeps along an axis, and time loops that never look at a neighbour.
"""

from collections.abc import Iterator, Sequence

from fusejit.graph.hazards import position
from fusejit.graph.steps import innermost_loops
from fusejit.immutable import immutable
from fusejit.ir.index import Index, Var
from fusejit.ir.program import Array, Block, Loop, Stage, Step, Write, loads
from fusejit.ir.ranges import length


@immutable
class Sweep:
    """One launch takes the values of `counter` from `first` up to `last`."""

    counter: Var
    first: Var
    last: Var
    trips: int


def find_sweeps(steps: Sequence[Step]) -> Iterator[tuple[Block, Sweep]]:
    for loop in innermost_loops(steps):
        match loop:
            case Loop(counter, (Block() as block,)) if _has_independent_columns(block):
                first, last = (Var(f"{end}_step", counter.stop + 1) for end in ("first", "last"))
                yield block, Sweep(counter, first, last, loop.trips)


def _has_independent_columns(block: Block) -> bool:
    """Whether each point of the written stages only meets what that same point writes."""
    written: dict[Array, list[Write]] = {}
    for write in block.writes:
        written.setdefault(write.array, []).append(write)
    memories = {array.memory for array in written}
    # The stages that depend on what the loop writes.
    carried: set[Stage] = set()
    for stage in block.stages:
        for node in loads(stage.body):
            if isinstance(node.source, Stage):
                if node.source not in carried:
                    continue
                is_own = node.at == stage.point
            elif node.source.memory in memories:
                writes = written.get(node.source, [])
                is_own = bool(writes) and all(_in_column(node.at, w, stage) for w in writes)
            else:
                continue
            if not is_own:
                return False
            carried.add(stage)
    return all(
        _in_column(write.at, other, write.stage)
        for writes in written.values()
        for write in writes
        for other in writes
    )


def _in_column(at: tuple[Index, ...], write: Write, stage: Stage) -> bool:
    """Whether only this point of `stage`, taken for the write's own, can write to `at`."""
    if len(stage.axes) != len(write.stage.axes):
        return False
    target = position(write, stage)
    across = [(a, b) for a, b in zip(at, target, strict=True) if b.variables & set(stage.axes)]
    followed = {var for _, index in across for var in index.variables}
    # Along an axis that the write does not follow, several points meet one element.
    is_shared = any(length(axis) > 1 for axis in stage.axes if axis not in followed)
    return not is_shared and all(a is b and len(b.variables) == 1 for a, b in across)
