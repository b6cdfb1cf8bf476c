"""Writes the tests that arrays are aligned and overlapping as they were."""

import ctypes
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from fusejit.ir.program import VECTOR_BYTES
from fusejit.trace.memory import HOST
from fusejit.trace.replay.source import Source, as_tuple

# The data pointer follows the object's header. NumPy's ABI fixes that, and reading it there is
# ten times as fast as asking the array.
_DATA_OFFSET = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


@dataclass
class Cluster:
    """An unbroken stretch of addresses, and the position and address of each array in it."""

    start: int
    stop: int
    members: list[tuple[int, int]]


def clusters(arrays: Sequence[Any]) -> list[Cluster]:
    """Groups the arrays that may overlap. An empty array is in no group."""
    singles = []
    for position, array in enumerate(arrays):
        address, (start, stop) = HOST.address(array), HOST.form_of(array).span
        if start < stop:
            singles.append(Cluster(address + start, address + stop, [(position, address)]))
    found: list[Cluster] = []
    for single in sorted(singles, key=lambda cluster: cluster.start):
        if found and single.start < found[-1].stop:
            found[-1].stop = max(found[-1].stop, single.stop)
            found[-1].members += single.members
        else:
            found.append(single)
    return found


def guard_addresses(source: Source, names: Sequence[str], arrays: Sequence[Any]) -> None:
    """`names` are the variables that will hold the counterparts of `arrays`."""
    spans = []
    for cluster in clusters(arrays):
        (leader, origin), *others = cluster.members
        first = source.fetch(_address(source, names[leader]))
        source.require(f"{first} % {VECTOR_BYTES} == {origin % VECTOR_BYTES}")
        for other, address in others:
            source.require(f"{_address(source, names[other])} - {first} == {address - origin}")
        spans.append(
            as_tuple([f"{first} + {end - origin}" for end in (cluster.start, cluster.stop)])
        )
    if len(spans) > 1:
        source.require(source.call(_are_disjoint, as_tuple(spans)))


def _address(source: Source, array: str) -> str:
    return source.call(_word_at, f"id({array}) + {_DATA_OFFSET}") + ".value"


def _are_disjoint(spans: Iterable[tuple[int, int]]) -> bool:
    end = 0
    for start, stop in sorted(spans):
        if start < end:
            return False
        end = stop
    return True
