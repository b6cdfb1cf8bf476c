"""Models of the methods of classes written in C: containers, scalars, arrays and a few others.

Each takes the heap, the class that defines the method, the method's name and then its arguments.
"""

from __future__ import annotations

import types
from collections import OrderedDict, defaultdict, deque
from typing import Any

import numpy as np

from fusejit.frontend.numpy.array import Recorded
from fusejit.frontend.numpy.attributes import BoundMethod
from fusejit.frontend.numpy.dispatch import NO_KERNEL, READS_ALL
from fusejit.frontend.numpy.library import plain
from fusejit.frontend.numpy.nesting import MANY_ITEMS, map_leaves
from fusejit.frontend.python import containers, subscripts
from fusejit.frontend.python.bulk import any_is_long, may_leave
from fusejit.frontend.python.calls import (
    METHOD_MODELS,
    MODELS,
    call,
    call_other,
    call_pure,
    meet_result,
)
from fusejit.frontend.python.containers import contents, loses_class
from fusejit.frontend.python.data import (
    PROXIES,
    Opaque,
    arguments,
    as_key,
    data,
    read_scalar,
    stored_in,
)
from fusejit.frontend.python.heap import Heap
from fusejit.frontend.python.iteration import items_of_container, iterable
from fusejit.frontend.python.overlay import DictView
from fusejit.frontend.python.resizing import resize
from fusejit.frontend.python.statements import as_dict, keys
from fusejit.frontend.python.subscripts import rearrange
from fusejit.frontend.replay.values import ABSENT
from fusejit.frontend.replay.varying import fixed, follow

_REARRANGING = {"pop", "popleft", "popitem", "insert", "appendleft", "clear", "reverse", "rotate"}
_KEYED = {"pop", "move_to_end", "__delitem__", "add", "discard", "remove"}
# For these, the `copy` of a subclass's instance is one of the base.
_PLAIN_COPIES = (list, dict, set)
_WITH_KEYWORDS = {"sort", "pop", "popitem", "move_to_end"}


def _container_method(heap: Heap, base: Any, name: str, box: Any, /, *args: Any, **kw: Any) -> Any:
    is_dict, is_sequence = issubclass(base, dict), base in (list, deque)
    takes_keywords = name in _WITH_KEYWORDS or (is_dict and name in ("update", "__init__"))
    try:
        match name, args:
            case _ if kw and not takes_keywords:
                pass
            case "extend" | "update" | "__init__", _ if any_is_long(heap, args):
                pass
            case "copy" | "sort", _ if any_is_long(heap, [box]):
                pass
            case "append", [value]:
                return containers.append(heap, box, value)
            case "extend" | "__init__", [values] if is_sequence and (name == "extend" or not box):
                for value in [*iterable(values)]:
                    containers.append(heap, box, value)
                return None
            case "update" | "__init__", [] | [_] if is_dict and not isinstance(box, defaultdict):
                for pair in [*(as_dict(*args) if args else {}).items(), *kw.items()]:
                    containers.set_entry(heap, box, *pair)
                return None
            case "get" | "setdefault", [wanted, *default] if is_dict:
                found = containers.entry(heap, box, wanted := as_key(heap, wanted))
                if found is ABSENT and name == "setdefault":
                    containers.set_entry(heap, box, wanted, default[0] if default else None)
                return found if found is not ABSENT else default[0] if default else None
            case "keys" | "values" | "items", []:
                return DictView(box, name) if heap.is_outside(box) else getattr(base, name)(box)
            case "copy", [] if base in _PLAIN_COPIES or not loses_class(heap, box):
                return base.copy(contents(heap, box))
            case "sort", []:
                return rearrange(heap, box, "__setitem__", slice(None), call(sorted, box, **kw))
            case "update", _ if base is set and not heap.is_outside(box):
                return set.update(box, *map(keys, args))
            case _ if name in _SPECIAL_METHODS:
                return _SPECIAL_METHODS[name](heap, box, *args)
            case _, [wanted, *rest] if name in _KEYED and (not is_sequence or name[0] == "_"):
                return rearrange(heap, box, name, as_key(heap, wanted), *rest, **kw)
            case _ if name in _REARRANGING:
                return rearrange(heap, box, name, *args, **kw)
            case "index" | "count" | "union" | "intersection" | "difference" | "issubset", _:
                values = [data(heap, each, by_identity=True) for each in (box, *args)]
                return getattr(base, name)(*values)
    except Opaque:
        pass
    return call_other(heap, getattr(base, name), (box, *args), kw)


