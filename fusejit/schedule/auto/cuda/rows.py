"""Normalisations: a block reads its rows once, and keeps them while it reduces and writes them."""

import math

from fusejit.ir.program import VECTOR_BYTES, Array
from fusejit.ir.ranges import evaluate
from fusejit.schedule.auto.cuda.reductions import all_terms, contiguous_lanes
from fusejit.schedule.auto.cuda.shapes import MOST_LANES, WARP, Tuning, power_of_two, split_vector
from fusejit.schedule.auto.footprints import Footprint
from fusejit.schedule.auto.fusion import Fusion, Part, arrange, merged
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.language import Schedule
from fusejit.schedule.nest import Axis

LONGEST_ROW_BYTES = 16 * 1024
_SHARED_BYTES = 46 * 1024


def schedule_rows(s: Schedule, fusion: Fusion, tuning: Tuning) -> None:
    assert fusion.rows is not None
    rows, root = fusion.rows, fusion.root
    length = max(_length(part, rows) for part in (root, *fusion.staged))
    across = power_of_two(max(length / MOST_LANES / 2, WARP // 4), tuning.threads)
    kept = [part for part in fusion.staged if part.profile.is_window]
    used = sum(_length(part, rows) * part.itemsize for part in kept)
    cached = []
    for array in _read_again(fusion) if tuning.caches else ():
        size = _row_length(array, fusion.inputs[array], rows) * array.dtype.itemsize
        if used + size <= _SHARED_BYTES:
            cached.append(array)
            used += size
    # Short rows share a block, if one axis numbers them so that their buffers stay boxes.
    together = tuning.threads // across if len(rows) == 1 else 1
    together = max(1, min(together, _SHARED_BYTES // max(used, 1)))

    def spread(stage: StageHandle, row: Axis | None, inside: Axis | None, lanes: int) -> None:
        bindings = {row: "threadIdx.y"} if row is not None and together > 1 else {}
        if inside is not None:
            vectors, lane = split_vector(stage, inside, lanes)
            steps, x = stage.split(vectors, across)
            arrange(stage, [*bindings, steps, x, *lane])
            bindings[x] = "threadIdx.x"
        if bindings:
            stage.bind(bindings)

    own = root.handle.axes
    site = row = merged(root.handle, [own[axis] for axis in rows]) if rows else None
    if site is not None and together > 1:
        site, row = root.handle.split(site, together)
    inside, lanes = _along_row(fusion, root, own, rows)
    if site is not None:
        arrange(root.handle, [site, *(axis for axis in root.handle.axes if axis is not site)])
        root.handle.bind({site: "blockIdx.x"})
    spread(root.handle, row, inside, lanes)
    for part in fusion.staged:
        part.handle.compute_at(root.handle, site, memory="shared" if part in kept else "local")
        row = _row_axis(part.handle, part.footprint, rows) if part in kept else None
        spread(part.handle, row, *_along_row(fusion, part, part.handle.axes, rows))
    for array in cached:
        copy, footprint = s.cache(array.name, root.handle), fusion.inputs[array]
        copy.compute_at(root.handle, site, memory="shared")
        order = sorted(range(len(footprint)), key=lambda a: -abs(evaluate(array.strides[a])))
        row, along = (
            _row_axis(copy, footprint, rows),
            [a for a in order if footprint[a].axis not in rows],
        )
        others = (evaluate(array.strides[axis]) for axis in order if axis not in along)
        lanes = math.gcd(VECTOR_BYTES // array.dtype.itemsize, *others)
        spread(copy, row, merged(copy, [copy.axes[axis] for axis in along]), lanes)
    if site is not None:
        root.handle.unswitch(site)


def _row_axis(stage: StageHandle, footprint: Footprint, rows: tuple[int, ...]) -> Axis | None:
    pairs = zip(stage.axes, footprint, strict=True)
    return next((axis for axis, span in pairs if span.axis in rows), None)


def _inner_axes(part: Part, rows: tuple[int, ...]) -> list[int]:
    return [axis for axis in part.profile.order if part.footprint[axis].axis not in rows]


def _length(part: Part, rows: tuple[int, ...]) -> int:
    if not part.profile.is_window:
        return part.profile.terms
    return math.prod(evaluate(part.shape[axis]) for axis in _inner_axes(part, rows))


def _along_row(
    fusion: Fusion, part: Part, own: tuple[Axis, ...], rows: tuple[int, ...]
) -> tuple[Axis | None, int]:
    """One loop along the row, and its vector width."""
    stage, inner = part.profile.stage, _inner_axes(part, rows)
    if part.profile.is_window:
        variables = [stage.axes[axis] for axis in inner]
        loop = merged(part.handle, [own[axis] for axis in inner]) if inner else None
    else:
        variables = [stage.reduce_axes[axis] for axis in part.profile.reduce_order]
        loop = all_terms(part)
    return loop, min(MOST_LANES, contiguous_lanes(fusion, part, variables))


def _row_length(array: Array, footprint: Footprint, rows: tuple[int, ...]) -> int:
    pairs = zip(array.shape, footprint, strict=True)
    return math.prod(evaluate(extent) for extent, span in pairs if span.axis not in rows)


def _read_again(fusion: Fusion) -> list[Array]:
    """The inputs of which several stages read the block's own row."""
    assert fusion.rows is not None
    names = [array.name for array in fusion.inputs]
    return [
        array
        for array, footprint in fusion.inputs.items()
        if names.count(array.name) == 1
        and array.name
        and len({a.part for a in fusion.traffic if a.name == array.name and not a.is_store}) > 1
        and sorted(
            s.axis or 0 for s in footprint if s.axis in fusion.rows and not s.halo and s.slope == 1
        )
        == sorted(fusion.rows)
        and _row_length(array, footprint, fusion.rows) > 1
    ]
