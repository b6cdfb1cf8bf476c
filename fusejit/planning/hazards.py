"""Whether a write may go straight to its array while the old contents are still being read."""

from collections.abc import Iterator, Sequence
from itertools import takewhile

from fusejit.ir.expr import Expr, Load, Select
from fusejit.ir.index import Conditions, Index
from fusejit.ir.program import Array, Block, Stage, Write
from fusejit.ir.rewrite import loads, walk
from fusejit.ir.simplify import substitute
from fusejit.planning.regions import Region
from fusejit.planning.versions import indices
from fusejit.schedule.nest import Nest

# Lowering nests branches at least this deep before it computes both sides.
_DEEPEST_BRANCH = 4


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


def _guarded_loads(body: Sequence[Expr]) -> Iterator[tuple[Load, Conditions]]:
    """Each load, with conditions that hold wherever it runs.

    A value that several branches use is computed before them, so only their common tests count.
    """
    paths: dict[Expr, tuple[tuple[Select, bool], ...]] = dict.fromkeys(body, ())
    for node in reversed(list(walk(body))):
        path = paths[node]
        for side, child in enumerate(node.children):
            own = path
            if isinstance(node, Select) and side < 2 and len(path) < _DEEPEST_BRANCH:
                own = (*path, (node, side == 0))
            pairs = zip(paths.get(child, own), own, strict=False)
            paths[child] = tuple(a for a, _ in takewhile(lambda pair: pair[0] == pair[1], pairs))
        if isinstance(node, Load):
            yield node, tuple(fact for branch in path for fact in _facts(*branch))


def _facts(choice: Select, is_taken: bool) -> Conditions:
    if is_taken:
        return choice.conditions
    return (-choice.conditions[0] - 1,) if len(choice.conditions) == 1 else ()
