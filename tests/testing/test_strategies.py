import re
import threading
from multiprocessing.pool import ThreadPool

import numpy as np
import pytest
from hypothesis import Phase, find, given

import fusejit
from fusejit.testing import assert_matches_numpy, programs, schedules
from property_tests.fuzz import main, outcomes
from property_tests.pairs import scheduled_programs
from property_tests.settings import seeded
from property_tests.tally import FEATURES, Tally, features_of

IMAGE = np.arange(63, dtype=np.float32).reshape(7, 9)


def blur(image):
    rows = image[:, :-2] + image[:, 1:-1] + image[:, 2:]
    return rows[:-2] + rows[1:-1] + rows[2:]


def relax(u):
    while u.max() > 20:
        edges = u[:, 1:] + u[:, :-1]
        u[:, 1:] = edges / 4
        u[:, 0] = 0
    return blur(u)


def draws(strategy, count):
    found = []

    @seeded(count)
    @given(strategy)
    def collect(example):
        found.append(example)

    collect()
    return found


def plan(function, schedule, *args, backend="checker"):
    return fusejit.fuse(function, backend=backend, schedule=schedule).explain(*args)


def test_most_draws_give_new_kernels_and_many_use_shared_memory():
    plans = [plan(blur, schedule, IMAGE) for schedule in draws(schedules(blur, IMAGE), 60)]
    assert len({tuple(kernel.source for kernel in p.kernels) for p in plans}) >= 45
    assert sum(any(kernel.shared_bytes for kernel in p.kernels) for p in plans) >= 20


def test_every_primitive_memory_and_binding_is_drawn():
    text = "".join(schedule.source for _, schedule in draws(scheduled_programs(), 120))
    assert features_of(text) == list(FEATURES)


@pytest.mark.parametrize("backend", ["cuda", "cpu"])
def test_schedules_fit_the_hardware_on_large_inputs(backend):
    image = np.zeros((3000, 5000), np.float32)
    for schedule in draws(schedules(blur, image), 20):
        assert plan(blur, schedule, image, backend=backend).kernels


def test_each_segment_gets_its_own_schedule():
    found = draws(schedules(relax, IMAGE), 12)
    assert any("elif outputs ==" in schedule.source for schedule in found)
    for schedule in found:
        assert_matches_numpy(relax, IMAGE, backend="checker", schedule=schedule, strict=True)


def test_segments_that_differ_only_in_their_trips():
    def growing(u):
        for outer in range(3):
            for _ in range(4 + outer):
                u[1:-1] = 0.5 * (u[2:] + u[:-2])
            if u.max() > 99:
                break

    for schedule in draws(schedules(growing, IMAGE[0]), 8):
        assert_matches_numpy(growing, IMAGE[0], backend="checker", schedule=schedule)


def test_drawing_leaves_a_solver_as_it_was():
    class Solver:
        def step(self):
            self.u = blur(self.u)
            self.log.append(self.u.sum())

    solver = Solver()
    solver.u, solver.log = IMAGE, []
    assert draws(schedules(solver.step), 2)
    assert (solver.u is IMAGE, solver.log) == (True, [])


def test_a_function_that_writes_and_then_raises():
    def fails_late(u):
        u[1:] += u[:-1]
        return u[99]

    for schedule in draws(schedules(fails_late, IMAGE), 3):
        assert_matches_numpy(fails_late, IMAGE, backend="checker", schedule=schedule)


@pytest.mark.parametrize("shapes", [(3, 4), [()]])
def test_shapes_must_be_a_list_of_shapes(shapes):
    with pytest.raises(ValueError, match="shapes must be"):
        programs(shapes)


def test_a_schedule_shrinks_and_prints_as_a_function():
    smallest = find(
        schedules(blur, IMAGE),
        lambda schedule: "rows.double_buffer" in schedule.source,
        settings=seeded(300, phases=[Phase.generate, Phase.shrink]),
    )
    assert len(repr(smallest).splitlines()) <= 8
    namespace = {}
    exec(repr(smallest), namespace)
    assert "rows" in plan(blur, namespace["schedule"], IMAGE).kernels[0].buffers


def test_a_program_prints_as_its_function_and_inputs():
    for program in draws(programs(), 20):
        namespace = {}
        exec(repr(program), namespace)
        with np.errstate(all="ignore"):
            pasted = namespace["function"](*namespace["args"])
            np.testing.assert_equal(pasted, program.function(*program.args))


def test_an_output_that_is_read_is_drawn_into_a_tile():
    def both(image):
        rows = image[:, :-2] + image[:, 2:]
        return rows, rows[:-2] + rows[2:]

    found = draws(schedules(both, IMAGE), 30)
    tiled = [each for each in found if re.search(r"rows\.compute_at.*shared", each.source)]
    assert tiled
    for schedule in tiled:
        assert_matches_numpy(both, IMAGE, backend="checker", schedule=schedule, strict=True)


def test_a_failing_pair_is_reported_as_a_script():
    @seeded(1, phases=[Phase.generate])
    @given(scheduled_programs())
    def fails(pair):
        raise AssertionError

    with pytest.raises(AssertionError) as caught:
        fails()
    report = "".join(caught.value.__notes__)
    assert "\ndef function(" in report.replace("    ", "")
    assert "def schedule(s):" in report


def test_the_long_run_waits_for_a_seed_that_is_still_shrinking():
    is_long_enough = threading.Event()

    def seeds():
        yield from range(4)
        is_long_enough.set()

    def run(number):
        if number == 0:
            is_long_enough.wait()
        return number

    with ThreadPool(2) as workers:
        assert list(outcomes(workers, 2, run, seeds())) == [1, 2, 3, 0]


def test_the_long_run_resumes_from_its_log(tmp_path, capsys):
    log = tmp_path / "tally.json"
    assert main(["--count", "3", "--seed", "1", "--log", str(log)]) == 0
    first = Tally.load(log).pairs
    assert main(["--count", "6", "--seed", "50", "--log", str(log)]) == 0
    assert len(first) >= 3
    assert first < Tally.load(log).pairs
    assert "compute_at" in capsys.readouterr().out
