"""Where an array's elements lie in memory, apart from any array object."""

from __future__ import annotations

from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from fusejit.ir.program import Array
from fusejit.runtime.memory import address_of, dimensions


class Elements(NamedTuple):
    """Strides count bytes. The bytes run from `address + low` to `address + high`.

    Warm calls build and unpack this by position, for speed, so a test holds the fields' order.
    """

    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int
    low: int
    high: int

    @property
    def start(self) -> int:
        return self.address + self.low

    @property
    def stop(self) -> int:
        return self.address + self.high

    @property
    def has_gaps(self) -> bool:
        covered = self.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride > covered:
                return True
            covered += (extent - 1) * stride
        return False

    def at(self, address: int) -> Elements:
        return tuple.__new__(Elements, (address, *self[1:]))

    def view(self) -> NDArray[Any]:
        """Elements in host memory, as opaque items."""
        interface = {
            "version": 3,
            "data": (self.address, False),
            "shape": self.shape,
            "strides": self.strides,
            "typestr": f"|V{self.itemsize}",
        }
        return np.asarray(SimpleNamespace(__array_interface__=interface))


def strided(address: int, shape: tuple[int, ...], strides: tuple[int, ...], size: int) -> Elements:
    ends = [(extent - 1) * stride for extent, stride in zip(shape, strides, strict=True)]
    low = sum([end for end in ends if end < 0])
    bounds = (0, 0) if 0 in shape else (low, sum(ends) - low + size)
    return Elements(address, shape, strides, size, *bounds)


def byte_range(start: int, stop: int) -> Elements:
    return Elements(start, (stop - start,), (1,), 1, 0, stop - start)


def of_ndarray(array: NDArray[Any]) -> Elements:
    return strided(address_of(array), array.shape, array.strides, array.itemsize)


def of_array(array: Array) -> Elements:
    """At address zero."""
    axes, size = dimensions(array), array.dtype.itemsize
    return strided(0, tuple(n for n, _ in axes), tuple(size * step for _, step in axes), size)
