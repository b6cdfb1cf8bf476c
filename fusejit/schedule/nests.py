"""Turns the decisions about a block's stages into one checked `Nest` for each kernel."""

import dataclasses
import graphlib
from collections.abc import Sequence

from fusejit.ir.program import Block, Stage
from fusejit.ir.rewrite import post_order
from fusejit.schedule.bundles import bundled
from fusejit.schedule.grid_reduction import split_grid_reduction
from fusejit.schedule.inlining import Inliner, inline_pivots
from fusejit.schedule.legality import check_nest, check_stage, not_enclosed
from fusejit.schedule.nest import BLOCK_AXES, Member, Nest, Site
from fusejit.schedule.siblings import join
from fusejit.schedule.state import At, Inline, Placement, Root, ScheduleState, StageState, With


def build_nests(state: ScheduleState) -> tuple[tuple[Nest, ...], ...]:
    """For each block, its kernels in launch order."""
    stages: dict[Block, list[StageState]] = {block: [] for block in state.blocks}
    for stage in state.stages:
        stages[stage.block].append(stage)
    return tuple(_BlockNests(state, block, stages[block]).build() for block in state.blocks)


def nest_around(state: ScheduleState, stage: StageState) -> Nest:
    """The kernel that computes `stage`, under the decisions made so far."""
    nests = _BlockNests(state, stage.block, [s for s in state.stages if s.block is stage.block])
    root = nests.kernel[stage]
    return nests.nest(root, [other for other, owner in nests.kernel.items() if owner is root])


def hosts_among(stages: Sequence[StageState]) -> set[StageState]:
    """The stages that have others placed in their loops."""
    hosts = {s.placement.host for s in stages if isinstance(s.placement, At)}
    hosts |= {s.placement.leader for s in stages if isinstance(s.placement, With)}
    return hosts | {s.factored_from for s in stages if s.factored_from is not None}


def default_placement(stage: StageState, hosts: set[StageState]) -> Placement:
    """Where a stage goes that was not placed. `hosts` have other stages placed in their loops."""
    if stage.loops.bound_to(BLOCK_AXES):
        return Root()
    if (total := stage.factored_from) is not None and total.placement != Inline():
        return At(total, total.loops.order[-1] if total.loops.order else None)
    has_loops = stage.loops.history or stage.loops.bindings or stage in hosts
    return Root() if stage.is_output or (has_loops and total is None) else Inline()


