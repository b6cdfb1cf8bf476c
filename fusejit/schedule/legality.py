"""Checks that need the whole schedule. Those that need inferred boxes are in `lower.limits`."""

from collections.abc import Mapping, Sequence, Set

from fusejit.errors import ScheduleError
from fusejit.ir.program import Stage
from fusejit.schedule.nest import BLOCK_AXES, Member, Nest, Site, describe
from fusejit.schedule.state import At, Inline, Placement, Root, StageState, With


def check_stage(
    stage: StageState, placement: Mapping[StageState, Placement], hosts: Set[StageState]
) -> None:
    place = placement[stage]
    match place:
        case At(host) if placement[host] == Inline():
            raise stage.error(
                f"is computed inside {host.name!r}, which is inlined and has no loops. "
                "Place it in a consumer of that stage."
            )
        case With(leader) if isinstance(placement[leader], At):
            _check_staged_sibling(stage, leader, stage in hosts)
        case With(leader) if placement[leader] != Root():
            raise stage.error(
                f"shares the loops of {leader.name!r}, which has no kernel of its own. "
                f"Use {leader.name}.compute_root()."
            )
        case At(_, _, memory):
            if stage.swizzle and memory != "shared":
                raise stage.error('is swizzled, which needs compute_at(..., memory="shared").')
            return
    asked = {"store_at": stage.store, "double_buffer": stage.slots > 1, "swizzle": stage.swizzle}
    for primitive in filter(asked.get, asked):
        raise stage.error(f"has no buffer inside a kernel for {primitive}. Use compute_at() too.")


def _check_staged_sibling(stage: StageState, leader: StageState, is_host: bool) -> None:
    obstacles = {
        "it is an output": stage.is_output,
        "their shapes differ": stage.stage.shape != leader.stage.shape,
        f"{leader.name!r} is a reduction": leader.definition.reducer,
        "its own loops are scheduled": is_host or stage.loops.history or stage.loops.bindings,
    }
    for obstacle in filter(obstacles.get, obstacles):
        raise stage.error(
            f"cannot be staged in the loops of {leader.name!r}: {obstacle}. "
            f"Use {leader.name}.compute_root()."
        )


def check_nest(nest: Nest) -> None:
    members = {member.stage: member for member in (*nest.members, nest.root)}
    readers: dict[Stage, list[Member]] = {stage: [] for stage in members}
    for member in members.values():
        for source in member.definition.producers:
            readers.get(source, []).append(member)
    for member in nest.members:
        assert member.site is not None
        _check_blocks(member, nest.root)
        _check_store_site(member, members)
        for reader in readers[member.stage]:
            if not _encloses(member.site, reader, members):
                legal = [
                    _spell(member, members[host.stage], host.depth)
                    for host in _places_around(reader, members)
                    if all(_encloses(host, other, members) for other in readers[member.stage])
                ]
                raise not_enclosed(member.definition, reader, legal)


def not_enclosed(stage: Stage, reader: Member, legal: Sequence[str]) -> ScheduleError:
    places = "".join(f"\n  {place}" for place in [*legal, f"{stage.name}.compute_root()"])
    return ScheduleError(
        f"{describe(stage)} is computed in a loop that does not enclose its consumer "
        f"{reader.name!r}. The legal places are:{places}\n  {stage.name}.inline()"
    )


def _places_around(member: Member, members: Mapping[Stage, Member]) -> list[Site]:
    """Every place from the innermost loop of `member` outward."""
    places = []
    site: Site | None = Site(member.stage, len(member.loops.order))
    while site is not None:
        places += [Site(site.stage, depth) for depth in range(site.depth, -1, -1)]
        site = members[site.stage].site
    return places


def _encloses(site: Site, member: Member, members: Mapping[Stage, Member]) -> bool:
    return site in _places_around(member, members)


def _spell(member: Member, host: Member, depth: int) -> str:
    axis = host.loops.order[depth - 1] if depth else None
    return f"{member.name}.compute_at({host.name}, {axis})"


def _check_blocks(member: Member, root: Member) -> None:
    assert member.site is not None
    what = f"{describe(member.definition)} is in {member.memory} memory"
    for axis in member.loops.bound_to(BLOCK_AXES):
        raise ScheduleError(
            f"{what}, but binds {axis} to {member.loops.bindings[axis]}, so it would be read "
            f"across blocks. Bind it to a thread axis, or use {member.name}.compute_root()."
        )
    blocks = root.loops.bound_to(BLOCK_AXES)
    depth = root.loops.order.index(blocks[-1]) + 1 if blocks else 0
    if member.site.stage is root.stage and member.site.depth < depth:
        raise ScheduleError(
            f"{what}, but {root.name!r} reads it across blocks, along "
            f"{root.loops.bindings[blocks[-1]]}. Use {member.name}.compute_at({root.name}, "
            f'{blocks[-1]}, memory="{member.memory}") or {member.name}.compute_root().'
        )


def _check_store_site(member: Member, members: Mapping[Stage, Member]) -> None:
    if member.store_site is None:
        return
    around = _places_around(member, members)[len(member.loops.order) + 1 :]
    if member.store_site not in around:
        raise ScheduleError(
            f"{describe(member.definition)} is stored in a loop that does not enclose the one "
            "it is computed in. Give store_at() that loop or one outside it."
        )
