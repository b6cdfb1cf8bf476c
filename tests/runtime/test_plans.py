"""Plans for the CPU serve other sizes and later processes, and never the wrong program."""

import math
import pickle
import sys
import threading

import numpy as np
import pytest
from scipy import ndimage

import fusejit
from fusejit.driver import plans, resizing
from fusejit.frontend.tape import segment
from fusejit.ir.guarded import Derivation, hint
from fusejit.planning import kernels
from fusejit.runtime import cache
from fusejit.runtime.cpu import compiler, planner
from fusejit.runtime.cpu.compiler import compile_plan
from tests.runtime.workers import adding, outcome, start


@pytest.fixture
def derived(tmp_path, monkeypatch):
    """The programs that had to be planned, starting from empty caches."""
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path))
    restart(monkeypatch)
    programs, derive = [], planner._derive
    monkeypatch.setattr(planner, "_derive", lambda *given: programs.append(given) or derive(*given))
    return programs


def restart(monkeypatch):
    planner._templates.cache_clear()
    monkeypatch.setattr(plans, "_executables", plans._RecentlyUsed())


def check(function, shape, *more, dtype=np.float64, **options):
    x = np.random.default_rng(0).integers(100, size=shape).astype(dtype)
    fused = fusejit.fuse(function, backend="cpu", strict=True, **options)
    np.testing.assert_array_equal(fused(x.copy(), *more), function(x, *more), strict=True)


def blur(x):
    rows = x[:, :-2] + x[:, 1:-1] + x[:, 2:]
    return rows[:-2] + rows[1:-1] + rows[2:]


def periodic(x):
    return np.roll(x, 1, 0) - np.roll(x, -1, 1)


def centred(x):
    return x - x.max(axis=0)


def relax(x, steps=12):
    for _ in range(steps):
        x[1:-1] = x[:-2] - x[2:]
    return x


@pytest.mark.parametrize("function", [blur, periodic, centred, relax])
def test_nearby_shapes_share_a_plan(derived, function):
    for step in range(10):
        check(function, (70 + step, 150 + 3 * step))
    assert len(derived) == 1


def test_a_padded_view_with_a_step_is_not_measured_against_its_base(derived):
    for step in range(10):
        check(lambda x: np.pad(x[::2], 5, "symmetric") * 2, (300 + 2 * step, 90))
    assert len(derived) == 1


@pytest.mark.parametrize("function", [blur, periodic, centred, relax])
def test_three_shapes_spare_the_rest_their_translation(derived, function, monkeypatch):
    resizing._family.cache_clear()
    for shape in [(170, 350), (171, 350), (170, 351)]:
        check(function, shape)
    monkeypatch.delattr(segment, "translate")
    for shape in [(175, 353), (161, 349), (180, 360)]:
        check(function, shape)


def test_a_slice_that_stops_short_only_in_later_shapes_is_right(derived):
    def head(x):
        return x[:60, ::2] - x[-60:, ::-2]

    for shape in [(40, 150), (41, 152), (42, 151), (59, 153), (60, 154), (61, 155), (400, 99)]:
        check(head, shape)


def test_an_affine_map_is_known_only_on_the_hull_of_its_examples():
    known = resizing.AffineMap([10, 20, 5], [30, 7])
    assert known([10, 20, 5]) == [30, 7]
    known.add([14, 20, 7], [34, 1])
    assert (known([8, 20, 4]), known([12, 21, 6])) == ([28, 10], None)
    known.add([10, 23, 5], [33, 7])
    assert (known([12, 21, 6]), known([12, 21, 7])) == ([33, 4], None)


def test_counts_of_trips_share_a_plan(derived):
    for steps in range(20, 30):
        check(relax, (70, 150), steps)
    assert len(derived) <= 2  # Odd counts end in the other buffer.


@pytest.mark.parametrize("function", [blur, centred])
def test_distant_shapes_are_right(derived, function):
    for shape in [(70, 150), (9, 8), (3, 3), (8, 5000), (4000, 40), (150, 70)]:
        check(function, shape)


def test_what_changes_the_code_changes_the_plan(derived):
    check(lambda x: x[1:] + 2, (20, 30))
    check(lambda x: x[1:] + 2, (20, 30), dtype=np.int8)
    check(lambda x: x[1:] + 2, (20, 30), fastmath=True)
    check(lambda x: x[2:] + 2, (20, 30))
    check(lambda x: x[1:] + 3, (20, 30))
    check(lambda x: x[1:] - 2, (20, 30))
    assert len(derived) == 6


def test_a_damaged_or_outdated_plan_is_made_again(derived, tmp_path, monkeypatch):
    def plans_after_a_restart():
        restart(monkeypatch)
        derived.clear()
        check(periodic, (20, 30))
        return len(derived)

    assert [plans_after_a_restart(), plans_after_a_restart()] == [1, 0]
    for entry in tmp_path.iterdir():
        entry.write_bytes(entry.read_bytes()[:-9])
    assert [plans_after_a_restart(), plans_after_a_restart()] == [1, 0]
    monkeypatch.setattr(cache, "installation", lambda: "another fusejit")
    assert plans_after_a_restart() == 1


def test_a_later_process_imports_no_planning_even_for_a_new_shape(derived):
    code = """
import json, sys
import numpy as np, fusejit
x = np.arange(70.0 * WIDTH).reshape(70, WIDTH)
assert (fusejit.fuse(lambda x: x[1:] - x[:-1], backend="cpu", strict=True)(x) == WIDTH).all()
print(json.dumps([name for name in sys.modules if name.startswith(("fusejit.", "numba"))]))
"""
    first, later = (outcome(start(code, imports=f"WIDTH = {width}")) for width in (150, 155))
    planning = {f"fusejit.{name}" for name in ("compile", "schedule.nest", "lower", "emit")}
    assert planning <= set(first) and not planning & set(later)
    assert "numba" not in first


