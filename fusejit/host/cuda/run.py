"""One run of a host program whose arrays are on a GPU."""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Sequence
from contextvars import ContextVar
from functools import lru_cache
from typing import Any, Protocol

import numpy as np

from fusejit.host import frame
from fusejit.host.compile import compiled_main
from fusejit.host.compiled import Loaded, Run
from fusejit.host.cuda.kernel import NestKernel
from fusejit.host.cuda.placement import Placement, words_needed
from fusejit.host.linear import LinearForms
from fusejit.host.program import Program
from fusejit.ir.program import VECTOR_BYTES
from fusejit.runtime import counters
from fusejit.runtime.cuda.elements import of_ndarray
from fusejit.runtime.cuda.executable import CudaExecutable
from fusejit.runtime.cuda.residency import Residency, Twin
from fusejit.runtime.memory import address_of
from fusejit.scalars import DTYPES

_START = frame.EXCHANGE * frame.WORD


class Visit(Protocol):
    """What the fused call that a loop belongs to lends it."""

    residency: Residency

    def executable(self, key: Any, phases: tuple[int, ...]) -> CudaExecutable:
        """For a segment whose regions start at these addresses modulo `VECTOR_BYTES`."""

    def note_used(self, array: Any) -> None: ...

    def before_run(self) -> None:
        """Signals wait from here on."""

    def has_signal(self) -> bool: ...

    def after_run(self) -> None:
        """Runs the handlers of those that came, which may raise."""


VISIT: ContextVar[Visit] = ContextVar("visit")


class DeviceLoaded(Loaded):
    def __init__(self, program: Program, function: Callable[[str], Callable[[Run], Any]]) -> None:
        forms = LinearForms(program.body)
        self.placement = Placement(program.body, forms)
        self._words = words_needed(self.placement.steps)
        placed = Program(program.parameters, self.placement.steps)
        super().__init__(compiled_main(placed, forms, {}), function)

    def new_run(self, exchange_words: int, pools: int) -> Run:
        return DeviceRun(self, max(exchange_words, self._words) + 1, pools)


