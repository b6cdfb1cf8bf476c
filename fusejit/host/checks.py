"""Moves the checks of indices out of inner loops, so that those can be vectorised.

An index that is linear in a loop's counter is in range on every trip if it is on the first and
the last. The loop gets a copy with no such checks, and a test before it chooses between the two.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from fusejit.host.linear import Linear, LinearForms
from fusejit.host.program import (
    BOOL,
    INT64,
    Block,
    Compute,
    If,
    Loop,
    Operand,
    Step,
    Subscript,
    Variable,
    is_leaf,
)


def with_checks_hoisted(steps: Sequence[Step], forms: LinearForms) -> list[Step]:
    result: list[Step] = []
    for step in steps:
        match step:
            case Loop(count=count, body=body) if count is not None and is_leaf(body):
                test: list[Step] = []
                unchecked, is_safe = without_checks(step, forms, test)
                result += [*test, If(is_safe, [unchecked], [step])] if test else [step]
            case Loop(body=body) | Block(body):
                is_done = isinstance(step, Loop) and step.parallel
                result.append(
                    step if is_done else replace(step, body=with_checks_hoisted(body, forms))
                )
            case If(condition):
                result.append(
                    If(
                        condition,
                        *(with_checks_hoisted(arm, forms) for arm in (step.then, step.otherwise)),
                    )
                )
            case _:
                result.append(step)
    return result


def without_checks(nest: Loop, forms: LinearForms, test: list[Step]) -> tuple[Loop, Operand]:
    """A copy of a nest that is right if the operand is true, which `test` is extended to give.

    A check under a branch stays, since the branch is usually there to keep it in range.
    """
    inside = forms.assigned_in(nest)
    conditions: dict[Linear, None] = {}

    def rewritten(steps: Sequence[Step], loops: list[Loop]) -> list[Step]:
        return [each(step, loops) for step in steps]

    def each(step: Step, loops: list[Loop]) -> Step:
        if isinstance(step, Loop) and step.count is not None:
            return replace(step, body=rewritten(step.body, [*loops, step]))
        if isinstance(step, Block):
            return replace(step, body=rewritten(step.body, loops))
        if not isinstance(step, Subscript):
            return step
        index, extent = forms.of(step.index), forms.of(step.extent)
        margins = [forms.least(margin, loops, inside) for margin in (index, extent - index - 1)]
        if margins[0] is None or margins[1] is None or margins[0].is_negative:
            return step
        conditions.update(dict.fromkeys(margin for margin in margins if margin is not None))
        return Compute(step.target, "add", (step.index, np.int64(0)))

    unchecked = replace(nest, body=rewritten(nest.body, [nest]))
    return unchecked, all_hold(list(conditions), test)


def all_hold(conditions: Sequence[Linear], code: list[Step]) -> Operand:
    """Whether none is negative."""
    found: Operand = np.True_
    for condition in conditions:
        holds, both = Variable(BOOL), Variable(BOOL)
        code.append(Compute(holds, "greater_equal", (_value(condition, code), np.int64(0))))
        code.append(Compute(both, "logical_and", (found, holds)))
        found = both
    return found


def _value(form: Linear, code: list[Step]) -> Operand:
    total: Operand = np.int64(form.constant)
    for variable, factor in form.terms:
        code.append(
            Compute(following := Variable(INT64), "advance", (total, variable, np.int64(factor)))
        )
        total = following
    return total
