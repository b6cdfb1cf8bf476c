"""What a bare call spends on reading and compiling its loops."""

from unittest import mock

import numpy as np
import pytest

import fusejit
from fusejit.baseline import costs
from fusejit.baseline.budget import FIRST_ALLOWANCE, Budget, Setup
from fusejit.baseline.captures import RegionCache
from fusejit.baseline.regions import Region
from fusejit.baseline.twins import Twin
from fusejit.baseline.watcher import Watcher
from fusejit.frontend import recorder
from fusejit.frontend.tape.estimates import estimate
from tests.loops.helpers import agrees, counting, numbers


@pytest.fixture(autouse=True)
def _empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path))


def spy_on(owner, name):
    return mock.patch.object(owner, name, autospec=True, side_effect=getattr(owner, name))


def bare(function, *args, must_compile=True):
    return agrees(function, *args, fused=fusejit.fuse(function), must_compile=must_compile)


def function_from(path, source):
    path.write_text(source)
    names = {"__name__": path.stem}
    exec(compile(source, str(path), "exec"), names)
    return names["run"]


def smoothed(u):
    u[1:-1] = 0.25 * (u[2:] + u[:-2]) + 0.5 * u[1:-1]


def test_each_setup_is_paid_for_once():
    budget = Budget()
    for _ in range(3):
        budget.charge(0.01, [Setup.HOST], is_exact=False)
    assert budget.certain.slack == pytest.approx(FIRST_ALLOWANCE - 0.03 - Setup.HOST.value)


def test_what_turns_on_the_cache_is_kept_from_work_that_rounds_otherwise():
    budget = Budget()
    budget.may_differ = True
    budget.charge(0.2, [Setup.KERNELS], is_exact=True)
    assert budget.certain.slack == FIRST_ALLOWANCE > budget.whole.slack
    assert budget.certain.setting_up([Setup.KERNELS]) > 0


def test_loops_that_do_not_repay_their_price_share_one_allowance(tmp_path, monkeypatch):
    monkeypatch.setattr(costs, "price", lambda *_: 0.2)
    loop = "    for _ in range(8000):\n        u[1:] = 0.25 * (u[:-1] + u[1:]) + u[1:] / 2\n"
    run = function_from(tmp_path / "loops.py", "def run(u):\n" + loop * 6)
    with spy_on(Region, "load") as load:
        bare(run, numbers(8000))
    assert load.call_count == 1


def test_an_array_that_shrinks_on_every_trip_gets_no_kernel_for_its_first_length():
    def run(u):
        while len(u) > 1:
            u = 0.5 * (u[1:] + u[:-1])
        return u

    with spy_on(Region, "load") as load:
        bare(run, numbers(12_000))
    ((region,),) = (call.args for call in load.call_args_list)
    assert not region.summary.has_kernels


def test_an_array_that_only_the_first_trip_reshapes_keeps_its_kernel():
    def run(u):
        total = np.zeros(1)
        for _ in range(2000):
            total = 0.5 * total + u * u
        return total

    with spy_on(Region, "load") as load:
        bare(run, numbers(100_000))
    ((region,),) = (call.args for call in load.call_args_list)
    assert region.summary.has_kernels


def test_a_cap_on_the_trips_is_not_taken_for_their_number():
    def run(u):
        for trips in range(1_000_000):  # noqa: B007
            u *= 0.5
            if np.abs(u).max() < 1e-9:
                break
        return trips

    assert not bare(run, numbers(20_000), must_compile=False).entries


def test_a_capped_loop_that_converges_slowly_is_compiled():
    def run(u):
        for trips in range(1_000_000):  # noqa: B007
            smoothed(u)
            u *= 0.999
            if np.abs(u).max() < 1e-9:
                break
        return trips

    assert bare(run, numbers(20_000)).python_trips < 6000


def test_a_loop_of_a_few_trips_leaves_its_inner_loops_to_be_judged_alone():
    def run(u):
        for stage in range(4):
            for _ in range(3000):
                smoothed(u)
            for k in range(40):
                u[k] += stage

    with spy_on(RegionCache, "capture") as capture:
        assert bare(run, numbers(20_000)).entries == 4
    assert capture.call_count <= 2


