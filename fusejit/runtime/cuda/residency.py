"""Keeps arrays on the device for the length of one call, and copies only what is needed.

A *twin* is a range of host memory with its copy on the device. Arrays that overlap share one,
so kernels see the same aliasing as the host does. Only the elements of written arrays are
copied back, since the bytes between them may be another thread's.
"""

import threading
import weakref
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.ir.program import VECTOR_BYTES
from fusejit.runtime.cuda.calls import DEFAULT_STREAM
from fusejit.runtime.cuda.device import Device
from fusejit.runtime.cuda.elements import Elements, byte_range, of_ndarray
from fusejit.runtime.cuda.pool import Allocation
from fusejit.runtime.memory import address_of


@dataclass(eq=False)
class Twin:
    """The host's bytes from `start` to `stop` lie `shift` bytes further on in device memory.

    `owner` keeps the device's memory alive. `host` gives the owner of the host's, or None once
    that is gone and its addresses may be reused. At most one side is ahead of the other.
    """

    start: int
    stop: int
    shift: int
    owner: object
    host: Callable[[], object]
    host_is_ahead: bool = False
    device_is_ahead_in: set[Elements] = field(default_factory=set)

    def note_written(self, elements: Elements) -> None:
        """By a kernel."""
        self.device_is_ahead_in.add(elements)


class Residency:
    """All of its device work goes to `stream`, which `keep` keeps alive."""

    def __init__(self, device: Device, stream: int = DEFAULT_STREAM, keep: object = None) -> None:
        self.device, self.stream, self.keep = device, stream, keep
        self._twins: list[Twin] = []
        self._lent: dict[tuple[int, int], Callable[[], object]] = {}
        self._lock = threading.RLock()

    def allocate(self, size: int) -> Allocation:
        self._drop_the_dead()
        with self.device:
            return self.device.pool.allocate(size, self.stream, self.keep)

    def track(self, twin: Twin) -> None:
        with self._lock:
            self._twins.append(twin)

    def note_new(self, array: NDArray[Any]) -> None:
        """Gives an array that holds nothing yet its twin, with no copy."""
        elements = of_ndarray(array)
        self.track(self._new_twin(elements.start, elements.stop, array))

    def place(self, arrays: Sequence[tuple[NDArray[Any], Elements]]) -> list[Twin]:
        """Makes the device current for some elements of each array."""
        with self._lock:
            twins = [self._covering(*pair) for pair in arrays]
            if not all(twin in self._twins for twin in twins):
                # Covering a later array merged an earlier one's twin away.
                twins = [self._covering(*pair) for pair in arrays]
            for twin in twins:
                self.upload(twin)
        return twins

    def fetch(self, array: NDArray[Any]) -> None:
        """Makes the host's array current."""
        with self._lock:
            for twin in self._overlapping(of_ndarray(array)):
                self._download(twin)

    def fetch_all(self) -> None:
        with self._lock:
            for twin in self._twins:
                self._download(twin)

    def take(self, array: NDArray[Any]) -> None:
        """Makes the host's array current, for code that writes it before the next kernel."""
        with self._lock:
            for twin in self._overlapping(of_ndarray(array)):
                self._hand_to_host(twin)

    def take_all(self) -> None:
        with self._lock:
            for twin in self._twins:
                self._hand_to_host(twin)

    def fetch_bytes(self, address: int, size: int) -> None:
        """Makes one element current on the host, whatever the rest of its array is."""
        for twin in self._overlapping(byte_range(address, address + size)):
            if twin.device_is_ahead_in:
                self.device.download(address, address + twin.shift, size, self.stream)

    def send_bytes(self, address: int, size: int) -> None:
        """After the host has written one element."""
        for twin in self._overlapping(byte_range(address, address + size)):
            if not twin.host_is_ahead:
                self.device.upload(address + twin.shift, address, size, self.stream)

    def lend(self, array: NDArray[Any]) -> None:
        """Keeps the host's array current from now on, for code that may read or write it."""
        elements = of_ndarray(array)
        with self._lock:
            self._lent[elements.start, elements.stop] = _anchor(array)
            self.return_loans(self._overlapping(elements))

    def return_loans(self, twins: Iterable[Twin]) -> None:
        """Hands the host whichever of these twins it has been lent."""
        with self._lock:
            self._lent = {span: host for span, host in self._lent.items() if host() is not None}
            for twin in twins if self._lent else ():
                if any(start < twin.stop and twin.start < stop for start, stop in self._lent):
                    self._hand_to_host(twin)

    def return_all_loans(self) -> None:
        self.return_loans(self._twins)

    def close(self) -> None:
        """Makes all host memory that is still in use current, and lets go of the device's."""
        if self._twins:
            self.fetch_all()
        self._twins, self._lent = [], {}

    def upload(self, twin: Twin) -> None:
        if twin.host_is_ahead and (size := twin.stop - twin.start):
            with self.device:
                self.device.upload(twin.start + twin.shift, twin.start, size, self.stream)
        twin.host_is_ahead = False

    def _hand_to_host(self, twin: Twin) -> None:
        if twin.host() is not None:
            self._download(twin)
            twin.host_is_ahead = True

    def _download(self, twin: Twin) -> None:
        # Held, so that the collector cannot free the memory in mid-copy.
        host = twin.host()
        while host is not None and twin.device_is_ahead_in:
            elements = twin.device_is_ahead_in.pop()
            size, source = elements.stop - elements.start, elements.start + twin.shift
            with self.device:
                if size and elements.has_gaps:
                    staging = np.empty(size, np.uint8)
                    self.device.download(address_of(staging), source, size, self.stream)
                    elements.view()[...] = elements.at(address_of(staging) - elements.low).view()
                elif size:
                    self.device.download(elements.start, source, size, self.stream)

    def _drop_the_dead(self) -> None:
        with self._lock:
            self._twins = [twin for twin in self._twins if twin.host() is not None]

    def _overlapping(self, elements: Elements) -> list[Twin]:
        start, stop = elements.start, elements.stop
        return [
            t for t in self._twins if t.start < stop and start < t.stop and t.host() is not None
        ]

    def _covering(self, array: NDArray[Any], elements: Elements) -> Twin:
        nearby = self._overlapping(elements)
        if nearby and nearby[0].start <= elements.start and elements.stop <= nearby[0].stop:
            return nearby[0]
        for other in nearby:
            self._download(other)
        parts: list[Elements | Twin] = [elements, *nearby]
        twin = self._new_twin(min(p.start for p in parts), max(p.stop for p in parts), array)
        twin.host_is_ahead = True
        self._twins = [other for other in self._twins if other not in nearby] + [twin]
        return twin

    def _new_twin(self, start: int, stop: int, array: NDArray[Any]) -> Twin:
        # Kernels are lowered for the alignment that the host's arrays have.
        phase = start % VECTOR_BYTES
        allocation = self.allocate(phase + stop - start)
        return Twin(start, stop, allocation.address + phase - start, allocation, _anchor(array))


def _anchor(array: NDArray[Any]) -> Callable[[], object]:
    """Refers weakly to the array that owns the memory, or holds on to it if no array does."""
    owner: Any = array
    while owner is not None:
        if isinstance(owner, np.ndarray) and owner.flags.owndata:
            return weakref.ref(owner)
        owner = getattr(owner, "base", None)
    return lambda: array
