"""LLVM for this computer: optimising a module into object code, and loading that code."""

import os
import re
from functools import cache, lru_cache
from typing import Any

import llvmlite
import llvmlite.binding as llvm

from fusejit.forking import compiler_lock
from fusejit.immutable import immutable

_CHOICE = re.compile(r"= select [a-z ]*<|@llvm\.m(ax|in)imum\.v")
_VECTOR_STORE = re.compile(r"^  store (<\d+ x \w+>) (%[^,]+),", re.MULTILINE)


@cache
def _processor() -> tuple[str, str]:
    """Its name and features. Numba's settings choose another, to share a cache among machines."""
    name = os.environ.get("NUMBA_CPU_NAME")
    features = "" if name else llvm.get_host_cpu_features().flatten()
    return name or llvm.get_host_cpu_name(), os.environ.get("NUMBA_CPU_FEATURES", features)


@cache
def machine_key() -> str:
    return f"{llvm.get_process_triple()} {_processor()} llvmlite=={llvmlite.__version__}\n"


def _target_machine(name: str, features: str, level: int = 2) -> Any:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    llvm.initialize_native_asmparser()
    if llvm.get_process_triple().startswith("x86"):
        # On AMD and on patched Intel cores these are slower than an access for each lane.
        features += ",+prefer-no-gather,+prefer-no-scatter"
    target = llvm.Target.from_triple(llvm.get_process_triple())
    relocation = "static" if target.name.startswith("x86") else "default"
    return target.create_target_machine(name, features, opt=level, reloc=relocation, jit=True)


# Each engine owns a machine of its own, but compiling can share one.
_shared_machine = cache(_target_machine)


@cache
def _data_model() -> tuple[str, str]:
    """Asked once, since a call into LLVM waits for any that another thread is making."""
    return llvm.get_process_triple(), str(_shared_machine(*_processor()).target_data)


def new_module() -> Any:
    """An empty module that has this processor's sizes and alignments."""
    from llvmlite import ir  # A process that only loads code does without it.

    module = ir.Module()
    module.triple, module.data_layout = _data_model()
    return module


def has_fast_wide_vectors() -> bool:
    """Intel's first cores with 512-bit vectors, which lack this feature, slow down to use them."""
    return "+avx512vbmi2" in _processor()[1]


def optimise(assembly: str, level: int = 2) -> Any:
    """Level 3 makes kernels no faster, since lowering has already unswitched their loops."""
    module = llvm.parse_assembly(assembly)
    module.verify()
    options = llvm.create_pipeline_tuning_options(speed_level=level)
    options.loop_vectorization = options.slp_vectorization = True
    builder = llvm.create_pass_builder(_shared_machine(*_processor()), options)
    passes = builder.getModulePassManager()
    if level == 0:
        passes.add_sroa_pass()  # Otherwise every variable stays on the stack.
    passes.run(module, builder)
    return _with_whole_stores(module) if level and _data_model()[0].startswith("x86") else module


def _with_whole_stores(module: Any) -> Any:
    """x86's instruction selector makes a masked store of `a[i] = where(m, x, a[i])`.

    That is several times slower on AMD's cores, and no option turns it off. A `freeze` hides it.
    """
    text = str(module)
    if not _CHOICE.search(text):
        return module

    def frozen(store: re.Match[str]) -> str:
        name = f"%whole.{store.start()}"
        return f"  {name} = freeze {store[1]} {store[2]}\n  store {store[1]} {name},"

    return llvm.parse_assembly(_VECTOR_STORE.sub(frozen, text))


def object_code(assembly: str, level: int = 2) -> bytes:
    """`level` is as in a C compiler's `-O`."""
    with compiler_lock:
        return object_code_unlocked(assembly, level)


def quick_object_code(assembly: str) -> bytes:
    """Slow code, from the simplest instruction selector and register allocator."""
    with compiler_lock:
        code: bytes = _shared_machine(*_processor(), 0).emit_object(optimise(assembly, 0))
    return code


def object_code_unlocked(assembly: str, level: int) -> bytes:
    """For a thread that works on behalf of the one that holds the compiler's lock."""
    code: bytes = _shared_machine(*_processor()).emit_object(optimise(assembly, level))
    return code


@immutable
class NativeCode:
    """Executable memory, which is freed with this object."""

    engine: Any

    def address(self, function: str) -> int:
        address: int = self.engine.get_function_address(function)
        return address


# Plans for other sizes load the same code. What they still use outlives its place here.
@lru_cache(maxsize=512)
def load(code: bytes) -> NativeCode:
    with compiler_lock:
        # An engine starts from a module, and would take a millisecond to compile an empty one.
        empty = llvm.parse_assembly("")
        engine = llvm.create_mcjit_compiler(empty, _target_machine(*_processor()))
        engine.remove_module(empty)
        engine.add_object_file(llvm.ObjectFileRef.from_data(code))
        engine.finalize_object()
    return NativeCode(engine)
