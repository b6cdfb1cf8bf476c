"""A bare `@fuse` on the CPU compiles what pays, at calls that no clock or cache can move."""

import time
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusejit
from fusejit.driver import plans, policy
from fusejit.frontend import recorder
from fusejit.runtime.cpu import background, planner

RNG = np.random.default_rng(0)


class Process:
    """Counts recordings and plans, and can forget what a new process would not know."""

    def __init__(self, monkeypatch):
        self._monkeypatch, self.recordings, self.plans = monkeypatch, 0, 0
        self._count(recorder, "record", "recordings")
        self._count(planner, "_derive", "plans")
        self.restart()

    def _count(self, module, name, counter):
        function = getattr(module, name)

        def counting(*args):
            setattr(self, counter, getattr(self, counter) + 1)
            return function(*args)

        self._monkeypatch.setattr(module, name, counting)

    def restart(self):
        planner._templates.cache_clear()
        self._monkeypatch.setattr(plans, "_executables", plans._RecentlyUsed())
        self.recordings = self.plans = 0


@pytest.fixture(autouse=True)
def process(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSEJIT_BACKEND", "cpu")
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(background, "spare_cores", lambda: 0)
    return Process(monkeypatch)


@pytest.fixture
def too_dear(monkeypatch):
    """No first call can afford a plan, and the waits are a few calls long."""
    monkeypatch.setattr(policy, "FIRST_ALLOWANCE", 0)
    monkeypatch.setattr(policy, "RENT", 0.004)
    monkeypatch.setattr(policy, "BACKGROUND_START", 0)


def launches_in(call, *args):
    before = fusejit.stats().launches
    call(*args)
    return fusejit.stats().launches - before


def exact(a):
    return (a * a + 1.0) * (a - 2.0) + np.sqrt(a) * 3.0 - (a + 4.0) * a


def inexact(a):
    return np.tanh(a * a + 1.0) * (a - 2.0) + np.exp(a) * 3.0 - (a + 4.0) * a


def ranked(a):
    time.time()  # A call that reads the clock is never replayed.
    return np.sort(exact(a))


@pytest.mark.parametrize("function", [exact, inexact])
def test_large_work_is_compiled_at_its_first_call(process, function):
    fused, a = fusejit.fuse(function), RNG.random(200_000)
    assert [launches_in(fused, a) for _ in range(3)] == [1, 1, 1]
    assert (process.plans, process.recordings) == (1, 1)


def test_tiny_work_is_recorded_once(process):
    fused, a = fusejit.fuse(lambda a: a * 2.0 + 1.0), np.ones(3)
    assert sum(launches_in(fused, a) for _ in range(30_000)) == 0
    assert (process.plans, process.recordings) == (0, 1)


class Holder:
    def __init__(self, a):
        self.a = a

    def work(self):
        return exact(self.a)


@pytest.mark.parametrize(
    ("function", "wrapped"),
    [
        (exact, lambda a: a),
        (Holder.work, Holder),
        (lambda arrays: exact(arrays[0]), lambda a: [a]),
        (lambda n: exact(np.ones(n)), len),
    ],
)
def test_each_size_is_judged_by_itself(function, wrapped):
    fused, small, large = fusejit.fuse(function), wrapped(np.ones(9)), wrapped(np.ones(200_000))
    assert [launches_in(fused, a) for a in (small, small, large, small, large)] == [0, 0, 1, 0, 1]


def test_work_that_is_recorded_each_time_must_repay_that(process):
    fused, middling, large = fusejit.fuse(ranked), np.ones(3000), np.ones(500_000)
    assert [launches_in(fused, middling) for _ in range(20)] == [0] * 20
    assert process.recordings == 1
    assert [launches_in(fused, large) for _ in range(3)] == [1, 1, 1]


@pytest.mark.parametrize("option", [{"backend": "cpu"}, {"schedule": lambda s: None}])
def test_an_option_keeps_work_in_kernels(option):
    fused = fusejit.fuse(ranked, **option)
    assert [launches_in(fused, np.ones(9)) for _ in range(3)] == [1, 1, 1]


def history(function, a, calls):
    """For each call, whether it launched a kernel, and its bits."""
    fused, found = fusejit.fuse(function), []
    for _ in range(calls):
        before, result = fusejit.stats().launches, fused(a)
        found.append((fusejit.stats().launches > before, hash(result.tobytes())))
    return found


def test_inexact_work_switches_at_the_same_call_whatever_the_cache_holds(process, too_dear):
    a = RNG.random(140_000)
    cold = history(inexact, a, 120)
    switch = [launched for launched, _ in cold].index(True)
    assert switch > 3 and all(launched for launched, _ in cold[switch:])
    assert cold[0][1] == cold[switch - 1][1] == hash(inexact(a).tobytes()) != cold[switch][1]
    assert (process.plans, process.recordings) == (1, 3)
    assert history(inexact, a, 120) == cold
    process.restart()
    assert history(inexact, a, 120) == cold
    assert process.plans == 0


def test_exact_work_is_free_when_its_plan_is_on_disk(process, too_dear):
    a = RNG.random(140_000)
    cold = history(exact, a, 500)
    assert not cold[0][0] and cold[-1][0] and process.plans == 1
    process.restart()
    warm = history(exact, a, 500)
    assert all(launched for launched, _ in warm) and process.plans == 0
    assert {bits for _, bits in cold + warm} == {hash(exact(a).tobytes())}


@pytest.mark.parametrize("case", ["fastmath", "another formula"])
def test_exact_operations_are_not_enough(process, too_dear, case):
    table = np.linspace(0, 1, 9)
    function = exact if case == "fastmath" else lambda a: np.interp(a, table, table)
    a, fastmath = RNG.random(140_000), case == "fastmath"
    assert launches_in(fusejit.fuse(function, backend="cpu", fastmath=fastmath), a)
    fused = fusejit.fuse(function, fastmath=fastmath)
    fused(a)
    assert launches_in(fused, a) == 0


def test_a_cached_plan_does_not_bring_other_work_of_the_function_forward(process, too_dear):
    def either(a, is_exact):
        return exact(a) if is_exact else inexact(a)

    def run():
        fused = fusejit.fuse(either)
        return [hash(fused(a, call % 7 != 6).tobytes()) for call in range(600)]

    a = RNG.random(60_000)
    cold = run()
    process.restart()
    assert run() == cold


def test_another_process_plans_while_numpy_goes_on(process, too_dear, monkeypatch):
    monkeypatch.setattr(background, "spare_cores", lambda: 1)
    monkeypatch.setattr(background, "_team", background._Team())
    monkeypatch.setattr(policy, "BACKGROUND_START", np.inf)
    fused, a, deadline = fusejit.fuse(exact), RNG.random(140_000), time.monotonic() + 120
    while not launches_in(fused, a):
        assert time.monotonic() < deadline
        time.sleep(0.01)
    background._team._close()
    assert process.plans == 0
    assert_array_equal(fused(a), exact(a))


def test_a_small_part_stays_with_numpy_in_a_replay(process):
    def parts(a, out, scale):
        ends = np.sort(exact(a))[-4:]
        out[1:] = ends[1:] * scale + out[:-1]
        return ends.sum() + scale

    fused, a, got, want = fusejit.fuse(parts), RNG.random(200_000), np.ones(4), np.ones(4)
    for call in range(8):
        before = fusejit.stats().launches
        assert fused(a, got, call + 0.5) == parts(a, want, call + 0.5)
        assert fusejit.stats().launches == before + 1
        assert_array_equal(got, want)
    assert process.plans == 1 and process.recordings <= 2


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda a: a @ a, (2_000_000,)),
        (lambda a: a @ a[0], (400, 400)),
        (lambda a: a @ a, (200, 200)),
        (lambda a: a + a, (300, 300)),
        (lambda a: a**1.7, (2_000_000,)),
    ],
)
def test_numpy_keeps_what_it_does_in_one_call(process, function, shape):
    fused, a = fusejit.fuse(function), RNG.random(shape)
    for _ in range(5):
        assert_allclose(fused(a), function(a), rtol=1e-12)
    assert (process.plans, process.recordings) == (0, 1)


