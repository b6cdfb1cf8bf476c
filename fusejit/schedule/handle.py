"""The primitives that schedule one stage. Each checks what it can at once."""

from __future__ import annotations

import dataclasses
import numbers
from collections.abc import Mapping
from typing import Any, get_args

from fusejit.errors import ScheduleError
from fusejit.ir.ranges import evaluate
from fusejit.schedule import restructure
from fusejit.schedule.nest import BLOCK_AXES, THREAD_AXES, Axis, Memory, Merge, Split, Swizzle
from fusejit.schedule.state import At, Inline, Root, ScheduleState, StageState, With
from fusejit.schedule.statistics import absorb_reduction

MOST_SLOTS = 16
MOST_COUNT = 2**31 - 1


def positive_count(value: object, what: str) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral) or int(value) < 1:
        raise ScheduleError(f"{what} must be a positive integer, not {value!r}.")
    if int(value) > MOST_COUNT:
        raise ScheduleError(f"{what} must be at most {MOST_COUNT:,}, not {value!r}.")
    return int(value)


class StageHandle:
    """A stage of the function being scheduled."""

    def __init__(self, schedule: ScheduleState, stage: StageState) -> None:
        self._schedule = schedule
        self._stage = stage

    def __eq__(self, other: object) -> bool:
        return isinstance(other, StageHandle) and other._stage is self._stage

    def __hash__(self) -> int:
        return hash(self._stage)

    def __repr__(self) -> str:
        return f"<stage {self.name!r} with loops {list(self._stage.loops.order)}>"

    @property
    def name(self) -> str:
        return self._stage.name

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(map(evaluate, self._stage.stage.shape))

    @property
    def axes(self) -> tuple[Axis, ...]:
        """The present loops over elements, outermost first."""
        return tuple(axis for axis in self._stage.loops.order if not axis.reduces)

    @property
    def reduce_axes(self) -> tuple[Axis, ...]:
        """The present loops that are reduced, outermost first."""
        if self._schedule.is_users_turn and self._schedule.is_current(self._stage):
            absorb_reduction(self._schedule, self._stage)
        return self._reduced_loops()

    def _reduced_loops(self) -> tuple[Axis, ...]:
        return tuple(axis for axis in self._stage.loops.order if axis.reduces)

    def split(
        self, axis: Axis, factor: int | None = None, *, parts: int | None = None
    ) -> tuple[Axis, Axis]:
        """`for i in range(n)` becomes `for io in range(ceil(n / factor)): for ii in range(factor)`.

        With `parts`, the outer extent is the one given. Neither need divide `n`.
        """
        self._check_unmarked("split", axis)
        if (factor is None) == (parts is None):
            raise self._stage.error("cannot be split so: give either a factor or parts=.")
        count = positive_count(parts if factor is None else factor, self._about("split", "count"))
        outer, inner = (Axis(axis.name + letter, axis.reduces) for letter in "oi")
        by_parts = factor is None
        call = (
            self._call("split", axis, parts=count) if by_parts else self._call("split", axis, count)
        )
        self._transform(Split(axis, outer, inner, count, by_parts), [axis], [outer, inner], call)
        return outer, inner

    def merge(self, outer: Axis, inner: Axis) -> Axis:
        """`for i in range(n): for j in range(m)` becomes `for ij in range(n * m)`."""
        self._check_unmarked("merge", outer, inner)
        if outer.reduces != inner.reduces:
            raise self._stage.error(
                f"cannot merge {outer} and {inner}: only one is reduced. Merge axes of one kind."
            )
        whole = Axis((outer.name + inner.name)[:12], outer.reduces)
        call = self._call("merge", outer, inner)
        self._transform(Merge(outer, inner, whole), [outer, inner], [whole], call)
        return whole

    def reorder(self, *axes: Axis) -> None:
        """Put these loops in this order, outermost first. Other loops keep their places."""
        self._check("reorder", *axes)
        wanted = iter(axes)
        order = tuple(next(wanted) if axis in axes else axis for axis in self._stage.loops.order)
        self._record("reorder", *axes)
        self._edit(order=order)

    def bind(self, bindings: Mapping[Axis, str]) -> None:
        """Spread loops over `"blockIdx.x"` to `"threadIdx.z"`.

        The threads of a kernel's output set the block. A longer loop of another stage strides.
        """
        if not isinstance(bindings, Mapping):
            raise self._stage.error("cannot be bound so: give a dict from axis to hardware axis.")
        bindings = {self._stage.aliases.get(axis, axis): to for axis, to in bindings.items()}
        self._check_unmarked("bind", *bindings)
        bound = dict(self._stage.loops.bindings)
        for axis, hardware in bindings.items():
            if hardware not in BLOCK_AXES + THREAD_AXES:
                known = ", ".join(BLOCK_AXES + THREAD_AXES)
                raise self._stage.error(f"cannot bind {axis} to {hardware!r}. Use one of: {known}.")
            if rivals := [other for other, to in bound.items() if to == hardware]:
                raise self._stage.error(
                    f"binds {hardware} twice, to {rivals[0]} and {axis}. "
                    "Merge the two loops, or use another hardware axis."
                )
            bound[axis] = hardware
        self._record("bind", dict(bindings))
        self._edit(bindings=bound)

    def unroll(self, axis: Axis) -> None:
        """Repeat the loop's body once for each iteration. Local buffers in it become scalars."""
        loops = self._stage.loops
        self._check_unmarked("unroll", axis)
        self._record("unroll", axis)
        self._edit(unrolled=loops.unrolled | {axis})

    def vectorize(self, axis: Axis) -> None:
        """Unroll the loop, and join neighbouring accesses into vectors of up to 128 bits."""
        loops = self._stage.loops
        self._check_unmarked("vectorize", axis)
        self._record("vectorize", axis)
        self._edit(vectorized=loops.vectorized | {axis})

    def unswitch(self, axis: Axis) -> None:
        """In each iteration, let one test choose a body without boundary tests."""
        self._check("unswitch", axis)
        self._record("unswitch", axis)
        self._edit(unswitched=self._stage.loops.unswitched | {axis})

    def rfactor(self, *axes: Axis) -> StageHandle:
        """Reduce over `axes` in a new stage, which is returned. This one reduces what is left."""
        self._check("rfactor", *axes)
        if not axes or not all(axis.reduces for axis in axes):
            raise self._stage.error(
                f"can rfactor only loops that it reduces: {list(self.reduce_axes)}."
            )
        call = self._call("rfactor", *axes)
        partial = restructure.rfactor(self._schedule, self._stage, axes)
        self._schedule.log.assign([(partial, partial.name)], call, unpack=False)
        return StageHandle(self._schedule, partial)

    def inline(self) -> None:
        """Compute each element where it is read, and keep none."""
        self._check("inline")
        if self._stage.is_output:
            raise self._stage.error("is an output, so it must be stored. Use compute_root().")
        self._record("inline")
        self._stage.placement = Inline()

    def compute_root(self) -> None:
        """Compute the whole stage into global memory, in a kernel of its own."""
        self._check("compute_root")
        self._record("compute_root")
        self._stage.placement = Root()

    def compute_at(
        self, consumer: StageHandle, axis: Axis | None, memory: Memory = "local"
    ) -> None:
        """Compute, in each iteration of a consumer's loop, the box that is read inside it.

        `axis=None` is the place before all of the consumer's loops. An output becomes a sibling,
        as by `compute_with`, and keeps a box only if `consumer` reads it from shared memory.
        """
        host = self._point("compute_at", consumer, axis)
        if memory not in get_args(Memory):
            raise self._stage.error(
                f"cannot be in memory {memory!r}. Use one of {get_args(Memory)}."
            )
        is_shared_output = self._stage.is_output and memory == "shared"
        if is_shared_output and self._schedule.depends_on(host, self._stage):
            restructure.stage_output(self._schedule, self._stage)
        if self._stage.is_output and (host.is_output or not self._reads(host)):
            self.compute_with(consumer)
            return
        if self._reads(host):
            raise self._stage.error(
                f"cannot be computed inside {host.name!r}, which it reads. Name a consumer."
            )
        self._record("compute_at", host, axis, memory=memory)
        self._stage.placement = At(host, axis, memory)

    def store_at(self, consumer: StageHandle, axis: Axis | None) -> None:
        """Keep the buffer across the loop that it is computed in, and compute only what is new."""
        host = self._point("store_at", consumer, axis)
        self._record("store_at", host, axis)
        self._stage.store = At(host, axis)

    def compute_with(self, sibling: StageHandle) -> None:
        """Compute the stage in the loops of another of the same rank, sharing its work.

        If that one is staged, this one needs its shape, and is staged with it.
        """
        leader = self._point("compute_with", sibling, None)
        if len(leader.stage.axes) != len(self._stage.stage.axes):
            raise self._stage.error(
                f"cannot share the loops of {leader.name!r}, whose rank differs. "
                "Use compute_root()."
            )
        self._record("compute_with", leader)
        self._stage.placement = With(leader)

    def double_buffer(self, depth: int = 2) -> None:
        """Keep `depth` slots, and fill them that many iterations, less one, ahead of their use."""
        self._check("double_buffer")
        depth = positive_count(depth, self._about("double_buffer", "depth"))
        if not 2 <= depth <= MOST_SLOTS:
            raise self._stage.error(f"cannot have {depth} slots. Use 2 to {MOST_SLOTS}.")
        self._record("double_buffer", depth)
        self._stage.slots = depth

    def swizzle(self, kind: Swizzle = "xor") -> None:
        """Permute each row of a shared tile, so that a column spreads over the memory banks."""
        self._check("swizzle")
        if kind not in get_args(Swizzle):
            raise self._stage.error(f"cannot swizzle by {kind!r}. Use one of {get_args(Swizzle)}.")
        self._record("swizzle", kind)
        self._stage.swizzle = kind

    def _reads(self, other: StageState) -> bool:
        return self._schedule.depends_on(self._stage, other)

    def _about(self, primitive: str, argument: str) -> str:
        return str(self._stage.error(f"in {primitive}: the {argument}"))

    def _check(self, primitive: str, *axes: Axis) -> None:
        stage, loops = self._stage, self._stage.loops
        if not self._schedule.is_current(stage):
            raise stage.error(f"is stale in {primitive}. Look it up again after time_tile.")
        for axis in axes:
            if axis in loops.order:
                continue
            used = [step for step in loops.history if axis in (step.whole, step.outer, step.inner)]
            cause = "is stale: it was split or merged" if used else "is not one of its loops"
            raise stage.error(
                f"cannot {primitive} axis {axis!r}, which {cause}. Use one of {list(loops.order)}."
            )
        if len(set(axes)) < len(axes):
            raise stage.error(f"is given the same axis twice in {primitive}. Name each once.")

    def _check_unmarked(self, primitive: str, *axes: Axis) -> None:
        self._check(primitive, *axes)
        loops = self._stage.loops
        for axis in axes:
            marks = {
                "bound": axis in loops.bindings,
                "unrolled": axis in loops.unrolled and primitive != "unroll",
                "vectorized": axis in loops.vectorized and primitive != "vectorize",
                "unswitched": axis in loops.unswitched and primitive in ("split", "merge"),
            }
            for mark in filter(marks.get, marks):
                raise self._stage.error(
                    f"cannot {primitive} {axis}, which is already {mark}. "
                    "Split and merge first, then give each loop one role."
                )

    def _point(self, primitive: str, consumer: StageHandle, axis: Axis | None) -> StageState:
        self._check(primitive)
        if not isinstance(consumer, StageHandle) or consumer == self:
            raise self._stage.error(f"needs another stage in {primitive}, not {consumer!r}.")
        consumer = consumer._owner_of(axis)
        consumer._check(primitive, *([] if axis is None else [axis]))
        if consumer._stage.block is not self._stage.block:
            raise self._stage.error(
                f"cannot share a kernel with {consumer.name!r}: a loop or a write lies between "
                "them. Use compute_root()."
            )
        return consumer._introduce()

    def _current(self, primitive: str) -> StageState:
        self._check(primitive)
        return self._introduce()

    def _owner_of(self, axis: Axis | None) -> StageHandle:
        """This stage, or the one to which its `rfactor` has moved `axis`."""
        if axis is None or axis in self._stage.loops.order:
            return self
        for stage in self._schedule.stages:
            if stage.factored_from is self._stage and axis in stage.loops.order:
                return StageHandle(self._schedule, stage)
        return self

    def _edit(self, **changes: Any) -> None:
        self._stage.loops = dataclasses.replace(self._stage.loops, **changes)

    def _transform(self, step: Split | Merge, old: list[Axis], new: list[Axis], call: str) -> None:
        loops = self._stage.loops
        at = min(map(loops.order.index, old))
        rest = [axis for axis in loops.order if axis not in old]
        self._edit(order=(*rest[:at], *new, *rest[at:]), history=(*loops.history, step))
        self._schedule.log.assign([(axis, axis.name) for axis in new], call, unpack=len(new) > 1)
        self._schedule.move_points(
            lambda point: dataclasses.replace(point, axis=new[-1]) if point.axis in old else point
        )

    def _introduce(self) -> StageState:
        """Give the stage and its loops variables in the script."""
        log, stage = self._schedule.log, self._stage
        if stage not in log:
            log.assign([(stage, stage.name)], f"s[{stage.name!r}]", unpack=False)
        for kind, axes in (("axes", self.axes), ("reduce_axes", self._reduced_loops())):
            if axes and axes[0] not in log:
                named = [(axis, axis.name) for axis in axes]
                log.assign(named, f"{log.variable(stage)}.{kind}", unpack=True, if_used=True)
        return stage

    def _call(self, primitive: str, *args: object, **options: object) -> str:
        self._introduce()
        self._stage.touched = True
        return self._schedule.log.call(self._stage, primitive, *args, **options)

    def _record(self, primitive: str, *args: object, **options: object) -> None:
        self._schedule.log.add(self._call(primitive, *args, **options))
