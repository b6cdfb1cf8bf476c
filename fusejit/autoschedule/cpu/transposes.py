"""Kernels that read an array across its rows: tiles, into which the array is transposed first."""

import math
from collections import Counter

from fusejit import processor
from fusejit.autoschedule.fusion import Fusion, Traffic, arrange
from fusejit.schedule.handle import StageHandle

_SQUARE = 8
# Rows and columns. A copy's rows are no power of two long, so they spread over the cache's sets.
_COPIED_TILE, _WIDE_TILE = (256, 272), (256, 528)
UNCOPIED_TILE = (256, 16)


def crossing_reads(fusion: Fusion) -> dict[Traffic, int]:
    """Reads that are contiguous along another axis than the root's last, with that axis."""
    if len(fusion.long_axes) < 2 or fusion.sweep:
        return {}
    *slow, fast = fusion.long_axes
    variables, found = fusion.root.profile.stage.axes, {}
    for access in fusion.traffic:
        steps = {axis: access.offset.slope(variables[axis]) for axis in (*slow, fast)}
        is_far = (step := steps[fast]) is not None and not step.is_constant
        near = [a for a in slow if (step := steps[a]) and step.is_constant and step.constant]
        if is_far and near and not access.is_store:
            found[access] = near[-1]
    return found


def copied_tile(fusion: Fusion) -> tuple[int, int]:
    """Rows that go to memory must be long enough to stream."""
    itemsize = fusion.root.profile.stage.dtypes[0].itemsize
    is_large = math.prod(fusion.extents) * itemsize > processor.cached_bytes()
    return _WIDE_TILE if is_large and itemsize <= 4 else _COPIED_TILE


def can_copy(access: Traffic, fusion: Fusion) -> bool:
    """Whether a cache of the array would hold no more than this read needs for one tile."""
    reads = Counter(other.name for other in fusion.traffic if not other.is_store)
    is_merged = len(fusion.runs(fusion.long_axes)) < len(fusion.long_axes)
    return (
        bool(access.name) and reads[access.name] == 1 and not (is_merged or access.offset.lookups)
    )


def schedule_copy(copy: StageHandle, access: Traffic, fusion: Fusion, across: int) -> None:
    """Transposes the tile square by square, along the array's rows, into the root's order."""
    variables, own = fusion.root.profile.stage.axes, copy.axes
    row, column = (
        next(axis for axis, index in zip(own, access.at, strict=True) if var in index.variables)
        for var in (variables[across], variables[fusion.long_axes[-1]])
    )
    if row is column:
        return
    rest = [axis for axis in own if axis not in (row, column)]
    (rows, row), (columns, column) = copy.split(row, _SQUARE), copy.split(column, _SQUARE)
    arrange(copy, [*rest, columns, rows, row, column])
    copy.unroll(row)
    copy.unroll(column)
