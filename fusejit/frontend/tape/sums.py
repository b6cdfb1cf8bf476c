"""Operations that reduce as they combine their operands: contractions and histograms."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np

from fusejit.frontend.tape.forms import Shape
from fusejit.frontend.tape.operations import At, Definition, Operation, Reader
from fusejit.immutable import immutable
from fusejit.ir.bins import in_bin
from fusejit.ir.expr import INT64, Apply, DType, cast
from fusejit.ir.index import Lookup, as_index, indices
from fusejit.ir.program import new_axes
from fusejit.ir.reducer import Reducer

_LEAST_OPTIMISED = 1 << 17


@immutable(eq=False)
class Contraction(Operation):
    """The product of the operands in `dtype`, summed over the axes that the target lacks.

    All operands have one rank, broadcast against each other, and have those axes last.
    """

    dtype: DType

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        extents = np.broadcast_shapes(*(operand.shape[len(at) :] for operand in operands))
        summed = new_axes(extents, "rstuvw")
        point, whole = (*at, *indices(summed)), (*shape, *extents)
        factors = (cast(operand.broadcast(point, whole), self.dtype) for operand in operands)
        times, plus = ("logical_and", "any") if self.dtype.kind == "b" else ("multiply", "sum")
        term = reduce(lambda a, b: Apply(times, (a, b), self.dtype), factors)
        return Definition((term,), summed, Reducer((plus,))) if summed else Definition((term,))

    def evaluate(self, out: Any, *operands: Any) -> None:
        labels = [[axis for axis, n in enumerate(each.shape) if n > 1] for each in operands]
        arrays = [each.squeeze().astype(self.dtype, copy=False) for each in operands]
        pairs = (part for pair in zip(arrays, labels, strict=True) for part in pair)
        kept = sorted({axis for own in labels for axis in own if axis < out.ndim})
        # Optimising takes some tens of microseconds, and leads to BLAS.
        is_large = len(arrays) == 2 and max(each.size for each in arrays) >= _LEAST_OPTIMISED
        result = np.einsum(*pairs, kept, optimize=is_large)
        out[...] = result.reshape([n if axis in kept else 1 for axis, n in enumerate(out.shape)])


_UFUNCS = {
    "sum": np.add,
    "change": np.add,
    "prod": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "any": np.logical_or,
    "all": np.logical_and,
}


@immutable(eq=False)
class Histogram(Operation):
    """Each bin reduces, by a kind of `Reducer`, those values whose index is its position.

    The operands are the indices, which are in range, and the values. In the IR every bin looks at
    every value, which any backend can run. The CPU goes straight to each value's bin.
    """

    kind: str
    dtype: DType

    def define(self, at: At, shape: Shape, operands: Sequence[Reader]) -> Definition:
        index, values = operands
        items, reducer = new_axes(index.shape, "rstuvw"), Reducer((self.kind,))
        home = Lookup(cast(index.at(indices(items)), INT64), as_index(shape[0])).index
        value = cast(values.broadcast(indices(items), index.shape), self.dtype)
        (nothing,) = reducer.identity([self.dtype])
        return Definition((in_bin(at[0], home, value, nothing),), items, reducer)

    def evaluate(self, out: Any, *operands: Any) -> None:
        index, values = operands
        (nothing,) = Reducer((self.kind,)).identity([self.dtype])
        out[...] = nothing.value  # type: ignore[attr-defined]
        _UFUNCS[self.kind].at(out, index, values.astype(self.dtype, copy=False))
