"""Halo inference: from the root backwards, the box that each stage must compute at its site."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from fusejit.errors import ScheduleError
from fusejit.immutable import immutable
from fusejit.ir.index import ZERO, Index, Var
from fusejit.ir.program import Stage, loads
from fusejit.ir.simplify import substitute
from fusejit.lower.boxes import (
    Access,
    Slide,
    View,
    find_slide,
    fresh_part,
    in_whole_vectors,
    infer_extent,
    unwrap,
)
from fusejit.lower.frames import EARLIEST_START, Extent, Frame, LoopVariables
from fusejit.lower.hardware import Hardware
from fusejit.lower.mirrors import Mirror, find_mirror
from fusejit.lower.spreading import spread_over_threads
from fusejit.schedule.nest import (
    BLOCK_AXES,
    THREAD_AXES,
    Axis,
    Member,
    Nest,
    Target,
    describe,
)


@immutable
class Region:
    """What a stage keeps. `position` finds an element's place in `sizes` from its coordinates.

    `box` holds all that is read. `needed` is smaller if the stage mirrors its readers' loops, and
    `sizes` may round that up. `prefetch` is the counter of the loop that it runs ahead in.
    """

    box: tuple[Index, ...]
    needed: tuple[Index, ...]
    sizes: tuple[Index, ...]
    position: Callable[[tuple[Index, ...]], tuple[Index, ...]]
    accesses: tuple[Access, ...]
    slide: Slide | None
    prefetch: Var | None


@immutable
class Inference:
    """A kernel's loops and boxes. `counters` are those of the loops around its launch."""

    nest: Nest
    counters: frozenset[Var]
    variables: LoopVariables
    frames: Mapping[Stage, Frame]
    regions: Mapping[Stage, Region]


def infer_halos(nest: Nest, target: Target, leads: Mapping[int, int] | None = None) -> Inference:
    """The root's axes start earlier by their `leads`, if they have any."""
    return _Inferrer(nest, target).run(leads or {})


