"""Combines one partial result from each thread, in an order that is the same on every run."""

import math
from collections.abc import Sequence

import numpy as np

from fusejit.ir.expr import Apply, Expr, const
from fusejit.ir.index import ZERO, Index, Var, as_index, dot, product, row_major_strides
from fusejit.ir.ranges import evaluate
from fusejit.ir.reducer import Reducer
from fusejit.ir.simplify import floordiv, modulo
from fusejit.lower.hardware import Hardware
from fusejit.lower.kernel_ir import SHUFFLE, Body, Read, Statement, Storage, Store, guarded
from fusejit.schedule.gpu_limits import WARP
from fusejit.schedule.nest import THREAD_AXES

# Each thread reads this many partial values for itself rather than wait at more barriers.
_MOST_READ_BY_ALL = 8


def reduce_across_threads(
    name: str, reducer: Reducer, own: tuple[Expr, ...], axes: Sequence[str], hardware: Hardware
) -> Body:
    """Afterwards every thread's `own` holds the result for its group along `axes`."""
    threads = hardware.variables(THREAD_AXES)
    rank, count = _flatten([var for axis, var in threads.items() if axis in axes])
    group, groups = _flatten([var for axis, var in threads.items() if axis not in axes])
    lanes = _lanes_in_one_warp(axes, hardware)
    body: list[Statement] = []
    for step in reversed(range(lanes.bit_length() - 1)):
        mask = const(1 << step, np.int32)
        others = tuple(Apply(SHUFFLE, (value, mask), value.dtype) for value in own)
        body.append(Store(own, reducer.combine(own, others)))
    count //= lanes
    if count == 1:
        return tuple(body)

    size = as_index(count * groups)
    shared = [Storage(f"{name}_partials", value.dtype, "shared", size) for value in own]

    def slot(position: Index | int) -> tuple[Expr, ...]:
        return tuple(Read(storage, group + position * groups, ()) for storage in shared)

    body += guarded([-modulo(rank, lanes)], (Store(slot(floordiv(rank, lanes)), own),))
    while count > max(2, (WARP if lanes > 1 else _MOST_READ_BY_ALL) // len(own)):
        half = -(-count // 2)
        fold = Store(slot(rank), reducer.combine(slot(rank), slot(rank + half)))
        body += guarded([count - half - 1 - rank], (fold,))
        count = half
    total = slot(0)
    for position in range(1, count):
        total = reducer.combine(total, slot(position))
    return (*body, Store(own, total))


def _flatten(threads: Sequence[Var]) -> tuple[Index, int]:
    """One number for these thread indices, with the first varying fastest, and its extent."""
    extents = [var.stop for var in reversed(threads)]
    flat = dot(reversed(threads), row_major_strides(extents)) if threads else ZERO
    return flat, evaluate(product(extents))


def _lanes_in_one_warp(axes: Sequence[str], hardware: Hardware) -> int:
    """How many neighbours along x can be combined by shuffles, which need full warps."""
    block = hardware.dimensions(THREAD_AXES)
    if "threadIdx.x" not in axes or math.prod(block) % WARP:
        return 1
    return math.gcd(block[0], WARP)
