"""How often a site has been reached, and how often it is still to be."""

from __future__ import annotations

import threading
from typing import NamedTuple

from fusejit.baseline.budget import Budget
from fusejit.baseline.progress import Progress

# What the first trips did is taken to go on for at most so many times as long.
MOST_GROWTH = 64
# Before so many trips have been seen, that is less.
_LEAST_TRIPS_SEEN, _MOST_EARLY_GROWTH = 3, 4


class Outlook:
    """What the outermost loop that Python is running means for the sites within it.

    While it `is_whole`, one region could run all of a loop that is under way, whose blocks then
    need none of their own.
    """

    def __init__(self, own_visits: Visits | None) -> None:
        self.own_visits, self.is_whole = own_visits, False
        self.done = self._left = 0
        # The most that a region has been found to spare one run of a loop within it.
        self.inner_saving = 0.0

    @staticmethod
    def without_end() -> Outlook:
        """For a library's loop, which is taken to go on for twice as long as it has."""
        outlook = Outlook(None)
        outlook.update(1, 3, is_whole=False)
        return outlook

    def update(self, done: int, trips: int, is_whole: bool) -> None:
        """The trip that is starting is the last of those `done`, and the first of the `trips`."""
        self.done, self._left, self.is_whole = done, trips - 1, is_whole

    def pass_over(self, trips: int) -> None:
        """So many more will run with no update."""
        self.done, self._left = self.done + trips, self._left - trips

    def growth(self, first_trip: int) -> float:
        """How many times as often as so far a site is still to be reached, given when it first was.

        One that no earlier trip reached, such as the next of a list of functions, may not recur.
        """
        if first_trip == self.done > 1:
            return 0
        most = MOST_GROWTH if self.done >= _LEAST_TRIPS_SEEN else _MOST_EARLY_GROWTH
        return min(max(self._left, 0) / max(self.done, 1), most)


class _Running(threading.local):
    outlook: Outlook | None = None

    def __init__(self) -> None:
        # A generator runs after its call has returned, so the last one's budget stays in force.
        self.budget = self.between_calls = Budget()


RUNNING = _Running()


class Prospect(NamedTuple):
    """Visits in earlier calls, in this call so far, and to come."""

    earlier: float
    done: float
    coming: float


class Visits:
    """The trips of a loop, or the runs of a block, that Python has made since the last compile."""

    def __init__(self) -> None:
        self._outlook: Outlook | None = None
        # The call that last reached it, and the first trip of the outermost loop to do so.
        self._call = self._first_trip = 0
        self.restart()

    def restart(self) -> None:
        # `offered` leaves out the trips that Python made without coming back to the site.
        self.count = self.offered = 0
        # The count when the outermost loop began, and when the fused function was called.
        self._before_outermost_loop = self._before_call = 0

    def add(self, count: int) -> None:
        if self._call != Progress.calls:
            # Each unwatched call is taken to have been like the last.
            self.count += RUNNING.budget.unwatched * (self.count - self._before_call)
            self._call, self._before_call = Progress.calls, self.count
        if RUNNING.outlook is not self._outlook:
            self._outlook, self._before_outermost_loop = RUNNING.outlook, self.count
            self._first_trip = self._outlook.done if self._outlook and not self.count else 0
        self.count += count
        self.offered += count

    def prospect(self, ahead: int) -> Prospect:
        """To come are those `ahead` in this loop, and those that the outermost will bring."""
        outlook = self._outlook
        is_inner = outlook and outlook.own_visits is not self
        growth = outlook.growth(self._first_trip) if outlook and is_inner else 0
        brought = growth * (self.count - self._before_outermost_loop + ahead - 1)
        return Prospect(self._before_call, self.count - self._before_call, ahead + brought)
