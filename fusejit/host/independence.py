"""Proves that the trips of a loop touch different bytes, so that threads may share them.

An access is bounded by a range of addresses that moves by a fixed step on each trip. Whether two
such ranges can meet is tested before the loop, when the pointers and the strides are known.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import NamedTuple

import numpy as np

from fusejit.host.linear import Linear, LinearForms
from fusejit.host.prelude import Prelude
from fusejit.host.program import (
    Address,
    Block,
    Call,
    Compute,
    Draw,
    Launch,
    Leave,
    Load,
    Loop,
    Move,
    Operand,
    Reach,
    Step,
    Store,
    Subscript,
    Variable,
    definitions_in,
    walk,
)


class Dependent(Exception):
    """A trip may need another's work."""


class _Access(NamedTuple):
    """`moving` has the indices that follow the counter, each with its stride.

    If it `is_in_bounds`, its `reach` is known before the loop to lie within its array.
    """

    pointer: Operand
    moving: tuple[tuple[Linear, object], ...]
    reach: Reach
    is_in_bounds: bool


def written_ranges(loop: Loop, forms: LinearForms, test: Prelude) -> list[Reach] | None:
    """Adds to `test` the conditions under which the trips are independent, or raises `Dependent`.

    It gives the bytes that are written, or None if they might lie outside their arrays, where it
    would not be safe to save them.
    """
    _require_private_variables(loop, forms)
    steps = list(walk(loop.body))
    families = {s.address.family.root for s in steps if isinstance(s, Store) and s.address.family}
    if not families:
        raise Dependent
    bounder, written = _Bounder(loop, forms, test), []
    for family in sorted(families, key=lambda family: family.serial):
        accesses = [
            (isinstance(step, Store), bounder.access(step))
            for step in steps
            if isinstance(step, Load | Store) and step.address.family
            if step.address.family.root is family
        ]
        stores = list(dict.fromkeys(access for is_store, access in accesses if is_store))
        for store, other in product(stores, dict.fromkeys(access for _, access in accesses)):
            test.require(_are_apart(store, other, loop, test))
        written += stores
    is_in_bounds = all(store.is_in_bounds for store in written)
    return [store.reach for store in written] if is_in_bounds else None


def require_no_overlap(arm: Sequence[Step], loop: Loop, forms: LinearForms, test: Prelude) -> None:
    """Adds to `test` that an arm within `loop` loads no byte that it stores by another address."""
    steps, bounder = list(walk(arm)), _Bounder(loop, forms, test)
    loads = [step for step in steps if isinstance(step, Load) and step.address.family]
    for store, load in product((s for s in steps if isinstance(s, Store)), loads):
        a, b = store.address, load.address
        assert a.family and b.family
        is_same = _key(a) == _key(b) and store.value.dtype == load.target.dtype
        if a.family.root is b.family.root and not is_same:
            written, read = bounder.access(store).reach, bounder.access(load).reach
            test.require(_never_meet(written, read, loop, test))


def _key(address: Address) -> list[object]:
    parts = (
        id(part) if isinstance(part, Variable) else part.tobytes() for part in address.operands
    )
    return [address.offset, *parts]


def _require_private_variables(loop: Loop, forms: LinearForms) -> None:
    """Nothing but memory may pass from a trip to the next, or out of the loop."""
    steps = list(walk(loop.body))
    labels = {step.label for step in steps if isinstance(step, Block)}
    moves = [step for step in steps if isinstance(step, Move)]
    for step in steps:
        leaves = isinstance(step, Leave) and step.label not in labels
        if leaves or isinstance(step, Call | Draw | Launch):
            raise Dependent
    for target in {target for move in moves for target in move.targets}:
        if sum(target in move.targets for move in moves) != forms.moves[target]:
            raise Dependent


def _are_apart(store: _Access, other: _Access, loop: Loop, test: Prelude) -> Operand:
    if not store.moving:
        raise Dependent
    if store.pointer is other.pointer and other.moving and store.moving != other.moving:
        # Such as row i and row i - 1, which is not worth the code for a test.
        raise Dependent
    a, b = store.reach, other.reach
    width = test.of(
        "subtract", test.of("maximum", a.high, b.high), test.of("minimum", a.low, b.low)
    )
    in_step = test.both(test.at_most(a.step, b.step), test.at_most(b.step, a.step))
    in_one_band = test.both(in_step, test.at_most(width, test.of("absolute", a.step)))
    return test.either(_never_meet(a, b, loop, test), in_one_band)


def _never_meet(a: Reach, b: Reach, loop: Loop, test: Prelude) -> Operand:
    assert loop.count is not None
    (low, high), (start, stop) = (covered(test, each, np.int64(0), loop.count) for each in (a, b))
    return test.either(test.at_most(high, start), test.at_most(stop, low))