@pytest.mark.parametrize(("share", "is_picked"), [(0.001, True), (0.5, False)])
@pytest.mark.parametrize("mask", ["stored", "pending", "after a reduction"])
def test_costly_work_under_a_rare_mask_is_done_on_its_elements_alone(share, is_picked, mask):
    def masked(x, stored):
        chosen = stored
        if mask != "stored":
            chosen = 2 * share * (1 if mask == "pending" else x.max()) > (x * 2.0)[::-1].T
        x[chosen] = np.sin(x[chosen]) ** 1.7 + np.log(x[chosen] + 2)

    got = RNG.random((1024, 1024))
    want, stored, calls = got.copy(), got < share, []
    options = recorder.Options(
        recorder.Segment.evaluate, picks_rare=True, on_library_call=calls.append
    )
    recorder.record(masked, (got, stored), {}, options)
    masked(want, stored)
    assert bool(calls) == is_picked
    assert_allclose(got, want, rtol=1e-14)


def test_a_large_array_is_not_copied_for_a_rare_selection(too_dear):
    def rarest(a):
        return np.sort(a[a > 0.9999])

    a = RNG.random(1 << 22)
    expected, fused = rarest(a), fusejit.fuse(rarest)
    tracemalloc.start()
    result = fused(a)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(result, expected)
    assert peak < a.nbytes / 2


