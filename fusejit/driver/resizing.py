"""Finds the CPU's plan for a segment from those of other shapes, without translating it."""

import math
from collections.abc import Hashable, Sequence
from functools import lru_cache

from fusejit.driver.outlines import outline_of
from fusejit.frontend.recorder import Key
from fusejit.runtime.cpu import planner
from fusejit.runtime.cpu.plan import CpuPlan


class AffineMap:
    """An affine function of integers, known wherever its examples determine it."""

    def __init__(self, point: Sequence[int], value: Sequence[int]) -> None:
        self._origin, self._rank = [*point, *value], len(point)
        # Differences from the first example in echelon form, each with the column of its pivot.
        self._rows: tuple[tuple[int, list[int]], ...] = ()

    def add(self, point: Sequence[int], value: Sequence[int]) -> None:
        rows = self._rows
        row, _ = self._reduced([*point, *value])
        if (pivot := next((at for at in range(self._rank) if row[at]), None)) is not None:
            divisor = math.gcd(*row)
            self._rows = (*rows, (pivot, [each // divisor for each in row]))

    def __call__(self, point: Sequence[int]) -> list[int] | None:
        """None outside the affine hull of the examples."""
        first = self._origin[self._rank :]
        rest, scale = self._reduced([*point, *first])
        if any(rest[: self._rank]):
            return None
        return [a - b // scale for a, b in zip(first, rest[self._rank :], strict=True)]

    def _reduced(self, example: Sequence[int]) -> tuple[list[int], int]:
        """What the rows leave of its difference from the first, and what that is multiplied by."""
        rest, scale = [a - b for a, b in zip(example, self._origin, strict=True)], 1
        for pivot, row in self._rows:
            if times := rest[pivot]:
                scale *= row[pivot]
                rest = [a * row[pivot] - b * times for a, b in zip(rest, row, strict=True)]
        return rest, scale


class _Family:
    """For one outline: the slots that programs take, and the sizes under each key of a plan."""

    def __init__(self) -> None:
        self.slots: list[int] = []
        self.sizes: dict[str, AffineMap] = {}


_MOST_KEYS = 8


@lru_cache(maxsize=256)
def _family(pattern: Hashable, fastmath: bool) -> _Family:
    return _Family()


def plan_for(key: Key, fastmath: bool) -> CpuPlan:
    """The caller holds the lock under which plans are built."""
    if (outline := outline_of(key.trace)) is None:
        return planner.plan_for(key.program, fastmath)
    family = _family(outline.pattern, fastmath)
    for plan_key, sizes_of in family.sizes.items():
        sizes = sizes_of(outline.lengths)
        if sizes is not None and (plan := planner.cached_plan(plan_key, sizes)):
            key.use_whole_slots(family.slots)
            return plan
    order = planner.Order([key.program], fastmath)
    (plan,), (item,) = order.wait(), order.items
    family.slots = [region.slot for region in key.regions]
    if item.key in family.sizes:
        family.sizes[item.key].add(outline.lengths, item.structure.sizes)
    elif len(family.sizes) < _MOST_KEYS and not item.structure.divides_by_product:
        family.sizes[item.key] = AffineMap(outline.lengths, item.structure.sizes)
    return plan
