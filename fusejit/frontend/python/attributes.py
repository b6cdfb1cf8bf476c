"""The hooks for attributes. They follow Python's own lookup, so that descriptors are read too."""

from __future__ import annotations

import collections
import functools
import types
from types import FunctionType, MemberDescriptorType, MethodType, ModuleType
from typing import Any

import numpy as np

from fusejit.frontend.code.packages import is_library
from fusejit.frontend.current import Transparent
from fusejit.frontend.numpy.attributes import SETTERS, BoundMethod, Flags
from fusejit.frontend.python.calls import (
    call,
    call_accessor,
    call_other,
    is_labelled,
    meet_result,
    models,
)
from fusejit.frontend.python.containers import entry, field, set_entry, store_field
from fusejit.frontend.python.data import PROXIES, Opaque, data
from fusejit.frontend.python.heap import Heap, active
from fusejit.frontend.python.instrument import hook
from fusejit.frontend.python.members import member
from fusejit.frontend.python.overlay import DictView
from fusejit.frontend.replay.values import ABSENT, is_scalar_type, namespace_of
from fusejit.frontend.replay.varying import Followed

# These have a `__getattribute__` of their own that does just what `object`'s does.
_ORDINARY = (
    *(object, tuple, list, dict, set, frozenset, int, float, str, slice, property, BaseException),
    *(types.SimpleNamespace, types.BuiltinFunctionType, types.GeneratorType, types.CellType),
    *(types.CodeType, collections.deque, collections.defaultdict, functools.partial, np.ufunc),
)
_GETTERS = {id(cls.__getattribute__) for cls in _ORDINARY}
_SETTERS = {id(cls.__setattr__) for cls in (*_ORDINARY, ModuleType)}
# Their attributes that are written in C only hand over what the object holds.
_PLAIN_OWNERS = (*_ORDINARY, type, FunctionType, np.ndarray, np.broadcast, type(np.sum))
_BINDING = (
    types.MethodDescriptorType,
    types.WrapperDescriptorType,
    types.ClassMethodDescriptorType,
)
_METADATA = frozenset({"shape", "ndim", "size", "dtype", "itemsize", "nbytes", "strides"})
_TRUE_CLASSES = {Flags: type(np.empty(0).flags), BoundMethod: types.BuiltinMethodType}
_TUPLE_FIELD = type(collections.namedtuple("Pair", "first").first)  # type: ignore[attr-defined]


@hook
def attribute(owner: Any, name: str) -> Any:
    heap = active()
    if heap is None:
        return getattr(owner, name)
    kind = type(owner)
    if kind is ModuleType:
        return _of_module(heap, owner, name)
    if kind in PROXIES or type(proxy := heap.wrap(owner)) in PROXIES:
        return _of_array(heap, owner if kind in PROXIES else proxy, name)
    if kind in (Followed, Flags, BoundMethod) or is_scalar_type(kind):
        return getattr(owner, name)
    if kind is DictView:
        return call_other(heap, getattr, (owner, name))
    if heap.xarray and is_labelled(owner):
        return heap.xarray(getattr, (owner, name), {})
    try:
        return _look_up(heap, member(heap, kind, "__getattribute__"), proxy, name)
    except AttributeError:
        fallback = member(heap, kind, "__getattr__")
        if fallback is ABSENT:
            raise
    return call_accessor(heap, bind(heap, fallback, owner, kind), name)


@hook
def super_attribute(make: Any, cls: type, instance: Any, name: str) -> Any:
    return attribute(make(cls, instance), name)


@models(*(cls.__getattribute__ for cls in (*_ORDINARY, type)))
def _look_up(heap: Heap, getter: Any, owner: Any, name: str) -> Any:
    if id(getter) in _GETTERS:
        return _of_instance(heap, owner, name)
    if getter is type.__getattribute__:
        return _of_class(heap, owner, name)
    if type(owner) is super and owner.__self_class__ is not None:  # type: ignore[attr-defined]
        return _of_super(heap, owner, name)
    if type(owner) is MethodType:
        is_own = name in ("__self__", "__func__", "__class__")
        return heap.part(owner, name) if is_own else attribute(heap.part(owner, "__func__"), name)
    if type(getter) is FunctionType:
        return call_accessor(heap, getter, owner, name)
    return call_other(heap, getattr, (owner, name))


