"""For `explain`: captures each long loop of a call as a run would, but compiles none."""

from __future__ import annotations

import math
from collections import Counter
from itertools import filterfalse
from types import FunctionType
from typing import Any

from fusejit.baseline.bodies import Bodies
from fusejit.baseline.interpreter import Frame
from fusejit.baseline.regions import Scope, Settings, is_over_iterator
from fusejit.baseline.sites import Site
from fusejit.explain.loops import Loop, expected_trips, foreseen, over_an_iterator
from fusejit.frontend.python.cursors import Cursor
from fusejit.frontend.python.lengths import MOST_RECORDED_TRIPS, has_tests_or_elements
from fusejit.frontend.python.script import Comprehension, Statement
from fusejit.frontend.python.survey import Survey
from fusejit.frontend.recorder import Key, LibraryCall
from fusejit.host.program import Launch, walk
from fusejit.ir.line import Line


class Surveyor:
    """`launches` has the segments of the loops that compile whole, and `steps` their calls."""

    def __init__(self, settings: Settings) -> None:
        self._settings, self.survey = settings, Survey(lambda: self)
        self._judged: dict[Statement, Loop] = {}
        self._trips: dict[Statement, int] = {}
        self._inner: set[Statement] = set()
        self.launches: Counter[Key] = Counter()
        self.steps: dict[LibraryCall, None] = {}

    @property
    def loops(self) -> tuple[Loop, ...]:
        trips = self.survey.all_trips
        unseen = filterfalse(self._is_rolled, trips.keys() - self._judged.keys() - self._inner)
        found = [over_an_iterator(loop) for loop in unseen if trips[loop] > MOST_RECORDED_TRIPS]
        found += self._judged.values()
        return tuple(sorted(found, key=lambda loop: (loop.line.file, loop.line.number)))

    @property
    def around(self) -> list[Loop]:
        """The loops whose first trips are being recorded, from the outermost."""
        return [self._judged[loop] for loop in self.survey.cut_loops if loop in self._judged]

    @property
    def is_in_whole_loop(self) -> bool:
        return any(loop.is_whole for loop in self.around)

    def wants(self, loop: Statement) -> bool:
        return loop not in self.survey.cut_loops and not self._is_left_to_recorder(loop)

    def run(
        self, loop: Statement, function: FunctionType, cells: tuple[Any, ...], cursor: Cursor | None
    ) -> None:
        if self.is_in_whole_loop:
            self._inner.add(loop)
        elif loop not in self._judged:
            self._judge(loop, Scope(cells, function, cursor))
        if not self._is_left_to_recorder(loop):
            self.survey.cut(loop)

    def evaluate(
        self, place: Comprehension, function: FunctionType, cells: tuple[Any, ...], items: Any
    ) -> Any:
        body = Bodies(self._settings, lambda callee: callee).of(place.statement.script)
        return Frame(body, function, cells).comprehension(place, items)

    def _is_left_to_recorder(self, loop: Statement) -> bool:
        if self._is_rolled(loop):
            return True
        found = self._judged.get(loop)
        return self._settings.is_strict and found is not None and not found.is_compiled

    def _is_rolled(self, loop: Statement) -> bool:
        return self._settings.on_device and not has_tests_or_elements(loop)

    def _judge(self, loop: Statement, scope: Scope) -> None:
        if is_over_iterator(scope.cursor):
            self._judged[loop] = over_an_iterator(loop)
            return
        site = Site(loop, True, self._settings)
        starts = math.prod(self._trips.get(around, 1) for around in self.survey.cut_loops)
        self._trips[loop] = expected_trips(scope)
        region = site.scout.survey(scope, starts * self._trips[loop])
        self._judged[loop] = found = foreseen(site, region, scope, starts)
        if not found.is_whole:
            return
        steps = walk(region.program.body)
        self.launches.update(step.key for step in steps if isinstance(step, Launch))
        for note in region.summary.notes:
            name, _, reason = note.reason.partition(" is a library call: ")
            if not note.is_exit:
                self.steps[LibraryCall(name, Line(note.file, note.line), reason)] = None
