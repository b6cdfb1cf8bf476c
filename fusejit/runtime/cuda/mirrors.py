"""NumPy arrays that stand for the caller's device arrays during one call.

A mirror has the layout, alignment and overlaps of its device array, so the recorder and its
guards need to know only NumPy. Its memory is touched only if Python asks for the values.
"""

import weakref
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.errors import FusejitError
from fusejit.ir.program import VECTOR_BYTES
from fusejit.runtime.cuda.calls import DEFAULT_STREAM, is_capturing
from fusejit.runtime.cuda.device import Device, current_device, device_holding, only_device
from fusejit.runtime.cuda.elements import byte_range, of_ndarray
from fusejit.runtime.cuda.foreign import Foreign
from fusejit.runtime.cuda.residency import Residency, Twin
from fusejit.runtime.cuda.results import make_like
from fusejit.runtime.memory import address_of


class Mirrors:
    """The first array sets the call's stream, and the type of its results. There may be none.

    Mirrors that `are_shared` have been put into objects, and are not only the call's arguments.
    """

    def __init__(self, arrays: Sequence[Foreign], are_shared: bool = False) -> None:
        self._are_shared = are_shared
        self._model = arrays[0] if arrays else None
        stream, keep = (arrays[0].stream, arrays[0].keep) if arrays else (DEFAULT_STREAM, None)
        self.residency = Residency(common_device(arrays), stream, keep)
        self._other_streams = {array.stream for array in arrays} - {stream}
        self._has_loans = any(array.loan is not None for array in arrays)
        self._given: list[Twin] = []
        # By the identity of the device array.
        self.arrays: dict[int, NDArray[Any]] = {}
        for group in _overlapping_groups([_protected(array, arrays) for array in arrays]):
            twin, mirrors = self.mirror(group)
            self._given.append(twin)
            self.arrays.update(zip([id(array.array) for array in group], mirrors, strict=True))
        for other in self._other_streams:
            self._order(other, stream)

    @property
    def library(self) -> str | None:
        return self._model.library if self._model else None

    def stays_hidden(self, array: NDArray[Any]) -> bool:
        """Whether other code can find only the device array, which it may then change."""
        address = address_of(array)
        twin = next((twin for twin in self._given if twin.start <= address < twin.stop), None)
        if twin is None or self._are_shared or self._other_streams:
            return False
        if not twin.host_is_ahead:
            twin.device_is_ahead_in.add(byte_range(twin.start, twin.stop))
        return True

    def export(self, array: NDArray[Any]) -> Any:
        """A device array of the caller's kind, in place of one that the call has made."""
        assert self._model
        elements = of_ndarray(array)
        (twin,) = self.residency.place([(array, elements)])
        on_device = elements.at(elements.address + twin.shift)
        with (device := self.residency.device):
            return make_like(self._model, device, on_device, array.dtype, twin.owner)

    def close(self) -> None:
        """Uploads what the host wrote to the mirrors, and drops them."""
        for twin in self._given:
            self.residency.upload(twin)
        self.arrays.clear()
        for other in self._other_streams:
            self._order(self.residency.stream, other)
        if self._has_loans:
            with self.residency.device:
                if not is_capturing(self.residency.stream):
                    self.residency.device.wait(self.residency.stream)

    def mirror(self, group: list[Foreign]) -> tuple[Twin, list[NDArray[Any]]]:
        """The arrays overlap, and are in the order of their addresses."""
        start, stop = group[0].elements.start, max(array.elements.stop for array in group)
        memory = np.empty(stop - start + VECTOR_BYTES, np.uint8)
        base = address_of(memory)
        host = base + (start - base) % VECTOR_BYTES
        mirrors = []
        for array in group:
            elements = array.elements
            offset = host - base + elements.address - start
            mirrors.append(
                np.ndarray(elements.shape, array.dtype, memory, offset, elements.strides)
            )
            mirrors[-1].flags.writeable = array.is_writeable
        owners = [(array.array, array.loan) for array in group]
        twin = Twin(host, host + stop - start, start - host, owners, weakref.ref(memory))
        twin.device_is_ahead_in.add(byte_range(twin.start, twin.stop))
        self.residency.track(twin)
        return twin, mirrors

    def _order(self, first: int, then: int) -> None:
        with self.residency.device:
            self.residency.device.order(first, then)


def _protected(array: Foreign, arrays: Sequence[Foreign]) -> Foreign:
    """Read-only, if a write to it would not show in the copy that stands for another."""
    own, copied = array.elements, (other.original for other in arrays if other.original)
    is_copied = any(own.start < other.stop and other.start < own.stop for other in copied)
    return array._replace(is_writeable=False) if is_copied else array


def common_device(arrays: Sequence[Foreign]) -> Device:
    if only := only_device():
        return only
    if len(arrays) == 1 and arrays[0].elements.high:
        return device_holding(arrays[0].elements.address)
    devices = {device_holding(array.elements.address) for array in arrays if array.elements.high}
    if len(devices) > 1:
        numbers = " and ".join(map(str, sorted(device.number for device in devices)))
        raise FusejitError(f"the arrays of one call are on GPUs {numbers}. Copy them to one GPU.")
    return devices.pop() if devices else current_device()


def _overlapping_groups(arrays: Sequence[Foreign]) -> list[list[Foreign]]:
    groups: list[list[Foreign]] = []
    stop = 0
    for array in sorted(arrays, key=lambda array: array.elements.start):
        if array.elements.start >= stop:
            groups.append([])
        groups[-1].append(array)
        stop = max(stop, array.elements.stop)
    return groups
