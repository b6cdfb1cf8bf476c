"""Symbolic bounds: the least and greatest value of an index as some variables run."""

from collections.abc import Callable

from fusejit.ir.index import ZERO, Atom, Binary, Div, Index, Lookup, Max, Min, Mod, Var, as_index
from fusejit.ir.ranges import span
from fusejit.ir.simplify import BUILDERS, floordiv

Interval = tuple[Index, Index]

# Gives the inclusive interval over which a variable runs, or None for one that stays fixed.
Running = Callable[[Var], Interval | None]


def whole_range(var: Var) -> Interval:
    return var.start, var.stop - 1


def interval(index: Index, running: Running) -> Interval:
    """Inclusive bounds on `index` in terms of the fixed variables. Data may take any value."""
    return _bound(index, running, 0), _bound(index, running, 1)


def _bound(index: Index, running: Running, side: int) -> Index:
    for atom in reversed(index.factors):
        ends = _atom_interval(atom, running)
        if ends is None:
            continue
        slope, rest = index.separate(atom)
        least, most = span(slope, exact=True)
        if least < 0 < most or not (slope.is_constant or _is_fixed(slope, running)):
            return as_index(span(index, exact=True)[side])
        return _bound(rest, running, side) + slope * ends[side if least >= 0 else 1 - side]
    return index


def _is_fixed(index: Index, running: Running) -> bool:
    return not index.lookups and all(running(var) is None for var in index.variables)


def _atom_interval(atom: Atom, running: Running) -> Interval | None:
    if isinstance(atom, Var):
        return running(atom)
    if _is_fixed(atom.index, running):
        return None
    match atom:
        case Lookup(_, stop):
            return ZERO, stop - 1
        case Mod(_, divisor) if _is_fixed(divisor, running):
            return ZERO, divisor - 1
        case Div(left, divisor) if _is_fixed(divisor, running):
            low, high = interval(left, running)
            return floordiv(low, divisor), floordiv(high, divisor)
        case Min(left, right) | Max(left, right):
            assert isinstance(atom, Binary)
            build = BUILDERS[type(atom)]
            (a, b), (c, d) = interval(left, running), interval(right, running)
            return build(a, c), build(b, d)
    least, most = span(atom.index, exact=True)
    return as_index(least), as_index(most)
