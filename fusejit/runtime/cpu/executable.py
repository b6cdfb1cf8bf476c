"""The `cpu` backend."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from fusejit.codegen import machine
from fusejit.emit.code import KernelCode, Launches
from fusejit.runtime import counters
from fusejit.runtime.compiled import compiled, kernel_key
from fusejit.runtime.cpu.pool import shared_pool
from fusejit.runtime.cpu.program import encode
from fusejit.runtime.memory import address_of
from fusejit.runtime.steps import kernels, launch_count

_BYTE = np.dtype(np.uint8)


def _compile(kernel: KernelCode) -> bytes:
    from fusejit.runtime.cpu.compiler import compile_kernel

    return compile_kernel(kernel)


def _load(code: bytes) -> tuple[machine.NativeCode, int]:
    native = machine.load(code)
    return native, native.address("entry")


class CpuExecutable:
    """A whole run is one native call, apart from a few pauses a second for signals."""

    def __init__(self, launches: Launches) -> None:
        self._pool = shared_pool()
        self._code = {
            kernel: compiled(
                machine.machine_key() + kernel_key(kernel), partial(_compile, kernel), _load
            )
            for kernel, _ in kernels(launches.steps)
        }
        self._program = encode(launches, {kernel: at for kernel, (_, at) in self._code.items()})
        self._address = address_of(self._program.words)
        self._launches = launch_count(launches.steps)

    def run(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> None:
        program, pool = self._program, self._pool
        if program.threads > pool.size:
            pool.grow(program.threads)
        numbers = program.scalars and [kind(scalars[slot]) for slot, kind in program.scalars]
        objects = (np.empty(program.workspace_bytes, _BYTE), *numbers, *buffers)
        counters.launches.add(self._launches)
        at = 0
        while at := pool.run_program(pool.address, self._address, objects, at):
            pass
