"""The hooks for operators, subscripts, tests and iteration."""

from __future__ import annotations

import operator
import sys
from collections import defaultdict, deque
from collections.abc import Iterator
from types import FunctionType, GeneratorType
from typing import Any, NamedTuple

import numpy as np

from fusejit.frontend.code.bytecode import is_rewritten
from fusejit.frontend.numpy.array import RecordedScalar
from fusejit.frontend.numpy.dispatch import HANDLERS, NO_KERNEL, dispatch
from fusejit.frontend.numpy.functions.operators import ARITHMETIC, COMPARISONS
from fusejit.frontend.numpy.nesting import map_leaves
from fusejit.frontend.python import containers
from fusejit.frontend.python.calls import (
    call,
    call_on_objects,
    call_other,
    call_pure,
    is_labelled,
    taken_up,
)
from fusejit.frontend.python.containers import as_index, contents
from fusejit.frontend.python.data import (
    PROXIES,
    SELF_SUFFICIENT,
    Opaque,
    arguments,
    as_key,
    data,
    read_scalar,
    stored_in,
)
from fusejit.frontend.python.heap import Heap, active
from fusejit.frontend.python.instrument import hook
from fusejit.frontend.python.members import is_read, is_written, member
from fusejit.frontend.python.overlay import container_base
from fusejit.frontend.python.unread import reason_for
from fusejit.frontend.replay.values import ABSENT, is_scalar_type
from fusejit.frontend.replay.varying import Followed, fixed, follow


class Operator(NamedTuple):
    """The special methods to try on the left operand, and then the one to try on the right."""

    function: Any
    methods: tuple[str, ...]
    reflected: str
    ufunc: Any


_SIGNS = ("+", "-", "*", "/", "//", "%", "**", "&", "|", "^", "<<", ">>", "@")
_MIRRORS = {"lt": "gt", "le": "ge", "gt": "lt", "ge": "le", "eq": "eq", "ne": "ne"}
OPERATORS: dict[str, Operator] = {"divmod": Operator(divmod, ("__divmod__",), "__rdivmod__", None)}
for _sign, (_name, _ufunc) in zip(_SIGNS, ARITHMETIC.items(), strict=True):
    _plain, _in_place, _mirror = f"__{_name}__", f"__i{_name}__", f"__r{_name}__"
    OPERATORS[_sign] = Operator(getattr(operator, _plain), (_plain,), _mirror, _ufunc)
    OPERATORS[f"{_sign}="] = Operator(
        getattr(operator, _in_place), (_in_place, _plain), _mirror, None
    )
for _sign, (_name, _ufunc) in zip(
    ("<", "<=", ">", ">=", "==", "!="), COMPARISONS.items(), strict=True
):
    _plain, _mirror = f"__{_name}__", f"__{_MIRRORS[_name]}__"
    OPERATORS[_sign] = Operator(getattr(operator, _plain), (_plain,), _mirror, _ufunc)

_INDEXERS = {type(each) for each in (np.r_, np.c_, np.mgrid, np.ogrid)}
_ITERATOR_MODULES = ("builtins", "itertools", "_collections", "collections")


@hook
def binary(left: Any, right: Any, sign: str) -> Any:
    found = OPERATORS[sign]
    if type(left) in SELF_SUFFICIENT and type(right) in SELF_SUFFICIENT:
        if type(left) is complex and _is_float(right) and (heap := active()):
            # `np.float64` derives from `float`, so a Python complex does the operation itself.
            number = right if type(right) is Followed else read_scalar(heap, right)
            return follow(found.function, left, number)
        result = found.function(left, right)
        return result if type(result) in SELF_SUFFICIENT else _checked(result)
    heap = active()
    if heap is None:
        return found.function(left, right)
    left, right = heap.wrap(left), heap.wrap(right)
    if is_scalar_type(type(left)) or is_scalar_type(type(right)):
        left, right = fixed(left), fixed(right)
    if (result := _by_special_methods(heap, found, sign, left, right)) is not NotImplemented:
        return result
    if (result := _on_containers(heap, sign, left, right)) is not NotImplemented:
        return result
    is_comparison = sign in ("==", "!=") and PROXIES.isdisjoint((type(left), type(right)))
    if operands := arguments(heap, (left, right), {}, is_comparison):
        return taken_up(heap, found.function(*operands[0]))
    other = right if type(left) in SELF_SUFFICIENT else left
    if found.ufunc and type(left) in PROXIES and _read_method(heap, right, "__array_ufunc__"):
        return call_on_objects(heap, found.ufunc, (left, right), {})
    return call_other(heap, found.function, (left, right), reason=_reason(other))


