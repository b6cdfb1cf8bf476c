"""The recorder's and the replays' storage during a call on a GPU."""

from __future__ import annotations

import threading
from collections.abc import Callable, Mapping, Sequence
from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np

from fusejit.frontend.recorder import Form, Memory
from fusejit.frontend.tape.overlap import are_disjoint
from fusejit.ir.program import VECTOR_BYTES
from fusejit.runtime.cuda.cupy_calls import call_counterpart, has_counterpart
from fusejit.runtime.cuda.elements import Elements, strided
from fusejit.runtime.cuda.executable import CudaExecutable
from fusejit.runtime.cuda.foreign import Foreign, make_like
from fusejit.runtime.cuda.mirrors import Mirrors, common_device
from fusejit.runtime.cuda.residency import Residency
from fusejit.runtime.memory import address_of


class GpuMemory(Memory):
    is_device = True

    def run(
        self, executable: CudaExecutable, arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        raise NotImplementedError


class MirroredMemory(GpuMemory):
    """NumPy arrays whose current values may be on the device. It serves any call."""

    def __init__(self, mirrors: Mirrors) -> None:
        self._mirrors, self._residency = mirrors, mirrors.residency

    def allocate(self, form: Form) -> Any:
        array = super().allocate(form)
        self._residency.note_new(array)
        return array

    def readable(self, array: Any) -> Any:
        self._residency.fetch(array)
        return array

    def writable(self, array: Any) -> Any:
        self._residency.lend(array)
        return array

    def counterpart(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Callable[..., Any] | None:
        if self._mirrors.library == "cupy" and has_counterpart(function, args, kwargs):
            return lambda *args, **kwargs: call_counterpart(self._mirrors, function, args, kwargs)
        return None

    def run(
        self, executable: CudaExecutable, arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        executable.run_with(self._residency, arrays, scalars)


class _Span(NamedTuple):
    """An array on the device that has no counterpart on the host."""

    address: int
    form: Form
    owner: object

    @property
    def elements(self) -> Elements:
        form = self.form
        return Elements(self.address, form.shape, form.strides, form.dtype.itemsize, *form.span)


class DirectMemory(GpuMemory):
    """Bare device addresses: the cheap way to replay a call on separate arrays of one stream.

    Guards look only at an array's layout, so they are shown `stand_ins` that many calls share.
    Use it inside the residency's device.
    """

    def __init__(self, arrays: Sequence[Foreign]) -> None:
        self._model = model = arrays[0]
        self.residency = Residency(common_device(arrays), model.stream, model.keep)
        self.stand_ins: dict[int, Any] = {}
        self._given: dict[int, _Span] = {}
        for position, array in enumerate(arrays):
            address, shape, strides = array.elements[:3]
            layout = (shape, strides, array.dtype, address % VECTOR_BYTES, array.is_writeable)
            stand_in, form = _stand_in(position, *layout)
            self.stand_ins[id(array.array)] = stand_in
            self._given[id(stand_in)] = _Span(address, form, array.array)

    @staticmethod
    def suits(arrays: Sequence[Foreign]) -> bool:
        spans = [(array.elements.start, array.elements.stop) for array in arrays]
        return are_disjoint(spans) and len({array.stream for array in arrays}) == 1

    def _span(self, array: Any) -> _Span | None:
        """None for an array on the host, such as a table of constants."""
        return array if type(array) is _Span else self._given.get(id(array))

    def allocate(self, form: Form) -> Any:
        (start, stop), model = form.span, self._model
        allocation = self.residency.device.allocate(stop - start, model.stream, model.keep)
        return _Span(allocation.address - start, form, allocation)

    def view(self, array: Any, form: Form, offset: int) -> Any:
        span = self._span(array)
        return (
            _Span(span.address + offset, form, span.owner)
            if span
            else super().view(array, form, offset)
        )

    def readable(self, array: Any) -> Any:
        span = self._span(array)
        if span is None:
            self.residency.fetch(array)
            return array
        start, stop = span.form.span
        copy = np.empty(stop - start, np.uint8)
        if copy.size:
            device, stream = self.residency.device, self._model.stream
            device.download(address_of(copy), span.address + start, copy.size, stream)
        return np.ndarray(span.form.shape, span.form.dtype, copy, -start, span.form.strides)

    def output(self, array: Any, is_view: bool, writeable: bool) -> Any:
        span = self._span(array)
        if span is None:
            return super().output(array, is_view, writeable)
        if span is not array and not is_view:
            return span.owner
        return make_like(self._model, span.elements, span.form.dtype, span.owner)

    def run(
        self, executable: CudaExecutable, arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        places = [span.address if (span := self._span(array)) else array for array in arrays]
        executable.run_with(self.residency, places, scalars)


@lru_cache(maxsize=64)
def _stand_in(
    position: int,
    shape: tuple[int, ...],
    strides: tuple[int, ...],
    dtype: Any,
    phase: int,
    writeable: bool,
) -> tuple[Any, Form]:
    """One for each position among the arguments. Its pages are never touched, so cost nothing."""
    elements = strided(0, shape, strides, dtype.itemsize)
    memory = np.empty(elements.high - elements.low + VECTOR_BYTES, np.uint8)
    offset = (phase + elements.low - address_of(memory)) % VECTOR_BYTES - elements.low
    array = np.ndarray(shape, dtype, memory, offset, strides)
    array.flags.writeable = writeable
    return array, Form(shape, strides, dtype)


class ThreadsMemory(GpuMemory, threading.local):
    """A replay serves many calls, so it is written to use the memory of the one on its thread."""

    current: Any = None

    def allocate(self, form: Form) -> Any:
        return self.current.allocate(form)

    def view(self, array: Any, form: Form, offset: int) -> Any:
        return self.current.view(array, form, offset)

    def readable(self, array: Any) -> Any:
        return self.current.readable(array)

    def output(self, array: Any, is_view: bool, writeable: bool) -> Any:
        return self.current.output(array, is_view, writeable)

    def run(
        self, executable: CudaExecutable, arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        self.current.run(executable, arrays, scalars)
