"""Compiles launches and the launcher. A process that finds its plans on disk never imports this."""

from functools import partial

from fusejit.codegen import machine
from fusejit.codegen.cpu.kernels import kernel_assembly
from fusejit.codegen.cpu.words import module_assembly
from fusejit.emit.code import KernelCode, Launches
from fusejit.runtime import counters
from fusejit.runtime.compiled import compiled
from fusejit.runtime.cpu import launcher
from fusejit.runtime.cpu.plan import CpuPlan
from fusejit.runtime.cpu.program import encode
from fusejit.runtime.kernel_keys import kernel_key
from fusejit.runtime.steps import kernels


def compile_plan(launches: Launches, in_loop: bool = False) -> CpuPlan:
    """Compiles the kernels that no cache holds. `in_loop` says that runs will follow closely."""
    code = {
        kernel: compiled(machine.machine_key() + kernel_key(kernel), partial(_build, kernel), bytes)
        for kernel, _ in kernels(launches.steps)
    }
    return encode(launches, code, in_loop)


def _build(kernel: KernelCode) -> bytes:
    code = machine.object_code(kernel_assembly(kernel))
    counters.compiles.add()
    return code


def compile_launcher() -> bytes:
    return machine.object_code(module_assembly(launcher, hot="run_program"), level=0)
