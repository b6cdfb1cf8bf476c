"""The intrinsics, each with a check of what it assumes."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

from fusejit.checker.clock import Clock, Fault
from fusejit.checker.shadow import Checked, Observed, Private, Region, Shadowed, Uninitialised
from fusejit.codegen import plain
from fusejit.codegen.dialect import Allocation

_VECTOR_SIZES = (2, 4, 8, 16)
_ASYNC_SIZES = (4, 8, 16)


def quotient(dividend: int, divisor: int) -> int:
    if dividend < 0 or divisor <= 0:
        raise Fault(f"computes {dividend} // {divisor}: a negative operand or a zero divisor")
    return dividend // divisor


def remainder(dividend: int, divisor: int) -> int:
    if dividend < 0 or divisor <= 0:
        raise Fault(f"computes {dividend} % {divisor}: a negative operand or a zero divisor")
    return dividend % divisor


def fitting(index: int, bits: int) -> int:
    if not -(1 << bits - 1) <= index < 1 << bits - 1:
        raise Fault(f"computes the index {index}, which overflows int{bits}")
    return index


def region_of(allocation: Allocation) -> Region:
    span = range(allocation.size)
    return Region(allocation.name, allocation.memory, allocation.dtype, span, span)


def _check_vector(pointer: Checked, offset: int, lanes: int, sizes: Sequence[int]) -> None:
    size = lanes * pointer.itemsize
    if size not in sizes or pointer.region.memory == "local":
        raise Fault(f"moves {size} bytes at {pointer.region.at(offset)}, which no instruction does")
    if (pointer.address + offset * pointer.itemsize) % size:
        raise Fault(f"moves {size} bytes at {pointer.region.at(offset)}, which is misaligned")


def load_vector(pointer: Checked, offset: int, lanes: int) -> list[Any]:
    _check_vector(pointer, offset, lanes, _VECTOR_SIZES)
    return plain.load_vector(pointer, offset, lanes)


def store_vector(pointer: Checked, offset: int, values: Sequence[Any]) -> None:
    _check_vector(pointer, offset, len(values), _VECTOR_SIZES)
    plain.store_vector(pointer, offset, values)


class _Span(dict[int, Any]):
    """An element that could not be read is a fault only if it is used."""

    def __init__(self) -> None:
        self.faults: dict[int, Fault] = {}

    def __missing__(self, position: int) -> Any:
        raise self.faults.get(position) or Fault(f"reads element {position} of a shorter span")


def load_span(pointer: Checked, offset: int, count: int, lanes: int) -> _Span:
    _check_vector(pointer, offset, lanes, _VECTOR_SIZES)
    span = _Span()
    for position in range(count):
        try:
            span[position] = pointer[offset + position]
        except Uninitialised as fault:
            span.faults[position] = fault
    return span


def store_span(pointer: Checked, offset: int, values: Checked, count: int, lanes: int) -> None:
    _check_vector(pointer, offset, lanes, _VECTOR_SIZES)
    plain.store_span(pointer, offset, values, count, lanes)


class AsyncCopies:
    """The copies in flight in one block. Each lands as late as it may."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        # For each thread, its groups from oldest to newest. The last is still open.
        self._groups: dict[int, list[list[Callable[[], None]]]] = defaultdict(lambda: [[]])

    def forget(self) -> None:
        self._groups.clear()

    def copy(self, shared: Checked, offset: int, source: Checked, start: int, lanes: int) -> None:
        if (source.region.memory, shared.region.memory) != ("global", "shared"):
            raise Fault(
                f"copies {source.region.at(start)} to {shared.region.at(offset)}, but "
                "asynchronous copies go from global to shared memory"
            )
        _check_vector(shared, offset, lanes, _ASYNC_SIZES)
        _check_vector(source, start, lanes, _ASYNC_SIZES)
        plain.copy_async(shared, offset, source, start, lanes)
        target = shared.pointer if isinstance(shared, Observed) else shared
        assert isinstance(target, Shadowed)
        self._groups[self._clock.thread][-1].extend(
            map(target.delay, range(offset, offset + lanes))
        )

    def commit(self) -> None:
        self._groups[self._clock.thread].append([])

    def wait(self, pending: int) -> None:
        groups = self._groups[self._clock.thread]
        while len(groups) > pending + 1:
            for land in groups.pop(0):
                land()


# Names that no variable can have are those that `instrument` inserts.
FORMS: dict[str, Callable[..., Any]] = {
    **plain.FORMS,
    "load_vector": load_vector,
    "store_vector": store_vector,
    "load_span": load_span,
    "store_span": store_span,
    "<quotient>": quotient,
    "<remainder>": remainder,
    "<fitting>": fitting,
    "<local>": Private,
}
