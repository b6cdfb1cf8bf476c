"""Models of the builtins and of the library's C functions, which do the same work through hooks.

A function that has no model here is called as unread code, which is right but ends a segment.
"""

from __future__ import annotations

import abc
import builtins
import cmath
import copy
import copyreg
import functools
import itertools
import math
import operator
import random
import sys
import time
import types
from collections import OrderedDict, defaultdict, deque
from collections.abc import Iterator
from typing import Any

import numpy as np

from fusejit.frontend.code.sites import users_frame
from fusejit.frontend.numpy.dispatch import NO_KERNEL, READS_ALL, call_numpy
from fusejit.frontend.numpy.library import plain
from fusejit.frontend.numpy.nesting import container_base, leaves, map_leaves
from fusejit.frontend.python import operators, subscripts
from fusejit.frontend.python.attributes import attribute, class_of, store_attribute
from fusejit.frontend.python.bulk import is_bulky
from fusejit.frontend.python.calls import (
    call,
    call_other,
    call_pure,
    callback,
    construct,
    hooked,
    models,
    unless_long,
)
from fusejit.frontend.python.containers import contents, live_items
from fusejit.frontend.python.data import PROXIES, SELF_SUFFICIENT, arguments
from fusejit.frontend.python.heap import Heap
from fusejit.frontend.python.iteration import iterable, step
from fusejit.frontend.python.members import has_python_method, member
from fusejit.frontend.python.operators import (
    OPERATORS,
    binary,
    by_special_method,
    convert,
    truth,
)
from fusejit.frontend.python.overlay import DictView
from fusejit.frontend.python.statements import as_dict, keys
from fusejit.frontend.replay.objects import is_plain_class
from fusejit.frontend.replay.values import ABSENT, is_value
from fusejit.frontend.replay.varying import Followed, fixed, follow


def _public(*modules: Any) -> list[Any]:
    found = (value for each in modules for name, value in vars(each).items() if name[0] != "_")
    return [value for value in found if isinstance(value, types.BuiltinFunctionType)]


# Numbers

_SPECIAL = {float: "float", int: "int", complex: "complex", round: "round"}
_SPECIAL |= {math.floor: "floor", math.ceil: "ceil", math.trunc: "trunc", operator.index: "index"}


