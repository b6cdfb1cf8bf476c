"""`fuse`, and the callable that it makes."""

from __future__ import annotations

import functools
import os
import sys
from collections.abc import Callable
from types import FunctionType, MethodType
from typing import (
    TYPE_CHECKING,
    Any,
    Concatenate,
    Generic,
    ParamSpec,
    Self,
    TypedDict,
    TypeVar,
    Unpack,
    overload,
)

from fusejit import environment, profiling
from fusejit.backends import Backend, choose_backend, gpu_obstacle, may_choose_gpu
from fusejit.collector import without_collections
from fusejit.driver.options import Options, ScheduleFunction
from fusejit.driver.reloading import teach_autoreload
from fusejit.frontend.current import THREAD, Transparent

# Decorating loads as little as it can, so the rest is imported where it is first needed.
if TYPE_CHECKING:
    from fusejit.driver.caller import Caller
    from fusejit.driver.either_device import EitherDevice
    from fusejit.driver.tiers import Tiers
    from fusejit.explain.plan import Plan

P = ParamSpec("P")
Rest = ParamSpec("Rest")
R = TypeVar("R")

_NOT_GIVEN: Any = object()
_has_disable = environment.reader("FUSEJIT_DISABLE")


class Fused(Transparent, Generic[P, R]):
    """A function that runs as generated kernels. The plain one is `__wrapped__`."""

    # Kept out of `__dict__`, which `functools.wraps` copies to other wrappers.
    __slots__ = ("_callers", "_options")
    __name__: str
    __qualname__: str

    def __init__(self, fn: Callable[P, R], options: Options) -> None:
        attributes = functools.WRAPPER_UPDATES if isinstance(fn, FunctionType) else ()
        functools.update_wrapper(self, fn, updated=attributes)
        self._options = options
        self._callers: dict[Backend, Caller | Tiers | EitherDevice] = {}

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        result: R
        if THREAD.session or (_has_disable() and os.environ.get("FUSEJIT_DISABLE", "0") != "0"):
            result = self.__wrapped__(*args, **kwargs)
        else:
            backend = choose_backend(self._options.backend)
            if backend not in self._callers:
                self._callers.setdefault(backend, _profiled(_new_caller(backend, self._options)))
            result = self._callers[backend].call(self.__wrapped__, args, kwargs)
        return result

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> Plan:
        """Lower a call without compiling it or changing its arguments."""
        from fusejit.driver.explaining import explain

        return explain(self.__wrapped__, args, kwargs, self._options)

    @overload
    def __get__(self, instance: None, owner: type | None = None) -> Self: ...
    @overload
    def __get__(
        self: Fused[Concatenate[Any, Rest], R], instance: object, owner: type | None = None
    ) -> FusedMethod[Rest, R]: ...
    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and isinstance(self.__wrapped__, FunctionType)
        return FusedMethod(self, instance) if binds else self

    def __reduce__(self) -> str | tuple[Any, ...]:
        """By name, like a function, where the name leads here; else as a function and options."""
        if _look_up(self.__module__, getattr(self, "__qualname__", "")) is not self:
            return Fused, (self.__wrapped__, self._options)
        if self.__module__ != "__main__" or not isinstance(self.__wrapped__, FunctionType):
            return self.__qualname__
        # A Dask or joblib worker has no such name, and cloudpickle sends only functions by value.
        return _from_main, (self.__qualname__, self._twin, self._options)

    @functools.cached_property
    def _twin(self) -> FunctionType:
        """The plain function, under a name by which pickle can find it."""
        fn = self.__wrapped__
        twin = FunctionType(fn.__code__, fn.__globals__, None, fn.__defaults__, fn.__closure__)
        functools.update_wrapper(twin, fn, ("__module__", "__name__", "__doc__", "__kwdefaults__"))
        del twin.__wrapped__  # type: ignore[attr-defined]
        twin.__qualname__ = f"{self.__qualname__}._twin"
        return twin

    def __repr__(self) -> str:
        return f"<fused {self.__wrapped__!r}>"


def _look_up(module: str, qualified_name: str) -> object:
    found: object = sys.modules.get(module)
    for name in qualified_name.split("."):
        found = getattr(found, name, None)
    return found


