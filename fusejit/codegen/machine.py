"""LLVM for this computer: optimising a module into object code, and loading that code.

Threads may compile at once, as LLVM allows where each has its own context and target machine.
llvmlite would make them take turns, so the two long calls go past its lock.
"""

import ctypes
import enum
import os
import re
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, lru_cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding import ffi

from fusejit.forking import compiler_lock
from fusejit.immutable import immutable

_CHOICE = re.compile(r"= select [a-z ]*<|@llvm\.m(ax|in)imum\.v")
_VECTOR_STORE = re.compile(r"^  store (<\d+ x \w+>) (%[^,]+),", re.MULTILINE)


class Effort(enum.Enum):
    """How hard the optimiser and then the code generator try, as in a C compiler's `-O`."""

    # A tenth of the time to compile, for code that is ten times slower.
    QUICK = 0, 0
    AS_WRITTEN = 0, 2
    # Level 3 makes kernels no faster, since lowering has already unswitched their loops.
    FULL = 2, 2


@cache
def _processor() -> tuple[str, str]:
    """Its name and features. Numba's settings choose another, to share a cache among machines."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = "" if name else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


@cache
def machine_key() -> str:
    return f"{llvm.get_process_triple()} {_processor()} llvmlite=={llvmlite.__version__}\n"


@cache
def _target() -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    return llvm.Target.from_triple(llvm.get_process_triple())


def _new_machine(level: int) -> Any:
    target, (name, features) = _target(), _processor()
    if llvm.get_process_triple().startswith("x86"):
        # On AMD and on patched Intel cores these are slower than an access for each lane.
        features += ",+prefer-no-gather,+prefer-no-scatter"
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=level, reloc=relocation, jit=True)


class _Thread(threading.local):
    def __init__(self) -> None:
        self.machine = cache(_new_machine)


_THREAD = _Thread()


@cache
def _data_model() -> tuple[str, str]:
    return llvm.get_process_triple(), str(_THREAD.machine(2).target_data)


def new_module() -> Any:
    """An empty module that has this processor's sizes and alignments."""
    from llvmlite import ir  # A process that only loads code does without it.

    module = ir.Module()
    module.triple, module.data_layout = _data_model()
    return module


def has_fast_wide_vectors() -> bool:
    """Intel's first cores with 512-bit vectors, which lack this feature, slow down to use them."""
    return "+avx512vbmi2" in _processor()[1]


@contextmanager
def _parsed(assembly: str) -> Iterator[Any]:
    """A module must go before its context. The garbage collector would take them in any order."""
    with llvm.create_context() as context, llvm.parse_assembly(assembly, context) as module:
        yield module


@contextmanager
def optimised(assembly: str, level: int = 2) -> Iterator[Any]:
    with _parsed(assembly) as module:
        module.verify()
        options = llvm.create_pipeline_tuning_options(speed_level=level)
        options.loop_vectorization = options.slp_vectorization = True
        builder = llvm.create_pass_builder(_THREAD.machine(2), options)
        passes = builder.getModulePassManager()
        if level == 0:
            passes.add_sroa_pass()  # Otherwise every variable stays on the stack.
        ffi.lib.LLVMPY_RunNewModulePassManager._cfn(passes, module, builder)
        text = str(module) if level and _data_model()[0].startswith("x86") else ""
        if not _CHOICE.search(text):
            yield module
            return
    with _parsed(_with_whole_stores(text)) as module:
        yield module


def _with_whole_stores(assembly: str) -> str:
    """x86's instruction selector makes a masked store of `a[i] = where(m, x, a[i])`.

    That is several times slower on AMD's cores, and no option turns it off. A `freeze` hides it.
    """

    def frozen(store: re.Match[str]) -> str:
        name = f"%whole.{store.start()}"
        return f"  {name} = freeze {store[1]} {store[2]}\n  store {store[1]} {name},"

    return _VECTOR_STORE.sub(frozen, assembly)


def object_code(assembly: str, effort: Effort = Effort.FULL) -> bytes:
    with compiler_lock:
        return object_code_unlocked(assembly, effort)


def object_code_unlocked(assembly: str, effort: Effort) -> bytes:
    """For a thread that works on behalf of the one that holds the compiler's lock."""
    optimising, generating = effort.value
    with optimised(assembly, optimising) as module:
        return _emitted(module, _THREAD.machine(generating))


def _emitted(module: Any, machine: Any) -> bytes:
    library, as_object = ffi.lib, 1
    with ffi.OutputString() as error:
        buffer = library.LLVMPY_TargetMachineEmitToMemory._cfn(machine, module, as_object, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        size = library.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(library.LLVMPY_GetBufferStart(buffer), size)
    finally:
        library.LLVMPY_DisposeMemoryBuffer(buffer)


@immutable
class NativeCode:
    """Executable memory, which is freed with this object."""

    engine: Any
    address: Callable[[str], int]


# Plans for other sizes load the same code. What they still use outlives its place here.
@lru_cache(maxsize=512)
def load(code: bytes) -> NativeCode:
    with compiler_lock:
        # An engine starts from a module, and would take a millisecond to compile an empty one.
        empty = llvm.parse_assembly("")
        engine = llvm.create_mcjit_compiler(empty, _new_machine(2))
        engine.remove_module(empty)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
    return NativeCode(engine, cache(engine.get_function_address))
