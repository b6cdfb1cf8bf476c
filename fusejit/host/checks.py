"""Moves checks out of inner loops, so that those can be vectorised.

An index that is linear in a loop's counter is in range on every trip if it is on the first and
the last. The loop gets a copy with no such checks, and a test before it chooses between the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusejit.host.linear import Linear, LinearForms
from fusejit.host.prelude import Prelude
from fusejit.host.program import (
    Block,
    Compute,
    Guard,
    If,
    Loop,
    Step,
    Subscript,
    is_leaf,
    map_bodies,
)


def with_checks_hoisted(steps: Sequence[Step], forms: LinearForms) -> list[Step]:
    result: list[Step] = []
    for step in steps:
        if isinstance(step, Loop) and step.count is not None and is_leaf(step.body):
            result += _with_unchecked_copy(step, forms)
        else:
            result.append(map_bodies(step, lambda body: with_checks_hoisted(body, forms)))
    return result


def _with_unchecked_copy(loop: Loop, forms: LinearForms) -> list[Step]:
    test = Prelude(loop)
    unchecked = without_checks(loop, forms, test)
    if test.holds is np.True_:
        return [loop]
    return [*test.steps, If(test.holds, [unchecked], [replace(loop, sharing=None)])]


def without_checks(nest: Loop, forms: LinearForms, test: Prelude) -> Loop:
    """A copy of a nest without the checks that `test` can make before it. They are added there.

    A check under a branch stays, since the branch is usually there to keep it in range.
    """

    def rewritten(steps: Sequence[Step], loops: list[Loop]) -> list[Step]:
        return [new for step in steps for new in each(step, loops)]

    def each(step: Step, loops: list[Loop]) -> list[Step]:
        match step:
            case Loop(count=count, body=body) if count is not None:
                return [replace(step, body=rewritten(body, [*loops, step]))]
            case Block(body):
                return [replace(step, body=rewritten(body, loops))]
            case Subscript(target, index, extent):
                place = forms.of(index)
                if are_required([place, forms.of(extent) - place - 1], loops):
                    return [Compute(target, "add", (index, np.int64(0)))]
            case Guard(condition):
                if (known := test.before_loop(condition)) is not None:
                    test.require(known)
                    return []
                if (margin := forms.margin(condition)) and are_required([margin], loops):
                    return []
        return [step]

    def are_required(margins: list[Linear], loops: list[Loop]) -> bool:
        """Whether the test now makes sure that none is ever negative."""
        margins = [forms.least(margin, loops) for margin in margins]
        values = [None if margin.is_negative else test.value(margin) for margin in margins]
        found = [value for value in values if value is not None]
        if len(found) < len(values):
            return False
        for value in found:
            test.require(test.at_most(np.int64(0), value))
        return True

    return replace(nest, body=rewritten(nest.body, [nest]))
