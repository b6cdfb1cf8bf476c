"""Places each stage at random, among the places that are legal for it.

Stages are visited from consumers to producers, so the loops around every reader of a stage are
settled when its turn comes. Halo inference measures the box at the chosen place, which decides
the memories that can hold it and the roles that its loops can take.
"""

from __future__ import annotations

import math
from collections import Counter
from dataclasses import dataclass, field

from fusejit.errors import ScheduleError
from fusejit.ir.program import loads
from fusejit.ir.ranges import evaluate, volume
from fusejit.ir.rewrite import post_order
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.nest import BLOCK_AXES, Axis, Memory
from fusejit.schedule.siblings import reduce_alike, reduces_plainly
from fusejit.schedule.state import At, Root, ScheduleState, StageState, With
from fusejit.testing.choices import Chooser
from fusejit.testing.measuring import Box, measure_box, would_share_locals
from fusejit.testing.random_loops import Resources, draw_loops

# Recomputation multiplies along a chain. These keep both kernels and their runs short.
_MOST_INLINED_COPIES = 27
_MOST_RECOMPUTATION = 12
_FEW_ELEMENTS = 64
# A few times below the limits, for slots, padding and the siblings that are yet to join.
_MOST_BUFFER_BYTES = 16 * 1024
_MOST_WIDENING = 4
_DEEPEST_NEST = 12

# How often each placement is tried first. Halos, and so most of lowering, come from reuse.
_PLACES = {"automatic": 4, "inline": 2, "at": 6, "root": 1, "with": 2}
_REUSED_PLACES = {"automatic": 1, "inline": 1, "at": 6, "slide": 8, "root": 1, "with": 1}
_OUTPUT_PLACES = {"automatic": 1, "root": 6, "with": 12}
_READ_OUTPUT_PLACES = {"automatic": 1, "root": 4, "with": 6, "tile": 10}
_MEMORIES: tuple[Memory, ...] = ("shared", "local", "shared", "local", "global", "shared")


@dataclass(frozen=True)
class _Site:
    """Inside the first `depth` loops of `host`."""

    host: StageState
    depth: int

    @property
    def axes(self) -> tuple[Axis, ...]:
        return self.host.loops.order[: self.depth]

    @property
    def axis(self) -> Axis | None:
        return self.axes[-1] if self.depth else None

    @property
    def is_serial(self) -> bool:
        return self.axis is not None and self.axis not in self.host.loops.bindings

    @property
    def is_whole_block(self) -> bool:
        return all(self.host.loops.bindings.get(axis) in BLOCK_AXES for axis in self.axes)


@dataclass(eq=False)
class _Kernel:
    root: StageState
    resources: Resources = field(default_factory=Resources)
    buffer_bytes: int = 0
    needs: set[_Kernel] = field(default_factory=set)
    sites: list[_Site] = field(default_factory=list)
    keeps_reduce_loops: bool = True
    has_locals: bool = False

    def has_room(self, box: Box) -> bool:
        return self.buffer_bytes + box.bytes <= _MOST_BUFFER_BYTES


@dataclass
class _Demand:
    """The stages whose loops read a stage, and how often in code and at run time."""

    readers: dict[StageState, None] = field(default_factory=dict)
    copies: int = 0
    evaluations: int = 0


def place_stages(choose: Chooser, state: ScheduleState) -> None:
    _Placer(choose, state).run()


