"""Calls on xarray's objects. xarray itself runs, on recording arrays, so its meaning is kept."""

from __future__ import annotations

import copy
import gc
import sys
import threading
import weakref
from collections.abc import Callable, Iterable
from functools import partial
from typing import Any, TypeVar

import numpy as np
import xarray as xr

from fusejit.forking import fork_safe_lock
from fusejit.frontend.code.packages import name_of
from fusejit.frontend.numpy.array import Carrier, Recorded
from fusejit.frontend.numpy.dispatch import enter_nearest_line
from fusejit.frontend.numpy.functions.operators import ARITHMETIC
from fusejit.frontend.numpy.library import plain
from fusejit.frontend.numpy.nesting import leaves, map_leaves, retupled
from fusejit.frontend.python.calls import MODELS, call
from fusejit.frontend.python.heap import Heap, active
from fusejit.frontend.python.unread import call_unread
from fusejit.frontend.tape.session import THREAD
from fusejit.interop.containers import entries, put

R = TypeVar("R")
# All the ducks of one call that are still alive.
LiveDucks = weakref.WeakValueDictionary[int, "Duck"]

LABELLED = (xr.DataArray, xr.Dataset, xr.Variable)

# What these give or do turns on whether the data is a Dask array.
_OF_CHUNKS = {
    *("chunk", "chunks", "chunksizes", "compute", "data", "load", "map_blocks", "persist"),
    "unify_chunks",
}
_IN_PLACE = {f"i{name}" for name in ARITHMETIC}

# Calls that put their own arrays inside the same objects take turns.
_sharing = fork_safe_lock()


