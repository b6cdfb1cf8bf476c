"""From a recorded program to its launches: every step of planning, in order."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass

from fusejit.emit.code import KernelCode, Launches
from fusejit.errors import ScheduleError
from fusejit.ir.program import Block, Loop, Program, Step
from fusejit.planning.blocks import gather_blocks
from fusejit.planning.kernels import KernelWriter
from fusejit.planning.liveness import arrays_in, unshared
from fusejit.planning.recomputing import with_recomputable_outputs, with_staged_outputs
from fusejit.planning.seeds import Seeds, without_seeds
from fusejit.planning.sequence import Sequencer
from fusejit.planning.storage import Storage
from fusejit.planning.summary import StageInfo, summarise
from fusejit.planning.sweeps import find_sweeps
from fusejit.planning.symbols import with_symbols
from fusejit.planning.temporaries import Temporaries, with_slots
from fusejit.planning.time_tiling import best_factor, unrolled
from fusejit.schedule.auto import SCHEDULERS, complete_schedule
from fusejit.schedule.language import Schedule, apply_schedule
from fusejit.schedule.nest import Target
from fusejit.schedule.nests import build_nests
from fusejit.schedule.state import ScheduleState


@dataclass(frozen=True)
class PlannedProgram:
    """`kernels` are the distinct ones, in launch order. `script` is the schedule as source.

    The automatic scheduler has `variants` candidates to offer, some of which may be alike.
    """

    launches: Launches
    kernels: tuple[KernelCode, ...]
    script: str
    stages: tuple[StageInfo, ...]
    variants: int


class Draft:
    """A program gathered into blocks, ready to be scheduled. `time_tile` gathers `steps` anew."""

    def __init__(self, program: Program, target: Target) -> None:
        self._program = program = with_symbols(program)
        self.temporaries = Temporaries(arrays_in(program.steps))
        blocks = self._adopt(
            with_recomputable_outputs(gather_blocks(program.steps, self.temporaries))
        )
        self.state = ScheduleState(blocks, target, program.outputs, self._retile)

    def time_tiled(self, factor: int) -> tuple[Step, ...]:
        tiles: set[Loop] = set()
        steps = unrolled(self._program.steps, factor, tiles)
        return with_staged_outputs(gather_blocks(steps, self.temporaries, tiles), tiles)

    def _retile(self, factor: int) -> list[Block]:
        return self._adopt(self.time_tiled(factor))

    def _adopt(self, steps: Sequence[Step]) -> list[Block]:
        self.unshared = unshared(arrays_in(steps))
        self.seeds: Seeds = {}
        self.steps = without_seeds(steps, self.seeds)
        return list(_blocks(self.steps))


def plan_program(
    program: Program,
    target: Target,
    schedule: Callable[[Schedule], object] | None = None,
    fastmath: bool = False,
    variant: int = 0,
) -> PlannedProgram:
    def drafted() -> Draft:
        draft = Draft(program, target)
        if schedule is not None and draft.state.blocks:
            apply_schedule(draft.state, schedule)
        return draft

    draft = drafted()
    if schedule is None and (k := best_factor(draft.steps, draft.time_tiled, target, variant)) > 1:
        Schedule(draft.state).time_tile(k)
    with suppress(ScheduleError):
        return _finish(program, draft, fastmath, variant)
    # Automatic tiles are chosen from estimated boxes, and the true ones may not fit.
    return _finish(program, drafted(), fastmath, variant, may_stage=False)


def _finish(
    program: Program, draft: Draft, fastmath: bool, variant: int, may_stage: bool = True
) -> PlannedProgram:
    state, steps, target = draft.state, draft.steps, draft.state.target
    sweeps = dict(find_sweeps(steps))
    trips = {block: sweep.trips for block, sweep in sweeps.items()}
    complete_schedule(state, variant, trips, may_stage)

    storage = Storage(draft.temporaries, draft.unshared)
    writer = KernelWriter(program.name, target, fastmath, storage)
    nests = zip(state.blocks, build_nests(state), strict=True)
    code = {block: writer.write(block, own, sweeps.get(block)) for block, own in nests}
    launches = Sequencer(code, storage.spares, draft.seeds, writer.copy).launches(steps)
    return PlannedProgram(
        Launches(with_slots(launches, storage.short_lived)),
        tuple(writer.distinct.values()),
        state.script(),
        tuple(summarise(state, writer.names.items())),
        SCHEDULERS[target].variants,
    )


def _blocks(steps: Sequence[Step]) -> Iterator[Block]:
    for step in steps:
        if isinstance(step, Loop):
            yield from _blocks(step.body)
        elif isinstance(step, Block):
            yield step