def test_ever_new_small_shapes_go_back_to_numpy(process):
    fused, a = fusejit.fuse(exact), RNG.random(66_000)
    for size in range(65_000, 64_700, -1):
        assert_array_equal(fused(a[:size]), exact(a[:size]))
    assert process.plans == 1 and process.recordings < 12


def test_ever_new_large_shapes_share_one_plan(process):
    fused, a = fusejit.fuse(exact), RNG.random(1_100_000)
    assert [launches_in(fused, a[: 1_050_000 + 8 * step]) for step in range(12)] == [1] * 12
    assert process.plans == 1


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def test_hooks_are_dropped_from_work_that_is_all_python():
    def mixed(a):
        return a * 2.0 + fibonacci(22) + sum([2 * v for v in (a + 1).tolist()])

    a = np.ones(2000)
    options = recorder.Options(recorder.Segment.evaluate, may_give_up=True)
    call = recorder.record(mixed, (a,), {}, options)
    assert call.gave_up and call.steps <= 4000
    assert_array_equal(call.result, mixed(a), strict=True)


def test_a_function_with_no_source_and_a_new_shape_at_each_step_is_not_planned(process):
    names = {}
    exec("def shrink(v):\n while len(v) > 1: v = 0.5 * (v[1:] + v[:-1])\n return v", names)
    fused = fusejit.fuse(names["shrink"])
    for _ in range(3):
        assert_array_equal(fused(np.arange(3000.0)), names["shrink"](np.arange(3000.0)))
    assert (process.plans, process.recordings) == (0, 1)


def test_a_recursion_on_ever_smaller_arrays_is_soon_left_to_numpy(process):
    def split(a):
        if len(a) < 8:
            return a.max()
        scaled = (a - a.min()) * 0.5 + 1
        return max(split(scaled[: len(a) // 3]), split(scaled[len(a) // 3 :]))

    a = RNG.random(20_000)
    assert fusejit.fuse(split)(a) == split(a)
    assert process.plans == 0


@pytest.mark.parametrize("dtype", [np.int8, np.int16, np.uint8])
def test_a_narrow_sum_that_is_left_to_numpy_wraps(too_dear, dtype):
    def totals(a):
        return (a > 0).sum(dtype=dtype), (a * 3).sum(dtype=dtype)

    a = np.ones(100_000, np.int32)
    assert fusejit.fuse(totals)(a) == totals(a)


def test_a_first_call_compiles_nothing_that_is_small_beside_its_products(process):
    def train(x, weights):
        for _ in range(12):
            hidden = x @ weights
            error = hidden @ weights.T
            weights = weights - 1e-6 * (x.T @ ((error @ weights) * (hidden > 0)))
            weights = weights - 1e-6 * (error.T @ hidden)
        return weights

    arrays = RNG.random((2000, 400), np.float32), np.eye(400, 300, dtype=np.float32)
    fused = fusejit.fuse(train)
    assert launches_in(fused, *arrays) == 0
    assert process.plans == 0
    assert "from the first call" not in str(fused.explain(*arrays))