class Duck(Carrier, np.lib.mixins.NDArrayOperatorsMixin):
    """A duck array around a recording array, which xarray would otherwise convert."""

    def __init__(self, array: Recorded, live_ducks: LiveDucks) -> None:
        self._array, self._live_ducks = array, live_ducks
        self._session, self._thread = array._session, threading.get_ident()
        live_ducks[id(self)] = self

    def _apply(self, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
        ducks = {id(v._array): v for v in (self, *leaves((args, kwargs))) if type(v) is Duck}

        def held(value: Any) -> Any:
            if id(value) in ducks:
                return ducks[id(value)]
            return Duck(value, self._live_ducks) if issubclass(type(value), Recorded) else value

        args, kwargs = map_leaves((args, kwargs), lambda v: v._array if type(v) is Duck else v)
        # The recorder pauses for a library's functions, such as `xr.where`.
        outer = THREAD.session
        if outer is None and not self._session.finished and threading.get_ident() == self._thread:
            THREAD.session = self._session
        if THREAD.session is not None:
            enter_nearest_line(THREAD.session, sys._getframe())
        try:
            return map_leaves(function(*args, **kwargs), held)
        finally:
            THREAD.session = outer

    def __array_ufunc__(self, ufunc: Any, method: str, /, *args: Any, **kwargs: Any) -> Any:
        if any(isinstance(arg, LABELLED) for arg in args):
            return NotImplemented
        return self._apply(
            ufunc if method == "__call__" else getattr(ufunc, method), *args, **kwargs
        )

    def __array_function__(self, function: Any, types: Any, args: Any, kwargs: Any) -> Any:
        return self._apply(function, *args, **kwargs)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return self._apply(np.array, self, dtype, copy=copy)

    def __deepcopy__(self, memo: object) -> Any:
        return self.copy("K")

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        if not callable(getattr(np.ndarray, name)):
            return self._apply(getattr, self, name)
        return lambda *args, **kwargs: self._apply(getattr(self._array, name), *args, **kwargs)

    def __pow__(self, exponent: Any) -> Any:
        """The operator, unlike the ufunc, squares exactly."""
        return self._apply(pow, self, exponent)


def _forward(name: str) -> None:
    def method(self: Duck, *args: Any) -> Any:
        return self._apply(getattr(self._array, name), *args)

    setattr(Duck, name, method)


for _name in ("getitem", "setitem", "len", "bool", "int", "float", "complex", "repr", "format"):
    _forward(f"__{_name}__")


class _Unlabelled:
    """A function that is given the data of its xarray arguments, and puts them back inside."""

    def __init__(self, fn: Callable[..., Any], arguments: Any) -> None:
        self.__wrapped__ = fn
        self.__name__ = name_of(fn)
        self.live_ducks: LiveDucks = weakref.WeakValueDictionary()
        self._arguments = arguments

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        heap = active()
        assert heap
        is_lenient = heap.session.memory.is_lazy and not heap.session.is_strict
        heap.xarray = partial(self._call_leniently, heap) if is_lenient else _call_plainly
        args, kwargs = self._relabelled(heap, self._arguments, (args, kwargs))
        return call(self.__wrapped__, *args, **kwargs)

    def _call_leniently(self, heap: Heap, function: Any, args: Any, kwargs: Any) -> Any:
        """Much of xarray has a path of its own for Dask. It takes that where it cannot be fused."""
        session = heap.session
        name = args[1] if function is getattr else name_of(function)
        if function is getattr and callable(getattr(type(args[0]), name, None)):
            return getattr(*args)
        if name not in _OF_CHUNKS and not name.startswith("to_") and "dask" not in kwargs:
            for value in leaves((getattr(function, "__self__", None), args, kwargs)):
                for variable in _variables(value) if isinstance(value, LABELLED) else ():
                    self._put_duck_in(heap, variable, variable._data, "")
            # An update in place that fails halfway could not be made again.
            session.is_strict = name not in _IN_PLACE
            try:
                return function(*args, **kwargs)
            except Exception:
                if session.failed or name in _IN_PLACE:
                    raise
            finally:
                session.is_strict = False
        heap.settle("xarray works on Dask arrays")
        _unwrap(gc.get_referrers(*self.live_ducks.values()), heap.escape())
        if function is not getattr:
            enter_nearest_line(session, sys._getframe())
            session.note_library_call(name, "xarray has a way of its own to do it with Dask")
        return call_unread(heap, function, args, kwargs)

    def _put_duck_in(self, heap: Heap, variable: Any, array: Any, name: str) -> None:
        is_index = isinstance(variable, xr.IndexVariable)
        if not is_index and issubclass(type(proxy := heap.wrap(array, name)), Recorded):
            variable.data = Duck(proxy, self.live_ducks)

    def _relabelled(self, heap: Heap, original: Any, given: Any) -> Any:
        """The function may store into a container, so it gets the caller's own."""
        if not any(isinstance(leaf, LABELLED) for leaf in leaves(original)):
            return given
        if isinstance(original, LABELLED):
            named = given.items() if isinstance(given, dict) else [("", given)]
            for variable, (name, array) in zip(_variables(original), named, strict=True):
                self._put_duck_in(heap, variable, array, str(name))
            return original
        if isinstance(original, tuple):
            pairs = zip(original, given, strict=True)
            return retupled(original, [self._relabelled(heap, *pair) for pair in pairs])
        is_keywords = original is self._arguments[1]
        for key, item in entries(original, None, whole=True):
            found = self._relabelled(heap, item, given[key])
            if is_keywords:
                original[key] = found
        return original if is_keywords else heap.meet(original)


def _call_plainly(function: Any, args: Any, kwargs: Any) -> Any:
    return function(*args, **kwargs)


# It is given proxies, and calls the function through the hooks.
MODELS[id(_Unlabelled.__call__)] = lambda heap, method, *args, **kwargs: method(*args, **kwargs)


def on_data(
    action: Callable[..., R], fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> R:
    """`action(fn, args, kwargs)`, for a function that takes the data of xarray's objects."""
    unlabelled = _Unlabelled(fn, (args, dict(kwargs)))
    outcome: list[R] = []
    with _sharing:
        try:
            outcome.append(action(unlabelled, *data_of(args, kwargs)))
        finally:
            _unwrap(leaves((args, kwargs, outcome)))
            outcome[:] = map_leaves(outcome, _unwrapped)
            if unlabelled.live_ducks:
                # The function has kept some. Asking the collector where is slow, and seldom needed.
                _unwrap(gc.get_referrers(*unlabelled.live_ducks.values()))
    return outcome[0]


def data_of(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments, with each xarray object replaced by its data."""
    return map_leaves((args, kwargs), _data)


def copied(args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
    """The arguments, with copies of their xarray objects around the same data."""
    labelled = [value for value in leaves((args, kwargs)) if isinstance(value, LABELLED)]
    memo = {id(array): array for value in labelled for array in leaves(_data(value))}
    copies = {id(value): copy.deepcopy(value, memo) for value in labelled}
    return map_leaves((args, kwargs), lambda value: copies.get(id(value), value))


def _variables(value: Any) -> list[Any]:
    if isinstance(value, xr.Dataset):
        return [value.variables[name] for name in value.data_vars]
    return [value.variable if isinstance(value, xr.DataArray) else value]


def _data(value: Any) -> Any:
    if not isinstance(value, LABELLED):
        return value
    # `data` would load a variable that is still in its file, or convert an index.
    arrays = [
        v._data if hasattr(v._data, "__array_function__") else None for v in _variables(value)
    ]
    if isinstance(value, xr.Dataset):
        return dict(zip(value.data_vars, arrays, strict=True))
    return arrays[0]


def _unwrapped(value: Any) -> Any:
    return plain(value._array) if type(value) is Duck else value


def _unwrap(holders: Iterable[Any], real: Callable[[Any], Any] = plain) -> None:
    for holder in holders:
        if type(holder) in (dict, list):
            for key, item in entries(holder, None, whole=True):
                if type(item) is Duck:
                    put(holder, key, real(item._array))
        for variable in _variables(holder) if isinstance(holder, LABELLED) else ():
            if type(variable._data) is Duck:
                # Setting `data` converts a scalar, and an index refuses it.
                variable._data = xr.Variable(variable.dims, real(variable._data._array))._data
