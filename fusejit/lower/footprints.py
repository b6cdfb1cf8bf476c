"""How far around one element of the root each stage is read: the halo that users are shown."""

from collections.abc import Mapping

from fusejit.ir.index import ZERO, Index, Var, as_index
from fusejit.ir.intervals import Interval, interval, whole_range
from fusejit.ir.program import Stage, loads
from fusejit.ir.ranges import evaluate
from fusejit.lower.boxes import unwrap
from fusejit.lower.centre import straighten
from fusejit.schedule.nest import Member, Nest

Halo = tuple[tuple[int, int], ...]


def measure_halos(nest: Nest, around: Member | None = None) -> dict[Stage, Halo]:
    """For each member and axis, the widths before and after an element of `around` or the root."""
    reach: dict[Stage, list[list[int]]] = {
        m.stage: [[] for _ in m.stage.axes] for m in nest.members
    }
    readers = [nest.root, *reversed(nest.members)] if reach else []
    for reader in readers[readers.index(around) if around else 0 :]:
        stage = reader.definition
        offsets = reach.get(reader.stage) or [[] for _ in stage.axes]
        own = {
            var: (as_index(min(seen, default=0)), as_index(max(seen, default=0)))
            for var, seen in zip(stage.axes, offsets, strict=True)
        }
        for node in loads(stage.body):
            if isinstance(node.source, Stage) and node.source in reach:
                for seen, at, stop in zip(
                    reach[node.source], node.at, node.source.shape, strict=True
                ):
                    seen += _offsets(unwrap(at, stop), own)
    return {stage: tuple(map(_widths, axes)) for stage, axes in reach.items()}


def _offsets(index: Index, own: Mapping[Var, Interval]) -> tuple[int, ...]:
    if index.lookups:
        return ()
    # Other variables are a window around a coordinate, or else coordinates themselves.
    windowed = not index.variables.isdisjoint(own)

    def running(var: Var) -> Interval:
        return own.get(var) or (whole_range(var) if windowed else (ZERO, ZERO))

    return tuple(map(evaluate, interval(straighten(index, lambda condition: True), running)))


def _widths(offsets: list[int]) -> tuple[int, int]:
    low, high = min(offsets, default=0), max(offsets, default=0)
    before = min(max(-low, 0), high - low)
    return before, high - low - before