def test_a_body_that_is_dearer_to_read_than_to_run_is_tried_once(tmp_path, monkeypatch):
    line = "        a[i % 7] = a[i % 5] * 0.5 + a[i % 3] * 0.25\n"
    source = "def run(a):\n    for i in range(20_000):\n" + line * 20
    monkeypatch.setattr(costs, "most_expressions", lambda *_: 32)
    with spy_on(RegionCache, "capture") as capture:
        counts = bare(function_from(tmp_path / "long.py", source), numbers(), must_compile=False)
    assert (counts.entries, capture.call_count) == (0, 1)


def test_a_body_that_was_too_dear_is_read_again_once_more_can_be_afforded(monkeypatch):
    def run(u):
        while u[0] < 30_000:
            smoothed(u)
            u[0] += 1

    limits = iter([4])
    monkeypatch.setattr(costs, "most_expressions", lambda *_: next(limits, 4096))
    assert bare(run, numbers(4000)).python_trips < 20_000


LONG_HELPER = "def helper(a, b):\n" + "    a, b = a * 0.5 + b, np.minimum(a, b)\n" * 250
LONG_HELPER += """    return a, b
import numpy as np
def run(a, b):
    for _ in range(40):
        a, b = helper(a, b)
    return a, b
"""


def test_generated_code_on_small_arrays_is_not_read(tmp_path):
    run = function_from(tmp_path / "generated.py", LONG_HELPER)
    fused = fusejit.fuse(run)
    with spy_on(Twin, "__init__") as twins, spy_on(recorder, "record") as record:
        for _ in range(3):
            agrees(run, numbers(3000), numbers(3000, seed=1), fused=fused, must_compile=False)
    assert (twins.call_count, record.call_count) == (1, 0)


def test_a_long_script_still_has_the_loops_of_its_helpers_compiled(tmp_path):
    source = "def sweep(u):\n    for i in range(600_000):\n        u[i % 7] = u[i % 5] / 2\n"
    source += "def run(u):\n" + "    u = abs(u - 1) * 0.5\n" * 250 + "    sweep(u)\n    return u\n"
    bare(function_from(tmp_path / "script.py", source), numbers())


def test_functions_that_a_loop_calls_once_each_are_not_compiled_and_few_are_read(tmp_path):
    helper = (
        "def f{0}(u):\n    for _ in range(25):\n        u = abs(u * 0.5 - u[::-1]) / 4 + {0}\n"
        "    return u\n"
    )
    source = "".join(map(helper.format, range(150)))
    source += "STEPS = [globals()[f'f{k}'] for k in range(150)]\n"
    source += "def run(u):\n    for step in STEPS:\n        u = step(u)\n    return u\n"
    run = function_from(tmp_path / "many.py", source)
    with spy_on(Twin, "__init__") as twins:
        assert not bare(run, numbers(40_000), must_compile=False).entries
    assert twins.call_count < 30


def test_like_calls_that_compile_nothing_are_seldom_watched():
    def run(u, trips):
        for _ in range(trips):
            u[0] += u[1]

    fused, u = fusejit.fuse(run), numbers()
    with spy_on(Watcher, "call") as watched:
        for _ in range(200):
            fused(u, 300)
    assert 3 <= watched.call_count <= 15
    with counting() as counts:
        fused(u, 20_000_000)
    assert counts.python_trips == 0
    assert u[0] == numbers()[0] + numbers()[1] * 20_060_000


def test_a_helper_that_waits_to_be_compiled_runs_as_its_own_bytecode(monkeypatch):
    def blended(u):
        return 0.25 * (u[2:] + u[:-2]) + 0.5 * np.sin(u[1:-1])

    def run(u):
        found = {}
        for t in iter(range(3000)):
            found[t % 3] = blended(u)[t]
        return found

    monkeypatch.setattr(costs, "price", lambda *_: 100.0)
    with spy_on(Twin, "_run_all") as interpreted:
        bare(run, numbers(40_000), must_compile=False)
    assert 0 < interpreted.call_count < 30


def test_views_that_start_at_other_columns_are_priced_as_other_plans():
    def family(rows, column):
        keys = []
        options = recorder.Options(lambda segment: keys.append(segment.key) or segment.evaluate())
        recorder.record(lambda table: table[1:, column] * 2, [numbers(rows, 4)], {}, options)
        return estimate(keys[0]).family

    assert family(100, 1) == family(200, 1) != family(100, 2)
