"""Allocation: the storage behind each stage's region, and the address of each position in it."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from fusejit.immutable import immutable
from fusejit.ir.index import ONE, ZERO, Index, Var, as_index, dense_strides, dot, product
from fusejit.ir.program import VECTOR_BYTES, Stage
from fusejit.ir.ranges import evaluate, round_up, volume
from fusejit.ir.simplify import modulo, specialise, xor
from fusejit.lower.alignment import MOST_CHANNELS
from fusejit.lower.halos import Inference, Region
from fusejit.lower.kernel_ir import Storage
from fusejit.schedule.gpu_limits import WARP
from fusejit.schedule.nest import BLOCK_AXES, Loops, Member, Nest, Swizzle

_CACHE_LINE_BYTES = 64
_MOST_ROTATED_REGISTERS = 128
# Below this, each tile keeps memory of its own, and so its own name in the kernel.
_ROOMY_SHARED_BYTES = 40 * 1024


@immutable
class Ring:
    """An axis that is reused in a circle: its contents move `step` in each iteration of `counter`.

    Registers cannot be indexed by a variable, so a ring of them `rotates` its values instead.
    """

    counter: Var
    axis: int
    step: int
    rotates: bool


@immutable
class Layout:
    """A double buffer that does not slide has one more axis in front, for its slots."""

    storages: tuple[Storage, ...]
    sizes: tuple[Index, ...]
    strides: tuple[Index, ...]
    base: Index
    ring: Ring | None
    swizzle: tuple[Swizzle, int, int] | None

    def address(self, position: tuple[Index, ...]) -> Index:
        at = [ZERO] * (len(self.sizes) - len(position)) + list(position)
        if (ring := self.ring) and not ring.rotates:
            at[ring.axis] = modulo(
                at[ring.axis] + ring.counter.index * ring.step, self.sizes[ring.axis]
            )
        if self.swizzle:
            kind, row, column = self.swizzle
            width = self.sizes[column]
            if kind == "xor":
                at[column] = xor(at[column], modulo(at[row], _xor_period(width.constant)))
            else:
                at[column] = modulo(at[row] + at[column], width)
        return self.base + dot(at, self.strides)


def allocate(inference: Inference) -> dict[Stage, Layout]:
    layouts = {
        member.stage: _layout(member, inference.regions[member.stage], inference)
        for member in inference.nest.members
    }
    shared = [s for layout in layouts.values() for s in layout.storages if s.memory == "shared"]
    is_tight = sum(evaluate(s.size) * s.dtype.itemsize for s in shared) > _ROOMY_SHARED_BYTES
    if is_tight and inference.variables.hardware.target == "cuda":
        layouts |= _reuse_shared(inference.nest, layouts)
    return layouts


def _reuse_shared(nest: Nest, layouts: Mapping[Stage, Layout]) -> dict[Stage, Layout]:
    """Give a tile the memory of an earlier one at its site, once all readers of that have run."""
    last_read = {
        source: position
        for position, reader in enumerate((*nest.members, nest.root))
        for source in reader.definition.producers
    }
    chains: list[list[Member]] = []
    for position, member in enumerate(nest.members):
        layout = layouts[member.stage]
        if member.memory != "shared" or layout.ring or len(layout.storages) > 1:
            continue
        for chain in chains:
            before = chain[-1]
            alike = before.site == member.site and before.stage.dtypes == member.stage.dtypes
            # Only members at this site are sure to run in the order of the list.
            done = nest.members[: position + 1]
            if (
                alike
                and last_read[before.stage] < position
                and all(m.site == member.site for m in done)
            ):
                chain.append(member)
                break
        else:
            chains.append([member])
    reused: dict[Stage, Layout] = {}
    for chain in chains:
        largest = max((layouts[m.stage].storages[0] for m in chain), key=lambda s: s.size.constant)
        reused |= {m.stage: replace(layouts[m.stage], storages=(largest,)) for m in chain}
    return reused


def _layout(member: Member, region: Region, inference: Inference) -> Layout:
    hardware = inference.variables.hardware
    on_gpu = hardware.target == "cuda"
    sizes = [specialise(size) if on_gpu else size for size in region.sizes]
    ring = None
    if (counter := region.slide.counter if region.slide else region.prefetch) is not None:
        axis, step = (region.slide.axis, region.slide.step) if region.slide else (0, 1)
        sizes = sizes if region.slide else [ONE, *sizes]
        sizes[axis] += step * (member.slots - 1)
        few = volume(sizes) <= _MOST_ROTATED_REGISTERS
        ring = Ring(counter, axis, step, on_gpu and member.memory == "local" and few)

    order = _memory_order(inference.frames[member.stage].loops, len(sizes), planar=not on_gpu)
    if ring and ring.rotates:
        order.sort(key=lambda axis: axis != ring.axis)
    long = [axis for axis in order if sizes[axis] is not ONE]
    swizzle = None
    if member.swizzle and on_gpu and len(long) > 1:
        swizzle = member.swizzle, long[-2], long[-1]
    padded = list(sizes)
    if swizzle and member.swizzle == "xor":
        width = sizes[long[-1]].constant
        padded[long[-1]] = as_index(round_up(width, _xor_period(width)))
    elif len(long) > 1 and sizes[long[-1]].is_constant:
        width = sizes[long[-1]].constant
        padded[long[-1]] = as_index(round_up(width, _row_alignment(member, inference, width)))

    total, base = product(padded), ZERO
    if on_gpu and member.memory == "global":
        for block in hardware.variables(BLOCK_AXES).values():
            base, total = base + total * block, total * block.stop
    storages = tuple(
        Storage(name, dtype, member.memory, total)
        for name, dtype in zip(member.names, member.stage.dtypes, strict=True)
    )
    return Layout(storages, tuple(sizes), dense_strides(padded, order), base, ring, swizzle)


def _memory_order(loops: Loops, rank: int, planar: bool) -> list[int]:
    """A buffer's axes, outermost first: slots, then as the stage's own loops fill them."""
    slots = rank - len(loops.axes)
    return [*range(slots), *(slots + axis for axis in loops.memory_order(planar))]


def _row_alignment(member: Member, inference: Inference, width: int) -> int:
    """Rows start where vector accesses can reach them."""
    itemsize = member.stage.dtypes[0].itemsize
    if inference.variables.hardware.target == "cpu":
        return _CACHE_LINE_BYTES // itemsize if width * itemsize > 2 * _CACHE_LINE_BYTES else 1
    lanes = VECTOR_BYTES // itemsize
    vectors = any(frame.loops.vectorized for frame in inference.frames.values())
    return (
        lanes if vectors and member.memory == "shared" and width > max(lanes, MOST_CHANNELS) else 1
    )


def _xor_period(width: int) -> int:
    return min(WARP, 1 << (width - 1).bit_length())
