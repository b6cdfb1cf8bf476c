"""Finds the axes along which a window may run off one end of an array and in at the other.

A roll then reads at a plain offset in every chunk, so those at the edges need no kernels of their
own. That suits any array, and a stage that does the same wherever it is along the axis.
"""

from collections.abc import Iterator, Sequence

from fusejit.ir.expr import Position, Select
from fusejit.ir.index import Index, Mod, Var
from fusejit.ir.program import Array, Stage, loads
from fusejit.ir.rewrite import walk

Axis = tuple[Array | Stage, int]


def wrapping_axes(stages: Sequence[Stage]) -> set[Axis]:
    """Those that are rolled, and those that they are computed from. Producers come first."""
    periodic: set[Axis] = set()

    def is_periodic(axis: Axis) -> bool:
        return isinstance(axis[0], Array) or axis in periodic

    for stage in stages:
        for number, var in enumerate(stage.axes):
            if not _asks_position(stage, var) and all(
                is_periodic(axis) and _follows(index, extent, var)
                for axis, index, extent in _subscripts(stage)
                if var in index.variables
            ):
                periodic.add((stage, number))
    wrapping: set[Axis] = set()
    for stage in reversed(stages):
        running = {var for number, var in enumerate(stage.axes) if (stage, number) in wrapping}
        for axis, index, extent in _subscripts(stage):
            if index.variables & running or (is_periodic(axis) and rolled(index, extent)):
                wrapping.add(axis)
    return wrapping


def rolled(index: Index, extent: Index) -> tuple[Var, int] | None:
    """The variable and the least shift, if the index is `(variable + shift) % extent`."""
    if not (isinstance(atom := index.atom, Mod) and atom.right is extent):
        return None
    shift, period = atom.left.constant, extent.constant
    var = (atom.left - shift).atom
    return (var, (shift + period // 2) % period - period // 2) if isinstance(var, Var) else None


def _follows(index: Index, extent: Index, var: Var) -> bool:
    return extent is var.stop and (index is var.index or rolled(index, extent) is not None)


def _asks_position(stage: Stage, var: Var) -> bool:
    return any(
        var in index.variables
        for node in walk(stage.body)
        if isinstance(node, Select | Position)
        for index in (node.conditions if isinstance(node, Select) else [node.index])
    )


def _subscripts(stage: Stage) -> Iterator[tuple[Axis, Index, Index]]:
    for node in loads(stage.body):
        for number, (index, extent) in enumerate(zip(node.at, node.source.shape, strict=True)):
            yield (node.source, number), index, extent
