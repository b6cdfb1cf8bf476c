"""Writes some outputs through a copy, so that placement is free to inline or stage the original."""

from collections.abc import Sequence, Set
from dataclasses import replace

from fusejit.ir.program import Array, Block, Loop, Stage, Step, Write, load
from fusejit.ir.ranges import volume
from fusejit.ir.rewrite import post_order

# An output is computed again if it has so many times more elements than its inputs.
_LEAST_SAVING = 16


def with_recomputable_outputs(steps: tuple[Step, ...]) -> tuple[Step, ...]:
    """Lets a reduction compute an output again where that reads far less than loading it back.

    A table of distances is such an output: it is made from two short lists of points.
    """
    return tuple(_through_copies(step) if isinstance(step, Block) else step for step in steps)


def with_staged_outputs(steps: Sequence[Step], tiles: Set[Loop]) -> tuple[Step, ...]:
    """In `tiles`, a result that later steps read is written as a copy, so that it can be staged."""
    counters = {tile.counter for tile in tiles}

    def changed(step: Step, is_tiled: bool) -> Step:
        if isinstance(step, Loop):
            body = (changed(inner, step.counter in counters) for inner in step.body)
            return Loop(step.counter, tuple(body))
        if not (is_tiled and isinstance(step, Block)):
            return step
        read = {producer for stage in step.stages for producer in stage.producers}
        return Block(tuple(_through_copy(w) if w.stage in read else w for w in step.writes))

    return tuple(changed(step, False) for step in steps)


def _through_copies(block: Block) -> Block:
    reductions = [s for s in block.stages if not all(r.stop.is_constant for r in s.reduce_axes)]
    reduced = set(post_order(reductions, lambda stage: stage.producers)).difference(reductions)
    writes = tuple(
        _through_copy(write) if write.stage in reduced and _has_small_inputs(write.stage) else write
        for write in block.writes
    )
    return block if writes == block.writes else Block(writes)


def _has_small_inputs(stage: Stage) -> bool:
    needed = list(post_order([stage], lambda producer: producer.producers))
    arrays = {source for each in needed for source in each.sources if isinstance(source, Array)}
    return _LEAST_SAVING * sum(volume(array.shape) for array in arrays) < volume(stage.shape)


def _through_copy(write: Write) -> Write:
    stage = write.stage
    value = load(stage, stage.point, write.component)
    return replace(write, stage=Stage("", stage.axes, (value,), stage.line), component=0)
