"""Which arrays share addresses, and new arrays that share them in the same way."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fusejit.frontend.tape.memory import HOST
from fusejit.ir.program import VECTOR_BYTES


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


def are_disjoint(spans: Iterable[tuple[int, int]]) -> bool:
    end = 0
    for start, stop in sorted(spans):
        if start < end:
            return False
        end = stop
    return True


def twins(arrays: Sequence[Any]) -> list[Any]:
    """Unfilled arrays that are laid out, aligned and overlapping just like `arrays`."""
    made = [None if array.size else np.empty_like(array) for array in arrays]
    for cluster in clusters(arrays):
        space = np.empty(cluster.stop - cluster.start + VECTOR_BYTES, np.uint8)
        skip = (cluster.start - HOST.address(space)) % VECTOR_BYTES
        for position, address in cluster.members:
            form = HOST.form_of(arrays[position])
            made[position] = HOST.view(space, form, skip + address - cluster.start)
    return made
