"""Kernels that share work through tiles in shared memory: stencils and transposes.

A block computes one tile, and each thread a few rows of one vector, so that neighbouring points
share their loads in registers. With a halo along a third axis, the block streams along that axis
and keeps a sliding window of planes.
"""

import math

from fusejit.autoschedule.cuda.pointwise import components, has_pixels, interleaved_lanes
from fusejit.autoschedule.cuda.shapes import (
    MOST_LANES,
    Tuning,
    affordable,
    are_channels_flat,
    over_threads,
    split_unrolled,
    split_vector,
    traffic_of,
    vector_lanes,
)
from fusejit.autoschedule.cuda.tiles import (
    Tile,
    choose_tile,
    crossing_axis,
    most_shared_bytes,
    shared_bytes,
    worth_caching,
)
from fusejit.autoschedule.cuda.windows import own_loops
from fusejit.autoschedule.footprints import Footprint, is_short
from fusejit.autoschedule.fusion import Fusion, Part, arrange, merged
from fusejit.ir.program import VECTOR_BYTES, Array
from fusejit.ir.ranges import evaluate
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.language import Schedule
from fusejit.schedule.nest import Axis, only_moves

_PLANES_PER_BLOCK = 128
_MOST_PASSES = 20


def schedule_stencil(s: Schedule, fusion: Fusion, tuning: Tuning) -> None:
    cached = worth_caching(fusion)
    crossing = [axis for array in cached if (axis := crossing_axis(fusion, array)) is not None]
    cached = cached if tuning.caches or crossing else []
    tile = choose_tile(fusion, cached, crossing[:1], tuning)
    while shared_bytes(fusion, cached, tile) > most_shared_bytes(fusion) and cached:
        cached = cached[:-1]
    # The names of the arrays that are read straight from global memory.
    direct = {array.name for array in fusion.inputs} - {array.name for array in cached} | {""}
    block, site = _schedule_root(fusion, tile, direct, bool(crossing), tuning)
    root = fusion.root.handle

    def place(stage: StageHandle) -> None:
        stage.compute_at(root, site, memory="shared")
        if tile.stream is not None:
            stage.store_at(root, block)

    for part in fusion.staged:
        place(part.handle)
        if source := _padded_input(part):
            _schedule_copy(part.handle, source, part.footprint, part.itemsize, tile, False)
        else:
            _schedule_part(fusion, part, tile, direct, bool(crossing), tuning)
    for array in cached:
        place(copy := s.cache(array.name, root))
        _schedule_copy(copy, array, fusion.inputs[array], 1, tile, bool(crossing))
        if tile.stream is not None and fusion.card.has_async_copies:
            copy.double_buffer()
    root.unswitch(site)


def _padded_input(part: Part) -> Array | None:
    """The input that a stage only continues, with each axis along one of its own."""
    stage = part.profile.stage
    if not only_moves(stage):
        return None
    ((source, at),) = ((node.source, node.at) for node in part.profile.loads)
    is_straight = [index.variables for index in at] == [{axis} for axis in stage.axes]
    return source if isinstance(source, Array) and is_straight else None


def _lanes(fusion: Fusion, part: Part, columns: list[int], direct: set[str], crossed: bool) -> int:
    """Swizzled tiles have no vectors, and a strided read fills one with fewer points."""
    accesses = [a for a in traffic_of(fusion, part) if a.is_store or a.name in direct]
    variables = [part.profile.stage.axes[axis] for axis in columns]
    if crossed or not are_channels_flat(fusion, part, variables):
        return 1
    most = MOST_LANES // (2 if _is_strided(fusion) else 1)
    lanes = vector_lanes(accesses, variables, part.itemsize, may_lead=part is fusion.root)
    return affordable(min(most, lanes), _nodes(fusion))


def _is_strided(fusion: Fusion) -> bool:
    return any(span.slope > 1 for spans in fusion.inputs.values() for span in spans)


def _nodes(fusion: Fusion) -> float:
    """Roughly the size of one stage's code for one point."""
    return fusion.nodes / (1 + len(fusion.staged))


