"""Functions whose Python source in NumPy is recorded as it stands.

Their code runs against a view of its globals whose NumPy functions record, so they keep NumPy's
own meaning and errors in every version. To fuse another such function, list it here.
"""

from __future__ import annotations

import sys
from functools import cache, partial
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.numpy.dispatch import call_numpy, records
from fusejit.frontend.numpy.rebinding import rebind
from fusejit.frontend.tape.session import Session

_ON_ARRAYS: tuple[Any, ...] = (
    *(np.flip, np.fliplr, np.flipud, np.rot90, np.moveaxis, np.rollaxis, np.expand_dims),
    *(np.atleast_1d, np.atleast_2d, np.atleast_3d, np.matrix_transpose),
    *(np.stack, np.vstack, np.hstack, np.dstack, np.column_stack),
    *(np.split, np.array_split, np.hsplit, np.vsplit, np.dsplit),
    *(np.diff, np.gradient, np.trapezoid, np.average, np.cross, np.outer, np.kron, np.polyval),
    *(np.nan_to_num, np.angle, np.sinc, np.isposinf, np.isneginf, np.iscomplex, np.isreal),
    *(np.allclose, np.array_equal, np.take_along_axis, np.triu, np.tril),
    *(np.fft.fftshift, np.fft.ifftshift, np.linalg.matrix_norm, np.ix_),
)
# Added in NumPy 2.1.
_ON_ARRAYS += (np.unstack,) if hasattr(np, "unstack") else ()
_CREATING = (np.meshgrid, np.indices, np.fromfunction)


def _substitute(name: str, value: Any) -> Any:
    if value is np.broadcast:
        return _broadcast_shapes_only
    is_helper = type(value) is FunctionType and value.__name__.startswith("_")
    return _rebound(value) if is_helper else _recording(value)


class _Module:
    """Stands for a module of NumPy's, and gives its functions as `_recording` makes them."""

    def __init__(self, module: ModuleType) -> None:
        self.__module = module

    def __getattr__(self, name: str) -> Any:
        return vars(self).setdefault(name, _recording(getattr(self.__module, name)))


def _recording(value: Any) -> Any:
    """Wrap NumPy's functions, since a call such as `np.zeros(shape)` has no array to record it."""
    if isinstance(value, ModuleType):
        return _Module(value) if value.__name__.startswith("numpy") else value
    is_function = isinstance(value, FunctionType | BuiltinFunctionType | type(np.sum))
    if is_function and str(value.__module__).startswith("numpy"):
        return lambda *args, **kwargs: call_numpy(sys._getframe(1), value, args, kwargs)
    return value


def _broadcast_shapes_only(*arrays: Any) -> Any:
    return np.broadcast(*(np.broadcast_to(0, np.shape(array)) for array in arrays))


@cache
def _rebound(function: Any) -> FunctionType:
    return rebind(function, _substitute)


def _run(function: Any, session: Session, *args: Any, **kwargs: Any) -> Any:
    return _rebound(function)(*args, **kwargs)


for _function in (*_ON_ARRAYS, *_CREATING):
    records(_function, creates=_function in _CREATING)(partial(_run, _function))
