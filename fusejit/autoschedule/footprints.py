"""Which part of a stage a point of a kernel's root needs, closely enough to choose tiles.

Wrapping and clamping are ignored, since they only act at the edges. Lowering infers the true boxes.
"""

from __future__ import annotations

from collections.abc import Mapping

from fusejit.immutable import immutable
from fusejit.ir.index import Atom, Div, Index, Max, Min, Mod, Var
from fusejit.ir.ranges import evaluate

# A constant extent up to this is a set of components or a window, and is never tiled.
_SHORT = 32


def is_short(extent: Index) -> bool:
    return extent.is_constant and extent.constant <= _SHORT


@immutable
class Trend:
    """A linear function that an index follows away from the edges."""

    slopes: Mapping[Var, float]
    offset: float


def trend(index: Index) -> Trend | None:
    if "trend" not in index.memo:
        index.memo["trend"] = None if index.lookups else _trend(index)
    found: Trend | None = index.memo["trend"]
    return found


def _trend(index: Index) -> Trend | None:
    slopes: dict[Var, float] = {}
    offset: float = index.constant
    for monomial, k in index.terms:
        moving = [atom for atom in monomial if atom.index.variables]
        for atom in monomial:
            k *= 1 if atom in moving else evaluate(atom.index)
        inner = _atom_trend(moving[0]) if moving else Trend({}, 1)
        if inner is None or len(moving) > 1:
            return None
        offset += k * inner.offset
        for var, slope in inner.slopes.items():
            slopes[var] = slopes.get(var, 0) + k * slope
    return Trend(slopes, offset)


def _atom_trend(atom: Atom) -> Trend | None:
    match atom:
        case Var():
            return Trend({atom: 1}, 0)
        case Mod(left, _):
            return trend(left)
        case Min(left, right) | Max(left, right) if not (left.variables and right.variables):
            return trend(left if left.variables else right)
        case Div(left, right) if is_short(right) and (inner := trend(left)):
            slopes = {var: slope / right.constant for var, slope in inner.slopes.items()}
            return Trend(slopes, inner.offset / right.constant)
    return None


@immutable
class Span:
    """From `slope * root[axis] + low` to `slope * root[axis] + high`, inclusive.

    With no `axis`, the same elements are needed at every point of the root.
    """

    axis: int | None
    slope: float
    low: float
    high: float

    @staticmethod
    def whole(extent: Index) -> Span:
        return Span(None, 0, 0, evaluate(extent) - 1)

    @property
    def halo(self) -> int:
        """How many more elements than one are needed."""
        return round(self.high - self.low)


Footprint = tuple[Span, ...]


def spans_read(
    at: tuple[Index, ...], shape: tuple[Index, ...], spans: Mapping[Var, Span]
) -> Footprint:
    """The footprint of a load at `at`, where each variable covers its span."""
    return tuple(
        _span_read(index, spans) or Span.whole(extent)
        for index, extent in zip(at, shape, strict=True)
    )


def _span_read(index: Index, spans: Mapping[Var, Span]) -> Span | None:
    line = trend(index)
    if line is None:
        return None
    axis, total, low, high = None, 0.0, line.offset, line.offset
    for var in sorted(line.slopes, key=lambda var: is_short(var.stop)):
        # A variable without a span is a loop's counter, which stands still during a launch.
        span, slope = spans.get(var, Span(None, 0, 0, 0)), line.slopes[var]
        if axis is not None and span.axis not in (None, axis):
            if not is_short(var.stop):
                return None
            span = Span.whole(var.stop)
        axis = axis if span.axis is None else span.axis
        total += slope * span.slope
        ends = (slope * span.low, slope * span.high)
        low, high = low + min(ends), high + max(ends)
    return Span(axis, total, low, high)


def union(a: Footprint, b: Footprint, shape: tuple[Index, ...]) -> Footprint:
    return tuple(
        Span(x.axis, x.slope, min(x.low, y.low), max(x.high, y.high))
        if (x.axis, x.slope) == (y.axis, y.slope)
        else Span.whole(extent)
        for x, y, extent in zip(a, b, shape, strict=True)
    )
