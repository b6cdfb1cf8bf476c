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
        labels = list(range(operands[0].ndim))
        pairs = (part for operand in operands for part in (operand, labels))
        out[...] = np.einsum(*pairs, labels[: out.ndim], dtype=self.dtype, casting="unsafe")


_UFUNCS = {
    "sum": np.add,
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
