"""Vectorizing on a GPU: joins a loop's accesses to neighbouring, aligned elements.

A loop whose lanes are all alike keeps its form (`spans`). Any other is unrolled first.
"""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import Literal

from fusejit.ir.expr import Expr
from fusejit.ir.index import Index, Var
from fusejit.ir.program import VECTOR_BYTES
from fusejit.ir.simplify import modulo
from fusejit.lower.alignment import alignment, phase_of
from fusejit.lower.definitions import Definitions, transform_in_scope
from fusejit.lower.interior import find_interior
from fusejit.lower.kernel_ir import (
    Body,
    For,
    Let,
    Read,
    Statement,
    Storage,
    Store,
    guarded,
    map_bodies,
    register,
    synchronises,
)
from fusejit.lower.predicates import simplify_predicates
from fusejit.lower.spans import with_spans
from fusejit.lower.unrolling import rolled, unroll_all, unrolled
from fusejit.lower.vector_accesses import (
    always_evaluated,
    has_vectors,
    is_wide_enough,
    movable_storages,
    on_registers,
)


def vectorize_loops(body: Body, threads: frozenset[Var]) -> Body:
    def change(loop: Statement, definitions: Definitions) -> Body:
        if not (isinstance(loop, For) and loop.mode == "vector"):
            return (loop,)
        if spans := with_spans(loop, definitions):
            return spans
        # A vector moves all lanes or none, so a tail goes element by element.
        running = threads if synchronises(loop.body) else ()
        (whole,), tests = find_interior((loop,), definitions, running)
        assert isinstance(whole, For)
        vectors = with_spans(whole, definitions) or _join_accesses(
            simplify_predicates(unroll_all(unrolled(whole))), definitions
        )
        return guarded(tests, vectors, (rolled(loop),) if tests else ())

    return transform_in_scope(body, change)


def _join_accesses(body: Body, definitions: Definitions) -> Body:
    definitions, joined = definitions.copy(), list[Statement]()
    for form, run in itertools.groupby(body, lambda s: isinstance(s, Store) and s.form):
        if form in ("scalar", "async"):
            join = _join_run if form == "scalar" else _join_copies
            joined += join([s for s in run if isinstance(s, Store)], definitions)
            continue
        for statement in run:
            if isinstance(statement, Let):
                definitions.add(statement.var, statement.value)
            joined.append(map_bodies(statement, lambda inner: _join_accesses(inner, definitions)))
    return tuple(joined)


def _join_run(stores: Sequence[Store], definitions: Definitions) -> Body:
    """Vector loads, then the stores on registers, then vector stores."""
    targets = [target for store in stores for target in store.targets]
    values = [value for store in stores for value in store.values]
    movable = movable_storages(targets, values)
    loaded: dict[Expr, Expr] = {}
    stored: dict[Expr, Expr] = {}
    before = _vectors("vector_load", always_evaluated(values), movable, definitions, loaded)
    after = _vectors("vector_store", targets, movable, definitions, stored)
    return (*before, *on_registers(stores, loaded, stored), *after)


def _join_copies(stores: Sequence[Store], definitions: Definitions) -> Body:
    """Async copies of as many neighbours at once as both sides' alignment allows."""
    joined: list[Statement] = []
    while stores:
        lanes = VECTOR_BYTES // stores[0].targets[0].dtype.itemsize
        while True:
            targets = tuple(target for store in stores[:lanes] for target in store.targets)
            values = tuple(value for store in stores[:lanes] for value in store.values)
            if lanes == 1 or all(_is_vector(s, lanes, definitions) for s in (targets, values)):
                break
            lanes //= 2
        joined.append(Store(targets, values, "async"))
        stores = stores[lanes:]
    return tuple(joined)


def _is_vector(nodes: Sequence[Expr], lanes: int, definitions: Definitions) -> bool:
    first = nodes[0]
    assert isinstance(first, Read)
    wanted = [(first.storage, first.address + lane) for lane in range(lanes)]
    period, phase = alignment(first.storage, first.address, definitions)
    found = [(node.storage, node.address) for node in nodes if isinstance(node, Read)]
    return found == wanted and period % lanes == phase % lanes == 0


def _vectors(
    form: Literal["vector_load", "vector_store"],
    nodes: Iterable[Expr],
    movable: set[Storage],
    definitions: Definitions,
    registers: dict[Expr, Expr],
) -> Body:
    """Vector accesses for as many of `nodes` as can be. Notes the register for each one taken."""
    rows: dict[tuple[Storage, Index], dict[int, list[Read]]] = {}
    for node in nodes:
        if isinstance(node, Read) and node.storage in movable and has_vectors(node):
            offset = node.address.constant
            row = rows.setdefault((node.storage, node.address - offset), {})
            row.setdefault(offset, []).append(node)
    body: list[Statement] = []
    for (storage, base), row in rows.items():
        period, phase = alignment(storage, base, definitions)
        static = is_wide_enough(storage, period)
        for offsets in _chunks(sorted(row), storage, (period, phase) if static else None):
            memory = tuple(row[offset][0] for offset in offsets)
            held = tuple(register(f"{storage.name}_v", storage.dtype) for _ in offsets)
            for offset, lane in zip(offsets, held, strict=True):
                registers |= dict.fromkeys(row[offset], lane)
            sides = (held, memory) if form == "vector_load" else (memory, held)
            misplaced = modulo(base + offsets[0] + phase_of(storage.array), len(offsets))
            test = () if static else (-misplaced,)
            body += guarded(test, (Store(*sides, form),), (Store(*sides),))
    return tuple(body)


def _chunks(offsets: list[int], storage: Storage, known: tuple[int, int] | None) -> Iterator[range]:
    """Runs of offsets that one vector can move.

    `known` is `(m, r)` if the address of offset 0 is `r` modulo `m`. Otherwise the kernel
    tests each vector's alignment as it runs.
    """
    most, phase = known or (VECTOR_BYTES // storage.dtype.itemsize, 0)
    present, free = set(offsets), offsets[0]
    for first in offsets:
        lanes = most
        while first >= free and is_wide_enough(storage, lanes):
            aligned = known is None or (phase + first) % lanes == 0
            if aligned and present.issuperset(run := range(first, first + lanes)):
                free = first + lanes
                yield run
            lanes //= 2
