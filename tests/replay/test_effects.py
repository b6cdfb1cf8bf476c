"""Side effects happen on every call, whether it is recorded or replayed."""

import collections
import gc
import itertools
import random
import types
import weakref

import numpy as np
import pytest

from tests.replay.helpers import assert_same, fuse, ramp

CALLS = 0


def test_printing(capsys):
    fused = fuse(lambda a: print("step") or a + 1.0)
    for _ in range(4):
        fused(ramp())
    assert capsys.readouterr().out == "step\n" * 4


def test_printing_after_a_segment_has_run(capsys, monkeypatch):
    monkeypatch.setattr("fusejit.frontend.tape.session.MAX_PENDING", 16)

    @fuse
    def steps(a):
        for _ in range(20):
            a += 1.0
        print("done")

    for _ in range(3):
        steps(ramp())
    assert capsys.readouterr().out == "done\n" * 3


def test_printing_on_some_calls_only(capsys, recordings):
    @fuse
    def step(a, n):
        if n % 5 == 0:
            print(f"step {n:02}")
        return a * n

    for n in range(1, 17):
        assert_same(step(ramp(), n), ramp() * n)
    assert capsys.readouterr().out == "step 05\nstep 10\nstep 15\n"
    assert len(recordings) == 2 + 3


@pytest.mark.parametrize(
    "draw",
    [
        lambda: np.random.random(),
        lambda: random.random(),
        lambda rng=np.random.default_rng(0): rng.random(),  # noqa: B008
        lambda counter=itertools.count(): next(counter),  # noqa: B008
        lambda numbers=list(range(9)): numbers.pop(),
        lambda numbers=collections.deque(range(9)): numbers.pop(),
        lambda: __import__("time").perf_counter_ns() % 10**9,
    ],
)
def test_sources_of_new_numbers(draw):
    fused = fuse(lambda a: a * draw(), strict=False)
    assert len({fused(ramp())[0] for _ in range(5)}) == 5


def test_import_inside_the_function():
    @fuse
    def noisy(a):
        from random import random

        return a * random()

    assert len({noisy(ramp())[0] for _ in range(4)}) == 4


def test_special_methods_with_effects():
    class Meter:
        reads = 0

        def __float__(self):
            Meter.reads += 1
            return 2.0

    fused, meter = fuse(lambda a, m: a * float(m)), Meter()
    for _ in range(4):
        fused(ramp(), meter)
    assert Meter.reads == 4


def test_writing_a_file(tmp_path):
    path = tmp_path / "table.bin"
    fused = fuse(lambda a, name: np.array([1.0]).tofile(name) or a + 1.0, strict=False)
    for _ in range(3):
        fused(ramp(), str(path))
        path.unlink()


def test_counters_in_globals_cells_and_containers(monkeypatch, recordings):
    monkeypatch.setitem(globals(), "CALLS", 0)
    total, counts = 0.0, {"calls": [0]}

    @fuse
    def step(a):
        global CALLS
        nonlocal total
        CALLS += 1
        total += 0.5
        counts["calls"][0] += 2
        return a * CALLS + total

    for n in range(1, 9):
        assert_same(step(ramp()), ramp() * n + n / 2)
    assert_same((CALLS, total, counts), (8, 4.0, {"calls": [16]}))
    assert len(recordings) == 2


def test_a_counter_on_a_class():
    class Solver:
        steps = 0

    @fuse
    def step(a):
        Solver.steps += 1
        return a + 1.0

    for _ in range(5):
        step(ramp())
    assert Solver.steps == 5


def test_a_list_that_is_emptied_between_calls(recordings):
    history = []
    fused = fuse(lambda a: history.append((a * 2.0, a.max())))
    for n in range(4):
        fused(ramp() + n)
        assert_same(history.pop(), ((ramp() + n) * 2.0, np.float64(6 + n)))
    assert len(recordings) == 1


def test_results_are_new_objects_with_the_same_sharing(recordings):
    Pair = collections.namedtuple("Pair", "first second")

    def split(a):
        b = a + 1.0
        parts = [b, b[1:], np.array([1.0, 2.0])]
        return a, a[::2], parts, parts, {"pair": Pair(b, 2)}, types.SimpleNamespace(b=b)

    fused = fuse(split)
    for n in range(3):
        a = ramp() * n
        got = fused(a)
        assert_same(got, split(a))
        same, view, parts, again, named, box = got
        assert same is a and np.shares_memory(view, a)
        assert parts is again and parts[0] is named["pair"].first is box.b
        assert np.shares_memory(parts[0], parts[1])
        parts[2][:] = 0
        parts.clear()
    assert len(recordings) == 1


def test_a_replay_keeps_no_argument_alive():
    class State:
        pass

    fused, state = fuse(lambda s: s.u + 1.0), State()
    state.u = ramp()
    results = [fused(state) for _ in range(2)]
    references = [weakref.ref(value) for value in (state, state.u, *results)]
    del state, results
    gc.collect()
    assert [reference() for reference in references] == [None] * 4
