"""Joins outputs that share a loop nest into one stage with several components."""

import dataclasses
from collections.abc import Sequence
from functools import partial, reduce
from typing import Any

from fusejit.ir.expr import Expr, const, select
from fusejit.ir.index import Var, indices
from fusejit.ir.program import Stage
from fusejit.ir.ranges import evaluate, holds
from fusejit.ir.reducer import Reducer
from fusejit.ir.rewrite import post_order, substitute
from fusejit.schedule.inlining import element
from fusejit.schedule.nest import Loops, Result, Split
from fusejit.schedule.restructure import spatial_history
from fusejit.schedule.state import At, Root, ScheduleState, StageState, With


def merge_siblings(state: ScheduleState) -> None:
    """Where a stage placed in one output also feeds another, let that one share the loops."""
    consumers = state.consumers()

    def outermost_host(stage: StageState) -> StageState:
        for _ in state.stages:
            if not isinstance(stage.placement, At):
                break
            stage = stage.placement.host
        return stage

    def can_merge(leader: StageState, other: StageState) -> bool:
        is_free = other.is_output and other is not leader and other.placement is None
        leads = any(rival.placement == With(other) for rival in state.stages)
        return is_free and not leads and _can_follow(other, leader)

    def onward(leader: StageState, stage: StageState) -> list[StageState]:
        """The readers of a stage that stays in another kernel belong there too."""
        host = outermost_host(stage)
        is_near = host in (stage, leader) or host.placement == With(leader)
        place = stage.placement
        is_sibling = isinstance(place, With) and not isinstance(place.leader.placement, At)
        is_stored = stage.is_output or place == Root() or is_sibling
        return consumers[stage] if not is_stored and (is_near or can_merge(leader, host)) else []

    for stage in state.stages:
        leader = outermost_host(stage)
        if leader is stage or not leader.is_output or isinstance(leader.placement, With):
            continue
        for other in post_order([stage], partial(onward, leader)):
            if can_merge(leader, other):
                other.placement = With(leader)


def _can_follow(follower: StageState, leader: StageState) -> bool:
    if len(follower.stage.axes) != len(leader.stage.axes):
        return False
    mine, theirs = _structure(follower.loops), _structure(leader.loops)
    unscheduled = _structure(Loops(follower.loops.axes, (), follower.loops.axes))
    if mine not in (theirs, unscheduled):
        return False
    return reduce_alike(follower, leader) or reduces_plainly(follower)


def _structure(loops: Loops) -> tuple[Any, ...]:
    """The loops over elements, in a form that compares across stages."""
    number = {axis: position for position, axis in enumerate(loops.axes)}
    steps = []
    for step in spatial_history(loops):
        axes = [number.setdefault(a, len(number)) for a in (step.whole, step.outer, step.inner)]
        steps.append((axes, (step.count, step.by_parts) if isinstance(step, Split) else None))
    return steps, [number[axis] for axis in loops.order if not axis.reduces]


def reduce_alike(a: StageState, b: StageState) -> bool:
    first, second = ([evaluate(r.stop) for r in s.definition.reduce_axes] for s in (a, b))
    return first == second


def reduces_plainly(stage: StageState) -> bool:
    """Whether the reduce loops are innermost and serial, as they would be if inlined."""
    loops = stage.loops
    kinds = [axis.reduces for axis in loops.order]
    return kinds == sorted(kinds) and not any(axis.reduces for axis in loops.bindings)


def join(group: Sequence[StageState]) -> tuple[Stage, Loops, tuple[Result, ...]]:
    """One definition and its loops for a leader and its followers, over the largest extents."""
    leader, *followers = group
    for follower in followers:
        if not _can_follow(follower, leader):
            raise follower.error(
                f"cannot share the loops of {leader.name!r}: they are scheduled differently. "
                "Give both the same splits, merges and order, or leave this one alone."
            )
    own, loops = leader.definition, leader.loops
    shares_reduction = own.reducer is not None and all(reduce_alike(s, leader) for s in followers)
    if own.reducer is not None and not shares_reduction:
        if not reduces_plainly(leader):
            raise leader.error(
                "has scheduled reduce loops that its siblings lack. Use compute_root() on them."
            )
        order = tuple(axis for axis in loops.order if not axis.reduces)
        loops = dataclasses.replace(
            loops, reduce_axes=(), order=order, history=spatial_history(loops)
        )
    shapes = zip(*(stage.stage.shape for stage in group), strict=True)
    axes = own.axes
    if followers:
        pairs = zip(own.axes, shapes, strict=True)
        axes = tuple(Var(axis.name, max(extents, key=evaluate)) for axis, extents in pairs)
    at = indices(axes)
    body: list[Expr] = []
    results: list[Result] = []
    for stage in group:
        definition = stage.definition
        if shares_reduction:
            values = at + indices(own.reduce_axes)
            point = dict(zip(definition.axes + definition.reduce_axes, values, strict=True))
            components = substitute(definition.body, point)
        else:
            components = element(definition, at)
        bounds = (extent - i - 1 for i, extent in zip(at, definition.shape, strict=True))
        inside = tuple(bound for bound in bounds if not holds(bound, exact=True))
        body += (select(inside, value, const(0, value.dtype)) for value in components)
        for component in range(len(stage.stage.body)):
            results.append(Result(stage.stage, stage.name, component, len(results), inside))
    joined = Stage(own.name, axes, tuple(body), own.line)
    if shares_reduction:
        reducer = reduce(Reducer.beside, filter(None, (s.definition.reducer for s in group)))
        joined = dataclasses.replace(joined, reduce_axes=own.reduce_axes, reducer=reducer)
    return joined, loops, tuple(results)
