"""What a stencil kernel's block keeps in shared memory, and how large a tile that leaves."""

import math
from collections.abc import Mapping

from fusejit.autoschedule.cuda.shapes import MOST_LANES, WORD_BYTES, Tuning
from fusejit.autoschedule.footprints import Footprint, Span, is_short
from fusejit.autoschedule.fusion import Fusion, Traffic
from fusejit.autoschedule.rules import periodic_axes
from fusejit.immutable import immutable
from fusejit.ir.program import VECTOR_BYTES, Array
from fusejit.ir.ranges import evaluate
from fusejit.schedule.gpu_limits import WARP

# Every GPU has the first. Streaming takes more where it can, to keep its halos thin.
_TILE_BYTES = 48 * 1024
_STREAM_BYTES = 96 * 1024
_FEWEST_THREADS = 128
_WIDEST_HALO = 32
_MOST_COMPONENTS = 32


@immutable
class Tile:
    """`sizes` gives the extent along each tiled axis of the root, the fastest last.

    A block takes the `short` axes whole.
    """

    sizes: Mapping[int, int]
    short: Mapping[int, int]
    stream: int | None
    threads: int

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


def worth_caching(fusion: Fusion) -> list[Array]:
    """The inputs that several threads read, or that a warp would read with a stride."""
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
        if fits and not (fusion.sweep or is_partial_update) and (has_halo or crosses):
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
    while True:
        # A streaming block has a multiprocessor nearly to itself, so it needs all its threads.
        least_share = tuning.rows * MOST_LANES if stream is None else 2
        threads = min(tuning.threads, max(width * height // least_share, _FEWEST_THREADS))
        threads = min(threads, max(WARP, width * height // 2))
        tile = Tile(dict.fromkeys(row, height) | {fast: width}, short, stream, threads)
        if shared_bytes(fusion, cached, tile) <= budget or width * height <= WARP:
            return tile
        if width > WARP and (width >= 2 * height or height == 1):
            width //= 2
        else:
            height //= 2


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
