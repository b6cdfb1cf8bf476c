"""Finds the outermost loops whose trips threads can share."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

from fusejit.host.checks import without_checks
from fusejit.host.independence import Dependent, require_no_overlap, written_ranges
from fusejit.host.linear import LinearForms
from fusejit.host.prelude import Prelude
from fusejit.host.program import (
    Exit,
    Guard,
    If,
    Loop,
    Sharing,
    Step,
    Subscript,
    map_bodies,
    walk,
)
from fusejit.host.work import work_of

# In about nanoseconds. Less work would not repay waking the threads.
LEAST_SHARED_WORK = 60_000
# A trip that may have to be undone must do this much work for each store, to repay the copy.
_LEAST_WORK_PER_STORE = 12


def with_loops_shared(steps: Sequence[Step], forms: LinearForms) -> list[Step]:
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Loop) and (shared := _shared(step, forms)):
            result += shared
        else:
            result.append(map_bodies(step, lambda body: with_loops_shared(body, forms)))
    return result


def _shared(loop: Loop, forms: LinearForms) -> list[Step]:
    overlap_tests: list[If] = []
    plain = replace(loop, body=_without_overlap_tests(loop.body, overlap_tests))
    work, stores = work_of(plain.body, inner_loops=True)
    if loop.count is None or work * loop.typical_count < LEAST_SHARED_WORK:
        return []
    test = Prelude(plain)
    try:
        written = written_ranges(plain, forms, test)
        for branch in overlap_tests:
            require_no_overlap(branch.then, plain, forms, test)
    except Dependent:
        return []
    body = without_checks(plain, forms, test).body
    if not any(map(may_fail, walk(body))):
        written = []
    elif written is None or work < _LEAST_WORK_PER_STORE * stores:
        return []
    return [
        *test.steps,
        replace(loop, sharing=Sharing(test.holds, body, int(work) + 1, tuple(written))),
    ]


def _without_overlap_tests(steps: Sequence[Step], found: list[If]) -> list[Step]:
    """Keeps only the arm that needs no copy, since no thread can allocate. Adds each to `found`."""
    result: list[Step] = []
    for step in steps:
        if isinstance(step, If) and step.tests_overlap:
            found.append(step)
            result += step.then
        else:
            result.append(map_bodies(step, lambda body: _without_overlap_tests(body, found)))
    return result


def may_fail(step: Step) -> bool:
    """A loop without end may fail too: a thread gives it up rather than keep Ctrl-C waiting."""
    is_endless = isinstance(step, Loop) and step.count is None
    return is_endless or isinstance(step, Guard | Subscript | Exit)
