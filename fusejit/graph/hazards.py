"""Whether a load may read an element that a write stores."""

from collections.abc import Sequence

from fusejit.graph.regions import Region
from fusejit.ir.index import Conditions, Index
from fusejit.ir.program import Array, Block, Load, Stage, Write, loads
from fusejit.ir.simplify import substitute


def reads_own_neighbours(writes: Sequence[Write]) -> set[Array]:
    """The arrays that fusing `writes` would read elsewhere than at the element being written."""
    written = {write.stage for write in writes}
    by_array: dict[Array, list[Write]] = {}
    for write in writes:
        by_array.setdefault(write.array, []).append(write)
    shifted: set[Stage] = set()
    found: set[Array] = set()
    for stage in reversed(Block(tuple(writes)).stages):
        for node in loads(stage.body):
            is_aligned = stage in written or stage not in shifted
            if isinstance(node.source, Stage):
                if not (is_aligned and node.at == stage.point):
                    shifted.add(node.source)
            elif not all(
                (is_aligned and node.at == position(write, stage)) or misses(write, node)
                for write in by_array.get(node.source, ())
            ):
                found.add(node.source)
    return found


def position(write: Write, stage: Stage) -> tuple[Index, ...]:
    """The element that `write` stores when the axes of `stage` stand for those of its own stage."""
    renaming = dict(zip(write.stage.axes, stage.point, strict=False))
    return tuple(substitute(index, renaming) for index in write.at)


def misses(write: Write, node: Load, facts: Conditions = ()) -> bool:
    region = Region.of(write)
    return region is not None and region.never_contains(node.at, facts)
