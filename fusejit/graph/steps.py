"""Ways to go through the steps of a program, and the arrays that those read and write."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from fusejit.ir.program import Array, Block, Loop, Stage, Step, Write
from fusejit.ir.ranges import volume


def leaves(steps: Iterable[Step]) -> Iterator[Stage | Write]:
    """Every stage and write in `steps`, inside blocks and loops too."""
    for step in steps:
        match step:
            case Loop(_, body):
                yield from leaves(body)
            case Block(writes):
                yield from step.stages
                yield from writes
            case _:
                yield step


def blocks_in(steps: Sequence[Step]) -> Iterator[Block]:
    for step in steps:
        if isinstance(step, Loop):
            yield from blocks_in(step.body)
        elif isinstance(step, Block):
            yield step


def innermost_loops(steps: Sequence[Step]) -> Iterator[Loop]:
    for step in steps:
        if isinstance(step, Loop):
            yield from list(innermost_loops(step.body)) or [step]


def arrays_in(steps: Iterable[Step]) -> list[Array]:
    found: dict[Array, None] = {}
    for leaf in leaves(steps):
        found.update(dict.fromkeys([leaf.array] if isinstance(leaf, Write) else arrays_read(leaf)))
    return list(found)


def arrays_read(stage: Stage) -> list[Array]:
    return [source for source in stage.sources if isinstance(source, Array)]


def unshared(arrays: Sequence[Array]) -> frozenset[Array]:
    """Those of `arrays` that overlap none of the others."""
    users = Counter(array.memory for array in arrays)
    return frozenset(array for array in arrays if users[array.memory] == 1)


def wholly_written(writes: Iterable[Write]) -> set[Array]:
    """The arrays that `writes`, which must not overlap, cover between them."""
    dirty: Counter[Array] = Counter()
    for write in writes:
        dirty[write.array] += volume(write.stage.shape)
    return {array for array, count in dirty.items() if count == volume(array.shape)}
