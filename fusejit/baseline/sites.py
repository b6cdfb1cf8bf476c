"""When a place in the user's code is captured, and when that is compiled.

Each time Python reaches a site is a *visit*. At ever longer intervals the site makes a *check*:
its scout captures a region if the code seems hot, and it compiles that if the budget allows.
Shortly before then, it *orders* the region's kernels from another process.

A kernel may round a sum otherwise than NumPy, so a region that has one starts at a trip that
follows from the program and its sizes. Only an exact region may start sooner, because its code is
on disk or another process has finished it.
"""

from __future__ import annotations

import math
from typing import Any

from fusejit import profiling
from fusejit.baseline import costs
from fusejit.baseline.budget import Budget, Setup
from fusejit.baseline.progress import Progress
from fusejit.baseline.regions import Region, Scope, Settings
from fusejit.baseline.scouts import Scout
from fusejit.baseline.visits import RUNNING
from fusejit.collector import without_collections
from fusejit.frontend.capture.support import is_only_thread
from fusejit.frontend.interrupts import has_signal_handlers
from fusejit.frontend.python.script import Statement
from fusejit.ir.line import Line

# How long Python goes on before it asks again whether an order is ready.
_SECONDS_BETWEEN_INQUIRIES = 0.02
# Where kernels are insisted on, a block that has shown no work in so many visits is given up.
_VISITS_OF_HOPE = 32
_NEVER = 1 << 62


