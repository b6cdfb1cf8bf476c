"""The call hook: gives a function hooks, records NumPy's, and hands the rest true values."""

from __future__ import annotations

import sys
from collections.abc import Callable, Mapping, Sequence
from functools import partial, wraps
from inspect import CO_ASYNC_GENERATOR, CO_COROUTINE
from types import (
    BuiltinFunctionType,
    ClassMethodDescriptorType,
    FunctionType,
    MethodDescriptorType,
    MethodType,
    MethodWrapperType,
    ModuleType,
    UnionType,
    WrapperDescriptorType,
)
from typing import Any

import numpy as np

from fusejit.frontend.code.packages import package_of
from fusejit.frontend.current import Transparent
from fusejit.frontend.numpy.attributes import BoundMethod
from fusejit.frontend.numpy.dispatch import NO_KERNEL, call_numpy, handler_of
from fusejit.frontend.numpy.library import is_pure, is_stateless
from fusejit.frontend.numpy.nesting import container_base, leaves, map_leaves
from fusejit.frontend.numpy.windows import gather, shift
from fusejit.frontend.python.bulk import TOO_LONG, any_is_long, is_bulky
from fusejit.frontend.python.containers import contents
from fusejit.frontend.python.data import PROXIES, SELF_SUFFICIENT, arguments
from fusejit.frontend.python.heap import Heap, active
from fusejit.frontend.python.instrument import hook, instrumented
from fusejit.frontend.python.members import has_python_method, is_read, is_read_module, member
from fusejit.frontend.python.overlay import DictView
from fusejit.frontend.python.unread import call_unread, defining_class, reason_for, type_or_dtype
from fusejit.frontend.replay.guards import globals_of
from fusejit.frontend.replay.values import ABSENT, is_scalar_type
from fusejit.frontend.replay.varying import Followed, fixed

Function = Callable[..., Any]

# By identity: how to do the work of a function written in C. `library.py` fills it.
MODELS: dict[int, Function] = {}
# By class: the same for its methods. `methods.py` fills it.
METHOD_MODELS: dict[type, Function] = {}
# These only look at the frame that calls them, or at types.
_DIRECT = {id(each) for each in (super, locals, issubclass, callable, object, slice, partial)}
_METHODS = (MethodDescriptorType, WrapperDescriptorType)
# Methods written in C that take no instance, as `int.from_bytes` and `__new__`.
_OF_THE_CLASS = (ClassMethodDescriptorType, BuiltinFunctionType)
# Handlers that are known to treat a followed number just as they would the number.
_FOLLOWING = {id(each) for each in (np.where, np.clip, np.full, np.full_like, np.array, np.pad)}
_MADE_BY_PYTHON = (slice, type, UnionType)
_NUMPYS_CALLABLES = (FunctionType, BuiltinFunctionType, type, np.ufunc, type(np.sum))


def models(*functions: object) -> Callable[[Function], Function]:
    """Marks a model, which takes the heap, the function and then that function's arguments."""

    def register(model: Function) -> Function:
        MODELS.update(dict.fromkeys(map(id, functions), model))
        return model

    return register


