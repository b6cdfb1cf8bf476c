"""Reductions across blocks: each block leaves a partial result, and a second kernel joins them.

Atomics would need one kernel less, but would round differently from run to run.
"""

import dataclasses

from fusejit.ir.index import Var, indices
from fusejit.ir.program import Stage, load, new_axes
from fusejit.ir.ranges import evaluate
from fusejit.schedule.domain import axis_extents
from fusejit.schedule.gpu_limits import WARP
from fusejit.schedule.nest import (
    BLOCK_AXES,
    Axis,
    Loops,
    Member,
    Merge,
    Nest,
    Result,
    Split,
    Target,
)
from fusejit.schedule.state import default_loops

_THREADS = 256
_CPU_COLUMNS = 1024
_CPU_RUN = 32


def block_reduce_axes(loops: Loops) -> tuple[Axis, ...]:
    return tuple(axis for axis in loops.bound_to(BLOCK_AXES) if axis.reduces)


def split_grid_reduction(nest: Nest, target: Target) -> tuple[Nest, ...]:
    root, own = nest.root, nest.root.definition
    across = block_reduce_axes(root.loops)
    if not across:
        return (nest,)
    stops = (var.stop for var in own.reduce_axes)
    extents = axis_extents(root.loops, dict(zip(root.loops.reduce_axes, stops, strict=True)))
    blocks = tuple(Var("block", extents[axis]) for axis in across)
    # Only its shape and types matter: the first nest says how it is computed.
    name = f"{own.name}_blocks"
    partial = Stage(name, new_axes(own.shape) + blocks, own.body, own.line)
    components = range(len(own.body))
    assert own.reducer is not None
    unfinished = dataclasses.replace(own, reducer=own.reducer.unfinished)
    first = dataclasses.replace(
        nest,
        root=dataclasses.replace(root, definition=unfinished),
        results=tuple(Result(partial, name, k, k) for k in components),
    )
    at = indices(own.axes + blocks)
    body = tuple(load(partial, at, k) for k in components)
    total = dataclasses.replace(own, body=body, reduce_axes=blocks)
    second = Nest(Member(root.stage, total, _final_loops(total, target)), (), nest.results, ())
    return first, second


def _final_loops(total: Stage, target: Target) -> Loops:
    plain = default_loops(total)
    history: list[Split | Merge] = []

    def merged(axes: tuple[Axis, ...], name: str) -> Axis:
        whole, *rest = axes
        for inner in rest:
            history.append(Merge(whole, inner, Axis(name, inner.reduces)))
            whole = history[-1].whole
        return whole

    def split(whole: Axis, count: int) -> tuple[Axis, Axis]:
        outer, inner = (Axis(whole.name + letter, whole.reduces) for letter in "oi")
        history.append(Split(whole, outer, inner, count, False))
        return outer, inner

    order: list[Axis] = []
    bindings = {}
    wide = any(evaluate(extent) > 1 for extent in total.shape)
    if plain.axes:
        columns = _CPU_COLUMNS if target == "cpu" else WARP if wide else 1
        order += split(merged(plain.axes, "k"), columns)
        bindings = {order[0]: "blockIdx.x"} | ({order[1]: "threadIdx.x"} if wide else {})
    run = _CPU_RUN if target == "cpu" else _THREADS // WARP
    rows, lanes = split(merged(plain.reduce_axes, "block"), run if wide else _THREADS)
    bindings[lanes] = "threadIdx.y" if wide else "threadIdx.x"
    order[1:1] = [rows, lanes]
    return Loops(plain.axes, plain.reduce_axes, tuple(order), tuple(history), bindings)
