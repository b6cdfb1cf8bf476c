"""Finds a strided view's index map onto the axes of the array that it looks into."""

from collections.abc import Sequence
from functools import cache, lru_cache

from fusejit.frontend.tape.forms import Form
from fusejit.immutable import immutable
from fusejit.ir.index import ZERO, Index, IndexLike, as_index, dot
from fusejit.ir.simplify import unflatten


@immutable
class Placement:
    """Along each axis of the base, the coordinate is `start + dot(steps, view's coordinates)`."""

    starts: tuple[int, ...]
    steps: tuple[tuple[int, ...], ...]

    def at(self, coordinates: Sequence[IndexLike]) -> tuple[Index, ...]:
        found = []
        for start, steps in zip(self.starts, self.steps, strict=True):
            # Nearly every axis just follows one of the view's.
            is_plain = steps.count(0) == len(steps) - 1 and 1 in steps
            index = as_index(coordinates[steps.index(1)]) if is_plain else dot(coordinates, steps)
            found.append(index + start if start else index)
        return tuple(found)


@lru_cache(maxsize=4096)
def place(base: Form, view: Form, offset: int) -> Placement | None:
    """The affine map of `view` onto `base`, or None if it crosses the ends of `base`'s rows."""
    rank = len(base.shape)
    if view.shape == base.shape and view.strides == base.strides and offset == 0:
        return Placement((0,) * rank, _identity(rank))
    starts = _coordinates(base, offset)
    if starts is None:
        return None
    if view.strides == base.strides and not base.may_repeat and len(view.long_axes) == rank:
        # The commonest case: a slice along each axis.
        ends = zip(starts, view.shape, base.shape, strict=True)
        if all(start + extent <= limit for start, extent, limit in ends):
            return Placement(tuple(starts), _identity(rank))
    columns = []
    for extent, stride in zip(view.shape, view.strides, strict=True):
        after = _coordinates(base, offset + stride) if extent > 1 else starts
        if after is None:
            return None
        columns.append([b - a for a, b in zip(starts, after, strict=True)])
    steps = tuple(tuple(column[axis] for column in columns) for axis in range(rank))
    for start, row, limit in zip(starts, steps, base.shape, strict=True):
        moves = [step * (extent - 1) for step, extent in zip(row, view.shape, strict=True)]
        back = sum(move for move in moves if move < 0)
        if start + back < 0 or start + sum(moves) - back >= limit:
            return None
    return Placement(tuple(starts), steps)


def unravel(base: Form, view: Form, offset: int, at: Sequence[IndexLike]) -> tuple[Index, ...]:
    """The coordinates in a dense `base` of any view's element, by division."""
    itemsize = base.dtype.itemsize
    flat = dot(at, [stride // itemsize for stride in view.strides]) + offset // itemsize
    order = _slowest_first(base)
    found = unflatten(flat, [as_index(base.shape[axis]) for axis in order])
    by_axis = dict(zip(order, found, strict=True))
    return tuple(by_axis.get(axis, ZERO) for axis in range(len(base.shape)))


@cache
def _identity(rank: int) -> tuple[tuple[int, ...], ...]:
    return tuple(tuple(int(a == b) for a in range(rank)) for b in range(rank))


@lru_cache(maxsize=256)
def _slowest_first(form: Form) -> list[int]:
    moving = [axis for axis, extent in enumerate(form.shape) if extent > 1 and form.strides[axis]]
    return sorted(moving, key=lambda axis: -abs(form.strides[axis]))


def _coordinates(base: Form, offset: int) -> list[int] | None:
    """The element of `base` that lies `offset` bytes after its first, if there is one."""
    rest = offset - base.span[0]
    coordinates = [0] * len(base.shape)
    for axis in _slowest_first(base):
        stride, last = base.strides[axis], base.shape[axis] - 1
        count = max(0, min(rest // abs(stride), last))
        rest -= count * abs(stride)
        coordinates[axis] = count if stride > 0 else last - count
    return None if rest else coordinates