def unless_long(first: int = 0, count: int = 1) -> Callable[[Function], Function]:
    """Marks a model that goes through so many arguments, and is not to be given long ones."""

    def choose(model: Function, heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
        if not any_is_long(heap, (args, *args[first : first + count])):
            return model(heap, function, *args, **kwargs)
        is_lazy = function is iter or hasattr(function, "__next__")
        return call_other(heap, function, args, kwargs, None if is_lazy else TOO_LONG)

    return lambda model: partial(choose, model)


@hook
def callee(function: Any) -> Any:
    """What to call in place of `function`. The caller's own frame makes the call."""
    heap = active()
    if heap is None:
        return function
    if type(function) is FunctionType or type(function) is MethodType:
        heap.step(sys._getframe(1))
    else:
        heap.poll()
    return function if heap.session.finished else resolve(heap, function)


def call(function: Any, /, *args: Any, **kwargs: Any) -> Any:
    heap = active()
    return (resolve(heap, function) if heap else function)(*args, **kwargs)


def call_accessor(heap: Heap, function: Any, *args: Any) -> Any:
    """`call`, for what gets or sets an attribute, which is never counted as a library call."""
    plain = function.__func__ if type(function) is MethodType else function
    if type(plain) is FunctionType and not is_read(plain, heap.session.package):
        return call_other(heap, function, args)
    return call(function, *args)


def callback(function: Any) -> Any:
    """A function for C code to call, which then runs with hooks."""
    return function if function is None else partial(call, function)


def resolve(heap: Heap, function: Any) -> Any:
    """A callable that does what `function` does, and keeps the recording right."""
    kind = type(function)
    if model := MODELS.get(id(function)):
        return partial(model, heap, function)
    if id(function) in _DIRECT:
        return function
    if kind is FunctionType:
        return _function(heap, function)
    if kind is BoundMethod:
        return partial(
            METHOD_MODELS[np.ndarray], heap, np.ndarray, function.__name__, function.__self__
        )
    if kind is MethodType:
        return _method(heap, function)
    if kind is np.ufunc or kind is type(np.sum):
        return partial(_call_numpy, heap, function)
    if kind in (BuiltinFunctionType, MethodWrapperType):
        return _builtin(heap, function)
    if kind in _METHODS and (model := _method_model(function.__objclass__)):
        return partial(model, heap, function.__objclass__, function.__name__)
    if kind is partial:
        return _partial(heap, function)
    if issubclass(kind, Transparent):
        return resolve(heap, heap.part(function, "__wrapped__"))
    special = member(heap, kind, "__call__")
    if special is ABSENT:
        return fixed(function)
    if type(special) is FunctionType and is_read(special, heap.session.package):
        return partial(_function(heap, special), function)
    if model := MODELS.get(id(special)) if special is not type.__call__ else None:
        return partial(model, heap, special, function)
    if special is type.__call__:
        return partial(construct, heap, function)
    return partial(_call_library, heap, function)


def hooked(heap: Heap, function: Any) -> Any:
    """A Python function's twin with hooks, or None if it cannot be read."""
    handover = heap.session.options.handover
    code = instrumented(handover.code_for(function.__code__) if handover else function.__code__)
    if code is None:
        return None
    defaults, keywords = function.__defaults__, function.__kwdefaults__
    if heap.is_outside(function):
        heap.part(function, "__code__")
        heap.read("", globals_of, function)
        heap.part(function, "__closure__") if code.co_freevars else None
        defaults = _defaults(heap, function)
        keywords = heap.part(function, "__kwdefaults__") if code.co_kwonlyargcount else None
    twin = FunctionType(code, function.__globals__, None, defaults, function.__closure__)
    twin.__qualname__ = function.__qualname__
    twin.__kwdefaults__ = keywords and contents(heap, keywords)
    return twin


def _defaults(heap: Heap, function: Any) -> Any:
    code = function.__code__
    # Their names are the parameters', so they are met before the tuple that holds them.
    names = code.co_varnames[: code.co_argcount]
    for value, name in zip(reversed(function.__defaults__ or ()), reversed(names), strict=False):
        heap.meet(value, name)
    return heap.part(function, "__defaults__")


def _function(heap: Heap, function: Any) -> Any:
    home = function.__globals__.get("__name__", "")
    if function is shift or function is gather:
        return partial(_call_own, heap, function)
    if str(home).startswith("fusejit.frontend"):
        return function
    if is_read(function, heap.session.package) and not (
        heap.session.package and handler_of(function)
    ):
        return hooked(heap, function) or partial(_call_unreadable, heap, function)
    return partial(_call_library, heap, function)


def _method(heap: Heap, method: Any) -> Any:
    function, owner = heap.part(method, "__func__"), heap.part(method, "__self__")
    if type(function) is FunctionType:
        if str(function.__module__).startswith("fusejit.frontend"):
            return method
        if is_scalar_type(type(owner)):
            return partial(call_pure, heap, method)
        if not is_read(function, heap.session.package):
            return partial(MODELS.get(id(function), _call_library), heap, method)
    elif not isinstance(function, Transparent | partial):
        return partial(_call_library, heap, method)
    return partial(resolve(heap, function), owner)


def _builtin(heap: Heap, function: Any) -> Any:
    owner = heap.part(function, "__self__")
    if owner is None or isinstance(owner, ModuleType | np.ufunc):
        return partial(_call_library, heap, function)
    name, kind = function.__name__, type(owner)
    if isinstance(owner, type):
        descriptor = member(heap, owner, name)
        if type(descriptor) is ClassMethodDescriptorType and id(descriptor) in MODELS:
            return partial(MODELS[id(descriptor)], heap, function)
    base = np.ndarray if kind in PROXIES else defining_class(function)
    if type(vars(base).get(name)) in _OF_THE_CLASS:
        is_pure_type = owner in (int, float, complex, str, bytes)
        return partial(call_pure if is_pure_type else _call_library, heap, function)
    if model := MODELS.get(id(vars(base).get(name))) if not isinstance(owner, type) else None:
        return partial(model, heap, vars(base)[name], owner)
    if model := _method_model(base):
        return partial(model, heap, base, name, owner)
    return partial(_call_library, heap, function)


def _method_model(cls: type) -> Function | None:
    return METHOD_MODELS.get(str if is_scalar_type(cls) else container_base(cls) or cls)


def _partial(heap: Heap, bound: Any) -> Any:
    function, args, keywords = (heap.part(bound, name) for name in ("func", "args", "keywords"))
    return partial(resolve(heap, function), *args, **contents(heap, keywords))


def construct(heap: Heap, cls: Any, /, *args: Any, **kwargs: Any) -> Any:
    """`type.__call__`."""
    is_read_class = is_read_module(cls.__module__, heap.session.package)
    if not is_read_class and not (issubclass(cls, BaseException) and cls.__module__ == "builtins"):
        return _call_library(heap, cls, *args, **kwargs)
    if has_python_method(heap, cls, "__del__"):
        heap.refuse("it makes an object that has a finaliser")
    new, init = member(heap, cls, "__new__"), member(heap, cls, "__init__")
    if type(new) is staticmethod:
        instance = call(new.__func__, cls, *args, **kwargs)
    elif new is object.__new__ and init is object.__init__:
        return cls(*args, **kwargs)
    elif new is object.__new__ or issubclass(cls, list | dict | set):
        instance = new(cls)
    else:
        instance = call(new, cls, *args, **kwargs)
    init = member(heap, type(instance), "__init__")
    is_initialised = issubclass(type(instance), cls) and init is not object.__init__
    if is_initialised and (result := call(init, instance, *args, **kwargs)) is not None:
        raise TypeError(f"__init__() should return None, not {type(result).__name__!r}")
    return instance


def call_pure(heap: Heap, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    """Call a function whose result follows from its arguments, and which changes nothing."""
    if not kwargs and SELF_SUFFICIENT.issuperset(map(type, args)):
        return function(*map(fixed, args))
    if found := arguments(heap, args, kwargs):
        args, kwargs = map_leaves(found, fixed)
        return function(*args, **kwargs)
    return call_other(heap, function, args, kwargs)


def call_other(
    heap: Heap,
    function: Function,
    args: Sequence[Any],
    kwargs: Mapping[str, Any] | None = None,
    reason: str | None = None,
) -> Any:
    """Call code that is not read. Where the call is on xarray's objects, xarray gets proxies."""
    kwargs = kwargs or {}
    if heap.xarray and _is_xarrays(heap, function, args, kwargs):
        args = [_for_xarray(heap, value) for value in args]
        kwargs = {key: _for_xarray(heap, value) for key, value in kwargs.items()}
        return heap.xarray(function, args, kwargs)
    return call_unread(heap, function, args, kwargs, reason)


def is_labelled(value: Any) -> bool:
    module = type(value).__module__
    return module.startswith(("xarray.", "fusejit.driver.labelled"))


def _is_xarrays(heap: Heap, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    package = package_of(getattr(function, "__module__", None))
    if package == "xarray" or is_labelled(getattr(function, "__self__", function)):
        return True
    values = leaves([_for_xarray(heap, value) for value in (*args, *kwargs.values())])
    is_generic = package in ("numpy", "_operator", "builtins", "fusejit", "None")
    return is_generic and any(map(is_labelled, values))


def _for_xarray(heap: Heap, value: Any) -> Any:
    if type(value) in (list, dict):
        value = contents(heap, value)
    elif type(value) is DictView:
        value = value.of(contents(heap, value.table))
    if type(value) is FunctionType and is_read(value, heap.session.package):
        return wraps(value)(callback(value))
    return map_leaves(value, lambda leaf: fixed(heap.wrap(leaf)))


def _call_unreadable(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_coroutine = function.__code__.co_flags & (CO_COROUTINE | CO_ASYNC_GENERATOR)
    reason = None if is_coroutine else "fusejit cannot read this Python's bytecode"
    return call_other(heap, function, args, kwargs, reason)


def _call_own(heap: Heap, function: Function, /, *args: Any, **kwargs: Any) -> Any:
    if found := arguments(heap, args, kwargs):
        args, kwargs = map_leaves(found, fixed)
        return heap.meet(function(*args, **kwargs))
    return call_other(heap, function, args, kwargs, NO_KERNEL)


def _call_library(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    owner = getattr(function, "__self__", None)
    is_numpys = isinstance(function, _NUMPYS_CALLABLES) and is_stateless(function)
    is_numpys &= owner is None or isinstance(owner, ModuleType | np.ufunc)
    is_numpys &= package_of(getattr(function, "__module__", None)) not in ("fusejit", "_operator")
    if is_numpys or (isinstance(function, _NUMPYS_CALLABLES) and handler_of(function)):
        return _call_numpy(heap, function, *args, **kwargs)
    return call_other(heap, function, args, kwargs, reason_for(function))


def _call_numpy(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_ufunc = type(function) is np.ufunc
    is_simple = is_ufunc and not kwargs and SELF_SUFFICIENT.issuperset(map(type, args))
    if is_simple and is_pure(function):
        return function(*args)
    found = arguments(heap, args, kwargs)
    ufunc = function if is_ufunc else getattr(function, "__self__", None)
    if found is None or (type(ufunc) is np.ufunc and not is_pure(ufunc)):
        return call_on_objects(heap, function, args, kwargs)
    if not is_ufunc and id(function) not in _FOLLOWING:
        found = map_leaves(found, fixed) if Followed in map(type, leaves(found)) else found
    if not is_pure(function):
        heap.refuse("it calls a part of NumPy that may keep state")
    return meet_result(heap, call_numpy(sys._getframe(), function, *found))


def call_on_objects(
    heap: Heap, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
) -> Any:
    """A NumPy call with other objects than arrays and numbers, whose classes may take it over."""
    if any(is_bulky(heap, value) for value in args):
        return call_other(heap, function, args, kwargs, NO_KERNEL)
    values = [*leaves([contents(heap, v) if type(v) is list else v for v in args])]
    values += leaves(kwargs.get("out", ()))
    is_ufunc = type(function) is np.ufunc
    protocol = "__array_ufunc__" if is_ufunc else "__array_function__"
    others = [v for v in values if type(v) not in SELF_SUFFICIENT and not isinstance(v, type)]
    is_plain_call = _fits(function, args, kwargs) if is_ufunc else type(function) is type(np.sum)
    for value, method in _overrides(heap, others, protocol) if is_plain_call else ():
        if is_ufunc:
            result = call(method, value, function, "__call__", *args, **_with_outs(kwargs))
        else:
            kinds = tuple({v.__class__: None for v in values if hasattr(v.__class__, protocol)})
            result = call(method, value, function, kinds, tuple(args), dict(kwargs))
        if result is not NotImplemented:
            return result
    foreign = next((v for v in others if hasattr(type(v), "__array_ufunc__")), None)
    if foreign is None or type(heap.wrap(foreign)) in PROXIES:
        return call_other(heap, function, args, kwargs, NO_KERNEL)
    what = type_or_dtype(foreign)
    has_proxies = any(type(heap.wrap(value)) in PROXIES for value in values)
    reason = f"kernels do not take operands of {what}" if has_proxies or not is_ufunc else None
    return call_other(heap, function, args, kwargs, reason)


def _overrides(heap: Heap, values: Sequence[Any], protocol: str) -> list[tuple[Any, Any]]:
    """Whom NumPy asks, in its order: one value of each class, and subclasses before their bases.

    It is empty if any of their methods is not read, since NumPy itself must then do the asking.
    """
    found: list[tuple[Any, Any]] = []
    for value in values:
        method = member(heap, type(value), protocol)
        is_arrays = method is getattr(np.ndarray, protocol) or type(value) in PROXIES
        if method is ABSENT or is_arrays or any(type(v) is type(value) for v, _ in found):
            continue
        if type(method) is not FunctionType or not is_read(method, heap.session.package):
            return []
        bases = (at for at, (other, _) in enumerate(found) if isinstance(value, type(other)))
        found.insert(next(bases, len(found)), (value, method))
    return found


def _fits(ufunc: np.ufunc, args: Sequence[Any], kwargs: Mapping[str, Any]) -> bool:
    """Whether it has a ufunc's counts of inputs and outputs. NumPy deals with any other call."""
    out = kwargs.get("out", (None,) * ufunc.nout)
    return len(args) == ufunc.nin and (len(out) if type(out) is tuple else 1) == ufunc.nout


def _with_outs(kwargs: Mapping[str, Any]) -> dict[str, Any]:
    """A ufunc's keywords as NumPy passes them on: `out` is a tuple, or absent."""
    others = dict(kwargs)
    out = others.pop("out", None)
    outs = out if type(out) is tuple else (out,)
    return others if all(each is None for each in outs) else {**others, "out": outs}


def meet_result(heap: Heap, result: Any) -> Any:
    """The result of a recorded call. Any object of NumPy's own in it prevents a replay."""
    if type(result) not in SELF_SUFFICIENT:
        for value in leaves(result):
            kind = type(value)
            if not (kind in SELF_SUFFICIENT or is_scalar_type(kind) or kind in _MADE_BY_PYTHON):
                heap.refuse(f"it uses an object of type {kind.__name__} that NumPy made")
                heap.meet(value)
    return result
