"""Joins staged values that share their loops into one member with several components."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from fusejit.errors import ScheduleError
from fusejit.ir.expr import Expr
from fusejit.ir.program import Load, Stage, load
from fusejit.ir.rewrite import post_order, rewrite
from fusejit.schedule.inlining import Inliner, element
from fusejit.schedule.nest import Member, Nest, Site, describe


def bundled(nest: Nest, leaders: Mapping[Stage, Stage]) -> Nest:
    """`nest`, with each member in `leaders` computed by the loops of its leader."""
    members = {member.stage: member for member in nest.members}
    groups = {stage: [member] for stage, member in members.items() if stage not in leaders}
    for follower, leader in leaders.items():
        groups[leader].insert(-1, members[follower])
    joined = {stage: _joined(group) for stage, group in groups.items()}
    bundled_in: dict[Stage, tuple[Stage, int]] = {}
    for stage, group in groups.items():
        first = 0
        for member in group:
            bundled_in[member.stage] = joined[stage].stage, first
            first += len(member.stage.body)

    def redirect(node: Expr) -> Expr:
        if not (
            isinstance(node, Load) and isinstance(node.source, Stage) and node.source in bundled_in
        ):
            return node
        bundle, first = bundled_in[node.source]
        return load(bundle, node.at, first + node.component)

    def moved(site: Site | None) -> Site | None:
        return site and Site(bundled_in.get(site.stage, (site.stage,))[0], site.depth)

    def redirected(member: Member) -> Member:
        definition = replace(member.definition, body=rewrite(member.definition.body, redirect))
        sites = moved(member.site), moved(member.store_site)
        return replace(member, definition=definition, site=sites[0], store_site=sites[1])

    in_order = _producers_first([redirected(member) for member in joined.values()])
    return replace(nest, root=redirected(nest.root), members=in_order)


def _joined(group: Sequence[Member]) -> Member:
    """The last of `group` leads. They read each other by computing the value again."""
    leader = group[-1]
    if len(group) == 1:
        return leader
    inliner = Inliner({member.stage: member.definition for member in group}.get)
    at = leader.definition.point
    values = inliner.expand(value for member in group for value in element(member.definition, at))
    stage = replace(leader.definition, body=values)
    names = tuple(member.name for member in group for _ in member.stage.body)
    return replace(leader, stage=stage, definition=stage, bundle=names)


def _producers_first(members: Sequence[Member]) -> tuple[Member, ...]:
    by_stage = {member.stage: member for member in members}

    def producers(member: Member) -> list[Member]:
        return [by_stage[stage] for stage in member.definition.producers if stage in by_stage]

    done: dict[Member, None] = {}
    for member in post_order(members, producers):
        if any(producer not in done for producer in producers(member)):
            raise ScheduleError(
                f"{describe(member.definition)} lies between two stages that share their loops. "
                "Use compute_at() on each, not compute_with()."
            )
        done[member] = None
    return tuple(done)
