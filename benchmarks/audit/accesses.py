"""A launch's memory requests, estimated from a sample of its blocks on the checker."""

import math
from collections import Counter
from dataclasses import dataclass, replace

import numpy as np

from fusejit.checker.requests import record_requests
from fusejit.emit.code import Launches
from fusejit.ir.expr import Scalar
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import VECTOR_BYTES, Array
from fusejit.ir.ranges import evaluate, volume

MOST_BLOCKS, SAMPLED_WORK = 4, 400_000
SECTOR_BYTES, BANKS, BANK_BYTES = 32, 32, 4
# An array this small, such as a row of biases, stays in cache. It counts once.
CACHED_BYTES = 1 << 20


@dataclass(frozen=True)
class Accesses:
    """`sector_use` is the share of the touched sectors' bytes that the warps asked for.

    Sectors are counted in the arrays too large to stay in cache, and are None if there are none.

    `bank_passes` is the passes that shared requests take, over those they would take with no
    conflict. `global_bytes` is all that the launch's warps ask for, cached or not.
    """

    sectors_per_request: float | None
    sector_use: float | None
    bank_passes: float
    global_bytes: float


def array_bytes(array: Array) -> int:
    return volume(array.shape) * array.dtype.itemsize


def measure(kernel) -> Accesses:
    blocks = math.prod(kernel.grid)
    sampled = max(1, min(blocks, MOST_BLOCKS, SAMPLED_WORK * blocks // kernel.work))
    requests = record_requests(*_first_launch(kernel), most_blocks=sampled)
    sizes = {p.name: array_bytes(p.value) for p in kernel.parameters if isinstance(p.value, Array)}
    cached = {name for name, size in sizes.items() if size <= CACHED_BYTES}
    in_global = (r for r in requests if r.memory != "shared" and r.buffer not in cached)
    # A load that a loop repeats unchanged is hoisted, or at worst hits the first-level cache.
    large = {(r.block, r.line, r.writes, *r.addresses.values()): r for r in in_global}.values()
    sectors = sum(len({a // SECTOR_BYTES for a in r.addresses.values()}) for r in large)
    passes = [count for r in requests if r.memory == "shared" for count in _bank_passes(r)]
    return Accesses(
        sectors / len(large) if large else None,
        _bytes(large) / (sectors * SECTOR_BYTES) if large else None,
        sum(passes) / len(passes) if passes else 1,
        _bytes(large) * _scale(large, sizes, blocks / sampled) + sum(sizes[n] for n in cached),
    )


def _scale(requests, sizes, by_blocks: float) -> float:
    """From the sample to the launch. Blocks at the edges do less, so it goes by what they write.

    That does not serve where most of an array is left as it is, or where results are few.
    """
    stores = [request for request in requests if request.writes]
    written = sum(sizes.get(name, 0) for name in {store.buffer for store in stores})
    by_results = written / _bytes(stores) if stores else 0
    return by_results if by_blocks / 2 < by_results < 2 * by_blocks else by_blocks


def _bytes(requests) -> int:
    return sum(len(set(request.addresses.values())) * request.width for request in requests)


def _bank_passes(request) -> list[int]:
    """A warp is served in groups of lanes that fill the banks once. The passes of each group."""
    lanes = BANKS * BANK_BYTES // max(request.width, BANK_BYTES)
    groups: dict[int, set[int]] = {}
    for lane, address in request.addresses.items():
        words = range(address // BANK_BYTES, (address + request.width - 1) // BANK_BYTES + 1)
        groups.setdefault(lane // lanes, set()).update(words)
    return [max(Counter(word % BANKS for word in words).values()) for words in groups.values()]


def _first_launch(kernel):
    """The kernel alone, on zeros, with every loop counter at its start."""
    buffers, scalars, parameters = [], {}, []
    for parameter in kernel.parameters:
        value = parameter.value
        if isinstance(value, Array):
            value = replace(value, slot=len(buffers), memory=len(buffers), temporary=False)
            buffers.append(_zeros(value))
        elif isinstance(value, Scalar):
            scalars[value.slot] = 1
        elif isinstance(value, Var | Index):
            index = as_index(value)
            value = evaluate(index, {var: evaluate(var.start) for var in index.variables})
        parameters.append(replace(parameter, value=value))
    launches = Launches((replace(kernel, parameters=tuple(parameters)),))
    return launches, buffers, scalars


def _zeros(array: Array) -> np.ndarray:
    shape = [evaluate(extent) for extent in array.shape]
    strides = [evaluate(stride) * array.dtype.itemsize for stride in array.strides]
    reaches = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    memory = np.zeros(sum(map(abs, reaches)) + 16 * VECTOR_BYTES, np.uint8)
    first = -sum(reach for reach in reaches if reach < 0)
    # Allocations on a GPU start on a sector.
    first += -(memory.ctypes.data + first) % SECTOR_BYTES + array.phase
    return np.ndarray(shape, array.dtype, memory, first, strides)