_SPECIAL_METHODS: dict[str, Any] = {
    "__getitem__": subscripts.item_of_container,
    "__setitem__": subscripts.store_in_container,
    "__contains__": subscripts.contains,
    "__len__": containers.length,
    "__iter__": lambda heap, box: iter(items_of_container(heap, box)),
}


def _scalar_method(heap: Heap, cls: type, name: str, value: Any, /, *args: Any, **kw: Any) -> Any:
    if name == "join" and not any_is_long(heap, args):
        args = tuple([*iterable(each)] for each in args)
    elif name in ("join", "tofile", "dump", "now", "today", "utcnow"):
        return call_other(heap, getattr(cls, name), (value, *args), kw)
    return call_pure(heap, getattr(cls, name), value, *args, **kw)


def _object_method(heap: Heap, cls: type, name: str, /, *args: Any, **kwargs: Any) -> Any:
    """Reached through `super()`, or as a bound method."""
    method = getattr(cls, name)
    if model := MODELS.get(id(method)):
        return model(heap, method, *args, **kwargs)
    return call_other(heap, method, args, kwargs)


def _own_method(heap: Heap, cls: type, name: str, owner: Any, /, *args: Any) -> Any:
    """A method of a generator or a slice, which is harmless if the call made the object."""
    if heap.is_outside(owner):
        return call_other(heap, getattr(cls, name), (owner, *args))
    return getattr(cls, name)(owner, *args)


def _array_method(
    heap: Heap, cls: type, name: str, array: Any, /, *args: Any, **kwargs: Any
) -> Any:
    found = arguments(heap, [array, *args], kwargs)
    if found is None or not issubclass(type(found[0][0]), Recorded):
        is_work = type(heap.wrap(array)) in PROXIES or any(type(v) in PROXIES for v in args)
        method = BoundMethod(array, name) if type(array) in PROXIES else getattr(cls, name)
        args = args if type(array) in PROXIES else (array, *args)
        if type(array) in PROXIES:
            heap.session.note_library_call(f"ndarray.{name}", NO_KERNEL)
        return call_other(heap, method, args, kwargs, NO_KERNEL if is_work else None)
    (array, *rest), kwargs = found if name in ("fill", "clip") else map_leaves(found, fixed)
    if name == "fill":
        rest = [stored_in(heap, array, value) for value in rest]
    if name == "resize" and np.prod(map_leaves(rest, plain), dtype=int) != array.size and rest:
        return resize(heap, array, *rest, **kwargs)
    if name == "item" and not rest and heap.script and array.ndim == 0:
        return follow(_item, read_scalar(heap, array))
    if name == "tolist" and array.size > MANY_ITEMS and may_leave(heap):
        return call_other(heap, np.ndarray.tolist, (array, *rest), kwargs, READS_ALL)
    return meet_result(heap, getattr(array, name)(*rest, **kwargs))


def _item(scalar: Any) -> Any:
    return scalar.item()


METHOD_MODELS.update(dict.fromkeys((tuple, list, dict, OrderedDict), _container_method))
METHOD_MODELS.update(dict.fromkeys((deque, set, frozenset), _container_method))
METHOD_MODELS.update(dict.fromkeys((object, type, types.SimpleNamespace), _object_method))
METHOD_MODELS.update(dict.fromkeys((BaseException, Exception), _object_method))
METHOD_MODELS.update(dict.fromkeys((types.GeneratorType, slice), _own_method))
METHOD_MODELS[str] = _scalar_method
METHOD_MODELS[np.ndarray] = _array_method