class _BlockNests:
    def __init__(self, state: ScheduleState, block: Block, stages: list[StageState]) -> None:
        self.state, self.block, self.stages = state, block, stages
        hosts = hosts_among(stages)
        self.placement = {s: s.placement or default_placement(s, hosts) for s in stages}
        hosts = {place.host for place in self.placement.values() if isinstance(place, At)}
        for stage in stages:
            check_stage(stage, self.placement, hosts)
        # Until its nest is checked, the sibling of a staged value is staged beside it.
        self.leaders = {
            stage: place.leader
            for stage, place in self.placement.items()
            if isinstance(place, With) and isinstance(self.placement[place.leader], At)
        }
        self.placement |= {stage: self.placement[lead] for stage, lead in self.leaders.items()}
        self.kernel = {s: self._root_of(s) for s in stages if self.placement[s] != Inline()}

    def _root_of(self, stage: StageState) -> StageState:
        seen = {stage}
        while isinstance(place := self.placement[stage], At | With):
            stage = place.host if isinstance(place, At) else place.leader
            if stage in seen:
                raise stage.error("is placed inside itself. Use compute_root() on it.")
            seen.add(stage)
        return stage

    def build(self) -> tuple[Nest, ...]:
        contents: dict[StageState, list[StageState]] = {}
        for stage, root in self.kernel.items():
            contents.setdefault(root, []).append(stage)
        nests = {root: self.nest(root, contents[root]) for root in contents}
        needs = {root: self._needs(root, nest) for root, nest in nests.items()}
        try:
            graphlib.TopologicalSorter(needs).prepare()
        except graphlib.CycleError as cycle:
            raise cycle.args[1][0].error(
                "shares a kernel with a stage that needs it finished first. "
                "Use compute_root() on each."
            ) from None
        # Depth first, a result is used while it is in the cache, and its memory is soon free again.
        needed = {need for found in needs.values() for need in found}
        order = post_order((root for root in needs if root not in needed), needs.__getitem__)
        target = self.state.target
        return tuple(part for root in order for part in split_grid_reduction(nests[root], target))

    def _needs(self, root: StageState, nest: Nest) -> list[StageState]:
        """The roots of the other kernels whose results `nest` reads."""
        needs, staged = [], {member.stage for member in nest.members}
        for reader in (*nest.members, nest.root):
            for source in reader.definition.producers:
                if source in staged:
                    continue
                producer = self.state.find(self.block, source)
                if (owner := self.kernel[producer]) is root:
                    continue
                if isinstance(self.placement[producer], At):
                    raise not_enclosed(producer.definition, reader, [])
                needs.append(owner)
        return needs

    def _is_among_terms(self, stage: StageState) -> bool:
        """Whether `stage` is computed inside a loop that is reduced."""
        place = self.placement[stage]
        if not isinstance(place, At):
            return False
        order = place.host.loops.order
        around = () if place.axis is None else order[: order.index(place.axis) + 1]
        return any(axis.reduces for axis in around) or self._is_among_terms(place.host)

    def nest(self, root: StageState, stages: list[StageState]) -> Nest:
        group = [root, *(s for s in stages if isinstance(self.placement[s], With))]

        def definition_of(source: Stage) -> Stage | None:
            stage = self.state.find(self.block, source)
            # A sibling is still being written, so its readers compute it again.
            if stage not in self.kernel or stage in group:
                return stage.definition
            # A cache serves the kernel that it is placed in. Others read the array.
            is_placed_cache = stage.is_cache and isinstance(self.placement[stage], At)
            return stage.definition if is_placed_cache and self.kernel[stage] is not root else None

        inliner = Inliner(definition_of)

        def follows_terms(source: Stage) -> Stage | None:
            stage = self.state.find(self.block, source)
            return stage.definition if self._is_among_terms(stage) else definition_of(source)

        def expanded(definition: Stage) -> Stage:
            body = inliner.expand(definition.body)
            body = inline_pivots(body, definition.reduce_axes, Inliner(follows_terms))
            return dataclasses.replace(definition, body=body)

        joined, loops, results = join(group)

        def site(point: At) -> Site:
            host = point.host
            order = host.loops.order
            depth = 0 if point.axis is None else order.index(point.axis) + 1
            if host not in group:
                return Site(host.stage, depth)
            if host is not root and len(order) != len(loops.order):
                depth = len(loops.order) if depth == len(order) else depth
            return Site(root.stage, min(depth, len(loops.order)))

        members = [
            Member(
                stage.stage,
                expanded(stage.definition),
                stage.loops,
                site(place),
                site(stage.store) if stage.store else None,
                place.memory,
                stage.slots,
                stage.swizzle,
            )
            for stage in stages
            if isinstance(place := self.placement[stage], At)
        ]
        top = Member(root.stage, expanded(joined), loops)
        nest = Nest(top, tuple(members), results, tuple(inliner.inlined.values()))
        check_nest(nest)
        if leaders := {s.stage: self.leaders[s].stage for s in stages if s in self.leaders}:
            nest = bundled(nest, leaders)
        return _without_unread_members(nest)


def _without_unread_members(nest: Nest) -> Nest:
    """Ranges can decide a `Select`, and so drop the only load of a stage."""
    read = set(nest.root.definition.producers)
    for member in reversed(nest.members):
        if member.stage in read:
            read.update(member.definition.producers)
    return dataclasses.replace(nest, members=tuple(m for m in nest.members if m.stage in read))
