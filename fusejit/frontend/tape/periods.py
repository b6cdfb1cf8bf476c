"""Finds where a sequence of tokens repeats itself back to back."""

from collections.abc import Iterator

import numpy as np
from numpy.typing import NDArray

from fusejit.immutable import immutable

Tokens = NDArray[np.int64]

# A token may occur this many times in one period and still reveal the period.
_MAX_OCCURRENCES = 24
# Where a token's occurrences are sampled, as fractions of their number.
_SAMPLES = (0.5, 0.0, 0.25, 0.75)


@immutable
class Run:
    """From `start` to `stop`, each token equals the one `period` before it."""

    start: int
    stop: int
    period: int


def runs(tokens: Tokens, min_trips: int) -> Iterator[Run]:
    """Runs of at least `min_trips` periods, outer loops before the loops inside them.

    The body of an outer loop has the rarest tokens, so those are tried first.
    """
    values, firsts, counts = np.unique(tokens, return_index=True, return_counts=True)
    found: list[Run] = []
    tried: set[tuple[int, ...]] = set()
    for which in np.lexsort((firsts, counts)):
        if counts[which] < min_trips:
            continue
        places = np.flatnonzero(tokens == values[which])
        # Tokens of one loop body recur in step, and one of them speaks for all.
        rhythm = tuple((places - places[0]).tolist())
        if rhythm in tried and any(run.start <= places[0] < run.stop for run in found):
            continue
        tried.add(rhythm)
        for fraction in _SAMPLES:
            first = int(fraction * (len(places) - 1))
            run = _run_through(tokens, places[first : first + _MAX_OCCURRENCES + 1], min_trips)
            if run and run not in found:
                found.append(run)
                yield run


def _run_through(tokens: Tokens, places: Tokens, min_trips: int) -> Run | None:
    """The longest run through `places[0]` whose period leads to another of `places`."""
    at = int(places[0])
    best: Run | None = None
    for period in (places[1:] - at).tolist():
        if period * min_trips > len(tokens):
            break
        if best and period % best.period == 0 and at + period < best.stop:
            continue
        breaks = np.flatnonzero(tokens[period:] != tokens[:-period])
        after = int(np.searchsorted(breaks, at))
        start = int(breaks[after - 1]) + 1 if after else 0
        stop = int(breaks[after]) + period if after < len(breaks) else len(tokens)
        if stop - start >= max(period * min_trips, best.stop - best.start + 1 if best else 0):
            best = Run(start, stop, period)
    return best
