"""The intrinsics in plain Python. This is their meaning, and what the interpreters run."""

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any, Protocol

from fusejit.lower.transposing import SQUARE


class Pointer(Protocol):
    def __getitem__(self, offset: int, /) -> Any: ...

    def __setitem__(self, offset: int, value: Any, /) -> None: ...


def wrap(index: int, extent: int) -> int:
    """`index % extent` with no division, for an index less than one period outside.

    One that is further out stays outside. Kernels compute those before a guard, and never use them.
    """
    return index + extent if index < 0 else index - extent if index >= extent else index


def clamp_index(value: Any, extent: int) -> int:
    """Turns data of any integer type into an index that is safe to use."""
    return min(max(int(value), 0), extent - 1)


def opaque_zero() -> int:
    """A zero that the compiler cannot hoist or fold."""
    return 0


def load_vector(pointer: Pointer, offset: int, lanes: int) -> list[Any]:
    return [pointer[at] for at in range(offset, offset + lanes)]


def store_vector(pointer: Pointer, offset: int, values: Sequence[Any]) -> None:
    for at, value in enumerate(values, offset):
        pointer[at] = value


def load_span(pointer: Pointer, offset: int, count: int, lanes: int) -> list[Any]:
    """`count` elements, in vectors of `lanes`. Those that are never used may be uninitialised."""
    return load_vector(pointer, offset, count)


def store_span(pointer: Pointer, offset: int, values: Pointer, count: int, lanes: int) -> None:
    store_vector(pointer, offset, load_vector(values, 0, count))


def copy_async(shared: Pointer, offset: int, source: Pointer, start: int, lanes: int) -> None:
    """Starts a copy, which may land at any time until its group is waited for."""
    store_vector(shared, offset, load_vector(source, start, lanes))


def commit_copies() -> None:
    """Closes the group of copies that this thread has started since the last one."""


def wait_copies(pending: int) -> None:
    """Waits for all of this thread's groups but the latest `pending`."""


def transpose_square(
    target: Pointer, offset: int, stride: int, source: Pointer, start: int, source_stride: int
) -> None:
    """Copies a square of elements, with rows and columns exchanged."""
    for row, column in itertools.product(range(SQUARE), repeat=2):
        target[offset + row * stride + column] = source[start + column * source_stride + row]


def stream_store(
    array: Pointer, offset: int, chunk: Pointer, first: int, start: int, stop: int, length: int
) -> None:
    """Stores elements `start` to `stop` of the run of `length` at `offset`, past the cache.

    Calls cover a run in order. Until the last, some elements may wait in `chunk` before `first`.
    """
    store_vector(array, offset + start, load_vector(chunk, first, stop - start))


def prefetch(array: Pointer, offset: int, count: int) -> None:
    """Asks the cache for elements that may soon be read. They need not exist."""


FORMS: dict[str, Callable[..., Any]] = {
    "wrap": wrap,
    "floor_div": operator.floordiv,
    "floor_mod": operator.mod,
    "clamp_index": clamp_index,
    "opaque_zero": opaque_zero,
    "load_vector": load_vector,
    "store_vector": store_vector,
    "load_span": load_span,
    "store_span": store_span,
    "unroll": range,
    "copy_async": copy_async,
    "commit_copies": commit_copies,
    "wait_copies": wait_copies,
    "transpose_square": transpose_square,
    "stream_store": stream_store,
    "prefetch": prefetch,
}
