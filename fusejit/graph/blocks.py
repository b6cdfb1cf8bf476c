"""Gathers stages and writes, which run in order, into blocks.

A block is a parallel assignment, like `a[1:], b[0] = a[:-1], a[1]`: all of its loads see memory as
it was before any of its writes. So a load of an element that the block has already written is
forwarded from the stage that was stored.
"""

from collections.abc import Iterable, Mapping, Sequence, Set
from dataclasses import replace

from fusejit.graph.hazards import position, reads_own_neighbours
from fusejit.graph.liveness import without_dead_work
from fusejit.graph.regions import Region, is_thin
from fusejit.graph.steps import arrays_in, arrays_read, leaves, unshared
from fusejit.graph.temporaries import Temporaries
from fusejit.graph.versions import Version
from fusejit.graph.write_back import may_write_back
from fusejit.ir.expr import Expr
from fusejit.ir.program import Array, Block, Load, Loop, Stage, Step, Write, load, loads
from fusejit.ir.rewrite import post_order, rewrite, walk

# A block ends once it has so many writes to one array.
_MOST_PIECES = 32

# A value that is needed again in a later block is stored if it has more nodes than this.
_CHEAP_TO_REPEAT = 8
# A value that no write has needed yet waits for a later block if it has at most so many stages.
_MOST_DEFERRED_STAGES = 64


def gather_blocks(
    steps: Sequence[Step], temporaries: Temporaries, fused: Set[Loop] = frozenset()
) -> tuple[Step, ...]:
    """Blocks and loops of them. The loops in `fused` get as few blocks as correctness allows."""
    live = without_dead_work(steps)
    whole = may_write_back(live.steps)
    alternating = unshared(arrays_in(live.steps)) & whole
    written = {leaf.stage: leaf for leaf in leaves(live.steps) if isinstance(leaf, Write)}
    fused_counters = {loop.counter for loop in fused}

    def gather(steps: Sequence[Step], loop: Loop | None) -> tuple[Step, ...]:
        is_fused = loop is not None and loop.counter in fused_counters
        live_out = set() if is_fused else live.live_out
        gatherer = _Gatherer(temporaries, live_out, whole, alternating if loop else (), written)
        for step, finished in zip(steps, _last_uses(steps), strict=True):
            match step:
                case Stage():
                    gatherer.add_stage(step)
                case Write():
                    gatherer.add_write(step)
                case Loop(counter, body):
                    gatherer.add_loop(Loop(counter, gather(body, step)))
            gatherer.forget(finished)
        return gatherer.finish()

    return without_dead_work(gather(live.steps, None)).steps


def _last_uses(steps: Sequence[Step]) -> list[list[Stage]]:
    """For each step, the stages that no later step needs."""
    last: dict[Stage, int] = {}
    for number, step in enumerate(steps):
        if isinstance(step, Stage):
            last.update(dict.fromkeys(step.producers, number))
        elif isinstance(step, Write):
            last[step.stage] = number
    finished: list[list[Stage]] = [[] for _ in steps]
    for stage, number in last.items():
        finished[number].append(stage)
    return finished


