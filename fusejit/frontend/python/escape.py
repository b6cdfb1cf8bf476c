"""Takes the proxies out of a value that the call made, when other code is about to see it."""

from __future__ import annotations

import functools
import gc
from collections.abc import Callable, Container, Iterator
from types import (
    CellType,
    CodeType,
    FrameType,
    FunctionType,
    GeneratorType,
    MemberDescriptorType,
    ModuleType,
    TracebackType,
)
from typing import Any

import numpy as np

from fusejit.frontend.code.bytecode import is_rewritten
from fusejit.frontend.code.liveness import variables_of
from fusejit.frontend.code.packages import package_of
from fusejit.frontend.numpy.array import Carrier, Recorded
from fusejit.frontend.numpy.attributes import BoundMethod, Flags
from fusejit.frontend.numpy.nesting import container_base, is_bulk_of_atoms, is_numbers, retupled
from fusejit.frontend.python.cursors import ITERATOR_MODULES
from fusejit.frontend.python.overlay import DictView, copy_of, field_of, refill
from fusejit.frontend.replay.values import ABSENT, by_type, is_scalar_type, namespace_of
from fusejit.frontend.replay.varying import Followed

_LEAVES = (type, ModuleType, CodeType, np.ndarray)


class Escape:
    """`real(proxy)` gives a true array, and `enter(object)` says whether to look inside one.

    It never does if the object's identity is among those `outside`.
    Objects that can be changed are changed in place, so that they keep their identities.
    """

    def __init__(
        self,
        real: Callable[[Any], Any],
        enter: Callable[[Any], bool],
        outside: Container[int],
        tuples: dict[int, tuple[Any, Any]],
    ) -> None:
        self._real, self._enter, self._tuples = real, enter, dict(tuples)
        self._outside, self._waiting = outside, list[Any]()

    def __call__(self, value: Any) -> Any:
        value = self._value(value)
        while self._waiting:
            self._mend(self._waiting.pop())
        return value

    def _value(self, value: Any) -> Any:
        kind = type(value)
        if is_scalar_type(kind) or issubclass(kind, _LEAVES):
            return value
        if issubclass(kind, Recorded):
            return self._real(value)
        if issubclass(kind, Carrier):
            return self._real(value._array)
        if kind is Followed:
            return value.value
        if kind is Flags:
            return self._real(value._array).flags
        if kind is slice:
            return slice(*map(self._value, (value.start, value.stop, value.step)))
        if kind is BoundMethod:
            return getattr(self._real(value.__self__), value.__name__)
        if kind is DictView:
            return value.of(value.table)
        if issubclass(kind, tuple | frozenset):
            if id(value) not in self._tuples:
                self._tuples[id(value)] = value, self._rebuilt(value)
            return self._tuples[id(value)][1]
        # xarray runs on proxies by design, and the driver takes them out of its objects.
        if package_of(kind.__module__) not in ("xarray", "fusejit") and self._enter(value):
            self._waiting.append(value)
        return value

    def _rebuilt(self, value: Any) -> Any:
        items = self._changed(copy_of(value))
        if items is None:
            return value
        return retupled(value, items) if isinstance(value, tuple) else frozenset(items)

    def _changed(self, values: Any) -> list[Any] | None:
        """Some values with their proxies replaced, or None if they have none."""
        if is_numbers(values) or is_bulk_of_atoms(values, self._outside):
            return None
        items = [*map(self._value, values)]
        return None if all(new is old for new, old in zip(items, values, strict=True)) else items

    def _mend(self, holder: Any) -> None:
        kind: Any = type(holder)
        if issubclass(kind, dict):
            pairs = copy_of(holder)
            keys, values = self._changed([*pairs]), self._changed([*pairs.values()])
            if keys or values:
                refill(holder, dict(zip(keys or pairs, values or pairs.values(), strict=True)))
        elif container_base(kind):
            if items := self._changed(copy_of(holder)):
                refill(holder, items)
        elif kind is FrameType:
            self._mend_frame(holder)
        elif kind is functools.partial:
            parts = (holder.func, holder.args, holder.keywords, vars(holder))
            holder.__setstate__(self._value(parts))
        else:
            for part in _parts(holder):
                self._value(part)
        for descriptor in _fields_of(kind):
            old = field_of(holder, descriptor)
            if old is not ABSENT and (new := self._value(old)) is not old:
                descriptor.__set__(holder, new)
        if kind.__dictoffset__:
            self._value(namespace_of(holder))

    def _mend_frame(self, frame: FrameType) -> None:
        if is_rewritten(frame.f_code):
            with variables_of(frame) as variables:
                for name, old in list(variables.items()):
                    if (new := self._value(old)) is not old:
                        variables[name] = new


def _parts(holder: Any) -> Iterator[Any]:
    """What one of Python's own objects holds, and cannot be given another of."""
    kind = type(holder)
    if kind is FunctionType:
        yield from (holder.__closure__, holder.__kwdefaults__)
    elif kind is TracebackType:
        yield from (holder.tb_frame, holder.tb_next)
    elif issubclass(kind, BaseException):
        yield from (holder.__traceback__, holder.__cause__, holder.__context__)
        yield getattr(holder, "exceptions", None)
    elif kind.__module__ in ITERATOR_MODULES and not kind.__dictoffset__ and kind is not CellType:
        yield holder.gi_frame if kind is GeneratorType else None
        for part in gc.get_referents(holder):
            if type(part) is tuple:
                # It may have empty places, as in `itertools.product`, and reading one crashes.
                yield from gc.get_referents(part)
            elif type(part) is not FunctionType:
                yield part


@by_type
def _fields_of(kind: type) -> list[Any]:
    """The descriptors of the places, other than a dict, in which an instance holds values."""
    special = {
        CellType: "cell_contents",
        FunctionType: "__defaults__",
        BaseException: "args",
        StopIteration: "value",
    }
    fields = [vars(base)[special[base]] for base in kind.__mro__ if base in special]
    return fields + [
        member
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for member in vars(base).values()
        if isinstance(member, MemberDescriptorType)
    ]
