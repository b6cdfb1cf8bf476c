"""Which axes of a program grow together, found from how they index one another.

Every question that is asked here about a length must also be asked by `driver/outlines.py`.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field

from fusejit.ir.index import Div, Index, Var
from fusejit.ir.program import Array, Load, Loop, Stage, Step, Write
from fusejit.ir.reducer import Reduce
from fusejit.ir.rewrite import walk

# Axes up to these lengths keep constant extents, so that their loops unroll.
_TINY = 4
_SHORT_ROW = 16
_MOST_COMPONENTS = 32
_WIDEST_WINDOW = 64
_TALL_TABLE = 1 << 16

# Larger coefficients come from reshapes, not from strided slices.
LARGEST_STEP = 16
# Extents that differ by more than this are taken to be unrelated.
_WIDEST_MARGIN = 256

# An axis of a stage or loop, or of an array.
Dimension = Var | tuple[Array, int]


def dimension(source: Array | Stage, axis: int) -> Dimension:
    return (source, axis) if isinstance(source, Array) else source.axes[axis]


def extent(dim: Dimension) -> int:
    return dim.stop.constant if isinstance(dim, Var) else dim[0].shape[dim[1]].constant


def length_class(length: int) -> int:
    """`AxisClass.is_constant` treats lengths of one class alike, except in a window."""
    return length if length <= _MOST_COMPONENTS else -1


def fits_window(length: int) -> bool:
    return length <= _WIDEST_WINDOW


def is_tall(shape: Sequence[int]) -> bool:
    """Whether it is a table of many short rows."""
    return math.prod(shape) >= _TALL_TABLE and shape[-1] <= _SHORT_ROW


def are_near(first: int, second: int) -> bool:
    """Whether two extents are likely to differ by a margin that stays the same."""
    return abs(first - second) <= min(_WIDEST_MARGIN, max(min(first, second) - 1, 2))


@dataclass(eq=False)
class AxisClass:
    """Axes whose extents differ by margins that stay the same when the arrays grow."""

    members: list[Dimension]
    is_window: bool = False
    is_reduced: bool = False
    constant_indices: set[int] = field(default_factory=set)

    @property
    def is_constant(self) -> bool:
        longest = max(map(extent, self.members))
        return (
            longest <= _TINY
            or ((self.is_reduced or self._is_few_columns()) and longest <= _SHORT_ROW)
            or (self.is_window and fits_window(longest))
            or longest <= min(_MOST_COMPONENTS, 2 * len(self.constant_indices) - 1)
        )

    def _is_few_columns(self) -> bool:
        """Whether it is the last axis of a tall table, and no stencil runs along it."""
        arrays = (dim[0] for dim in self.members if not isinstance(dim, Var))
        return len(set(map(extent, self.members))) == 1 and any(
            (array, len(array.shape) - 1) in self.members
            and is_tall([length.constant for length in array.shape])
            for array in arrays
        )


class AxisClasses:
    """A union-find over the axes of a program whose extents are all constant."""

    def __init__(self, steps: Iterable[Step]) -> None:
        self.arrays: dict[Array, None] = {}
        self._classes: dict[Dimension, AxisClass] = {}
        self._visit(steps)

    def __getitem__(self, dim: Dimension) -> AxisClass:
        if dim not in self._classes:
            self._classes[dim] = AxisClass([dim])
        return self._classes[dim]

    def _visit(self, steps: Iterable[Step]) -> None:
        for step in steps:
            match step:
                case Loop(_, body):
                    self._visit(body)
                case Write(array, at):
                    self._access(array, at)
                case Stage():
                    self._visit_stage(step)

    def _visit_stage(self, stage: Stage) -> None:
        reduced = list(stage.reduce_axes)
        for node in walk(stage.body):
            if isinstance(node, Load):
                self._access(node.source, node.at)
            elif isinstance(node, Reduce):
                reduced += node.axes
        for axis in reduced:
            self[axis].is_reduced = True

    def _access(self, source: Array | Stage, at: tuple[Index, ...]) -> None:
        if isinstance(source, Array):
            self.arrays[source] = None
        for axis, index in enumerate(at):
            dim = dimension(source, axis)
            if index.is_constant:
                self[dim].constant_indices.add(index.constant)
            elif not index.lookups:
                self._relate(dim, index)

    def _relate(self, dim: Dimension, index: Index) -> None:
        match index.terms:
            case (((Var() as var,), 1),):
                self._join_if_near(var, dim)
                return
        steps = _coefficients(index)
        if not steps or max(steps.values()) > LARGEST_STEP:
            return
        *windows, main = sorted(steps, key=lambda var: (extent(var), -var.serial))
        for window in windows:
            self[window].is_window = True
        # A padded or rolled view with a step has the step outside the clamp or the remainder.
        is_strided = all(abs(k) > 1 for _, k in index.terms)
        is_divided = any(isinstance(atom, Div) for atom in index.atoms)
        if steps[main] == 1 and not (is_strided or is_divided):
            self._join_if_near(main, dim)

    def _join_if_near(self, var: Var, dim: Dimension) -> None:
        if are_near(extent(var), extent(dim)):
            self._join(self[var], self[dim])

    def _join(self, a: AxisClass, b: AxisClass) -> None:
        if a is b:
            return
        small, large = sorted((a, b), key=lambda joined: len(joined.members))
        large.members += small.members
        large.is_window |= small.is_window
        large.is_reduced |= small.is_reduced
        large.constant_indices |= small.constant_indices
        self._classes.update(dict.fromkeys(small.members, large))


def _coefficients(index: Index) -> dict[Var, int]:
    """The largest magnitude by which each variable is multiplied, at any depth."""
    found: dict[Var, int] = {}
    for part in (index, *(operand for atom in index.atoms for operand in atom.operands)):
        for monomial, k in part.terms:
            for atom in monomial:
                if isinstance(atom, Var):
                    found[atom] = max(found.get(atom, 0), abs(k))
    return found
