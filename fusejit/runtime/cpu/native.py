"""What the launcher and the recycler stand on: their code, their words, and C functions."""

import ctypes
from ctypes import c_int64, c_size_t, c_void_p
from importlib import import_module
from typing import Any

from fusejit.codegen import machine
from fusejit.runtime.compiled import compiled


def load_module(name: str, optimised: bool = False) -> machine.NativeCode:
    """A module of this package, compiled. llvmlite unloads nothing once Python is exiting."""

    def build() -> bytes:
        from fusejit.codegen.cpu.words import module_assembly

        source = import_module(f"{__package__}.{name}")
        return machine.object_code(module_assembly(source, optimised), level=0)

    return compiled(machine.machine_key() + name, build, machine.load)


def permanent_words(count: int) -> ctypes.Array[c_int64]:
    """Zeros that are never freed."""
    address = python_function("PyMem_RawCalloc", c_void_p, c_size_t, c_size_t)(count, 8)
    return (c_int64 * count).from_address(address)


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def address_of(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0