def covered(code: Prelude, reach: Reach, first: Operand, stop: Operand) -> tuple[Operand, Operand]:
    """Where the bytes start and stop that some trips touch."""
    ends = [code.of("multiply", reach.step, n) for n in (first, code.of("add", stop, np.int64(-1)))]
    return (
        code.of("add", reach.low, code.of("minimum", *ends)),
        code.of("add", reach.high, code.of("maximum", *ends)),
    )


def base_of(
    address: Address, definitions: Mapping[Variable, Compute]
) -> tuple[Operand, list[tuple[Operand, Operand]]]:
    """The address as a pointer from before the loop and terms, also if the loop moves a view."""
    pointer, terms = address.pointer, [*address.terms, (np.int64(address.offset), np.int64(1))]
    while isinstance(pointer, Variable) and (step := definitions.get(pointer)):
        if step.op not in ("add", "advance"):
            break
        pointer, index, stride = (*step.args, np.int64(1))[:3]
        terms.append((index, stride))
    return pointer, terms


class _Bounder:
    """Finds the `Reach` of each load and store of a loop, with code that runs before it."""

    def __init__(self, loop: Loop, forms: LinearForms, test: Prelude) -> None:
        self._loop, self._forms, self._test = loop, forms, test
        steps = list(walk(loop.body))
        self._checks = {step.target: step for step in steps if isinstance(step, Subscript)}
        self._inner = {step.counter: step for step in steps if isinstance(step, Loop)}
        self._definitions = definitions_in(loop.body)

    def access(self, step: Load | Store) -> _Access:
        test = self._test
        size = (step.target if isinstance(step, Load) else step.value).dtype.itemsize
        pointer, terms = base_of(step.address, self._definitions)
        low = high = pointer = self._known(pointer)
        slope: Operand = np.int64(0)
        moving, is_in_bounds = [], True
        for index, stride in terms:
            stride = self._known(stride)
            first, last, form = self._range(index)
            if rate := form.slope(self._loop.counter):
                slope = test.of("advance", slope, stride, np.int64(rate))
                moving.append((form, stride if isinstance(stride, Variable) else int(stride)))
            ends = [test.of("multiply", end, stride) for end in (first, last)]
            low = test.of("add", low, test.of("minimum", *ends))
            high = test.of("add", high, test.of("maximum", *ends))
            is_in_bounds &= self._is_checked(index, step.address)
        reach = Reach(low, test.of("add", high, np.int64(size)), slope)
        return _Access(pointer, tuple(moving), reach, is_in_bounds)

    def _is_checked(self, index: Operand, address: Address) -> bool:
        """A window's start has a guard of its own, which the test knows nothing of."""
        if not isinstance(index, Variable) or index in self._checks:
            return True
        return index not in self._definitions and any(index is own for own, _ in address.terms)

    def _known(self, operand: Operand) -> Operand:
        if (found := self._test.before_loop(operand)) is None:
            raise Dependent
        return found

    def _range(self, index: Operand) -> tuple[Operand, Operand, Linear]:
        """Its least and its greatest value on the first trip, and its form if that is known."""
        test, counter = self._test, self._loop.counter
        check = self._checks.get(index) if isinstance(index, Variable) else None
        form = self._forms.of(check.index if check else index)
        first = test.value(form - self._forms.of(counter) * form.slope(counter))
        if first is not None:
            for margin in self._margins(check, form) if check else ():
                test.require(test.at_most(np.int64(0), margin))
            return first, first, form
        inner = self._inner.get(index) if isinstance(index, Variable) else None
        extent = check.extent if check else inner.count if inner else None
        if extent is None:
            return *self._over_inner_loops(form), form
        last = test.of("add", self._known(extent), np.int64(-1))
        test.require(test.at_most(np.int64(0), last))
        return np.int64(0), last, Linear(0)

    def _over_inner_loops(self, form: Linear) -> tuple[Operand, Operand]:
        """`_range`, for an index that needed no check, as `j + 1` on an axis of known length."""
        forms, counter = self._forms, self._loop.counter
        inner = [loop for loop in self._inner.values() if loop.count is not None]
        rest = form - forms.of(counter) * form.slope(counter)
        first = self._test.value(forms.least(rest, inner))
        last = self._test.value(forms.least(rest * -1, inner) * -1)
        if first is None or last is None:
            raise Dependent
        return first, last

    def _margins(self, check: Subscript, index: Linear) -> Iterator[Operand]:
        """None is negative if the index is in range on every trip, and so does not wrap round."""
        for margin in (index, self._forms.of(check.extent) - index - 1):
            found = self._test.value(self._forms.least(margin, [self._loop]))
            if found is None:
                raise Dependent
            yield found
