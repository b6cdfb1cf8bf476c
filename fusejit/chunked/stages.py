"""Small builders of IR that several steps of chunking share."""

from collections.abc import Iterable, Sequence

from fusejit.ir.expr import DType, Load, load
from fusejit.ir.index import Index, IndexLike, as_index, row_major_strides
from fusejit.ir.program import Array, Stage


def points(stage: Stage) -> tuple[Index, ...]:
    return tuple(axis.index for axis in stage.axes)


def result_at(source: Array | Stage, at: Sequence[Index]) -> Load:
    """The recorder uses only the last component of a stage."""
    return load(source, at, len(source.dtypes) - 1)


def dense_array(name: str, dtype: DType, shape: Iterable[IndexLike], slot: int) -> Array:
    extents = tuple(map(as_index, shape))
    return Array(name or "out", dtype, extents, row_major_strides(extents), slot, slot)


def lazy_array(name: str, dtype: DType, shape: Iterable[IndexLike]) -> Array:
    """Stands for a whole Dask array, which no kernel is ever given."""
    return dense_array(name, dtype, shape, -1)
