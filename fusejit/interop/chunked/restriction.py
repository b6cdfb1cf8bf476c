"""Restricts stages to one chunk: a small ordinary program, and the windows that it reads.

A chunk's position is affine in some variables, its *numbers*. If they all cancel, one program
serves every chunk in their range. Away from the true edges, ranges remove each test, clamp and
wrap that a pad or a roll left, which is why those apply only at the true edges.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial

from fusejit.interop.chunked.arrays import dense_array
from fusejit.interop.chunked.windows import Window, covering
from fusejit.interop.chunked.wrapping import Axis, rolled, wrapping_axes
from fusejit.ir import simplify
from fusejit.ir.expr import INT64, Apply, Expr, Position, Scalar, Select, const, select
from fusejit.ir.index import ZERO, Atom, Index, Mod, Var, as_index
from fusejit.ir.intervals import Interval, interval, whole_range
from fusejit.ir.program import Array, Load, Program, Stage, Step, Write
from fusejit.ir.ranges import span
from fusejit.ir.rewrite import post_order, rewrite, substitute, walk


class Varies(Exception):
    """The program would differ between the values of `number`."""

    def __init__(self, number: Var) -> None:
        self.number = number


@dataclass(frozen=True)
class Restriction:
    """The program's arrays are `inputs`, then its outputs.

    Each of its `scalars` is a slot of the whole program's, or a position.
    """

    program: Program
    inputs: tuple[tuple[Array, Window], ...]
    scalars: tuple[int | Index, ...]


def restrict(
    name: str, roots: Sequence[Stage], outputs: Sequence[Array], box: Window
) -> Restriction:
    """The components of `roots` within `box`, which runs over their axes and reduce axes.

    No stage may load a root.
    """
    stages = list(post_order(roots, lambda stage: stage.producers))
    numbers = frozenset[Var]().union(*(start.variables for start in box.start))
    restrictor = _Restrictor(numbers, wrapping_axes(stages))
    for stage in reversed(stages):
        restrictor.move(stage, [box] if stage in roots else covering(restrictor.needs[stage]))
    inputs = restrictor.open_inputs()
    steps: list[Step] = [part for stage in stages for part in restrictor.connect(stage)]
    parts = [restrictor.parts[root][0][1] for root in roots]
    values = [(part, c) for part in parts if isinstance(part, Stage) for c in range(len(part.body))]
    writes = [
        Write(
            dense_array(array.name, array.dtype, stage.shape, slot), stage.point, stage, component
        )
        for slot, (array, (stage, component)) in enumerate(
            zip(outputs, values, strict=True), start=len(inputs)
        )
    ]
    program = Program(name, (*steps, *writes), tuple(write.array for write in writes))
    return Restriction(program, inputs, tuple(restrictor.scalars))


class _Restrictor:
    """Moves stages to their windows, consumers first, and then connects them, producers first."""

    def __init__(self, numbers: frozenset[Var], wrapping: set[Axis]) -> None:
        self.needs: defaultdict[Array | Stage, list[Window]] = defaultdict(list)
        self.parts: dict[Array | Stage, list[tuple[Window, Array | Stage]]] = {}
        self.scalars: dict[int | Index, int] = {}
        self._numbers, self._wrapping = numbers, wrapping
        self._moved: dict[Stage, list[tuple[Window, Stage]]] = {}
        self._runs: dict[tuple[Index, Index | None], tuple[Index, int]] = {}

    def move(self, stage: Stage, windows: Sequence[Window]) -> None:
        self._moved[stage] = [(window, self._at(stage, window)) for window in windows]
        for _, moved in self._moved[stage]:
            for node in walk(moved.body):
                if isinstance(node, Select):
                    self._require_fixed(node.conditions)
                elif isinstance(node, Load) and (window := self._window(node)):
                    self.needs[node.source].append(window)

    def open_inputs(self) -> tuple[tuple[Array, Window], ...]:
        arrays = [source for source in self.needs if isinstance(source, Array)]
        inputs = tuple(
            (array, window) for array in arrays for window in covering(self.needs[array])
        )
        for slot, (array, window) in enumerate(inputs):
            self.parts.setdefault(array, []).append(
                (window, dense_array(array.name, array.dtype, window.shape, slot))
            )
        return inputs

    def connect(self, stage: Stage) -> list[Stage]:
        parts = [
            (window, replace(moved, body=rewrite(moved.body, self._connected)))
            for window, moved in self._moved[stage]
        ]
        self._require_fixed(value for _, part in parts for value in part.body)
        self.parts[stage] = [*parts]
        return [part for _, part in parts]

    def _at(self, stage: Stage, window: Window) -> Stage:
        """`stage` over `window`, but with its loads still in the whole arrays' coordinates."""
        old = stage.axes + stage.reduce_axes
        whole = old[len(window.shape) :]
        starts = (*window.start, *(ZERO for _ in whole))
        extents = (*window.shape, *(axis.stop.constant for axis in whole))
        axes = tuple(Var(axis.name, as_index(n)) for axis, n in zip(old, extents, strict=True))
        values = {
            axis: start + new if extent > 1 else start
            for axis, new, start, extent in zip(old, axes, starts, extents, strict=True)
        }
        body = rewrite(stage.body, partial(self._shifted, dict(zip(old, extents, strict=True))))
        body = rewrite(substitute(body, values), self._unwrapped)
        rank = len(stage.axes)
        return replace(stage, axes=axes[:rank], reduce_axes=axes[rank:], body=body)

    def _shifted(self, extents: Mapping[Var, int], node: Expr) -> Expr:
        """A rolled load as a shifted one, where its window may wrap and is not the whole axis."""
        if not isinstance(node, Load):
            return node
        at = list(node.at)
        for number, extent in enumerate(node.source.shape):
            roll = rolled(at[number], extent) if (node.source, number) in self._wrapping else None
            if roll and extents[roll[0]] < extent.constant:
                at[number] = roll[0].index + roll[1]
        return Load(node.source, tuple(at), node.component)

    def _unwrapped(self, node: Expr) -> Expr:
        """A load that wraps round once as a choice of two, so that it skips the axis's middle."""
        if not isinstance(node, Load):
            return node
        for atom in (atom for index in node.at for atom in index.atoms):
            if not isinstance(atom, Mod) or atom.left.lookups:
                continue
            period, (low, high) = atom.right.constant, interval(atom.left, self._running)
            first, last = (end // period for end in span(atom.left))
            if last == first + 1 and span(high - low)[1] + 1 < period:
                before, after = (
                    _replaced(node, atom, atom.left - k * period) for k in (first, last)
                )
                is_after = [atom.left - last * period]
                return select(is_after, self._unwrapped(after), self._unwrapped(before))
        return node

    def _window(self, node: Load) -> Window | None:
        """All that a load may read, or None if no choice above it ever takes it."""
        runs = [
            self._run(node.at[number], None if (node.source, number) in self._wrapping else extent)
            for number, extent in enumerate(node.source.shape)
        ]
        if any(count <= 0 for _, count in runs):
            return None
        return Window(tuple(start for start, _ in runs), tuple(count for _, count in runs))

    def _run(self, index: Index, extent: Index | None) -> tuple[Index, int]:
        if (index, extent) not in self._runs:
            low, high = interval(index, self._running)
            if extent is not None:
                low, high = simplify.maximum(low, 0), simplify.minimum(high, extent - 1)
            count = high - low + 1
            self._require_fixed([count])
            self._runs[index, extent] = low, count.constant
        return self._runs[index, extent]

    def _running(self, var: Var) -> Interval | None:
        return None if var in self._numbers else whole_range(var)

    def _connected(self, node: Expr) -> Expr:
        match node:
            case Load(source, at, component):
                need = self._window(node)
                if need is None:
                    return const(0, node.dtype)
                window, part = next(pair for pair in self.parts[source] if pair[0].contains(need))
                axes = zip(at, window.start, window.shape, strict=True)
                return Load(part, tuple(i - o if n > 1 else ZERO for i, o, n in axes), component)
            case Scalar(name, dtype, slot):
                return Scalar(name, dtype, self._slot(slot))
            case Position(index):
                moving = (term for term in index.terms if not self._is_fixed(term[0]))
                local = Index(tuple(moving), 0)
                origin = Scalar("origin", INT64, self._slot(index - local))
                return Apply("add", (Position(local), origin), INT64)
        return node

    def _is_fixed(self, atoms: Iterable[Atom]) -> bool:
        return all(atom.index.variables <= self._numbers for atom in atoms)

    def _slot(self, scalar: int | Index) -> int:
        return self.scalars.setdefault(scalar, len(self.scalars))

    def _require_fixed(self, values: Iterable[Index | Expr]) -> None:
        for value in values:
            if numbers := value.variables & self._numbers:
                raise Varies(min(numbers, key=lambda number: number.serial))


def _replaced(node: Load, old: Atom, new: Index) -> Load:
    at = (simplify.map_atoms(index, {old: new}.get) for index in node.at)
    return Load(node.source, tuple(at), node.component)