class DeviceRun(Run):
    """The steps that `Placement` adds call its methods, with their operands in the frame."""

    def __init__(self, loaded: DeviceLoaded, exchange_words: int, pools: int) -> None:
        super().__init__(loaded, exchange_words, pools)
        self._placement = loaded.placement
        self._given: list[Any] = []
        # After `take_all`, a loop on the host may fill new arrays without telling the residency.
        self._is_on_host = False

    @property
    def _residency(self) -> Residency:
        return VISIT.get().residency

    def go(self, polls_exit: bool) -> tuple[Any, BaseException | None]:
        visit = VISIT.get()
        self._given = [v for v in self.V if type(v) is np.ndarray and v.dtype in DTYPES]
        visit.before_run()
        try:
            with visit.residency.device:
                found, error = super().go(False)
        except BaseException:
            visit.after_run()
            raise
        finally:
            for array in self._all_arrays():
                visit.note_used(array)
            # What is still alive at the end of the call is copied to the host.
            self._given = []
            for slot in list(self._arrays):
                self._slots[slot] = 0
                self._drop(slot)
        try:
            visit.after_run()
        except BaseException as raised:
            return found, raised
        return found, error

    def _call(self) -> Any:
        is_poll = not self.words[frame.CALL]
        return not VISIT.get().has_signal() if is_poll else super()._call()

    def put(self, slot: int, array: Any) -> bool:
        if not self._is_on_host:
            self._residency.note_new(array)
        return super().put(slot, array)

    def array(self, owner: int, escapes: bool) -> Any:
        VISIT.get().note_used(found := super().array(owner, escapes))
        return found

    def fetched(self, array: Any) -> Any:
        self._residency.fetch(array)
        return array

    def launch(self, number: int) -> bool:
        (key, dtypes), residency = self._placement.segments[number], self._residency
        pointers = self._operands(len(key.translation.regions))
        scalars, at = [], _START + len(pointers) * frame.WORD
        for dtype in dtypes:
            scalars.append(np.frombuffer(memoryview(self.words), dtype, 1, at)[0])
            at += frame.exchange_bytes(dtype)
        executable = VISIT.get().executable(key, tuple(p % VECTOR_BYTES for p in pointers))
        twins = self._twins([pointers[slot] for slot in executable.slots])
        addresses = executable.addresses_in(twins, pointers)
        executable.launch(residency.device, residency.stream, residency.keep, addresses, scalars)
        return True

    def nest(self, number: int) -> bool:
        """Runs element loops as a kernel. The frame is told if the host must run them after all."""
        kernel = self._placement.kernels[number]
        nest, first = kernel.nest, kernel.input_words
        *others, holds = self._operands(len(nest.pointers) + len(nest.counts) + 1, first)
        pointers, counts = others[: len(nest.pointers)], others[len(nest.pointers) :]
        is_done = counts[0] <= 0
        if holds & 1 and not is_done and all(map(self._owners, pointers)):
            twins = self._twins(pointers)
            for at, twin in enumerate(twins):
                self.words[frame.EXCHANGE + first + at] = twin.shift
            written = [
                (twin, of_ndarray(owner))
                for pointer, twin, writes in zip(
                    pointers, twins, nest.pointers.values(), strict=True
                )
                for owner in self._owners(pointer)
                if writes and owner.flags.writeable
            ]
            for twin, elements in written:
                twin.note_written(elements)
            spans = {(e.start + twin.shift, e.stop - e.start) for twin, e in written}
            is_done = self._ran(kernel, counts, spans if nest.may_fail else None)
        self.words[frame.EXCHANGE] = not is_done
        return True

    def _ran(
        self, kernel: NestKernel, counts: Sequence[int], spans: set[tuple[int, int]] | None
    ) -> bool:
        """Whether no trip failed. If one does, the `spans` of device memory are put back."""
        residency, failed = self._residency, ctypes.c_int64()
        device, stream = residency.device, residency.stream
        function, copies = kernel.on(device), []
        if spans is not None:
            copies = [(residency.allocate(size), address, size) for address, size in spans]
            flag = residency.allocate(frame.WORD)
            self.words[frame.EXCHANGE + kernel.words - 1] = flag.address
            device.upload(flag.address, ctypes.addressof(failed), frame.WORD, stream)
            for copy, address, size in copies:
                device.copy(copy.address, address, size, stream)
        table = _addresses(ctypes.addressof(self.words) + _START, kernel.words)
        function.launch(kernel.extents(counts), stream, address_of(table))
        counters.launches.add()
        if spans is not None:
            device.download(ctypes.addressof(failed), flag.address, frame.WORD, stream)
        for copy, address, size in copies if failed.value else ():
            device.copy(address, copy.address, size, stream)
        return not failed.value

    def fetch_element(self, size: int) -> bool:
        self._residency.fetch_bytes(self.words[frame.EXCHANGE], size)
        return True

    def send_element(self, size: int) -> bool:
        self._residency.send_bytes(self.words[frame.EXCHANGE], size)
        return True

    def take(self, are_written: Sequence[bool]) -> bool:
        """Bring the arrays of some pointers to the host, for a loop that runs there."""
        for pointer, writes in zip(self._operands(len(are_written)), are_written, strict=True):
            for owner in self._owners(pointer):
                (self._residency.take if writes else self._residency.fetch)(owner)
        return True

    def take_all(self) -> bool:
        self._is_on_host = True
        for array in self._all_arrays():
            self._residency.take(array)
        return True

    def _all_arrays(self) -> tuple[Any, ...]:
        return (*self._given, *self._arrays.values())

    def _operands(self, count: int, first: int = 0) -> list[int]:
        return self.words[frame.EXCHANGE + first : frame.EXCHANGE + first + count]

    def _owners(self, pointer: int) -> list[Any]:
        """The arrays that it may point into. There are several only if they overlap."""
        return [a for a in self._all_arrays() if (e := of_ndarray(a)).start <= pointer < e.stop]

    def _twins(self, pointers: Sequence[int]) -> list[Twin]:
        """The device's copy of each pointer's array, brought up to date."""
        self._is_on_host = False
        pairs = [(pointer, owner) for pointer in pointers for owner in self._owners(pointer)]
        twins = self._residency.place([(owner, of_ndarray(owner)) for _, owner in pairs])
        by_pointer = {pointer: twin for (pointer, _), twin in zip(pairs, twins, strict=True)}
        return [by_pointer[pointer] for pointer in pointers]


@lru_cache(maxsize=64)
def _addresses(first: int, count: int) -> Any:
    return first + frame.WORD * np.arange(count, dtype=np.int64)