def test_a_plan_loads_with_no_compiler_and_with_the_loaders_threads(tmp_path, monkeypatch):
    monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    (tmp_path / "plan").write_bytes(pickle.dumps(compile_plan(adding(7))))
    code = f"""
import json, pickle, sys, threading
import numpy as np
from fusejit.runtime.cpu.executable import CpuExecutable
x = np.zeros(64, np.int64)
CpuExecutable(pickle.load(open({str(tmp_path / "plan")!r}, "rb"))).run([x], [])
packages = {{name.split(".")[1] for name in sys.modules if name.startswith("fusejit.")}}
print(json.dumps([x.tolist(), threading.active_count(), sorted(packages)]))
"""
    outcome(start(code, imports="", NUMBA_NUM_THREADS=2))  # This caches the pool's own code.
    sums, threads, packages = outcome(start(code, imports="", NUMBA_NUM_THREADS=3))
    assert (sums, threads) == ([7] * 64, 3)
    assert not {"ir", "scalars", "graph", "planning", "lower", "emit"} & set(packages)


@pytest.mark.parametrize(
    "function",
    [
        lambda n, m: (n * m + 1, -(-n // 4), 100 % m, abs(3 - n), divmod(50, m), 1 << m),
        lambda n, m: (max(n, m), min(n - 5, 2), n if n % 2 else m),
        lambda n, m: (math.ceil(n / 3), round(m * 0.3), (n * m).bit_length()),
        lambda n, m: (sum(range(n)), m),
        lambda n, m: (len({n, 9}), len(f"{m}"), [0, 1][m % 2], int(math.sqrt(m))),
        lambda n, m: (n // (m - 10) if m != 10 else 0,),
    ],
)
def test_guards_hold_whichever_way_a_number_is_read(function):
    derivation = Derivation([9, 12])
    template = pickle.loads(pickle.dumps(derivation.close(function(*derivation.inputs))))
    assert template.result_for([9, 12]) == function(9, 12)
    for inputs in np.ndindex(20, 20):
        inputs = [1 + value for value in inputs]
        assert template.result_for(inputs) in (None, function(*inputs))


def new_kernels(factor):
    """A function of two kernels that no cache holds, and its argument."""
    function = eval(f"lambda x: (x[::-1] * {factor}, (x.T - {factor}).max(0))")
    return function, np.arange(1200.0).reshape(30, 40)


def test_kernels_compile_where_no_thread_can_start(monkeypatch):
    def refuse(thread):
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threading.Thread, "start", refuse)
    function, x = new_kernels(731)
    np.testing.assert_equal(fusejit.fuse(function, backend="cpu", strict=True)(x), function(x))


def test_an_interrupted_plan_leaves_no_thread_and_is_made_again(monkeypatch):
    def interrupt(*args):
        raise KeyboardInterrupt

    function, x = new_kernels(733)
    fused, interval = fusejit.fuse(function, backend="cpu", strict=True), sys.getswitchinterval()
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("fusejit.runtime.cpu.compiler.encode", interrupt)
        fused(x)
    assert "fusejit-llvm" not in [thread.name for thread in threading.enumerate()]
    assert sys.getswitchinterval() == interval
    np.testing.assert_equal(fused(x), function(x))


def test_like_kernels_of_a_plan_are_lowered_once(derived, monkeypatch):
    def blurred(x, y):
        return ndimage.gaussian_filter(x, 2), ndimage.gaussian_filter(y, 2)

    lowered, lower = [], kernels.lower
    monkeypatch.setattr(kernels, "lower", lambda *given: lowered.append(given) or lower(*given))
    x, y = map(np.copy, np.random.default_rng(0).random((2, 60, 70)))
    fused, launches = fusejit.fuse(blurred, backend="cpu", strict=True), fusejit.stats().launches
    np.testing.assert_array_equal(fused(x, y), blurred(x, y))
    assert fusejit.stats().launches - launches == 2 * len(lowered)


def edge_scores(images, count):
    scores = []
    for image in images[:count]:
        edges = np.hypot(ndimage.sobel(image, 0), ndimage.sobel(image, 1))
        scores.append((edges == ndimage.maximum_filter(edges, 3)).sum())
    return scores


def blurred_products(images, count):
    x, y = images[:2]
    inputs = (x, x * y, y, x * x + y)[:count]
    return [ndimage.gaussian_filter(each, sigma) for sigma in (1, 2) for each in inputs]


@pytest.mark.parametrize("function", [edge_scores, blurred_products])
def test_a_further_repeat_needs_no_further_kernel(derived, monkeypatch, function):
    lowered, lower = [], kernels.lower
    monkeypatch.setattr(kernels, "lower", lambda *given: lowered.append(given) or lower(*given))
    images = list(map(np.copy, np.random.default_rng(0).random((6, 60, 70))))
    counts = []
    for count in (3, 6):
        lowered.clear()
        fused = fusejit.fuse(function, backend="cpu", strict=True)
        np.testing.assert_array_equal(fused(images, count), function(images, count))
        counts.append(len(lowered))
    assert counts[0] == counts[1]


def test_unrelated_chains_take_turns_in_one_workspace(derived, monkeypatch):
    made, encode = [], compiler.encode
    monkeypatch.setattr(compiler, "encode", lambda *given: made.append(encode(*given)) or made[-1])
    images = list(map(np.copy, np.random.default_rng(0).random((6, 200, 200))))
    fusejit.fuse(edge_scores, backend="cpu", strict=True)(images, 6)
    assert images[0].nbytes <= hint(made[0].workspace_bytes) < 3 * images[0].nbytes
