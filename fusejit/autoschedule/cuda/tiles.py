"""What a stencil kernel's block keeps in shared memory, and how large a tile that leaves."""

import math
from collections.abc import Mapping
from functools import partial
from itertools import pairwise

from fusejit.autoschedule.cuda.shapes import MOST_LANES, WORD_BYTES, Tuning, vector_lanes
from fusejit.autoschedule.footprints import Footprint, Span, is_short
from fusejit.autoschedule.fusion import Fusion, Traffic
from fusejit.autoschedule.rules import periodic_axes
from fusejit.immutable import immutable
from fusejit.ir.index import ONE
from fusejit.ir.program import VECTOR_BYTES, Array
from fusejit.ir.ranges import evaluate, round_up
from fusejit.schedule.gpu_limits import WARP
from fusejit.schedule.nest import only_moves

# Every GPU has the first. Streaming takes more where it can, to keep its halos thin.
_TILE_BYTES = 48 * 1024
_STREAM_BYTES = 96 * 1024
_FEWEST_THREADS = 128
_WIDEST_HALO = 32
_LEAST_REARRANGED_POINTS = 1 << 16
_SECTOR_BYTES = 32
_MOST_COMPONENTS = 32


@immutable
class Tile:
    """`sizes` gives the extent along each tiled axis of the root, the fastest last.

    A block takes the `short` axes whole. Its threads stand in rows that are `reach` points wide,
    which is a power of two, so that no two in a warp want one bank of shared memory.
    """

    sizes: Mapping[int, int]
    short: Mapping[int, int]
    stream: int | None
    threads: int
    reach: int

    def slides(self, span: Span) -> bool:
        return span.axis is not None and span.axis == self.stream

    def box(self, footprint: Footprint) -> list[int]:
        extents = {**self.short, **self.sizes}
        return [
            math.ceil(abs(span.slope) * (extents.get(span.axis, 1) - 1)) + span.halo + 1
            if span.axis is not None
            else span.halo + 1
            for span in footprint
        ]


def most_shared_bytes(fusion: Fusion) -> int:
    return min(_STREAM_BYTES, fusion.card.shared_bytes)


def needs_tiles(fusion: Fusion) -> bool:
    return bool(fusion.staged or worth_caching(fusion))


def _fastest_axis(array: Array) -> int | None:
    long = [axis for axis, extent in enumerate(array.shape) if not is_short(extent)]
    return min(long, key=lambda a: abs(evaluate(array.strides[a])) or math.inf, default=None)


def crossing_axis(fusion: Fusion, array: Array) -> int | None:
    """The root's axis along which `array` is contiguous, if it is read across its rows."""
    fastest, followed = _fastest_axis(array), [span.axis for span in fusion.inputs[array]]
    if fastest is None or not fusion.long_axes or fusion.long_axes[-1] not in followed:
        return None
    is_spread = evaluate(array.strides[followed.index(fusion.long_axes[-1])]) != 0
    return followed[fastest] if is_spread and followed[fastest] in fusion.long_axes[:-1] else None


def _is_windowed(read: Traffic) -> bool:
    return any(len(index.variables) > 1 for index in read.at)


def _is_skewed(fusion: Fusion, array: Array) -> bool:
    """Whether only its start keeps an input from being read in vectors as wide as the stores'."""
    root = fusion.root
    reads = [read for read in fusion.reads(array) if read.part is root]
    if not (reads and fusion.long_axes) or len(fusion.runs(fusion.moving_axes)[-1]) > 1:
        return False
    stores = [access for access in fusion.traffic if access.is_store]
    fast = [root.profile.stage.axes[fusion.moving_axes[-1]]]
    lanes = partial(vector_lanes, fast=fast, itemsize=root.itemsize, may_lead=True)
    # A kernel that has other tiles is short of room for this one.
    enough = min(lanes(stores), lanes(reads), 2 if fusion.staged else MOST_LANES)
    return lanes([*stores, *reads]) < enough


def _is_picked_apart(fusion: Fusion, array: Array) -> bool:
    """Whether a point reads all of a pixel's channels, which lie side by side."""
    channels = (
        a for a, stride in enumerate(array.strides) if stride is ONE and is_short(array.shape[a])
    )
    axis = next(channels, None)
    if axis is None or (span := fusion.inputs[array][axis]).axis is not None:
        return False
    is_tiled = all(
        read.part in fusion.staged and only_moves(read.part.profile.stage)
        for read in fusion.reads(array)
    )
    return span.halo + 1 == array.shape[axis].constant and not is_tiled