class _Placer:
    def __init__(self, choose: Chooser, state: ScheduleState) -> None:
        self.choose, self.state = choose, state
        self.demands: dict[StageState, _Demand] = {}
        self.kernels: dict[StageState, _Kernel] = {}
        self.sites: dict[StageState, _Site] = {}
        self.boxes: dict[StageState, Box] = {}
        self.automatic: set[StageState] = set()

    def run(self) -> None:
        # Until its turn a stage counts as finished by an earlier kernel, so measuring ignores it.
        for stage in self.state.stages:
            stage.placement = Root()
        self.state.is_users_turn = True
        stages = self.state.stages
        position = len(stages)
        while position:
            stage = stages[position - 1]
            if stage in self.demands or stage.is_output:
                self._place(stage, self.demands.get(stage, _Demand()))
            else:
                stage.placement = None
            # Placing a stage can insert others on either side of it.
            position = stages.index(stage)

    def _handle(self, stage: StageState) -> StageHandle:
        return StageHandle(self.state, stage)

    def _place(self, stage: StageState, demand: _Demand) -> None:
        is_reused = demand.copies > 1 or demand.evaluations > volume(stage.stage.shape)
        places = _REUSED_PLACES if is_reused else _PLACES
        if stage.is_output:
            places = _READ_OUTPUT_PLACES if demand.readers else _OUTPUT_PLACES
        wish = self.choose.weighted(places)
        if wish in ("at", "slide") and self._place_at(stage, demand, wish == "slide"):
            return
        if wish == "tile" and self._place_output_in_tile(stage, demand):
            return
        if wish == "with" and (
            self._place_beside(stage, demand) or self._place_with(stage, demand)
        ):
            return
        if wish == "automatic" and stage.is_output:
            stage.placement = None
            self.automatic.add(stage)
            self._start_kernel(stage, demand)
        elif wish == "root" or stage.is_output or not self._inlines_cheaply(stage, demand):
            self._handle(stage).compute_root()
            self._start_kernel(stage, demand)
        else:
            stage.placement = None
            if wish == "inline" or stage.factored_from:
                self._handle(stage).inline()
            self._note_reads(stage, demand)

    def _inlines_cheaply(self, stage: StageState, demand: _Demand) -> bool:
        is_small = demand.copies * min(stage.definition.terms, 32) <= _MOST_INLINED_COPIES
        return is_small and _is_affordable(stage, demand.evaluations)

    def _start_kernel(self, stage: StageState, demand: _Demand) -> None:
        kernel = self.kernels[stage] = _Kernel(stage)
        for reader in demand.readers:
            self.kernels[reader].needs.add(kernel)
        if stage not in self.automatic:
            shape = stage.definition.shape
            draw_loops(self.choose, self.state, stage, shape, kernel.resources, is_root=True)
        self._note_reads(stage, _Demand({stage: None}, 1, volume(stage.definition.shape)))

    def _note_reads(self, stage: StageState, own: _Demand) -> None:
        """Pass the demand on `stage` on to its producers."""
        counts = Counter(node.source for node in loads(stage.definition.body))
        for producer in self.state.producers(stage):
            demand = self.demands.setdefault(producer, _Demand())
            has_loops = stage in own.readers
            terms = stage.definition.terms
            demand.readers |= own.readers
            demand.copies += own.copies * counts[producer.stage] * (1 if has_loops else terms)
            demand.evaluations += own.evaluations * counts[producer.stage] * terms

    def _place_with(self, stage: StageState, demand: _Demand) -> bool:
        """Share the loops of a kernel's root."""
        kernels = dict.fromkeys(reversed(self.kernels.values()))
        suitable = [kernel for kernel in kernels if self._can_join(stage, demand, kernel)]
        if not suitable:
            return False
        kernel = self.choose.among(suitable)
        handle, leader = self._handle(stage), self._handle(kernel.root)
        if stage.is_output and kernel.root.is_output and self.choose.chance(1, 4):
            handle.compute_at(leader, self.choose.among((None, *leader.axes)))
        else:
            handle.compute_with(leader)
        kernel.keeps_reduce_loops &= reduce_alike(stage, kernel.root)
        for reader in demand.readers:
            if self.kernels[reader] is not kernel:
                self.kernels[reader].needs.add(kernel)
        # Readers in the same kernel compute a sibling again.
        readers = [kernel.root, *(r for r in demand.readers if self.kernels[r] is kernel)]
        evaluations = demand.evaluations + volume(stage.definition.shape)
        self._note_reads(stage, _Demand(dict.fromkeys(readers), demand.copies + 1, evaluations))
        return True

    def _can_join(self, stage: StageState, demand: _Demand, kernel: _Kernel) -> bool:
        root = kernel.root
        own, theirs = stage.definition.shape, root.definition.shape
        if root in self.automatic or root.block is not stage.block or len(own) != len(theirs):
            return False
        widest = math.prod(map(max, map(evaluate, own), map(evaluate, theirs)))
        if widest > _MOST_WIDENING * volume(theirs) or not self._inlines_cheaply(stage, demand):
            return False
        hosts_in_reduction = any(_is_in_reduction(site, root) for site in kernel.sites)
        if not reduce_alike(stage, root) and (hosts_in_reduction or not reduces_plainly(root)):
            return False
        earlier = set(post_order(kernel.needs, lambda other: other.needs))
        is_in_order = earlier.isdisjoint(self.kernels[reader] for reader in demand.readers)
        return is_in_order and not (
            kernel.has_locals and would_share_locals(self.state, stage, root)
        )

    def _place_output_in_tile(self, stage: StageState, demand: _Demand) -> bool:
        """Keep an output in its readers' shared memory. A new sibling stores it from there."""
        sites = [site for site in self._legal_sites(demand) if self._can_tile(stage, demand, site)]
        if not sites:
            return False
        site = self.choose.among(sites[::-1])
        root, kernel = site.host, self.kernels[site.host]
        self._handle(stage).compute_at(self._handle(root), site.axis, "shared")
        copy = self.state.stages[self.state.stages.index(stage) + 1]
        copy.placement = With(root)
        self._note_reads(copy, _Demand({root: None}, 1, volume(stage.stage.shape)))
        box = measure_box(self.state, stage, At(root, site.axis, "shared"))
        if box and kernel.has_room(box) and _is_affordable(stage, box.evaluations):
            stage.placement = At(root, site.axis, "shared")
            self._fill(stage, site, "shared", box, slides=False)
        else:
            # The box is too large, which shows only once the sibling exists: undo the placement.
            self._handle(copy).compute_with(self._handle(root))
            self._handle(stage).compute_root()
            self._start_kernel(stage, self.demands[stage])
        return True

    def _can_tile(self, stage: StageState, demand: _Demand, site: _Site) -> bool:
        root, kernel = site.host, self.kernels[site.host]
        is_plain_output = root is kernel.root and root.is_output and not root.definition.reducer
        return (
            is_plain_output
            and self.state.depends_on(root, stage)
            and self._can_join(stage, demand, kernel)
        )

    def _place_beside(self, stage: StageState, demand: _Demand) -> bool:
        """Share the loops of a stage that is computed at another's loop."""
        leaders = [other for other in self.boxes if self._can_bundle(stage, demand, other)]
        if stage.is_output or not leaders:
            return False
        leader = self.choose.among(leaders)
        kernel = self.kernels[leader]
        try:
            box = measure_box(self.state, stage, With(leader))
        except ScheduleError:  # Another group of stages would lie between the two.
            return False
        if not (box and box.sizes == self.boxes[leader].sizes and kernel.has_room(box)):
            return False
        self._handle(stage).compute_with(self._handle(leader))
        self._note_staged(stage, self.sites[leader], box)
        return True

    def _can_bundle(self, stage: StageState, demand: _Demand, leader: StageState) -> bool:
        place = leader.placement
        assert isinstance(place, At)
        is_plain = place.memory != "local" and leader.slots == 1 and not leader.definition.reducer
        group = [leader, *(other for other in self.sites if other.placement == With(leader))]
        return (
            is_plain
            and stage.stage.shape == leader.stage.shape
            and self._inlines_cheaply(stage, demand)
            and self.sites[leader] in self._legal_sites(demand)
            and not any(self.state.depends_on(a, b) for a in group for b in demand.readers)
        )

    def _place_at(self, stage: StageState, demand: _Demand, may_slide: bool) -> bool:
        legal = self._legal_sites(demand)
        if not legal:
            return False
        sliding = self._sliding_site(stage, legal) if may_slide else None
        site = sliding or self.choose.among([legal[-1], *reversed(legal)])
        kernel = self.kernels[site.host]
        for memory in dict.fromkeys((self.choose.among(_MEMORIES), "shared")):
            box = measure_box(self.state, stage, At(site.host, site.axis, memory))
            if box and kernel.has_room(box):
                break
        else:
            return False
        assert box is not None
        if not _is_affordable(stage, box.evaluations):
            return False
        self._handle(stage).compute_at(self._handle(site.host), site.axis, memory)
        self._fill(stage, site, memory, box, slides=sliding is not None)
        return True

    def _fill(self, stage: StageState, site: _Site, memory: Memory, box: Box, slides: bool) -> None:
        """Draw the buffer and the loops of a stage that has just been placed at `site`."""
        kernel = self.kernels[site.host]
        kernel.has_locals |= memory == "local"
        self.boxes[stage] = box
        self._draw_storage(stage, site, memory, slides)
        if self.choose.chance(2, 3):
            draw_loops(self.choose, self.state, stage, box.sizes, kernel.resources, is_root=False)
        self._note_staged(stage, site, box)

    def _sliding_site(self, stage: StageState, legal: list[_Site]) -> _Site | None:
        """A place where one iteration's box overlaps the next's, which chance seldom finds."""
        for site in self.choose.shuffled([site for site in legal if site.is_serial])[:3]:
            stage.store = At(site.host, None)
            box = measure_box(self.state, stage, At(site.host, site.axis, "shared"))
            stage.store = None
            if box and box.slides:
                return site
        return None

    def _note_staged(self, stage: StageState, site: _Site, box: Box) -> None:
        kernel = self.kernels[stage] = self.kernels[site.host]
        self.sites[stage] = site
        kernel.sites.append(site)
        kernel.buffer_bytes += box.bytes
        self._note_reads(stage, _Demand({stage: None}, 1, box.evaluations))

    def _around(self, site: _Site) -> list[_Site]:
        """`site` and every place that encloses it, from the inside out."""
        own = [_Site(site.host, depth) for depth in range(site.depth, -1, -1)]
        return own + (self._around(self.sites[site.host]) if site.host in self.sites else [])

    def _legal_sites(self, demand: _Demand) -> list[_Site]:
        """The places inside one block that enclose every reader, from the inside out."""
        if not demand.readers or not self.automatic.isdisjoint(demand.readers):
            return []
        chains = [self._around(_Site(r, len(r.loops.order))) for r in demand.readers]
        # A stage that is filled ahead of time cannot read what its own loop has yet to compute.
        hosts = {site.host for chain in chains for site in chain}
        running_ahead = {self.sites[host].host for host in hosts if host.slots > 1}
        return [
            site
            for site in chains[0]
            if all(site in chain for chain in chains)
            and (site.host not in running_ahead or site.is_whole_block)
            and self._can_host(site)
        ]

    def _can_host(self, site: _Site) -> bool:
        kernel = self.kernels[site.host]
        if isinstance(site.host.placement, With):
            return False
        if not kernel.keeps_reduce_loops and _is_in_reduction(site, kernel.root):
            return False
        is_in_block = set(site.axes).issuperset(site.host.loops.bound_to(BLOCK_AXES))
        return is_in_block and len(self._around(site)) <= _DEEPEST_NEST - len(site.host.stage.axes)

    def _draw_storage(self, stage: StageState, site: _Site, memory: Memory, slides: bool) -> None:
        choose, handle = self.choose, self._handle(stage)
        in_serial_loop = any(axis not in site.host.loops.bindings for axis in site.axes)
        if slides or choose.chance(1, 5):
            around = self._around(site)
            store = choose.among(around[1:] if slides else around)
            handle.store_at(self._handle(store.host), store.axis)
        if in_serial_loop and choose.chance(1, 3):
            handle.double_buffer(choose.among((2, 2, 3, 4)))
        if memory == "shared" and choose.chance(1, 4):
            handle.swizzle(choose.among(("xor", "transpose")))


def _is_in_reduction(site: _Site, root: StageState) -> bool:
    return site.host is root and any(axis.reduces for axis in site.axes)


def _is_affordable(stage: StageState, evaluations: int) -> bool:
    """Whether computing so many elements takes only a few times as long as it must."""
    needed = volume(stage.definition.shape) * stage.definition.terms
    return evaluations * stage.definition.terms <= _MOST_RECOMPUTATION * max(needed, _FEW_ELEMENTS)
