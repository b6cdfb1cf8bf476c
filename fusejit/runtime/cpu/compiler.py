"""Compiles launches. A process that finds its plans on disk never imports this."""

from collections.abc import Hashable
from hashlib import sha256

from fusejit.codegen.cpu.kernels import kernel_assembly
from fusejit.codegen.machine import Effort
from fusejit.emit.code import KernelCode, Launches
from fusejit.ir.guarded import hint
from fusejit.runtime import counters
from fusejit.runtime.cpu.code_queue import CodeQueue, code_queue
from fusejit.runtime.cpu.plan import CpuPlan
from fusejit.runtime.cpu.program import encode
from fusejit.runtime.kernel_keys import parameter_key
from fusejit.runtime.steps import kernels

# A minor kernel seldom does more work than this, and does under one such part of its plan's.
_SELDOM_MINOR_WORK, _MINOR_PARTS = 100_000, 500


def compile_plan(launches: Launches) -> CpuPlan:
    """Compiles the kernels that no cache holds."""
    with code_queue() as queue:
        draft = Drafter(queue).draft(launches)
    return with_code(draft, queue)


class Drafter:
    """Queues kernels. A draft is a plan whose jobs have the names of their code in its place."""

    def __init__(self, queue: CodeQueue) -> None:
        self._queue = queue
        self._assemblies: dict[Hashable, str] = {}

    def start_on(self, kernel: KernelCode) -> None:
        """Before the rest of its plan is known."""
        if hint(kernel.work) > _SELDOM_MINOR_WORK:
            self._add(kernel, Effort.FULL)

    def draft(self, launches: Launches) -> CpuPlan:
        """Kernels that do next to none of the work, such as a border's, are not optimised."""
        found = list(kernels(launches.steps))
        total = sum(kernel.work * times for kernel, times in found)
        major = {
            _code_key(kernel)
            for kernel, times in found
            if kernel.work * times * _MINOR_PARTS >= total
        }
        names = {
            kernel: self._add(kernel, Effort.FULL if _code_key(kernel) in major else Effort.QUICK)
            for kernel, _ in found
        }
        return encode(launches, names)

    def _add(self, kernel: KernelCode, effort: Effort) -> bytes:
        """The assembly has no names, so kernels that differ only in those are compiled once."""
        if (assembly := self._assemblies.get(key := _code_key(kernel))) is None:
            assembly = self._assemblies[key] = kernel_assembly(kernel)
        if "reassoc" in assembly:
            # A long sum owes its accuracy to the lanes of its vectors.
            effort = Effort.FULL
        name = f"{sha256(assembly.encode()).hexdigest()} {effort.name}"
        counters.compiles.add(self._queue.add(name, lambda: assembly, effort))
        return name.encode()


def _code_key(kernel: KernelCode) -> Hashable:
    return kernel.tree, kernel.fastmath, *map(parameter_key, kernel.parameters)


def with_code(draft: CpuPlan, queue: CodeQueue) -> CpuPlan:
    """The plan of a draft whose queue is closed."""
    jobs = (job._replace(code=queue.code[job.code.decode()]) for job in draft.jobs)
    return draft._replace(jobs=tuple(jobs))
