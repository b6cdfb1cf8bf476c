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
)


def with_checks_hoisted(steps: Sequence[Step], forms: LinearForms) -> list[Step]:
    result: list[Step] = []
    for step in steps:
        match step:
            case Loop(count=count, body=body) if count is not None and is_leaf(body):
                test = Prelude(step)
                unchecked = without_checks(step, forms, test)
                is_same = test.holds is np.True_
                checked = replace(step, sharing=None)
                result += (
                    [step] if is_same else [*test.steps, If(test.holds, [unchecked], [checked])]
                )
            case Loop(body=body) | Block(body):
                result.append(replace(step, body=with_checks_hoisted(body, forms)))
            case If(condition):
                arms = (with_checks_hoisted(arm, forms) for arm in (step.then, step.otherwise))
                result.append(If(condition, *arms))
            case _:
                result.append(step)
    return result


def without_checks(nest: Loop, forms: LinearForms, test: Prelude) -> Loop:
    """A copy of a nest that is right if `test` holds, which is extended for that.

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
        for value in found if len(found) == len(values) else ():
            test.require(test.at_most(np.int64(0), value))
        return len(found) == len(values)

    return replace(nest, body=rewritten(nest.body, [nest]))
