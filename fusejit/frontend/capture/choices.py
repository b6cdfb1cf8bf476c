"""Work on a `Choice`: a value whose type depends on the path that led to it."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from fusejit.frontend.capture.context import Capture
from fusejit.frontend.capture.frames import Edge
from fusejit.frontend.capture.joins import RESULT, join
from fusejit.frontend.capture.values import (
    Choice,
    Location,
    NewObject,
    Refusal,
    Value,
    is_number,
    is_placeholder,
)
from fusejit.host.program import BOOL, If, Operand, Step, Variable

# Arithmetic on two choices has a case for each pair of their options.
_MOST_OPTIONS = 12


def has_tag(c: Capture, choice: Choice, tag: int) -> Variable:
    return c.compute("equal", BOOL, choice.tag, np.int64(tag))


def narrowed(c: Capture, choice: Choice, tags: Sequence[int]) -> Value:
    """The choice among just these options. The region exits if it is another."""
    for tag in choice.options.keys() - tags:
        c.guard(c.compute("not_equal", BOOL, choice.tag, np.int64(tag)))
    options = {tag: choice.options[tag] for tag in tags}
    return options[tags[0]] if len(tags) == 1 else Choice(choice.tag, options)


def resolved(c: Capture, value: Value) -> Value:
    """Something to operate on: a choice becomes one among numbers, or its newest option."""
    if not isinstance(value, Choice) or is_number(value):
        return value
    options = value.options
    solid = [tag for tag, option in options.items() if not is_placeholder(option)]
    if not solid:
        raise Refusal("it is None, or has not been assigned")
    numbers = [tag for tag in solid if is_number(options[tag])]
    return narrowed(c, value, numbers if solid[-1] in numbers else solid[-1:])


def select(c: Capture, cases: Sequence[tuple[Operand, Callable[[], Value]]]) -> Value:
    """The result of the first case whose condition holds, or of the last. They have no effects."""
    edges = []
    c.exit()
    for _, result in cases:
        code: list[Step] = []
        with c.emitting(code, f"{1 / len(cases):.2}"):
            edges.append(Edge({**_lists(c), RESULT: result()}, code))
    values = join(c, edges, is_whole=False)
    steps = edges[-1].code
    for (condition, _), edge in reversed(list(zip(cases, edges, strict=True))[:-1]):
        steps = [If(condition, edge.code, steps)]
    c.code += steps
    c.values |= {at: value for at, value in values.items() if at != RESULT}
    return values[RESULT]


def distributed(c: Capture, function: Callable[..., Value], values: Sequence[Value]) -> Value:
    """`function(*values)`, for each type that the choices among them may have."""
    at, choice = next((at, v) for at, v in enumerate(values) if isinstance(v, Choice))
    if len(choice.options) > _MOST_OPTIONS:
        raise Refusal("a variable changes in kind too often")

    def case(tag: int) -> Callable[[], Value]:
        # The same variable has the same type wherever it stands.
        chosen = [choice.options[tag] if value is choice else value for value in values]
        return lambda: function(*chosen)

    return select(c, [(has_tag(c, choice, tag), case(tag)) for tag in values[at].options])


def _lists(c: Capture) -> dict[Location, Value]:
    return {at: value for at, value in c.values.items() if isinstance(at.owner, NewObject)}