class _Inferrer:
    def __init__(self, nest: Nest, target: Target) -> None:
        self.nest = nest
        self.hardware = Hardware(target)
        self.variables = LoopVariables(self.hardware)
        self.frames: dict[Stage, Frame] = {}
        self.accesses: dict[Stage, list[Access]] = {member.stage: [] for member in nest.members}
        self.members = {member.stage: member for member in (*nest.members, nest.root)}
        # The counters of rolled loops are fixed for the whole launch.
        self.counters = frozenset(
            var
            for member in self.members.values()
            for value in member.definition.body
            for var in value.variables.difference(
                member.definition.axes, member.definition.reduce_axes
            )
        )

    def run(self, leads: Mapping[int, int]) -> Inference:
        root = Frame(self.nest.root, self.nest.root.loops, leads=leads)
        self._open(root, [Extent(ZERO, stop) for stop in root.member.definition.shape])
        regions = {member.stage: self._infer(member) for member in reversed(self.nest.members)}
        return Inference(self.nest, self.counters, self.variables, self.frames, regions)

    def _open(self, frame: Frame, extents: Sequence[Extent]) -> None:
        placed = (m for m in self.nest.members if m.site and m.site.stage is frame.member.stage)
        slid = [axis for member in placed if (axis := self._slide_axis(member))]
        at = self.variables.open_loops(frame, [extent.size for extent in extents], slid)
        self.variables.place(frame, extents, at)
        self._note_accesses(frame)

    def _note_accesses(self, frame: Frame) -> None:
        self.frames[frame.member.stage] = frame
        for node in loads(frame.values):
            if node.source in self.accesses:
                assert isinstance(node.source, Stage)
                self.accesses[node.source].append(Access(frame, node.at))

    def _slide_axis(self, member: Member) -> Axis | None:
        """The innermost serial loop of the host between the storage and compute points."""
        site, store = member.site, member.store_site
        if site is None or store is None:
            return None
        loops = self.members[site.stage].loops
        between = loops.order[store.depth if store.stage is site.stage else 0 : site.depth]
        serial = [axis for axis in between if not self.hardware.has(loops.bindings.get(axis))]
        return serial[-1] if serial else None

    def _infer(self, member: Member) -> Region:
        assert member.site is not None
        host, depth = self.frames[member.site.stage], member.site.depth
        shape = member.definition.shape
        # A reader that ranges have made constant may have dropped its load.
        accesses = self.accesses[member.stage] or [Access(host, (ZERO,) * len(shape))]
        innermost = next((lvl for lvl in reversed(host.levels[:depth]) if lvl.counter), None)
        carrier = innermost.counter if innermost else None
        may_slide = innermost is not None and innermost.axis is self._slide_axis(member)
        prefetch = self._prefetch_counter(member, host, carrier)

        frame = Frame(member, member.loops, host.counters(depth))
        view = self._view(frame, host, accesses, carrier if may_slide or prefetch else None)
        box = [infer_extent(accesses, axis, stop, view) for axis, stop in enumerate(shape)]
        slide = find_slide(accesses, box, shape, view, carrier) if carrier and may_slide else None
        frame.early = {
            var: max(access.reader.early.get(var, 0) for access in accesses)
            for var in frame.enclosing
            if var.start.constant == EARLIEST_START
        } | ({slide.counter: slide.early} if slide else {})
        frame.guards += [var.index + early for var, early in frame.early.items()]

        whole = tuple(extent.size for extent in box)
        if not slide and (mirror := self._mirror(member, accesses, box, view)):
            sizes, position = self._open_mirror(frame, mirror)
            return Region(whole, sizes, sizes, position, tuple(accesses), None, prefetch)
        if member.memory == "shared" and self.hardware.target == "cuda":
            has_vectors = any(each.loops.vectorized for each in self.members.values())
            box = in_whole_vectors(box, member, slide) if has_vectors else box
        fresh = fresh_part(box, slide)
        if member.memory != "local" and member.loops.is_plain and not self._nested_in(member)[1:]:
            threads = list(self.hardware.variables(THREAD_AXES))
            frame.loops = spread_over_threads(member.loops, [e.size for e in fresh], threads)
            frame.is_spread = True
        self._open(frame, fresh)

        def place(at: tuple[Index, ...]) -> tuple[Index, ...]:
            return tuple(
                view.expand(unwrap(index, stop) if extent.unwrapped else index) - extent.origin
                for index, stop, extent in zip(at, shape, box, strict=True)
            )

        sizes = tuple(extent.size for extent in box)
        return Region(whole, whole, sizes, place, tuple(accesses), slide, prefetch)

    def _view(
        self, frame: Frame, host: Frame, accesses: Sequence[Access], shifted: Var | None
    ) -> View:
        """Decide what is fixed at the site of `frame`, and give it the guards that apply there.

        The stage runs for other values of `shifted` than its readers do.
        """
        member, definitions = frame.member, self.variables.definitions
        hardware: tuple[str, ...] = BLOCK_AXES
        if member.memory == "local":
            # Threads that reduce together need one box between them.
            together = [
                member.loops.bindings.get(axis) for axis in member.loops.order if axis.reduces
            ]
            hardware += tuple(axis for axis in THREAD_AXES if axis not in together)
        fixed = self.counters.union(frame.enclosing, self.hardware.variables(hardware).values())
        invariant = fixed - {shifted}
        deeper = {level.counter for level in host.levels}.difference(frame.enclosing)
        # These may depend on a thread index, and are then not the block's to use: see `in_scope`.
        frame.outer_lets = host.outer_lets.union(
            var for var in host.lets if definitions.roots_of(var).isdisjoint(deeper)
        )

        def in_scope(var: Var) -> bool:
            known = var in frame.outer_lets or var not in definitions
            return known and definitions.roots_of(var) <= invariant

        readers = list(dict.fromkeys(access.reader for access in accesses))
        each = [reader.guards + reader.reduce_guards for reader in readers]
        frame.guards = [
            guard
            for guard in each[0]
            if all(guard in guards for guards in each) and all(map(in_scope, guard.variables))
        ]
        kept = {
            var
            for var in frame.outer_lets
            if in_scope(var) and self.variables.requirements[var].issubset(frame.guards)
        }

        def expand(index: Index) -> Index:
            return definitions.expand(
                index, lambda var: var not in kept and bool(definitions.roots_of(var) & fixed)
            )

        # Bases cancel only if all readers spell them alike.
        for axis in range(len(member.definition.axes)):
            if kept and len({expand(a.at[axis]).variables & kept for a in accesses}) > 1:
                kept.clear()
        return View(expand, lambda var: var in fixed or var in kept)

    def _prefetch_counter(self, member: Member, host: Frame, carrier: Var | None) -> Var | None:
        if member.slots == 1 or member.site is None:
            return None
        order = host.loops.order[: member.site.depth]
        if all(host.loops.bindings.get(axis) in BLOCK_AXES for axis in order) or (
            self.hardware.target == "cuda" and all(axis in host.loops.bindings for axis in order)
        ):
            raise ScheduleError(
                f"{describe(member.definition)} is double-buffered, but no serial loop of "
                f"{host.member.name!r} surrounds it. Use compute_at() on a loop that is not bound."
            )
        if carrier is None:
            return None
        first = next(k for k, level in enumerate(host.levels) if level.counter is carrier)
        for reader in self._nested_in(member):
            for source in reader.definition.producers:
                site = self.members[source].site if source in self.members else None
                if site and site.stage is host.member.stage and site.depth > first:
                    name = self.members[source].name
                    raise ScheduleError(
                        f"{describe(member.definition)} is filled ahead of time, but reads "
                        f"{name!r}, which is computed in the same loop. Use {name}.inline(), or "
                        f"place it in {member.name!r} or outside that loop."
                    )
        return carrier

    def _nested_in(self, outer: Member) -> list[Member]:
        found = [outer]
        for member in reversed(self.nest.members):
            if member.site and any(member.site.stage is host.stage for host in found):
                found.append(member)
        return found

    def _mirror(
        self, member: Member, accesses: Sequence[Access], box: Sequence[Extent], view: View
    ) -> Mirror | None:
        loops = member.loops
        scheduled = loops.history or loops.bindings or loops.unswitched or member.swizzle
        if scheduled or loops.reduce_axes or len(self._nested_in(member)) > 1:
            return None
        levels = {
            level.counter: level
            for frame in self.frames.values()
            for level in frame.levels
            if level.counter
        }
        threads = {var: axis for axis, var in self.hardware.variables(THREAD_AXES).items()}
        return find_mirror(accesses, box, view, self.variables.definitions, levels, threads)

    def _open_mirror(
        self, frame: Frame, mirror: Mirror
    ) -> tuple[tuple[Index, ...], Callable[[tuple[Index, ...]], tuple[Index, ...]]]:
        frame.loops = mirror.loops
        sizes = tuple(var.stop for var in mirror.variables)
        own = self.variables.open_loops(frame, sizes, ())
        renamed = dict(zip(mirror.variables, own, strict=True))
        at = [substitute(index, renamed) for index in mirror.at]
        self.variables.place(frame, [Extent(ZERO, ZERO)] * len(at), at)
        self._note_accesses(frame)
        positions = {**mirror.positions, frame.coordinates: tuple(own)}
        return sizes, positions.__getitem__
