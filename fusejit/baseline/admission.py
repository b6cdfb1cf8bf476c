"""Which functions are worth a twin yet. Making one takes 2 ms, and far longer for long code."""

from collections import defaultdict
from collections.abc import Iterable
from types import CodeType
from typing import Any

from fusejit.baseline.effort import seconds_of_an_operation
from fusejit.baseline.progress import Progress
from fusejit.baseline.visits import RUNNING

# A running loop may bring so many new functions in a row to no avail: in a first call, and later.
_FIRST_STRANGERS, _LATER_STRANGERS = 24, 4
# Long code is read once each of its operations seems to have taken this long in all.
_SECONDS_TO_READ_AN_OPERATION = 5e-4


class Admission:
    def __init__(self) -> None:
        self._strangers, self._runs = 0, Progress.runs
        # These are keyed by the identity of code. A stale key only lets a function in sooner.
        self._turned_away_in_call: dict[int, int] = {}
        self._seconds: dict[int, float] = defaultdict(float)

    def admits_new(self, code: CodeType) -> bool:
        """If a loop calls another function on each trip, each waits until it comes again."""
        outlook, budget = RUNNING.outlook, RUNNING.budget
        most = _FIRST_STRANGERS if budget.is_first_call else _LATER_STRANGERS
        if self._runs != Progress.runs or outlook is None or outlook.done <= 1:
            self._strangers, self._runs = 0, Progress.runs
        self._strangers += 1
        # Where native code may start sooner in one run, the count could differ between runs.
        is_welcome = self._strangers <= most or budget.may_differ
        if is_welcome or self._turned_away_in_call.get(id(code)) == Progress.calls:
            return True
        self._turned_away_in_call[id(code)] = Progress.calls
        return False

    def admits_long(self, code: CodeType, arguments: Iterable[Any]) -> bool:
        self._seconds[id(code)] += seconds_of_an_operation(arguments)
        return self._seconds[id(code)] >= _SECONDS_TO_READ_AN_OPERATION
