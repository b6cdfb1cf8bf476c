"""`scipy.ndimage`, whose Python source is recorded as it stands.

That source checks the arguments, makes the weights and calls a few compiled routines. It runs here
against a view of its globals in which those routines record. To fuse another function that needs
no other routine, list it in `_NAMES`.
"""

from __future__ import annotations

import inspect
from collections.abc import Callable
from functools import cache, partial
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np
from scipy import ndimage

from fusejit.frontend.numpy.array import Recorded, Unrecordable, new_array, view_of
from fusejit.frontend.numpy.dispatch import records
from fusejit.frontend.numpy.functions.copies import assign, copy_of
from fusejit.frontend.numpy.functions.operands import (
    as_array,
    is_recorded,
    kernel_dtype,
    python_value,
    writable,
)
from fusejit.frontend.numpy.rebinding import Globals, rebind
from fusejit.frontend.scipy import filters, interpolation, morphology
from fusejit.frontend.tape.forms import dense
from fusejit.frontend.tape.operations import UNSET
from fusejit.frontend.tape.session import THREAD, Session

_RESAMPLING = ("map_coordinates", "shift", "zoom")
_NAMES = (
    *("correlate", "convolve", "correlate1d", "convolve1d", "uniform_filter", "uniform_filter1d"),
    *("gaussian_filter", "gaussian_filter1d", "gaussian_laplace", "gaussian_gradient_magnitude"),
    *("sobel", "prewitt", "laplace", "median_filter", "rank_filter", "percentile_filter"),
    *("minimum_filter", "maximum_filter", "minimum_filter1d", "maximum_filter1d"),
    *("grey_erosion", "grey_dilation", "grey_opening", "grey_closing"),
    *("morphological_gradient", "morphological_laplace", "white_tophat", "black_tophat"),
    *("binary_erosion", "binary_dilation", "binary_opening", "binary_closing"),
    *_RESAMPLING,
)
# The parameters that are data. All others are read as Python values.
_ARRAYS = ("input", "mask", "coordinates")
# Past this, SciPy gains by visiting only the elements that have just changed.
_MOST_ITERATIONS = 8


def _in_session(routine: Callable[..., Any]) -> Callable[..., Any]:
    return lambda *args, **kwargs: routine(THREAD.session, *args, **kwargs)


def _as_it_is(array: Any, dtype: Any = None) -> Any:
    if not is_recorded(array):
        return np.asarray(array, dtype)
    return array if dtype is None else array.astype(dtype, copy=False)


def _new_output(session: Session, shape: Any, dtype: Any = float) -> Recorded:
    output = new_array(session, UNSET, dense(tuple(shape), kernel_dtype(dtype)), [])
    if output.dtype.kind == "c":
        # Writing one part reads the other.
        assign(session, output, 0)
    return output


class _NumPy(SimpleNamespace):
    """NumPy with a few functions replaced. The rest is real, so weights get SciPy's own bits."""

    def __getattr__(self, name: str) -> Any:
        return getattr(np, name)


_NUMPY_OVERRIDES: dict[str, Any] = {
    "asarray": _as_it_is,
    "ascontiguousarray": _as_it_is,
    # An operation reads all that it needs before it writes.
    "may_share_memory": lambda a, b: False,
}
_ROUTINES: dict[str, Callable[..., None]] = {
    "correlate1d": filters.correlate1d,
    "correlate": filters.correlate,
    "uniform_filter1d": filters.uniform1d,
    "min_or_max_filter1d": morphology.extremum1d,
    "min_or_max_filter": morphology.extremum,
    "rank_filter": morphology.rank,
    "binary_erosion": morphology.binary_erosion,
    "geometric_transform": interpolation.geometric_transform,
    "zoom_shift": interpolation.zoom_shift,
}
# The functions of SciPy's that allocate an output, and the function of NumPy's that each calls.
_OUTPUT_MAKERS = {"_get_output": "zeros", "_rank_filter": "empty"}
_REPLACED = {
    "np": _NumPy(**_NUMPY_OVERRIDES),
    "_nd_image": SimpleNamespace(**{name: _in_session(f) for name, f in _ROUTINES.items()}),
    "_rank_filter_1d": SimpleNamespace(rank_filter=_in_session(morphology.rank1d)),
}


def _substitute(name: str, value: Any) -> Any:
    if name in _REPLACED:
        return _REPLACED[name]
    if type(value) is FunctionType and value.__module__.startswith("scipy.ndimage"):
        return _rebound(value)
    if type(value) is ModuleType and value.__name__.startswith("scipy.ndimage"):
        return _Module(Globals(vars(value), _substitute))
    return value


class _Module:
    def __init__(self, namespace: Globals) -> None:
        self._namespace = namespace

    def __getattr__(self, name: str) -> Any:
        return self._namespace[name]


@cache
def _rebound(function: Any) -> FunctionType:
    copy = rebind(function, _substitute)
    if maker := _OUTPUT_MAKERS.get(copy.__name__):
        copy.__globals__["np"] = _NumPy(**_NUMPY_OVERRIDES, **{maker: _in_session(_new_output)})
    return copy


_signature = cache(inspect.signature)


def _run(function: Any, session: Session, *args: Any, **kwargs: Any) -> Any:
    arguments = _signature(function).bind(*args, **kwargs).arguments
    arguments |= arguments.pop("kwargs", {})
    output = arguments.pop("output", None)
    for name, value in arguments.items():
        is_data = name in _ARRAYS and value is not None
        arguments[name] = (as_array if is_data else python_value)(session, value)
    if not arguments["input"].ndim:
        raise Unrecordable("there is no kernel for a filter of no axes")
    if function.__name__ in _RESAMPLING:
        interpolation.require_low_order(arguments.get("order", 3))
    if "iterations" in arguments:
        if not 1 <= arguments["iterations"] <= _MOST_ITERATIONS:
            raise Unrecordable("SciPy is faster at so many iterations")
        arguments["brute_force"] = True
    if not isinstance(output, np.ndarray):
        return _rebound(function)(output=python_value(session, output), **arguments)
    # A later pass may be refused, so the caller's array is written only at the end.
    target = as_array(session, output)
    private = _private_output(session, target, arguments)
    result = _rebound(function)(output=private, **arguments)
    assign(session, target, private)
    return output if result is private else result


def _private_output(session: Session, target: Recorded, arguments: dict[str, Any]) -> Recorded:
    """An array to fill in place of `target`. If that is the input, this becomes the input too."""
    written, private = writable(session, target), None
    for name in filter(lambda name: arguments.get(name) is not None, _ARRAYS):
        read = view_of(session, arguments[name])
        if read.buffer is written.buffer or read.buffer in written.buffer.peers:
            place = (read.buffer, read.form, read.offset)
            if name != "input" or place != (written.buffer, written.form, written.offset):
                raise Unrecordable("its output may overlap an input")
            private = arguments[name] = copy_of(session, target, order="C")
    return _new_output(session, target.shape, target.dtype) if private is None else private


for _function in (getattr(ndimage, name) for name in _NAMES):
    records(_function)(partial(_run, _function))
