"""Reads a loop's body until what it carries has settled: types, forms and aliases."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from fusejit.frontend.capture.context import Capture, Findings
from fusejit.frontend.capture.frames import Edge
from fusejit.frontend.capture.integers import bounds, guess
from fusejit.frontend.capture.joins import Join
from fusejit.frontend.capture.paths import PathEnded, attempt
from fusejit.frontend.capture.values import (
    UNTOUCHED,
    Choice,
    Computed,
    Location,
    NeedsConstant,
    Value,
)
from fusejit.frontend.python.script import UNBOUND
from fusejit.host.program import INT64, Launch, Loop, Poll, Step, Variable, is_leaf, walk

_MOST_PASSES = 8
# How many trips a `while` loop is taken to make.
_TYPICAL_TRIPS = "30"


class NeedsPeeling(Exception):
    """The first trip differs in kind from the others, and is best read apart from the loop."""


class Checkpoint(NamedTuple):
    """All that reading some code changes, taken with no array work pending."""

    values: dict[Location, Value]
    findings: Findings
    steps: int
    known: int
    assumed: int
    edges: list[int]

    @classmethod
    def of(cls, c: Capture) -> Checkpoint:
        sizes = len(c.code), len(c.known), len(c.guards.assumed)
        return cls(dict(c.values), c.findings.copy(), *sizes, [len(t.edges) for t in c.targets])

    def restore(self, c: Capture) -> None:
        c.values, c.findings = dict(self.values), self.findings.copy()
        del c.code[self.steps :], c.targets[len(self.edges) :]
        c.forget(self.known)
        c.forget_exit()
        while len(c.guards.assumed) > self.assumed:
            c.guards.assumed.popitem()
        for target, count in zip(c.targets, self.edges, strict=True):
            del target.edges[count:]


def roll(
    c: Capture,
    count: Value,
    at_head: Callable[[Value], object],
    trip: Callable[[Value], object],
    may_peel: bool = False,
    times: str | None = None,
    peels_for_types: bool = False,
) -> None:
    """Add a loop of `count` trips, or an endless one for None. No array work may be pending.

    `at_head` puts the frames before the trip of a given number. `times` is source for how many
    trips count towards the savings. If `may_peel`, it raises `NeedsPeeling` rather than give up
    the form of an array. If it `peels_for_types`, it does so too where a loop with kernels carries
    anything that changes its type.
    """
    counter = Variable(INT64)
    limit = None if count is None else c.operand(count)
    most = (1 << 62) if count is None else max(bounds(c, count)[1] - 1, 0)
    typical = _TYPICAL_TRIPS if count is None else f"max({guess(count)}, 0)"
    times = times or typical
    number = Computed(int, counter, (0, most), guess=f"({typical} // 2)")

    def whole_trip() -> None:
        trip(number)
        c.settle()

    at_head(0)
    c.values = entry = head = c.live()
    start = Checkpoint.of(c)
    carried: list[Variable] = []
    for _ in range(_MOST_PASSES + 1):
        body: list[Step] = []
        c.values = dict(head)
        with c.emitting(body, times):
            at_head(number)
            c.forget_exit()
            c.emit(poll := Poll(c.exit()))
            comes_round = attempt(c, whole_trip)
        if not comes_round and times != "1":
            # Only its first trip is reached, so only that spares any time.
            start.restore(c)
            times = "1"
            continue
        at_head(0)
        before: list[Step] = []
        edges = [Edge(entry, before), Edge(head, [])] + [Edge(c.live(), body)] * comes_round
        joined = Join(c, edges, model=1)
        targets = [given[1] for _, given in joined.phis.values()]
        is_same = len(targets) == len(carried) and set(carried) == _variables(targets)
        if is_same and not joined.widened:
            joined.connect(0, before, targets)  # type: ignore[arg-type]
            if comes_round:
                joined.connect(2, body, targets)  # type: ignore[arg-type]
            if count is not None and is_leaf(body):
                body.remove(poll)
            c.code += [*before, Loop(counter, limit, body, c.guards.evaluate(typical))]
            c.values, c.findings.comes_round = dict(head), comes_round
            c.forget_exit()
            if count is None:
                raise PathEnded
            return
        start.restore(c)
        has_kernels = peels_for_types and any(isinstance(step, Launch) for step in walk(body))
        if (may_peel and joined.needs_peeling) or (has_kernels and _changes_type(joined)):
            raise NeedsPeeling
        head, carried = joined.values, [phi for phi, _ in joined.phis.values()]
    at_head(0)
    raise NeedsConstant("what the loop carries changes in kind on every trip")


def _changes_type(joined: Join) -> bool:
    choices = (value for value in joined.values.values() if isinstance(value, Choice))
    return any(
        sum(option is not UNBOUND and option is not UNTOUCHED for option in choice.options.values())
        > 1
        for choice in choices
    )


def _variables(operands: list[Variable | np.generic]) -> set[Variable]:
    return {operand for operand in operands if isinstance(operand, Variable)}
