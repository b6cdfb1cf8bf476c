"""One task for each chunk of some stages. Chunks that are alike share one restriction."""

import bisect
import itertools
import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from fusejit.errors import FusejitError
from fusejit.interop.chunked.layout import Chunks
from fusejit.interop.chunked.pickling import pack
from fusejit.interop.chunked.restriction import Restriction, Varies, restrict
from fusejit.interop.chunked.tasks import Input, Piece, Work
from fusejit.interop.chunked.windows import Window
from fusejit.ir.index import Index, Var, as_index
from fusejit.ir.program import Array, Stage
from fusejit.ir.ranges import evaluate

Block = tuple[int, ...]

# A task may read more than its neighbours' blocks only if they come to less than this.
_MOST_GATHERED_BYTES = 1 << 30


class Job(NamedTuple):
    """A plain int among the `scalars` is a slot of the whole program's."""

    block: Block
    work: Work
    reads: tuple[tuple[Array, Block], ...]
    scalars: tuple[int | np.int64, ...]


@dataclass(frozen=True, eq=False)
class Layer:
    """Jobs that make `outputs`, all with the same `chunks`."""

    outputs: tuple[Array, ...]
    chunks: Chunks
    sources: tuple[Array, ...]
    jobs: tuple[Job, ...]
    combines_partials: bool


class _Group:
    """Chunks of one size along an axis, given as (block, start). Each has a value of `number`."""

    def __init__(self, size: int, members: Sequence[tuple[int, int]]) -> None:
        self.size, self._members = size, members
        first = members[0][1]
        step = math.gcd(*(start - first for _, start in members))
        self.values = [(block, (start - first) // (step or 1)) for block, start in members]
        self.number = Var("chunk", as_index(self.values[-1][1] + 1))
        self.start: Index = self.number.index * step + first

    def halves(self) -> list["_Group"]:
        middle = len(self._members) // 2
        return [
            _Group(self.size, half) for half in (self._members[:middle], self._members[middle:])
        ]


def build_layer(
    name: str,
    roots: Sequence[Stage],
    outputs: Sequence[Array],
    grid: Chunks,
    chunks: Mapping[Array, Chunks],
    combines_partials: bool = False,
) -> Layer:
    """`grid` divides the roots' axes and reduce axes.

    A reduction's outputs start with an axis for each reduce axis, which numbers its chunks.
    """
    rank = len(roots[0].axes)
    fetcher, jobs = _Fetcher(name, chunks), []
    for groups, restriction in _restrictions(name, roots, outputs, grid):
        program = pack(restriction.program)
        shape = (1,) * (len(grid) - rank) + tuple(group.size for group in groups[:rank])
        dtypes = tuple(array.dtype for array in outputs)
        for members in itertools.product(*(group.values for group in groups)):
            point = {g.number: value for g, (_, value) in zip(groups, members, strict=True)}
            block = tuple(block for block, _ in members)
            inputs, reads = fetcher.fetch(restriction.inputs, point)
            scalars = tuple(
                s if isinstance(s, int) else np.int64(evaluate(s, point))
                for s in restriction.scalars
            )
            work = Work(program, inputs, shape, dtypes)
            jobs.append(Job(block[rank:] + block[:rank], work, reads, scalars))
    result = tuple((1,) * len(sizes) for sizes in grid[rank:]) + grid[:rank]
    return Layer(tuple(outputs), result, tuple(fetcher.ends), tuple(jobs), combines_partials)


def _restrictions(
    name: str, roots: Sequence[Stage], outputs: Sequence[Array], grid: Chunks
) -> Iterator[tuple[tuple[_Group, ...], Restriction]]:
    pending = list(itertools.product(*map(_groups, grid)))
    while pending:
        groups = pending.pop()
        box = Window(tuple(g.start for g in groups), tuple(g.size for g in groups))
        try:
            yield groups, restrict(name, roots, outputs, box)
        except Varies as varies:
            parts = [g.halves() if g.number is varies.number else [g] for g in groups]
            pending += itertools.product(*parts)


def _groups(sizes: Sequence[int]) -> list[_Group]:
    """By size. The two at the ends stand alone, since they often differ from the rest."""
    members: dict[tuple[int, bool, bool], list[tuple[int, int]]] = {}
    start = 0
    for block, size in enumerate(sizes):
        members.setdefault((size, block == 0, block == len(sizes) - 1), []).append((block, start))
        start += size
    return [_Group(size, found) for (size, _, _), found in members.items()]


class _Fetcher:
    """Finds the parts of blocks that make up windows."""

    def __init__(self, name: str, chunks: Mapping[Array, Chunks]) -> None:
        self._name, self._chunks = name, chunks
        # For each array that is read, where its blocks end along each axis.
        self.ends: dict[Array, list[list[int]]] = {}

    def fetch(
        self, windows: Sequence[tuple[Array, Window]], point: Mapping[Var, int]
    ) -> tuple[tuple[Input, ...], tuple[tuple[Array, Block], ...]]:
        reads: dict[tuple[Array, Block], int] = {}
        inputs = []
        for array, window in windows:
            if array not in self.ends:
                self.ends[array] = [list(itertools.accumulate(s)) for s in self._chunks[array]]
            axes = zip(self.ends[array], window.start, window.shape, strict=True)
            runs = [_overlaps(ends, evaluate(start, point), count) for ends, start, count in axes]
            self._refuse_to_gather(array, runs)
            pieces = []
            for parts in itertools.product(*runs):
                block, shape, source, target = zip(*parts, strict=True) if parts else ((),) * 4
                number = reads.setdefault((array, block), len(reads))
                pieces.append(Piece(number, shape, source, target))
            inputs.append(Input(window.shape, array.dtype, tuple(pieces)))
        return tuple(inputs), tuple(reads)

    def _refuse_to_gather(self, array: Array, runs: Sequence[list["_Overlap"]]) -> None:
        if max(map(len, runs), default=0) <= 4:
            return
        size = array.dtype.itemsize * math.prod(sum(part.size for part in run) for run in runs)
        if size > _MOST_GATHERED_BYTES:
            raise FusejitError(
                f"one chunk of {self._name}'s result would gather {math.prod(map(len, runs))} "
                f"blocks ({size / 2**30:.1f} GiB) of '{array.name}'. Rechunk it so that elements "
                "which are used together lie in the same chunk."
            )


class _Overlap(NamedTuple):
    block: int
    size: int
    source: slice
    target: slice


def _overlaps(ends: Sequence[int], start: int, count: int) -> list[_Overlap]:
    """A window that passes an end of the axis wraps round."""
    found, done = [], 0
    while done < count:
        at = (start + done) % ends[-1]
        block = bisect.bisect_right(ends, at)
        first, length = ends[block - 1] if block else 0, min(ends[block] - at, count - done)
        source, target = slice(at - first, at - first + length), slice(done, done + length)
        found.append(_Overlap(block, ends[block] - first, source, target))
        done += length
    return found