def _of_module(heap: Heap, module: Any, name: str) -> Any:
    names = heap.namespace(module.__dict__)
    found = names if name == "__dict__" else entry(heap, names, name)
    if found is not ABSENT:
        return found
    if "__getattr__" in names and is_library(module.__name__):
        # A package that imports its parts when they are first asked for.
        heap.refuse(f"it loads a part of {module.__name__}")
        return heap.meet(getattr(module, name), name)
    return call(names["__getattr__"], name) if "__getattr__" in names else getattr(module, name)


def _of_array(heap: Heap, array: Any, name: str) -> Any:
    if name in _METADATA:
        return getattr(array, name)
    cls = class_of(heap, array)
    if name == "__class__":
        return cls
    is_dasks = not issubclass(cls, np.ndarray | np.generic) and not hasattr(np.ndarray, name)
    is_private = name.startswith("_")
    if is_private and not is_dasks and (name == "__doc__" or not hasattr(cls, name)):
        return getattr(np.empty((), array.dtype)[() if issubclass(cls, np.generic) else ...], name)
    if is_dasks or (is_private and not hasattr(array, name)):
        return call_other(heap, getattr, (array, name))
    found = getattr(array, name)
    return BoundMethod(array, name) if type(found) is MethodType else meet_result(heap, found)


def class_of(heap: Heap, value: Any) -> Any:
    """The class of the true value behind a proxy."""
    memory = heap.session.memory
    if type(value) in PROXIES and memory.is_lazy and value._is_remote():
        return memory.lazy_type
    if type(value) in PROXIES or type(value) in (Followed, DictView):
        return value.__class__
    return _TRUE_CLASSES.get(type(value), type(value))


def _of_instance(heap: Heap, instance: Any, name: str) -> Any:
    kind: Any = type(instance)
    descriptor = member(heap, kind, name)
    if not _is_data_descriptor(heap, descriptor) and kind.__dictoffset__:
        found = entry(heap, _namespace(heap, instance), name)
        if found is not ABSENT:
            return found
    found = descriptor if descriptor is ABSENT else bind(heap, descriptor, instance, kind, name)
    return object.__getattribute__(instance, name) if found is ABSENT else found


def _of_class(heap: Heap, cls: Any, name: str) -> Any:
    of_metaclass = member(heap, type(cls), name)
    if not _is_data_descriptor(heap, of_metaclass):
        found = member(heap, cls, name)
        if found is not ABSENT:
            return bind(heap, found, None, cls)
    if of_metaclass is ABSENT:
        return type.__getattribute__(cls, name)
    return bind(heap, of_metaclass, heap.meet(cls), type(cls), name)


def _of_super(heap: Heap, parent: Any, name: str) -> Any:
    instance, cls = parent.__self__, parent.__self_class__
    found = ABSENT if name == "__class__" else member(heap, cls, name, parent.__thisclass__)
    if found is ABSENT:
        return getattr(parent, name)
    return bind(heap, found, None if instance is cls else instance, cls, name)


def _namespace(heap: Heap, instance: Any) -> Any:
    is_outside = heap.is_outside(instance)
    return heap.read("", namespace_of, instance) if is_outside else namespace_of(instance)


def _is_data_descriptor(heap: Heap, found: Any) -> bool:
    kind = type(found)
    if found is ABSENT or kind is FunctionType or kind in PROXIES:
        return False
    return hasattr(kind, "__set__") and hasattr(kind, "__get__")


