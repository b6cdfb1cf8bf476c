"""Removes the stages and writes that nobody sees."""

from collections.abc import Iterable, Sequence

from fusejit.graph.regions import Region
from fusejit.graph.steps import arrays_in, arrays_read, unshared, wholly_written
from fusejit.immutable import immutable
from fusejit.ir.program import Array, Block, Loop, Stage, Step, Write

# Only so many of the following writes are searched for one that covers an earlier write.
_LOOKAHEAD = 8


@immutable
class LiveSteps:
    """`live_out` are the writes that outlast their run of steps, and so are always stored."""

    steps: tuple[Step, ...]
    live_out: frozenset[Write]


def without_dead_work(steps: Sequence[Step]) -> LiveSteps:
    arrays = arrays_in(steps)
    pruner = _Pruner(unshared(arrays))
    kept, _ = pruner.prune(steps, {array.memory for array in arrays if not array.temporary})
    return LiveSteps(kept, frozenset(pruner.live_out))


class _Pruner:
    def __init__(self, unshared: frozenset[Array]) -> None:
        self.live_out: set[Write] = set()
        self._unshared = unshared
        self._needed: set[Stage] = set()

    def prune(self, steps: Sequence[Step], live: set[int]) -> tuple[tuple[Step, ...], set[int]]:
        """The steps that the memory `live` after them depends on, and what is live before."""
        kept: list[Step] = []
        escaping, live = live, set(live)
        # Of each array, the regions that are written after this point.
        later: dict[Array, list[Region]] = {}
        # Of each array, the parts that are not written between here and its next read.
        exposed: dict[Array, list[Region]] = {}
        for step in reversed(steps):
            match step:
                case Stage() if step in self._needed:
                    self._read([step], live)
                    for array in arrays_read(step):
                        exposed.pop(array, None)
                    kept.append(step)
                case Write(array) if array.memory in live:
                    if array.memory in escaping and not _is_covered(step, later):
                        self.live_out.add(step)
                    self._needed.add(step.stage)
                    if array in self._unshared and not _still_exposed(step, exposed):
                        live.remove(array.memory)
                    kept.append(step)
                case Block(writes) if any(write.array.memory in live for write in writes):
                    needed = tuple(write for write in writes if write.array.memory in live)
                    block = step if needed == writes else Block(needed)
                    live -= {array.memory for array in wholly_written(needed) & self._unshared}
                    self._read(block.stages, live)
                    kept.append(block)
                case Loop(counter, body) if step.trips > 0:
                    body, escaping = self._prune_loop(body, live)
                    live, later, exposed = set(escaping), {}, {}
                    kept += [Loop(counter, body)] if body else []
        return tuple(reversed(kept)), live

    def _prune_loop(
        self, body: Sequence[Step], live: set[int]
    ) -> tuple[tuple[Step, ...], set[int]]:
        while True:
            kept, before = self.prune(body, live)
            if before <= live:
                return kept, before
            live = live | before

    def _read(self, stages: Iterable[Stage], live: set[int]) -> None:
        for stage in stages:
            self._needed.update(stage.producers)
            live.update(array.memory for array in arrays_read(stage))


def _still_exposed(write: Write, exposed: dict[Array, list[Region]]) -> bool:
    """Takes what `write` covers from the exposed parts of its array. Whether any are left."""
    region, parts = Region.of(write), exposed.get(write.array, [Region.whole(write.array)])
    if region is not None and len(parts) <= _LOOKAHEAD:
        rests = [(part, part.minus(region)) for part in parts]
        parts = [left for part, rest in rests for left in ([part] if rest is None else rest)]
    exposed[write.array] = parts
    return bool(parts)


def _is_covered(write: Write, later: dict[Array, list[Region]]) -> bool:
    """Whether one of the `later` regions contains the write's. If none does, it is added."""
    region = Region.of(write)
    if region is None:
        return False
    regions = later.setdefault(write.array, [])
    if any(other.contains(region) for other in regions[-_LOOKAHEAD:]):
        return True
    regions.append(region)
    return False
