"""The tests that placement applies: how much inlining repeats, and what fits in a kernel."""

import math
from collections.abc import Iterable

from fusejit.autoschedule.footprints import Footprint, is_short, trend
from fusejit.autoschedule.fusion import Fusion, Place
from fusejit.autoschedule.profile import Profile
from fusejit.autoschedule.scheduler import Costs
from fusejit.ir.index import ONE, Div, Index, Mod, Var
from fusejit.ir.ranges import volume

# Stands for every symbolic extent, so that choices are the same for all shapes.
_NOMINAL_EXTENT = 256
# The most elements of a staged box that lie along axes which the tile does not cut.
_MOST_COMPONENTS = 32
# Stages share loops only if their extents differ by no more than this.
_WIDEST_MARGIN = 16


def repeats(
    reader: Profile, at: tuple[Index, ...], shape: tuple[Index, ...]
) -> tuple[float, set[Var]]:
    """How often the loops of `reader` reach each element, and the long loops that `at` ignores."""
    loops = reader.loops
    count = 1.0
    for index, extent in zip(at, shape, strict=True):
        line = trend(index)
        if line is None:
            continue
        # Any other variable is a loop's counter, which stands still during a launch.
        moving = [v for v, k in line.slopes.items() if k and (v in loops or is_short(v.stop))]
        if not moving:
            count /= _nominal(extent)
            continue
        *windows, main = sorted(moving, key=lambda var: _nominal(var.stop))
        count *= math.prod(_nominal(var.stop) for var in windows) / abs(line.slopes[main])
    used = frozenset[Var]().union(*(index.variables for index in at))
    ignored = [var for var in loops if var not in used]
    count *= volume(var.stop for var in ignored if is_short(var.stop))
    return count, {var for var in ignored if not is_short(var.stop)}


def _nominal(extent: Index) -> int:
    return extent.constant if extent.is_constant else _NOMINAL_EXTENT


def is_flattened(at: tuple[Index, ...]) -> bool:
    """Whether a position is found by dividing a flat one into long rows."""
    atoms = (atom for index in at if not index.lookups for atom in index.atoms)
    return any(isinstance(atom, Div) and not atom.right.is_constant for atom in atoms)


def fits_tile(fusion: Fusion, footprint: Footprint, costs: Costs) -> bool:
    """Whether a tile of the root needs a box of the stage that is not much larger."""
    followed = [span.axis for span in footprint if span.axis in fusion.long_axes]
    fixed = math.prod(span.halo + 1 for span in footprint if span.axis is None)
    return (
        fusion.root.profile.is_window
        and sorted(followed, key=fusion.long_axes.index) == fusion.long_axes != []
        and fixed <= _MOST_COMPONENTS
        and all(
            span.halo <= costs.widest_halo
            and 0 < span.slope <= 4
            and (span.slope >= 1 or span.high - span.low <= costs.widest_coarse_halo)
            for span in footprint
            if span.axis is not None
        )
    )


def periodic_axes(places: Iterable[Place], shape: tuple[Index, ...]) -> frozenset[int] | None:
    """The axes along which reads wrap around, or None if lowering could not box the reads.

    It stages a wrapped axis in unwrapped coordinates, which takes one period throughout.
    """
    periodic = set()
    for part, at in places:
        circular = {part.profile.stage.axes[axis] for axis in part.periodic}
        for axis, (index, extent) in enumerate(zip(at, shape, strict=True)):
            wraps = [atom for atom in index.atoms if isinstance(atom, Mod) and atom.left.variables]
            if is_short(extent) or not (wraps or index.variables & circular):
                continue
            is_one_wrap = wraps == [index.atom] and wraps[0].right is extent
            plain = wraps[0].left if is_one_wrap else index
            if not (is_one_wrap or index.atom in circular) or not all(
                var.stop is extent and plain.slope(var) is ONE for var in index.variables & circular
            ):
                return None
            periodic.add(axis)
    return frozenset(periodic)


def rows_of(fusion: Fusion, footprint: Footprint) -> tuple[int, ...]:
    """The root's axes, slowest first, that tell its rows apart."""
    if fusion.rows is not None:
        return fusion.rows
    followed = {span.axis for span in footprint}
    return tuple(axis for axis in fusion.moving_axes if axis in followed)


def fits_row(fusion: Fusion, profile: Profile, footprint: Footprint, costs: Costs) -> bool:
    """Whether the stage can be computed once for each of the root's rows."""
    root, rows = fusion.root.profile, rows_of(fusion, footprint)
    along_rows = [span for span in footprint if span.axis in rows]
    if (
        list(rows) != fusion.moving_axes[: len(rows)]
        or sorted(span.axis or 0 for span in along_rows) != sorted(rows)
        or any(span.halo or span.slope != 1 for span in along_rows)
    ):
        return False
    pairs = zip(profile.stage.shape, footprint, strict=True)
    length = volume(extent for extent, span in pairs if span.axis not in rows)
    if profile.is_window:
        return length * sum(t.itemsize for t in profile.stage.dtypes) <= costs.longest_row_bytes
    row_count = math.prod(fusion.extents[axis] for axis in rows)
    work = max(row_count * profile.terms, math.prod(fusion.extents) * root.terms)
    return (
        length == 1
        and (fusion.rows is not None or not fusion.staged)
        and profile.reduces_innermost
        and not (costs.cuts_channel_reductions and profile.channels)
        and (root.is_window or (root.reduces_innermost and list(rows) == fusion.moving_axes))
        and (row_count >= costs.fewest_rows or work <= costs.small_work)
    )


def can_share_loops(a: Profile, b: Profile) -> bool:
    if a.order != b.order or a.has_long_reduction != b.has_long_reduction:
        return False
    if a.has_long_reduction:
        return _domain(a) == _domain(b)
    if a.stage.reducer and b.stage.reducer:
        return False
    if is_face(a) and is_face(b):
        return True
    margins = (x - y for x, y in zip(a.stage.shape, b.stage.shape, strict=True))
    return all(margin.is_constant and abs(margin.constant) <= _WIDEST_MARGIN for margin in margins)


def _domain(profile: Profile) -> tuple[object, ...]:
    """All that long reductions must agree in to share their loops."""
    extents = [axis.stop for axis in profile.stage.reduce_axes]
    is_single = len(profile.stage.body) == 1
    return (
        profile.stage.shape,
        extents,
        is_single or not profile.reduces_innermost,
        profile.reduce_order,
        profile.reduces_innermost,
        profile.is_histogram,
    )


def is_face(profile: Profile) -> bool:
    """Whether the stage is written to a boundary, whose kernel costs little but its launch."""
    long_axes = sum(not extent.is_constant for extent in profile.stage.shape)
    return bool(profile.writes) and all(
        long_axes < sum(not extent.is_constant for extent in write.array.shape)
        for write in profile.writes
    )
