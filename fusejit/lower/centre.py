"""Which way clamps and wraps go in the middle of the domain, away from its edges."""

from collections.abc import Callable

from fusejit.ir.index import Atom, Index, Max, Min, Mod, Var, within
from fusejit.ir.ranges import evaluate, span
from fusejit.ir.simplify import map_atoms

# A smaller constant modulus is a buffer's slot or a stride, and has no one usual quotient.
_LEAST_PERIOD = 32


def at_centre(index: Index) -> int:
    return evaluate(index, {var: _middle(var) for var in index.variables})


def _middle(var: Var) -> int:
    return sum(span(var.index, exact=True)) // 2


def straighten(index: Index, assume: Callable[[Index], bool]) -> Index:
    """Replace each clamp and wrap by its value at the centre, if `assume` grants the conditions."""

    def replace(atom: Atom) -> Index | None:
        if not isinstance(atom, Min | Max | Mod) or atom.index.lookups:
            return None
        left, right = atom.left, atom.right
        if isinstance(atom, Mod):
            least, most = span(left, exact=True)
            period = at_centre(right)
            if (right.is_constant and period < _LEAST_PERIOD) or most - least > 2 * period + 16:
                return None
            plain = left - right * (at_centre(left) // period)
            return plain if all(map(assume, within(plain, 0, right))) else None
        lesser, greater = (left, right) if at_centre(right - left) >= 0 else (right, left)
        if not assume(greater - lesser):
            return None
        return lesser if isinstance(atom, Min) else greater

    return map_atoms(index, replace)
