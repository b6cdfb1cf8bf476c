"""CPU kernels, compiled and on the checker, against NumPy."""

import itertools
import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import fusejit
import fusejit.runtime.counters as counters
from fusejit.codegen import machine
from fusejit.codegen.cpu.kernels import kernel_assembly
from fusejit.emit.code import Repeat, Scratch
from fusejit.runtime.cpu import sharing
from fusejit.runtime.cpu.plan import Job
from tests.runtime.helpers import array, arrays, counter, kernel, run, scalar

both = pytest.mark.parametrize("backend", ["checker", "cpu"])
HEAVY = 10**7

SCALE = """
def scale(x, out, factor, n, first_task, last_task):
    for task in range(first_task, last_task):
        for j in range(0, n):
            i: int64 = task * n + j
            out[i] = x[i] * factor + x[i]
"""


@both
@pytest.mark.parametrize("dtype", ["f4", "f8", "u1", "i2", "i8"])
def test_arithmetic_is_numpys(backend, dtype):
    x = (np.random.default_rng(0).random((5, 37)) * 250).astype(dtype)
    out, factor = np.zeros_like(x), x.dtype.type(100.7)
    code = kernel(SCALE, *arrays(x, out), scalar(dtype, 1), 37, grid=5)
    run(backend, code, [x, out], [None, 100.7])
    np.testing.assert_array_equal(out, x * factor + x)


@both
def test_scalars_of_every_width_arrive(backend):
    values = [np.True_, np.float16(1.5), np.complex128(2 - 3j), np.int8(-3), np.complex64(1 + 2j)]
    source = """
    def fill(p, q, r, s, t, a, b, c, d, e, first_task, last_task):
        for task in range(first_task, last_task):
            p[0] = a
            q[0] = b
            r[0] = c
            s[0] = d
            t[0] = e
    """
    outs = [np.zeros(1, value.dtype) for value in values]
    numbers = [scalar(value.dtype, slot) for slot, value in enumerate(values)]
    run(backend, kernel(source, *arrays(*outs), *numbers), outs, values)
    assert [out[0] for out in outs] == values


