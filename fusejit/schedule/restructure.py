"""The primitives that add a stage: `cache`, `rfactor`, and staging an output."""

import dataclasses
from collections.abc import Sequence

from fusejit.ir.expr import Expr, select
from fusejit.ir.index import Index, Var, indices
from fusejit.ir.program import Array, Block, Load, Stage, load, new_axes
from fusejit.ir.rewrite import post_order, rewrite, substitute
from fusejit.schedule.domain import axis_extents, axis_values
from fusejit.schedule.nest import BLOCK_AXES, Axis, Loops, Merge, Split
from fusejit.schedule.state import At, ScheduleState, StageState, With, default_loops


def input_arrays(
    state: ScheduleState, near: StageState | None = None
) -> dict[str, tuple[Array, StageState]]:
    """Each named array that is loaded, with a reader: best, one that feeds `near` or the output."""
    near = near or state.output_stages()[0]
    siblings = [stage for stage in state.stages if stage.placement == With(near)]
    feeding = set(post_order([near, *siblings], state.producers))
    return {
        source.name: (source, reader)
        for reader in sorted(state.stages, key=feeding.__contains__)
        for source in reader.definition.sources
        if isinstance(source, Array) and source.name
    }


def cache(state: ScheduleState, array: Array, near: StageState) -> StageState:
    """Put a copy of `array` between it and all its readers in the block of `near`."""
    axes = new_axes(array.shape)
    body = (load(array, indices(axes)),)
    copy = Stage(array.name, axes, body, near.stage.line)
    added = state.add(copy, before=_redirect(state, near.block, array, copy)[0])
    added.is_cache = True
    return added


def stage_output(state: ScheduleState, output: StageState) -> None:
    """Let an output be kept in a tile. A sibling copies it from there to where it belongs."""
    copy = state.add_copy(output)
    _redirect(state, output.block, copy.stage, output.stage)
    if output.loops.bound_to(BLOCK_AXES) and not output.loops.reduce_axes:
        copy.loops, output.loops = output.loops, default_loops(output.definition)
        _rehost(state, output, copy, copy.loops.order)


def _redirect(
    state: ScheduleState, block: Block, old: Array | Stage, new: Stage
) -> list[StageState]:
    """Make the readers of `old` read `new`, and return them."""

    def change(node: Expr) -> Expr:
        if isinstance(node, Load) and node.source is old:
            return load(new, node.at, node.component)
        return node

    readers = [s for s in state.stages if s.block is block and old in s.definition.sources]
    for reader in readers:
        body = rewrite(reader.definition.body, change)
        reader.definition = dataclasses.replace(reader.definition, body=body)
    return readers


def rfactor(state: ScheduleState, total: StageState, factored: Sequence[Axis]) -> StageState:
    """Move the reduction over `factored` into a new stage, and leave the rest to `total`."""
    stage, loops = total.definition, total.loops
    assert stage.reducer is not None
    own = {axis: var.stop for axis, var in zip(loops.reduce_axes, stage.reduce_axes, strict=True)}
    extents = axis_extents(loops, own)
    moved = tuple(axis for axis in loops.order if axis in factored)
    kept = tuple(axis for axis in loops.order if axis.reduces and axis not in factored)
    leaves = {axis: Var(axis.name, extents[axis]) for axis in kept + moved}
    guards: list[Index] = []

    def guard(axis: Axis, value: Index, may_overrun: bool) -> Index:
        if may_overrun:
            guards.append(extents[axis] - value - 1)
        return value

    values = axis_values(loops, extents, {a: var.index for a, var in leaves.items()}, guard)
    spatial = new_axes(stage.shape)
    renamed = {old: new.index for old, new in zip(stage.axes, spatial, strict=True)}
    renamed |= {var: values[a] for a, var in zip(loops.reduce_axes, stage.reduce_axes, strict=True)}
    pairs = zip(substitute(stage.body, renamed), stage.reducer.identity(stage.dtypes), strict=True)
    partial = state.add(
        Stage(
            f"{stage.name}_partial",
            spatial + tuple(leaves[axis] for axis in kept),
            tuple(select(guards, value, identity) for value, identity in pairs),
            stage.line,
            tuple(leaves[axis] for axis in moved),
            stage.reducer.unfinished,
        ),
        before=total,
    )
    partial.factored_from = total
    partial.loops = _only(loops, Loops(partial.loops.axes, moved, partial.loops.axes + moved))
    partial.aliases = dict(zip(kept, partial.loops.axes[len(spatial) :], strict=True))

    remaining = tuple(Var(axis.name, extents[axis]) for axis in kept)
    at = indices(stage.axes + remaining)
    body = tuple(load(partial.stage, at, component) for component in range(len(stage.body)))
    total.definition = dataclasses.replace(
        stage,
        body=body if kept else stage.reducer.finish(body),
        reduce_axes=remaining,
        reducer=stage.reducer if kept else None,
    )
    order = tuple(axis for axis in loops.order if axis not in factored)
    total.loops = _only(loops, Loops(loops.axes, kept, order, spatial_history(loops)))
    _rehost(state, total, partial, moved)
    return partial


def spatial_history(loops: Loops) -> tuple[Split | Merge, ...]:
    return tuple(step for step in loops.history if not step.whole.reduces)


def _only(marked: Loops, loops: Loops) -> Loops:
    """`loops`, with the bindings and other marks that `marked` has on those axes."""
    axes = frozenset(loops.order)
    return dataclasses.replace(
        loops,
        bindings={axis: to for axis, to in marked.bindings.items() if axis in axes},
        unrolled=marked.unrolled & axes,
        vectorized=marked.vectorized & axes,
        unswitched=marked.unswitched & axes,
    )


def _rehost(state: ScheduleState, old: StageState, new: StageState, axes: Sequence[Axis]) -> None:
    """Stages placed at one of `axes` follow that loop to its new owner."""

    def follow(point: At) -> At:
        moved = point.host is old and point.axis in axes
        return dataclasses.replace(point, host=new) if moved else point

    state.move_points(follow)
