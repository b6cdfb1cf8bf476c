"""Replaces a program's extents, strides and far offsets by `Size`s.

Every number becomes an expression of equal value, so any choice is sound. A good one makes the
kernels' source the same for other shapes, and lets bounds be proved without the numbers.

A new shape finds its plan without this pass, from the outline of its trace. So a new question
about a length must be added to `driver/outlines.py` too.
"""

from collections.abc import Iterable, Sequence
from dataclasses import replace

from fusejit.graph.axis_classes import (
    LARGEST_STEP,
    AxisClass,
    AxisClasses,
    Dimension,
    dimension,
    extent,
)
from fusejit.immutable import immutable
from fusejit.ir.expr import Expr, Position, Select, select
from fusejit.ir.index import ONE, ZERO, Atom, Binary, Div, Index, Lookup, Mod, Size, Var, as_index
from fusejit.ir.program import Array, Load, Loop, Program, Stage, Step, Write
from fusejit.ir.ranges import evaluate
from fusejit.ir.reducer import Reduce
from fusejit.ir.rewrite import rewrite
from fusejit.ir.simplify import BUILDERS

# How far from a landmark, such as the end of an axis, an offset is still measured from it.
_STENCIL_REACH = 32
_BOUNDARY_REACH = 4

# Strides up to this come from interleaved channels and fields.
_SHORT_STRIDE = 4


def with_symbols(program: Program) -> Program:
    symbols = _Symbols(AxisClasses(program.steps))
    steps = symbols.steps(program.steps)
    return Program(program.name, steps, tuple(symbols.arrays.get(a, a) for a in program.outputs))


@immutable
class _Scale:
    """The symbolic lengths that the numbers in one index may be measured against."""

    size: Index
    landmarks: list[Index]
    reach: int


