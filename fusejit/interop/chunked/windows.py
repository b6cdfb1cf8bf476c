"""Boxes of elements, whose position may depend on which chunk is being computed."""

from __future__ import annotations

import itertools
import math
from collections.abc import Iterable
from dataclasses import dataclass

from fusejit.ir.index import Index

# Each window of a stage repeats its code.
_MOST_WINDOWS = 16
_NEGLIGIBLE_ELEMENTS = 64


@dataclass(frozen=True)
class Window:
    start: tuple[Index, ...]
    shape: tuple[int, ...]

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    def hull(self, other: Window) -> Window | None:
        """The least window that holds both, unless they move apart from chunk to chunk."""
        start, shape = [], []
        for a, m, b, n in zip(self.start, self.shape, other.start, other.shape, strict=True):
            if a.terms != b.terms:
                return None
            gap = b.constant - a.constant
            start.append(b if gap < 0 else a)
            shape.append(max(m, gap + n) - min(0, gap))
        return Window(tuple(start), tuple(shape))

    def contains(self, other: Window) -> bool:
        return self.hull(other) == self


def covering(needs: Iterable[Window]) -> list[Window]:
    """Few windows, one of which contains each need. Far ones, like a roll's, stay apart."""
    windows: list[Window] = []
    for window in dict.fromkeys(needs):
        while near := next((other for other in windows if _are_near(window, other)), None):
            windows.remove(near)
            window = window.hull(near) or window
        windows.append(window)
    while len(windows) > _MOST_WINDOWS:
        pairs = [(a, b, hull) for a, b in itertools.pairwise(windows) if (hull := a.hull(b))]
        if not pairs:
            break
        a, b, hull = min(pairs, key=lambda pair: pair[2].size - pair[0].size - pair[1].size)
        windows = [hull if window is a else window for window in windows if window is not b]
    return windows


def _are_near(a: Window, b: Window) -> bool:
    hull = a.hull(b)
    return (
        hull is not None
        and all(both <= m + n for both, m, n in zip(hull.shape, a.shape, b.shape, strict=True))
        and hull.size <= a.size + b.size + _NEGLIGIBLE_ELEMENTS
    )
