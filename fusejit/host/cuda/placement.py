"""Decides which steps of a host program run on the GPU, and has the rest fetch what they use.

Launches and independent element loops go there. Each becomes a call of a method of `DeviceRun`.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fusejit.host import frame
from fusejit.host.cuda.kernel import NestKernel
from fusejit.host.cuda.nests import Nest, accesses, is_in_array, nest_of, pointers_of
from fusejit.host.linear import LinearForms
from fusejit.host.main import NOTHING
from fusejit.host.prelude import Prelude
from fusejit.host.program import (
    BOOL,
    Address,
    Block,
    Call,
    Exit,
    If,
    Launch,
    Load,
    Loop,
    Operand,
    Poll,
    Step,
    Store,
    Variable,
    bodies,
    walk,
)
from fusejit.host.work import work_of

# In rough nanoseconds on the CPU. Less work is launched only if the program has other kernels.
LEAST_LAUNCHED_WORK = 2_000

# For a fault of the device in the middle of a statement, where Python cannot go on.
_FAULT = Exit("raise", ())


class Placement:
    """`steps` refer by number to the `segments` and the `kernels`."""

    def __init__(self, steps: Sequence[Step], forms: LinearForms) -> None:
        self._forms = forms
        self._nests: dict[Loop, Nest | None] = {}
        self.segments: list[Any] = []
        self.kernels: list[NestKernel] = []
        self.steps = self._placed(steps, is_beside_kernels=any(map(self._launches, steps)))

    def _nest(self, loop: Loop) -> Nest | None:
        if loop not in self._nests:
            self._nests[loop] = nest_of(loop, self._forms)
        return self._nests[loop]

    def _launches(self, step: Step) -> bool:
        if isinstance(step, Loop) and self._nest(step):
            return work_of([step], inner_loops=True)[0] >= LEAST_LAUNCHED_WORK
        inner = (each for body in bodies(step) for each in body)
        return isinstance(step, Launch) or any(map(self._launches, inner))

    def _placed(self, steps: Sequence[Step], is_beside_kernels: bool) -> list[Step]:
        return [new for step in steps for new in self._place(step, is_beside_kernels)]

    def _place(self, step: Step, is_beside_kernels: bool) -> list[Step]:
        match step:
            case Launch():
                return [self._launch(step)]
            case Loop() if is_beside_kernels and (nest := self._nest(step)):
                return self._as_kernel(step, nest)
            case Loop() if not self._launches(step):
                return _on_host(step)
            case Loop(body=body) | Block(body):
                return [replace(step, body=self._placed(body, is_beside_kernels))]
            case If(condition):
                return [If(condition, *(self._placed(a, is_beside_kernels) for a in bodies(step)))]
            case Load(target, address) if is_in_array(address):
                return [*_copy("fetch_element", address, target), step]
            case Store(address, value) if is_in_array(address):
                return [step, *_copy("send_element", address, value)]
            case Poll(exit):
                # The host's own work says nothing of how long the device has taken.
                return [Call(NOTHING, (), (), exit)]
        return [step]

    def _launch(self, launch: Launch) -> Call:
        assert launch.exit is not None
        self.segments.append((launch.key, [scalar.dtype for scalar in launch.scalars]))
        outputs = (*launch.pointers, *launch.scalars)
        return Call(f"return run.launch({len(self.segments) - 1})", outputs, (), launch.exit)

    def _as_kernel(self, loop: Loop, nest: Nest) -> list[Step]:
        """If its test or a trip fails, the host runs the loop from its start."""
        self.kernels.append(kernel := NestKernel(nest))
        outputs = (*kernel.inputs, *nest.pointers, *nest.counts, nest.test.holds)
        is_left = Variable(BOOL)
        call = Call(f"return run.nest({len(self.kernels) - 1})", outputs, (is_left,), _FAULT)
        return [*nest.test.steps, call, If(is_left, _on_host(loop), [])]


def _on_host(loop: Loop) -> list[Step]:
    if not any(is_in_array(step.address) for step in accesses(loop.body)):
        return [loop]
    if (pointers := pointers_of(loop)) is None:
        return [Call("return run.take_all()", (), (), _FAULT), loop]
    return [Call(f"return run.take({[*pointers.values()]})", (*pointers,), (), _FAULT), loop]


def _copy(method: str, address: Address, element: Operand) -> list[Step]:
    code = Prelude()
    at = code.of("add", address.pointer, np.int64(address.offset))
    for index, stride in address.terms:
        at = code.of("advance", at, index, stride)
    return [*code.steps, Call(f"return run.{method}({element.dtype.itemsize})", (at,), (), _FAULT)]


def words_needed(steps: Sequence[Step]) -> int:
    calls = (step for step in walk(steps) if isinstance(step, Call))
    sizes = (sum(frame.exchange_bytes(o.dtype) for o in call.outputs) for call in calls)
    return max(sizes, default=0) // frame.WORD
