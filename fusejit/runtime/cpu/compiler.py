"""Compiles launches. A process that finds its plans on disk never imports this."""

from hashlib import sha256

from fusejit.codegen import machine
from fusejit.codegen.cpu.kernels import kernel_assembly
from fusejit.emit.code import KernelCode, Launches
from fusejit.runtime import counters
from fusejit.runtime.compiled import compiled
from fusejit.runtime.cpu.plan import CpuPlan
from fusejit.runtime.cpu.program import encode
from fusejit.runtime.kernel_keys import kernel_key
from fusejit.runtime.steps import kernels


def compile_plan(launches: Launches, in_loop: bool = False) -> CpuPlan:
    """Compiles the kernels that no cache holds. `in_loop` says that runs will follow closely."""
    keys = {kernel: kernel_key(kernel) for kernel, _ in kernels(launches.steps)}
    distinct = {key: kernel for kernel, key in keys.items()}
    code = {key: _machine_code(kernel) for key, kernel in distinct.items()}
    return encode(launches, {kernel: code[key] for kernel, key in keys.items()}, in_loop)


def _machine_code(kernel: KernelCode) -> bytes:
    """The assembly has no names, so kernels that differ only in those are compiled once."""
    assembly = kernel_assembly(kernel)

    def build() -> bytes:
        code = machine.object_code(assembly)
        counters.compiles.add()
        return code

    return compiled(machine.machine_key() + sha256(assembly.encode()).hexdigest(), build, bytes)
