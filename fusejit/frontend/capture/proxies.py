"""What NumPy's handlers are given for a region's arrays and numbers, and the way back."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from fusejit.frontend.capture import sequences
from fusejit.frontend.capture.arithmetic import apply, sample
from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.conversions import beside_arrays
from fusejit.frontend.capture.integers import fixed, hint, is_fixable
from fusejit.frontend.capture.support import CHANGING_SHAPE
from fusejit.frontend.capture.values import (
    NUMBERS,
    Array,
    Base,
    Drift,
    Invariant,
    Lazy,
    Memory,
    NeedsConstant,
    NoKernel,
    Reduced,
    Refusal,
    Selected,
    Value,
    forced,
    identity,
    is_constant,
    is_number,
    parts_of,
    type_of,
    with_parts,
)
from fusejit.frontend.numpy.array import Recorded, RecordedScalar, view_of
from fusejit.frontend.numpy.selection import Selection, is_unresolved
from fusejit.frontend.tape.forms import Form
from fusejit.frontend.tape.ops import Buffer, Varying, View
from fusejit.frontend.tape.session import Session
from fusejit.host.program import INT64


def _arithmetic(function: Any, is_reflected: bool = False) -> Callable[[Changing, Any], Any]:
    """A handler may work on a float, as `np.gradient` doubles its spacing."""

    def method(own: Changing, other: Any) -> Any:
        is_number = isinstance(other, Changing) or type(other) in NUMBERS
        if not (is_number and isinstance(own.value, float | np.floating)):
            return NotImplemented
        operands = own.number, other.number if isinstance(other, Changing) else other
        return Changing(own._c, apply(own._c, function, *operands[:: -1 if is_reflected else 1]))

    return method


class Changing(Varying):
    """A number that kernels are given at each launch."""

    ndim, shape, size = 0, (), 1

    def __init__(self, c: Capture, number: Value) -> None:
        self._c, self.number, self.name = c, number, str(id(self))
        self.value = hint(number) if isinstance(number, Invariant) else sample(number)

    @property
    def is_fixable(self) -> bool:
        return is_fixable(self.number, Drift.STABLE)

    def fix(self) -> Any:
        return fixed(self._c, self.number)

    def can_be_fixed(self) -> bool:
        try:
            self.fix()
        except Refusal:
            return False
        return True

    def __index__(self) -> int:
        return operator.index(self.fix())

    def __float__(self) -> float:
        return float(self.fix())

    def __bool__(self) -> bool:
        return bool(self.fix())

    def __eq__(self, other: object) -> bool:
        return bool(self.fix() == other)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Any:
        return np.array(self.fix(), dtype)

    __hash__ = object.__hash__
    __add__, __radd__ = _arithmetic(operator.add), _arithmetic(operator.add, True)
    __sub__, __rsub__ = _arithmetic(operator.sub), _arithmetic(operator.sub, True)
    __mul__, __rmul__ = _arithmetic(operator.mul), _arithmetic(operator.mul, True)


class Proxies:
    def __init__(self, c: Capture, session: Session) -> None:
        self._c, self._session = c, session
        # Each base has a new buffer in each segment, since what is known of a buffer's contents
        # holds only along one path. A selection keeps its own.
        self.buffers: dict[Base, Buffer] = {}
        self.bases: dict[Buffer, Base] = {}
        self.numbers: dict[object, Changing] = {}
        # The arguments of the call that is being recorded, by the identities of their proxies.
        self.originals: dict[int, tuple[Recorded, Value]] = {}

    def base_of(self, buffer: Buffer) -> Base:
        if buffer not in self.bases:
            form = buffer.form
            if buffer.storage is None:
                base = Base(Memory(), form.dtype, form.shape, form.strides)
                self.buffers[base] = buffer
            else:
                base = self._c.guards.load("{}", buffer.storage).base
            self.bases[buffer] = base
        return self.bases[buffer]

    def _buffer(self, base: Base) -> Buffer:
        if base not in self.buffers:
            buffer = Buffer(self._form(base))
            buffer.settled, buffer.name = True, base.name
            near = [b for other, b in self.buffers.items() if other.memory.may_alias(base.memory)]
            group = list(dict.fromkeys([buffer, *(p for b in near for p in (b, *b.peers))]))
            for member in group if near else ():
                member.peers = tuple(other for other in group if other is not member)
                member.written = max(other.written for other in group)
            self.buffers[base], self.bases[buffer] = buffer, base
        return self.buffers[base]

    def _form(self, array: Array | Base) -> Form:
        if not all(map(is_fixable, array.shape + array.strides)):
            raise NeedsConstant(CHANGING_SHAPE)
        return Form(fixed(self._c, array.shape), fixed(self._c, array.strides), array.dtype)

    def proxy_of(self, value: Value, fixes: bool) -> Any:
        """What a handler is given for a value. With `fixes`, numbers become constants."""
        c = self._c
        if isinstance(value, Reduced) and value.loaded is None:
            return self._wrapped(value, value.array, RecordedScalar)
        if isinstance(value, Array | Lazy):
            array = forced(value)
            return self._wrapped(array, array, Recorded)
        if isinstance(value, Selected) and value.recorded is not None:
            self.originals[id(value.recorded)] = value.recorded, value
            return value.recorded
        if is_constant(value):
            return value
        if type(value) in (tuple, slice):
            return with_parts(value, (self.proxy_of(part, fixes) for part in parts_of(value)))
        if type_of(value) is list:
            # A list of integers is likely to be an index or a shape.
            items = sequences.items(c, value)
            return [self.proxy_of(item, fixes or type_of(item) is int) for item in items]
        if is_number(value):
            number = beside_arrays(c, c.loaded(value), ())
            if fixes and is_fixable(number):
                return fixed(c, number)
            return self.numbers.setdefault(identity(number), Changing(c, number))
        if type_of(value) is str:
            return fixed(c, value)
        raise NoKernel(f"kernels do not take operands of type {type_of(value).__name__}")

    def _wrapped(self, value: Value, array: Array, kind: type[Recorded]) -> Recorded:
        base = array.base
        if not all(map(is_fixable, base.shape + base.strides)) and base.pointer is not None:
            # Only a part of constant shape is used.
            pointer = self._c.compute("add", INT64, base.pointer, np.int64(array.offset))
            part = Base(base.memory, array.dtype, array.shape, array.strides, pointer, base.name)
            array = Array.of(part, False, array.writeable)
        view = View(self._buffer(array.base), self._form(array), array.offset)
        # Views of it must find something that they are views of.
        owner = None if array.is_owner is True else Recorded(self._session, view.buffer.whole)
        recorded = kind(self._session, view, owner, array.writeable)
        self.originals[id(recorded)] = recorded, value
        return recorded

    def value_of(self, result: Any) -> Value:
        """Of what a handler has given."""
        if id(result) in self.originals:
            return self.originals[id(result)][1]
        if type(result) in (tuple, list):
            items = tuple(map(self.value_of, result))
            return items if type(result) is tuple else sequences.new_list(self._c, items)
        if isinstance(result, Changing):
            return result.number
        if is_unresolved(result):
            return self._selected(result)
        if issubclass(type(result), Recorded):
            view = view_of(self._session, result)
            if not view.buffer.form.size:
                raise NoKernel("its result is empty")
            form, is_owner = view.form, result._base is None
            array = Array(
                self.base_of(view.buffer),
                form.dtype,
                form.shape,
                form.strides,
                view.offset,
                is_owner,
                result._writeable,
            )
            return Reduced(array) if type(result) is RecordedScalar else array
        if result is None or is_number(result) or isinstance(result, np.dtype | str):
            return result
        raise NoKernel(f"it gives an object of type {type(result).__name__}")

    def _selected(self, selection: Selection) -> Selected:
        if selection._base is not None:
            raise NoKernel("it is a view of a selection by a mask")
        mask = selection._mask
        parts = self.value_of((selection._values, mask.array))
        return Selected(f"{{}}[{':, ' * mask.before}{{}}]", parts, selection)
