"""How much of a running loop is still to come, judged from its variables and never from a clock."""

from __future__ import annotations

import ast
import math
import operator
from collections.abc import Callable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np

from fusejit.baseline.effort import attributes_of
from fusejit.frontend.python.script import Statement

# Where there is no telling, a loop is taken to go on for so many times as long as it has.
_TIMES_AS_LONG = 4
# A `for` loop with so many trips and a `break` is likely to take it. A shorter one is watched for a
# few trips, if its test can be read.
_LEAST_CAP, _LEAST_WATCHED, _TRIPS_TO_TELL = 500, 16, 2

_ARITHMETIC = {ast.Add: operator.add, ast.Sub: operator.sub, ast.Mult: operator.mul}
_ORDERINGS = (ast.Lt, ast.LtE, ast.Gt, ast.GtE)
_NUMBERS = (int, float, np.float64, np.float32, np.int64)
_MOST_TRIPS = 1e12

Lookup = Callable[[str], Any]


class Horizon:
    """Follows the two sides of each comparison that can end a loop.

    In `while t < end`, the gap closes by about as much on each trip. In `while error > tolerance`,
    it closes by about the same factor, or more slowly.
    """

    def __init__(self, loop: Statement, lookup: Lookup) -> None:
        self._comparisons, self._lookup = _ending(loop), lookup
        self._done, self._sides = 0, [(math.nan, math.nan)] * len(self._comparisons)

    @staticmethod
    def of(loop: Statement, trips: int | None, lookup: Lookup) -> Horizon | None:
        """None if a `for` loop's own count of `trips` is all that is to be known."""
        if trips is None:
            return Horizon(loop, lookup)
        least = _LEAST_WATCHED if _is_readable(loop) else _LEAST_CAP
        return Horizon(loop, lookup) if trips >= least and _is_capped(loop) else None

    def trips_left(self, done: int, most: int | None) -> int:
        """A `for` loop has at `most` so many."""
        found = self._extrapolated(done)
        if found is None and most is not None and done >= _TRIPS_TO_TELL and most < _LEAST_CAP:
            return most
        found = found or _TIMES_AS_LONG * (done + 1)
        return found if most is None else min(most, found)

    def _extrapolated(self, done: int) -> int | None:
        sides = [(_value(a, self._lookup), _value(b, self._lookup)) for a, b in self._comparisons]
        found = [
            (done - self._done) * _strides_left(before, now)
            for before, now in zip(self._sides, sides, strict=True)
        ]
        self._done, self._sides = done, sides
        if not found or any(map(math.isnan, found)):
            return None
        return int(min(*found, _MOST_TRIPS)) + 1


def _strides_left(before: tuple[float, float], now: tuple[float, float]) -> float:
    """The loop goes on while the first side is below the second."""
    (low, high), gap = now, now[1] - now[0]
    closed = before[1] - before[0] - gap
    if not (closed > 0 and gap >= 0):
        return math.nan
    # A length or a count falls by equal steps.
    if (
        0 < low == before[0]
        and not closed.is_integer()
        and (rate := math.log(before[1] / high)) > 0
    ):
        return math.log(high / low) / rate
    return gap / closed


@lru_cache(maxsize=1024)
def _ending(loop: Statement) -> list[tuple[ast.expr, ast.expr]]:
    is_while = isinstance(loop.node, ast.While)
    found = list(_ordered(loop.node.test, goes_on=True)) if is_while else []
    for statement in loop.body:
        match statement.node:
            case ast.If(test, [*_, ast.Break() | ast.Return()]):
                found += _ordered(test, goes_on=False)
    return found


@lru_cache(maxsize=1024)
def _is_readable(loop: Statement) -> bool:
    return not any(isinstance(side, ast.Call) for sides in _ending(loop) for side in sides)


def _is_capped(loop: Statement) -> bool:
    """`if abs(u).max() > limit: break` is only a precaution."""
    return any(not isinstance(lesser, ast.Call) for lesser, _ in _ending(loop))


def _ordered(test: ast.expr, goes_on: bool) -> Iterator[tuple[ast.expr, ast.expr]]:
    match test:
        case ast.BoolOp(op, parts) if isinstance(op, ast.And) == goes_on:
            yield from (pair for part in parts for pair in _ordered(part, goes_on))
        case ast.Compare(left, [op], [right]) if isinstance(op, _ORDERINGS):
            yield (left, right) if isinstance(op, ast.Lt | ast.LtE) == goes_on else (right, left)


def _value(node: ast.expr, lookup: Lookup) -> float:
    if isinstance(node, ast.BinOp) and type(node.op) in _ARITHMETIC:
        left, right = _value(node.left, lookup), _value(node.right, lookup)
        return float(_ARITHMETIC[type(node.op)](left, right))
    found = _stored(node, lookup)
    is_plain = type(found) in _NUMBERS and (type(found) is not int or found.bit_length() < 64)
    return float(found) if is_plain else math.nan


def _stored(node: ast.expr, lookup: Lookup) -> Any:
    """What can be read without running any of the user's code."""
    match node:
        case ast.Constant(value):
            return value
        case ast.Name(name):
            return lookup(name)
        case ast.Attribute(owner, name):
            return attributes_of(_stored(owner, lookup)).get(name)
        case ast.Call(ast.Name("len"), [sized]):
            found = _stored(sized, lookup)
            is_array = type(found) is np.ndarray and found.ndim
            return len(found) if is_array or type(found) in (list, tuple, dict, set) else None
        case ast.Subscript(owner, ast.Constant(str(key))):
            return found.get(key) if type(found := _stored(owner, lookup)) is dict else None
    return None
