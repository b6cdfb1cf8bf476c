"""Turns a stretch of assignments into layers of tasks, for inputs with given chunks.

Stages stay fused into their consumers, but for reductions across chunks and very long chains.
"""

import math
from collections import ChainMap
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

from fusejit.interop.chunked.arrays import lazy_array
from fusejit.interop.chunked.layers import Layer, build_layer
from fusejit.interop.chunked.layout import (
    Chunks,
    Guides,
    choose_chunks,
    evenly,
    guides_of_chunks,
    guides_of_stage,
)
from fusejit.ir.expr import Expr, Scalar, const
from fusejit.ir.index import Var, as_index, indices
from fusejit.ir.program import Array, Load, Stage, Step, Write, load, new_axes, result_at
from fusejit.ir.rewrite import rewrite, substitute

# A longer chain is cut, which bounds the halo and the size of one chunk's program.
_LONGEST_CHAIN = 160
# One task combines at most so many partial results of a reduction.
_MOST_PARTIALS = 32
_MOST_PARTIAL_BYTES = 1 << 27


@dataclass(frozen=True)
class Trip:
    """One run of the steps: the counters that they use, and which slots its scalars are in."""

    counters: tuple[tuple[Var, int], ...] = ()
    slots: tuple[tuple[int, int], ...] = ()


@dataclass(frozen=True, eq=False)
class Recipe:
    """`results` maps each array that is assigned to the input or layer's output with its value."""

    layers: tuple[Layer, ...]
    results: Mapping[Array, Array]


@lru_cache(maxsize=64)
def make_recipe(
    name: str,
    steps: tuple[Step, ...],
    trips: tuple[Trip, ...],
    inputs: tuple[tuple[Array, Chunks], ...],
    local: frozenset[Array],
    wanted: tuple[Array, ...],
) -> Recipe:
    """What follows from the `local` inputs alone gets tasks of its own, to be computed at once."""
    builder = _Builder(name, dict(inputs), local)
    for trip in trips:
        for step in steps:
            if isinstance(step, Write):
                builder.assign(step)
            elif isinstance(step, Stage):
                builder.define(step, trip)
    return builder.finish(wanted)


