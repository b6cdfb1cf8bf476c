"""Decides for each stage left alone whether it is inlined, staged in a tile, or cut off.

Stages are visited from consumers to producers, so every place where a stage would be evaluated
is known when its turn comes. Inlining wastes its cost at all of them but one. A stage that is
*cut off* is stored whole, and its readers load it from memory.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

from fusejit.autoschedule.footprints import Footprint, Span, spans_read, union
from fusejit.autoschedule.fusion import Fusion, Part, Place, Traffic
from fusejit.autoschedule.given import given_placements, groups_before
from fusejit.autoschedule.profile import Profile, profiles
from fusejit.autoschedule.repetition import Repetition
from fusejit.autoschedule.rules import (
    can_share_loops,
    fits_row,
    fits_tile,
    is_flattened,
    periodic_axes,
    repeats,
    rows_of,
)
from fusejit.autoschedule.scheduler import Costs
from fusejit.ir.index import Index, Var, dense_strides
from fusejit.ir.program import Array, Load, Stage
from fusejit.ir.rewrite import post_order
from fusejit.ir.simplify import substitute
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.nest import only_moves
from fusejit.schedule.nests import hosts_among
from fusejit.schedule.state import At, Inline, Placement, Root, ScheduleState, StageState, With

# Around a user's schedule, a cut is a surprise, so it has to save this many times more.
_MANUAL_PATIENCE = 16
# A value that is broadcast along the innermost loop is hoisted out of it, and costs this share.
_HOISTED_SHARE = 1 / 16
# A stored stage looks among so many of the latest kernels for loops to share.
_RECENT_KERNELS = 8
# Stages with so many loads gain nothing from sharing loops. Apart, like ones are compiled once.
_WIDE_STENCIL = 13


@dataclass(eq=False)
class _Kernel:
    fusion: Fusion
    is_manual: bool
    needed_by: set[_Kernel] = field(default_factory=set)


@dataclass
class _Demand:
    """The places in one kernel where a stage is read.

    `debt` is the waste that inlining its consumers has already cost.
    """

    footprint: Footprint
    places: dict[Place, None] = field(default_factory=dict)
    debt: float = 0


def place(state: ScheduleState, stages: Sequence[StageState], costs: Costs) -> list[Fusion]:
    """Places the stages of one block. Returns the kernels whose loops remain to be scheduled."""
    return _Placer(state, stages, costs).run()


class _Placer:
    def __init__(self, state: ScheduleState, stages: Sequence[StageState], costs: Costs) -> None:
        self._state, self._stages, self._costs = state, stages, costs
        self._profiles = profiles(stages, costs.has_direct_bins)
        self._hosts = hosts_among(stages)
        self._given = given_placements(stages)
        self._groups_before = groups_before(stages, self._given)
        self._demands: dict[Stage, dict[_Kernel, _Demand]] = {s.stage: {} for s in stages}
        self._kernels: dict[StageState, _Kernel] = {}
        self._recent: list[_Kernel] = []

    def run(self) -> list[Fusion]:
        for stage in reversed(self._stages):
            if stage in self._given:
                self._follow(stage, self._given[stage])
            elif stage.is_output:
                self._store(stage)
            elif self._demands[stage.stage]:
                self._choose(stage)
        return [kernel.fusion for kernel in self._kernels.values() if not kernel.is_manual][::-1]

    def _follow(self, stage: StageState, placement: Placement) -> None:
        match placement:
            case Inline():
                self._inline(stage, 0)
            case Root():
                self._lead(stage)
            case With(leader):
                self._join(stage, self._kernel_of(leader))
            case At():
                for kernel, demand in self._demands[stage.stage].items():
                    if kernel.is_manual:
                        self._stage_in(stage, kernel)
                    else:
                        # Its scheduler must not move what the user has placed elsewhere.
                        self._evaluate(stage, kernel, demand)

    def _choose(self, stage: StageState) -> None:
        profile, demands = self._profiles[stage.stage], self._demands[stage.stage]
        if any(self._kernels.get(leader) in demands for leader in self._groups_before[stage.stage]):
            # Cut off, it would both need that kernel and be needed by it.
            self._inline(stage, 0)
            return
        (kernel, demand), *others = demands.items()
        can_stage = not others and self._fits(stage, kernel, demand)
        has_room = all(self._has_room(k, profile.nodes * len(d.places)) for k, d in demands.items())
        if self._costs.stages_pads and can_stage and self._is_haloed_pad(profile, kernel, demand):
            self._stage_in(stage, kernel)
            return
        if self._is_later_pass(profile) and not all(map(_can_stage_lines, demands)):
            # In a kernel of its own, it has the pass before it staged.
            self._store(stage)
            return
        if self._costs.cuts_flattened and _is_flattened_stencil(profile, demands):
            self._store(stage)
            return
        if profile.is_reflection and not (can_stage or profile.is_private):
            # Its source is no larger, so that is the one to store.
            for source in map(self._profiles.__getitem__, profile.stage.producers):
                if source.is_private:
                    source.is_private, source.weight = False, profile.weight - profile.cost
            self._inline(stage, max(demand.debt for demand in demands.values()))
            return
        if has_room and not profile.has_long_reduction:
            limit = self._costs.staging if can_stage else self._costs.cutting
            if any(kernel.is_manual for kernel in demands):
                limit *= _MANUAL_PATIENCE
            extra = self._extra_evaluations(profile, demands.values())
            debt = max(demand.debt for demand in demands.values()) if extra else 0
            if profile.is_private or not profile.weight or debt + extra * profile.weight <= limit:
                self._inline(stage, debt + extra * profile.cost)
                return
        if can_stage and (leader := self._bundle_for(profile, kernel, demand)):
            StageHandle(self._state, stage).compute_with(leader.handle)
            leader.bundle.append(profile)
            self._evaluate_in(stage, kernel, leader)
        elif can_stage and self._has_room(kernel, profile.nodes):
            if not profile.is_window:
                kernel.fusion.rows = rows_of(kernel.fusion, demand.footprint)
            self._stage_in(stage, kernel)
        else:
            self._store(stage)

    def _is_haloed_pad(self, profile: Profile, kernel: _Kernel, demand: _Demand) -> bool:
        """Whether the stage pads an input that nothing else uses, for a stencil to read."""
        fusion, stage = kernel.fusion, profile.stage
        if not (only_moves(stage) and profile.cost and fusion.rows is None):
            return False
        (source,) = stage.sources
        others = (other for other in self._profiles.values() if other is not profile)
        is_alone = not any(
            source in (*other.stage.sources, *(write.array for write in other.writes))
            for other in others
        )
        has_halo = any(span.halo for span in demand.footprint if span.axis in fusion.long_axes)
        return is_alone and has_halo and not any(i.lookups for i in profile.loads[0].at)

    def _is_later_pass(self, profile: Profile) -> bool:
        """Whether the stage is a stencil over the reflection of something that is worth staging."""
        sources = [self._profiles[source] for source in profile.stage.producers]
        return any(
            source.is_reflection
            and (source.weight - source.cost) * (len(profile.loads) - 1) > self._costs.staging
            for source in sources
        )

    def _extra_evaluations(self, profile: Profile, demands: Iterable[_Demand]) -> float:
        """How often each element would be computed again, for a consumer of the same size."""
        total = 0.0
        for part, at in (place for demand in demands for place in demand.places):
            count, broadcast = repeats(part.profile, at, profile.stage.shape)
            if broadcast:
                # Storing a broadcast value costs next to nothing, so all of the work is waste.
                is_hoisted = part.profile.innermost in broadcast
                share = _HOISTED_SHARE if is_hoisted else 1
                total += self._costs.cutting / self._costs.staging * share
            total += count
        return max(total - 1, 0)

    def _has_room(self, kernel: _Kernel, nodes: int) -> bool:
        most = self._costs.most_nodes * (_MANUAL_PATIENCE if kernel.is_manual else 1)
        return kernel.fusion.nodes + nodes <= most

    def _fits(self, stage: StageState, kernel: _Kernel, demand: _Demand) -> bool:
        fusion, profile, footprint = kernel.fusion, self._profiles[stage.stage], demand.footprint
        if kernel.is_manual or len(fusion.staged) >= self._costs.most_staged:
            return False
        if profile.is_histogram or fusion.root.profile.is_histogram:
            return False
        if periodic_axes(demand.places, profile.stage.shape) is None:
            return False
        if fusion.rows is not None or not profile.is_window:
            return fits_row(fusion, profile, footprint, self._costs)
        return fits_tile(fusion, footprint, self._costs)

    def _bundle_for(self, profile: Profile, kernel: _Kernel, demand: _Demand) -> Part | None:
        """A staged value whose loops cover the stage's, and run before all its other readers."""
        if profile.has_long_reduction or not self._has_room(kernel, profile.nodes):
            return None
        for part in reversed(kernel.fusion.staged):
            places = [at for reader, at in demand.places if reader is part]
            if (
                part.shape == profile.stage.shape
                and union(part.footprint, demand.footprint, part.shape) == part.footprint
                and len(part.bundle) < self._costs.most_bundled
                and not part.profile.stage.reducer
                and (periodic_axes(demand.places, part.shape) or set()) <= part.periodic
                and places in ([], [part.point])
            ):
                return part
            if places:
                return None
        return None

    def _inline(self, stage: StageState, debt: float) -> None:
        if debt and stage.stage.name and stage not in self._given:
            StageHandle(self._state, stage).inline()
        for kernel, demand in self._demands[stage.stage].items():
            self._evaluate(stage, kernel, _Demand(demand.footprint, demand.places, debt))

    def _stage_in(self, stage: StageState, kernel: _Kernel) -> None:
        demand = self._demands[stage.stage][kernel]
        periodic = periodic_axes(demand.places, stage.stage.shape) or frozenset()
        part = replace(self._part(stage, demand.footprint), periodic=periodic)
        kernel.fusion.staged.append(part)
        self._evaluate_in(stage, kernel, part)

    def _evaluate_in(self, stage: StageState, kernel: _Kernel, part: Part) -> None:
        places = self._demands[stage.stage][kernel].places
        kernel.fusion.staged_reads += sum(reader is kernel.fusion.root for reader, _ in places)
        self._evaluate(stage, kernel, _Demand(part.footprint, {(part, part.point): None}))

    def _store(self, stage: StageState) -> None:
        """Compute the whole stage: in the loops of another if they suit it, else in its own."""
        handle = StageHandle(self._state, stage)
        is_free = not self._groups_before[stage.stage]
        for kernel in reversed(self._recent[-_RECENT_KERNELS:]):
            if is_free and self._can_join(stage, kernel):
                handle.compute_with(kernel.fusion.root.handle)
                self._join(stage, kernel)
                return
        if not stage.is_output:
            handle.compute_root()
        self._lead(stage)

    def _can_join(self, stage: StageState, kernel: _Kernel) -> bool:
        profile, demands = self._profiles[stage.stage], self._demands[stage.stage]
        root = kernel.fusion.root
        if not (can_share_loops(profile, root.profile) and self._has_room(kernel, profile.nodes)):
            return False
        if kernel not in demands and self._is_better_apart(profile, kernel.fusion):
            return False
        if kernel in demands and (
            profile.has_long_reduction or list(demands[kernel].places) != [(root, root.point)]
        ):
            return False
        later = (reader for reader in demands if reader is not kernel)
        return kernel not in post_order(later, lambda reader: reader.needed_by)

    def _is_better_apart(self, profile: Profile, fusion: Fusion) -> bool:
        if any(map(self._is_wide, (profile, fusion.root.profile))):
            return True
        others = (part.profile for part in (fusion.root, *fusion.siblings))
        return self._costs.parts_repeats and self._repetition.keeps_apart(profile, others)

    @cached_property
    def _repetition(self) -> Repetition:
        return Repetition(
            self._profiles, lambda each: each.has_long_reduction or self._is_later_pass(each)
        )

    def _is_wide(self, profile: Profile) -> bool:
        sources = map(self._profiles.__getitem__, profile.stage.producers)
        parts = (profile, *(source for source in sources if source.is_private))
        return any(
            len(part.stage.sources) == 1
            and len(part.loads) * (1 + self._is_later_pass(part)) >= _WIDE_STENCIL
            for part in parts
        )

    def _kernel_of(self, stage: StageState) -> _Kernel:
        if stage not in self._kernels:
            is_manual = stage in self._hosts or not stage.loops.is_plain
            root = self._part(stage, _identity(stage.definition))
            self._kernels[stage] = _Kernel(Fusion(root), is_manual)
            if not (is_manual or self._groups_before[stage.stage]):
                self._recent.append(self._kernels[stage])
        return self._kernels[stage]

    def _lead(self, stage: StageState) -> None:
        self._compute_whole(stage, self._kernel_of(stage))

    def _join(self, stage: StageState, kernel: _Kernel) -> None:
        fusion = kernel.fusion
        fusion.siblings.append(self._part(stage, _identity(stage.definition)))
        own = zip(fusion.root.point, fusion.root.shape, stage.stage.shape, strict=False)
        fusion.tests.update(index for index, extent, other in own if extent is not other)
        self._compute_whole(stage, kernel)

    def _compute_whole(self, stage: StageState, kernel: _Kernel) -> None:
        profile, root = self._profiles[stage.stage], kernel.fusion.root
        point = root.point
        self._evaluate(stage, kernel, _Demand(_identity(profile.stage), {(root, point): None}))
        itemsize = max(dtype.itemsize for dtype in profile.stage.dtypes)
        renaming = dict(zip(stage.stage.axes, point, strict=False))
        for write in profile.writes:
            at = tuple(substitute(index, renaming) for index in write.at)
            array = write.array
            store = Traffic(root, array.name, at, array.strides, itemsize, True, array.phase)
            kernel.fusion.traffic.append(store)
        if profile.writes:
            strides = profile.writes[0].array.strides
        else:
            strides = dense_strides(profile.stage.shape, profile.order)
            kernel.fusion.traffic.append(Traffic(root, "", point, strides, itemsize, True))
        for reader, demand in self._demands[stage.stage].items():
            if reader is not kernel:
                kernel.needed_by.add(reader)
                for part, at in demand.places:
                    if profile.writes:
                        moved = dict(zip(stage.stage.axes, at, strict=True))
                        at = tuple(substitute(index, moved) for index in profile.writes[0].at)
                    reader.fusion.traffic.append(Traffic(part, "", at, strides, itemsize))

    def _evaluate(self, stage: StageState, kernel: _Kernel, demand: _Demand) -> None:
        """Count the computing of `stage` at each place of `demand`, and what that reads."""
        profile, fusion = self._profiles[stage.stage], kernel.fusion
        definition = profile.stage
        fusion.cost += profile.cost * len(demand.places)
        fusion.nodes += profile.nodes * len(demand.places)
        spans = dict(zip(definition.axes, demand.footprint, strict=True))
        spans |= {axis: Span.whole(axis.stop) for axis in definition.reduce_axes}
        reached: dict[Load, list[Place]] = {}
        for part, at in demand.places:
            point = _renaming(profile, part, at)
            if part is fusion.root:
                fusion.tests.update(substitute(test, point) for test in profile.tests)
            for node in profile.loads_at(point):
                moved = tuple(substitute(index, point) for index in node.at)
                reached.setdefault(node, []).append((part, moved))
        for node, places in reached.items():
            source = node.source
            footprint = spans_read(node.at, source.shape, spans)
            if isinstance(source, Array):
                known = fusion.inputs.get(source, footprint)
                fusion.inputs[source] = union(known, footprint, source.shape)
                layout = source.strides, source.dtype.itemsize, False, source.phase
                fusion.traffic += [Traffic(part, source.name, at, *layout) for part, at in places]
                continue
            wanted = self._demands[source].setdefault(kernel, _Demand(footprint))
            wanted.footprint = union(wanted.footprint, footprint, source.shape)
            wanted.places |= dict.fromkeys(places)
            wanted.debt = max(wanted.debt, demand.debt)

    def _part(self, stage: StageState, footprint: Footprint) -> Part:
        handle = StageHandle(self._state, stage)
        return Part(handle, self._profiles[stage.stage], footprint, stage.loops.axes)


def _is_flattened_stencil(profile: Profile, demands: Mapping[_Kernel, _Demand]) -> bool:
    """Lowering finds the rows of one flattened array, but not their borders or those of several."""
    return any(
        (profile.has_borders or (profile.is_shifted and kernel.fusion.tests))
        and not kernel.is_manual
        and any(is_flattened(at) for _, at in demand.places)
        for kernel, demand in demands.items()
    )


def _can_stage_lines(kernel: _Kernel) -> bool:
    return kernel.is_manual or (kernel.fusion.root.profile.is_window and kernel.fusion.rows is None)


def _identity(stage: Stage) -> Footprint:
    return tuple(Span(axis, 1, 0, 0) for axis in range(len(stage.axes)))


def _renaming(profile: Profile, part: Part, at: tuple[Index, ...]) -> dict[Var, Index]:
    """The variables of `profile` in terms of those of `part`, where it is evaluated at `at`."""
    point = dict(zip(profile.stage.axes, at, strict=False))
    if profile.has_long_reduction and part.profile.has_long_reduction:
        shared = zip(profile.stage.reduce_axes, part.profile.stage.reduce_axes, strict=False)
        point |= {own: other.index for own, other in shared}
    return {var: index for var, index in point.items() if index is not var.index}