@models(*_public(math, cmath), *_SPECIAL)
def _of_numbers(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    args = tuple(map(heap.wrap, args))
    if kwargs or not SELF_SUFFICIENT.issuperset(map(type, args)):
        name = _SPECIAL.get(function)
        if name and not kwargs and has_python_method(heap, type(args[0]), f"__{name}__"):
            return by_special_method(heap, function, f"__{name}__", *args)
        return call_pure(heap, function, *args, **kwargs)
    if function is round and len(args) > 1 and type(args[0]) in PROXIES:
        return function(*args)
    return convert(heap, function, *args)


@models(math.fsum, math.dist)
@unless_long(count=2)
def _of_sequences(heap: Heap, function: Any, /, *args: Any) -> Any:
    return call_pure(heap, function, *([*iterable(each)] for each in args))


@models(sum, math.prod)
@unless_long()
def _total(heap: Heap, function: Any, values: Any, /, start: Any = ABSENT) -> Any:
    total, values = int(function is not sum) if start is ABSENT else start, iter(iterable(values))
    # `sum` compensates its rounding until it meets anything but a number, so it gets those whole.
    numbers, rest = [total], []
    for value in values if isinstance(total, int | float | str) else ():
        if not (is_value(value) or type(value) is Followed):
            rest.append(value)
            break
        numbers.append(value)
    total = follow(_sum if function is sum else _product, *numbers) if numbers[1:] else total
    for value in itertools.chain(rest, values):
        total = binary(total, value, "+" if function is sum else "*")
    return total


def _sum(start: Any, *numbers: Any) -> Any:
    return sum(numbers, start)


def _product(start: Any, *numbers: Any) -> Any:
    return math.prod(numbers, start=start)


class _Ordered:
    """A sort key that is compared through the hooks."""

    def __init__(self, function: Any, value: Any) -> None:
        self.key = value if function is None else call(function, value)

    def __lt__(self, other: _Ordered) -> bool:
        return truth(binary(self.key, other.key, "<"))

    def __gt__(self, other: _Ordered) -> bool:
        return truth(binary(self.key, other.key, ">"))


@models(min, max, sorted)
@unless_long()
def _ordering(heap: Heap, function: Any, /, *args: Any, key: Any = None, **kwargs: Any) -> Any:
    if len(args) == 1:
        args = ([*iterable(args[0])],)
    if key is None and all(map(is_value, args[0] if len(args) == 1 else args)):
        return function(*args, **kwargs)
    return function(*args, key=functools.partial(_Ordered, key), **kwargs)


# Operators and special methods

for _sign, _operator in OPERATORS.items():
    models(_operator.function)(lambda heap, _, a, b, /, sign=_sign: binary(a, b, sign))
for _function, _hook in {
    bool: lambda value=False: truth(value),
    operator.truth: truth,
    operator.not_: lambda value: not truth(value),
    operator.is_: operators.is_same,
    operator.is_not: lambda a, b: not operators.is_same(a, b),
    operator.contains: lambda container, value: subscripts.is_in(value, container),
    operator.getitem: subscripts.item,
    operator.setitem: lambda owner, key, value: subscripts.store_item(value, owner, key),
    setattr: lambda owner, name, value: store_attribute(value, owner, name),
    abs: lambda value: operators.unary(value, "abs"),
    **{
        getattr(operator, name): functools.partial(operators.unary, name=name)
        for name in ("abs", "neg", "pos", "invert")
    },
}.items():
    models(_function)(lambda heap, _, /, *args, hook=_hook: hook(*args))


@models(pow)
def _power(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    is_plain = len(args) == 2 and not kwargs
    return binary(args[0], args[1], "**") if is_plain else call_pure(heap, pow, *args, **kwargs)


@models(len)
def _length(heap: Heap, function: Any, value: Any, /) -> Any:
    return operators.size_of(heap, value)


@models(str, repr, format)
def _special(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if kwargs or len(args) != 1 + (function is format) or type(args[0]) in SELF_SUFFICIENT:
        return call_pure(heap, function, *args, **kwargs)
    return by_special_method(heap, function, f"__{function.__name__}__", *args)


@models(hash)
def _hash(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    found = fixed(_special(heap, hash, *args, **kwargs))
    if not isinstance(found, int):
        raise TypeError("__hash__ method should return an integer")
    # Python keeps what `__hash__` gives if that fits a word, and -1 means an error.
    return int(found) if found != -1 and -sys.maxsize - 1 <= found <= sys.maxsize else hash(found)


models(range, chr, ord, bin, hex, oct, ascii)(call_pure)
models(np.finfo, np.iinfo, np.errstate, np.dtype)(call_pure)


@models(memoryview, bytearray, bytes)
def _bytes_of(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is bytes and all(map(is_value, args)):
        return function(*args, **kwargs)
    return call_other(heap, function, args, kwargs, NO_KERNEL)


# Types and attributes


@models(type)
def _type(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return class_of(heap, args[0]) if len(args) == 1 else call_other(heap, type, args, kwargs)


@models(isinstance)
def _is_instance(heap: Heap, function: Any, value: Any, kinds: Any, /) -> bool:
    if type(kinds) in (tuple, types.UnionType):
        options = getattr(kinds, "__args__", kinds)
        return any(_is_instance(heap, function, value, kind) for kind in options)
    cls = class_of(heap, value)
    if type(kinds) is abc.ABCMeta:
        # A class may be registered with it between two calls.
        return heap.read("", issubclass, cls, kinds) or (
            cls is type(value) and isinstance(value, kinds)
        )
    if type(check := member(heap, type(kinds), "__instancecheck__")) is types.FunctionType:
        return cls is kinds or truth(call(check, kinds, value))
    if type(value) in PROXIES and isinstance(kinds, type):
        return issubclass(cls, kinds)
    return isinstance(value, kinds)


@models(id)
def _identity(heap: Heap, function: Any, value: Any, /) -> int:
    heap.refuse("it uses an object's address")
    if type(value) in PROXIES and value._real is None:
        heap.settle("it uses an array's address")
        return id(heap.escape()(value))
    return id(value._real if type(value) in PROXIES else fixed(value))


@models(getattr, hasattr)
def _attribute(heap: Heap, function: Any, owner: Any, name: Any, /, *default: Any) -> Any:
    if not isinstance(name, str):
        return function(owner, name)
    try:
        found = attribute(owner, name)
    except AttributeError:
        if function is getattr and not default:
            raise
        return default[0] if default else False
    return found if function is getattr else True


@models(vars, globals)
def _namespace(heap: Heap, function: Any, /, *args: Any) -> Any:
    frame = users_frame(sys._getframe())
    if function is globals:
        return heap.namespace(frame.f_globals)
    if args and not hasattr(args[0], "__dict__"):
        return vars(*args)
    return attribute(args[0], "__dict__") if args else dict(frame.f_locals)


@models(copy.copy, copy.deepcopy)
def _copy(heap: Heap, function: Any, value: Any, /, *args: Any, **kwargs: Any) -> Any:
    if type(proxy := heap.wrap(value)) in PROXIES and not (args or kwargs):
        return copy.copy(proxy)
    if is_bulky(heap, value):
        return call_other(heap, function, (value, *args), kwargs)
    return (hooked(heap, function) or function)(value, *args, **kwargs)


@models(object.__reduce_ex__)
def _reduce(heap: Heap, function: Any, value: Any, protocol: int, /) -> Any:
    """How `copy` takes an ordinary instance apart."""
    cls = type(value)
    names = ("__reduce__", "__getstate__", "__getnewargs__", "__getnewargs_ex__")
    has_slots = any(vars(base).get("__slots__") for base in cls.__mro__)
    is_plain = is_plain_class(cls) and not isinstance(value, tuple | types.SimpleNamespace)
    if has_slots or not (is_plain and cls.__dictoffset__) or has_python_method(heap, cls, *names):
        return call_other(heap, function, (value, protocol))
    return copyreg.__newobj__, (cls,), attribute(value, "__dict__")  # type: ignore[attr-defined]


@models(type.__call__)
def _construct(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    return construct(heap, *args, **kwargs)


_ERRORS = [
    c for c in vars(builtins).values() if isinstance(c, type) and issubclass(c, BaseException)
]


@models(object.__new__, object.__init__, list.__new__, dict.__new__, staticmethod, classmethod)
@models(property, types.MethodType, itertools.repeat)
@models(operator.itemgetter, operator.attrgetter, itertools.count)
@models(types.SimpleNamespace, types.SimpleNamespace.__new__, types.SimpleNamespace.__init__)
@models(*(method for cls in _ERRORS for method in (cls.__new__, cls.__init__)))
def _holding(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    """A function that only keeps what it is given."""
    return function(*args, **kwargs)


# Iterators and containers


def _wrapped(values: Any) -> Iterator[Any]:
    """An iterator that holds no tuple, in which a proxy could not be replaced."""
    values = iterable(values)
    return iter(list(values) if type(values) is tuple else values)


@models(zip, itertools.chain, itertools.product, itertools.zip_longest, itertools.pairwise)
@models(list, tuple, itertools.cycle)
@unless_long(count=2)
def _of_iterables(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is tuple and len(args) == 1 and type(args[0]) is tuple:
        return args[0]
    return function(*map(_wrapped, args), **kwargs)


@models(enumerate, itertools.islice, itertools.permutations, itertools.combinations, deque)
@models(itertools.combinations_with_replacement, itertools.tee)
@unless_long()
def _of_iterable(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if "iterable" in kwargs:
        kwargs["iterable"] = _wrapped(kwargs["iterable"])
    return function(*map(_wrapped, args[:1]), *map(fixed, args[1:]), **kwargs)


@models(np.ndindex)
def _index_tuples(heap: Heap, function: Any, /, *shape: Any) -> Any:
    found = arguments(heap, shape, {})
    if found is None:
        return call_other(heap, function, shape)
    # NumPy checks the extents, and Python's own iterator needs no hook.
    function(*(shape := map_leaves(found[0], plain)))
    return itertools.product(*map(range, leaves(shape)))


@models(tuple.__new__)
def _new_tuple(heap: Heap, function: Any, cls: type, /, *args: Any) -> Any:
    return function(cls, *map(iterable, args))


@models(set, frozenset)
@unless_long()
def _set(heap: Heap, function: Any, /, *args: Any) -> Any:
    return function(*map(keys, args))


@models(dict, OrderedDict, defaultdict)
@unless_long(count=2)
def _dict(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    factory = args[: function is defaultdict]
    return function(*factory, *map(as_dict, args[len(factory) :]), **kwargs)


@models(vars(dict)["fromkeys"])
@unless_long()
def _from_keys(heap: Heap, function: Any, names: Any, value: Any = None, /) -> Any:
    return function(keys(names), value)


@models(vars(itertools.chain)["from_iterable"])
@unless_long()
def _flatten(heap: Heap, function: Any, values: Any, /) -> Any:
    return function(map(_wrapped, iterable(values)))


@models(map, functools.reduce, itertools.starmap, filter)
@unless_long(first=1)
def _applying(heap: Heap, function: Any, action: Any, /, *args: Any, **kwargs: Any) -> Any:
    if function is filter:
        return filter(lambda x: truth(call(action, x) if action else x), *map(_wrapped, args))
    if function is itertools.starmap:
        return function(callback(action), map(iterable, iterable(*args)))
    count = len(args) if function is map else 1
    return function(callback(action), *map(_wrapped, args[:count]), *args[count:], **kwargs)


@models(itertools.accumulate)
@unless_long()
def _accumulate(heap: Heap, function: Any, iterable: Any, func: Any = None, **kwargs: Any) -> Any:
    return function(_wrapped(iterable), callback(func or operator.add), **kwargs)


@models(any, all)
@unless_long()
def _quantified(heap: Heap, function: Any, values: Any, /) -> Any:
    return function(map(truth, iterable(values)))


@models(iter)
@unless_long()
def _iterator(heap: Heap, function: Any, value: Any, /, *sentinel: Any) -> Any:
    if sentinel:
        return iter(callback(value), *sentinel)
    return value if hasattr(type(value), "__next__") else _wrapped(value)


@models(next)
def _next(heap: Heap, function: Any, iterator: Any, /, *default: Any) -> Any:
    try:
        return step(iterator)
    except StopIteration:
        if not default:
            raise
    return default[0]


@models(reversed)
@unless_long()
def _reversed(heap: Heap, function: Any, value: Any, /) -> Any:
    if type(value) is DictView:
        return live_items(heap, value.table, value.name, is_reversed=True)
    base = container_base(type(value))
    if base and not has_python_method(heap, type(value), "__reversed__"):
        if base in (list, deque) and heap.is_outside(value):
            return live_items(heap, value, "values", is_reversed=True)
        items = contents(heap, value)
        return reversed(list(items) if isinstance(items, tuple) else items)
    return by_special_method(heap, reversed, "__reversed__", value)


@models(operator.itemgetter.__call__, operator.attrgetter.__call__)
def _getter(heap: Heap, function: Any, getter: Any, value: Any, /) -> Any:
    """A call of an `itemgetter` or an `attrgetter`."""
    found = [
        subscripts.item(value, part)
        if type(getter) is operator.itemgetter
        else functools.reduce(attribute, part.split("."), value)
        for part in (
            heap.read("", _parts_of, getter) if heap.is_outside(getter) else _parts_of(getter)
        )
    ]
    return found[0] if len(found) == 1 else tuple(found)


def _parts_of(getter: Any) -> Any:
    return getter.__reduce__()[1]


# Calls that touch no array, and so need not end a segment


@models(time.time, time.perf_counter, time.monotonic, time.process_time, time.thread_time)
@models(time.time_ns, time.perf_counter_ns, time.monotonic_ns, time.process_time_ns)
@models(print, random.random, random.getrandbits)
@models(*(getattr(random.Random, n) for n in ("uniform", "gauss", "randint", "randrange")))
def _unrepeatable(heap: Heap, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    found = arguments(heap, args, kwargs)
    if found is None:
        is_shown = any(type(heap.wrap(each)) in PROXIES and each.size > 1 for each in args)
        reason = READS_ALL if is_shown else None
        return call_other(heap, function, args, kwargs, reason)
    heap.refuse(f"it calls {function.__name__}")
    return function(*found[0], **found[1])


@models(np.fromfunction)
def _from_function(heap: Heap, creator: Any, function: Any, /, *args: Any, **kwargs: Any) -> Any:
    if found := arguments(heap, args, kwargs):
        args = (callback(function), *found[0])
        return call_numpy(sys._getframe(), creator, args, found[1])
    return call_other(heap, creator, (function, *args), kwargs, NO_KERNEL)