def _schedule_root(
    fusion: Fusion, tile: Tile, direct: set[str], crossed: bool, tuning: Tuning
) -> tuple[Axis, Axis]:
    """Returns the innermost block loop, and the loop that tiles are computed in."""
    root, own = fusion.root.handle, fusion.root.handle.axes
    short = components(fusion)
    *row, fast = tile.sizes
    channels = [
        a for a in fusion.moving_axes[fusion.moving_axes.index(fast) + 1 :] if a not in short
    ]
    batch = [own[a] for a in fusion.long_axes if a not in tile.sizes and a != tile.stream]
    short += [a for a in fusion.moving_axes if a not in (*fusion.long_axes, *short, *channels)]
    planes: list[Axis] = []
    if tile.stream is not None:
        chunk, plane = root.split(own[tile.stream], _PLANES_PER_BLOCK)
        batch, planes = [*batch, chunk], [plane]
    blocks = {merged(root, batch): "blockIdx.z"} if batch else {}

    lanes = _lanes(fusion, fusion.root, [fast, *channels], direct, crossed)
    lanes = interleaved_lanes(fusion, short, lanes)
    width = tile.sizes[fast] * math.prod(fusion.extents[axis] for axis in channels)
    block_x, x = root.split(own[fast], tile.sizes[fast])
    has_neighbours = (has_pixels(fusion, short) or _is_strided(fusion)) and not crossed
    x, lane = split_vector(
        root, merged(root, [x, *(own[axis] for axis in channels)]), lanes, has_neighbours
    )
    across = min(tile.reach // lanes, tile.threads)
    spread, rolled, unrolled = [x], list[Axis](), list[Axis]()
    if across != width // lanes:
        step, spread[0] = root.split(x, across)
        rolled.append(step)
    for axis in row:
        block_y, y = root.split(own[axis], tile.sizes[axis])
        blocks[block_y] = "blockIdx.y"
        share = max(1, tile.sizes[axis] * across // tile.threads)
        copies = affordable(min(share, 2 * tuning.rows), _nodes(fusion) * lanes)
        y, unrolled = split_unrolled(root, y, copies)
        if share > copies:
            step, y = root.split(y, parts=share // copies)
            rolled.insert(0, step)
        spread.insert(0, y)
    blocks[block_x] = "blockIdx.x"
    threads = merged(root, spread)
    inside = own_loops(fusion.root, unrolled, [(own[a], fusion.extents[a]) for a in short], lane)
    arrange(root, [*blocks, *planes, threads, *rolled, *inside])
    root.bind(blocks | {threads: "threadIdx.x"})
    return block_x, (planes or [block_x])[0]


def _schedule_part(
    fusion: Fusion, part: Part, tile: Tile, direct: set[str], crossed: bool, tuning: Tuning
) -> None:
    stage, own, box = part.handle, part.handle.axes, tile.box(part.footprint)
    *row, fast = tile.sizes
    followed = [span.axis for span in part.footprint]
    column = followed.index(fast)
    order = list(part.profile.order)
    tested = {var for test in part.profile.tests for var in test.variables}
    fixed = [a for a in order if followed[a] not in fusion.long_axes]
    channels = [
        a for a in fixed
        if order.index(a) > order.index(column) and part.profile.stage.axes[a] not in tested
    ]  # fmt: skip
    lanes = _lanes(fusion, part, [column, *channels], direct, crossed)
    x, lane = split_vector(stage, merged(stage, [own[a] for a in (column, *channels)]), lanes)
    spread = [own[a] for a in order if a not in fixed and followed[a] not in tile.sizes]
    rows: list[Axis] = []
    if row:
        height, most = box[followed.index(row[0])], affordable(tuning.rows, _nodes(fusion) * lanes)
        copies = max(count for count in range(1, most + 1) if height % count == 0)
        y, rows = split_unrolled(stage, own[followed.index(row[0])], copies)
        spread.append(y)
    is_narrow = row and not channels and tile.reach // 2 < box[column] <= tile.reach
    *once, x = stage.split(x, tile.reach // lanes) if is_narrow else [x]
    counts = [(own[axis], box[axis]) for axis in fixed if axis not in channels]
    over_threads(stage, [*spread, x], [*once, *own_loops(part, rows, counts, lane)])


def _schedule_copy(
    copy: StageHandle,
    array: Array,
    footprint: Footprint,
    itemsize: int,
    tile: Tile,
    crossed: bool,
) -> None:
    """Fills a tile from `array`, in the order of its memory. A `crossed` tile is a transpose's."""
    strides = [abs(evaluate(stride)) for stride in array.strides]
    order = sorted(range(len(strides)), key=lambda axis: -(strides[axis] or math.inf))
    *slow, last = order
    row = [last]
    if slow and is_short(array.shape[last]) and strides[slow[-1]] == evaluate(array.shape[last]):
        is_whole = tile.box(footprint)[last] == strides[slow[-1]]
        row = [slow.pop(), last] if is_whole else row
    contiguous = evaluate(array.strides[last]) == 1 and not is_short(array.shape[row[0]])
    widest = max(array.dtype.itemsize, itemsize)
    lanes = math.gcd(VECTOR_BYTES // widest, *(strides[axis] for axis in slow))
    own = copy.axes
    fast = merged(copy, [own[axis] for axis in row])
    vectors, lane = split_vector(copy, fast, lanes if contiguous and not crossed else 1)
    passes, threads = copy.split(merged(copy, [*(own[a] for a in slow), vectors]), tile.threads)
    arrange(copy, [passes, threads, *lane])
    copy.bind({threads: "threadIdx.x"})
    if crossed:
        copy.swizzle("xor")
    loaded = (n for n, s in zip(tile.box(footprint), footprint, strict=True) if not tile.slides(s))
    if math.prod(loaded) <= _MOST_PASSES * tile.threads * (lanes if lane else 1):
        # Plain loads must be unrolled to be in flight together.
        copy.unroll(passes)
