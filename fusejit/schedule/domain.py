"""From a split and merge history to loop extents, and back from loops to coordinates."""

from collections.abc import Callable, Mapping

from fusejit.ir.index import Index, as_index
from fusejit.ir.simplify import ceildiv, floordiv, modulo
from fusejit.schedule.nest import Axis, Loops, Merge, Split

# Called with an axis, its value and whether that can pass its extent. Returns the value to use.
Define = Callable[[Axis, Index, bool], Index]


def axis_extents(loops: Loops, own: Mapping[Axis, Index]) -> dict[Axis, Index]:
    """The extent of every axis that derives from those in `own`."""
    extents = dict(own)
    for step in loops.history:
        match step:
            case Split(whole, outer, inner, count, by_parts) if whole in extents:
                given, derived = as_index(count), ceildiv(extents[whole], count)
                extents[outer], extents[inner] = (given, derived) if by_parts else (derived, given)
            case Merge(outer, inner, whole) if outer in extents:
                extents[whole] = extents[outer] * extents[inner]
    return extents


def axis_values(
    loops: Loops, extents: Mapping[Axis, Index], leaves: Mapping[Axis, Index], define: Define
) -> dict[Axis, Index]:
    """The value of every axis from which those in `leaves` derive."""
    values = dict(leaves)
    for step in reversed(loops.history):
        match step:
            case Split(whole, outer, inner) if outer in values:
                values[whole] = define(whole, values[outer] * extents[inner] + values[inner], True)
            case Merge(outer, inner, whole) if whole in values:
                values[outer] = define(outer, floordiv(values[whole], extents[inner]), False)
                values[inner] = define(inner, modulo(values[whole], extents[inner]), False)
    return values
