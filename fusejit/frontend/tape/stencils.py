"""Operations that combine a few neighbours in a fixed order, as a library's filter does.

One of these takes the place of several ufuncs for each neighbour, which keeps a tape short.
"""

import math
from collections.abc import Callable, Iterator, Sequence
from functools import reduce
from typing import Any

import numpy as np

from fusejit.frontend.tape.forms import Shape
from fusejit.frontend.tape.operations import At, Definition, Operation, Reader
from fusejit.immutable import immutable
from fusejit.ir.expr import BOOL, Apply, Expr

# Applies the NumPy function of some name, to arrays or to expressions.
Applier = Callable[..., Any]
Taps = tuple[tuple[int, ...], ...]

_BLOCK_ELEMENTS = 12_000


@immutable(eq=False)
class Stencil(Operation):
    """`target[i]` combines `source[i + tap]` for each tap. The other operands are scalars.

    All operands have one dtype, and the source is large enough for every tap.
    """

    taps: Taps

    def combine(self, apply: Applier, values: Sequence[Any], scalars: Sequence[Any]) -> Any:
        raise NotImplementedError

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        source, *scalars = operands
        values = [
            source.at(tuple(index + step for index, step in zip(at, tap, strict=True)))
            for tap in self.taps
        ]
        return Definition((self.combine(_expression, values, [each.at(()) for each in scalars]),))

    def evaluate(self, out: Any, *operands: Any) -> None:
        """In blocks that stay in the cache, which keeps it about as fast as the library."""
        source, *scalars = operands
        source = source.copy() if np.may_share_memory(out, source) else source
        shifted = [
            source[tuple(slice(step, step + n) for step, n in zip(tap, out.shape, strict=True))]
            for tap in self.taps
        ]
        for block in _blocks(out.shape):
            values = [each[block] for each in shifted]
            out[block] = self.combine(lambda name, *args: getattr(np, name)(*args), values, scalars)


def _blocks(shape: Shape) -> Iterator[tuple[int | slice, ...]]:
    axis = next(at for at in range(len(shape)) if math.prod(shape[at + 1 :]) <= _BLOCK_ELEMENTS)
    step = _BLOCK_ELEMENTS // max(math.prod(shape[axis + 1 :]), 1)
    for outer in np.ndindex(shape[:axis]):
        yield from ((*outer, slice(at, at + step)) for at in range(0, shape[axis], step))


def _expression(name: str, *args: Expr) -> Expr:
    return Apply(name, args, BOOL if name == "less" else args[-1].dtype)


@immutable(eq=False)
class WeightedSum(Stencil):
    """The sum of each tap times its scalar, in order.

    With a `pairing`, the taps after the first come in pairs, which that ufunc joins before they
    are weighted. A scalar more than there are terms starts the sum.
    """

    pairing: str

    def combine(self, apply: Applier, values: Sequence[Any], scalars: Sequence[Any]) -> Any:
        if self.pairing:
            pairs = zip(values[1::2], values[2::2], strict=True)
            values = [values[0], *(apply(self.pairing, *pair) for pair in pairs)]
        total = scalars[-1] if len(scalars) > len(values) else None
        for value, weight in zip(values, scalars, strict=False):
            term = apply("multiply", value, weight)
            total = term if total is None else apply("add", total, term)
        return total


@immutable(eq=False)
class Fold(Stencil):
    """The taps joined in order: by a ufunc, or as the "least" or the "greatest"."""

    join: str

    def combine(self, apply: Applier, values: Sequence[Any], scalars: Sequence[Any]) -> Any:
        return reduce(lambda total, value: _joined(apply, self.join, total, value), values)


def _joined(apply: Applier, join: str, a: Any, b: Any) -> Any:
    """Unlike `minimum` and `maximum`, the extrema are C's: `a` stays unless `b` is beyond it."""
    if join == "least":
        return apply("where", apply("less", b, a), b, a)
    if join == "greatest":
        return apply("where", apply("less", a, b), b, a)
    return apply(join, a, b)


@immutable(eq=False)
class Rank(Stencil):
    """The value that sorting the taps puts at `rank`, found by a network of comparisons."""

    rank: int

    def combine(self, apply: Applier, values: Sequence[Any], scalars: Sequence[Any]) -> Any:
        wires = list(values)
        for low, high in _comparisons_for(self.rank, len(wires)):
            a, b = wires[low], wires[high]
            wires[low], wires[high] = apply("minimum", a, b), apply("maximum", a, b)
        return wires[self.rank]


def is_faster_than_scipy(operation: Operation) -> bool:
    """Whether its `evaluate` is, by three times or more."""
    is_binary = isinstance(operation, Fold) and operation.join.startswith("logical")
    return is_binary or isinstance(operation, Rank)


def _comparisons_for(rank: int, count: int) -> list[tuple[int, int]]:
    """The comparisons of a sorting network that one of its outputs depends on."""
    needed, kept = {rank}, []
    for pair in reversed(list(_sorting_network(count))):
        if not needed.isdisjoint(pair):
            needed.update(pair)
            kept.append(pair)
    return kept[::-1]


def _sorting_network(count: int) -> Iterator[tuple[int, int]]:
    """Batcher's merge exchange, which takes any number of wires."""
    top = 1 << max(count - 1, 1).bit_length() - 1
    bit = top
    while bit:
        span, wanted, distance = top, 0, bit
        while distance:
            for low in range(count - distance):
                if low & bit == wanted:
                    yield low, low + distance
            span, wanted, distance = span // 2, bit, span - bit
        bit //= 2
