"""Compiles and loads the launcher, workers and recycler, and finds the C functions they need."""

import ctypes
from collections.abc import Iterable
from ctypes import c_int64, c_size_t, c_void_p
from importlib import import_module
from typing import Any

from fusejit.codegen import machine
from fusejit.runtime.compiled import compiled
from fusejit.runtime.cpu.plan import CpuPlan
from fusejit.runtime.cpu.sharing import threads_for_launches

# The modules of this package that are compiled, and whether each is worth optimising.
MODULES = {"launcher": True, "workers": False, "recycler": False}


def modules_for(plans: Iterable[CpuPlan]) -> list[str]:
    """Those that running them is likely to need. Any other is compiled when it is loaded."""
    is_shared = any(count > 1 for plan in plans for count in threads_for_launches(plan.jobs, 2))
    return [*MODULES] if is_shared else ["launcher"]


def assembly_of(name: str) -> str:
    from fusejit.codegen.cpu.words import module_assembly

    return module_assembly(import_module(f"{__package__}.{name}"), MODULES[name])


def load_module(name: str) -> machine.NativeCode:
    """One of `MODULES`. llvmlite unloads nothing once Python is exiting."""

    def build() -> bytes:
        return machine.object_code(assembly_of(name), machine.Effort.AS_WRITTEN)

    return machine.load(compiled(machine.machine_key() + name, build, bytes))


def permanent_words(count: int) -> ctypes.Array[c_int64]:
    """Zeros that are never freed."""
    address = python_function("PyMem_RawCalloc", c_void_p, c_size_t, c_size_t)(count, 8)
    return (c_int64 * count).from_address(address)


def python_function(name: str, result: Any, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(result, *arguments)((name, ctypes.pythonapi))


def address_of(function: Any) -> int:
    return ctypes.cast(function, c_void_p).value or 0