def _is_float(value: Any) -> bool:
    is_here = type(value) is Followed or (type(value) is RecordedScalar and not value._is_remote())
    return is_here and isinstance(value, float)


def _checked(result: Any) -> Any:
    heap = active()
    return taken_up(heap, result) if heap else result


def _reason(other: Any) -> str:
    what = f"dtype {other.dtype}" if type(other) is np.ndarray else f"type {type(other).__name__}"
    return f"kernels do not take operands of {what}"


def _by_special_methods(heap: Heap, found: Operator, sign: str, left: Any, right: Any) -> Any:
    """Python's protocol, for as long as the methods that it calls for are read."""
    first, second = type(left), type(right)
    attempts = [(left, name, right) for name in found.methods]
    is_comparison = not found.reflected.startswith("__r")
    if first is not second or is_comparison:
        is_derived = first is not second and issubclass(second, first)
        attempts.insert(-1 if is_derived else len(attempts), (right, found.reflected, left))
    for owner, name, other in attempts:
        kind = type(owner)
        if kind in PROXIES or issubclass(kind, np.generic | np.ndarray):
            # An array leaves the operation to the other operand only if that asks for it.
            protocol = member(heap, type(other), "__array_ufunc__")
            is_keen = protocol is ABSENT and hasattr(type(other), "__array_priority__")
            is_deferring = (
                protocol is None or is_keen or (owner is left and name != found.methods[-1])
            )
            if owner is left and (is_deferring or not owner.shape) and protocol in (None, ABSENT):
                continue
            break
        if kind in SELF_SUFFICIENT:
            continue
        method = member(heap, kind, name)
        is_negated = sign == "!=" and method is object.__ne__
        method = member(heap, kind, "__eq__") if is_negated else method
        if type(method) is FunctionType and is_read(method, heap.session.package):
            if (result := call(method, owner, other)) is not NotImplemented:
                return not truth(result) if is_negated else result
        elif method is not ABSENT and getattr(method, "__objclass__", None) is not object:
            break
    return NotImplemented


def _on_containers(heap: Heap, sign: str, left: Any, right: Any) -> Any:
    """The operators that put containers together, and do not look at what is in them."""
    bases = container_base(type(left)), container_base(type(right))
    if sign == "+=" and bases[0] in (list, deque) and type(right) not in PROXIES:
        call(bases[0].extend, left, right)
        return left
    if sign == "|=" and bases[0] in (dict, set):
        call(bases[0].update, left, right)
        return left
    if sign in ("+", "+=", "|") and bases[0] is bases[1] and bases[0] in (tuple, list, dict):
        return OPERATORS[sign[0]].function(contents(heap, left), contents(heap, right))
    if sign in ("*", "*=") and {*bases} in ({tuple, None}, {list, None}):
        sequence, count = (left, right) if bases[0] else (right, left)
        if isinstance(count, int) and not (sign == "*=" and bases[0] is list):
            return contents(heap, sequence) * fixed(count)
    if (
        sign.endswith("=")
        and sign not in ("==", "!=", "<=", ">=")
        and bases[0] not in (None, tuple)
    ):
        return call_other(heap, OPERATORS[sign].function, (left, right))
    return NotImplemented


@hook
def unary(operand: Any, name: str) -> Any:
    function = getattr(operator, name)
    heap = None if type(operand) in SELF_SUFFICIENT else active()
    return by_special_method(heap, function, f"__{name}__", operand) if heap else function(operand)


