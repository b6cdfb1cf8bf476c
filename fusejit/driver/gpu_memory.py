"""The recorder's and the replays' storage during a call on a GPU."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any
from weakref import WeakValueDictionary

import numpy as np

from fusejit.frontend.recorder import Form, Memory
from fusejit.frontend.tape.overlap import are_disjoint
from fusejit.ir.program import VECTOR_BYTES
from fusejit.runtime.cuda.cupy_calls import call_counterpart, has_counterpart
from fusejit.runtime.cuda.elements import Elements, strided
from fusejit.runtime.cuda.executable import CudaExecutable
from fusejit.runtime.cuda.foreign import Foreign
from fusejit.runtime.cuda.mirrors import Mirrors, common_device
from fusejit.runtime.cuda.residency import Residency
from fusejit.runtime.cuda.results import make_like, on_host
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
        self._mirrors, self.residency = mirrors, mirrors.residency
        # Arrays that compiled loops have used, and so may have stored where other code finds them.
        self._owed: WeakValueDictionary[int, Any] = WeakValueDictionary()
        self._is_handed_over = False

    def allocate(self, form: Form) -> Any:
        array = super().allocate(form)
        self.residency.note_new(array)
        return array

    def readable(self, array: Any) -> Any:
        self.residency.fetch(array)
        return array

    def writable(self, array: Any) -> Any:
        self.residency.lend(array)
        return array

    def escaping(self, array: Any) -> Any:
        if not self._is_handed_over:
            return self.writable(array)
        self.owe(array)
        return array

    def uncover(self, array: Any) -> None:
        if not self._mirrors.stays_hidden(array):
            self.escaping(array)

    def owe(self, array: Any) -> None:
        root = self.root(array)
        self._owed[id(root)] = root

    def uncover_rest(self) -> None:
        while self._owed and not self._is_handed_over:
            with suppress(KeyError):
                self.residency.lend(self._owed.popitem()[1])

    @contextmanager
    def handed_over(self) -> Iterator[None]:
        self._is_handed_over = True
        try:
            yield
        finally:
            self._is_handed_over = False

    def counterpart(
        self, function: Any, args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Callable[..., Any] | None:
        if self._mirrors.library == "cupy" and has_counterpart(function, args, kwargs):
            return lambda *args, **kwargs: call_counterpart(self._mirrors, function, args, kwargs)
        return None

    def run(
        self, executable: CudaExecutable, arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        executable.run_with(self.residency, arrays, scalars)


class _Span:
    """An array on the device that has no counterpart on the host."""

    __slots__ = ("address", "form", "owner")

    def __init__(self, address: int, form: Form, owner: object) -> None:
        self.address, self.form, self.owner = address, form, owner

    @property
    def elements(self) -> Elements:
        form = self.form
        fields = self.address, form.shape, form.strides, form.dtype.itemsize, *form.span
        return tuple.__new__(Elements, fields)


class DirectMemory(GpuMemory):
    """Bare device addresses: the cheap way to replay a call on separate arrays of one stream.

    Guards look only at an array's layout, so they are shown `stand_ins` that many calls share.
    Use it inside its `device`.
    """

    # Only a call that also uses arrays on the host needs one.
    _residency: Residency | None = None

    def __init__(self, arrays: Sequence[Foreign]) -> None:
        self._model, self.device = arrays[0], common_device(arrays)
        self.stand_ins: dict[int, Any] = {}
        self._given: dict[int, _Span] = {}
        for position, (original, _, elements, dtype, is_writeable, _, _, _, _) in enumerate(arrays):
            address, shape, strides, _, _, _ = elements
            stand_in, form = _stand_in(
                position, shape, strides, dtype, address % VECTOR_BYTES, is_writeable
            )
            self.stand_ins[id(original)] = stand_in
            self._given[id(stand_in)] = _Span(address, form, original)

    @staticmethod
    def suits(arrays: Sequence[Foreign]) -> bool:
        if len(arrays) < 2:
            return bool(arrays) and arrays[0].loan is None
        for array in arrays:
            if array.loan is not None or array.stream != arrays[0].stream:
                return False
        return are_disjoint([(array.elements.start, array.elements.stop) for array in arrays])

    def close(self) -> None:
        if self._residency:
            self._residency.close()

    def _span(self, array: Any) -> _Span | None:
        """None for an array on the host, such as a table of constants."""
        return array if type(array) is _Span else self._given.get(id(array))

    def allocate(self, form: Form) -> Any:
        (start, stop), model = form.span, self._model
        allocation = self.device.pool.allocate(stop - start, model.stream, model.keep)
        return _Span(allocation.address - start, form, allocation)

    def view(self, array: Any, form: Form, offset: int) -> Any:
        span = self._span(array)
        return (
            _Span(span.address + offset, form, span.owner)
            if span
            else super().view(array, form, offset)
        )

    def readable(self, array: Any) -> Any:
        if span := self._span(array):
            return on_host(self.device, self._model.stream, span.elements, span.form.dtype)
        if self._residency:
            self._residency.fetch(array)
        return array

    def output(self, array: Any, is_view: bool, writeable: bool) -> Any:
        span = self._span(array)
        if span is None:
            return super().output(array, is_view, writeable)
        if span is not array and not is_view:
            return span.owner
        return make_like(self._model, self.device, span.elements, span.form.dtype, span.owner)

    def run(
        self, executable: CudaExecutable, arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        model, given, addresses = self._model, self._given, []
        for slot in executable.slots:
            if (span := given.get(id(array := arrays[slot]), array)).__class__ is not _Span:
                return self._run_with_host_arrays(executable, arrays, scalars)
            addresses.append(span.address)
        executable.launch(self.device, model.stream, model.keep, addresses, scalars)

    def _run_with_host_arrays(
        self, executable: CudaExecutable, arrays: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        model = self._model
        self._residency = self._residency or Residency(self.device, model.stream, model.keep)
        places = [span.address if (span := self._span(array)) else array for array in arrays]
        executable.run_with(self._residency, places, scalars)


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
