"""Copies that only start a loop off, as in `u = initial.copy()`.

If the loop's first kernel moves the array to its spare anyway, it can read the original instead.
"""

from collections.abc import Iterator, Sequence

from fusejit.graph.steps import wholly_written
from fusejit.ir.index import Var
from fusejit.ir.program import Array, Block, Load, Loop, Step, Write

# For the loop with each counter, the array that each of its arrays starts as a copy of.
InitialCopies = dict[Var, dict[Array, Array]]


def without_initial_copies(steps: Sequence[Step], copies: InitialCopies) -> tuple[Step, ...]:
    """`steps`, with the copies just before each loop moved to `copies`."""
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Loop):
            step = Loop(step.counter, without_initial_copies(step.body, copies))
            match result[-1:], step.body[0]:
                case [Block() as before], Block() as first:
                    found = copies[step.counter] = dict(_copies(before, first))
                    rest = tuple(write for write in before.writes if write.array not in found)
                    result[-1:] = [Block(rest)] if rest else []
        result.append(step)
    return tuple(result)


def _copies(before: Block, first: Block) -> Iterator[tuple[Array, Array]]:
    changed = {write.array.memory for write in (*before.writes, *first.writes)}
    replaced = wholly_written(first.writes)
    for write in before.writes:
        source = _source(write)
        if source and source.memory not in changed and write.array in replaced:
            yield write.array, source


def _source(write: Write) -> Array | None:
    """The array, laid out alike, that `write` copies whole."""
    array, stage = write.array, write.stage
    match stage.body:
        case (Load(Array() as source, at),) if at == write.at and wholly_written([write]):
            layouts = {(a.dtype, a.shape, a.strides, a.phase) for a in (array, source)}
            return source if len(layouts) == 1 and not stage.reducer else None
    return None
