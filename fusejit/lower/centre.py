"""Which way clamps and wraps go in the middle of the domain, away from its edges."""

import math
from collections.abc import Callable

from fusejit.ir.index import Atom, Binary, Div, Index, Lookup, Max, Min, Mod, Size, Var, within
from fusejit.ir.ranges import OPERATORS, evaluate, span
from fusejit.ir.simplify import map_atoms

# A smaller constant modulus is a buffer's slot or a stride, and has no one usual quotient.
_LEAST_PERIOD = 32


# The domain is thought of as so many times larger.
_SCALE = 1 << 12


def at_centre(index: Index) -> int:
    """In a far larger domain, since the middle of a small one's only tile may be past its end."""
    total = index.constant
    for monomial, k in index.terms:
        total += k * math.prod(map(_atom_at_centre, monomial))
    return total


def _atom_at_centre(atom: Atom) -> int:
    match atom:
        case Size(_, value):
            return value * _SCALE
        case Var(_, stop, start):
            return (at_centre(start) + at_centre(stop) - 1) // 2
        case Lookup(_, stop):
            return at_centre(stop) // 2
    assert isinstance(atom, Binary)
    left, right = map(at_centre, atom.operands)
    return OPERATORS[type(atom)](left, max(right, 1) if isinstance(atom, Div | Mod) else right)


def _at_true_centre(index: Index) -> int:
    middles = {var: sum(span(var.index, exact=True)) // 2 for var in index.variables}
    return evaluate(index, middles)


def straighten(index: Index, assume: Callable[[Index], bool]) -> Index:
    """Replace each clamp and wrap by its value at the centre, if `assume` grants the conditions."""

    def replace(atom: Atom) -> Index | None:
        if not isinstance(atom, Min | Max | Mod) or atom.index.lookups:
            return None
        left, right = atom.left, atom.right
        if isinstance(atom, Mod):
            least, most = span(left, exact=True)
            period = _at_true_centre(right)
            if (right.is_constant and period < _LEAST_PERIOD) or most - least > 2 * period + 16:
                return None
            plain = left - right * (_at_true_centre(left) // period)
            return plain if all(map(assume, within(plain, 0, right))) else None
        lesser, greater = (left, right) if at_centre(right - left) >= 0 else (right, left)
        if not assume(greater - lesser):
            return None
        return lesser if isinstance(atom, Min) else greater

    return map_atoms(index, replace)
