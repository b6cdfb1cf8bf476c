"""Buffers indexed by their readers' own loops.

A box is wasteful where the elements read are scattered: every 256th of a row, or a run of a
merged axis. If all accesses are one expression of the loops inside the site, the stage repeats
those loops and keeps one element for each iteration: it *mirrors* them.
"""

from collections.abc import Mapping, Sequence

from fusejit.immutable import immutable
from fusejit.ir.index import ZERO, Index, Var, indices
from fusejit.ir.ranges import evaluate, volume
from fusejit.ir.simplify import substitute
from fusejit.lower.boxes import Access, View
from fusejit.lower.definitions import Definitions
from fusejit.lower.frames import Extent, Level
from fusejit.schedule.nest import Axis, Loops


@immutable
class Mirror:
    """`at` gives the stage's coordinates in terms of `variables`, which `loops` repeat."""

    loops: Loops
    variables: tuple[Var, ...]
    at: tuple[Index, ...]
    positions: Mapping[tuple[Index, ...], tuple[Index, ...]]


def find_mirror(
    accesses: Sequence[Access],
    box: Sequence[Extent],
    view: View,
    definitions: Definitions,
    levels: Mapping[Var, Level],
    threads: Mapping[Var, str],
) -> Mirror | None:
    """A mirror of the readers' loops, if there is one and it is better than `box`."""
    template: tuple[Index, ...] = ()
    variables: list[Var] = []
    positions: dict[tuple[Index, ...], tuple[Index, ...]] = {}
    for access in accesses:
        if any(index.lookups for index in access.at):
            return None
        at = tuple(definitions.expand(i, lambda var: not view.fixed(var)) for i in access.at)
        used = {var for index in at for var in index.variables if not view.fixed(var)}
        running = sorted(used, key=lambda var: (var in threads, var.serial))
        if not positions:
            template, variables = at, running
            # On a tie, only a mirror passes on the readers' unrolling, which registers need.
            unrolled = any(levels[var].mode != "serial" for var in running if var in levels)
            if volume(v.stop for v in running) >= volume(e.size for e in box) + unrolled:
                return None
        if len(running) != len(variables) or any(var.start is not ZERO for var in running):
            return None
        pairs = list(zip(running, variables, strict=True))
        if any(evaluate(mine.stop) > evaluate(theirs.stop) for mine, theirs in pairs):
            return None
        renamed = {mine: theirs.index for mine, theirs in pairs}
        if tuple(substitute(index, renamed) for index in at) != template:
            return None
        positions[access.at] = indices(running)
    axes = {var: Axis(var.name.rpartition("_")[2].removeprefix("d")) for var in variables}
    modes = {axes[var]: levels[var].mode for var in variables if var in levels}
    loops = Loops(
        tuple(axes.values()),
        (),
        tuple(axes[var] for var in sorted(variables, key=lambda var: var not in threads)),
        bindings={axes[var]: threads[var] for var in variables if var in threads},
        unrolled=frozenset(axis for axis, mode in modes.items() if mode == "unroll"),
        vectorized=frozenset(axis for axis, mode in modes.items() if mode == "vector"),
    )
    return Mirror(loops, tuple(variables), template, positions)
