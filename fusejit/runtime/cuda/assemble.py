"""A kernel's PTX, machine code and use of resources, none of which needs a GPU."""

import math
import re
from dataclasses import dataclass

from fusejit.emit.code import KernelCode
from fusejit.errors import FusejitError
from fusejit.runtime import counters
from fusejit.runtime.compiled import compiled
from fusejit.runtime.cuda.probe import toolkit_obstacle, toolkit_version
from fusejit.runtime.kernel_keys import kernel_key, versions


@dataclass(frozen=True)
class Resources:
    """The assembler's report. Stack and spills are for each thread.

    `shared_bytes` leaves out dynamic shared memory, and on sm_90 includes the driver's own 1 KB.
    """

    registers: int
    spill_bytes: int
    stack_bytes: int
    shared_bytes: int
    cubin: bytes


def tools_key(cc: tuple[int, int]) -> str:
    return f"{versions('numba', 'numba-cuda', 'llvmlite')} {toolkit_version()} {tuple(cc)}"


def gpu_key(kernel: KernelCode, cc: tuple[int, int]) -> str:
    return f"{tools_key(cc)} {math.prod(kernel.block)} threads\n{kernel_key(kernel)}"


def compile_ptx(kernel: KernelCode, cc: tuple[int, int]) -> str:
    if kernel.target != "cuda":
        raise FusejitError(
            f"kernel '{kernel.name}' was lowered for the CPU, so it has no PTX. Explain the "
            'function with backend="cuda", which needs no GPU.'
        )
    if obstacle := toolkit_obstacle():
        raise FusejitError(f"cannot compile to PTX: {obstacle}")

    def build() -> bytes:
        from fusejit.codegen.cuda.compiler import build_ptx

        text = build_ptx(kernel, cc)
        counters.compiles.add()
        return text.encode()

    return compiled("ptx " + gpu_key(kernel, cc), build, bytes.decode)


def resources(kernel: KernelCode, cc: tuple[int, int] = (9, 0)) -> Resources:
    text = compile_ptx(kernel, cc)

    from cuda.bindings import nvjitlink

    # The assembler reports nothing for code that it finds in its own cache.
    options = [f"-arch=sm_{cc[0]}{cc[1]}", "-verbose", "-Xptxas=-v", "-no-cache"]
    linker = nvjitlink.create(len(options), options)
    try:
        source = text.encode()
        nvjitlink.add_data(linker, nvjitlink.InputType.PTX, source, len(source), "kernel.ptx")
        nvjitlink.complete(linker)
        cubin = bytearray(nvjitlink.get_linked_cubin_size(linker))
        nvjitlink.get_linked_cubin(linker, cubin)
        log = bytearray(nvjitlink.get_info_log_size(linker))
        nvjitlink.get_info_log(linker, log)
    finally:
        nvjitlink.destroy(linker)

    def largest(pattern: str) -> int:
        return max(map(int, re.findall(pattern, log.decode())), default=0)

    return Resources(
        registers=largest(r"(\d+) registers"),
        spill_bytes=largest(r"(\d+) bytes spill"),
        stack_bytes=largest(r"(\d+) (?:bytes )?stack"),
        shared_bytes=largest(r"(\d+) bytes smem"),
        cubin=bytes(cubin),
    )
