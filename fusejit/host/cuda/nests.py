"""Finds the element loops that can be one CUDA kernel, and gives each loop an axis of the grid."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import replace

import numpy as np

from fusejit.host.checks import without_checks
from fusejit.host.independence import Dependent, base_of, written_ranges
from fusejit.host.linear import LinearForms
from fusejit.host.prelude import Prelude
from fusejit.host.program import (
    Address,
    Block,
    Load,
    Loop,
    Operand,
    Sharing,
    Step,
    Store,
    Variable,
    assigned,
    definitions_in,
    walk,
)
from fusejit.host.sharing import may_fail
from fusejit.immutable import immutable

_AXES = 3
# A shorter inner loop, as over the channels of a pixel, stays within a thread.
_LEAST_SPREAD_TRIPS = 8


@immutable(eq=False)
class Nest:
    """The trips of `loop` are independent if `test` holds. So are those of inner loops that have a
    `sharing`, if its condition does. `counts` has the trips of each, or a guess, outermost first.
    """

    loop: Loop
    test: Prelude
    counts: tuple[Operand, ...]
    # For the pointer of each array that it uses, whether it writes through it.
    pointers: dict[Variable, bool]

    @property
    def may_fail(self) -> bool:
        return any(map(may_fail, walk(self.loop.body)))


def nest_of(loop: Loop, forms: LinearForms) -> Nest | None:
    pointers, test = pointers_of(loop), Prelude(loop)
    if loop.count is None or pointers is None:
        return None
    try:
        written_ranges(loop, forms, test)
    except Dependent:
        return None
    written = {s.address.family.root for s in accesses([loop]) if isinstance(s, Store)}  # type: ignore[union-attr]
    spread = without_checks(_spread(loop, forms, written, _AXES - 1), forms, test)
    inner = (step for step in walk(spread.body) if isinstance(step, Loop) and step.sharing)
    counts = [
        found if (found := test.before_loop(each.count)) else np.int64(each.typical_count)  # type: ignore[arg-type]
        for each in inner
    ]
    return Nest(spread, test, (loop.count, *counts), pointers)


def pointers_of(loop: Loop) -> dict[Variable, bool] | None:
    """As `Nest.pointers`, or None if the loop chooses among arrays as it goes."""
    own, definitions = {v for s in walk([loop]) for v in assigned(s)}, definitions_in(loop.body)
    found: dict[Variable, bool] = {}
    for step in accesses([loop]):
        pointer, _ = base_of(step.address, definitions)
        if pointer in own or not isinstance(pointer, Variable) or not is_in_array(step.address):
            return None
        found[pointer] = found.get(pointer, False) or isinstance(step, Store)
    return found


def is_in_array(address: Address) -> bool:
    """Others are of the run's own words, or of an array object's fields."""
    return address.family is not None


def accesses(steps: Sequence[Step]) -> Iterator[Load | Store]:
    return (step for step in walk(steps) if isinstance(step, Load | Store))


def _spread(loop: Loop, forms: LinearForms, written: set[object], axes: int) -> Loop:
    """Marks an inner loop that threads can share, each of which repeats all that is around it."""
    return replace(loop, body=_with_inner_spread(loop.body, forms, written, axes))


def _with_inner_spread(
    steps: list[Step], forms: LinearForms, written: set[object], axes: int
) -> list[Step]:
    touching = [
        step
        for step in steps
        if any(each.address.family.root in written for each in accesses([step]))  # type: ignore[union-attr]
    ]
    match touching if axes else []:
        case [Block(body) as inner]:
            new: list[Step] = [replace(inner, body=_with_inner_spread(body, forms, written, axes))]
        case [Loop(count=count) as inner] if (
            count is not None and inner.typical_count >= _LEAST_SPREAD_TRIPS
        ):
            try:
                written_ranges(inner, forms, test := Prelude(inner))
            except Dependent:
                return steps
            shared = _spread(inner, forms, written, axes - 1)
            new = [*test.steps, replace(shared, sharing=Sharing(test.holds, [], 0, ()))]
        case _:
            return steps
    at = steps.index(inner)
    return [*steps[:at], *new, *steps[at + 1 :]]
