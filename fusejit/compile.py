"""From a recorded program to its kernels and launches: every step, in order."""

from collections.abc import Callable
from contextlib import suppress

from fusejit.autoschedule import complete_schedule, scheduler_for
from fusejit.autoschedule.time_steps import best_factor
from fusejit.collector import without_collections
from fusejit.emit.code import KernelCode, Launches
from fusejit.errors import ScheduleError
from fusejit.graph.pipeline import build_graph
from fusejit.graph.sweeps import find_sweeps
from fusejit.immutable import immutable
from fusejit.ir.program import Program
from fusejit.planning.kernels import KernelWriter
from fusejit.planning.sequence import Sequencer
from fusejit.planning.slots import with_slots
from fusejit.planning.storage import Storage
from fusejit.planning.summary import StageInfo, summarise
from fusejit.schedule.gpu_limits import H100, Card
from fusejit.schedule.language import Schedule, apply_schedule
from fusejit.schedule.nest import Target
from fusejit.schedule.nests import build_nests
from fusejit.schedule.state import ScheduleState


@immutable
class PlannedProgram:
    """`kernels` are the distinct ones, in launch order. `script` is the schedule as source.

    The automatic scheduler has `variants` candidates to offer, some of which may be alike.
    """

    launches: Launches
    kernels: tuple[KernelCode, ...]
    script: str
    stages: tuple[StageInfo, ...]
    variants: int


@without_collections()
def plan_program(
    program: Program,
    target: Target,
    schedule: Callable[[Schedule], object] | None = None,
    fastmath: bool = False,
    variant: int = 0,
    symbolic: Program | None = None,
    card: Card = H100,
    on_kernel: Callable[[KernelCode], object] | None = None,
) -> PlannedProgram:
    """`on_kernel` is given each distinct kernel as soon as it is written, to compile it.

    Kernels that it is given are not for reading: one may have the names of another like it.
    """
    graph = build_graph(program, symbolic)

    def scheduled_by_user() -> ScheduleState:
        state = ScheduleState(graph, target)
        if schedule is not None and state.blocks:
            apply_schedule(state, schedule)
        return state

    state = scheduled_by_user()
    if schedule is None and (factor := best_factor(graph, target, variant)) > 1:
        Schedule(state).time_tile(factor)
    with suppress(ScheduleError):
        return _finish(state, fastmath, variant, card, on_kernel)
    # Automatic tiles are chosen from estimated boxes, and the true ones may not fit.
    return _finish(scheduled_by_user(), fastmath, variant, card, on_kernel, may_stage=False)


def _finish(
    state: ScheduleState,
    fastmath: bool,
    variant: int,
    card: Card,
    on_kernel: Callable[[KernelCode], object] | None,
    may_stage: bool = True,
) -> PlannedProgram:
    graph, target = state.graph, state.target
    sweeps = dict(find_sweeps(graph.steps))
    trips = {block: sweep.trips for block, sweep in sweeps.items()}
    complete_schedule(state, variant, trips, may_stage, card)

    storage = Storage(graph.temporaries(), graph.unshared)
    writer = KernelWriter(graph.program.name, target, fastmath, storage, card, on_kernel)
    nests = zip(state.blocks, build_nests(state), strict=True)
    code = {block: writer.write(block, own, sweeps.get(block)) for block, own in nests}
    sequencer = Sequencer(code, storage.spares, graph.initial_copies, writer.copy)
    return PlannedProgram(
        Launches(with_slots(sequencer.launches(graph.steps), storage.short_lived)),
        tuple(writer.distinct),
        state.script(),
        tuple(summarise(state, writer.names.items())),
        scheduler_for(target).variants,
    )
