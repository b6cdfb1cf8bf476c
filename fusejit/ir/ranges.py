"""Numeric bounds on index expressions, and the proofs that follow from them.

By default a `Size` is only known to be at least `LEAST_SIZE`, so a proof holds for other shapes
too and the kernel's source stays the same. With `exact=True` it is its value.
"""

import math
import operator
from collections.abc import Callable, Iterable, Mapping

from fusejit.ir.index import Atom, Binary, Div, Index, Lookup, Max, Min, Mod, Size, Var, Xor

LEAST_SIZE = 8
UNBOUNDED = 1 << 200

# Each minimum or maximum doubles the cases of a proof.
_MOST_CASE_SPLITS = 6

OPERATORS: dict[type[Binary], Callable[[int, int], int]] = {
    Div: operator.floordiv,
    Mod: operator.mod,
    Min: min,
    Max: max,
    Xor: operator.xor,
}


def evaluate(index: Index, point: Mapping[Var, int] | None = None) -> int:
    """The value of `index`, with each variable taken from `point`."""
    total = index.constant
    for monomial, k in index.terms:
        for atom in monomial:
            k *= atom.value if type(atom) is Size else _atom_value(atom, point or {})
        total += k
    return total


def volume(shape: Iterable[Index]) -> int:
    return math.prod(map(evaluate, shape))


def length(var: Var) -> int:
    """How many values a variable takes."""
    return evaluate(var.stop - var.start)


def round_up(count: int, multiple: int) -> int:
    return -(-count // multiple) * multiple


def _atom_value(atom: Atom, point: Mapping[Var, int]) -> int:
    match atom:
        case Var():
            return point[atom]
        case Binary(left, right):
            return OPERATORS[type(atom)](evaluate(left, point), evaluate(right, point))
    raise ValueError(f"{atom} depends on data")


def span(index: Index, exact: bool = False) -> tuple[int, int]:
    """Inclusive bounds by interval arithmetic: quick, but blind to terms that cancel."""
    if not index.terms:
        return index.constant, index.constant
    found: tuple[int, int] | None = index.memo.get(exact)
    if found is None:
        low = high = index.constant
        for monomial, k in index.terms:
            a = b = k
            for atom in monomial:
                c, d = _atom_span(atom, exact)
                corners = (a * c, a * d, b * c, b * d)
                a, b = min(corners), max(corners)
            low, high = low + a, high + b
        found = index.memo[exact] = (low, high)
    return found


def _atom_span(atom: Atom, exact: bool) -> tuple[int, int]:
    match atom:
        case Var():
            low = span(atom.start, exact)[0]
            return low, max(low, span(atom.stop, exact)[1] - 1)
        case Size(_, value):
            return (value, value) if exact else (min(value, LEAST_SIZE), UNBOUNDED)
        case Lookup(_, stop):
            return 0, max(0, span(stop, exact)[1] - 1)
    assert isinstance(atom, Binary)
    (a, b), (c, d) = span(atom.left, exact), span(atom.right, exact)
    match atom:
        case Div():
            corners = [n // max(m, 1) for n in (a, b) for m in (c, d)]
            return min(corners), max(corners)
        case Mod():
            return 0, max(0, min(b, d - 1) if a >= 0 else d - 1)
        case Xor():
            return 0, (1 << max(b, d).bit_length()) - 1
    pick = OPERATORS[type(atom)]
    return pick(a, c), pick(b, d)


def upper(index: Index, exact: bool = False) -> int:
    """An upper bound that sees related terms cancel, as in `i - n` for `i` in `range(n)`."""
    if not index.terms:
        return index.constant
    # Expressions that differ by a constant share one search.
    shape = Index(index.terms, 0)
    key = ("upper", exact)
    found: int | None = shape.memo.get(key)
    if found is None:
        found = shape.memo[key] = min(span(shape, exact)[1], _eliminate(shape, exact))
    return found + index.constant


def lower(index: Index, exact: bool = False) -> int:
    if not index.terms:
        return index.constant
    key = ("lower", exact)
    found: int | None = index.memo.get(key)
    if found is None:
        found = index.memo[key] = -upper(-index, exact)
    return found


def _eliminate(index: Index, exact: bool) -> int:
    """Bound `index` by replacing one atom with expressions that bound it."""
    choices = [atom for atom in index.factors if isinstance(atom, Min | Max)]
    if choices and sum(isinstance(a, Min | Max) for a in index.atoms) <= _MOST_CASE_SPLITS:
        return _split_cases(index, choices, exact)
    # Later variables first: their bounds may mention earlier ones.
    for atom in sorted(index.factors, key=_elimination_order, reverse=True):
        slope, rest = index.separate(atom)
        least, most = span(slope, exact)
        if least < 0 < most:
            continue
        rising = most > 0
        match atom:
            case Var(_, stop, start):
                return upper(rest + slope * (stop - 1 if rising else start), exact)
            case Mod(_, stop) | Lookup(_, stop):
                return upper(rest + slope * (stop - 1) if rising else rest, exact)
            case Div(left, right) if right.is_constant and not (exact and not left.variables):
                # left - d + 1 <= d * (left // d) <= left
                d = right.constant
                return upper(rest * d + slope * (left if rising else left - d + 1), exact) // d
    return span(index, exact)[1]


def _elimination_order(atom: Atom) -> tuple[int, int]:
    if isinstance(atom, Var):
        return (1, atom.serial)
    return (2 if atom.index.variables else 0, 0)


def _split_cases(index: Index, choices: list[Min | Max], exact: bool) -> int:
    # A rising maximum may be either operand, so both cases must be bounded. A rising minimum is
    # below both, so the better case will do; choosing that last lets it depend on the others.
    def either_will_do(atom: Min | Max) -> bool:
        least, most = span(index.separate(atom)[0], exact)
        return least >= 0 if isinstance(atom, Min) else most <= 0

    atom = min(choices, key=either_will_do)
    slope, rest = index.separate(atom)
    cases = [upper(rest + slope * operand, exact) for operand in atom.operands]
    return min(cases) if either_will_do(atom) else max(cases)


def holds(condition: Index, facts: Iterable[Index] = (), exact: bool = False) -> bool:
    """Whether `condition >= 0` is certain wherever every fact is at least zero."""
    least, most = span(condition, exact)
    if least >= 0:
        return True
    if most < 0:
        return False
    return lower(condition, exact) >= 0 or any(
        lower(condition - fact, exact) >= 0
        for fact in facts
        if fact.variables & condition.variables or fact.terms == condition.terms
    )


def fails(condition: Index, facts: Iterable[Index] = (), exact: bool = False) -> bool:
    """Whether `condition >= 0` is certainly false."""
    least, most = span(condition, exact)
    return least < 0 and (most < 0 or holds(-condition - 1, facts, exact))