def by_special_method(heap: Heap, function: Any, name: str, operand: Any, *rest: Any) -> Any:
    """`function(operand, *rest)`, which means a call of the special method of that name."""
    method = _read_method(heap, operand, name)
    return call(method, operand, *rest) if method else call_pure(heap, function, operand, *rest)


def _read_method(heap: Heap, owner: Any, name: str) -> Any:
    if type(owner) in SELF_SUFFICIENT:
        return None
    method = member(heap, type(owner), name)
    return (
        method if type(method) is FunctionType and is_read(method, heap.session.package) else None
    )


@hook
def truth(value: Any) -> bool:
    if value is True or value is False:
        return value
    heap = active()
    if heap is None or is_scalar_type(type(value)) or type(value) is Followed:
        return bool(value)
    value = heap.wrap(value)
    kind = type(value)
    if kind in PROXIES:
        result = bool(convert(heap, bool, value))
        heap.poll()
        return result
    if method := _read_method(heap, value, "__bool__"):
        return truth(call(method, value))
    if member(heap, kind, "__bool__") is not ABSENT:
        return bool(call_pure(heap, bool, value))
    return member(heap, kind, "__len__") is ABSENT or bool(size_of(heap, value) > 0)


def convert(heap: Heap, function: Any, *operands: Any) -> Any:
    """A function of numbers, any of which may be followed or be the one element of a proxy."""
    if heap.script and all(type(each) not in PROXIES or _is_one(each) for each in operands):
        numbers = [read_scalar(heap, each) if type(each) in PROXIES else each for each in operands]
        return follow(function, *numbers)
    return function(*operands)


def _is_one(proxy: Any) -> bool:
    return bool(proxy.ndim == 0 and proxy.dtype.kind != "V")


def size_of(heap: Heap, value: Any) -> Any:
    if method := _read_method(heap, value, "__len__"):
        return operator.index(call(method, value))
    if container_base(type(value)) and not is_written(heap, type(value), "__len__"):
        return containers.length(heap, value)
    if isinstance(value, np.ndarray) and type(heap.wrap(value)) not in PROXIES and value.ndim:
        return heap.part(value, "shape")[0]
    return call_pure(heap, len, value)


@hook
def is_same(left: Any, right: Any) -> bool:
    if left is right:
        if type(left) in (int, float, str, tuple, Followed) and (heap := active()):
            heap.refuse("it asks whether two values are one object")
        return True
    if left is None or right is None:
        return False
    if type(left) is type(right) and type(left) in (int, float, str, tuple) and (heap := active()):
        heap.refuse("it asks whether two values are one object")
    return _identity(left) is _identity(right)


def _identity(value: Any) -> Any:
    kind = type(value)
    if kind is Followed:
        return value.fix()
    if kind in PROXIES and value.ndim == 0 and value.dtype == bool and value.__class__ is np.bool_:
        return np.bool_(truth(value))
    return value._real if kind in PROXIES and value._real is not None else value


@hook
def is_in(value: Any, container: Any) -> bool:
    heap = active()
    if heap is None or (type(container) in SELF_SUFFICIENT and type(value) in SELF_SUFFICIENT):
        return value in container
    if method := _read_method(heap, container, "__contains__"):
        return truth(call(method, container, value))
    if container_base(type(container)) and not is_written(heap, type(container), "__contains__"):
        return contains(heap, container, value)
    if type(container) is GeneratorType and not heap.is_outside(container):
        return _search(container, value)
    return bool(call_pure(heap, operator.contains, container, value))


def contains(heap: Heap, container: Any, value: Any) -> bool:
    """A builtin container's own test."""
    base = container_base(type(container))
    try:
        if issubclass(base, dict):
            return containers.entry(heap, container, as_key(heap, value)) is not ABSENT
        is_unchanged = heap.is_outside(container) and id(container) not in heap.overlay.changes
        if base in (set, frozenset) and is_unchanged:
            return bool(heap.read("", base.__contains__, container, as_key(heap, value)))
        return data(heap, value, True) in data(heap, contents(heap, container), True)
    except Opaque:
        if base in (tuple, list, deque):
            return _search(contents(heap, container), value)
    return bool(call_other(heap, base.__contains__, (container, value)))


