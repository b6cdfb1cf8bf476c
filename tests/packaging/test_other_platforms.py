"""CPU kernels and the pool compile for other systems, and ask them only for what they have."""

import re
from collections import defaultdict

import llvmlite.binding as llvm
import pytest

from benchmarks.programs.core import CORE
from fusejit import scalars
from fusejit.codegen import machine
from fusejit.codegen.cpu.kernels import kernel_assembly
from fusejit.compile import plan_program
from fusejit.runtime.cpu import native
from fusejit.testing.recording import record_segments
from property_tests.planning import streaming_everything
from tests.scalars.harness import elementwise_kernel, spelled
from tests.scalars.sweep import LOOPS

# The oldest processors that are in use have the fewest instructions, and so make the most calls.
PLATFORMS = {
    "arm64-apple-darwin": "apple-m1",
    "aarch64-unknown-linux-gnu": "cortex-a72",
    "x86_64-pc-windows-msvc": "x86-64-v2",
    "x86_64-unknown-linux-gnu": "x86-64-v2",
}
_MATH = ("atan2", "cos", "cosh", "exp", "exp2", "expm1", "fma", "fmod", "log", "log1p", "sin")
EVERYWHERE = {name + suffix for name in (*_MATH, "sinh", "tan") for suffix in ("", "f")}
EVERYWHERE |= {"hypot", "memcpy", "memmove", "memset"}
EXPORTED = {
    "darwin": EVERYWHERE | {"hypotf", "__sincos_stret", "__sincosf_stret"},
    "gnu": EVERYWHERE | {"hypotf", "sincos", "sincosf"},
    "msvc": EVERYWHERE | {"_hypotf"},
}


@pytest.fixture(params=PLATFORMS)
def triple(request):
    return request.param


@pytest.fixture
def exported(triple):
    """What the system's C library has, among the functions that kernels are known to call."""
    return EXPORTED[triple.split("-")[-1]]


@pytest.fixture
def calls_of(triple, monkeypatch):
    """Gives the functions that a module calls there, and does not define."""
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple).create_target_machine(PLATFORMS[triple], jit=True)
    monkeypatch.setattr(machine, "_processor", lambda: (PLATFORMS[triple], ""))
    monkeypatch.setattr(machine._THREAD, "machine", lambda *_: target)
    monkeypatch.setattr(machine, "_data_model", lambda: (triple, str(target.target_data)))

    def calls(assembly, level=2):
        with machine.optimised(assembly, level) as module:
            text = target.emit_assembly(module)
        found = re.findall(r'(?m)^\t(?:bl?\t|callq\t|jmp\t|movabsq\t\$)"?([A-Za-z_][\w.@]*)', text)
        found += re.findall(r":(?:got|abs_g0_nc):([A-Za-z_][\w.@]*)", text)
        found += re.findall(r"([\w.]+)@GOTPAGE", text)
        outside = set(found) - set(re.findall(r'(?m)^"?([\w.@]+)"?:', text))
        return {name.removeprefix("_") if "darwin" in triple else name for name in outside}

    return calls


def test_the_pool(calls_of, exported):
    for name in native.MODULES:
        assert calls_of(native.assembly_of(name), 0) <= exported


def test_whole_kernels(calls_of, exported):
    kernels = []
    for name in ("blur", "softmax", "transpose_add"):
        (program,) = record_segments(CORE[name].function, CORE[name].inputs("toy"))
        with streaming_everything():
            kernels += plan_program(program, "cpu").kernels
    assert set().union(*(calls_of(kernel_assembly(each)) for each in kernels)) <= exported


def test_every_operation_and_cast(calls_of, exported):
    formulas = defaultdict(list)
    for dtypes, ufuncs in LOOPS.items():
        ops = (op for ufunc in ufuncs for op in scalars.ops_of(ufunc))
        formulas[dtypes] += [spelled(op, dtypes) for op in ops if scalars.supports(op, dtypes)]
    for source in scalars.DTYPES:
        formulas[source,] += [spelled("cast", (source,), target) for target in scalars.DTYPES]
    found = set()
    for dtypes, alike in formulas.items():
        found |= calls_of(kernel_assembly(elementwise_kernel(alike, dtypes)), 0)
    assert "fmod" in found
    assert found <= exported
