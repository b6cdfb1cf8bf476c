"""When a place in the user's code is captured, and when that is compiled.

A kernel may round a sum otherwise than NumPy, so a region that has one starts at a trip that
follows from the program and its sizes. Only an exact region may start sooner, because its code is
on disk or another process has finished it.
"""

from __future__ import annotations

import ast
import math
from functools import cached_property
from typing import Any

from fusejit import profiling
from fusejit.baseline import costs
from fusejit.baseline.effort import Effort
from fusejit.baseline.horizon import RUNNING, TRIPS_OF_A_WHILE, Outlook
from fusejit.baseline.progress import Progress
from fusejit.baseline.regions import Region, Scope, Settings
from fusejit.baseline.shelves import Shelf
from fusejit.frontend.capture.support import is_only_thread
from fusejit.frontend.interrupts import has_signal_handlers
from fusejit.frontend.python.script import Statement
from fusejit.ir.line import Line

# How long Python goes on between looks at an order that another process has.
_SECONDS_BETWEEN_LOOKS = 0.02
# With this many trips ahead, Python may take the first if that differs from the rest.
_TRIPS_TO_SPARE_ONE = 16
_MOST_REGIONS = 12
_NEVER = 1 << 62


class Site:
    """The head of a loop, or the statements from one to the end of its block."""

    def __init__(self, statement: Statement, is_loop: bool, settings: Settings) -> None:
        self.statement, self._is_loop, self._settings = statement, is_loop, settings
        self._is_while = is_loop and isinstance(statement.node, ast.While)
        self.running: list[Region] = []
        # The region that the last look found, and whether it showed that nothing is to be gained.
        self.verdict: Region | None = None
        self.is_hopeless = False
        self._shelves: dict[Region, Shelf] = {}
        self._visits = self._next_look = self._entries = 0
        self._call = self._visits_of_earlier_calls = 0
        self._has_waited = self._has_run_in_this_entry = False
        self._may_loosen = not settings.insists
        self._balance = costs.Balance()
        # The outermost loop that it was last reached in, and its visits before that began.
        self._outlook: Outlook | None = None
        self._earlier_visits = 0
        # The visit at which to ask again after a region that is being compiled elsewhere.
        self._ordered: Region | None = None
        self._next_question = _NEVER
        self.line = Line(statement.script.code.co_filename, statement.node.lineno)
        if is_loop:
            profiling.watch(self)

    @property
    def is_promising(self) -> bool:
        return bool(self.running) or (self._next_look > 0 and not self.is_hopeless)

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
        return 0 if may_run else self._next_look - 1 - self._visits

    @property
    def _is_first_call(self) -> bool:
        return not self._visits_of_earlier_calls

    def run(self, scope: Scope, trips: int | None = 1) -> tuple[Any, BaseException | None] | None:
        """Runs a region for the `trips` that remain, if one fits or is now worth compiling."""
        for region in self.running:
            if (outcome := region.run(scope, self._polls_exit(scope))) is not None:
                if region.is_idle and not self._settings.is_strict:
                    self._give_up()
                self._has_waited = False
                self._balance.trips += 1
                Progress.count += 1
                return outcome
        outlook = RUNNING.outlook
        if outlook and outlook.is_whole and not self._is_loop:
            return None
        self.count_visits(1)
        ahead = TRIPS_OF_A_WHILE if trips is None else trips
        if self._visits + ahead <= self._next_look and not self._is_order_ready(scope):
            return None
        self._next_look = 2 * self._visits + ahead + ahead // 2
        found = self._start(scope, ahead)
        return found.run(scope, self._polls_exit(scope)) if found else None

    def count_visits(self, count: int) -> None:
        if RUNNING.outlook is not self._outlook:
            self._outlook, self._earlier_visits = RUNNING.outlook, self._visits
        if self._call != Progress.calls:
            self._call, self._visits_of_earlier_calls = Progress.calls, self._visits
        self._visits += count
        self._entries += count

    def note_entry(self, has_run: bool) -> None:
        """Whether a region has run since the loop last started."""
        self._has_run_in_this_entry = has_run

    def count_trips(self, trips: int, has_exited: bool) -> None:
        """A region has run so many trips of a `for` loop, and may have left it midway."""
        self._balance.add_trips(trips, has_exited)
        if self._balance.is_lost and not self._settings.insists:
            self._give_up()

    def _give_up(self) -> None:
        self.running, self._next_look, self.is_hopeless = [], _NEVER, True

    def pass_over(self, most: int, trips: int | None) -> int:
        """How many trips Python is to run without asking, out of the `trips` that remain."""
        until_look = self._next_look - self._visits - (TRIPS_OF_A_WHILE if trips is None else trips)
        if trips is not None and until_look >= 0:
            # Each of these trips leaves the total as it is.
            until_look = trips
        count = min(until_look, self._next_question - self._visits, most)
        self._visits += max(count, 1) - 1
        return max(count, 1)

    def is_ready(self, scope: Scope) -> bool:
        """Whether a region will run."""
        fits = any(region.saving(scope) is not None for region in self.running)
        return fits or self._start(scope, 1) is not None

    def capture(self, scope: Scope) -> Region:
        """For `explain`, with no cache."""
        return Shelf(self.statement, self._is_loop, self._settings, [], False).capture(scope)

    def trips_to_repay(self, region: Region, scope: Scope, trips: int | None) -> float:
        """For `explain`: how many must have run or be about to, for a region to be compiled."""
        if self._settings.insists:
            return 0 if self._is_wanted(region) else math.inf
        saving = region.saving(scope) or 0.0
        if not costs.gains(region, saving, trips or TRIPS_OF_A_WHILE):
            return math.inf
        return self._least_saving(region) / saving

    def _start(self, scope: Scope, ahead: int) -> Region | None:
        with profiling.span("compiling", lambda: {self.line: 1.0}):
            region = self._look(scope, ahead)
            if region is None or not self._is_worth_it(region, scope, ahead):
                return None
            is_new = not region.is_compiled
            region = self._with_program(region, scope) if is_new else region
            region.load()
            if is_new:
                self._shelves[region].store(region)
        if profiling.IS_ON:
            region.time_runs(scope, self.line)
        Progress.count += 1
        self._balance.start_region(region.saving(scope) or 0.0)
        self.running, self._ordered, self._next_question = [region, *self.running], None, _NEVER
        self._visits = self._earlier_visits = self._entries = self._next_look = 0
        self._visits_of_earlier_calls = 0
        return region

    def _expected(self, ahead: int) -> float:
        """The trips so far, and those that this loop and the outermost have still to make."""
        outlook = self._outlook
        is_inner = outlook is not None and outlook.site is not self
        growth = outlook.growth if outlook and is_inner else 0
        visits = self._visits - (1 - costs.SHARE_OF_EARLIER_CALLS) * self._visits_of_earlier_calls
        return visits + ahead + growth * (self._visits - self._earlier_visits + ahead - 1)

    def _look(self, scope: Scope, ahead: int) -> Region | None:
        """The region for this entry, if it seems worth capturing."""
        insists = self._settings.insists
        may_wait = (
            self._is_loop and ahead >= _TRIPS_TO_SPARE_ONE and not (self._has_waited or insists)
        )
        waiting = (r for r in self._shelves if not r.loaded and (may_wait or not r.summary.waits))
        region = next((r for r in waiting if r.saving(scope) is not None), None)
        if region is None:
            captures = sum(
                not r.summary.waits and r.work < costs.REPAYING_WORK for r in self._shelves
            )
            seconds = self.seconds(scope)
            least = costs.least_effort(self._is_first_call) * 4**captures
            is_hot = seconds * self._expected(ahead) >= least
            is_fickle = not (insists or self._is_while) and self._balance.is_thin(len(self.running))
            is_spent = is_fickle or len(self._shelves) >= _MOST_REGIONS
            if not (is_hot or insists) or is_spent:
                self.is_hopeless = (
                    is_spent or captures > 0 or seconds * ahead < 2 * costs.ENTRY_SECONDS
                )
                if self._is_loop and self._visits == 1:
                    # After one trip, the variables show how large its own arrays are.
                    self._next_look = 0
                return None
            region = self._find(scope, may_wait, ahead)
        self._has_waited = region.summary.waits
        if self._has_waited:
            self._next_look = 0
            return None
        self.verdict = region
        return region

    def _is_worth_it(self, region: Region, scope: Scope, ahead: int) -> bool:
        saving = region.saving(scope) or 0.0
        if self._settings.insists:
            return self._is_wanted(region)
        self.is_hopeless = not costs.gains(region, saving, ahead)
        if self._is_loop and self._visits == 1 and not region.summary.comes_round:
            # The first trip may set up what the others need. If so, the guards then fail.
            self._next_look = 0
        if self.is_hopeless:
            return False
        Progress.count += 1
        if self._is_while and region.may_start_early and region.is_compiled:
            # It has gone on for long enough in some earlier run.
            return True
        # Waiting is not free either.
        total = saving * self._expected(ahead) + costs.ENTRY_SECONDS * self._entries / 2
        if total >= (least := self._least_saving(region)):
            return True
        if saving > 0:
            trips_short = int(min((least - total) / saving, _NEVER))
            self._next_look = min(self._next_look, self._visits + ahead + trips_short)
        if total < max(costs.LEAST_SAVING, costs.least_effort(self._is_first_call)):
            return False
        if region.may_start_early and (region.is_compiled or region.is_order_ready()):
            return True
        is_near = (
            saving * self._visits >= costs.LEAST_SAVING and total >= costs.SHARE_TO_ORDER * least
        )
        if is_near and region.summary.has_kernels and self._ordered is not region:
            self._ordered = self._with_program(region, scope)
            if self._ordered.order() and region.may_start_early:
                self._next_question = self._visits
        return False

    def _least_saving(self, region: Region) -> float:
        price = costs.price(region, self.running)
        return costs.least_saving(price, self._is_first_call, not self.running)

    def _is_wanted(self, region: Region) -> bool:
        """Under `strict` nothing may be left to NumPy, and otherwise something must be compiled."""
        return not region.summary.notes if self._settings.is_strict else region.summary.has_work

    def _is_order_ready(self, scope: Scope) -> bool:
        if self._visits < self._next_question or self._ordered is None:
            return False
        saving = self._ordered.saving(scope) or _SECONDS_BETWEEN_LOOKS
        is_ready = self._ordered.is_order_ready()
        wait = _NEVER if is_ready else 1 + int(_SECONDS_BETWEEN_LOOKS / abs(saving))
        self._next_question = self._visits + wait
        return is_ready

    def _find(self, scope: Scope, may_wait: bool, ahead: int) -> Region:
        if self._may_loosen and self._has_run_in_this_entry and self._is_churning():
            # Shapes that change in the middle of a loop are likely to change again.
            loose = self._on_shelf(scope, may_wait, loosens=True)
            saving = (loose.saving(scope) or 0.0) * self._expected(ahead)
            is_repaid = saving >= self._least_saving(loose)
            is_best = is_repaid or self._balance.latest_seconds < costs.LEAST_RECAPTURE_SECONDS
            self._may_loosen = is_best and _stops(loose) <= _stops(self.running[0])
            if self._may_loosen:
                return loose
            del self._shelves[loose]
        return self._on_shelf(scope, may_wait)

    def _is_churning(self) -> bool:
        """Whether the last region did not repay reading the loop again, or few more are allowed."""
        is_short = self._balance.latest_seconds < costs.RECAPTURE_SECONDS
        return bool(self.running) and (is_short or len(self._shelves) >= _MOST_REGIONS // 2)

    def _on_shelf(self, scope: Scope, may_wait: bool, loosens: bool = False) -> Region:
        place = self.statement, self._is_loop, self._settings
        shelf = Shelf(*place, [*self._shelves], may_wait, loosens)
        if (found := shelf.find(scope)) is None:
            shelf.store(found := shelf.capture(scope))
        self._shelves[found] = shelf
        return found

    def _with_program(self, region: Region, scope: Scope) -> Region:
        """One from the disk has only its summary, unless it was compiled."""
        if region.program is not None or region.is_compiled:
            return region
        self.verdict = captured = self._shelves[region].capture(scope)
        self._shelves = {captured if r is region else r: s for r, s in self._shelves.items()}
        return captured

    def seconds(self, scope: Scope) -> float:
        """A rough figure for one trip."""
        values = {name: scope.value_of(self.statement.script, name) for name in self._effort.names}
        return self._effort.seconds(scope.function, values)

    @cached_property
    def _effort(self) -> Effort:
        statement = self.statement
        if self._is_loop:
            return Effort(list(ast.iter_child_nodes(statement.node)), with_loops=True)
        # The loops within a block have sites of their own.
        return Effort([each.node for each in statement.block[statement.index :]], with_loops=False)

    def _polls_exit(self, scope: Scope) -> bool:
        return self._is_loop and (_is_watched() or bool(scope.cursor and scope.cursor.bar))


def _stops(region: Region) -> set[tuple[str, int]]:
    return {note[:2] for note in region.summary.notes}


def _is_watched() -> bool:
    """Whether a signal handler or another thread may look at what a loop holds, or change it."""
    return has_signal_handlers() or not is_only_thread()