def _search(items: Any, value: Any) -> bool:
    return any(_identity(x) is _identity(value) or truth(binary(x, value, "==")) for x in items)


@hook
def item(owner: Any, key: Any) -> Any:
    heap, kind = active(), type(owner)
    if heap is None or (type(key) is int and (kind is tuple or kind in PROXIES)):
        return owner[key]
    owner = heap.wrap(fixed(owner))
    kind = type(owner)
    if kind not in SELF_SUFFICIENT and not is_scalar_type(kind):
        if method := _read_method(heap, owner, "__getitem__"):
            return call(method, owner, key)
        if container_base(kind) and not is_written(heap, kind, "__getitem__"):
            return item_of_container(heap, owner, key)
        if isinstance(owner, type) or kind.__module__ == "typing" or kind is type(np.s_):
            return owner[key]
    try:
        if kind in SELF_SUFFICIENT or is_scalar_type(kind):
            return taken_up(heap, owner[data(heap, key)])
        if kind in _INDEXERS:
            args = (map_leaves(data(heap, key), fixed),)
            found = dispatch(sys._getframe(), HANDLERS.get(owner), owner.__getitem__, args, {})
            return taken_up(heap, found)
    except Opaque:
        if kind in PROXIES and (method := _read_method(heap, key, "__index__")):
            return owner[call(method, key)]
    return call_other(heap, operator.getitem, (owner, key), reason=_subscript_reason(owner))


def _subscript_reason(owner: Any) -> str | None:
    """An array of objects only holds what it is given."""
    if type(owner) is np.ndarray and owner.dtype == object:
        return None
    return NO_KERNEL if type(owner) in PROXIES else reason_for(type(owner))


def item_of_container(heap: Heap, container: Any, key: Any) -> Any:
    """A builtin container's own subscript."""
    base = container_base(type(container))
    try:
        if issubclass(base, dict):
            found = containers.entry(heap, container, key := as_key(heap, key))
            return _missing(heap, container, key) if found is ABSENT else found
        if (index := as_index(key)) is not None and base in (list, deque):
            return containers.element(heap, container, index)
        if method := _read_method(heap, key, "__index__"):
            return item_of_container(heap, container, call(method, key))
        return base.__getitem__(contents(heap, container), data(heap, key))
    except (Opaque, AttributeError):
        return call_other(heap, operator.getitem, (container, key))


def _missing(heap: Heap, table: Any, key: Any) -> Any:
    method = member(heap, type(table), "__missing__")
    if type(method) is FunctionType:
        return call(method, table, key)
    factory = heap.part(table, "default_factory") if isinstance(table, defaultdict) else None
    if factory is None:
        raise KeyError(key)
    containers.set_entry(heap, table, key, value := call(factory))
    return value


@hook
def store_item(value: Any, owner: Any, key: Any) -> None:
    heap = active()
    if heap is None:
        owner[key] = value
        return
    owner = heap.wrap(owner)
    kind = type(owner)
    if kind in SELF_SUFFICIENT or kind is tuple:
        value = stored_in(heap, owner, value) if kind in PROXIES else value
        if found := arguments(heap, (key, value), {}):
            operator.setitem(owner, *found[0])
            return
    elif method := _read_method(heap, owner, "__setitem__"):
        call(method, owner, key, value)
        return
    elif issubclass(kind, list | dict | deque) and not is_written(heap, kind, "__setitem__"):
        store_in_container(heap, owner, key, value)
        return
    call_other(heap, operator.setitem, (owner, key, value), reason=_subscript_reason(owner))


def store_in_container(heap: Heap, container: Any, key: Any, value: Any) -> None:
    base = container_base(type(container))
    try:
        if issubclass(base, dict):
            containers.set_entry(heap, container, as_key(heap, key), value)
        elif (index := as_index(key)) is not None:
            containers.set_entry(heap, container, index, value)
        else:
            rearrange(heap, container, "__setitem__", data(heap, key), [*iterable(value)])
    except Opaque:
        call_other(heap, base.__setitem__, (container, key, value))