class Site:
    """The head of a loop, or the statements from one to the end of its block."""

    def __init__(self, statement: Statement, is_loop: bool, settings: Settings) -> None:
        self.statement, self._is_loop, self._settings = statement, is_loop, settings
        # The regions that are compiled, newest first.
        self.running: list[Region] = []
        # The region that the last check found, and whether it showed that nothing is to be gained.
        self.verdict: Region | None = None
        self.is_hopeless = False
        # Whether the code here has gone back to its own bytecode for good.
        self.is_plain = False
        # For a `while` loop, whose length cannot be told at its start: the trips of its last run.
        self.last_trips = 0
        self.scout = scout = Scout(statement, is_loop, settings)
        self.visits, self.tenure, self._balance = scout.visits, scout.tenure, scout.balance
        # A check is due when the visits and the trips ahead add up to more than the first, or the
        # visits alone reach the second.
        self._next_check, self._recheck = 0, _NEVER
        # Whether what it has compiled may turn on the cache. Other functions may reach it too.
        self._may_differ = False
        # The region that another process is compiling, and the visit at which to ask after it.
        self._ordered: Region | None = None
        self._next_inquiry, self._share_repaid = _NEVER, 0.0
        self.line = Line(statement.script.code.co_filename, statement.node.lineno)
        if is_loop:
            profiling.watch(self)

    @property
    def is_promising(self) -> bool:
        return bool(self.running) or (self._next_check > 0 and not self.is_hopeless)

    @property
    def is_whole(self) -> bool:
        """Whether a region that is still to be compiled would get through whole trips."""
        verdict = None if self.is_hopeless else self.verdict
        return verdict is not None and not verdict.loaded and verdict.summary.comes_round

    @property
    def quiet_visits(self) -> int:
        """How many more times a block may be reached before it has anything to do."""
        # How trips are grouped bears on other sites' choices, so it must not turn on the cache.
        may_run = self.running or (self.verdict and self.verdict.may_start_early)
        return 0 if may_run else min(self._next_check, self._recheck) - 1 - self.visits.count

    def run(self, scope: Scope, ahead: int = 1) -> tuple[Any, BaseException | None] | None:
        """Runs a region for the trips `ahead`, if one fits or is now worth compiling."""
        if self._may_differ:
            RUNNING.budget.may_differ = True
        for region in self.running:
            if (outcome := region.run(scope, self._polls_exit(scope))) is not None:
                if region.is_idle and not self._settings.is_strict:
                    self._give_up()
                self.scout.has_waited, self.tenure.has_fitted_since_start = False, True
                self._balance.trips += 1
                _note_native_run()
                return outcome
        outlook = RUNNING.outlook
        if outlook and outlook.is_whole and not self._is_loop:
            return None
        self.visits.add(1)
        count = self.visits.count
        is_due = count + ahead > self._next_check or count >= self._recheck
        if not (is_due or self._is_order_ready(scope)):
            return None
        self._next_check, self._recheck = 2 * count + ahead + ahead // 2, _NEVER
        found = self._start(scope, ahead)
        return found.run(scope, self._polls_exit(scope)) if found else None

    def count_trips(self, trips: int, has_exited: bool) -> None:
        """A region has run so many trips of a `for` loop, and may have left it midway."""
        self._balance.add_trips(trips, has_exited)
        if self._balance.is_lost and not self._settings.insists:
            self._give_up()

    def _give_up(self) -> None:
        self.running, self.is_hopeless = [], True
        self._next_check = self._recheck = _NEVER

    def pass_over(self, most: int, ahead: int) -> int:
        """How many trips Python is to run without asking, out of those `ahead`."""
        # Each of these trips is one more visit and one fewer ahead, so no check falls due.
        until_check = ahead if self._next_check >= self.visits.count + ahead else 0
        count = min(until_check, min(self._next_inquiry, self._recheck) - self.visits.count, most)
        self.visits.count += max(count, 1) - 1
        return max(count, 1)

    def is_ready(self, scope: Scope) -> bool:
        """Whether a region will run."""
        fits = any(region.saving(scope) is not None for region in self.running)
        return fits or self._start(scope, 1) is not None

    def trips_to_repay(self, region: Region, scope: Scope, trips: int) -> float:
        """For `explain`: how many must have run or be about to, for a region to be compiled."""
        if self._settings.insists:
            return 0 if self._is_wanted(region) else math.inf
        saving = region.saving(scope) or 0.0
        if not costs.gains(region, saving, trips):
            return math.inf
        budget = Budget()
        budget.charge(region.summary.capture_seconds, [Setup.CAPTURE], False)
        return self._least_saving(region, budget) / saving

    def _start(self, scope: Scope, ahead: int) -> Region | None:
        """Makes a check. Gives the region that it has added to those `running`, if any."""
        with profiling.span("compiling", lambda: {self.line: 1.0}), without_collections():
            region = self._candidate(scope, ahead)
            if region is None or not self._is_worth_compiling(region, scope, ahead):
                return None
            is_new = not region.is_compiled
            region = self._with_program(region, scope) if is_new else region
            region.load()
            if is_new:
                self.scout.captures.store(region)
        if profiling.IS_ON:
            region.time_runs(scope, self.line)
        _note_native_run()
        self._balance.start_region(region, region.saving(scope) or 0.0)
        self.running, self._ordered, self._next_inquiry = [region, *self.running], None, _NEVER
        self.visits.restart()
        self._next_check, self._recheck = 0, _NEVER
        return region

    def _candidate(self, scope: Scope, ahead: int) -> Region | None:
        region = self.scout.find(scope, ahead, len(self.running))
        if region is not None:
            self.verdict = region
        elif self.scout.has_waited:
            self._next_check = 0
        else:
            self.is_hopeless = self.scout.is_hopeless
            if self._is_loop and self.visits.count == 1:
                # After one trip, the variables show how large its own arrays are.
                self._next_check = 0
        return region

    def _is_worth_compiling(self, region: Region, scope: Scope, ahead: int) -> bool:
        """If it is not yet, this sets the next check, and may order the region's kernels."""
        if self._settings.insists:
            is_wanted = self._is_wanted(region)
            # Python runs the loop around a block statement by statement while there is hope.
            self.is_hopeless = not (
                is_wanted or self._is_loop or self.visits.count < _VISITS_OF_HOPE
            )
            return is_wanted
        saving = region.saving(scope) or 0.0
        self.is_hopeless = not costs.gains(region, saving, max(ahead, self.last_trips))
        if self._is_loop and self.visits.count == 1 and not region.summary.comes_round:
            # The first trip may set up what the others need. If so, the guards then fail.
            self._next_check = 0
        if self.is_hopeless:
            return False
        Progress.count += 1
        budget, prospect = RUNNING.budget, self.visits.prospect(ahead)
        self._may_differ |= region.may_start_early and budget.may_differ
        least = self._least_saving(region, budget)
        trusted = self.tenure.trusted(prospect, ahead, saving)
        has_paid = self._balance.latest_seconds >= least
        total, at_best = (
            saving * costs.counted_visits(budget, each, has_paid) for each in (trusted, prospect)
        )
        # Each visit that asks and is turned down costs something too.
        total += costs.ENTRY_SECONDS * self.visits.offered / 2
        if total >= least:
            price = costs.price(region, self.running) - total * costs.weight_of_saving(budget)
            budget.charge(price, costs.needs(region), region.summary.is_exact)
            return True
        if at_best >= least:
            self._recheck = self.tenure.next_look
        if saving > 0:
            trips_short = max(int(min((least - total) / saving, _NEVER)), self.visits.count // 8)
            self._next_check = min(self._next_check, self.visits.count + ahead + trips_short)
        if region.may_start_early and (self.scout.is_while or at_best >= costs.LEAST_SAVING):
            # A `while` loop whose code is on disk has gone on for long enough in an earlier run.
            budget.may_differ = self._may_differ = True
            if region.is_compiled or region.is_order_ready():
                return True
        self._order_if_near(region, scope, saving, least, total / least)
        return False

    def _order_if_near(
        self, region: Region, scope: Scope, saving: float, least: float, share: float
    ) -> None:
        """Kernels that cannot start early are of use only if the `share` repaid is on the rise."""
        is_early, is_rising = region.may_start_early, share > self._share_repaid
        self._share_repaid = share
        is_near = costs.is_near(share, saving * self.tenure.age, least, is_early)
        is_useful = (is_early or is_rising) and region.summary.has_kernels
        if is_near and is_useful and self._ordered is not region:
            self._ordered = self._with_program(region, scope)
            if self._ordered.order() and is_early:
                self._next_inquiry = self.visits.count

    def _least_saving(self, region: Region, budget: Budget) -> float:
        price = costs.price(region, self.running)
        return costs.least_saving(budget, price, costs.needs(region), region.may_start_early)

    def _is_wanted(self, region: Region) -> bool:
        """Under `strict` nothing may be left to NumPy, and otherwise something must be compiled."""
        return not region.summary.notes if self._settings.is_strict else region.summary.has_work

    def _is_order_ready(self, scope: Scope) -> bool:
        if self.visits.count < self._next_inquiry or self._ordered is None:
            return False
        saving = self._ordered.saving(scope) or _SECONDS_BETWEEN_INQUIRIES
        is_ready = self._ordered.is_order_ready()
        wait = _NEVER if is_ready else 1 + int(_SECONDS_BETWEEN_INQUIRIES / abs(saving))
        self._next_inquiry = self.visits.count + wait
        return is_ready

    def _with_program(self, region: Region, scope: Scope) -> Region:
        """One from the disk has only its summary, unless it was compiled."""
        if region.program is not None or region.is_compiled:
            return region
        self.verdict = captured = self.scout.captures.recapture(region, scope)
        return captured

    def _polls_exit(self, scope: Scope) -> bool:
        """Whether a loop must put the variables back a few times a second, for others to see."""
        return self._is_loop and (_is_watched() or bool(scope.cursor and scope.cursor.bar))


def _note_native_run() -> None:
    RUNNING.budget.has_run_natively = True
    Progress.count += 1
    Progress.runs += 1


def _is_watched() -> bool:
    """Whether a signal handler or another thread may look at what a loop holds, or change it."""
    return has_signal_handlers() or not is_only_thread()
