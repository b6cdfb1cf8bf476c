"""Division, modulo, minimum, maximum and substitution, each simplified as it is built."""

import math
from collections.abc import Callable, Iterable, Mapping

from fusejit.ir.index import (
    ZERO,
    Atom,
    Binary,
    Div,
    Index,
    IndexLike,
    Max,
    Min,
    Mod,
    Monomial,
    Size,
    Var,
    Xor,
    as_index,
    polynomial,
    product,
)
from fusejit.ir.interning import remembered
from fusejit.ir.ranges import holds, span


@remembered
def floordiv(dividend: IndexLike, divisor: IndexLike) -> Index:
    divisor = as_index(divisor)
    quotient, rest = _take_multiples(as_index(dividend), divisor)
    # k * d <= r < (k + 1) * d  =>  r // d == k
    if (k := _known_quotient(rest, divisor)) is not None:
        return quotient + k
    # 0 <= y < g  =>  (g * x + y) // (g * d) == x // d
    if common := _common_factor(rest, divisor):
        factor, coarse, _ = common
        return quotient + floordiv(coarse, divisor.constant // factor)
    # (x // a) // b == x // (a * b)
    if isinstance(inner := rest.atom, Div):
        return quotient + floordiv(inner.left, inner.right * divisor)
    return quotient + Div(rest, divisor)


@remembered
def modulo(dividend: IndexLike, divisor: IndexLike) -> Index:
    dividend, divisor = as_index(dividend), as_index(divisor)
    if _known_quotient(dividend, divisor) == 0:
        return dividend
    _, rest = _take_multiples(_drop_inner_moduli(dividend, divisor), divisor)
    if (k := _known_quotient(rest, divisor)) is not None:
        return rest - divisor * k
    # 0 <= y < g  =>  (g * x + y) % (g * d) == g * (x % d) + y
    if common := _common_factor(rest, divisor):
        factor, coarse, fine = common
        return modulo(coarse, divisor.constant // factor) * factor + fine
    return Mod(rest, divisor).index


def ceildiv(dividend: IndexLike, divisor: IndexLike) -> Index:
    return floordiv(as_index(dividend) + divisor - 1, divisor)


def minimum(a: IndexLike, b: IndexLike) -> Index:
    a, b = as_index(a), as_index(b)
    if holds(b - a):
        return a
    return b if holds(a - b) else Min(a, b).index


def maximum(a: IndexLike, b: IndexLike) -> Index:
    a, b = as_index(a), as_index(b)
    if holds(a - b):
        return a
    return b if holds(b - a) else Max(a, b).index


def clamp(index: IndexLike, least: IndexLike, most: IndexLike) -> Index:
    return minimum(maximum(index, least), most)


def xor(a: IndexLike, b: IndexLike) -> Index:
    a, b = as_index(a), as_index(b)
    if a.is_constant and b.is_constant:
        return as_index(a.constant ^ b.constant)
    return a + b if ZERO in (a, b) else Xor(a, b).index


def _take_multiples(dividend: Index, divisor: Index) -> tuple[Index, Index]:
    """`(q, r)` with `dividend == q * divisor + r`, where `r` has no plain multiple left."""
    if divisor.is_constant:
        d = divisor.constant
        whole = tuple((monomial, k // d) for monomial, k in dividend.terms if k % d == 0)
        # Rounding toward zero keeps a small negative offset, such as a roll's, small.
        constant = abs(dividend.constant) // d * (1 if dividend.constant > 0 else -1)
        quotient = Index(whole, constant)
    else:
        leading, d = max(divisor.terms, key=lambda term: len(term[0]))
        quotient = polynomial(
            (cofactor, k // d)
            for monomial, k in dividend.terms
            if k % d == 0 and (cofactor := _without(monomial, leading)) is not None
        )
    return quotient, dividend - quotient * divisor


def _without(monomial: Monomial, factors: Monomial) -> Monomial | None:
    rest = list(monomial)
    for atom in factors:
        if atom not in rest:
            return None
        rest.remove(atom)
    return tuple(rest)


def _known_quotient(dividend: Index, divisor: Index) -> int | None:
    # Whole multiples of a symbolic divisor have been taken out, which leaves a period either way.
    ends = (end // max(1, divisor.constant) for end in span(dividend))
    for k in dict.fromkeys((*ends, 0)) if divisor.is_constant else (0, -1, 1):
        rest = dividend - divisor * k
        if holds(rest) and holds(divisor - rest - 1):
            return k
    return None


def _common_factor(dividend: Index, divisor: Index) -> tuple[int, Index, Index] | None:
    """`(g, x, y)` with `dividend == g * x + y` and `0 <= y < g`, for a factor `g` of `divisor`."""
    if not divisor.is_constant:
        return None
    for factor in sorted({math.gcd(k, divisor.constant) for _, k in dividend.terms} - {1})[::-1]:
        coarse, fine = _take_multiples(dividend, as_index(factor))
        least, most = span(fine)
        if (k := least // factor) == most // factor:
            return factor, coarse + k, fine - factor * k
    return None


def _drop_inner_moduli(dividend: Index, divisor: Index) -> Index:
    # d divides k * m  =>  (k * (x % m) + y) % d == (k * x + y) % d
    result = dividend
    for monomial, k in dividend.terms:
        match monomial:
            case (Mod(left, right) as atom,) if _take_multiples(right * k, divisor)[1] is ZERO:
                result += (left - atom) * k
    return result


BUILDERS: dict[type[Binary], Callable[[Index, Index], Index]] = {
    Div: floordiv,
    Mod: modulo,
    Min: minimum,
    Max: maximum,
    Xor: xor,
}


def map_atoms(index: Index, replace: Callable[[Atom], Index | None]) -> Index:
    """Rebuild `index` bottom-up, with each atom for which `replace` gives an index replaced."""
    changed: dict[Atom, Index] = {}
    for atom in index.factors:
        rebuilt = None
        if isinstance(atom, Binary):
            left, right = map_atoms(atom.left, replace), map_atoms(atom.right, replace)
            if left is not atom.left or right is not atom.right:
                rebuilt = BUILDERS[type(atom)](left, right)
        if rebuilt is None:
            rebuilt = replace(atom)
        elif isinstance(fresh := rebuilt.atom, Binary):
            rebuilt = replace(fresh) or rebuilt
        if rebuilt is not None:
            changed[atom] = rebuilt
    if not changed:
        return index
    terms: list[tuple[Monomial, int]] = []
    constant = index.constant
    for monomial, k in index.terms:
        if len(monomial) == 1:
            value = changed.get(monomial[0]) or monomial[0].index
        else:
            value = product(changed.get(atom, atom) for atom in monomial)
        terms += [(inner, j * k) for inner, j in value.terms]
        constant += value.constant * k
    return polynomial(terms, constant)


def substitute(index: Index, values: Mapping[Var, Index]) -> Index:
    """Replace variables in an index. Use `rewrite.substitute` where it may hold a `Lookup`."""
    if index.variables.isdisjoint(values):
        return index
    match index.terms:
        case (((Var() as var,), 1),):
            return values[var] + index.constant
    return map_atoms(index, lambda atom: values.get(atom) if isinstance(atom, Var) else None)


def specialise(index: Index) -> Index:
    """`index` with every `Size` replaced by its value."""
    return map_atoms(index, lambda atom: as_index(atom.value) if isinstance(atom, Size) else None)


def unflatten(flat: Index, shape: Iterable[Index]) -> tuple[Index, ...]:
    """The row-major coordinates of position `flat`, which must lie within `shape`."""
    extents = tuple(shape)
    coordinates = []
    for extent in reversed(extents[1:]):
        coordinates.append(modulo(flat, extent))
        flat = floordiv(flat, extent)
    return (flat, *reversed(coordinates)) if extents else ()
