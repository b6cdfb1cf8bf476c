"""An array as the writes of an unfinished block have left it: new values, piecewise by region."""

from __future__ import annotations

from collections.abc import Sequence
from functools import cached_property

from fusejit.graph.regions import Region, certain, point_written_to
from fusejit.immutable import immutable
from fusejit.ir.expr import Expr, select
from fusejit.ir.index import ONE, ZERO, Index, indices
from fusejit.ir.program import Array, Load, Stage, Write, load, new_axes
from fusejit.ir.ranges import volume


@immutable(eq=False)
class Piece:
    """A write and its region. Later writes have left `visible` of that, or None if unknown."""

    write: Write
    region: Region
    visible: tuple[Region, ...] | None
    is_live_out: bool

    def value(self, at: Sequence[Index]) -> Load:
        """What was written to the element `at`."""
        return load(self.write.stage, point_written_to(self.write, at), self.write.component)

    def under(self, region: Region) -> Piece:
        """This piece after a later write to `region`."""
        if region.contains(self.region):
            return Piece(self.write, self.region, (), self.is_live_out)
        rests = [part.minus(region) for part in self.visible or ()]
        is_known = self.visible is not None and None not in rests
        visible = tuple(part for rest in rests for part in rest or ()) if is_known else None
        return Piece(self.write, self.region, visible, self.is_live_out)

    @property
    def is_intact(self) -> bool:
        return self.visible == (self.region,)


@immutable(eq=False)
class Version:
    """`pieces` lie over the array's contents in memory, oldest first.

    Unless it `may_write_back` clean elements, no write may leave a piece's visible part unknown.
    An element is *dirty* if a piece covers it, and *clean* otherwise.
    """

    array: Array
    may_write_back: bool
    pieces: tuple[Piece, ...] = ()
    dirty_before: int = 0

    def after(self, write: Write, region: Region, is_live_out: bool) -> Version:
        older = (piece.under(region) for piece in self.pieces)
        newest = Piece(write, region, (region,), is_live_out)
        pieces = (*(piece for piece in older if piece.visible != ()), newest)
        return Version(self.array, self.may_write_back, pieces, self.dirty)

    def newest_at(self, at: Sequence[Index]) -> Piece | None:
        """The last piece that may hold the element `at`."""
        return next((p for p in reversed(self.pieces) if not p.region.never_contains(at)), None)

    def value(self, at: Sequence[Index]) -> Load:
        piece = self.newest_at(at)
        if piece is None:
            return load(self.array, at)
        return piece.value(at) if piece.region.always_contains(at) else load(self.stage, at)

    @property
    def is_exact(self) -> bool:
        """Whether it is known which piece each dirty element comes from."""
        return all(piece.visible is not None for piece in self.pieces)

    @cached_property
    def dirty(self) -> int:
        """At least so many elements are written."""
        visible = sum(part.volume for piece in self.pieces for part in piece.visible or ())
        return max(visible, self.dirty_before, *(piece.region.volume for piece in self.pieces))

    @property
    def is_mostly_dirty(self) -> bool:
        return self.dirty * 2 >= volume(self.array.shape)

    @cached_property
    def stage(self) -> Stage:
        """The whole array."""
        axes = new_axes(self.array.shape)
        at = indices(axes)
        pieces = list(self.pieces)
        is_covered = self.dirty == volume(self.array.shape)
        value: Expr = pieces.pop(0).value(at) if is_covered else load(self.array, at)
        for piece in pieces:
            conditions = [c for c in piece.region.conditions(at) if c.variables or not certain(c)]
            value = select(conditions, piece.value(at), value)
        return Stage("", axes, (value,), self.pieces[-1].write.stage.line)

    def writes(self) -> list[Write]:
        """Writes of the dirty elements that do not overlap."""
        has_boundaries = len(self.pieces) > 1 and any(
            piece.visible is None or any(part.is_thin for part in piece.visible)
            for piece in self.pieces
        )
        has_bulk = any(piece.region.volume * 2 >= self.dirty for piece in self.pieces)
        is_cheaper_whole = has_boundaries and has_bulk and self.is_mostly_dirty
        if not self.is_exact or (is_cheaper_whole and self.may_write_back):
            return [self._whole_write()]
        return [write for piece in self.pieces for write in _visible_writes(piece)]

    def whole_writes(self) -> list[Write]:
        """Writes of every element, dirty or not."""
        if self.is_exact and self.dirty == volume(self.array.shape):
            return self.writes()
        return [self._whole_write()]

    def _whole_write(self) -> Write:
        assert self.may_write_back
        return Write(self.array, self.stage.point, self.stage)


def _visible_writes(piece: Piece) -> list[Write]:
    if piece.is_intact:
        return [piece.write]
    writes = []
    for part in piece.visible or ():
        axes = new_axes(run.count for run in part.runs if run.count is not ONE)
        moving = iter(indices(axes))
        at = tuple(
            run.first + (ZERO if run.count is ONE else next(moving)) * run.step for run in part.runs
        )
        stage = Stage("", axes, (piece.value(at),), piece.write.stage.line)
        writes.append(Write(part.array, at, stage))
    return writes
