"""Shared tiles are computed whole, even past the stage's edges, where that spares their tests.

A stage that reads only other tiles cannot go out of bounds if those hold all that it reads. So
only the stages that touch global memory test their coordinates, and they store zeros outside.
Nothing that is computed from those zeros is ever used.
"""

from fusejit.ir.index import Var, within
from fusejit.ir.program import Stage, loads
from fusejit.ir.ranges import holds
from fusejit.lower.frames import Frame
from fusejit.lower.halos import Inference


def fill_whole_tiles(inference: Inference) -> None:
    for member in inference.nest.members:
        frame = inference.frames[member.stage]
        if _is_plain_tile(member.stage, inference) and _stays_in_tiles(frame, inference):
            frame.guards = [guard for guard in frame.guards if guard not in frame.edge_guards]
            frame.edge_guards = []
            for node in loads(frame.values):
                assert isinstance(node.source, Stage)
                inference.frames[node.source].is_zeroed_outside = True


def _is_plain_tile(stage: Stage, inference: Inference) -> bool:
    """One that is a box, and is filled at once."""
    if stage not in inference.regions:
        return False
    region, member = inference.regions[stage], inference.frames[stage].member
    is_box = region.needed is region.box and not (region.slide or region.prefetch)
    return member.memory == "shared" and is_box


def _stays_in_tiles(frame: Frame, inference: Inference) -> bool:
    variables = inference.variables

    def is_guarded(var: Var) -> bool:
        return not variables.requirements[var].isdisjoint(frame.edge_guards)

    for node in loads(frame.values):
        source = node.source
        if not (isinstance(source, Stage) and _is_plain_tile(source, inference)):
            return False
        if inference.frames[source].member.site != frame.member.site:
            return False
        region = inference.regions[source]
        for place, size in zip(region.position(node.at), region.sizes, strict=True):
            unguarded = variables.definitions.expand(place, is_guarded)
            if place.lookups or not all(map(holds, within(unguarded, 0, size))):
                return False
    return bool(frame.edge_guards)
