"""The audit of one whole program."""

import math
from dataclasses import dataclass

import fusejit
from benchmarks.audit import accesses, machine_code
from benchmarks.audit.accesses import Accesses, array_bytes
from benchmarks.audit.machine_code import MachineCode
from fusejit.emit.code import KernelCode
from fusejit.ir.program import Array, Loop, Stage


@dataclass(frozen=True)
class KernelAudit:
    code: KernelCode
    launches: int
    machine: MachineCode
    accesses: Accesses

    @property
    def instructions_per_output(self) -> float:
        """All of a thread's code, with each loop's body and both sides of each branch once."""
        written = [
            p.value for p in self.code.parameters if p.written and isinstance(p.value, Array)
        ]
        outputs = max(array_bytes(array) / array.dtype.itemsize for array in written)
        return self.machine.instructions * math.prod(self.code.grid + self.code.block) / outputs


@dataclass(frozen=True)
class Audit:
    """`least_bytes` reads each input once and writes each output once, in each segment."""

    kernels: tuple[KernelAudit, ...]
    least_bytes: int

    @property
    def traffic(self) -> float:
        return sum(k.launches * k.accesses.global_bytes for k in self.kernels) / self.least_bytes


def audit(function, arguments, schedule=None) -> Audit:
    fused = fusejit.fuse(function, backend="cuda", strict=True, schedule=schedule)
    report = fused.explain(*arguments)._report
    kernels = (
        KernelAudit(
            use.code, use.launches, machine_code.inspect(use.code), accesses.measure(use.code)
        )
        for use in report.kernels
    )
    least = sum(
        segment.runs * array_bytes(array)
        for segment in report.segments
        for array in (*_inputs(segment.program.steps, set()), *segment.program.outputs)
    )
    return Audit(tuple(kernels), least)


def _inputs(steps, seen: set[Array]):
    """The caller's arrays that are read before anything is written to them."""
    for step in steps:
        if isinstance(step, Loop):
            yield from _inputs(step.body, seen)
        elif isinstance(step, Stage):
            arrays = {s for s in step.sources if isinstance(s, Array) and not s.temporary} - seen
            seen |= arrays
            yield from arrays
        else:
            seen.add(step.array)