def worth_caching(fusion: Fusion) -> list[Array]:
    """The inputs that several threads read, or that a warp would read askew or with a stride."""
    written = {access.name for access in fusion.traffic if access.is_store}
    found = []
    for array, footprint in fusion.cacheable.items():
        moving = [span for span in footprint if span.axis in fusion.long_axes]
        fixed = math.prod(span.halo + 1 for span in footprint if span not in moving)
        reads = fusion.reads(array)
        is_reread = len(reads) > 1 or any(map(_is_windowed, reads))
        has_halo = is_reread and any(span.halo for span in moving)
        fits = (
            sorted(span.axis or 0 for span in moving) == sorted(fusion.long_axes) != []
            and fixed <= _MOST_COMPONENTS
            and all(span.halo <= _WIDEST_HALO and 1 <= span.slope <= 4 for span in moving)
            and periodic_axes([(read.part, read.at) for read in reads], array.shape) is not None
        )
        crosses = crossing_axis(fusion, array) is not None and array.name not in written
        # A row or lattice updated from another can be in place, unless whole boxes are read.
        long = (s for s, extent in zip(footprint, array.shape, strict=True) if not is_short(extent))
        is_partial_update = array.name in written and any(span.slope != 1 for span in long)
        is_awkward = _is_skewed(fusion, array) or _is_picked_apart(fusion, array)
        is_large = math.prod(fusion.extents) >= _LEAST_REARRANGED_POINTS
        is_wanted = has_halo or crosses or (is_awkward and is_large and array.name not in written)
        if fits and is_wanted and not (fusion.sweep or is_partial_update):
            found.append(array)
    return found


def choose_tile(fusion: Fusion, cached: list[Array], crossing: list[int], tuning: Tuning) -> Tile:
    """The largest tile, up to a share for each thread, whose buffers fit."""
    *slow, fast = fusion.long_axes
    row = (crossing or slow)[-1:]
    footprints = [part.footprint for part in fusion.staged] + [fusion.inputs[a] for a in cached]
    haloed = {span.axis for footprint in footprints for span in footprint if span.halo}
    stream = next((axis for axis in reversed(slow) if axis in haloed and axis not in row), None)
    budget = _TILE_BYTES if stream is None else most_shared_bytes(fusion)
    points = tuning.threads * tuning.rows * MOST_LANES
    width = points if not row else 2 * WARP if crossing else WARP * MOST_LANES
    height = points // width
    short = {a: fusion.extents[a] for a in fusion.moving_axes if a not in fusion.long_axes}
    # Rows of small elements are longer, so that their halos do not waste most of a sector.
    itemsizes = [part.itemsize for part in fusion.staged] + [a.itemsize for a in fusion.traffic]
    width *= 1 if crossing else max(1, WORD_BYTES // max(itemsizes))
    margin = _margin(fusion)
    while True:
        # A streaming block has a multiprocessor nearly to itself, so it needs all its threads.
        least_share = tuning.rows * MOST_LANES if stream is None else 2
        threads = min(tuning.threads, max(width * height // least_share, _FEWEST_THREADS))
        threads = min(threads, max(WARP, width * height // 2))
        narrowed = width - margin if row and 4 * margin <= width else width
        tile = Tile(dict.fromkeys(row, height) | {fast: narrowed}, short, stream, threads, width)
        if shared_bytes(fusion, cached, tile) <= budget or width * height <= WARP:
            return tile
        if width > WARP and (width >= 2 * height or height == 1):
            width //= 2
        else:
            height //= 2


def _margin(fusion: Fusion) -> int:
    """How much wider than the root's the widest computed tile is, in whole sectors of results."""
    computed = (part for part in fusion.staged if not only_moves(part.profile.stage))
    spans = [s for part in computed for s in part.footprint if s.axis == fusion.long_axes[-1]]
    if any(span.slope != 1 for span in spans):
        return 0
    # Each stage is widened to whole vectors, and its producers add their halos to that.
    halos = sorted({0, *(span.halo for span in spans)})
    margin = sum(round_up(wider - halo, MOST_LANES) for halo, wider in pairwise(halos))
    return round_up(margin, _SECTOR_BYTES // WORD_BYTES)


def shared_bytes(fusion: Fusion, cached: list[Array], tile: Tile) -> int:
    """The shared memory in use at once: a tile's is free again when its readers are done."""

    def size(footprint: Footprint, itemsize: int, ahead: int) -> int:
        box = tile.box(footprint)
        for axis, span in enumerate(footprint):
            if tile.slides(span):
                box[axis] += ahead
            elif span.axis == fusion.long_axes[-1] and span.halo:
                box[axis] += span.halo + VECTOR_BYTES // itemsize
        return math.prod(box) * itemsize

    sizes = [size(part.footprint, part.itemsize, 0) for part in fusion.staged]
    prefetched = int(fusion.card.has_async_copies)
    sizes += [size(fusion.inputs[array], array.dtype.itemsize, prefetched) for array in cached]
    halos = {max(span.halo for span in part.footprint) for part in fusion.staged}
    is_chain = tile.stream is None and len(cached) <= 1 and len(halos) == len(fusion.staged)
    return min(sum(sizes), 3 * max(sizes, default=0)) if is_chain else sum(sizes)
