"""A vector loop that stays a loop: vector loads before it, lanes on registers, vector stores after.

    for lane in vector(4):                   a_v = load_span(a, at, 8, 4)
        b[at + lane] = (                     for lane in unroll(4):
            a[at + lane] + a[at + lane + 1]      b_v[lane] = a_v[lane] + a_v[lane + 1]
        )                                    store_span(b, at, b_v, 4, 4)

A *span* is the registers for some consecutive vectors of memory.
"""

from collections.abc import Iterable, Iterator
from dataclasses import replace
from itertools import pairwise

from fusejit.ir.expr import Expr
from fusejit.ir.index import ZERO, Index, as_index, within
from fusejit.ir.ranges import evaluate, holds, round_up
from fusejit.ir.rewrite import walk
from fusejit.lower.alignment import alignment
from fusejit.lower.definitions import Definitions
from fusejit.lower.indexing import undo_divisions
from fusejit.lower.kernel_ir import Body, For, Let, Read, Storage, Store, rewrite_stores
from fusejit.lower.unrolling import indexes_registers, inline_lets, unroll_all
from fusejit.lower.vector_accesses import (
    always_evaluated,
    has_vectors,
    is_wide_enough,
    movable_storages,
    on_registers,
)


def with_spans(loop: For, definitions: Definitions) -> Body | None:
    """None unless the lanes differ only in their addresses, and all neighbours there are joined."""
    body = rewrite_stores(inline_lets(unroll_all(loop.body), {loop.var: loop.var.index}), _flat)
    lets = [statement for statement in body if isinstance(statement, Let)]
    stores = [s for s in body if isinstance(s, Store) and s.form == "scalar"]
    if len(lets) + len(stores) < len(body) or indexes_registers(body):
        return None
    definitions = definitions.with_lets(lets)
    targets = [target for store in stores for target in store.targets]
    values = [value for store in stores for value in store.values]
    certain, movable = set(always_evaluated(values)), movable_storages(targets, values)
    loads, results = _Spans(loop, definitions, False), _Spans(loop, definitions, True)
    if not (
        loads.join(walk(values), certain, movable) and results.join(targets, {*targets}, movable)
    ):
        return None
    lanes = on_registers(stores, loads.lanes, results.lanes)
    match loads.moves, lanes, results.moves:
        # A plain copy needs no loop over its lanes.
        case [load], [Store((Read(span, at),), (Read(loaded, same),))], [store]:
            if at is same and loaded.memory == span.memory and _are_alike(loaded, span):
                return (*lets, load, replace(store, values=load.targets))
    return (*lets, *loads.moves, replace(loop, body=lanes, mode="unroll"), *results.moves)


def _flat(node: Expr) -> Expr:
    """Lanes that run across a pixel's channels have a quotient and a remainder, which cancel."""
    if isinstance(node, Read):
        return Read(node.storage, undo_divisions(node.address), node.valid)
    return node


def _are_alike(a: Storage, b: Storage) -> bool:
    return a.memory == "span" and a.size is b.size and a.lanes == b.lanes


class _Spans:
    """The loads or the stores of a loop. `lanes` has the element of a span that stands for each."""

    def __init__(self, loop: For, definitions: Definitions, are_stores: bool) -> None:
        self._lane, self._definitions, self._are_stores = loop.var, definitions, are_stores
        self._steps = range(evaluate(loop.start), evaluate(loop.stop))
        self.lanes: dict[Expr, Expr] = {}
        self.moves: list[Store] = []

    def join(self, nodes: Iterable[Expr], certain: set[Expr], movable: set[Storage]) -> bool:
        """Returns whether that leaves no neighbours apart."""
        rows: dict[tuple[Storage, Index], dict[Read, list[int]]] = {}
        for node in nodes:
            if not (isinstance(node, Read) and has_vectors(node) and node.storage in movable):
                continue
            slope = node.address.slope(self._lane)
            if slope is None or not (node in certain or _is_inside_tile(node)):
                return False
            # What all threads read alike, such as a filter's weights, needs no vector.
            if slope.is_constant and (node.address.variables or self._are_stores):
                first = node.address.constant
                base = node.address - slope * self._lane - first
                offsets = [first + slope.constant * step for step in self._steps]
                rows.setdefault((node.storage, base), {})[node] = offsets
        return all(
            self._join_run(storage, base, run)
            for (storage, base), row in rows.items()
            for run in _runs(row)
        )

    def _join_run(self, storage: Storage, base: Index, run: dict[Read, list[int]]) -> bool:
        offsets = sorted({offset for own in run.values() for offset in own})
        if not any(b - a == 1 for a, b in pairwise(offsets)):
            return True
        lanes, phase = alignment(storage, base, self._definitions)
        while is_wide_enough(storage, lanes):
            first = offsets[0] - (phase + offsets[0]) % lanes
            count = round_up(offsets[-1] + 1 - first, lanes)
            # Whole vectors of a tile take no more passes through its banks than parts of them.
            may_cover = storage.memory == "shared" and not self._are_stores
            if count == len(offsets) or (may_cover and evaluate(storage.size) % lanes == 0):
                self._add(Read(storage, base + first, ()), count, lanes, run)
                return True
            if len(offsets) >= lanes:
                return False
            lanes //= 2
        return False

    def _add(self, start: Read, count: int, lanes: int, run: Iterable[Read]) -> None:
        span = Storage(f"{start.storage.name}_v", start.dtype, "span", as_index(count), lanes=lanes)
        self.lanes |= {node: Read(span, node.address - start.address, ()) for node in run}
        whole = Read(span, ZERO, ())
        if self._are_stores:
            self.moves.append(Store((start,), (whole,), "span_store"))
        else:
            self.moves.append(Store((whole,), (start,), "span_load"))


def _is_inside_tile(node: Read) -> bool:
    """Whether it can be read even where its value is not wanted."""
    bounds = within(node.address, 0, node.storage.size)
    return node.storage.memory == "shared" and all(map(holds, bounds))


def _runs(row: dict[Read, list[int]]) -> Iterator[dict[Read, list[int]]]:
    """The accesses, in groups whose offsets overlap or touch."""
    run: dict[Read, list[int]] = {}
    stop = 0
    for node, offsets in sorted(row.items(), key=lambda item: min(item[1])):
        if run and min(offsets) > stop:
            yield run
            run = {}
        stop = max(stop, max(offsets) + 1) if run else max(offsets) + 1
        run[node] = offsets
    yield run
