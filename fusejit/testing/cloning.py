"""Deep copies in which arrays keep their strides, alignment and overlap."""

import copy
import ctypes
from typing import Any, TypeVar

import numpy as np
from numpy.lib.array_utils import byte_bounds

from fusejit.frontend.tape.overlap import twins
from fusejit.testing.contents import leaves

Value = TypeVar("Value")


def clone(value: Value) -> Value:
    arrays = [
        leaf
        for _, leaf in leaves(value)
        if type(leaf) is np.ndarray and leaf.size and not leaf.dtype.hasobject
    ]
    copies: dict[int, Any] = {}
    for array, twin in zip(arrays, twins(arrays), strict=True):
        # The gaps between elements are copied too, since `as_strided` can read them.
        low, high = byte_bounds(array)
        ctypes.memmove(byte_bounds(twin)[0], low, high - low)
        twin.flags.writeable = array.flags.writeable
        copies[id(array)] = twin
    return copy.deepcopy(value, copies)
