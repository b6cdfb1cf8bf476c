"""What is known of integers: their bounds, their differences, and their values if they must be."""

from __future__ import annotations

import operator
from collections import Counter

import numpy as np

from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.values import (
    GREATEST_INT,
    LEAST_INT,
    Computed,
    Drift,
    Invariant,
    NeedsConstant,
    Value,
    dtype_of,
    is_constant,
    parts_of,
    type_of,
    with_parts,
)

Bounds = tuple[int, int]

# Products of two such numbers need no check for overflow.
_SMALL = (1 << 31) - 1
_LONGEST_GUESS = 200
_TYPICAL_COUNT = "16"


def bounds(c: Capture, number: Value) -> Bounds:
    kind = type_of(number)
    if not isinstance(number, Computed | Invariant) and is_constant(number):
        return int(number), int(number)
    if kind in (bool, np.bool_):
        return 0, 1
    if isinstance(number, Computed) and number.bounds:
        return number.bounds
    if isinstance(number, Invariant) and kind is int and abs(number.value) <= _SMALL:
        is_natural = number.value >= 0 and number.drift is Drift.STABLE
        least = 0 if is_natural else -_SMALL
        c.guards.assume(f"{least} <= {{}} <= {_SMALL}", number)
        return least, _SMALL
    limits = np.iinfo(dtype_of(kind))
    return limits.min, limits.max


def fits(found: Bounds) -> bool:
    return found[0] >= LEAST_INT and found[1] <= GREATEST_INT


def result_bounds(function: object, a: Bounds, b: Bounds) -> Bounds | None:
    """For an operator on Python integers. They may go past 64 bits."""
    if function in (operator.add, operator.sub, operator.mul, min, max):
        corners = [function(x, y) for x in a for y in b]
        return min(corners), max(corners)
    largest = max(-a[0], a[1])
    if function is operator.floordiv:
        return (0, a[1]) if a[0] >= 0 and b[0] >= 0 else (-largest, largest)
    if function is operator.mod:
        return min(b[0] + 1, 0), max(b[1] - 1, 0)
    if function is operator.rshift:
        return min(a[0], 0) >> max(b[0], 0), max(a[1], 0) >> max(b[0], 0)
    if function is operator.lshift and b[1] < 64:
        return min(a[0], 0) << max(b[1], 0), max(a[1], 0) << max(b[1], 0)
    if function is operator.and_ and max(a[0], b[0]) >= 0:
        return 0, min(most for least, most in (a, b) if least >= 0)
    if function in (operator.or_, operator.xor) and min(a[0], b[0]) >= 0:
        return 0, (1 << max(a[1], b[1]).bit_length()) - 1
    return None


def guess(number: Value) -> str:
    """Source for a typical value, from which the cost of a loop is estimated."""
    if isinstance(number, Invariant):
        return f"int({number.name})"
    found = number.guess if isinstance(number, Computed) else f"({int(number)})"
    return found if found and len(found) <= _LONGEST_GUESS else _TYPICAL_COUNT


def linear_terms(number: Value) -> Counter[Value]:
    """An integer as multiples of other values. The key 1 has the constant."""
    if type(number) is int:
        return Counter({1: number})
    if not (isinstance(number, Computed) and number.type is int and number.origin):
        return Counter({number: 1})
    function, operands = number.origin
    if function in (operator.add, operator.sub) and all(type_of(v) is int for v in operands):
        terms = linear_terms(operands[0])
        (terms.update if function is operator.add else terms.subtract)(linear_terms(operands[1]))
        return terms
    for factor, other in (operands, operands[::-1]) if function is operator.mul else ():
        if type(factor) is int and type_of(other) is int:
            return Counter({term: factor * k for term, k in linear_terms(other).items()})
    return Counter({number: 1})


def constant_difference(c: Capture, a: Value, b: Value) -> int | None:
    """`a - b`, if all that changes within the region cancels out."""
    terms = linear_terms(a)
    terms.subtract(linear_terms(b))
    left = {term: k for term, k in terms.items() if k}
    if not all(map(is_fixable, left)):
        return None
    return int(sum(fixed(c, term) * k for term, k in left.items()))


def is_fixable(number: Value, drift: Drift = Drift.CHANGED) -> bool:
    """Whether it is a constant, or an invariant that has drifted no more than this."""
    if isinstance(number, Invariant):
        return number.drift <= drift
    return is_constant(number)


def hint(number: Value) -> Value:
    """The value of a constant or an invariant at this entry, for choices that affect only speed."""
    return number.value if isinstance(number, Invariant) else number


def fixed(c: Capture, value: Value) -> Value:
    """The constant that a value is, under guards."""
    if isinstance(value, Invariant):
        return c.guards.fix(value)
    if isinstance(value, Computed) and value.origin:
        function, operands = value.origin
        return function(*(fixed(c, operand) for operand in operands))
    if type(value) in (tuple, slice):
        return with_parts(value, (fixed(c, part) for part in parts_of(value)))
    if not is_constant(value):
        raise NeedsConstant("it needs a constant where it has a value that changes in the loop")
    return value
