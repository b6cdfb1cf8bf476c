"""What the compiled forms become: vector loops on the CPU, and PTX that keeps NumPy's rounding."""

import platform
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import fusejit
from fusejit import scalars
from fusejit.backends import ptx
from fusejit.codegen import machine
from fusejit.codegen.cpu.kernels import kernel_assembly
from fusejit.runtime.cuda.assemble import resources
from tests.runtime.helpers import arrays, kernel
from tests.scalars.harness import CompiledLoop, Formula, elementwise_kernel, spelled
from tests.scalars.sweep import LOOPS, name_of

FLOAT32, FLOAT64 = np.dtype("float32"), np.dtype("float64")

floats = pytest.mark.parametrize("dtype", [FLOAT32, FLOAT64], ids=str)


@pytest.fixture(params=[("haswell", 256), ("znver4", 512)], ids=["avx2", "avx512"])
def vector_bits(request, monkeypatch):
    """Optimises for a processor with vectors this wide."""
    if platform.machine() != "x86_64":
        pytest.skip("names x86 processors")
    name, bits = request.param
    monkeypatch.setattr(machine, "_processor", lambda: (name, ""))
    monkeypatch.setattr(machine, "_THREAD", machine._Thread())
    return bits


def optimised_loop(code):
    with machine.optimised(kernel_assembly(code)) as module:
        return str(module.get_function("body"))


@floats
@pytest.mark.parametrize("arity", [1, 2])
def test_every_float_ufunc_vectorises(arity, dtype, vector_bits):
    dtypes = (dtype,) * arity
    formulas = [spelled(op, dtypes) for ufunc in LOOPS[dtypes] for op in scalars.ops_of(ufunc)]
    copies = ("conjugate(a)", "positive(a)")
    formulas = [f for f in formulas if f.dtype == dtype and f.text not in copies]
    vector_store = f"store <{vector_bits // (8 * dtype.itemsize)} x "
    # A few at a time, so that one call per lane would not be outweighed by the rest.
    for start in range(0, len(formulas), 3):
        batch = formulas[start : start + 3]
        text = optimised_loop(elementwise_kernel(batch, dtypes))
        vector_loop = next(block for block in text.split("\n\n") if vector_store in block)
        assert vector_loop.count(vector_store) >= len(batch), batch
        assert "extractelement" not in vector_loop, batch


@floats
@pytest.mark.parametrize("op", ["accumulate", "maximum", "minimum"])
def test_reductions_vectorise(op, dtype, vector_bits):
    source = f"""
        def reduce(x, out, n, first_task, last_task):
            a = x[0]
            for i in range(1, n):
                b = x[i]
                a = {spelled(op, [dtype, dtype]).text}
            out[0] = a
    """
    text = optimised_loop(kernel(source, *arrays(np.empty(1, dtype), np.empty(1, dtype)), 1000))
    assert f"phi <{vector_bits // (8 * dtype.itemsize)} x " in text


def test_float16_and_math_functions_run_on_the_plainest_processor(monkeypatch):
    monkeypatch.setenv("NUMBA_CPU_NAME", "generic")
    script = """if True:
        import numpy as np
        from tests.scalars.harness import run_compiled, spelled
        x = np.linspace(-3, 3, 100, dtype=np.float16)
        (y,) = run_compiled([spelled("sin", [x.dtype])], [x])
        np.testing.assert_allclose(y, np.sin(x), rtol=1e-3)
    """
    subprocess.run([sys.executable, "-c", script], check=True, cwd=Path(__file__).parents[2])


@floats
def test_only_fastmath_fuses_a_multiply_and_an_add(dtype):
    formula = Formula("a * b + c", dtype)
    eps = np.finfo(dtype).eps
    operands = [np.full(100, value, dtype) for value in (1 + eps, 1 - eps, -1)]
    assert not CompiledLoop([formula], [dtype] * 3)(*operands)[0].any()
    exact, fast = (
        ptx(elementwise_kernel([formula], [dtype] * 3, "cuda", f)) for f in (False, True)
    )
    # The assembler may fuse instructions that do not name their rounding.
    assert re.findall(r"(?:fma|mul|add)\.(?:rn\.)?f(?=\d)", exact) == ["mul.rn.f", "add.rn.f"]
    assert "fma.rn" in fast


@floats
def test_nan_and_infinity_propagate_under_fastmath(dtype):
    zero = f"{dtype}(0.0)"
    texts = ["a - a", f"a * {zero}", "a / a", f"maximum(a - a, {zero})", "sin(a)", "a * a - a * a"]
    loop = CompiledLoop([Formula(text, dtype) for text in texts], [dtype], fastmath=True)
    assert np.isnan(loop(np.array([np.nan, np.inf, -np.inf] * 30, dtype))).all()


@floats
def test_fastmath_leaves_math_functions_alone(dtype):
    formulas = [spelled(op, [dtype]) for op in ("exp", "log1p", "tanh", "arcsin")]
    x = np.linspace(-0.99, 0.99, 1000, dtype=dtype)
    exact, fast = (CompiledLoop(formulas, [dtype], fastmath)(x) for fastmath in (False, True))
    np.testing.assert_array_equal(fast, exact)


def gpu_kernel(dtypes, without=()):
    ufuncs = [ufunc for ufunc in LOOPS[dtypes] if ufunc.__name__ not in without]
    formulas = [spelled(op, dtypes) for ufunc in ufuncs for op in scalars.ops_of(ufunc)]
    if len(dtypes) == 1:
        formulas += [spelled("cast", dtypes, t) for t in scalars.DTYPES if t.name not in without]
    return elementwise_kernel(formulas, dtypes, "cuda")


@pytest.mark.parametrize("dtypes", LOOPS, ids=name_of)
def test_every_ufunc_and_cast_assembles_for_the_gpu(dtypes):
    assert resources(gpu_kernel(dtypes)).cubin


@pytest.mark.parametrize("dtypes", [(FLOAT32,), (FLOAT32, FLOAT32)], ids=name_of)
def test_float32_stays_float32_on_the_gpu(dtypes):
    code = gpu_kernel(dtypes, without=("float64", "complex128"))
    assert ".f64" not in ptx(code)
    assert resources(code).stack_bytes == 0


@pytest.mark.parametrize("statement", ["a[b > 0.5] = 0.25", "np.maximum(a, b, out=a)"])
def test_an_update_in_place_has_no_masked_store(statement):
    exec(f"def update(a, b): {statement}", names := {"np": np})
    plan = fusejit.fuse(names["update"], backend="cpu").explain(np.ones(9999), np.ones(9999))
    with machine.optimised(kernel_assembly(plan.kernels[0]._code)) as module:
        assert "maskmov" not in machine._THREAD.machine(2).emit_assembly(module)