def bind(heap: Heap, found: Any, instance: Any, cls: type, name: str = "") -> Any:
    """What a class's member gives for an instance, or for the class if that is None."""
    kind: Any = type(found)
    if kind is FunctionType:
        return found if instance is None else MethodType(found, instance)
    if kind in PROXIES or not hasattr(kind, "__get__"):
        return found
    if kind is staticmethod or kind is classmethod:
        function = heap.part(heap.meet(found), "__func__")
        return function if kind is staticmethod else MethodType(function, cls)
    if issubclass(kind, Transparent):
        return found if instance is None else MethodType(found, instance)
    getter = member(heap, kind, "__get__")
    if type(getter) is FunctionType:
        return call_accessor(heap, getter, found, instance, cls)
    if instance is None or kind in _BINDING or kind is _TUPLE_FIELD:
        return found.__get__(instance, cls)
    if isinstance(found, property) and found.fget is not None:
        return call_accessor(heap, heap.part(heap.meet(found), "fget"), instance)
    owner = getattr(found, "__objclass__", None)
    if kind is MemberDescriptorType and "__slots__" in vars(owner):
        return field(heap, instance, found, name)
    if name == "__dict__" and not isinstance(instance, type):
        return _namespace(heap, instance)
    if owner in _PLAIN_OWNERS and (owner is not np.ndarray or name in _METADATA):
        is_shared = name in ("__globals__", "__builtins__", "gi_frame")
        return heap.part(heap.meet(instance) if is_shared else instance, name)
    return call_other(heap, found.__get__, (instance, cls))


@hook
def store_attribute(value: Any, owner: Any, name: str) -> None:
    heap = active()
    if heap is None or type(owner) is Flags:
        return setattr(owner, name, value)
    owner = heap.wrap(owner)
    if type(owner) in PROXIES:
        return _store_on_array(heap, owner, name, value)
    _store(heap, member(heap, type(owner), "__setattr__"), owner, name, value)
    return None


@models(*(cls.__setattr__ for cls in _ORDINARY))
def _store(heap: Heap, setter: Any, owner: Any, name: str, value: Any) -> None:
    kind: Any = type(owner)
    if type(setter) is FunctionType:
        call_accessor(heap, setter, owner, name, value)
    elif id(setter) not in _SETTERS or (heap.xarray and is_labelled(owner)):
        call_other(heap, setter, (owner, name, value))
    elif hasattr(type(descriptor := member(heap, kind, name)), "__set__"):
        _store_through(heap, descriptor, owner, value)
    elif kind is ModuleType:
        set_entry(heap, heap.namespace(owner.__dict__), name, value)
    elif kind.__dictoffset__:
        set_entry(heap, _namespace(heap, owner), name, value)
    else:
        setter(owner, name, value)


def _store_through(heap: Heap, descriptor: Any, owner: Any, value: Any) -> None:
    kind = type(descriptor)
    setter = member(heap, kind, "__set__")
    if type(setter) is FunctionType:
        call_accessor(heap, setter, descriptor, owner, value)
    elif isinstance(descriptor, property) and descriptor.fset is not None:
        call_accessor(heap, heap.part(heap.meet(descriptor), "fset"), owner, value)
    elif kind is MemberDescriptorType and "__slots__" in vars(descriptor.__objclass__):
        store_field(heap, owner, descriptor, value)
    elif isinstance(owner, FunctionType | BaseException) and not heap.is_outside(owner):
        descriptor.__set__(owner, value)
    else:
        call_other(heap, descriptor.__set__, (owner, value))


def _store_on_array(heap: Heap, array: Any, name: str, value: Any) -> None:
    try:
        if name in SETTERS:
            return setattr(array, name, data(heap, value))
    except Opaque:
        pass
    with heap.suspended(f"it sets an array's {name}") as escape:
        real = escape(array)
        # The buffer keeps the old layout, so it needs an array of its own.
        if array._view.buffer.storage is real:
            array._view.buffer.storage = real.view()
        setattr(real, name, escape(value))
    array._view = array._direct = None
    heap.session.forget_given()
    return None


@hook
def delete_attribute(owner: Any, name: str) -> None:
    heap = active()
    call_other(heap, delattr, (owner, name)) if heap else delattr(owner, name)
