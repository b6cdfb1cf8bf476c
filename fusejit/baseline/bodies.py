"""What the interpreter keeps of each function between calls: its sites and its compiled pieces."""

from __future__ import annotations

import math
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from types import CodeType
from typing import Any

from fusejit.baseline import templates
from fusejit.baseline.hooks import CallHook
from fusejit.baseline.regions import Scope, Settings, is_over_iterator
from fusejit.baseline.sites import Site
from fusejit.frontend.python.script import Script, Statement


class Body:
    """What is known of one function's statements."""

    def __init__(self, script: Script, bodies: Bodies) -> None:
        self.script, self.bodies = script, bodies
        self.loops = {s: Site(s, True, bodies.settings) for s in script.statements if s.is_loop}
        # The statements at which a region may start.
        self.entries: dict[Statement, Site] = {}
        self._sites_in: dict[Statement | None, list[Site]] = {}
        self.trips_template = partial(templates.trips, sites=self.loops)
        # Loops that are left to the recorder.
        self.refused_loops: set[Statement] = set()
        # How often in a row each loop has run with no prospect of compiling.
        self.idle_runs = dict.fromkeys(self.loops, 0)
        self.pieces: dict[Hashable, CodeType] = {}

    def is_ready_else_refuse(self, loop: Statement, scope: Scope) -> bool:
        """Whether a region will run the loop. If none will, it is not to be offered again."""
        if not is_over_iterator(scope.cursor) and self.loops[loop].is_ready(scope):
            return True
        self.refused_loops.add(loop)
        return False

    def enter_at(self, block: Sequence[Statement], index: int) -> None:
        """Let a region start at this statement, and run to the end of its block."""
        settings = self.bodies.settings
        if index < len(block) and block[index] not in self.entries and not settings.is_strict:
            site = self.entries[block[index]] = Site(block[index], False, settings)
            self._sites_in.setdefault(next(block[index].loops_around(), None), []).append(site)

    def sites_in(self, loop: Statement | None) -> list[Site]:
        """Those of the blocks in a loop's own trip, or outside all loops."""
        return self._sites_in.get(loop, [])

    def is_promising(self, loop: Statement | None) -> bool:
        return bool(self._promising(loop))

    def quiet_visits(self, loop: Statement | None) -> float:
        """How often a loop's blocks may be passed before one has anything to do."""
        return min((site.quiet_visits for site in self._promising(loop)), default=math.inf)

    def pass_blocks(self, loop: Statement | None, visits: int) -> None:
        for site in self._promising(loop):
            site.visits.add(visits)

    def _promising(self, loop: Statement | None) -> list[Site]:
        return [site for site in self.sites_in(loop) if site.is_promising]

    def enter_around(self, statement: Statement) -> None:
        """Python runs this statement, so look for work within it and after it."""
        if not statement.is_loop:
            self.enter_at(statement.body, 0)
            self.enter_at(statement.orelse, 0)
        inner: Statement | None = statement
        while inner is not None:
            self.enter_at(inner.block, inner.index + 1)
            inner = inner.parent if inner.parent and not inner.parent.is_loop else None


class Bodies:
    """The bodies of all functions that run under the same settings.

    `callee` is given each function that they call, and returns what to call in its place.
    """

    def __init__(self, settings: Settings, callee: Callable[[Any], Any]) -> None:
        self.settings, self.new_hook = settings, partial(CallHook, callee)
        self.known: dict[Script, Body] = {}

    def of(self, script: Script) -> Body:
        return self.known.get(script) or self.known.setdefault(script, Body(script, self))
