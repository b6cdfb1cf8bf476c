"""The decisions made so far about a segment's stages. Primitives edit this; `nests` reads it."""

from __future__ import annotations

import dataclasses
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from fusejit.errors import ScheduleError
from fusejit.graph.pipeline import Graph
from fusejit.immutable import immutable
from fusejit.ir.program import Block, Stage, load
from fusejit.ir.ranges import volume
from fusejit.ir.rewrite import post_order
from fusejit.schedule.nest import Axis, Loops, Memory, Swizzle, Target, describe
from fusejit.schedule.script import Script


@immutable
class Inline:
    """Substituted into each consumer."""


@immutable
class Root:
    """Computed whole, by a kernel of its own."""


@immutable
class At:
    """Computed in each iteration of `axis` of `host`, or before all its loops if that is None."""

    host: StageState
    axis: Axis | None
    memory: Memory = "local"


@immutable
class With:
    """Computed whole, in the loops of `leader`."""

    leader: StageState


Placement = Inline | Root | At | With


@dataclass(eq=False, repr=False)
class StageState:
    """Loads go on referring to `stage`, while `rfactor` and `cache` change its `definition`.

    A stage of partial results has `aliases`: its own loop for each that its total still reduces.
    """

    stage: Stage
    definition: Stage
    block: Block
    loops: Loops
    is_output: bool = False
    placement: Placement | None = None
    store: At | None = None
    slots: int = 1
    swizzle: Swizzle | None = None
    touched: bool = False
    is_cache: bool = False
    factored_from: StageState | None = None
    aliases: Mapping[Axis, Axis] = field(default_factory=dict)

    @property
    def name(self) -> str:
        return self.definition.name

    def error(self, complaint: str) -> ScheduleError:
        return ScheduleError(f"{describe(self.definition)} {complaint}")

    def __repr__(self) -> str:
        return f"<stage {self.name}>"


def default_loops(stage: Stage) -> Loops:
    axes = tuple(Axis(var.name) for var in stage.axes)
    reduce_axes = tuple(Axis(var.name, reduces=True) for var in stage.reduce_axes)
    return Loops(axes, reduce_axes, axes + reduce_axes)


def _main_writer(writers: Sequence[StageState]) -> StageState:
    """The last to write much of an array: not a boundary, nor what a loop starts from."""
    sizes = {writer: volume(writer.stage.shape) for writer in writers}
    return next(w for w in reversed(writers) if sizes[w] * 4 > max(sizes.values()))


class ScheduleState:
    """`stages` lists producers before consumers, block by block."""

    def __init__(self, graph: Graph, target: Target) -> None:
        self.target = target
        self.log = Script()
        self.is_users_turn = False
        self.start_from(graph)

    def start_from(self, graph: Graph) -> None:
        """Forget all decisions and take the stages of `graph`."""
        self.graph, self.blocks = graph, graph.blocks
        self.stages: list[StageState] = []
        self.by_name: dict[str, StageState] = {}
        self.caches: dict[tuple[str, StageState | None], StageState] = {}
        self._by_stage: dict[tuple[Block, Stage], StageState] = {}
        self._suffixes: dict[str, int] = {}
        for block in self.blocks:
            written = {write.stage for write in block.writes}
            for stage in block.stages:
                state = StageState(stage, stage, block, default_loops(stage), stage in written)
                self.stages.append(state)
                self._by_stage[block, stage] = state
        # The last binding of a name keeps it.
        for state in reversed(self.stages):
            if state.stage.name and state.stage.name not in self.by_name:
                self.by_name[state.stage.name] = state
        for state in [*self.output_stages(), *self.stages]:
            if self.by_name.get(state.name) is not state:
                self._give_name(state, state.name or ("out" if state.is_output else "t"))

    def _give_name(self, state: StageState, wanted: str) -> None:
        name = wanted
        while name in self.by_name or name == "t" != state.stage.name:
            self._suffixes[wanted] = self._suffixes.get(wanted, 0) + 1
            name = f"{wanted}{'_' * bool(state.stage.name)}{self._suffixes[wanted]}"
        state.definition = dataclasses.replace(state.definition, name=name)
        self.by_name[name] = state

    def add(self, stage: Stage, before: StageState) -> StageState:
        """Insert a new stage into the block of `before`."""
        state = StageState(stage, stage, before.block, default_loops(stage))
        self.stages.insert(self.stages.index(before), state)
        self._by_stage[before.block, stage] = state
        self._give_name(state, stage.name)
        return state

    def add_copy(self, state: StageState) -> StageState:
        """Give an output's writes to a new stage that copies it, so that it is free to move."""
        written, state.stage = state.stage, dataclasses.replace(state.stage)
        at = written.point
        body = tuple(load(state.stage, at, component) for component in range(len(written.body)))
        definition = Stage(written.name, written.axes, body, written.line)
        copy = StageState(written, definition, state.block, default_loops(definition), True)
        state.is_output = False
        self.stages.insert(self.stages.index(state) + 1, copy)
        self._by_stage |= {(state.block, each.stage): each for each in (state, copy)}
        self._give_name(copy, f"{state.name}_out")
        return copy

    def find(self, block: Block, stage: Stage) -> StageState:
        return self._by_stage[block, stage]

    def is_current(self, state: StageState) -> bool:
        return self._by_stage.get((state.block, state.stage)) is state

    def output_stages(self) -> list[StageState]:
        """The stage that gives each of the program's outputs its value, or else all written."""
        writers: dict[int, list[StageState]] = {}
        for block in self.blocks:
            for write in block.writes:
                writers.setdefault(write.array.slot, []).append(self.find(block, write.stage))
        slots = [array.slot for array in self.graph.program.outputs if array.slot in writers]
        return list(dict.fromkeys(_main_writer(writers[slot]) for slot in slots or writers))

    def producers(self, state: StageState) -> list[StageState]:
        return [self.find(state.block, stage) for stage in state.definition.producers]

    def consumers(self) -> dict[StageState, list[StageState]]:
        """The direct consumers of every stage."""
        found: dict[StageState, list[StageState]] = {state: [] for state in self.stages}
        for state in self.stages:
            for producer in self.producers(state):
                found[producer].append(state)
        return found

    def depends_on(self, consumer: StageState, producer: StageState) -> bool:
        if self.stages.index(consumer) <= self.stages.index(producer):
            return False
        return producer in post_order(self.producers(consumer), self.producers)

    def move_points(self, move: Callable[[At], At]) -> None:
        """Apply `move` to every compute point and storage point."""
        for state in self.stages:
            if isinstance(state.placement, At):
                state.placement = move(state.placement)
            if state.store is not None:
                state.store = move(state.store)

    def script(self) -> str:
        """The primitives applied so far, as the source of a schedule function."""
        made = (
            (axis, state.loops)
            for state in self.stages
            for step in state.loops.history
            for axis in (step.whole, step.outer, step.inner)
        )
        return self.log.text({axis: loops.plain_name(axis) for axis, loops in made})
