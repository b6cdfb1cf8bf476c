"""When a bare `@fuse` on the CPU leaves work to NumPy.

Both choices here rent until the rent paid equals the price of buying, which bounds the loss
whatever comes next.
"""

import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fusejit.frontend.recorder import Segment
from fusejit.frontend.tape.trace import statements

# Rough costs in seconds. Only their ratios matter.
NUMPY_OPERATION = 1e-6
NUMPY_ELEMENT = 6e-10
RECORD_OPERATION = 1.4e-5
RECORD_INTERRUPTION = 7e-5
PLAN_STATEMENT = 2e-3
# Results of different shapes tend to need different kernels.
COMPILE_SHAPE = 5e-2

# This many new segments in a row, each of modest price, are planned on trust.
TRUSTED_PLANS = 12
TRUSTED_PRICE = 3.0
MOST_RENTALS = 1024
# After a recording that did not pay, the plain function runs for this many times as long.
PLAIN_SPELL = 30
# A plain call that takes this many times as long as the spell's first is different work.
SURPRISE = 8
NOTICEABLE = 1e-3


@dataclass
class Tally:
    """What recording one call cost, and what its kernels spared NumPy."""

    cost: float = 2 * RECORD_INTERRUPTION
    saving: float = 0.0
    start: float = field(default_factory=time.thread_time)

    @contextmanager
    def planning(self) -> Iterator[None]:
        """Plans are paid for by `Pace.should_plan`, so their time does not count here."""
        before = time.thread_time()
        yield
        self.start += time.thread_time() - before

    def add_segment(self, segment: Segment, in_kernels: bool) -> None:
        self.cost += RECORD_INTERRUPTION + RECORD_OPERATION * segment.operations
        if in_kernels:
            self.saving += _numpy_seconds(segment)

    def add_library_call(self) -> None:
        self.cost += RECORD_INTERRUPTION


@dataclass
class Spell:
    """A time during which the plain function is called."""

    seconds_left: float
    longest_call: float | None = None


class Pace:
    """One function's history. Threads may race on it, which costs at most some speed."""

    def __init__(self) -> None:
        self._trust = TRUSTED_PLANS
        self._rent_paid: dict[int, float] = defaultdict(float)
        self._spells: dict[int, Spell] = {}

    def should_plan(self, segment: Segment) -> bool:
        """Whether a segment that has no plan yet is worth one."""
        price = _price(segment)
        if self._trust > 0 and price <= TRUSTED_PRICE:
            self._trust -= 1
            return True
        if len(self._rent_paid) > MOST_RENTALS:
            self._rent_paid.clear()
        identity = hash(segment.key)
        self._rent_paid[identity] += _numpy_seconds(segment)
        return self._rent_paid[identity] >= price

    def restore_trust(self) -> None:
        """Plans have turned out to be used again."""
        self._trust = TRUSTED_PLANS

    def begin_plain_spell(self, args: tuple[Any, ...], tally: Tally) -> None:
        self._spells[_size_class(args)] = Spell(PLAIN_SPELL * (time.thread_time() - tally.start))

    def plain_spell(self, args: tuple[Any, ...]) -> Spell | None:
        spell = self._spells.get(_size_class(args)) if self._spells else None
        return spell if spell and spell.seconds_left > 0 else None


def call_plain(
    spell: Spell, fn: Callable[..., Any], args: tuple[Any, ...], kwargs: dict[str, Any]
) -> Any:
    start = time.thread_time()
    result = fn(*args, **kwargs)
    seconds = time.thread_time() - start
    spell.longest_call = spell.longest_call or SURPRISE * max(seconds, NOTICEABLE)
    spell.seconds_left = 0 if seconds > spell.longest_call else spell.seconds_left - seconds
    return result


def _price(segment: Segment) -> float:
    found = statements(segment.key.trace.parts)
    shapes = {statement.target.form.shape for statement, _ in found}
    return PLAN_STATEMENT * segment.statements + COMPILE_SHAPE * len(shapes)


def _numpy_seconds(segment: Segment) -> float:
    return NUMPY_OPERATION * segment.operations + NUMPY_ELEMENT * segment.elements


def _size_class(args: tuple[Any, ...]) -> int:
    return sum([arg.size for arg in args if isinstance(arg, np.ndarray)]).bit_length()