@both
def test_index_functions(backend):
    source = """
    def indices(keys, wide, out, n, first_task, last_task):
        for task in range(first_task, last_task):
            i: int64 = task - n + opaque_zero()
            a: int64 = wrap(i, n)
            b: int64 = floor_div(i, 3)
            c: int64 = floor_mod(-i, n)
            d: int64 = min(task // 2, 5, n) + max(task % 4, 1) + (task ^ 3)
            e: int64 = clamp_index(keys[task], n) if 0 <= i < n or i == -2 else -1
            f: int64 = clamp_index(wide[task], n)
            out[6 * task] = int64(a)
            out[6 * task + 1] = int64(b)
            out[6 * task + 2] = int64(c)
            out[6 * task + 3] = int64(d)
            out[6 * task + 4] = int64(e)
            out[6 * task + 5] = int64(f)
    """
    task = np.arange(21)
    i, keys = task - 7, (3 * task - 28).astype(np.int8)
    buffers = [keys, keys.astype(np.uint64), np.zeros((21, 6), np.int64)]
    run(backend, kernel(source, *arrays(*buffers), 7, grid=21), buffers)
    expected = [
        i % 7,
        i // 3,
        -i % 7,
        np.minimum(task // 2, 5) + np.maximum(task % 4, 1) + (task ^ 3),
        np.where((i >= 0) & (i < 7) | (i == -2), keys.clip(0, 6), -1),
        np.minimum(buffers[1], 6),
    ]
    np.testing.assert_array_equal(buffers[2].T, expected)


SMOOTH = """
def smooth(u, out, row, step, n, first_task, last_task):
    for task in range(first_task, last_task):
        for j in range(0, n):
            row[j] = u[wrap(task - 1, 16) * n + j] + int64(step)
        for j in range(0, n):
            out[task * n + j] = row[n - 1 - j] + u[task * n + j]
"""


@both
@pytest.mark.parametrize("threads", ["1", "2", "5"])
def test_nested_repeats_with_temporaries_and_scratch(backend, threads, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", threads)
    u = np.arange(16 * 9).reshape(16, 9)
    expected = u.copy()
    for step in (10 * a + 2 * b + c for a in range(3) for b in range(1, 4) for c in range(2)):
        expected = np.roll(expected, 1, 0)[:, ::-1] + step + expected
    given, spare = array(u, 0), array(u, 0, temporary=True)
    outer, inner = counter(0, 3), counter(1, 4)
    step = 10 * outer.index + 2 * inner.index
    even, odd = (
        kernel(SMOOTH, *pair, Scratch(u.dtype, 9), index, 9, grid=16, work=HEAVY)
        for pair, index in [((given, spare), step), ((spare, given), step + 1)]
    )
    never = Repeat(counter(2, 2), (odd,))
    before = counters.stats().launches
    run(backend, Repeat(outer, (Repeat(inner, (even, never, odd)),)), [u])
    np.testing.assert_array_equal(u, expected)
    assert counters.stats().launches - before == 18


@both
def test_negative_strides(backend):
    source = """
    def reverse(x, out, first_task, last_task):
        for task in range(first_task, last_task):
            out[task] = x[-2 * task]
    """
    x, out = np.arange(10.0)[::-2], np.zeros(5)
    run(backend, kernel(source, *arrays(x, out), grid=5), [x, out])
    np.testing.assert_array_equal(out, x)


COUNT = """
def count(visits, first_task, last_task):
    for task in range(first_task, last_task):
        visits[task] += int64(1)
"""


@pytest.mark.parametrize("tasks", [1, 2, 3, 97, 4096])
def test_each_task_runs_once_in_each_of_many_shared_launches(tasks, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "3")
    visits = np.zeros(tasks, np.int64)
    code = kernel(COUNT, array(visits, 0), grid=tasks, work=HEAVY)
    run("cpu", Repeat(counter(0, 5000), (code,)), [visits])
    assert (visits == 5000).all()


def test_small_launches_stay_on_the_caller(monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "4")
    code = Job(0, b"", tasks=64, work=1000, scratch_bytes=0)
    assert sharing.threads_for_run(code.work) == 1
    assert sharing.threads_for_launches([code], sharing.threads_for_run(HEAVY)) == [1]
    assert sharing.threads_for_run(HEAVY) == 4


def test_a_middling_launch_is_not_shared_between_two_that_are_not():
    small, middling, heavy = (Job(0, b"", 64, work, 0) for work in (50_000, 200_000, HEAVY))
    assert sharing.threads_for_launches([middling], 2) == [2]
    assert sharing.threads_for_launches([small, middling, small], 2) == [1, 1, 1]
    assert sharing.threads_for_launches([small, heavy, small], 2) == [1, 2, 1]


@pytest.mark.parametrize("setting", ["0", "many", "-1"])
def test_a_bad_thread_count_is_named(setting, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", setting)
    with pytest.raises(ValueError, match="NUMBA_NUM_THREADS"):
        sharing.thread_count()


def test_a_loop_over_many_pointers_is_vectorised_without_checks():
    names = [f"p{k}" for k in range(24)]
    body = "".join(f"        p{k + 16}[i] = p{k}[i] * p{k + 8}[i] + p{k}[i]\n" for k in range(8))
    source = f"def many({', '.join(names)}, first_task, last_task):\n"
    source += "    for i in range(first_task, last_task):\n" + body
    code = kernel(source, *arrays(*np.zeros((24, 8), np.float32)))
    with machine.optimised(kernel_assembly(code)) as module:
        assembly = str(module)
    assert re.search(r"fmul <\d+ x float>", assembly)
    assert "memcheck" not in assembly
    assert not re.search("fmuladd|contract", assembly)


@pytest.mark.parametrize(("at", "is_interleaved"), [("i", True), ("2 * i", False)])
def test_a_loop_over_many_rows_is_interleaved_unless_it_is_strided(at, is_interleaved):
    total = " + ".join(f"x[at + {100 * row}]" for row in range(16))
    source = f"""
        def rows(x, out, first_task, last_task):
            for i in range(first_task, last_task):
                at: int64 = {at}
                out[i] = {total}
    """
    code = kernel(source, *arrays(*np.zeros((2, 2000), np.float32)))
    assert ("interleave.count" in kernel_assembly(code)) == is_interleaved


def test_an_expression_may_have_more_variables_than_a_python_call_has_arguments():
    names = [f"größe{k}" for k in range(40)]
    source = "def wide(x, first_task, last_task):\n"
    source += "".join(f" {name} = x[{k}]\n" for k, name in enumerate(names))
    x = np.arange(40.0)
    run("cpu", kernel(f"{source} x[0] = {' + '.join(names)}", array(x, 0)), [x])
    assert x[0] == 780


def test_a_variable_of_two_types_is_refused_rather_than_widened():
    source = (
        "def mixed(x, first_task, last_task):\n v = float32(1)\n if first_task > 0:\n  v = x[0]"
    )
    source += "\n x[0] = float64(v)"
    with pytest.raises(Exception, match=r"float32.*float64|float64.*float32"):
        run("cpu", kernel(source, array(np.zeros(1), 0)), [np.zeros(1)])


def test_an_optimised_module_is_freed_before_the_collector_can_take_its_context():
    with machine.optimised("define void @nothing() { ret void }") as module:
        assert not module.closed
    assert module.closed


def test_a_kernel_with_next_to_none_of_the_work_is_not_optimised(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path))
    efforts, compile_now = [], machine.object_code_unlocked

    def noted(assembly, effort):
        efforts.append(effort)
        return compile_now(assembly, effort)

    def both(large, small):
        return large * 3 - np.sqrt(large), small[::-1] * 5 - np.sqrt(small)

    monkeypatch.setattr(machine, "object_code_unlocked", noted)
    args = np.arange(1e6).reshape(1000, -1), np.arange(300.0)
    results = fusejit.fuse(both, backend="cpu", strict=True)(*args)
    assert all(map(np.array_equal, results, both(*args)))
    assert efforts.count(machine.Effort.FULL) == efforts.count(machine.Effort.QUICK) == 1


def test_threads_compile_at_once_to_the_same_code():
    def scaled(x):
        return np.exp(x[1:] - x[:-1]).sum(axis=0), np.where(x > 0, x, 2 * x)

    dtypes = (np.float32, np.float64, np.int16)
    fused = fusejit.fuse(scaled, backend="cpu", strict=True)
    plans = [fused.explain(np.ones((50, 70), dtype)) for dtype in dtypes]
    modules = [kernel_assembly(kernel._code) for plan in plans for kernel in plan.kernels]
    with ThreadPoolExecutor(4) as threads:
        together = list(
            threads.map(
                machine.object_code_unlocked, modules * 2, itertools.repeat(machine.Effort.FULL)
            )
        )
    assert together == [machine.object_code(module) for module in modules] * 2
