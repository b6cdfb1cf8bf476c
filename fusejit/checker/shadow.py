"""Pointers that check every access: bounds, initialisation, types and races."""

from __future__ import annotations

from collections.abc import Callable, Container
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from fusejit.checker.clock import AMONG_OTHERS, Clock, Fault
from fusejit.ir.expr import DType


class Uninitialised(Fault):
    pass


@dataclass(frozen=True)
class Region:
    """What a pointer may reach. `elements` leaves out the gaps that `span` has."""

    name: str
    memory: str
    dtype: DType
    span: range
    elements: Container[int]
    address: int = 0

    def at(self, offset: int) -> str:
        return f"{self.name}[{offset}] in {self.memory} memory"

    def check(self, verb: str, offset: int) -> None:
        if type(offset) is not int:
            raise Fault(f"{verb} {self.name} at {offset!r}, which is not an index")
        if offset in self.elements:
            return
        if offset in self.span:
            reason = "out of bounds, in a gap between its elements"
        else:
            kind = "a negative index, out of bounds" if offset < 0 else "out of bounds"
            reason = f"{kind} ({self.span.start} to {self.span.stop - 1})"
        raise Fault(f"{verb} {self.at(offset)}: {reason}")

    def wrong_type(self, offset: int, value: Any) -> Fault:
        return Fault(f"writes {value!r} to {self.at(offset)}, which holds {self.dtype}")


class StridedElements:
    """The offsets of an array each of whose strides steps over all that the smaller ones reach."""

    def __init__(self, span: range, axes: list[tuple[int, int]]) -> None:
        self._span, self._axes = span, axes

    def __contains__(self, offset: Any) -> bool:
        rest = offset - self._span.start
        for stride, extent in self._axes:
            position, rest = divmod(rest, stride)
            if not 0 <= position < extent:
                return False
        return bool(rest == 0)


def elements_of(span: range, dimensions: list[tuple[int, int]]) -> Container[int]:
    axes = sorted((abs(stride), extent) for extent, stride in dimensions if stride and extent > 1)
    reached, has_gaps = 1, False
    for stride, extent in axes:
        if stride < reached:
            return span
        has_gaps |= stride > reached
        reached += stride * (extent - 1)
    return StridedElements(span, axes[::-1]) if has_gaps else span


class Contents(dict[int, Any]):
    """What a region held when the launch began. This is the pointer, if the kernel only reads.

    A dictionary, so that reading an element again runs no Python code. `defined` has a row of
    flags for each element, one for each byte; None means that all of `data` is defined.
    """

    def __init__(
        self,
        region: Region,
        data: NDArray[Any] | None = None,
        defined: NDArray[np.bool_] | None = None,
    ) -> None:
        self.region, self.data, self.defined = region, data, defined
        self.address, self.itemsize = region.address, region.dtype.itemsize
        self._complete = None if defined is None else np.asarray(defined.all(axis=1))

    def __missing__(self, offset: int) -> Any:
        region = self.region
        if type(offset) is not int or offset not in region.elements:
            region.check("reads", offset)
        position = offset - region.span.start
        if self.data is None or (self._complete is not None and not self._complete[position]):
            raise Uninitialised(f"reads {region.at(offset)}, which is uninitialised")
        value = self.data[position]
        dict.__setitem__(self, offset, value)
        return value

    def __setitem__(self, offset: int, value: Any) -> None:
        raise Fault(f"writes {self.region.at(offset)}, which is declared read-only")


class Private(Contents):
    """Memory that only one thread can reach."""

    def __setitem__(self, offset: int, value: Any) -> None:
        region = self.region
        if type(offset) is not int or offset not in region.elements:
            region.check("writes", offset)
        if type(value) is not region.dtype.type and not _has_dtype(value, region.dtype):
            raise region.wrong_type(offset, value)
        dict.__setitem__(self, offset, value)