class _Builder:
    def __init__(self, name: str, inputs: dict[Array, Chunks], local: frozenset[Array]) -> None:
        self._local: set[Array | Stage] = set(local)
        self._name, self._models = name, list(inputs.values())
        self._chunks: dict[Array, Chunks] = {}
        self._guides: dict[Array | Stage, Guides] = {}
        self._depths: dict[Stage, int] = {}
        self._layers: list[Layer] = []
        # What each stage and array is now, in terms of the inputs and of earlier layers.
        self._values: ChainMap[Array | Stage, Array | Stage] = ChainMap({}, {a: a for a in inputs})
        for array, chunks in inputs.items():
            self._note(array, chunks)

    def define(self, stage: Stage, trip: Trip) -> None:
        slots = dict(trip.slots)

        def resolve(node: Expr) -> Expr:
            match node:
                case Scalar(name, dtype, slot) if slot in slots:
                    return Scalar(name, dtype, slots[slot])
                case Load(source, at) if source in self._values:
                    return result_at(self._values[source], at)
                case Load():
                    return const(0, node.dtype)  # as from np.empty
            return node

        counters = {counter: as_index(value) for counter, value in trip.counters}
        body = rewrite(substitute(stage.body, counters), resolve)
        self._values[stage] = self._placed(replace(stage, body=body))

    def assign(self, write: Write) -> None:
        self._values[write.array] = self._values[write.stage]

    def finish(self, wanted: Sequence[Array]) -> Recipe:
        """Outputs with the same chunks share their tasks, and so their common work."""
        values = {a: self._values[a] for a in wanted if a in self._values.maps[0]}
        groups: dict[tuple[Chunks, bool], dict[Stage, str]] = {}
        for array, value in values.items():
            if isinstance(value, Stage):
                grid = self._grid(value)[: len(value.axes)]
                groups.setdefault((grid, value in self._local), {})[value] = array.name
        stored: dict[Array | Stage, Array] = {}
        for (grid, _), stages in groups.items():
            stored.update(zip(stages, self._store(stages, grid), strict=True))
        results = {a: v if isinstance(v, Array) else stored[v] for a, v in values.items()}
        return Recipe(tuple(self._layers), results)

    def _placed(self, stage: Stage) -> Array | Stage:
        match stage.body:
            case (Load(source, at),) if (at, source.shape) == (stage.point, stage.shape) and not (
                stage.reducer or (stage.name and isinstance(source, Stage))
            ):
                return source
        if self._local.issuperset(stage.sources):
            self._local.add(stage)
        self._guides[stage] = guides_of_stage(stage, self._guides)
        self._depths[stage] = 1 + max(map(self._depths.__getitem__, stage.producers), default=0)
        if stage.reducer:
            grid = self._grid(stage)
            if any(len(sizes) > 1 for sizes in grid[len(stage.axes) :]):
                return self._reduced_across_chunks(stage, grid)
        if self._depths[stage] > _LONGEST_CHAIN:
            return self._store({stage: stage.name}, self._grid(stage)[: len(stage.axes)])[0]
        return stage

    def _grid(self, stage: Stage) -> Chunks:
        shape = [axis.stop.constant for axis in stage.axes + stage.reduce_axes]
        return choose_chunks(shape, stage.dtypes[-1], self._guides[stage], self._models)

    def _store(
        self, stages: Mapping[Stage, str], grid: Chunks, combines_partials: bool = False
    ) -> list[Array]:
        roots = [Stage("", s.axes, (result_at(s, s.point),), s.line) for s in stages]
        outputs = [lazy_array(name, s.dtypes[-1], s.shape) for s, name in stages.items()]
        self._add(build_layer(self._name, roots, outputs, grid, self._chunks, combines_partials))
        return outputs

    def _reduced_across_chunks(self, stage: Stage, grid: Chunks) -> Array:
        """Each chunk gives a partial result, and a fixed tree of tasks combines those."""
        rank, is_first = len(stage.axes), True
        kept = grid[:rank]
        size = math.prod(map(max, kept)) * stage.dtypes[0].itemsize
        while math.prod(counts := [len(sizes) for sizes in grid[rank:]]) > 1:
            partials = [lazy_array(stage.name, t, (*counts, *stage.shape)) for t in stage.dtypes]
            self._add(build_layer(self._name, [stage], partials, grid, self._chunks, not is_first))
            stage, is_first = _combination(stage, partials), False
            grid = kept + _fan_in(counts, min(_MOST_PARTIALS, _MOST_PARTIAL_BYTES // size))
        return self._store({stage: stage.name}, kept, combines_partials=True)[0]

    def _add(self, layer: Layer) -> None:
        self._layers.append(layer)
        if self._local.issuperset(layer.sources):
            self._local.update(layer.outputs)
        for array in layer.outputs:
            self._note(array, layer.chunks)

    def _note(self, array: Array, chunks: Chunks) -> None:
        self._chunks[array], self._guides[array] = chunks, guides_of_chunks(chunks)


def _combination(stage: Stage, partials: Sequence[Array]) -> Stage:
    over = new_axes(partials[0].shape[: len(stage.reduce_axes)], "rstuvw")
    at = (*indices(over), *stage.point)
    return replace(stage, body=tuple(load(array, at) for array in partials), reduce_axes=over)


def _fan_in(counts: Sequence[int], most: int) -> Chunks:
    """Groups of about `most` partial results, and at least two."""
    groups, most = [], max(most, 2)
    for count in counts:
        groups.append(evenly(count, most))
        most = max(1, most // count)
    return tuple(groups)
