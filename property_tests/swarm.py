"""Gives each seed of a long run its own odds, as in swarm testing (Groce and others, 2012).

A fault often needs one rare choice several times over. At fixed odds that is hardly ever drawn.
"""

import contextlib
import functools
import inspect
import random
from unittest import mock

from fusejit.testing import choices

# The shares of decisions that a seed may bias.
_SHARES = (0.0, 0.15, 0.3, 0.5)
_FAVOUR = 3


@contextlib.contextmanager
def biased(seed):
    """Some of the strategies' decisions get a favourite option. Every option stays possible."""
    share = random.Random(seed).choice(_SHARES)
    fair = choices.Chooser.below

    @functools.cache
    def odds(decision, usual):
        """Each outcome's number, repeated. They stay in order, so shrinking leads to the first."""
        rng = random.Random(f"{seed} {decision}")
        weights = list(usual)
        if rng.random() < share:
            for favourite in rng.choices(range(len(usual)), k=1 + len(usual) // 6):
                weights[favourite] += _FAVOUR * sum(usual)
        return [number for number, weight in enumerate(weights) for _ in range(weight)]

    def draw(chooser, usual):
        listed = odds(_decision(), tuple(usual))
        return listed[fair(chooser, len(listed))] if len(usual) > 1 else 0

    with mock.patch.multiple(
        choices.Chooser,
        below=lambda self, count: draw(self, [1] * count),
        weighted=lambda self, weights: list(weights)[draw(self, weights.values())],
        chance=lambda self, times, out_of: bool(draw(self, (out_of - times, times))),
    ):
        yield


def _decision():
    """The place in a strategy that is asking."""
    frame = inspect.currentframe()
    while frame.f_code.co_filename in (__file__, choices.__file__):
        frame = frame.f_back
    return frame.f_code.co_qualname, frame.f_lasti