def _from_main(qualified_name: str, twin: FunctionType, options: Options) -> object:
    is_here = _look_up("__main__", f"{qualified_name}._twin") is twin
    return _look_up("__main__", qualified_name) if is_here else Fused(twin, options)


def _profiled(caller: Any) -> Any:
    if not profiling.IS_ON:
        return caller
    from fusejit.driver.profiled import Profiled

    return Profiled(caller)


@without_collections()
def _new_caller(backend: Backend, options: Options) -> Caller | Tiers | EitherDevice:
    caller = _caller_on(backend, options)
    if not may_choose_gpu(options.backend):
        return caller
    from fusejit.driver.either_device import EitherDevice

    return EitherDevice(caller, options)


def _caller_on(backend: Backend, options: Options) -> Caller | Tiers:
    if backend == "cpu" and not options.insists_on_kernels:
        from fusejit.driver.tiers import Tiers

        return Tiers(options)
    if backend != "cuda" or gpu_obstacle():
        from fusejit.driver.caller import Caller

        return Caller(backend, options)
    from fusejit.driver.gpu import GpuCaller

    return GpuCaller(options)


class FusedMethod(Transparent, Generic[P, R]):
    """A fused function bound to an object. Python's own methods would not bind `explain`."""

    def __init__(self, function: Fused[..., R], instance: object) -> None:
        self.__func__, self.__self__ = function, instance
        self.__name__, self.__doc__ = function.__name__, function.__doc__
        self.__wrapped__ = MethodType(function, instance)

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        return self.__func__(self.__self__, *args, **kwargs)

    def explain(self, /, *args: P.args, **kwargs: P.kwargs) -> Plan:
        """Lower a call without compiling it or changing its arguments."""
        return self.__func__.explain(self.__self__, *args, **kwargs)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FusedMethod) and self.__wrapped__ == other.__wrapped__

    def __hash__(self) -> int:
        return hash(self.__wrapped__)

    def __reduce__(self) -> tuple[Any, ...]:
        return FusedMethod, (self.__func__, self.__self__)

    def __repr__(self) -> str:
        return repr(self.__wrapped__)


class _Keywords(TypedDict, total=False):
    backend: str | None
    schedule: ScheduleFunction | None
    strict: bool
    fastmath: bool
    autotune: bool


@overload
def fuse(fn: Callable[P, R], **options: Unpack[_Keywords]) -> Fused[P, R]: ...
@overload
def fuse(**options: Unpack[_Keywords]) -> Callable[[Callable[P, R]], Fused[P, R]]: ...
def fuse(
    fn: Any = _NOT_GIVEN,
    *,
    backend: str | None = None,
    schedule: ScheduleFunction | None = None,
    strict: bool = False,
    fastmath: bool = False,
    autotune: bool = False,
) -> Any:
    """Run a NumPy function as fused kernels, with the same results and effects.

    Use it as `@fuse`, as `@fuse(...)` or as `fuse(fn, ...)`.

    backend: "cuda", "cpu", "simulator" or "checker". The default is `FUSEJIT_BACKEND` if that is
        set, else CUDA if the arrays are on a GPU or the work repays copying them, else the CPU.
    schedule: A function that places stages and shapes their loops. It changes only speed.
    strict: Raise `NotFusible` instead of running array work outside a kernel.
    fastmath: Allow fused multiply-add, reassociation and reciprocals.
    autotune: Time several schedules at the first call, and keep the fastest in the disk cache.
    """
    options = Options(backend, schedule, strict, fastmath, autotune)

    def decorate(fn: Callable[P, R]) -> Fused[P, R]:
        if not callable(fn):
            raise TypeError(f"fuse takes a function, not {_misuse(fn)}")
        teach_autoreload()
        return Fused(fn.__wrapped__ if isinstance(fn, Fused) else fn, options)

    return decorate if fn is _NOT_GIVEN else decorate(fn)


def _misuse(value: object) -> str:
    if isinstance(value, str):
        return f"{value!r}. Give options by keyword, as in fuse(backend='cpu')"
    if isinstance(value, classmethod | property):
        return f"a {type(value).__name__}. Put @fuse below @{type(value).__name__}"
    return f"an object of type {type(value).__name__}"
