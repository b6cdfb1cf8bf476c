"""What the user's schedule has already decided, and what follows from it for the other stages."""

from collections.abc import Mapping, Sequence

from fusejit.ir.program import Stage
from fusejit.schedule.nests import default_placement, hosts_among
from fusejit.schedule.state import At, Inline, Placement, StageState, With


def given_placements(stages: Sequence[StageState]) -> dict[StageState, Placement]:
    """The user's placements. A reader of a staged value stays in its kernel, so is inlined."""
    hosts = hosts_among(stages)
    given: dict[StageState, Placement] = {}
    confined: set[Stage] = set()
    for stage in stages:
        is_confined = not confined.isdisjoint(stage.definition.producers)
        if stage.touched or stage.placement or stage.factored_from or stage in hosts:
            place = stage.placement or default_placement(stage, hosts)
        elif is_confined and not stage.is_output:
            place = Inline()
        else:
            continue
        if isinstance(place, With) and isinstance(place.leader.placement, At):
            place = place.leader.placement
        given[stage] = place
        if isinstance(place, At) or (is_confined and place == Inline()):
            confined.add(stage.stage)
    return given


def groups_before(
    stages: Sequence[StageState], given: Mapping[StageState, Placement]
) -> dict[Stage, frozenset[StageState]]:
    """For each stage, the leaders of the user's groups of siblings that it depends on.

    A group can also hold a consumer of the stage, so moving the stage may close a cycle of kernels.
    """
    leaders = {s.stage: place.leader for s, place in given.items() if isinstance(place, With)}
    leaders |= {leader.stage: leader for leader in leaders.values()}
    found: dict[Stage, frozenset[StageState]] = {}
    for stage in stages:
        producers = stage.definition.producers
        direct = frozenset(leaders[producer] for producer in producers if producer in leaders)
        found[stage.stage] = direct.union(*(found[producer] for producer in producers))
    return found