class Shadowed:
    """Memory that many threads can write, with the stamps of each element's last accesses."""

    def __init__(self, initial: Contents, clock: Clock) -> None:
        self.region, self.address, self.itemsize = initial.region, initial.address, initial.itemsize
        self._initial, self._clock, self._type = initial, clock, initial.region.dtype.type
        self._values: dict[int, Any] = {}
        self._writers: dict[int, int] = {}
        self._readers: dict[int, int] = {}

    def __getitem__(self, offset: int) -> Any:
        clock = self._clock
        me = clock.stamp
        writer = self._writers.get(offset)
        if writer is None:
            value = self._initial[offset]
        else:
            value = self._values[offset]
            if value is _IN_FLIGHT:
                raise self._too_early("reads", offset)
            if writer != me and not clock.block_start <= writer < clock.epoch_start:
                raise clock.race(f"reads {self.region.at(offset)}", writer, "wrote")
        # One unordered reader is enough to make any write a race, so only one is kept.
        reader = self._readers.get(offset)
        if reader is None or clock.block_start <= reader < clock.epoch_start:
            self._readers[offset] = me
        elif reader != me:
            self._readers[offset] = reader | AMONG_OTHERS
        return value

    def __setitem__(self, offset: int, value: Any) -> None:
        clock, region = self._clock, self.region
        me = clock.stamp
        writer = self._writers.get(offset)
        if writer is None:
            if type(offset) is not int or offset not in region.elements:
                region.check("writes", offset)
        elif self._values[offset] is _IN_FLIGHT:
            raise self._too_early("writes", offset)
        elif writer != me and not clock.block_start <= writer < clock.epoch_start:
            raise clock.race(f"writes {region.at(offset)}", writer, "wrote")
        reader = self._readers.get(offset, me)
        if reader != me and not clock.block_start <= reader < clock.epoch_start:
            raise clock.race(f"writes {region.at(offset)}", reader, "read")
        if type(value) is not self._type and not _has_dtype(value, region.dtype):
            raise region.wrong_type(offset, value)
        self._writers[offset] = me
        self._values[offset] = value

    def _too_early(self, verb: str, offset: int) -> Fault:
        return Fault(
            f"{verb} {self.region.at(offset)} before {self._clock.name(self._writers[offset])} "
            "has waited for its asynchronous copy"
        )

    def delay(self, offset: int) -> Callable[[], None]:
        """Takes back the value just written. The function returned writes it again."""
        value, self._values[offset] = self._values[offset], _IN_FLIGHT

        def land() -> None:
            self._values[offset], self._writers[offset] = value, self._clock.stamp

        return land

    def write_back(self) -> None:
        data, defined = self._initial.data, self._initial.defined
        if self._values and data is not None:
            positions = np.array(list(self._values)) - self.region.span.start
            data[positions] = np.array(list(self._values.values()), data.dtype)
            if defined is not None:
                defined[positions] = True


_IN_FLIGHT = object()


def _has_dtype(value: Any, dtype: DType) -> bool:
    # `longlong` and `int64` are different classes with equal dtypes.
    return isinstance(value, np.generic) and value.dtype == dtype


Observer = Callable[[Region, int, bool], None]


class Observed:
    """A pointer that tells an observer of each access, and whether it is a write."""

    def __init__(self, pointer: Checked, observer: Observer) -> None:
        self.pointer, self._observer = pointer, observer
        self.region: Region = pointer.region
        self.address, self.itemsize = self.region.address, self.region.dtype.itemsize

    def __getitem__(self, offset: int) -> Any:
        value = self.pointer[offset]
        self._observer(self.region, offset, False)
        return value

    def __setitem__(self, offset: int, value: Any) -> None:
        self.pointer[offset] = value
        self._observer(self.region, offset, True)


Checked = Contents | Shadowed | Observed


class AliasDetector:
    """Compilers are promised that no byte which a kernel writes is reached by two pointers."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._visits: dict[int, dict[tuple[str, bool], int]] = {}

    def __call__(self, region: Region, offset: int, writes: bool) -> None:
        first = region.address + offset * region.dtype.itemsize
        for byte in range(first, first + region.dtype.itemsize):
            visits = self._visits.setdefault(byte, {})
            for (name, wrote), stamp in visits.items():
                if name != region.name and (writes or wrote):
                    raise Fault(
                        f"{'writes' if writes else 'reads'} {region.at(offset)}, which "
                        f"{self._clock.name(stamp)} {'wrote' if wrote else 'read'} through "
                        f"'{name}': a race between pointers that alias"
                    )
            visits[region.name, writes] = self._clock.stamp