class _Gatherer:
    """Builds the blocks of one run of steps.

    Arrays in `whole` may be stored whole, and those that are `alternating` may also swap buffers.
    `written` gives the write that stores a stage, if there is one.
    """

    def __init__(
        self,
        temporaries: Temporaries,
        live_out: Set[Write],
        whole: Set[Array],
        alternating: Iterable[Array],
        written: Mapping[Stage, Write],
    ) -> None:
        self._temporaries = temporaries
        self._live_out = live_out
        self._whole = whole
        self._written = written
        self._alternating = frozenset(alternating)
        self._done: list[Step] = []
        # The open block: what each stage that is still needed has become, and what is written.
        self._values: dict[Stage, Stage] = {}
        self._versions: dict[int, Version] = {}
        # What the function computes twice without naming it is one stage.
        self._nameless: dict[object, Stage] = {}

    def add_stage(self, stage: Stage) -> None:
        reads_pending = any(array.memory in self._versions for array in arrays_read(stage))
        if reads_pending and any(self._needs_memory(stage, node) for node in loads(stage.body)):
            self._close()
        if reads_pending or any(self._values[source] is not source for source in stage.producers):
            value = self._resolved(stage, self._values)
        else:
            value = _unwrapped(stage)
        if not (value.name or stage in self._written):
            key = (value.axes, value.reduce_axes, value.reducer, value.body)
            value = self._nameless.setdefault(key, value)
        self._values[stage] = value

    def add_write(self, write: Write) -> None:
        region = Region.of(write)
        if self._needs_new_block(write, region):
            self._close()
        stage = self._values[write.stage]
        resolved = Write(write.array, position(write, stage), stage, write.component)
        if region is None:
            self._close([resolved])
            return
        untouched = Version(write.array, write.array in self._whole)
        version = self._versions.get(write.array.memory, untouched)
        if not _changes_nothing(resolved, version):
            is_live_out = write in self._live_out
            self._versions[write.array.memory] = version.after(resolved, region, is_live_out)

    def add_loop(self, loop: Loop) -> None:
        self._close(clobbered={w.array.memory for w in leaves([loop]) if isinstance(w, Write)})
        self._done.append(loop)

    def forget(self, stages: Iterable[Stage]) -> None:
        for stage in stages:
            del self._values[stage]

    def finish(self) -> tuple[Step, ...]:
        self._close()
        return tuple(self._done)

    def _needs_memory(self, stage: Stage, node: Load) -> bool:
        """Whether `stage` must, or had better, read `node` after the open block has been stored."""
        if not isinstance(node.source, Array) or node.source.memory not in self._versions:
            return False
        version = self._versions[node.source.memory]
        if version.array is not node.source:
            return True
        piece = version.newest_at(node.at)
        if piece is None or not piece.is_live_out:
            return False
        if is_thin(stage.shape, version.array):
            return not all(piece.region.is_thin for piece in version.pieces)
        if self._is_further_update(stage, node, version):
            return False
        is_pointwise = piece.value(node.at).at == stage.point
        return not (is_pointwise and piece.region.always_contains(node.at))

    def _is_further_update(self, stage: Stage, node: Load, version: Version) -> bool:
        """Whether it is like `out[1:] -= u[:-1]` after `out[:-1] -= u[1:]`: only borders differ."""
        write = self._written.get(stage)
        if write is None or (write.array, write.at) != (node.source, node.at):
            return False
        regions = [Region.of(write), *(piece.region for piece in version.pieces)]
        return version.may_write_back and all(each and each.lacks_only_borders for each in regions)

    def _needs_new_block(self, write: Write, region: Region | None) -> bool:
        """Whether `write` must, or had better, start a new block."""
        version = self._versions.get(write.array.memory)
        if version is None:
            return False
        if (
            region is None
            or version.array is not write.array
            or len(version.pieces) >= _MOST_PIECES
        ):
            return True
        for piece in version.pieces:
            rest = piece.region.minus(region)
            if rest is None:
                # Only a store of the whole array can apply both, and a sweep would make one on
                # every trip.
                if (
                    piece.is_live_out
                    or not version.may_write_back
                    or piece.region.moves
                    or region.moves
                ):
                    return True
            elif (
                piece.is_live_out and len(rest) > 1 and region.is_thin and not piece.region.is_thin
            ):
                # A test for a point inside a large region would keep its loop from vectorising.
                return True
        return False

    def _resolved(self, stage: Stage, values: dict[Stage, Stage]) -> Stage:
        """`stage` in terms of the open block's stages, and of memory as it was before it."""

        def resolve(node: Expr) -> Expr:
            if not isinstance(node, Load):
                return node
            if isinstance(node.source, Stage):
                return Load(values[node.source], node.at, node.component)
            version = self._versions.get(node.source.memory)
            return node if version is None else version.value(node.at)

        return _unwrapped(replace(stage, body=rewrite(stage.body, resolve)))

    def _close(self, extra: Sequence[Write] = (), clobbered: Set[int] = frozenset()) -> None:
        """Ends the open block, and carries the values that are still needed past it.

        `clobbered` is the memory that is written before the next block starts.
        """
        writes = [*self._pending_writes(), *extra]
        pieces = (piece for version in self._versions.values() for piece in version.pieces)
        intact = (p.write for p in pieces if p.is_intact and p.region.array.memory not in clobbered)
        carried = {w.stage: _stored_in([w]) for w in intact if len(w.stage.body) == 1}
        self._versions, self._nameless = {}, {}
        changed = clobbered | {write.array.memory for write in writes}
        computed = set(Block(tuple(writes)).stages)
        for stage in dict.fromkeys(self._values.values()):
            if stage in carried:
                continue
            if parts := _deferrable(stage, carried.keys(), computed, changed):
                for part in parts:
                    carried[part] = self._resolved(part, carried)
            else:
                spills = [self._spill(stage, component) for component in range(len(stage.body))]
                writes += spills
                carried[stage] = _stored_in(spills)
        self._values = {original: carried[stage] for original, stage in self._values.items()}
        if writes:
            self._done.append(Block(tuple(writes)))

    def _spill(self, stage: Stage, component: int) -> Write:
        array = self._temporaries.new(stage.name, stage.dtypes[component], stage.shape)
        return Write(array, stage.point, stage, component)

    def _pending_writes(self) -> list[Write]:
        """Dirty regions, or whole arrays where a loop had better alternate between two buffers."""
        versions = list(self._versions.values())
        writes = [write for version in versions for write in version.writes()]
        partial = [v for v in versions if v.array in self._alternating and v.is_mostly_dirty]
        if not partial or reads_own_neighbours(writes).isdisjoint(v.array for v in partial):
            return writes
        return [w for v in versions for w in (v.whole_writes() if v in partial else v.writes())]


def _unwrapped(stage: Stage) -> Stage:
    """The stage that `stage` is a nameless copy of, or else `stage`."""
    match stage.body:
        case (Load(Stage() as source, at),) if (
            not (stage.name or stage.reducer)
            and len(source.body) == 1
            and (at, source.shape) == (stage.point, stage.shape)
        ):
            return source
    return stage


def _changes_nothing(write: Write, version: Version) -> bool:
    """Whether `write` stores what memory holds, at elements that no pending write has changed."""
    stage = write.stage
    is_copy = not stage.reducer and stage.body[write.component] is load(write.array, write.at)
    return is_copy and version.newest_at(write.at) is None


def _stored_in(writes: Sequence[Write]) -> Stage:
    """A stage that reads back what these writes, one for each component, have stored."""
    stage = writes[0].stage
    return Stage("", stage.axes, tuple(load(write.array, write.at) for write in writes), stage.line)


def _deferrable(
    stage: Stage, carried: Set[Stage], computed: Set[Stage], changed: Set[int]
) -> list[Stage]:
    """`stage` and what it needs beyond `carried`, if they can as well wait for a later block."""
    parts: list[Stage] = []
    repeated = 0
    for part in post_order([stage], lambda part: (p for p in part.producers if p not in carried)):
        parts.append(part)
        if part in computed:
            repeated += _CHEAP_TO_REPEAT + 1 if part.reducer else sum(1 for _ in walk(part.body))
        is_stale = any(array.memory in changed for array in arrays_read(part))
        if is_stale or repeated > _CHEAP_TO_REPEAT or len(parts) > _MOST_DEFERRED_STAGES:
            return []
    return parts
