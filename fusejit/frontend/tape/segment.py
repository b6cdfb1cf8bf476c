"""What one flush hands over to be run."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property, lru_cache
from typing import Any

import numpy as np

from fusejit.frontend.tape.addressing import Region
from fusejit.frontend.tape.memory import HOST, Memory
from fusejit.frontend.tape.operations import UNSET, Operation
from fusejit.frontend.tape.ops import Buffer, Number, View
from fusejit.frontend.tape.originals import Original
from fusejit.frontend.tape.trace import Access, Part, Role, Statement, Trace, statements
from fusejit.frontend.tape.translation import Translation, translate
from fusejit.immutable import immutable
from fusejit.ir.expr import Const
from fusejit.ir.program import Program


@immutable(eq=False)
class Key:
    """Stands for every segment with one trace, and holds what follows from the trace alone."""

    trace: Trace

    @cached_property
    def translation(self) -> Translation:
        return translate(self.trace)

    @property
    def program(self) -> Program:
        return self.translation.program

    @cached_property
    def regions(self) -> tuple[Region, ...]:
        return self.translation.regions

    def use_whole_slots(self, slots: Sequence[int]) -> None:
        """Gives the `regions`, where they are known without translating."""
        vars(self)["regions"] = tuple([Region(at, self.trace.slots[at].form, 0) for at in slots])

    @cached_property
    def work(self) -> tuple[int, int, int]:
        """The statements, the times that they run, and the elements that they then go through."""
        found = [
            (math.prod(trips), max(access.form.size for access in statement.accesses))
            for statement, trips in statements(self.trace.parts)
        ]
        return len(found), sum(runs for runs, _ in found), sum(runs * n for runs, n in found)

    @cached_property
    def written(self) -> frozenset[int]:
        """The slots that are written and can be seen afterwards."""
        found = (statement for statement, _ in statements(self.trace.parts))
        targets = {each.target.slot for each in found if each.operation is not UNSET}
        return frozenset(s for s in targets if self.trace.slots[s].role is not Role.TEMPORARY)

    @cached_property
    def expiries(self) -> dict[int, list[int]]:
        """For each top-level part, the temporaries that it is the last to use."""
        last = {
            access.slot: position
            for position, part in enumerate(self.trace.parts)
            for statement, _ in statements([part])
            for access in statement.accesses
        }
        expiries: dict[int, list[int]] = {}
        for slot, position in last.items():
            if self.trace.slots[slot].role is Role.TEMPORARY:
                expiries.setdefault(position, []).append(slot)
        return expiries


key_of = lru_cache(maxsize=256)(Key)


def _perform(operation: Operation, out: Any, *operands: Any) -> None:
    operation.evaluate(out, *operands)


@immutable(eq=False)
class Segment:
    """A trace with its buffers and numbers. `made` is what the unrolled tape made.

    `originals` are by the positions of their first statements among the trace's parts.
    """

    key: Key
    buffers: Sequence[Buffer]
    numbers: Sequence[Number]
    made: Sequence[Buffer]
    memory: Memory
    originals: Mapping[int, Original]

    @staticmethod
    def on(key: Key, storage: Sequence[Any], scalars: Sequence[Any]) -> Segment:
        """On host arrays, one for each slot. A temporary has None."""
        buffers = [Buffer(slot.form) for slot in key.trace.slots]
        for buffer, array in zip(buffers, storage, strict=True):
            buffer.storage = array
        return Segment(key, buffers, [Number(value, False) for value in scalars], (), HOST, {})

    @property
    def program(self) -> Program:
        return self.key.program

    @property
    def scalars(self) -> tuple[Any, ...]:
        """By `Scalar.slot`."""
        return tuple([number.value for number in self.numbers])

    @property
    def statements(self) -> int:
        return self.key.work[0]

    @property
    def operations(self) -> int:
        return self.key.work[1]

    @property
    def elements(self) -> int:
        return self.key.work[2]

    def arrays(self) -> list[Any]:
        """By `Array.slot`. Those that the segment makes are allocated now."""
        return [
            View(self.buffers[slot], form, offset).array(self.memory)
            for slot, form, offset in self.key.regions
        ]

    def evaluate(self, perform: Callable[..., None] = _perform) -> None:
        """Do the work with NumPy, through `perform(operation, out, *operands)`."""
        scalars, expiries, done = self.scalars, self.key.expiries, 0
        with np.errstate(all="ignore"):
            for position, part in enumerate(self.key.trace.parts):
                original = self.originals.get(position)
                if original and self._can_skip(position, original) and original.run():
                    done = position + len(original.ops)
                if position >= done:
                    self._evaluate(part, scalars, (), perform)
                for slot in expiries.get(position, ()):
                    self.buffers[slot].storage = None

    def _can_skip(self, start: int, original: Original) -> bool:
        """Whether nothing later needs what its ops make on the way to its results."""
        positions = range(start, start + len(original.ops))
        spent = {self.buffers[slot] for at in positions for slot in self.key.expiries.get(at, ())}
        results = {view.buffer for view in original.results if view}
        return {op.target.buffer for op in original.ops} <= spent | results

    def _evaluate(
        self,
        part: Part,
        scalars: Sequence[Any],
        counters: tuple[int, ...],
        perform: Callable[..., None],
    ) -> None:
        if not isinstance(part, Statement):
            for trip in range(part.trips):
                for inner in part.body:
                    self._evaluate(inner, scalars, (*counters, trip), perform)
            return
        operands = [
            self._array(operand, counters)
            if isinstance(operand, Access)
            else (operand.value if isinstance(operand, Const) else scalars[operand])
            for operand in part.operands
        ]
        perform(part.operation, self._array(part.target, counters), *operands)

    def _array(self, access: Access, counters: Sequence[int]) -> Any:
        offset = access.offset + sum([counters[depth] * step for depth, step in access.steps])
        view = View(self.buffers[access.slot], access.form, offset)
        return self.memory.writable(view.array(self.memory))
