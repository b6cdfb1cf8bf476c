"""What the next trip of a loop over rows will read, and which inner loop is to fetch it."""

import itertools
from collections.abc import Iterator
from typing import NamedTuple

from fusejit import scalars
from fusejit.ir.expr import Apply, Position
from fusejit.ir.index import Var, as_index
from fusejit.ir.ranges import lower, upper
from fusejit.ir.simplify import substitute
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    Read,
    Store,
    expressions,
    loop_over,
)
from fusejit.lower.peeling import SIDE
from fusejit.lower.straight_loops import (
    array_reads,
    can_be_cut,
    is_run,
    is_straight,
    longest,
)
from fusejit.lower.transposing import SQUARE

# A core can await only a few lines at once.
_MOST_ROWS = 4
# Addresses this close are taps on one row.
_WIDEST_HALO = 32


class _Row(NamedTuple):
    """An innermost loop, the loops between it and the one over rows, and what those define."""

    loop: For
    between: tuple[For, ...]
    lets: Definitions


def next_rows(outer: For) -> tuple[For, list[Read]] | None:
    """The costliest loop in `outer`, and the new rows of the next trip, as if it read them."""
    rows = [] if _is_short(outer) else list(_rows(outer.body, (), Definitions()))
    hosts = [row.loop for row in rows if not row.between and can_be_cut(row.loop)]
    if not hosts:
        return None
    # Of equals, the last reads least.
    host = max(reversed(hosts), key=_cost)
    now = dict.fromkeys(read for row in rows for read in _row_reads(row, host))
    following = {outer.var: outer.var.index + outer.step}
    ahead = (Read(read.storage, substitute(read.address, following), ()) for read in now)
    new = [read for read in ahead if read not in now]
    return (host, new) if len(new) <= _MOST_ROWS else None


def fetch_square_below(transpose: Store) -> For:
    """A tile's rows are too short for the processor to see where its reads are going."""
    first, second = transpose.values
    assert isinstance(first, Read) and isinstance(second, Read)
    row = Var("below", as_index(2 * SQUARE), as_index(SQUARE))
    address = first.address + (second.address - first.address) * row
    fetched = Read(first.storage, address, ()), Position(as_index(SQUARE))
    return loop_over(row, [Store((), fetched, "prefetch")])


def _is_short(loop: For) -> bool:
    return upper(loop.stop) - lower(loop.start) <= _MOST_ROWS


def _cost(loop: For) -> int:
    applied = (node for node in expressions(loop.body) if isinstance(node, Apply))
    return sum(scalars.cost(node.op, node.args[0].dtype) for node in applied)


def _rows(body: Body, between: tuple[For, ...], outer: Definitions) -> Iterator[_Row]:
    lets = outer.copy()
    for statement in body:
        match statement:
            case Let(var, value):
                lets.add(var, value)
            case If(_, then, otherwise):
                yield from (*_rows(then, between, lets), *_rows(otherwise, between, lets))
            case For() if is_straight(statement):
                yield _Row(statement, between, lets.with_lets(statement.body))
            case For() if not between and _is_short(statement) and statement.var.name != SIDE:
                yield from _rows(statement.body, (statement,), lets)


def _row_reads(row: _Row, host: For) -> Iterator[Read]:
    """The rows of arrays that a loop reads, as if the `host` did, and without their halos."""
    if not (reads := array_reads(row.loop)):
        return
    if row.loop is not host and 2 * longest(row.loop, row.lets) < longest(host, row.lets):
        return
    if (start := row.lets.expand(row.loop.start)).lookups:
        return
    trips = (range(lower(loop.start), upper(loop.stop)) for loop in row.between)
    for counts in itertools.product(*trips):
        place = {loop.var: as_index(n) for loop, n in zip(row.between, counts, strict=True)}
        for read in reads:
            if is_run(address := row.lets.expand(read.address), row.loop):
                address = substitute(address, {row.loop.var: start + host.var - host.start})
                address = substitute(address, place)
                tap = (address.constant + _WIDEST_HALO) % (2 * _WIDEST_HALO) - _WIDEST_HALO
                yield Read(read.storage, address - tap, ())
