"""The hooks for operators, truth tests, `is` and formatting."""

from __future__ import annotations

import operator
from collections import deque
from types import FunctionType
from typing import Any, NamedTuple

import numpy as np

from fusejit.frontend.numpy.array import RecordedScalar
from fusejit.frontend.numpy.functions.operators import ARITHMETIC, COMPARISONS
from fusejit.frontend.numpy.nesting import container_base
from fusejit.frontend.python import containers
from fusejit.frontend.python.bulk import any_is_long
from fusejit.frontend.python.calls import (
    call,
    call_on_objects,
    call_other,
    call_pure,
    meet_result,
)
from fusejit.frontend.python.containers import contents, loses_class
from fusejit.frontend.python.data import (
    PROXIES,
    SELF_SUFFICIENT,
    arguments,
    read_scalar,
)
from fusejit.frontend.python.heap import Heap, active
from fusejit.frontend.python.instrument import hook
from fusejit.frontend.python.members import has_python_method, is_read, member
from fusejit.frontend.python.unread import type_or_dtype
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


@hook
def binary(left: Any, right: Any, sign: str) -> Any:
    found = OPERATORS[sign]
    if type(left) in SELF_SUFFICIENT and type(right) in SELF_SUFFICIENT:
        if type(left) is complex and _is_float(right) and (heap := active()):
            # `np.float64` derives from `float`, so a Python complex does the operation itself.
            number = right if type(right) is Followed else read_scalar(heap, right)
            return follow(found.function, left, number)
        result = found.function(left, right)
        heap = None if type(result) in SELF_SUFFICIENT else active()
        return meet_result(heap, result) if heap else result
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
        return meet_result(heap, found.function(*operands[0]))
    other = right if type(left) in SELF_SUFFICIENT else left
    if found.ufunc and type(left) in PROXIES and read_method(heap, right, "__array_ufunc__"):
        return call_on_objects(heap, found.ufunc, (left, right), {})
    reason = f"kernels do not take operands of {type_or_dtype(other)}"
    return call_other(heap, found.function, (left, right), reason=reason)


def _is_float(value: Any) -> bool:
    is_here = type(value) is Followed or (type(value) is RecordedScalar and not value._is_remote())
    return is_here and isinstance(value, float)


def _by_special_methods(heap: Heap, found: Operator, sign: str, left: Any, right: Any) -> Any:
    """Python's protocol, for as long as the methods that it calls for are read."""
    first, second = type(left), type(right)
    attempts = [(left, name, right) for name in found.methods]
    is_comparison = not found.reflected.startswith("__r")
    if first is not second or is_comparison:
        is_derived = first is not second and issubclass(second, first)
        if is_derived and not is_comparison:
            # A subclass goes first only if it overrides the reflected method.
            name = found.reflected
            is_derived = member(heap, second, name) is not member(heap, first, name)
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
    if None not in bases and any_is_long(heap, (left, right)):
        return call_other(heap, OPERATORS[sign].function, (left, right))
    if sign in ("+", "+=", "|") and bases[0] is bases[1] and bases[0] in (tuple, list, dict):
        if bases[0] is dict and (loses_class(heap, left) or loses_class(heap, right)):
            return NotImplemented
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
    method = read_method(heap, operand, name)
    return call(method, operand, *rest) if method else call_pure(heap, function, operand, *rest)


def read_method(heap: Heap, owner: Any, name: str) -> Any:
    """A special method of the owner's class, if it is Python code that gets hooks. Else None."""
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
    if method := read_method(heap, value, "__bool__"):
        return truth(call(method, value))
    if member(heap, kind, "__bool__") is not ABSENT:
        return bool(call_pure(heap, bool, value))
    return member(heap, kind, "__len__") is ABSENT or bool(size_of(heap, value) > 0)


def convert(heap: Heap, function: Any, *operands: Any) -> Any:
    """A function of numbers, any of which may be followed or be the one element of a proxy."""
    if heap.script and all(type(each) not in PROXIES or _is_number(each) for each in operands):
        numbers = [read_scalar(heap, each) if type(each) in PROXIES else each for each in operands]
        return follow(function, *numbers)
    return function(*operands)


def _is_number(proxy: Any) -> bool:
    return bool(proxy.ndim == 0 and proxy.dtype.kind != "V")


def size_of(heap: Heap, value: Any) -> Any:
    """`len(value)`."""
    if method := read_method(heap, value, "__len__"):
        return operator.index(call(method, value))
    if container_base(type(value)) and not has_python_method(heap, type(value), "__len__"):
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
    return identity(left) is identity(right)


def identity(value: Any) -> Any:
    """The object that `is` compares in place of a proxy or a followed number."""
    kind = type(value)
    if kind is Followed:
        return value.fix()
    if kind in PROXIES and value.ndim == 0 and value.dtype == bool and value.__class__ is np.bool_:
        return np.bool_(truth(value))
    return value._real if kind in PROXIES and value._real is not None else value


@hook
def formatted(value: Any, spec: str, conversion: Any) -> str:
    if conversion is not None:
        value = call(conversion, value)
    result: str = format(value, spec) if type(value) is str else call(format, value, spec)
    return result
