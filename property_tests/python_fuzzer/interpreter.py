"""Runs a program's blocks with NumPy, which checks the graph passes at no cost for lowering."""

import math

import numpy as np

from fusejit.graph.steps import arrays_in
from fusejit.ir.expr import Apply, Const, Named, Position, Scalar, Select
from fusejit.ir.index import Div, Lookup, Max, Min, Mod, Size, Var, Xor
from fusejit.ir.program import Array, Load, Loop
from fusejit.ir.ranges import evaluate
from fusejit.ir.reducer import Reduce
from fusejit.scalars.table import OPS

_INDEX_OPERATORS = {
    Div: np.floor_divide, Mod: np.mod, Min: np.minimum, Max: np.maximum, Xor: np.bitwise_xor,
}  # fmt: skip
# Temporaries start as this, so that a read before the first write shows.
_POISON = 77


class Interpreter:
    """An `Executable` for a `Graph`."""

    def __init__(self, graph):
        self._graph = graph
        self._arrays = {*graph.arrays, *arrays_in(graph.steps)}

    def run(self, buffers, scalars):
        memory = {array: _storage(array, buffers) for array in self._arrays}
        with np.errstate(all="ignore"):
            self._run(self._graph.steps, memory, scalars, {})

    def _run(self, steps, memory, scalars, counters):
        for step in steps:
            if isinstance(step, Loop):
                for array, source in self._graph.initial_copies.get(step.counter, {}).items():
                    memory[array][...] = memory[source]
                for value in _values(step.counter, counters):
                    self._run(step.body, memory, scalars, {**counters, step.counter: value})
                continue
            known = dict(memory)
            outside = _Point(known, scalars, counters)
            for stage in step.stages:
                known[stage] = _components(stage, outside)
            for write in step.writes:
                values = known[write.stage][write.component]
                point = outside.over(write.stage.axes)
                at = tuple(np.broadcast_to(point.index(i), values.shape) for i in write.at)
                memory[write.array][at] = values


def _storage(array, buffers):
    if array.temporary:
        return np.full([evaluate(extent) for extent in array.shape], _POISON, array.dtype)
    return buffers[array.slot]


def _values(var, counters):
    return range(evaluate(var.start, counters), evaluate(var.stop, counters))


def _components(stage, outside):
    point = outside.over(stage.axes)
    if stage.reducer:
        values = point.reduced(stage.reducer, stage.reduce_axes, stage.body)
    else:
        values = map(point.value, stage.body)
    return [np.array(np.broadcast_to(value, point.shape)) for value in values]


class _Point:
    """Evaluates expressions at every value of some variables at once."""

    def __init__(self, sources, scalars, variables, shape=()):
        self.sources, self.scalars, self.variables = sources, scalars, variables
        self.shape, self._known = shape, {}

    def over(self, axes):
        """New axes go in front, so that what was evaluated outside still broadcasts."""
        ranges = [_values(axis, self.variables) for axis in axes]
        grids = np.ix_(*ranges, *map(range, self.shape))
        variables = self.variables | dict(zip(axes, grids, strict=False))
        return _Point(self.sources, self.scalars, variables, (*map(len, ranges), *self.shape))

    def index(self, index):
        terms = (k * math.prod(map(self._atom, monomial)) for monomial, k in index.terms)
        return sum(terms, index.constant)

    def _atom(self, atom):
        match atom:
            case Var():
                return self.variables[atom]
            case Size():
                return atom.value
            case Lookup(value, stop):
                return np.clip(self.value(value), 0, self.index(stop) - 1)
        return _INDEX_OPERATORS[type(atom)](self.index(atom.left), self.index(atom.right))

    def value(self, node):
        if node not in self._known:
            self._known[node] = self._computed(node)
        return self._known[node]

    def _computed(self, node):
        match node:
            case Const():
                return node.value
            case Scalar():
                return node.dtype.type(self.scalars[node.slot])
            case Position(index):
                return np.asarray(self.index(index), np.int64)
            case Named(_, value):
                return self.value(value)
            case Load(source, at, component):
                whole = self.sources[source]
                whole = whole if isinstance(source, Array) else whole[component]
                # The side of a `Select` that is not chosen may be out of bounds.
                inside = zip(at, whole.shape, strict=True)
                return whole[tuple(self.index(i) % extent for i, extent in inside)]
            case Select(conditions, then, otherwise):
                holds = math.prod(self.index(condition) >= 0 for condition in conditions)
                return np.where(holds, self.value(then), self.value(otherwise))
            case Reduce(reducer, axes, values, component):
                return self.reduced(reducer, axes, values)[component]
            case Apply(op, args, dtype):
                return _applied(op, [self.value(arg) for arg in args], dtype)
        raise NotImplementedError(f"the fuzzer's interpreter lacks {type(node).__name__}")

    def reduced(self, reducer, axes, body):
        inner, width = self.over(axes), len(body)
        terms = [
            np.broadcast_to(inner.value(value), inner.shape).reshape(-1, *self.shape)
            for value in body
        ]
        dtypes = [value.dtype for value in body]
        holes = tuple(Scalar("term", dtype, -1 - n) for n, dtype in enumerate(dtypes * 2))

        def filled(formulas, values):
            point = _Point(self.sources, self.scalars, self.variables, self.shape)
            point._known = dict(zip(holes, values, strict=False))
            return [point.value(formula) for formula in formulas]

        combined = reducer.combine(holes[:width], holes[width:])
        total = filled(reducer.identity(dtypes), ())
        for term in zip(*terms, strict=True):
            total = filled(combined, (*total, *term))
        return filled(reducer.finish(holes[:width]), total)


def _applied(op, args, dtype):
    if op == "cast":
        return np.asarray(args[0]).astype(dtype)
    if op == "where":
        return np.where(*args)
    function = OPS[op].python
    if isinstance(function, np.ufunc):
        return function(*args)
    together = np.broadcast(*args)
    return np.array([function(*each) for each in together], dtype).reshape(together.shape)
