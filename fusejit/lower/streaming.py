"""On the CPU, a kernel whose results outgrow the cache keeps memory busy in all of its loops.

Its long loops run in chunks. A chunk of a result goes to a buffer and from there past the cache,
which spares reading the lines that it overwrites. The costliest loop over a row also fetches what
the next row will read.
"""

import dataclasses
import itertools
from collections.abc import Iterator
from typing import NamedTuple

from fusejit import processor, scalars
from fusejit.ir.expr import Apply, Expr, Position
from fusejit.ir.index import ONE, ZERO, Index, Var, as_index
from fusejit.ir.ranges import lower, upper, volume
from fusejit.ir.rewrite import walk
from fusejit.ir.simplify import minimum, substitute
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import (
    Body,
    For,
    If,
    Let,
    Read,
    Statement,
    Storage,
    Store,
    expressions,
    free_variable,
    loop_over,
    map_bodies,
    statements,
)
from fusejit.lower.peeling import SIDE
from fusejit.lower.transposing import SQUARE
from fusejit.schedule.nest import Nest

LINE_BYTES = 64
_LEAST_CHUNK, _CHUNK_BYTES = 128, 512
# The lines at a run's ends are stored through the cache, so a short run gains nothing.
LEAST_RUN_BYTES = 1536
# A core has few buffers in which to gather streamed lines or await fetched ones.
_MOST_STREAMS = 4
# A loop with more reads is bound by them, and is slow to start again for each chunk.
_MOST_READS = 12
# Addresses this close are taps on one row.
_WIDEST_HALO = 32


class _Row(NamedTuple):
    """An innermost loop, the loops between it and the one over rows, and what those define."""

    loop: For
    between: tuple[For, ...]
    lets: Definitions


def outgrows_cache(nest: Nest) -> bool:
    written = (
        volume(each.stage.shape) * each.stage.dtypes[each.component].itemsize
        for each in nest.results
    )
    return sum(written) > processor.cached_bytes()


def stream_rows(body: Body) -> Body:
    stores = (each for each in statements(body) if isinstance(each, Store))
    values = walk(value for store in stores for value in store.values)
    return _Streamer({node.storage for node in values if isinstance(node, Read)}).body(
        body, Definitions()
    )


