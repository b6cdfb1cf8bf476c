"""Gives means, variances and norms reduce loops of their own.

They are recorded as unnamed sums and a last pointwise step, which has the user's name. To
schedule one as the reduction that it is, the step becomes the `finish` of its sum.
"""

import dataclasses
from functools import partial

from fusejit.ir.expr import Apply, Expr, Load, const
from fusejit.ir.program import Stage
from fusejit.ir.reducer import Reducer, Values, arithmetic
from fusejit.ir.rewrite import loads, rewrite, substitute
from fusejit.schedule.inlining import Inliner
from fusejit.schedule.state import ScheduleState, StageState, default_loops

_SUM = Reducer(("sum",))


def absorb_reduction(state: ScheduleState, stage: StageState) -> None:
    """If all that `stage` reads is its own element of an unnamed reduction, make it that one."""
    own, unnamed = stage.definition, _Unnamed(state, stage)
    if own.reducer is not None or len(own.body) > 1:
        return
    (value,) = unnamed.expand(own.body)
    found = unnamed.only_reduction(value)
    if found is None:
        return
    node, inner = found
    if inner.shape != own.shape or node.at != tuple(axis.index for axis in own.axes):
        return
    assert inner.reducer is not None
    body = substitute(inner.body, dict(zip(inner.axes, node.at, strict=True)))
    reduction = dataclasses.replace(
        own,
        body=body,
        reduce_axes=inner.reduce_axes,
        reducer=inner.reducer.then(partial(_with_total, value, node)),
    )
    stage.definition = _in_one_pass(reduction, unnamed)
    added = default_loops(reduction).reduce_axes
    stage.loops = dataclasses.replace(
        stage.loops, reduce_axes=added, order=stage.loops.order + added
    )


class _Unnamed:
    """Looks through the stages near `stage` that the user has neither named nor scheduled."""

    def __init__(self, state: ScheduleState, stage: StageState) -> None:
        self._find = partial(state.find, stage.block)
        self.expand = Inliner(self._pointwise).expand

    def _definition(self, source: Stage) -> Stage | None:
        found = self._find(source)
        return None if source.name or found.touched or found.is_output else found.definition

    def _pointwise(self, source: Stage) -> Stage | None:
        definition = self._definition(source)
        return definition if definition and definition.reducer is None else None

    def only_reduction(self, value: Expr) -> tuple[Load, Stage] | None:
        """The one load on which `value` depends, and the reduction that it reads."""
        match loads([value]):
            case [Load(Stage() as source) as node] if definition := self._definition(source):
                (rest,) = _with_total(value, node, tuple(const(0, t) for t in source.dtypes))
                return None if rest.variables else (node, definition)
        return None


def _with_total(value: Expr, node: Load, total: Values) -> Values:
    return rewrite([value], lambda inner: total[node.component] if inner is node else inner)


def _in_one_pass(stage: Stage, unnamed: _Unnamed) -> Stage:
    """Welford's form of a sum of squared distances from a centre that is found by another sum."""
    assert stage.reducer is not None
    match stage.reducer.kinds, unnamed.expand(stage.body):
        case ("sum",), (Apply("multiply", (Apply("subtract", (x, centre)) as distance, same)),):
            found = unnamed.only_reduction(centre) if same is distance else None
        case _:
            return stage
    if found is None or x.dtype.kind != "f" or _terms(*found, stage, unnamed) != (x,):
        return stage
    node, outer = found[0], stage.reducer

    def finish(moments: Values) -> Values:
        # sum((x - c) ** 2) == spread + count * (mean - c) ** 2
        count, mean, spread = moments
        (c,) = _with_total(centre, node, (arithmetic("multiply", count, mean),))
        gap = arithmetic("subtract", mean, c)
        extra = arithmetic("multiply", count, arithmetic("multiply", gap, gap))
        return outer.finish((arithmetic("add", spread, extra),))

    body = (const(1, x.dtype), x, const(0, x.dtype))
    return dataclasses.replace(stage, body=body, reducer=Reducer(("moments",), finish))


def _terms(node: Load, total: Stage, reader: Stage, unnamed: _Unnamed) -> Values:
    """What `node` adds up, in the variables of `reader`, if both run over the same range."""
    mine, theirs = ([axis.stop for axis in stage.reduce_axes] for stage in (total, reader))
    if total.reducer != _SUM or mine != theirs or node.variables & set(reader.reduce_axes):
        return ()
    point = (*node.at, *(axis.index for axis in reader.reduce_axes))
    renamed = dict(zip(total.axes + total.reduce_axes, point, strict=True))
    return unnamed.expand(substitute(total.body, renamed))
