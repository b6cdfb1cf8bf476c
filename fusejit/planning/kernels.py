"""Lowers and emits the kernels of blocks, with the copies that their storage calls for."""

import ast
import copy
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import replace

from fusejit.autoschedule import complete_schedule
from fusejit.emit.code import KernelCode
from fusejit.emit.kernel import emit
from fusejit.graph.pipeline import Graph
from fusejit.graph.sweeps import Sweep
from fusejit.ir.index import indices
from fusejit.ir.program import Array, Block, Stage, Write, load, new_axes
from fusejit.lower.pipeline import lower
from fusejit.planning.likeness import Likeness
from fusejit.planning.sequence import BlockCode
from fusejit.planning.storage import Storage, StoredBlock, StoredNest
from fusejit.schedule.gpu_limits import Card
from fusejit.schedule.nest import Nest, Target
from fusejit.schedule.nests import build_nests
from fusejit.schedule.state import ScheduleState


class KernelWriter:
    """Kernels that differ only in their arguments get one name and one syntax tree.

    With `on_kernel`, so do those that also differ in their names, and they are lowered once.
    """

    def __init__(
        self,
        name: str,
        target: Target,
        fastmath: bool,
        storage: Storage,
        card: Card,
        on_kernel: Callable[[KernelCode], object] | None,
    ) -> None:
        self.distinct: list[KernelCode] = []
        self.names: dict[Nest, str] = {}
        self._name, self._target, self._fastmath, self._storage = name, target, fastmath, storage
        self._card, self._on_kernel = card, on_kernel
        self._lowered: dict[Hashable, list[tuple[KernelCode, Likeness]]] = {}
        self._by_source: dict[str, KernelCode] = {}

    def write(self, block: Block, nests: Sequence[Nest], sweep: Sweep | None) -> BlockCode:
        stored = self._storage.assign(block, nests)
        sweep = sweep if _can_sweep(stored) else None
        kernels = [self._kernel(nest, sweep) for nest in stored.nests]
        self.names |= {n.nest: kernel.name for n, kernel in zip(stored.nests, kernels, strict=True)}
        return BlockCode((*kernels, *self._copies(stored.copies)), stored.swapped, sweep)

    def copy(self, sources: Mapping[Array, Array]) -> list[KernelCode]:
        """Kernels that copy to each array the whole of its source."""
        writes = []
        for array, source in sources.items():
            axes = new_axes(array.shape)
            writes.append(
                Write(array, indices(axes), Stage("", axes, (load(source, indices(axes)),)))
            )
        return self._copies(writes)

    def _copies(self, writes: Sequence[Write]) -> list[KernelCode]:
        if not writes:
            return []
        block = Block(tuple(writes))
        state = ScheduleState(Graph.of(block), self._target)
        complete_schedule(state)
        (nests,) = build_nests(state)
        return [self._kernel(nest) for nest in self._storage.assign(block, nests).nests]

    def _kernel(self, stored: StoredNest, sweep: Sweep | None = None) -> KernelCode:
        if self._on_kernel and not sweep:
            likeness = Likeness(stored)
            alike = self._lowered.setdefault(likeness.key, [])
            for kernel, other in alike:
                if other.sizes == likeness.sizes:
                    return likeness.with_own_arguments(kernel, other)
            alike.append((kernel := self._add(self._emitted(stored, sweep)), likeness))
            return kernel
        kernel = self._emitted(stored, sweep)
        if kernel.source not in self._by_source:
            self._by_source[kernel.source] = self._add(kernel)
            return self._by_source[kernel.source]
        first = self._by_source[kernel.source]
        return replace(kernel, name=first.name, tree=first.tree)

    def _emitted(self, stored: StoredNest, sweep: Sweep | None) -> KernelCode:
        lowered = lower(stored.nest, stored.storage, self._target, sweep, self._card)
        return emit(lowered, self._name, self._fastmath)

    def _add(self, kernel: KernelCode) -> KernelCode:
        self.distinct.append(_renamed(kernel, len(self.distinct) + 1) if self.distinct else kernel)
        if self._on_kernel:
            self._on_kernel(self.distinct[-1])
        return self.distinct[-1]


def _can_sweep(stored: StoredBlock) -> bool:
    """Whether the block became one kernel that computes each point once, in place."""
    (first, *others) = stored.nests
    is_plain = not (first.nest.members or first.nest.root.definition.reducer)
    return is_plain and not (others or stored.copies or stored.swapped)


def _renamed(kernel: KernelCode, number: int) -> KernelCode:
    (function,) = map(copy.copy, kernel.tree.body)
    assert isinstance(function, ast.FunctionDef)
    function.name = f"{kernel.name}_{number}"
    return replace(kernel, name=function.name, tree=ast.Module([function], []))
