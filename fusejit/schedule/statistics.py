"""Gives means, variances and norms reduce loops of their own.

Each is recorded as an unnamed reduction and a last pointwise step, which has the user's name. To
schedule it as the reduction that it is, the step becomes the reducer's `finish`.
"""

import dataclasses
from functools import partial

from fusejit.ir.expr import Expr, const
from fusejit.ir.program import Load, Stage, loads
from fusejit.ir.reducer import Values
from fusejit.ir.rewrite import rewrite, substitute
from fusejit.schedule.inlining import Inliner
from fusejit.schedule.state import ScheduleState, StageState, default_loops


def absorb_reduction(state: ScheduleState, stage: StageState) -> None:
    """If all that `stage` reads is its own element of an unnamed reduction, make it that one."""

    def unnamed(source: Stage) -> Stage | None:
        found = state.find(stage.block, source)
        return None if source.name or found.touched or found.is_output else found.definition

    own = stage.definition
    if own.reducer is not None or len(own.body) > 1:
        return
    (value,) = Inliner(lambda source: None if source.reducer else unnamed(source)).expand(own.body)
    match loads([value]):
        case [Load(Stage() as source, at) as node] if (inner := unnamed(source)) and inner.reducer:
            finish = partial(_with_total, value, node)
            (rest,) = finish(tuple(const(0, dtype) for dtype in source.dtypes))
            if rest.variables or (source.shape, at) != (own.shape, own.point):
                return
            stage.definition = dataclasses.replace(
                own,
                body=substitute(inner.body, dict(zip(inner.axes, at, strict=True))),
                reduce_axes=inner.reduce_axes,
                reducer=inner.reducer.then(finish),
            )
            added = default_loops(stage.definition).reduce_axes
            order = stage.loops.order + added
            stage.loops = dataclasses.replace(stage.loops, reduce_axes=added, order=order)


def _with_total(value: Expr, node: Load, total: Values) -> Values:
    return rewrite([value], lambda inner: total[node.component] if inner is node else inner)
