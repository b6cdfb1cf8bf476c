"""The elements that a write covers, and how such regions meet."""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from functools import cached_property

from fusejit.immutable import immutable
from fusejit.ir.index import ONE, ZERO, Conditions, Index, Var
from fusejit.ir.program import Array, Write
from fusejit.ir.ranges import evaluate, holds, volume
from fusejit.ir.simplify import floordiv, modulo

# A region that is this many times smaller than its array is a boundary, whatever its rank.
_THIN_RATIO = 32
# Updates of an array that each leave out no more than this at its ends share a block.
_WIDEST_BORDER = 4


def certain(condition: Index, facts: Iterable[Index] = ()) -> bool:
    """Whether `condition >= 0` for this program's sizes."""
    if condition.variables or condition.lookups:
        return holds(condition, facts, exact=True)
    return evaluate(condition) >= 0


def is_thin(shape: Sequence[Index], array: Array) -> bool:
    """Whether `shape` is that of a face, edge or point of `array`."""

    def long_axes(extents: Sequence[Index]) -> int:
        return sum(not extent.is_constant for extent in extents)

    if long_axes(shape) < long_axes(array.shape):
        return volume(shape) * 2 < volume(array.shape)
    return volume(shape) * _THIN_RATIO <= volume(array.shape)


@immutable
class Run:
    """`count` positions along one axis, `step` apart, upwards from `first`."""

    first: Index
    count: Index
    step: int = 1

    @property
    def last(self) -> Index:
        return self.first + (self.count - 1) * self.step

    def misses(self, other: Run) -> bool:
        gap = other.first - self.first
        period = math.gcd(self.step, other.step)
        return (
            certain(other.first - self.last - 1)
            or certain(self.first - other.last - 1)
            or (not gap.variables and evaluate(gap) % period != 0)
        )

    def contains(self, other: Run) -> bool:
        gap = other.first - self.first
        in_step = self.step == 1 or (
            other.step % self.step == 0 and not gap.variables and evaluate(gap) % self.step == 0
        )
        return in_step and certain(gap) and certain(self.last - other.last)


@immutable
class Region:
    """A lattice of elements of `array`. Its position may depend on loop counters."""

    array: Array
    runs: tuple[Run, ...]

    @staticmethod
    def whole(array: Array) -> Region:
        return Region(array, tuple(Run(ZERO, extent) for extent in array.shape))

    @staticmethod
    def of(write: Write) -> Region | None:
        """What `write` covers, unless some axis of the array follows several of the stage's."""
        slopes = _slopes(write)
        if slopes is None:
            return None
        runs = []
        for index, (axis, slope) in zip(write.at, slopes, strict=True):
            if axis is None:
                runs.append(Run(index, ONE))
                continue
            start = index.separate(axis)[1]
            first = start if slope > 0 else start + (axis.stop - 1) * slope
            runs.append(Run(first, axis.stop, abs(slope)))
        return Region(write.array, tuple(runs))

    @property
    def shape(self) -> tuple[Index, ...]:
        return tuple(run.count for run in self.runs)

    @cached_property
    def volume(self) -> int:
        return volume(self.shape)

    @property
    def moves(self) -> bool:
        """Whether its position depends on a loop counter."""
        return any(run.first.variables for run in self.runs)

    @cached_property
    def is_thin(self) -> bool:
        return is_thin(self.shape, self.array)

    @property
    def lacks_only_borders(self) -> bool:
        """Whether it is the whole array, but for a few elements at the ends of long axes."""
        return all(
            run.step == 1
            and all(
                end.is_constant and end.constant <= _WIDEST_BORDER * (not extent.is_constant)
                for end in (run.first, extent - 1 - run.last)
            )
            for run, extent in zip(self.runs, self.array.shape, strict=True)
        )

    def conditions(self, at: Sequence[Index]) -> Conditions:
        """What must hold for the element `at`, which is within the array, to be in the region."""
        conditions = []
        for index, run, extent in zip(at, self.runs, self.array.shape, strict=True):
            if not certain(-run.first):
                conditions.append(index - run.first)
            if not certain(run.last + 1 - extent):
                conditions.append(run.last - index)
            if run.step > 1:
                conditions.append(-modulo(index - run.first, run.step))
        return tuple(conditions)

    def always_contains(self, at: Sequence[Index]) -> bool:
        """Whether the element `at` is in the region, whatever the values of its variables."""
        return all(map(certain, self.conditions(at)))

    def never_contains(self, at: Sequence[Index], facts: Conditions = ()) -> bool:
        return any(certain(-condition - 1, facts) for condition in self.conditions(at))

    def contains(self, other: Region) -> bool:
        return all(a.contains(b) for a, b in zip(self.runs, other.runs, strict=True))

    def minus(self, other: Region) -> list[Region] | None:
        """Disjoint regions that make up the rest of this one, or None if there is no telling."""
        if any(a.misses(b) for a, b in zip(self.runs, other.runs, strict=True)):
            return [self]
        rest: list[Region] = []
        runs = list(self.runs)
        for axis, (mine, theirs) in enumerate(zip(self.runs, other.runs, strict=True)):
            if theirs.contains(mine):
                continue
            before, after = theirs.first - mine.first, mine.last - theirs.last
            if mine.step > 1 or theirs.step > 1 or before.variables or after.variables:
                return None
            before, after = (end if evaluate(end) > 0 else ZERO for end in (before, after))
            for end in (Run(mine.first, before), Run(theirs.last + 1, after)):
                if end.count is not ZERO:
                    rest.append(Region(self.array, (*runs[:axis], end, *runs[axis + 1 :])))
            runs[axis] = Run(mine.first + before, mine.count - before - after)
        return rest


def point_written_to(write: Write, at: Sequence[Index]) -> tuple[Index, ...]:
    """The point of the write's stage that is stored in the element `at` of its region."""
    slopes = _slopes(write)
    assert slopes is not None
    point = dict.fromkeys(write.stage.axes, ZERO)
    for index, written, (axis, slope) in zip(at, write.at, slopes, strict=True):
        if axis is not None:
            distance = index - written.separate(axis)[1]
            point[axis] = floordiv(distance if slope > 0 else -distance, abs(slope))
    return tuple(point.values())


def _slopes(write: Write) -> list[tuple[Var | None, int]] | None:
    """For each axis of the array, the stage's axis that runs along it, and by what step."""
    unused = set(write.stage.axes)
    slopes: list[tuple[Var | None, int]] = []
    for index in write.at:
        match [axis for axis in write.stage.axes if axis in index.variables]:
            case []:
                slopes.append((None, 0))
            case [axis] if axis in unused and (slope := index.slope(axis)) and slope.is_constant:
                unused.remove(axis)
                slopes.append((axis, slope.constant))
            case _:
                return None
    return slopes
