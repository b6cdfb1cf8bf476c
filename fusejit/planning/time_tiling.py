"""Composes the body of a rolled loop with itself, so that one kernel takes several steps."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fusejit.ir.expr import Expr, Load
from fusejit.ir.index import Index, Size, Var
from fusejit.ir.program import Block, Loop, Stage, Step, Write
from fusejit.ir.ranges import volume
from fusejit.ir.rewrite import rewrite, substitute
from fusejit.ir.simplify import substitute as substitute_index
from fusejit.planning.liveness import leaves
from fusejit.planning.regions import Region
from fusejit.schedule.auto import steps_per_pass
from fusejit.schedule.nest import Target

# In elements. Smaller grids stay in a cache from one step to the next.
_LARGE_GRID = 1 << 20
_MOST_FUSED_BLOCKS = 3


def innermost_loops(steps: Sequence[Step]) -> Iterator[Loop]:
    for step in steps:
        if isinstance(step, Loop):
            yield from list(innermost_loops(step.body)) or [step]


def best_factor(
    steps: Sequence[Step], tiled: Callable[[int], Sequence[Step]], target: Target, variant: int
) -> int:
    """The steps that a pass should take, which must suit every innermost loop of these blocks.

    `tiled` gives the blocks for a factor. At 1, each body is fused as far as it can be.
    """
    loops = list(innermost_loops(steps))
    if any(len(loop.body) > 1 for loop in loops):
        if not all(map(_may_fuse, loops)):
            return 1
        loops = list(innermost_loops(tiled(1)))
    factors = [
        steps_per_pass(loop.body[0], loop.trips, target, variant)
        if len(loop.body) == 1 and isinstance(loop.body[0], Block)
        else 1
        for loop in loops
    ]
    return min(factors, default=1)


def _may_fuse(loop: Loop) -> bool:
    """Whether a body of several blocks is large, and is made of nothing but bulk updates."""
    writes = [write for write in leaves(loop.body) if isinstance(write, Write)]
    regions = list(map(Region.of, writes))
    is_bulk = all(r and r.volume * 2 >= volume(r.array.shape) >= _LARGE_GRID for r in regions)
    return is_bulk and len(loop.body) <= _MOST_FUSED_BLOCKS


def unrolled(steps: Sequence[Step], factor: int, tiles: set[Loop]) -> tuple[Step, ...]:
    """`steps` with the innermost loops taking `factor` steps a trip. These are added to `tiles`."""
    result: list[Step] = []
    for step in steps:
        if not isinstance(step, Loop):
            result.append(step)
        elif any(isinstance(inner, Loop) for inner in step.body):
            result.append(Loop(step.counter, unrolled(step.body, factor, tiles)))
        else:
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
