"""The IR's arrays for a window of a chunk, and for a whole Dask array."""

from collections.abc import Iterable

from fusejit.ir.expr import DType
from fusejit.ir.index import IndexLike, as_index, row_major_strides
from fusejit.ir.program import Array


def dense_array(name: str, dtype: DType, shape: Iterable[IndexLike], slot: int) -> Array:
    extents = tuple(map(as_index, shape))
    return Array(name or "out", dtype, extents, row_major_strides(extents), slot, slot)


def lazy_array(name: str, dtype: DType, shape: Iterable[IndexLike]) -> Array:
    """Stands for a whole Dask array, which no kernel is ever given."""
    return dense_array(name, dtype, shape, -1)
