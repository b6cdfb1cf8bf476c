"""A finished schedule, as lowering reads it: one immutable `Nest` for each kernel."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import field
from typing import Literal

from fusejit.immutable import immutable
from fusejit.ir.expr import Apply
from fusejit.ir.index import Conditions
from fusejit.ir.program import Array, Load, Stage
from fusejit.ir.rewrite import walk

Target = Literal["cuda", "cpu"]
Memory = Literal["local", "shared", "global"]
Swizzle = Literal["transpose", "xor"]

THREAD_AXES = ("threadIdx.x", "threadIdx.y", "threadIdx.z")
BLOCK_AXES = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
LANE = "lane"


@immutable(eq=False)
class Axis:
    """A loop of a stage. Its extent is known only once lowering has inferred the stage's box."""

    name: str
    reduces: bool = False

    def __repr__(self) -> str:
        return self.name


@immutable
class Split:
    """`whole = outer * inner extent + inner`. `count` is the outer extent if `by_parts`."""

    whole: Axis
    outer: Axis
    inner: Axis
    count: int
    by_parts: bool


@immutable
class Merge:
    """`whole = outer * inner extent + inner`, looping over `whole`."""

    outer: Axis
    inner: Axis
    whole: Axis


@immutable
class Loops:
    """The history that leads from a stage's own axes to its loops, outermost first."""

    axes: tuple[Axis, ...]
    reduce_axes: tuple[Axis, ...]
    order: tuple[Axis, ...]
    history: tuple[Split | Merge, ...] = ()
    bindings: Mapping[Axis, str] = field(default_factory=dict)
    unrolled: frozenset[Axis] = frozenset()
    vectorized: frozenset[Axis] = frozenset()
    unswitched: frozenset[Axis] = frozenset()

    def bound_to(self, hardware: tuple[str, ...]) -> tuple[Axis, ...]:
        """The loops bound to any of these hardware axes, outermost first."""
        return tuple(axis for axis in self.order if self.bindings.get(axis) in hardware)

    def plain_name(self, axis: Axis) -> str:
        """Its name in generated source: `io` or `ij` after one split or merge, else its role."""
        if axis in self.axes + self.reduce_axes:
            return axis.name
        if axis in self.vectorized:
            return LANE
        if len(axis.name) <= 2:
            return axis.name
        if hardware := self.bindings.get(axis):
            return hardware.replace("Idx.", "_")
        role, stem = self._origin(axis)
        return f"{stem}_{'unrolled' if axis in self.unrolled else role}"

    def _origin(self, axis: Axis) -> tuple[str, str]:
        """How a loop was made, and the names of the stage's own axes that it runs along."""
        for step in self.history:
            if isinstance(step, Split) and axis in (step.outer, step.inner):
                return "outer" if axis is step.outer else "inner", self._origin(step.whole)[1]
            if isinstance(step, Merge) and axis is step.whole:
                stems = self._origin(step.outer)[1] + self._origin(step.inner)[1]
                return "flat", "".join(dict.fromkeys(stems))
        return "loop", axis.name

    @property
    def is_plain(self) -> bool:
        """Whether no primitive has changed or marked a loop."""
        marks = self.bindings or self.unrolled or self.vectorized or self.unswitched
        return not marks and self.order == self.axes + self.reduce_axes

    def memory_order(self, planar: bool = False, rolled: bool = False) -> list[int]:
        """Positions of the stage's own axes, outermost first, as these loops fill them.

        If `planar`, unrolled loops count as outermost, so that the loop around them is contiguous.
        If `rolled`, an axis goes by its loops that are not unrolled, as when rows come in pairs.
        """
        order = sorted(self.order, key=lambda axis: not (planar and axis in self.unrolled))
        depth: dict[Axis, tuple[int, ...]] = {axis: (k,) for k, axis in enumerate(order)}
        for step in reversed(self.history):
            if isinstance(step, Split):
                is_skipped = rolled and step.inner in self.unrolled
                depth[step.whole] = depth[step.outer if is_skipped else step.inner]
            else:
                depth[step.outer] = (*depth[step.whole], 0)
                depth[step.inner] = (*depth[step.whole], 1)
        return sorted(range(len(self.axes)), key=lambda axis: depth[self.axes[axis]])


@immutable
class Site:
    """Inside the first `depth` loops of `stage`."""

    stage: Stage
    depth: int


@immutable(eq=False)
class Member:
    """A stage that has loops in a kernel.

    Loads refer to it as `stage`. `definition` is what it computes, with inlined stages
    substituted, and carries its name.
    """

    stage: Stage
    definition: Stage
    loops: Loops
    site: Site | None = None
    store_site: Site | None = None
    memory: Memory = "global"
    slots: int = 1
    swizzle: Swizzle | None = None
    bundle: tuple[str, ...] = ()

    @property
    def name(self) -> str:
        return self.definition.name

    @property
    def names(self) -> tuple[str, ...]:
        """One for each component. They differ where several stages share the loops."""
        return self.bundle or (self.name,) * len(self.stage.dtypes)

    @property
    def only_moves(self) -> bool:
        """Whether it is a copy or a pad of an array in global memory."""
        return only_moves(self.definition)

    @property
    def is_copy(self) -> bool:
        """Whether each element is one of an array in global memory, unchanged."""
        value = self.definition.body[0]
        is_load = isinstance(value, Load) and isinstance(value.source, Array)
        return is_load and self.definition.reducer is None and len(self.definition.body) == 1


@immutable
class Result:
    """Component `component` of `stage`, which the kernel leaves in global memory.

    It is value number `position` of the root, and exists where `conditions` hold. The
    root's axes stand for the stage's own, in order. Any further axes of the stage are the root's
    reduce loops that are bound to blocks: each block leaves its own partial result.
    """

    stage: Stage
    name: str
    component: int
    position: int
    conditions: Conditions = ()


@immutable(eq=False)
class Nest:
    """One kernel. Sibling outputs are joined into one `root` that covers all their shapes.

    `members` are the stages computed inside it, producers first. Any other stage that a body
    loads is a result of an earlier nest. `inlined` are the stages that were substituted.
    """

    root: Member
    members: tuple[Member, ...]
    results: tuple[Result, ...]
    inlined: tuple[Stage, ...]


def only_moves(stage: Stage) -> bool:
    """Whether each element is one of an array's, or a fill, perhaps in another dtype."""
    nodes = list(walk(stage.body))
    sources = [node.source for node in nodes if isinstance(node, Load)]
    computes = stage.reducer or any(isinstance(n, Apply) and n.op != "cast" for n in nodes)
    return len(sources) == len(stage.body) == 1 and isinstance(sources[0], Array) and not computes


def describe(stage: Stage) -> str:
    """How errors name a stage."""
    return f"stage {stage.name!r}" + (f" ({stage.line})" if stage.line else "")
