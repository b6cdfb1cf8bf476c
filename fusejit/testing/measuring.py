"""Tries a placement for a stage that is still at the root, to see what halo inference gives."""

from dataclasses import dataclass

from fusejit.ir.index import Index
from fusejit.ir.ranges import volume
from fusejit.lower.halos import Inference, infer_halos
from fusejit.lower.limits import crossing_threads
from fusejit.schedule.nest import BLOCK_AXES, Nest
from fusejit.schedule.nests import nest_around
from fusejit.schedule.state import At, Root, ScheduleState, StageState, With


@dataclass(frozen=True)
class Box:
    """The part of a stage that one place needs. `evaluations` counts elements over the launch."""

    sizes: tuple[Index, ...]
    bytes: int
    evaluations: int
    slides: bool


def measure_box(state: ScheduleState, stage: StageState, placement: At | With) -> Box | None:
    """The box that `stage` would have on a GPU, unless other threads would read its memory."""
    nest = _nest_if(state, stage, placement)
    member = next((member for member in nest.members if stage.name in member.names), None)
    if member is None:
        return None
    inference, memory = infer_halos(nest, "cuda"), member.memory
    frame, region = inference.frames[member.stage], inference.regions[member.stage]
    if memory == "local" and crossing_threads(member, inference):
        return None
    # A stage that joins another can widen the halos of those that are already placed.
    if isinstance(placement, With) and _shares_locals(inference):
        return None
    hardware = inference.variables.hardware
    repeats = volume(counter.stop for counter in frame.enclosing) * volume(
        extent
        for axis, extent in hardware.extents.items()
        if axis in BLOCK_AXES or memory == "local"
    )
    itemsize = sum(dtype.itemsize for dtype in stage.stage.dtypes)
    count = volume(region.box)
    return Box(region.box, count * itemsize, count * repeats, region.slide is not None)


def would_share_locals(state: ScheduleState, sibling: StageState, root: StageState) -> bool:
    """A wider sibling can give a loop of one thread several, which may then share elements."""
    return _shares_locals(infer_halos(_nest_if(state, sibling, With(root)), "cuda"))


def _shares_locals(inference: Inference) -> bool:
    members = inference.nest.members
    return any(m.memory == "local" and crossing_threads(m, inference) for m in members)


def _nest_if(state: ScheduleState, stage: StageState, placement: At | With) -> Nest:
    stage.placement = placement
    try:
        return nest_around(state, stage)
    finally:
        stage.placement = Root()
