"""Loop bounds in place of tests, so that a CPU's inner loops are plain enough to vectorise."""

import dataclasses
from collections.abc import Iterable
from functools import reduce

from fusejit.ir.expr import Select
from fusejit.ir.index import Index, Max, Min, Mod, Var, as_index, within
from fusejit.ir.ranges import lower, upper
from fusejit.ir.simplify import ceildiv, floordiv, maximum, minimum
from fusejit.lower.definitions import Definitions, transform_in_scope
from fusejit.lower.interior import find_interior
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    Read,
    Statement,
    expressions,
    free_variable,
    guarded,
    loop_over,
    statements,
    transform,
)
from fusejit.lower.periods import by_periods
from fusejit.lower.predicates import simplify_predicates, tightest
from fusejit.lower.seams import THIN_BORDER, between_seams

# The name of the loop over the two borders of another, where those are thin.
SIDE = "side"

_MOST_REGISTERS = 64


def peel_borders(body: Body) -> Body:
    def change(loop: Statement, definitions: Definitions) -> Body:
        if not isinstance(loop, For) or loop.mode == "unroll":
            return (loop,)
        loop = _tighten(loop)
        inner = (s for s in statements(loop.body) if isinstance(s, For))
        if loop.ordered or any(other.mode != "unroll" for other in inner):
            return (loop,)
        if rows := by_periods(loop):
            (row,) = rows.body
            assert isinstance(row, For)
            return (dataclasses.replace(rows, body=_peel_pieces(row, definitions)),)
        return _peel_pieces(loop, definitions)

    return transform_in_scope(body, change)


def _constant_slope(condition: Index, var: Var) -> int | None:
    slope = condition.slope(var)
    return slope.constant if slope is not None and slope.is_constant else None


def _solve(conditions: Iterable[Index], var: Var) -> tuple[list[Index], list[Index]]:
    """The starts and stops of `var` that these linear conditions amount to."""
    starts, stops = [], []
    for condition in conditions:
        slope, rest = condition.separate(var)
        # k * v + r >= 0  is  v >= ceil(-r / k) for k > 0, and v <= r // -k for k < 0
        if slope.constant > 0:
            starts.append(ceildiv(-rest, slope))
        elif slope.constant < 0:
            stops.append(floordiv(rest, -slope) + 1)
    return starts, stops


def _tighten(loop: For) -> For:
    """Turn the guards around a loop's whole body into its bounds."""
    match loop.body:
        case (*lets, If(conditions, then, ())) if all(isinstance(let, Let) for let in lets):
            inside = Definitions().with_lets(lets)
            expanded = {condition: inside.expand(condition) for condition in conditions}
            linear = {c: e for c, e in expanded.items() if _constant_slope(e, loop.var)}
            starts, stops = _solve(tightest(tuple(linear.values())), loop.var)
            return dataclasses.replace(
                loop,
                start=reduce(maximum, starts, loop.start),
                stop=reduce(minimum, stops, loop.stop),
                body=(*lets, *guarded((c for c in conditions if c not in linear), then)),
            )
    return loop


def _peel_pieces(loop: For, definitions: Definitions) -> Body:
    return tuple(part for piece in between_seams(loop) for part in _peel(piece, definitions))


def _peel(loop: For, definitions: Definitions) -> Body:
    """The interior of `loop` as one loop, then both of its borders as another."""
    var = loop.var
    body, tests = find_interior(
        loop.body, definitions, along=var, accepts=lambda t: _constant_slope(t, var) is not None
    )
    interior = dataclasses.replace(loop, body=simplify_predicates(body))
    invariant = [test for test in tests if var not in test.variables]
    if len(invariant) == len(tests):
        return guarded(invariant, (interior,), (_rolled(loop),))
    stop, lets = loop.stop, list[Statement]()
    if stop.variables:
        lets.append(Let(end := free_variable(f"{var.name}_stop"), stop))
        stop = end.index
    starts, stops = _solve(tests, var)
    first, last = free_variable(f"{var.name}_first"), free_variable(f"{var.name}_last")
    if invariant:
        # If a test fails, this is at most `first`, which leaves the interior empty.
        margin = free_variable("margin")
        stops.append((var.stop - var.start) * (margin.index + 1) + first)
        lets.append(Let(margin, reduce(minimum, invariant)))
    lets += [
        Let(first, Min(reduce(maximum, starts, loop.start), stop).index),
        Let(last, Max(reduce(minimum, stops, stop), first.index).index),
    ]
    side = Var(SIDE if _has_thin_borders(loop) else "part", as_index(2))
    borders = dataclasses.replace(
        _rolled(loop),
        start=loop.start + (last.index - loop.start) * side,
        stop=first.index + (stop - first) * side,
    )
    middle = dataclasses.replace(interior, start=first.index, stop=last.index)
    return (*lets, middle, loop_over(side, [borders]))


def _rolled(loop: For) -> For:
    """A copy that rarely runs need not be unrolled, unless that keeps values in registers."""
    local = (
        n for n in expressions(loop.body) if isinstance(n, Read) and n.storage.memory == "local"
    )
    if any(
        node.storage.size.is_constant and 1 < node.storage.size.constant <= _MOST_REGISTERS
        for node in local
    ):
        return loop

    def serial(inner: Statement) -> Body:
        return (dataclasses.replace(inner, mode="serial") if isinstance(inner, For) else inner,)

    return dataclasses.replace(loop, body=transform(loop.body, serial))


def _has_thin_borders(loop: For) -> bool:
    """Whether its selects, clamps and wraps go one way at all but a few points of each axis."""
    nodes = list(expressions(loop.body))
    tests = [test for node in nodes if isinstance(node, Select) for test in node.conditions]
    for atom in {atom for node in nodes for index in node.indices for atom in index.atoms}:
        if isinstance(atom, Min | Max):
            # A reflection's border would vectorise only as gathers, which take long to compile.
            if not (atom.left.variables & atom.right.variables):
                tests.append(atom.left - atom.right)
        elif isinstance(atom, Mod) and not atom.right.is_constant:
            tests += within(atom.left, 0, atom.right)
    # What holds for any size is asked first, since it leaves no guard on the plan.
    return all(
        any(
            -lower(t, exact) <= THIN_BORDER or upper(t, exact) <= THIN_BORDER
            for exact in (False, True)
        )
        for t in tests
    )
