"""Substitutes inlined stages into their consumers."""

import itertools
import math
from collections.abc import Callable, Iterable

from fusejit.errors import ScheduleError
from fusejit.ir.expr import Apply, Expr, Named, Select
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import Load, Stage, loads
from fusejit.ir.reducer import Reduce
from fusejit.ir.rewrite import post_order, rewrite, substitute, with_looked_up
from fusejit.schedule.nest import describe

# An inlined reduction with no more terms is written out, not looped over.
MOST_UNROLLED_TERMS = 32
MOST_NODES = 50_000


class Inliner:
    """Expands the loads of each stage for which `definition_of` gives a definition."""

    def __init__(self, definition_of: Callable[[Stage], Stage | None]) -> None:
        self._definition_of = definition_of
        self._bodies: dict[tuple[Stage, tuple[Index, ...]], tuple[Expr, ...]] = {}
        self._done: dict[Expr, Expr] = {}
        self.inlined: dict[Stage, Stage] = {}

    def expand(self, roots: Iterable[Expr]) -> tuple[Expr, ...]:
        roots = tuple(roots)
        for node in post_order(roots, self._children):
            if node not in self._done:
                self._done[node] = self._rebuild(node)
        return tuple(self._done[root] for root in roots)

    def _children(self, node: Expr) -> tuple[Expr, ...]:
        if node in self._done:
            return ()
        body = self._body(node)
        return node.children if body is None else (body,)

    def _body(self, node: Expr) -> Expr | None:
        if not (isinstance(node, Load) and isinstance(node.source, Stage)):
            return None
        if (node.source, node.at) not in self._bodies:
            definition = self._definition_of(node.source)
            if definition is None:
                return None
            if len(self._done) > MOST_NODES:
                raise ScheduleError(
                    f"{describe(definition)} is inlined into a kernel that passes {MOST_NODES} "
                    "operations. Use compute_at() or compute_root() on a stage that is reused."
                )
            self.inlined[node.source] = definition
            self._bodies[node.source, node.at] = element(definition, node.at)
        return self._bodies[node.source, node.at][node.component]

    def _rebuild(self, node: Expr) -> Expr:
        if (body := self._body(node)) is not None:
            assert isinstance(node, Load)
            value = self._done[body]
            worth_naming = node.source.name and isinstance(value, Apply | Select | Reduce)
            return Named(node.source.name, value) if worth_naming else value
        operands = tuple([self._done[operand] for operand in node.operands])
        indices = tuple([with_looked_up(index, self._done) for index in node.indices])
        same = operands == node.operands and indices == node.indices
        return node if same else node.rebuilt(operands, indices)


def inline_pivots(
    terms: tuple[Expr, ...], reduced: tuple[Var, ...], inliner: Inliner
) -> tuple[Expr, ...]:
    """Expand a load that all terms share, such as the element that a variance is measured from.

    It would otherwise stretch a tile of the terms back to that element.
    """
    staged = [node for node in loads(terms) if isinstance(node.source, Stage)] if reduced else []
    moving = {node.source for node in staged if not node.variables.isdisjoint(reduced)}
    pivots = [n for n in staged if n.source in moving and n.variables.isdisjoint(reduced)]
    values: dict[Expr, Expr] = dict(zip(pivots, inliner.expand(pivots), strict=True))
    return rewrite(terms, lambda node: values.get(node, node)) if pivots else terms


def element(stage: Stage, at: tuple[Index, ...]) -> tuple[Expr, ...]:
    """The components of one element of `stage`, as expressions."""
    point = dict(zip(stage.axes, at, strict=True))
    if stage.reducer is None:
        return substitute(stage.body, point)
    counts = [
        axis.stop.constant if axis.stop.is_constant else math.inf for axis in stage.reduce_axes
    ]
    if math.prod(counts) <= MOST_UNROLLED_TERMS:
        total = stage.reducer.identity(stage.dtypes)
        for step in itertools.product(*(range(int(count)) for count in counts)):
            fixed = dict(zip(stage.reduce_axes, map(as_index, step), strict=True))
            term = substitute(stage.body, point | fixed)
            total = stage.reducer.combine(total, term)
        return stage.reducer.finish(total)
    axes = tuple(Var(axis.name, axis.stop) for axis in stage.reduce_axes)
    renamed = {old: new.index for old, new in zip(stage.reduce_axes, axes, strict=True)}
    values = substitute(stage.body, point | renamed)
    totals = (Reduce(stage.reducer.unfinished, axes, values, k) for k in range(len(values)))
    return stage.reducer.finish(tuple(totals))
