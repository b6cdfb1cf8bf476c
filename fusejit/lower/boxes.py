"""The smallest box that holds everything read from a stage in one iteration of its site."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial, reduce

from fusejit.immutable import immutable
from fusejit.ir.index import ZERO, Index, Mod, Var, as_index
from fusejit.ir.intervals import Interval, interval, whole_range
from fusejit.ir.program import VECTOR_BYTES
from fusejit.ir.ranges import evaluate, lower, round_up, upper
from fusejit.ir.simplify import maximum, minimum, specialise, substitute
from fusejit.lower.alignment import source_lead, vector_axes
from fusejit.lower.centre import straighten
from fusejit.lower.frames import EARLIEST_START, Extent, Frame
from fusejit.schedule.nest import Member

# A bound this large comes from a `Size`, not from a tile.
_NOT_CONSTANT = 1 << 18


@immutable
class Access:
    reader: Frame
    at: tuple[Index, ...]


@immutable
class View:
    """How indices look from a site.

    `expand` rewrites one so that each variable is either `fixed` there or runs wholly inside.
    """

    expand: Callable[[Index], Index]
    fixed: Callable[[Var], bool]

    def reach(self, index: Index, early: Mapping[Var, int]) -> Interval:
        def running(var: Var) -> Interval | None:
            return None if self.fixed(var) else _range(var, early)

        return interval(self.expand(index), running)


def _range(var: Var, early: Mapping[Var, int]) -> Interval:
    if var.start.constant == EARLIEST_START:
        return as_index(-early.get(var, 0)), var.stop - 1
    return whole_range(var)


def unwrap(index: Index, period: Index) -> Index:
    """`e` for `e % period`."""
    atom = index.atom
    return atom.left if isinstance(atom, Mod) and _equal(atom.right, period) else index


def _equal(a: Index, b: Index) -> bool:
    return a is b or (not a.variables and not b.variables and evaluate(a) == evaluate(b))


def infer_extent(accesses: Sequence[Access], axis: int, stop: Index, view: View) -> Extent:
    """The box along one axis of a stage whose own extent there is `stop`."""
    wrapped = list(dict.fromkeys((access.reader, access.at[axis]) for access in accesses))
    plain = [(reader, unwrap(index, stop)) for reader, index in wrapped]
    periodic = plain != wrapped
    low, high = _union(view.reach(index, reader.early) for reader, index in plain)
    if not low.variables and not high.variables:
        if periodic:
            return Extent(ZERO, stop)
        low = low if 0 <= evaluate(low) < evaluate(stop) else ZERO
        high = high if evaluate(low) <= evaluate(high) < evaluate(stop) else stop - 1
        return Extent(low, high - low + 1)
    size = _constant_size(_as_read(high - low + 1, accesses), stop)
    if size is None:
        return Extent(ZERO, stop)
    if not periodic:
        return Extent(low, as_index(size))
    first, last = _union(
        interval(index, partial(_range, early=reader.early)) for reader, index in plain
    )
    return Extent(low, as_index(size), (first, last + 1))


def _as_read(size: Index, accesses: Sequence[Access]) -> Index:
    """`size` with each sliding counter starting when its first reader does."""
    counters = {
        var: Var(var.name, var.stop, as_index(-max(a.reader.early.get(var, 0) for a in accesses)))
        for var in sorted(size.variables, key=lambda var: var.serial)
        if var.start.constant == EARLIEST_START
    }
    return substitute(size, {var: started.index for var, started in counters.items()})


def _constant_size(size: Index, stop: Index) -> int | None:
    """A constant bound on `size`, or None if the whole axis is the better box."""
    bound = upper(size)
    if bound < _NOT_CONSTANT:
        return None if stop.is_constant and bound >= stop.constant else max(bound, 1)
    bound = upper(specialise(size), exact=True)
    return max(bound, 1) if 2 * bound <= evaluate(stop) else None


def _union(intervals: Iterable[Interval]) -> Interval:
    lows, highs = zip(*intervals, strict=True)
    return reduce(minimum, dict.fromkeys(lows)), reduce(maximum, dict.fromkeys(highs))


@immutable
class Slide:
    """A box that moves `step` along `axis` in each iteration of `counter`.

    The stage starts `early` iterations before zero, so that the first box is full when read.
    """

    counter: Var
    axis: int
    step: int
    early: int


def find_slide(
    accesses: Sequence[Access],
    box: Sequence[Extent],
    shape: Sequence[Index],
    view: View,
    along: Var,
) -> Slide | None:
    """How `box` slides, if it moves steadily along one axis and overlaps its last place."""
    moving = [axis for axis, extent in enumerate(box) if along in extent.origin.variables]
    if len(moving) != 1:
        return None
    (axis,) = moving
    origin, size = box[axis].origin, box[axis].size.constant
    slope = origin.slope(along)
    if slope is None or not slope.is_constant or not 0 < (step := slope.constant) < size:
        return None
    early = 0
    for access in accesses:
        index = unwrap(access.at[axis], shape[axis]) if box[axis].unwrapped else access.at[axis]
        skipped = max(0, lower(view.reach(index, access.reader.early)[0] - origin))
        # Each iteration adds the last `step` of the box. The rest, from the first position that
        # this access reads, must have come in before its reader starts.
        lead = -((skipped + step - size) // step)
        early = max(early, access.reader.early.get(along, 0) + max(0, lead))
    return Slide(along, axis, step, early)


def in_whole_vectors(box: Sequence[Extent], member: Member, slide: Slide | None) -> list[Extent]:
    """Widen a haloed axis that is vectorized, so that no vector is cut short inside the array.

    A tile that is loaded element by element is widened too, so that it has no gaps between rows.
    """
    widened, loops = list(box), member.loops
    tiled = [axis for axis in loops.memory_order() if box[axis].origin.variables]
    axes, widest = dict(vector_axes(loops)), VECTOR_BYTES // member.stage.dtypes[0].itemsize
    if member.only_moves and not (loops.vectorized or member.swizzle) and len(tiled) > 1:
        axes = {tiled[-1]: widest}
    for axis, lanes in axes.items():
        if axis in tiled and not (slide and slide.axis == axis):
            extent, before = box[axis], 0
            # A copy starts where its source is aligned. Others would only pass the cost on.
            if member.only_moves and loops.vectorized:
                origin = straighten(extent.origin, lambda _: True).constant
                before = source_lead(member, axis, lanes, origin)
            step = math.lcm(lanes, widest) if member.only_moves else lanes
            size = as_index(round_up(extent.size.constant + before, step))
            ends = extent.unwrapped and (extent.unwrapped[0] - before, extent.unwrapped[1] + step)
            widened[axis] = Extent(extent.origin - before, size, ends)
    return widened


def fresh_part(box: Sequence[Extent], slide: Slide | None) -> list[Extent]:
    """The part of the box that one iteration computes."""
    part = list(box)
    if slide is not None:
        whole = box[slide.axis]
        origin = whole.origin + whole.size - slide.step
        part[slide.axis] = replace(whole, origin=origin, size=as_index(slide.step))
    return part
