"""Uninitialised arrays, for results and workspaces."""

from collections.abc import Callable
from typing import Any

import numpy as np

LEAST_RECYCLED_BYTES = 1 << 20


def _plainly(make: Callable[[], Any]) -> Any:
    return make()


# The CPU backend puts its recycler here, so a process that compiles nothing loads nothing for it.
make_large: Callable[[Callable[[], Any]], Any] = _plainly


def large_array(shape: Any, dtype: Any, strides: Any = None) -> Any:
    """An ordinary array that owns its data, which may be that of one freed earlier."""
    return make_large(lambda: np.ndarray(shape, dtype, strides=strides))
