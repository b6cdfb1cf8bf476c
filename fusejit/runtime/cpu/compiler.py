"""Compiles launches. A process that finds its plans on disk never imports this."""

from collections.abc import Hashable
from hashlib import sha256

from fusejit.codegen.cpu.kernels import kernel_assembly
from fusejit.emit.code import KernelCode, Launches
from fusejit.runtime import counters
from fusejit.runtime.cpu.code_queue import CodeQueue, code_queue
from fusejit.runtime.cpu.plan import CpuPlan
from fusejit.runtime.cpu.program import encode
from fusejit.runtime.kernel_keys import parameter_key
from fusejit.runtime.steps import kernels


def compile_plan(launches: Launches) -> CpuPlan:
    """Compiles the kernels that no cache holds."""
    with code_queue() as queue:
        draft = Drafter(queue).draft(launches)
    return with_code(draft, queue)


class Drafter:
    """Queues kernels. A draft is a plan whose jobs have the names of their code in its place."""

    def __init__(self, queue: CodeQueue) -> None:
        self._queue = queue
        self._names: dict[Hashable, bytes] = {}

    def add(self, kernel: KernelCode) -> bytes:
        """The assembly has no names, so kernels that differ only in those are compiled once."""
        key = (kernel.tree, kernel.fastmath, *map(parameter_key, kernel.parameters))
        if key not in self._names:
            assembly = kernel_assembly(kernel)
            name = sha256(assembly.encode()).hexdigest()
            counters.compiles.add(self._queue.add(name, lambda: assembly))
            self._names[key] = name.encode()
        return self._names[key]

    def draft(self, launches: Launches) -> CpuPlan:
        names = {kernel: self.add(kernel) for kernel, _ in kernels(launches.steps)}
        return encode(launches, names)


def with_code(draft: CpuPlan, queue: CodeQueue) -> CpuPlan:
    """The plan of a draft whose queue is closed."""
    jobs = (job._replace(code=queue.code[job.code.decode()]) for job in draft.jobs)
    return draft._replace(jobs=tuple(jobs))
