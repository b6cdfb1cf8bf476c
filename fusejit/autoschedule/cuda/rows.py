"""Normalisations: a block reads its rows once, and keeps them while it reduces and writes them."""

from fusejit.autoschedule.cuda.reductions import all_terms, contiguous_lanes
from fusejit.autoschedule.cuda.shapes import MOST_LANES, Tuning, power_of_two, split_vector
from fusejit.autoschedule.footprints import Footprint
from fusejit.autoschedule.fusion import Fusion, Part, Traffic, arrange, merged
from fusejit.immutable import immutable
from fusejit.ir.index import Index, Var
from fusejit.ir.program import Array
from fusejit.ir.ranges import evaluate, volume
from fusejit.schedule.gpu_limits import MOST_THREADS, WARP
from fusejit.schedule.handle import StageHandle
from fusejit.schedule.language import Schedule
from fusejit.schedule.nest import Axis

LONGEST_ROW_BYTES = 16 * 1024
_SHARED_BYTES = 46 * 1024
_VALUES_PER_THREAD = 8
_MOST_HELD_BYTES = 128


@immutable
class _Block:
    """`together` rows, each with `across` threads. All stages walk a row alike."""

    together: int
    across: int
    lanes: int
    unrolls: bool

    def spread(self, stage: StageHandle, row: Axis | None, along: Axis | None) -> None:
        bindings = {row: "threadIdx.y"} if row is not None and self.together > 1 else {}
        if along is not None:
            vectors, lane = split_vector(stage, along, self.lanes)
            steps, x = stage.split(vectors, self.across)
            arrange(stage, [*bindings, steps, x, *lane])
            bindings[x] = "threadIdx.x"
            if self.unrolls:
                stage.unroll(steps)
        if bindings:
            stage.bind(bindings)


def schedule_rows(s: Schedule, fusion: Fusion, tuning: Tuning) -> None:
    assert fusion.rows is not None
    rows, root = fusion.rows, fusion.root.handle
    kept = [part for part in fusion.staged if part.profile.is_window]
    held = _read_again(fusion, rows) if tuning.caches else []
    block = _choose_block(fusion, rows, kept, held, tuning)

    own = root.axes
    site = row = merged(root, [own[axis] for axis in rows]) if rows else None
    if site is not None and block.together > 1:
        site, row = root.split(site, block.together)
    along = _along_row(fusion.root, own, rows)
    if site is not None:
        arrange(root, [site, *(axis for axis in root.axes if axis is not site)])
        root.bind({site: "blockIdx.x"})
        root.unswitch(site)
    block.spread(root, row, along)
    for part in fusion.staged:
        stage, own = part.handle, part.handle.axes
        stage.compute_at(root, site, memory="shared" if part in kept else "local")
        numbering = (a for a, span in zip(own, part.footprint, strict=True) if span.axis in rows)
        block.spread(
            stage, next(numbering, None) if part in kept else None, _along_row(part, own, rows)
        )
    for array in held if block.unrolls else ():
        # Left with its own loops, a local copy takes on its readers': a thread keeps what it reads.
        s.cache(array.name, root).compute_at(root, site)


def _choose_block(
    fusion: Fusion, rows: tuple[int, ...], kept: list[Part], held: list[Array], tuning: Tuning
) -> _Block:
    parts = [part for part in (fusion.root, *fusion.staged) if _row_variables(part, rows)]
    length = max((_length(part, rows) for part in parts), default=1)
    lanes = min(
        [MOST_LANES, *(contiguous_lanes(fusion, p, _row_variables(p, rows)) for p in parts)]
    )
    held_bytes = length * sum(array.dtype.itemsize for array in held)
    across = max(
        power_of_two(max(length / _VALUES_PER_THREAD, WARP // 4), tuning.threads),
        power_of_two(held_bytes / _MOST_HELD_BYTES, MOST_THREADS),
    )
    shared = sum(_length(part, rows) * part.itemsize for part in kept)
    # Short rows share a block, if one axis numbers them so that their buffers stay boxes.
    together = (
        min(tuning.threads // across, _SHARED_BYTES // max(shared, 1)) if len(rows) == 1 else 1
    )
    # The row takes at most a quarter of the block's registers, which is a byte for each.
    room = min(_MOST_HELD_BYTES * across, fusion.card.registers)
    if not 0 < held_bytes <= room:
        return _Block(max(together, 1), min(across, tuning.threads), lanes, unrolls=False)
    return _Block(max(together, 1), across, lanes, unrolls=True)


def _inner_axes(part: Part, rows: tuple[int, ...]) -> list[int]:
    return [axis for axis in part.profile.order if part.footprint[axis].axis not in rows]


def _row_variables(part: Part, rows: tuple[int, ...]) -> list[Var]:
    """The variables of `part` that run along a row, slowest first."""
    profile = part.profile
    if profile.is_window:
        variables = [profile.stage.axes[axis] for axis in _inner_axes(part, rows)]
    else:
        variables = [profile.stage.reduce_axes[axis] for axis in profile.reduce_order]
    return [var for var in variables if evaluate(var.stop) > 1]


def _length(part: Part, rows: tuple[int, ...]) -> int:
    return volume(var.stop for var in _row_variables(part, rows))


def _along_row(part: Part, own: tuple[Axis, ...], rows: tuple[int, ...]) -> Axis | None:
    if not part.profile.is_window:
        return all_terms(part)
    inner = [own[axis] for axis in _inner_axes(part, rows)]
    return merged(part.handle, inner) if _row_variables(part, rows) else None


def _read_again(fusion: Fusion, rows: tuple[int, ...]) -> list[Array]:
    """The inputs that several stages read, all in one way, in the block's own row."""
    found = []
    for array, footprint in fusion.cacheable.items():
        reads = fusion.reads(array)
        ways = {_way(read, footprint, rows) for read in reads}
        own_row = {span.axis for span in footprint if not span.halo} >= set(rows)
        if own_row and len(ways) == 1 and None not in ways and len({r.part for r in reads}) > 1:
            found.append(array)
    return found


def _way(read: Traffic, footprint: Footprint, rows: tuple[int, ...]) -> tuple[Index, ...] | None:
    """The extents and constants of an access along the row, or None if it is not plain."""
    variables = _row_variables(read.part, rows)
    inner = [at for at, span in zip(read.at, footprint, strict=True) if span.axis not in rows]
    if not variables or [at.atom for at in inner if at.variables] != variables:
        return None
    return tuple(at.atom.stop if isinstance(at.atom, Var) else at for at in inner)
