"""Writes the tests that arrays are aligned and overlapping as they were."""

import ctypes
from collections.abc import Sequence
from typing import Any

from fusejit.frontend.replay.source import Source, as_tuple
from fusejit.frontend.tape.overlap import are_disjoint, clusters
from fusejit.ir.program import VECTOR_BYTES

# The data pointer follows the object's header. NumPy's ABI fixes that, and reading it there is
# ten times as fast as asking the array.
_DATA_OFFSET = object.__basicsize__
_word_at = ctypes.c_size_t.from_address


def guard_addresses(source: Source, names: Sequence[str], arrays: Sequence[Any]) -> None:
    """`names` are the variables that will hold the counterparts of `arrays`."""
    spans = []
    for cluster in clusters(arrays):
        (leader, origin), *others = cluster.members
        first = source.fetch(_address(source, names[leader]))
        source.require(f"{first} % {VECTOR_BYTES} == {origin % VECTOR_BYTES}")
        for other, address in others:
            source.require(f"{_address(source, names[other])} - {first} == {address - origin}")
        # As one constant, so that replays for other shapes have the same text.
        ends = source.constant((cluster.start - origin, cluster.stop - origin))
        spans.append(f"({first} + {ends}[0], {first} + {ends}[1])")
    if len(spans) > 1:
        source.require(source.call(are_disjoint, as_tuple(spans)))


def _address(source: Source, array: str) -> str:
    return source.call(_word_at, f"id({array}) + {_DATA_OFFSET}") + ".value"
