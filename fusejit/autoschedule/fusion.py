"""One kernel's worth of stages: what placement decides, and a target's scheduler is given."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import reduce

from fusejit.autoschedule.footprints import Footprint, is_short
from fusejit.autoschedule.profile import Profile
from fusejit.immutable import immutable
from fusejit.ir.index import ONE, Index, dot
from fusejit.ir.program import Array
from fusejit.ir.ranges import evaluate
from fusejit.schedule.gpu_limits import H100, Card
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.nest import Axis


@immutable(eq=False)
class Part:
    """A stage with loops. `footprint` is what one point of the kernel's root needs of it.

    `axes` are its loops before any is split. Reads wrap around along its `periodic` axes.
    The stages in `bundle` are staged in the same loops, and go wherever this one is placed.
    """

    handle: StageHandle
    profile: Profile
    footprint: Footprint
    axes: tuple[Axis, ...]
    periodic: frozenset[int] = frozenset()
    bundle: list[Profile] = field(default_factory=list)

    @property
    def shape(self) -> tuple[Index, ...]:
        return self.profile.stage.shape

    @property
    def point(self) -> tuple[Index, ...]:
        return self.profile.stage.point

    @property
    def itemsize(self) -> int:
        profiles = (self.profile, *self.bundle)
        return sum(dtype.itemsize for profile in profiles for dtype in profile.stage.dtypes)


# A point at which a stage is evaluated, in the variables of the stage whose loops it is in.
Place = tuple[Part, tuple[Index, ...]]


@immutable
class Traffic:
    """A load or store of global memory, at indices of the variables of `part`.

    `name` is the array's, for `Schedule.cache`, or "" if an earlier kernel's result is read.
    `phase` counts the bytes by which the array starts past a vector.
    """

    part: Part
    name: str
    at: tuple[Index, ...]
    strides: tuple[Index, ...]
    itemsize: int
    is_store: bool = False
    phase: int = 0

    @property
    def offset(self) -> Index:
        return dot(self.at, self.strides)


@dataclass(eq=False)
class Fusion:
    """`siblings` already share the root's loops. The scheduler places `staged`, consumers first.

    If `rows` is None, they are stencil stages, each needed over a box around the root's point.
    Otherwise they are computed once for each value of the root's axes in `rows`: reductions of
    a row, and rows that are worth keeping between them.

    `tests` are the indices of the root's variables that are used as conditions or as data.
    `cost` estimates the additions for each point, and `nodes` the size of the code.
    `staged_reads` counts the elements of staged values that one point of the root loads.
    Unless `sweep` is 0, each task or thread repeats its work for so many steps of a rolled loop.
    """

    root: Part
    siblings: list[Part] = field(default_factory=list)
    staged: list[Part] = field(default_factory=list)
    rows: tuple[int, ...] | None = None
    inputs: dict[Array, Footprint] = field(default_factory=dict)
    traffic: list[Traffic] = field(default_factory=list)
    tests: set[Index] = field(default_factory=set)
    cost: float = 0
    nodes: int = 0
    sweep: int = 0
    may_cache: bool = True
    card: Card = H100
    staged_reads: int = 0

    @property
    def extents(self) -> tuple[int, ...]:
        return tuple(map(evaluate, self.root.shape))

    @property
    def moving_axes(self) -> list[int]:
        """The root's axes that have more than one value, from the slowest to the fastest."""
        return [axis for axis in self.root.profile.order if self.root.shape[axis] is not ONE]

    @property
    def long_axes(self) -> list[int]:
        """Those of them that are worth tiling."""
        return [axis for axis in self.moving_axes if not is_short(self.root.shape[axis])]

    @property
    def cacheable(self) -> dict[Array, Footprint]:
        """The inputs that `Schedule.cache` can tell apart by name."""
        if not self.may_cache:
            return {}
        names = [array.name for array in self.inputs]
        return {a: spans for a, spans in self.inputs.items() if a.name and names.count(a.name) == 1}

    def reads(self, array: Array) -> list[Traffic]:
        return [load for load in self.traffic if load.name == array.name and not load.is_store]

    def halo(self, axis: int) -> int:
        """The most by which a staged box exceeds the tile along one of the root's axes."""
        spans = (span for part in self.staged for span in part.footprint)
        return max((span.halo for span in spans if span.axis == axis), default=0)

    def runs(self, axes: Sequence[int], part: Part | None = None) -> list[list[int]]:
        """`axes`, slowest first, in the longest groups that one loop covers with no division.

        They number the axes of `part` and then its reduce axes. With no `part` they are the
        root's, which are never grouped if values are staged in its tiles.
        """
        groups: list[list[int]] = []
        for axis in axes:
            may_merge = groups and (part or not self.staged)
            if may_merge and self._are_contiguous(part or self.root, groups[-1][-1], axis):
                groups[-1].append(axis)
            else:
                groups.append([axis])
        return groups

    def _are_contiguous(self, part: Part, outer: int, inner: int) -> bool:
        stage = part.profile.stage
        slow, fast = ((stage.axes + stage.reduce_axes)[axis] for axis in (outer, inner))
        if any(test.variables & {slow, fast} for test in (*self.tests, *part.profile.tests)):
            return False
        offsets = (access.offset for access in self.traffic if access.part is part)
        slopes = ((offset.slope(slow), offset.slope(fast)) for offset in offsets)
        return all(along is not None and across is along * fast.stop for across, along in slopes)


def merged(handle: StageHandle, axes: Sequence[Axis]) -> Axis:
    """One loop over all of `axes`, the first slowest."""
    return reduce(handle.merge, axes)


def arrange(handle: StageHandle, axes: Sequence[Axis]) -> None:
    """Reorder loops that have only been split and merged so far, unless they are in order."""
    if list(axes) != [axis for axis in handle.axes + handle.reduce_axes if axis in axes]:
        handle.reorder(*axes)
