"""Whether a write may go straight to its array while the old contents are still being read."""

from collections.abc import Iterable, Iterator, Sequence

from fusejit.ir.expr import Expr, Load, Select
from fusejit.ir.index import Conditions, Index
from fusejit.ir.program import Array, Block, Stage, Write
from fusejit.ir.rewrite import loads, post_order
from fusejit.ir.simplify import substitute
from fusejit.planning.regions import Region
from fusejit.planning.versions import indices
from fusejit.schedule.nest import Nest

# Each further condition can double the cases to look at.
_MOST_FACTS = 4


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
                if not (is_aligned and node.at == indices(stage.axes)):
                    shifted.add(node.source)
            elif not all(
                (is_aligned and node.at == position(write, stage)) or _misses(write, node, ())
                for write in by_array.get(node.source, ())
            ):
                found.add(node.source)
    return found


class Reads:
    """The loads from arrays that one kernel makes."""

    def __init__(self, nest: Nest) -> None:
        self._root = nest.root.definition
        self._loads: dict[int, list[tuple[Load, Conditions, bool]]] = {}
        for member in (nest.root, *nest.members):
            for node, facts in _guarded_loads(member.definition.body):
                if isinstance(node.source, Array):
                    entry = (node, facts, member is nest.root)
                    self._loads.setdefault(node.source.memory, []).append(entry)

    def allow(self, write: Write, is_own: bool) -> bool:
        """Whether `write` can land before this kernel runs or, if it `is_own`, while it does."""
        # A reduction may hold its running total in the array itself.
        own_element = position(write, self._root) if is_own and not self._root.reducer else None
        return all(
            node.source is write.array
            and ((in_root and node.at == own_element) or _misses(write, node, facts))
            for node, facts, in_root in self._loads.get(write.array.memory, ())
        )


def position(write: Write, stage: Stage) -> tuple[Index, ...]:
    """Where `write` lands when the axes of `stage` stand for those of its own stage."""
    renaming = dict(zip(write.stage.axes, indices(stage.axes), strict=False))
    return tuple(substitute(index, renaming) for index in write.at)


def _misses(write: Write, node: Load, facts: Conditions) -> bool:
    region = Region.of(write)
    return region is not None and region.holds_none(node.at, facts)


def _guarded_loads(body: Iterable[Expr]) -> Iterator[tuple[Load, Conditions]]:
    """Each load, with conditions that hold wherever the selects above it choose it."""

    def children(item: tuple[Expr, Conditions]) -> list[tuple[Expr, Conditions]]:
        node, facts = item
        if not isinstance(node, Select) or len(facts) >= _MOST_FACTS:
            return [(child, facts) for child in node.children]
        negated = (-node.conditions[0] - 1,) if len(node.conditions) == 1 else ()
        looked_up = [(child, facts) for child in node.children[2:]]
        return [(node.then, facts + node.conditions), (node.otherwise, facts + negated), *looked_up]

    roots: list[tuple[Expr, Conditions]] = [(value, ()) for value in body]
    for node, facts in post_order(roots, children):
        if isinstance(node, Load):
            yield node, facts
