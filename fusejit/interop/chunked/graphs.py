"""Builds the Dask arrays that a program's assignments give, stretch by stretch."""

import itertools
import operator
import uuid
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import dask.array as da
import numpy as np
from dask.highlevelgraph import HighLevelGraph

from fusejit.graph.steps import arrays_read, leaves
from fusejit.interop.chunked.assignments import Assignments
from fusejit.interop.chunked.layers import Layer
from fusejit.interop.chunked.recipes import Trip, make_recipe
from fusejit.interop.chunked.tasks import Settings, Task
from fusejit.ir.index import Var
from fusejit.ir.program import Array, Loop, Stage, Step, Write
from fusejit.ir.ranges import evaluate

# One layer of tasks takes several steps of a loop, within these limits. More steps mean fewer
# tasks, but a wider halo and longer kernels.
_MOST_STEPS = 4
_MOST_STAGES = 40
# A loop up to this long is divided evenly, since a shorter last pass needs kernels of its own.
_SHORT_LOOP = 64

Counters = Mapping[Var, int]


class Value(NamedTuple):
    """A Dask array. It `is_local` if it follows from NumPy arrays and numbers alone."""

    array: Any
    is_local: bool


@dataclass(frozen=True)
class Submission:
    """One call of the function `name`. `tasks` counts those that run each packed program."""

    name: str
    settings: Settings
    tasks: Counter[tuple[bytes, Settings]] = field(default_factory=Counter)


@dataclass(frozen=True)
class GraphBuilder:
    """Updates `values`. `tables` has the contents of the arrays that are read as scalars."""

    submission: Submission
    program: Assignments
    values: dict[Array, Value]
    tables: Mapping[Any, Any]
    scalars: Sequence[Any]

    def run(self, steps: Sequence[Step], wanted: frozenset[Array], counters: Counters) -> None:
        """Only the arrays that are `wanted` after the steps are brought up to date."""
        parts = list(_parts(steps))
        for position, part in enumerate(parts, start=1):
            later = wanted.union(*(_read_first(other) for other in parts[position:]))
            match part:
                case (Loop() as loop,):
                    self._loop(loop, later | _read_first(part), counters)
                case _:
                    self._stretch(part, later, [counters])

    def _loop(self, loop: Loop, wanted: frozenset[Array], outer: Counters) -> None:
        each = [{**outer, loop.counter: trip} for trip in range(loop.trips)]
        if any(isinstance(step, Loop) for step in loop.body):
            for counters in each:
                self.run(loop.body, wanted, counters)
            return
        count = _steps_per_pass(loop)
        for first in range(0, len(each), count):
            self._stretch(loop.body, wanted, each[first : first + count])

    def _stretch(
        self, steps: tuple[Step, ...], wanted: frozenset[Array], runs: Sequence[Counters]
    ) -> None:
        stages = [step for step in steps if isinstance(step, Stage)]
        used = frozenset[Var]().union(*(value.variables for s in stages for value in s.body))
        scalars, each = list(self.scalars), []
        for counters in runs:
            slots = zip(range(len(self.program.tables)), itertools.count(len(scalars)))
            moved = tuple((len(self.scalars) + number, slot) for number, slot in slots)
            each.append(Trip(tuple(pair for pair in counters.items() if pair[0] in used), moved))
            scalars += self._table_entries(counters)
        inputs = tuple((array, value.array.chunks) for array, value in self.values.items())
        assigned = dict.fromkeys(step.array for step in steps if isinstance(step, Write))
        results = tuple(array for array in assigned if array in wanted)
        local = frozenset(array for array, value in self.values.items() if value.is_local)
        recipe = make_recipe(self.submission.name, steps, tuple(each), inputs, local, results)
        values = dict(self.values)
        for layer in recipe.layers:
            values.update(zip(layer.outputs, self._layer(layer, values, scalars), strict=True))
        self.values.update({array: values[result] for array, result in recipe.results.items()})

    def _table_entries(self, counters: Counters) -> list[Any]:
        """Those of other loops are None."""
        return [
            self.tables[entry.source][tuple(evaluate(index, counters) for index in entry.at)]
            if entry.variables <= counters.keys()
            else None
            for entry in self.program.tables
        ]

    def _layer(
        self, layer: Layer, values: Mapping[Array, Value], scalars: Sequence[Any]
    ) -> list[Value]:
        settings = self.submission.settings
        if layer.combines_partials:
            # The user's schedule is for the user's stages.
            settings = Settings(settings.backend, settings.fastmath)
        name = _new_name(self.submission.name)
        names = {array: values[array].array.name for array in layer.sources}
        tasks = {}
        for job in layer.jobs:
            numbers = tuple(scalars[s] if isinstance(s, int) else s for s in job.scalars)
            keys = [(names[array], *block) for array, block in job.reads]
            tasks[name, *job.block] = (Task(job.work, numbers, settings), *keys)
        self.submission.tasks.update((job.work.program, settings) for job in layer.jobs)
        sources = [values[array] for array in layer.sources]
        graph = HighLevelGraph.from_collections(name, tasks, [value.array for value in sources])
        is_local = all(value.is_local for value in sources)
        return [Value(array, is_local) for array in _outputs(layer, name, graph)]


def _outputs(layer: Layer, name: str, graph: Any) -> Iterator[Any]:
    for position, array in enumerate(layer.outputs):
        own, own_graph = name, graph
        if len(layer.outputs) > 1:
            own = _new_name(array.name)
            picks = {
                (own, *job.block): (operator.getitem, (name, *job.block), position)
                for job in layer.jobs
            }
            layers, dependencies = {**graph.layers, own: picks}, {**graph.dependencies, own: {name}}
            own_graph = HighLevelGraph(layers, dependencies)
        meta = np.empty((0,) * len(layer.chunks), array.dtype)
        yield da.Array(own_graph, own, layer.chunks, meta=meta)


def _new_name(prefix: str) -> str:
    return f"{prefix}-{uuid.uuid4().hex}"


def _parts(steps: Sequence[Step]) -> Iterator[tuple[Step, ...]]:
    """Each loop alone, and the stretches between them."""
    for is_loop, group in itertools.groupby(steps, lambda step: isinstance(step, Loop)):
        run = tuple(group)
        yield from [(loop,) for loop in run] if is_loop else [run]


def _read_first(steps: Sequence[Step]) -> frozenset[Array]:
    """The arrays that are read before they are assigned."""
    read: set[Array] = set()
    for step in reversed(list(leaves(steps))):
        if isinstance(step, Write):
            read.discard(step.array)
        else:
            read.update(arrays_read(step))
    return frozenset(read)


def _steps_per_pass(loop: Loop) -> int:
    stages = [step for step in loop.body if isinstance(step, Stage)]
    if any(stage.reducer for stage in stages):
        return 1  # each reduction across chunks would repeat all the steps before it
    most, count = min(_MOST_STEPS, _MOST_STAGES // len(stages)), loop.trips
    return max((k for k in range(2, most + 1) if count > _SHORT_LOOP or not count % k), default=1)
