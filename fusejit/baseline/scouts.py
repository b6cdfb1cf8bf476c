"""Finds a region that fits a site, and decides whether and how to capture a new one."""

from __future__ import annotations

import ast
import math
from functools import cached_property
from typing import Any

import numpy as np

from fusejit.baseline import costs
from fusejit.baseline.budget import Setup
from fusejit.baseline.captures import Captures, RegionCache, Terms
from fusejit.baseline.effort import Effort
from fusejit.baseline.regions import Region, Scope, Settings
from fusejit.baseline.tenure import Tenure
from fusejit.baseline.visits import RUNNING, Visits
from fusejit.frontend.python.script import Statement

# With this many trips ahead, Python may take the first if that differs from the rest.
_TRIPS_TO_SPARE_ONE = 16
_MOST_REGIONS = 12
# Beside a loop that spares this much each time, going into it costs nothing.
_AMPLE_SAVING = 100 * costs.ENTRY_SECONDS
# A capture that was cut off is made again once it may be so many times as long.
_GROWTH_TO_READ_AGAIN = 4


class Scout:
    """It keeps the site's record: its `visits`, its `captures`, and how they have fared."""

    def __init__(self, statement: Statement, is_loop: bool, settings: Settings) -> None:
        self._statement, self._is_loop, self._settings = statement, is_loop, settings
        self.is_while = is_loop and isinstance(statement.node, ast.While)
        self.visits, self.balance = Visits(), costs.Balance()
        self.tenure = Tenure(self.visits)
        self.captures = Captures(statement, is_loop, settings)
        # Whether the last search left a first trip to Python, because it differs from the rest.
        self.has_waited = False
        # Whether the last search that found nothing showed that nothing is to be gained.
        self.is_hopeless = False
        self._may_loosen = not settings.insists
        self._last: Region | None = None
        self._correction = 1.0
        self._shapes: dict[str, tuple[int, ...]] = {}
        self._reshapings = 0

    def find(self, scope: Scope, ahead: int, running: int) -> Region | None:
        """One that is not among the `running`. It is captured now if that seems worth it."""
        may_wait, is_seldom = self._may_wait(ahead), self._is_seldom(ahead)
        reshapings = self._count_reshapings(scope) if self.has_waited else 0
        self.has_waited = False
        unused = (r for r in self.captures if not r.loaded and (may_wait or not r.summary.waits))
        apt = (r for r in unused if is_seldom or not r.leaves_loops)
        region = next((r for r in apt if r.saving(scope) is not None), None)
        if region is None or region.summary.was_cut_off:
            most = self._most_expressions(scope, ahead, running)
            if region and most and most >= _GROWTH_TO_READ_AGAIN * region.summary.most_expressions:
                self.captures.remove(region)
                region = None
            if region is None:
                if most is None:
                    return None
                if reshapings == 1:
                    # One more trip shows whether shapes keep changing.
                    self.has_waited = True
                    return None
                region = self._new_region(scope, Terms(may_wait, reshapings > 1, is_seldom, most))
        if region.summary.waits:
            self.has_waited, self._shapes, self._reshapings = True, self._shapes_in(scope), 0
            return None
        if region is not self._last:
            saving, outlook = region.saving(scope) or 0.0, RUNNING.outlook
            self._correction = costs.correction(saving, self._guess(scope))
            is_inner = self._is_loop and not self._is_outermost
            if outlook and is_inner and region.summary.comes_round:
                outlook.inner_saving = max(outlook.inner_saving, saving * ahead)
        self._last = region
        self.tenure.note(region, self.balance.latest_seconds, self.balance.saving)
        return region

    def survey(self, scope: Scope, trips: int) -> Region:
        """For `explain`, with no cache."""
        terms = Terms(stops_at_loops=trips <= costs.FEW_VISITS and not self._settings.insists)
        return RegionCache(self._statement, self._is_loop, self._settings, [], terms).capture(scope)

    def _count_reshapings(self, scope: Scope) -> int:
        """How many trips in a row have changed an array's lengths, since one was left to Python."""
        before, self._shapes = self._shapes, self._shapes_in(scope)
        pairs = ((shape, self._shapes.get(name, ())) for name, shape in before.items())
        has_changed = any(len(old) == len(new) and old != new for old, new in pairs)
        self._reshapings = self._reshapings + 1 if has_changed else 0
        return self._reshapings

    def _shapes_in(self, scope: Scope) -> dict[str, tuple[int, ...]]:
        values = self._values(scope).items()
        return {name: value.shape for name, value in values if type(value) is np.ndarray}

    def _is_seldom(self, ahead: int) -> bool:
        """Then its inner loops cost little to enter, and each is best judged and read alone."""
        is_few = sum(self.visits.prospect(ahead)) <= costs.FEW_VISITS
        outlook = RUNNING.outlook
        is_ample = (
            outlook is not None and self._is_outermost and outlook.inner_saving >= _AMPLE_SAVING
        )
        return (is_ample or (is_few and not self.is_while)) and not self._settings.insists

    @property
    def _is_outermost(self) -> bool:
        return RUNNING.outlook is not None and RUNNING.outlook.own_visits is self.visits

    def _may_wait(self, ahead: int) -> bool:
        """Whether Python may take a first trip. Those add up in a loop that starts often."""
        if not self._is_loop or self.has_waited or self._settings.insists:
            return False
        forgone = self.balance.saving * self.visits.count
        is_long = ahead >= _TRIPS_TO_SPARE_ONE or self.is_while
        return is_long and forgone < costs.RECAPTURE_SECONDS

    def _most_expressions(self, scope: Scope, ahead: int, running: int) -> float | None:
        """How long a capture may be. None if the site is not worth one."""
        insists, budget, balance = self._settings.insists, RUNNING.budget, self.balance
        unrepaid = sum(map(costs.is_unrepaid, self.captures))
        seconds, least = self._guess(scope) * self._correction, costs.least_effort(budget, unrepaid)
        has_paid = balance.latest_seconds >= least
        effort = seconds * costs.counted_visits(budget, self.visits.prospect(ahead), has_paid)
        if self.tenure.is_fleeting and not self._may_loosen:
            effort = min(effort, balance.latest_seconds + seconds * self.visits.count)
        is_fickle = not (insists or self.is_while) and balance.is_thin(running)
        is_spent = is_fickle or len(self.captures) >= _MOST_REGIONS
        if (effort >= least or insists) and not is_spent:
            return math.inf if insists else costs.most_expressions(budget, effort)
        self.is_hopeless = is_spent or unrepaid > 0 or seconds * ahead < 2 * costs.ENTRY_SECONDS
        return None

    def _new_region(self, scope: Scope, terms: Terms) -> Region:
        """For these very shapes, or a `loose` one for any length of the axes that have changed."""
        if (
            self._may_loosen
            and not terms.loosens
            and self.tenure.has_fitted_since_start
            and self._is_churning()
        ):
            # Shapes that change in the middle of a loop are likely to change again.
            loose = self._captured(scope, terms._replace(loosens=True))
            if not loose.summary.is_loose:
                return loose
            self._may_loosen = loose.summary.waits or _stops(loose) <= _stops(self._last or loose)
            if self._may_loosen:
                return loose
            self.captures.remove(loose)
        return self._captured(scope, terms)

    def _captured(self, scope: Scope, terms: Terms) -> Region:
        """It is paid for even if it is on disk, so that the budget is alike in every run."""
        summary = (region := self.captures.add(scope, terms)).summary
        RUNNING.budget.charge(summary.capture_seconds, [Setup.CAPTURE], summary.is_exact)
        return region

    def _is_churning(self) -> bool:
        """Whether the last region did not repay reading the loop again, or few more are allowed."""
        is_short = self.balance.latest_seconds < costs.RECAPTURE_SECONDS
        return self._is_loop and (is_short or len(self.captures) >= _MOST_REGIONS // 2)

    def _guess(self, scope: Scope) -> float:
        """A rough figure for one trip, in seconds."""
        return self._effort.seconds(scope.function, self._values(scope))

    def _values(self, scope: Scope) -> dict[str, Any]:
        return {name: scope.value_of(self._statement.script, name) for name in self._effort.names}

    @cached_property
    def _effort(self) -> Effort:
        statement = self._statement
        if self._is_loop:
            return Effort(list(ast.iter_child_nodes(statement.node)), with_loops=True)
        # The loops within a block have sites of their own.
        return Effort([each.node for each in statement.block[statement.index :]], with_loops=False)


def _stops(region: Region) -> set[tuple[str, int]]:
    return {note[:2] for note in region.summary.notes}
