"""Arrays that belong to the program, such as spilled values and spare buffers."""

import itertools
from collections.abc import Sequence
from dataclasses import replace

from fusejit.ir.expr import DType
from fusejit.ir.index import Index, dense_strides
from fusejit.ir.program import Array


class Temporaries:
    """Makes arrays that overlap none of `existing` or each other."""

    def __init__(self, existing: Sequence[Array]) -> None:
        self._memories = itertools.count(max((a.memory for a in existing), default=0) + 1)

    def new(
        self, name: str, dtype: DType, shape: tuple[Index, ...], order: Sequence[int] = ()
    ) -> Array:
        """A dense array. `order` lists its axes from the slowest to the fastest."""
        strides = dense_strides(shape, order or range(len(shape)))
        return Array(name, dtype, shape, strides, -1, next(self._memories), temporary=True)

    def like(self, array: Array, name: str) -> Array:
        """An array that a kernel made for `array` can be given instead."""
        return replace(array, name=name, slot=-1, memory=next(self._memories), temporary=True)
