"""Random decisions. Each shrinks towards "no" or the first option, so put the simplest there."""

import functools
from collections.abc import Mapping, Sequence
from typing import TypeVar

from hypothesis import strategies as st

Option = TypeVar("Option")


@functools.cache
def _below(count: int) -> st.SearchStrategy[int]:
    return st.integers(0, count - 1)


@st.composite
def independent(draw: st.DrawFn, strategy: st.SearchStrategy[Option]) -> Option:
    """`strategy`, with each example drawn afresh.

    Hypothesis follows an example with five that repeat one of its choices in place of another,
    and those mostly give the same kernels again. It leaves the inside of a unique list alone.
    """
    return draw(st.lists(strategy, min_size=1, max_size=1, unique_by=id))[0]


class Chooser:
    def __init__(self, draw: st.DrawFn) -> None:
        self._draw = draw

    def below(self, count: int) -> int:
        return self._draw(_below(count)) if count > 1 else 0

    def among(self, options: Sequence[Option]) -> Option:
        """Repeat an option to make it likelier."""
        return options[self.below(len(options))]

    def weighted(self, weights: Mapping[Option, int]) -> Option:
        return self.among([option for option, weight in weights.items() for _ in range(weight)])

    def chance(self, times: int, out_of: int) -> bool:
        return self.below(out_of) >= out_of - times

    def shuffled(self, items: Sequence[Option]) -> list[Option]:
        left = list(items)
        return [left.pop(self.below(len(left))) for _ in items]