class _Symbols:
    def __init__(self, classes: AxisClasses) -> None:
        self._classes = classes
        self._sizes: dict[AxisClass, Index | None] = {}
        self._offsets: dict[Index, list[Index]] = {}
        self._size_count = 0
        self._variables: dict[Var, Var] = {}
        self._shared: dict[tuple[str, int, bool, Index], Var] = {}
        self._stages: dict[Stage, Stage] = {}
        self._indices: dict[tuple[Index, Dimension | None], Index] = {}
        # The shapes of the stage and of the source whose index is being converted.
        self._shapes: Sequence[tuple[Index, ...]] = ()
        self._own_axis: tuple[Index, ...] = ()
        in_order = sorted(classes.arrays, key=lambda array: (array.temporary, array.slot))
        self.arrays = {array: self._array(array) for array in in_order}

    def steps(self, steps: Iterable[Step]) -> tuple[Step, ...]:
        return tuple(self._step(step) for step in steps)

    def _step(self, step: Step) -> Step:
        match step:
            case Loop(counter, body):
                return Loop(self._variable(counter), self.steps(body))
            case Write(array, at, stage, component):
                self._shapes = (self._stages[stage].shape,)
                return Write(
                    self.arrays[array], self._at(array, at), self._stages[stage], component
                )
        assert isinstance(step, Stage)
        axes, reduce_axes = self._axes(step.axes, False), self._axes(step.reduce_axes, True)
        self._shapes = (tuple(axis.stop for axis in axes), tuple(axis.stop for axis in reduce_axes))
        values = rewrite(step.body, self._expression)
        self._stages[step] = replace(step, axes=axes, reduce_axes=reduce_axes, body=values)
        return self._stages[step]

    def _expression(self, node: Expr) -> Expr:
        match node:
            case Load(source, at, component):
                return Load(self._source(source), self._at(source, at), component)
            case Select(conditions, then, otherwise):
                return select([self._index(c, None) for c in conditions], then, otherwise)
            case Position(index):
                return Position(self._index(index, None))
            case Reduce(reducer, axes, values, component):
                return Reduce(reducer, tuple(map(self._variable, axes)), values, component)
        return node

    def _source(self, source: Array | Stage) -> Array | Stage:
        return self.arrays[source] if isinstance(source, Array) else self._stages[source]

    def _size(self, dim: Dimension) -> Index | None:
        """The symbol for the class of `dim`, whose value is the first extent asked about."""
        axes = self._classes[dim]
        if axes not in self._sizes:
            self._sizes[axes] = None
            if not axes.is_constant:
                self._sizes[axes] = Size(f"n{self._size_count}", extent(dim)).index
                self._size_count += 1
        return self._sizes[axes]

    def _extent(self, dim: Dimension) -> Index:
        size = self._size(dim)
        return as_index(extent(dim)) if size is None else size + (extent(dim) - evaluate(size))

    def _axes(self, axes: tuple[Var, ...], are_reduced: bool) -> tuple[Var, ...]:
        """Stages share variables where they can, so that equal expressions are one object."""
        for number, var in enumerate(axes):
            key = (var.name, number, are_reduced, self._extent(var))
            self._variables[var] = self._shared[key] = self._shared.get(key) or self._variable(var)
        return tuple(self._variables[var] for var in axes)

    def _variable(self, var: Var) -> Var:
        if var not in self._variables:
            self._variables[var] = Var(var.name, self._extent(var), var.start)
        return self._variables[var]

    def _array(self, array: Array) -> Array:
        shape = tuple(self._extent((array, axis)) for axis in range(len(array.shape)))
        strides = [ZERO] * len(shape)
        dense = ONE
        for axis in sorted(range(len(shape)), key=lambda a: (abs(array.strides[a].constant), -a)):
            value = array.strides[axis].constant
            if value == 0 or shape[axis] is ONE:
                continue
            if abs(value) != evaluate(dense):
                is_short = abs(value) <= _SHORT_STRIDE
                name = f"{array.name}_stride{axis}"
                dense = as_index(abs(value) if is_short else Size(name, abs(value)))
            strides[axis] = dense if value > 0 else -dense
            dense *= shape[axis]
        return replace(array, shape=shape, strides=tuple(strides))

    def _at(self, source: Array | Stage, at: tuple[Index, ...]) -> tuple[Index, ...]:
        outer = self._shapes
        shape, converted = self._source(source).shape, []
        self._shapes = (shape, *outer)
        for axis, index in enumerate(at):
            self._own_axis = (shape[axis],)
            converted.append(self._index(index, dimension(source, axis)))
        self._shapes, self._own_axis = outer, ()
        return tuple(converted)

    def _index(self, index: Index, dim: Dimension | None) -> Index:
        """`index` in symbols. It runs along `dim`, or is a condition or value if that is None."""
        match index.terms:
            case (((Var() as var,), slope),) if dim and self._classes[var] is self._classes[dim]:
                # Measured from the end that the slice starts at, however short the axis is.
                if slope == 1:
                    return self._variable(var).index + index.constant
                start = ZERO if slope > 0 else self._extent(dim)
                return self._variable(var).index * slope + start + index.constant - evaluate(start)
        if (index, dim) not in self._indices:
            self._indices[index, dim] = self._polynomial(index, self._scale(index, dim))
        return self._indices[index, dim]

    def _scale(self, index: Index, dim: Dimension | None) -> _Scale | None:
        variables = [atom for atom in index.atoms if isinstance(atom, Var)]
        dims = [*([dim] if dim else []), *sorted(variables, key=extent, reverse=True)]
        sizes = list(dict.fromkeys(filter(None, map(self._size, dims))))
        if not sizes:
            return None
        size, *others = sizes
        landmarks = [ZERO, size, *others, *(size - other for other in others)]
        if len(index.atoms) > len(variables):
            landmarks.append(size * 2)  # the period of a reflection
        return _Scale(size, landmarks, _STENCIL_REACH if variables else _BOUNDARY_REACH)

    def _polynomial(self, index: Index, scale: _Scale | None) -> Index:
        result = self._offset(index.constant, scale)
        for monomial, k in index.terms:
            term = self._product_of_extents(abs(k)) if abs(k) > LARGEST_STEP else None
            term = as_index(k) if term is None else term * (1 if k > 0 else -1)
            for atom in monomial:
                term *= self._atom(atom, scale)
            result += term
        return result

    def _atom(self, atom: Atom, scale: _Scale | None) -> Index:
        match atom:
            case Var():
                return self._variable(atom).index
            case Lookup(value, stop):
                return Lookup(value, self._polynomial(stop, scale)).index
            case Div(left, right) | Mod(left, right) if right.is_constant:
                divisor = self._product_of_extents(right.constant, isinstance(atom, Div))
                if divisor is None and isinstance(atom, Mod) and right.constant > LARGEST_STEP:
                    divisor = self._offset(right.constant, scale)
                return BUILDERS[type(atom)](self._polynomial(left, scale), divisor or right)
        assert isinstance(atom, Binary)
        return BUILDERS[type(atom)](*(self._polynomial(part, scale) for part in atom.operands))

    def _product_of_extents(self, value: int, divides: bool = False) -> Index | None:
        """`value` as a product of consecutive extents in `_shapes`, such as a reshape uses.

        What `divides` a flat position is the length of later axes, though its own may be as long.
        """
        for shape in self._shapes if divides else (self._own_axis, *self._shapes):
            for stop in range(len(shape), 0, -1):
                run = ONE
                for length in reversed(shape[:stop]):
                    run *= length
                    if evaluate(run) == value:
                        return run
        return None

    def _offset(self, value: int, scale: _Scale | None) -> Index:
        """`value` as a small distance from the nearest landmark, or else from a new symbol."""
        distance = abs(value)
        if scale is None or distance <= 2:
            return as_index(value)
        offsets = self._offsets.setdefault(scale.size, [])
        nearest = min(scale.landmarks, key=lambda mark: abs(distance - evaluate(mark)))
        for mark in (nearest, *offsets[-_STENCIL_REACH:]):
            if abs(distance - evaluate(mark)) <= scale.reach:
                break
        else:
            mark = Size("offset", distance).index
            offsets.append(mark)
        return (mark + (distance - evaluate(mark))) * (1 if value > 0 else -1)