class _Streamer:
    def __init__(self, read: set[Storage]) -> None:
        self._read = read
        self._fetches: dict[int, list[Read]] = {}
        self._buffers: dict[tuple[Storage, int, int], Storage] = {}

    def body(self, body: Body, outer: Definitions) -> Body:
        scope, result = outer.copy(), list[Statement]()
        for statement in body:
            if isinstance(statement, Let):
                scope.add(statement.var, statement.value)
            result += self._statement(statement, scope)
        return tuple(result)

    def _statement(self, statement: Statement, scope: Definitions) -> Body:
        if isinstance(statement, Store) and statement.form == "transpose":
            return _fetch_square_below(statement), statement
        if isinstance(statement, For):
            if statement.var.name == SIDE:
                return (statement,)
            if _is_straight(statement):
                return self._in_chunks(statement, scope) if _can_be_cut(statement) else (statement,)
            if not _is_short(statement):
                self._plan_fetches(statement)
        return (map_bodies(statement, lambda inner: self.body(inner, scope)),)

    def _plan_fetches(self, outer: For) -> None:
        rows = list(_rows(outer.body, (), Definitions()))
        hosts = [row.loop for row in rows if not row.between and _can_be_cut(row.loop)]
        if not hosts:
            return
        # Of equals, the last reads least.
        host = max(reversed(hosts), key=_cost)
        now = dict.fromkeys(read for row in rows for read in _row_reads(row, host))
        following = {outer.var: outer.var.index + outer.step}
        ahead = (Read(read.storage, substitute(read.address, following), ()) for read in now)
        if len(new := [read for read in ahead if read not in now]) <= _MOST_STREAMS:
            self._fetches[id(host)] = new

    def _in_chunks(self, loop: For, scope: Definitions) -> Body:
        lets = _with_lets(Definitions(), loop)
        streams, fetches = self._streams(loop, lets), self._fetches.pop(id(loop), [])
        widest = max((read.dtype.itemsize for read in (*streams, *fetches)), default=0)
        if not widest or _longest(loop, scope) * widest < LEAST_RUN_BYTES:
            return (loop,)
        step, length = max(_LEAST_CHUNK, _CHUNK_BYTES // widest), loop.stop - loop.start
        chunk = Var("chunk", length)
        run, stop = free_variable("run"), free_variable("chunk_stop")
        bounds = tuple(Position(each.index) for each in (chunk, stop, run))

        def at(read: Read, offset: Index) -> Read:
            place = {loop.var: loop.start + offset}
            return Read(read.storage, substitute(lets.expand(read.address), place), ())

        buffered, drains = {}, []
        for number, target in enumerate(streams):
            head = LINE_BYTES // target.dtype.itemsize
            buffer = self._buffer(target.storage, number, head + step)
            buffered[target] = Read(buffer, loop.var.index - loop.start - chunk + head, ())
            first = Read(buffer, as_index(head), ())
            drains.append(Store((at(target, ZERO),), (first, *bounds), "stream"))
        inside = (
            Store((buffered[each.targets[0]],), each.values)
            if isinstance(each, Store) and each.targets[0] in buffered
            else each
            for each in loop.body
        )
        inner = dataclasses.replace(
            loop, start=loop.start + chunk, stop=loop.start + stop, body=tuple(inside)
        )
        count = Position(as_index(step))
        ahead = (Store((), (at(read, chunk.index), count), "prefetch") for read in fetches)
        cut = Let(stop, minimum(chunk.index + step, run.index))
        return Let(run, length), For(
            chunk, ZERO, run.index, (*ahead, cut, inner, *drains), step=step
        )

    def _streams(self, loop: For, lets: Definitions) -> list[Read]:
        """The stores that fill a run of an array which the kernel never reads."""
        targets = [
            target
            for store in _stores(loop)
            if isinstance(target := store.targets[0], Read)
            if target.storage.memory == "array" and target.storage not in self._read
        ]
        are_runs = all(_is_run(lets.expand(target.address), loop) for target in targets)
        is_few = len(set(targets)) == len(targets) <= _MOST_STREAMS
        pays = len(_array_reads(loop)) <= _MOST_READS and processor.has_fast_streaming_stores()
        return targets if are_runs and is_few and pays else []

    def _buffer(self, array: Storage, number: int, size: int) -> Storage:
        """Its first line keeps the end of the chunk before."""
        new = Storage(f"{array.name}_chunk", array.dtype, "local", as_index(size))
        return self._buffers.setdefault((array, number, size), new)


def _fetch_square_below(transpose: Store) -> For:
    """A tile's rows are too short for the processor to see where its reads are going."""
    first, second = transpose.values
    assert isinstance(first, Read) and isinstance(second, Read)
    row = Var("below", as_index(2 * SQUARE), as_index(SQUARE))
    address = first.address + (second.address - first.address) * row
    fetched = Read(first.storage, address, ()), Position(as_index(SQUARE))
    return loop_over(row, [Store((), fetched, "prefetch")])


def _is_straight(loop: For) -> bool:
    is_plain = loop.mode == "serial" and loop.step == 1 and not loop.ordered
    return is_plain and all(
        isinstance(each, Let) or (isinstance(each, Store) and each.form == "scalar")
        for each in loop.body
    )


def _is_short(loop: For) -> bool:
    return upper(loop.stop) - lower(loop.start) <= _MOST_STREAMS


def _longest(loop: For, lets: Definitions) -> int:
    """A named bound keeps the range of its tile, which may be far larger than the array."""
    length = loop.stop - loop.start
    return min(upper(each, exact=True) for each in (length, lets.expand(length)))


def _is_run(address: Index, loop: For) -> bool:
    return not address.lookups and address.slope(loop.var) is ONE


def _can_be_cut(loop: For) -> bool:
    """Not if it has an accumulator, whose sum would be taken in another order."""
    read: set[Expr] = set()
    for store in _stores(loop):
        read.update(walk(store.values))
        (target,) = store.targets
        if target in read and not target.variables:
            return False
    return True


def _stores(loop: For) -> Iterator[Store]:
    return (each for each in loop.body if isinstance(each, Store))


def _array_reads(loop: For) -> list[Read]:
    nodes = walk(value for store in _stores(loop) for value in store.values)
    return [node for node in nodes if isinstance(node, Read) and node.storage.memory == "array"]


def _with_lets(outer: Definitions, loop: For) -> Definitions:
    lets = outer.copy()
    for let in (each for each in loop.body if isinstance(each, Let)):
        lets.add(let.var, let.value)
    return lets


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
            case For() if _is_straight(statement):
                yield _Row(statement, between, _with_lets(lets, statement))
            case For() if not between and _is_short(statement) and statement.var.name != SIDE:
                yield from _rows(statement.body, (statement,), lets)


def _row_reads(row: _Row, host: For) -> Iterator[Read]:
    """The rows of arrays that a loop reads, as if the `host` did, and without their halos."""
    if 2 * _longest(row.loop, row.lets) < _longest(host, row.lets):
        return
    if (start := row.lets.expand(row.loop.start)).lookups:
        return
    trips = (range(lower(loop.start), upper(loop.stop)) for loop in row.between)
    for counts in itertools.product(*trips):
        place = {loop.var: as_index(n) for loop, n in zip(row.between, counts, strict=True)}
        for read in _array_reads(row.loop):
            if _is_run(address := row.lets.expand(read.address), row.loop):
                address = substitute(address, {row.loop.var: start + host.var - host.start})
                address = substitute(address, place)
                tap = (address.constant + _WIDEST_HALO) % (2 * _WIDEST_HALO) - _WIDEST_HALO
                yield Read(read.storage, address - tap, ())