@hook
def delete_item(owner: Any, key: Any) -> None:
    heap = active()
    if heap is None:
        del owner[key]
    elif type(owner) not in SELF_SUFFICIENT and hasattr(type(owner), "__delitem__"):
        call(member(heap, type(owner), "__delitem__"), owner, key)
    else:
        call_other(heap, operator.delitem, (owner, key))


def rearrange(heap: Heap, container: Any, name: str, *args: Any, **kwargs: Any) -> Any:
    """Call a builtin container's method that moves items about without looking at them."""
    has_objects = not all(type(each) is slice or is_scalar_type(type(each)) for each in args)
    target = containers.mutable(heap, container, has_objects)
    method = getattr(container_base(type(container)), name)
    if not heap.is_outside(target):
        return method(target, *args, **kwargs)
    return heap.meet(method(target, *map(heap.escape(), args), **kwargs))


@hook
def iterable(value: Any) -> Any:
    """Something with the same items, which C code can go through without passing a hook by."""
    kind = type(value)
    heap = None if kind is tuple or kind is range else active()
    if heap is None:
        return value
    value = heap.wrap(fixed(value))
    kind = type(value)
    if kind in SELF_SUFFICIENT or is_scalar_type(kind):
        return value
    special = member(heap, kind, "__iter__")
    if type(special) is FunctionType and is_read(special, heap.session.package):
        return _iterator(heap, call(special, value))
    if container_base(kind) and type(special) is not FunctionType:
        return items_of_container(heap, value)
    if hasattr(kind, "__next__") and type(special) is not FunctionType:
        return _iterator(heap, value)
    if _is_pythons_own(heap, value):
        return value
    if special is ABSENT and _read_method(heap, value, "__getitem__"):
        return _by_subscripts(value)
    if special is None or (special is ABSENT and not hasattr(kind, "__getitem__")):
        return value
    return _iterator(heap, call_other(heap, iter, (value,)))


def items_of_container(heap: Heap, container: Any) -> Any:
    base = container_base(type(container))
    if base is list:
        return containers.elements(container)
    return base.__iter__(contents(heap, container))


def _is_pythons_own(heap: Heap, value: Any) -> bool:
    """Whether it is an iterator or a view that the call made, from what hooks gave it."""
    kind = type(value)
    if heap.is_outside(value) or kind.__module__ not in _ITERATOR_MODULES:
        return False
    if kind is GeneratorType:
        code = value.gi_code
        is_xarrays = heap.xarray is not None
        return is_rewritten(code) or "fusejit" in code.co_filename or is_xarrays
    return kind is not memoryview


def _iterator(heap: Heap, iterator: Any) -> Any:
    return iterator if _is_pythons_own(heap, iterator) else _stepped(iterator)


def _stepped(iterator: Any) -> Iterator[Any]:
    while True:
        try:
            value = step(iterator)
        except StopIteration as stop:
            return stop.value  # type: ignore[no-any-return]
        yield value
        del value


def step(iterator: Any) -> Any:
    """`next(iterator)`."""
    heap = active()
    if heap is None or _is_pythons_own(heap, iterator):
        return next(iterator)
    if method := _read_method(heap, iterator, "__next__"):
        return call(method, iterator)
    is_xarrays = heap.xarray and is_labelled(iterator)
    return next(iterator) if is_xarrays else call_other(heap, next, (iterator,))


def _by_subscripts(sequence: Any) -> Iterator[Any]:
    for index in range(sys.maxsize):
        try:
            value = item(sequence, index)
        except (IndexError, StopIteration):
            return
        yield value


@hook
def formatted(value: Any, spec: str, conversion: Any) -> str:
    if conversion is not None:
        value = call(conversion, value)
    result: str = format(value, spec) if type(value) is str else call(format, value, spec)
    return result
