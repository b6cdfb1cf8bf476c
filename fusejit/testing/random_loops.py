"""Random loops for one stage: splits, merges and an order, then a role for each loop."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field

from fusejit.ir.index import Index
from fusejit.ir.ranges import evaluate, round_up
from fusejit.schedule.domain import axis_extents
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.nest import BLOCK_AXES, THREAD_AXES, Axis
from fusejit.schedule.state import ScheduleState, StageState
from fusejit.testing.choices import Chooser

# These stay a few times below the hardware's limits, since a sibling may yet widen the loops.
_MOST_THREADS = 128
_MOST_THREADS_ALONG_Z = 16
_MOST_COPIES = 32

_FACTORS = (2, 4, 3, 2, 4, 8, 5, 1, 32, 7, 16)
_PARTS = (2, 3, 1, 4)
# Loops may run this many times as long as the stage has elements, or as this many.
_MOST_PADDING = 3
_FEW_ELEMENTS = 32


@dataclass
class Resources:
    """What the stages of one kernel have used: threads along each axis, and unrolled copies."""

    threads: dict[str, int] = field(default_factory=dict)
    copies: int = 1


def draw_loops(
    choose: Chooser,
    state: ScheduleState,
    stage: StageState,
    sizes: Sequence[Index],
    resources: Resources,
    is_root: bool,
) -> None:
    """Schedule `stage`, which computes a box of `sizes`."""
    handle, plain = StageHandle(state, stage), stage.loops
    if handle.reduce_axes != plain.reduce_axes:
        # Reading `reduce_axes` has merged an unnamed reduction, such as a mean's sum, into this
        # stage. The printed schedule must do so too, and it reads only the axes that it uses.
        handle.reorder(*stage.loops.order)
    drawer = _Drawer(choose, handle, stage, sizes, resources)
    if is_root and choose.chance(1, 2):
        drawer.tile()
    drawer.transform()
    if handle.reduce_axes and choose.chance(1, 3):
        drawer.rfactor()
    drawer.assign_roles(is_root)


class _Drawer:
    def __init__(
        self,
        choose: Chooser,
        handle: StageHandle,
        stage: StageState,
        sizes: Sequence[Index],
        resources: Resources,
    ) -> None:
        self.choose, self.stage, self.sizes, self.resources = choose, stage, sizes, resources
        self.handle = handle
        self.most_iterations = _MOST_PADDING * max(self._iterations(), _FEW_ELEMENTS)

    def _extents(self) -> dict[Axis, int]:
        """The present loops, outermost first."""
        loops = self.stage.loops
        stops = [*self.sizes, *(axis.stop for axis in self.stage.definition.reduce_axes)]
        extents = axis_extents(loops, dict(zip(loops.axes + loops.reduce_axes, stops, strict=True)))
        return {axis: evaluate(extents[axis]) for axis in loops.order}

    def _iterations(self) -> int:
        return math.prod(self._extents().values())

    def _count(self, axis: Axis, counts: Sequence[int]) -> int:
        """A number to split by that does not leave most iterations idle."""
        extent = self._extents()[axis]
        room = self.most_iterations * extent // self._iterations()
        return self.choose.among([n for n in counts if n == 1 or round_up(extent, n) <= room])

    def tile(self) -> None:
        """The usual shape of a kernel, which chance alone would seldom find."""
        axes = self.handle.axes[-2:]
        tiles = [self.handle.split(axis, self._count(axis, _FACTORS)) for axis in axes]
        if len(tiles) > 1:
            self.handle.reorder(*(outer for outer, _ in tiles), *(inner for _, inner in tiles))

    def transform(self) -> None:
        choose, handle = self.choose, self.handle
        for _ in range(choose.among((0, 0, 1, 1, 2, 3)) if self.stage.loops.order else 0):
            axis = choose.among(self.stage.loops.order[::-1])
            partners = [
                other
                for other in self.stage.loops.order
                if other is not axis and other.reduces == axis.reduces
            ]
            kind = choose.among(("factor", "factor", "parts", "merge", "merge"))
            if kind == "merge" and partners:
                handle.merge(choose.among(partners[::-1]), axis)
            elif kind == "parts":
                handle.split(axis, parts=self._count(axis, _PARTS))
            else:
                handle.split(axis, self._count(axis, _FACTORS))
        if len(self.stage.loops.order) > 1 and choose.chance(1, 4):
            handle.reorder(*choose.shuffled(self.stage.loops.order))

    def rfactor(self) -> None:
        axes = self.choose.shuffled(self.handle.reduce_axes)
        self.handle.rfactor(*axes[: 1 + self.choose.below(len(axes))])

    def assign_roles(self, is_root: bool) -> None:
        """Outer loops tend to go to blocks and inner ones to threads, but any may go anywhere."""
        choose, extents = self.choose, self._extents()
        bindings: dict[Axis, str] = {}
        for depth, (axis, extent) in reversed(list(enumerate(extents.items()))):
            is_outer = 2 * depth < len(extents) - 1
            usual = "block" if is_root and is_outer else "thread"
            role = choose.among(
                ("serial", usual, usual, "thread", "unroll", "vectorize", "block", "serial")
            )
            free = [
                to for to in self._hardware(role, extent, is_root) if to not in bindings.values()
            ]
            if free:
                bindings[axis] = to = choose.among([free[0], *free])
                if to in THREAD_AXES:
                    self.resources.threads.setdefault(to, extent)
            elif role in ("unroll", "vectorize") and self.resources.copies * extent <= _MOST_COPIES:
                self.resources.copies *= extent
                getattr(self.handle, role)(axis)
        if bindings:
            self.handle.bind(dict(reversed(bindings.items())))
        for _ in range(choose.among((0, 0, 1, 1, 0, 2)) if extents else 0):
            self.handle.unswitch(choose.among(list(extents)))

    def _hardware(self, role: str, extent: int, is_root: bool) -> Sequence[str]:
        """The block or thread axes to which a loop of this extent could be bound."""
        if role != "thread":
            return BLOCK_AXES if role == "block" and is_root else ()
        threads = self.resources.threads
        room = _MOST_THREADS // math.prod(threads.values())
        rooms = dict(zip(THREAD_AXES, (room, room, min(room, _MOST_THREADS_ALONG_Z)), strict=True))
        return [axis for axis in THREAD_AXES if axis in threads or extent <= rooms[axis]]
