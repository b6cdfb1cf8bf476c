"""On the CPU, a kernel whose results outgrow the cache keeps memory busy in all of its loops.

Its long loops run in chunks. A chunk of a result goes to a buffer and from there past the cache,
which spares reading the lines that it overwrites. The costliest loop over a row also fetches what
the next row will read.
"""

import dataclasses

from fusejit import processor
from fusejit.ir.expr import Position
from fusejit.ir.index import ZERO, Index, Var, as_index
from fusejit.ir.ranges import volume
from fusejit.ir.rewrite import walk
from fusejit.ir.simplify import minimum, substitute
from fusejit.lower.definitions import Definitions
from fusejit.lower.kernel_ir import (
    Body,
    For,
    Let,
    Read,
    Statement,
    Storage,
    Store,
    free_variable,
    map_bodies,
    stores_in,
)
from fusejit.lower.peeling import SIDE
from fusejit.lower.prefetching import fetch_square_below, next_rows
from fusejit.lower.straight_loops import (
    array_reads,
    can_be_cut,
    is_run,
    is_straight,
    longest,
)
from fusejit.schedule.nest import Nest

LINE_BYTES = 64
_LEAST_CHUNK, _CHUNK_BYTES = 128, 512
# The lines at a run's ends are stored through the cache, so a short run gains nothing.
LEAST_RUN_BYTES = 1536
# A core has few buffers in which to gather streamed lines.
_MOST_STREAMS = 4
# A loop with more reads is bound by them, and is slow to start again for each chunk.
_MOST_READS = 12


def outgrows_cache(nest: Nest) -> bool:
    written = (
        volume(each.stage.shape) * each.stage.dtypes[each.component].itemsize
        for each in nest.results
    )
    return sum(written) > processor.cached_bytes()


def stream_rows(body: Body) -> Body:
    values = walk(value for store in stores_in(body) for value in store.values)
    read = {node.storage for node in values if isinstance(node, Read)}
    return _Streamer(read).body(body, Definitions())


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
            return fetch_square_below(statement), statement
        if isinstance(statement, For):
            if statement.var.name == SIDE:
                return (statement,)
            if is_straight(statement):
                return self._in_chunks(statement, scope) if can_be_cut(statement) else (statement,)
            if found := next_rows(statement):
                self._fetches[id(found[0])] = found[1]
        return (map_bodies(statement, lambda inner: self.body(inner, scope)),)

    def _in_chunks(self, loop: For, scope: Definitions) -> Body:
        lets = Definitions().with_lets(loop.body)
        streams, fetches = self._streams(loop, lets), self._fetches.pop(id(loop), [])
        widest = max((read.dtype.itemsize for read in (*streams, *fetches)), default=0)
        if not widest or longest(loop, scope) * widest < LEAST_RUN_BYTES:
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
            for store in stores_in(loop.body)
            if isinstance(target := store.targets[0], Read)
            if target.storage.memory == "array" and target.storage not in self._read
        ]
        are_runs = all(is_run(lets.expand(target.address), loop) for target in targets)
        is_few = len(set(targets)) == len(targets) <= _MOST_STREAMS
        pays = len(array_reads(loop)) <= _MOST_READS and processor.has_fast_streaming_stores()
        return targets if are_runs and is_few and pays else []

    def _buffer(self, array: Storage, number: int, size: int) -> Storage:
        """Its first line keeps the end of the chunk before."""
        new = Storage(f"{array.name}_chunk", array.dtype, "local", as_index(size))
        return self._buffers.setdefault((array, number, size), new)
