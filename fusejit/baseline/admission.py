"""Which functions are worth a twin yet. Making one takes 2 ms, and 0.1 ms for each operation."""

from collections.abc import Sequence
from types import CodeType, FunctionType
from typing import Any

from fusejit.baseline.effort import seconds_of_an_operation
from fusejit.baseline.progress import Progress
from fusejit.baseline.visits import RUNNING
from fusejit.frontend.python.lengths import (
    LONG_CODE,
    functions_named,
    has_loops,
    is_long_code,
    operations_in_code,
    words_of,
)

# A running loop may bring so many new functions in a row to no avail: in a first call, and later.
_FIRST_STRANGERS, _LATER_STRANGERS = 24, 4
# Once a long function's worth has been read to no avail, so many operations count as long.
_LEAST_FORMULA = 24
# A long formula is read once each of its operations seems to have taken this long in all.
_SECONDS_TO_READ_AN_OPERATION = 5e-4
_MOST_REMEMBERED = 4096


class Admission:
    """Its counts start anew whenever a region has run.

    Where that may be sooner in one run than in another, they are ignored.
    """

    def __init__(self) -> None:
        self._strangers = self._operations = 0
        self._runs = Progress.runs
        # Keyed by the identity of code, which is kept alive beside each call or count of seconds.
        self._turned_away: dict[int, tuple[CodeType, int]] = {}
        self._weighed: dict[int, tuple[CodeType, float]] = {}

    def is_weighing(self, code: CodeType) -> bool:
        return id(code) in self._weighed

    def is_long_formula(self, code: CodeType) -> bool:
        """Whether it has no loop and is dear to read, so that its arguments must be weighed."""
        if self._runs != Progress.runs:
            self._strangers, self._operations, self._runs = 0, 0, Progress.runs
        is_spent = self._operations > LONG_CODE and not RUNNING.budget.may_differ
        is_long = is_long_code(code) or (is_spent and operations_in_code(code) >= _LEAST_FORMULA)
        return is_long and not has_loops(code)

    def admits_formula(self, function: FunctionType, arguments: Sequence[Any]) -> bool:
        """One that calls others of the user's functions may lead to a loop."""
        code = function.__code__
        _, seconds = self._weighed.pop(id(code), (code, 0.0))
        if not seconds and any(functions_named(function, [*words_of(code)], [*arguments])):
            return True
        seconds += seconds_of_an_operation(arguments)
        if seconds < _SECONDS_TO_READ_AN_OPERATION:
            _remember(self._weighed, code, seconds)
        return seconds >= _SECONDS_TO_READ_AN_OPERATION

    def admits(self, code: CodeType) -> bool:
        """If a loop calls another function on each trip, each waits until it comes again."""
        outlook, budget = RUNNING.outlook, RUNNING.budget
        most = _FIRST_STRANGERS if budget.is_first_call else _LATER_STRANGERS
        self._strangers = self._strangers + 1 if outlook and outlook.done > 1 else 0
        is_welcome = self._strangers <= most or budget.may_differ
        if is_welcome or self._turned_away.get(id(code), (code, 0))[1] == Progress.calls:
            self._operations += operations_in_code(code)
            return True
        _remember(self._turned_away, code, Progress.calls)
        return False


def _remember(table: dict[int, Any], code: CodeType, value: float) -> None:
    if len(table) >= _MOST_REMEMBERED:
        table.clear()
    table[id(code)] = code, value
