"""Decides where each kernel of a block leaves its results.

A write goes straight to its array unless the old contents are still needed. Then a write of the
whole array goes to its spare, and the two change roles; a write of a part waits in a temporary
and is copied at the end of the block.
"""

from bisect import insort
from collections import Counter
from collections.abc import Iterator, Sequence, Set
from dataclasses import replace

from fusejit.graph.steps import arrays_read, wholly_written
from fusejit.graph.temporaries import Temporaries
from fusejit.immutable import immutable
from fusejit.ir.program import Array, Block, Stage, Write, load
from fusejit.planning.in_place import Reads
from fusejit.schedule.nest import Nest, Result


@immutable
class StoredNest:
    """`storage` is where the kernel's results go, and where it finds those of earlier ones."""

    nest: Nest
    storage: tuple[Write, ...]


@immutable
class StoredBlock:
    """After `nests` and then `copies`, each of `swapped` has its contents in its spare."""

    nests: tuple[StoredNest, ...]
    copies: tuple[Write, ...]
    swapped: frozenset[Array]


class Storage:
    """Only `unshared` arrays get spares, since the others are also read through aliases."""

    def __init__(self, temporaries: Temporaries, unshared: Set[Array]) -> None:
        self.spares: dict[Array, Array] = {}
        self.short_lived: set[int] = set()
        self._temporaries = temporaries
        self._unshared = unshared

    def assign(self, block: Block, nests: Sequence[Nest]) -> StoredBlock:
        writes: dict[tuple[Stage, int], list[Write]] = {}
        for write in block.writes:
            writes.setdefault((write.stage, write.component), []).append(write)
        own = {nest: [w for r in nest.results for w in writes.get(_key(r), ())] for nest in nests}
        nests = list(_readers_first(nests, own))
        unsafe = _unsafe_writes(nests, own)
        swapped = {write.array for write in unsafe} & wholly_written(block.writes) & self._unshared
        stored_by: dict[Stage, list[Write]] = {}
        stored, copies = [], []
        for nest in nests:
            stores = []
            for result in nest.results:
                targets = writes.get(_key(result), [])
                waiting = [w for w in targets if w in unsafe and w.array not in swapped]
                if waiting or not targets:
                    stores.append(self._to_temporary(nest, result))
                    copies += [_copy_of(stores[-1], write) for write in waiting]
                stores += [
                    replace(write, array=self._spare(write.array))
                    if write.array in swapped
                    else write
                    for write in targets
                    if write not in waiting
                ]
            earlier = [
                write for source in _stages_read(nest) for write in stored_by.get(source, ())
            ]
            stored.append(StoredNest(nest, (*stores, *earlier)))
            for store in stores:
                known = stored_by.setdefault(store.stage, [])
                known += [] if any(w.component == store.component for w in known) else [store]
        return StoredBlock(tuple(stored), tuple(copies), frozenset(swapped))

    def _to_temporary(self, nest: Nest, result: Result) -> Write:
        stage = result.stage
        dtype = stage.dtypes[result.component]
        array = self._temporaries.new(result.name, dtype, stage.shape, _layout(nest, stage))
        self.short_lived.add(array.memory)
        return Write(array, stage.point, stage, result.component)

    def _spare(self, array: Array) -> Array:
        if array not in self.spares:
            self.spares[array] = self._temporaries.like(array, f"{array.name}_next")
        return self.spares[array]


def _copy_of(source: Write, target: Write) -> Write:
    """A write like `target`, of what `source` has stored."""
    stage = Stage("", source.stage.axes, (load(source.array, source.at),), source.stage.line)
    return Write(target.array, target.at, stage)


def _key(result: Result) -> tuple[Stage, int]:
    return result.stage, result.component


def _stages_read(nest: Nest) -> list[Stage]:
    members = (*nest.members, nest.root)
    return list(dict.fromkeys(stage for member in members for stage in member.definition.producers))


def _memories_read(nest: Nest) -> set[int]:
    members = (*nest.members, nest.root)
    return {array.memory for member in members for array in arrays_read(member.definition)}


def _readers_first(nests: Sequence[Nest], own: dict[Nest, list[Write]]) -> Iterator[Nest]:
    """Their order, changed where that lets an array be read before it is overwritten."""
    maker = {result.stage: nest for nest in nests for result in nest.results}
    needs = {n: {maker[s] for s in _stages_read(n) if s in maker} - {n} for n in nests}
    needed_by: dict[Nest, list[Nest]] = {nest: [] for nest in nests}
    for nest in nests:
        for need in needs[nest]:
            needed_by[need].append(nest)
    reads = {nest: _memories_read(nest) for nest in nests}
    readers = Counter(memory for nest in nests for memory in reads[nest])

    def clobbers(nest: Nest) -> bool:
        memories = (write.array.memory for write in own[nest])
        return any(readers[memory] > (memory in reads[nest]) for memory in memories)

    position = {nest: at for at, nest in enumerate(nests)}
    ready = [nest for nest in nests if not needs[nest]]
    while ready:
        nest = next((nest for nest in ready if not clobbers(nest)), ready[0])
        ready.remove(nest)
        readers.subtract(reads[nest])
        yield nest
        for waiting in needed_by[nest]:
            needs[waiting].remove(nest)
            if not needs[waiting]:
                insort(ready, waiting, key=position.__getitem__)


def _unsafe_writes(nests: Sequence[Nest], own: dict[Nest, list[Write]]) -> set[Write]:
    """The writes that would change what their own kernel, or a later one, has yet to read."""
    written = {write.array.memory for writes in own.values() for write in writes}
    readers: dict[int, list[tuple[Nest, Reads]]] = {memory: [] for memory in written}
    unsafe = set()
    for nest in reversed(nests):
        if memories := _memories_read(nest) & written:
            entry = (nest, Reads(nest))
            for memory in memories:
                readers[memory].append(entry)
        for write in own[nest]:
            later = readers[write.array.memory]
            if not all(reads.allow(write, is_own=reader is nest) for reader, reads in later):
                unsafe.add(write)
    return unsafe


def _layout(nest: Nest, stage: Stage) -> list[int]:
    """The stage's axes in the order of the kernel's loops, so that its stores are contiguous.

    The planes of a stack stay apart, even where their loop is unrolled inside the others.
    """
    loops = nest.root.loops
    order = loops.memory_order(rolled=True)
    rolled = [axis for axis in order if loops.axes[axis] not in loops.unrolled]
    order.sort(key=lambda axis: axis in rolled or axis > max(rolled, default=-1))
    return [*range(len(loops.axes), len(stage.axes)), *order]
