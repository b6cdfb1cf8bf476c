"""Composes the body of a rolled loop with itself, so that one kernel takes several steps."""

from collections.abc import Iterator, Sequence
from dataclasses import replace

from fusejit.ir.expr import Expr
from fusejit.ir.index import Index, Size, Var
from fusejit.ir.program import Load, Loop, Stage, Step, Write
from fusejit.ir.rewrite import rewrite, substitute
from fusejit.ir.simplify import substitute as substitute_index


def unrolled(steps: Sequence[Step], factor: int, tiles: set[Loop]) -> tuple[Step, ...]:
    """`steps` with the innermost loops taking `factor` steps a trip. These are added to `tiles`."""
    result: list[Step] = []
    for step in steps:
        if not isinstance(step, Loop):
            result.append(step)
        elif any(isinstance(inner, Loop) for inner in step.body):
            result.append(Loop(step.counter, unrolled(step.body, factor, tiles)))
        elif step.trips:
            width = min(factor, step.trips)
            whole, rest = divmod(step.trips, width)
            tile = _stretch(step, rest, whole, width)
            tiles.add(tile)
            # The odd steps come first, so that names and outputs mean the stages of the tile.
            result += [_stretch(step, 0, rest, 1), tile] if rest else [tile]
    return tuple(result)


def _stretch(loop: Loop, first: int, count: int, width: int) -> Loop:
    """`count` trips of `width` steps each, from step `first` of `loop`."""
    counter = Var(loop.counter.name, Size("trips", count).index)
    start = loop.counter.start + (Size("done", first) if first else 0) + counter.index * width
    return Loop(counter, tuple(s for t in range(width) for s in _one_step(loop, start + t)))


def _one_step(loop: Loop, count: Index) -> Iterator[Step]:
    values = {loop.counter: count}
    copies: dict[Stage, Stage] = {}

    def redirected(node: Expr) -> Expr:
        if isinstance(node, Load) and isinstance(node.source, Stage):
            return Load(copies[node.source], node.at, node.component)
        return node

    for step in loop.body:
        if isinstance(step, Stage):
            copies[step] = replace(step, body=rewrite(substitute(step.body, values), redirected))
            yield copies[step]
        else:
            assert isinstance(step, Write)
            at = tuple(substitute_index(index, values) for index in step.at)
            yield replace(step, at=at, stage=copies[step.stage])
