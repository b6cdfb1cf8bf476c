"""Each candidate of each automatic scheduler gives NumPy's answer, at sizes that fill its tiles."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fusejit.autoschedule import scheduler_for
from fusejit.testing import assert_matches_numpy, programs
from fusejit.testing.choices import independent
from property_tests.planning import planned_for, streaming_everything
from property_tests.settings import seeded

SEVERAL_GPU_TILES = [(67, 70), (9, 517), (259, 12), (4100,), (11, 18, 36), (40, 45, 3), (68, 72)]
SEVERAL_CPU_TASKS = [(515, 530), (70, 4200), (70_001, 3), (300_007,), (40, 70, 130), (300, 310, 3)]


def cases(shapes, target):
    return independent(
        st.tuples(programs(shapes), st.integers(0, scheduler_for(target).variants - 1))
    )


def check(program, backend, target, variant):
    with planned_for(target, variant):
        assert_matches_numpy(program.function, *program.args, backend=backend, strict=True)


@pytest.mark.parametrize("backend", ["checker", pytest.param("cuda", marks=pytest.mark.gpu)])
@seeded(20, thorough=40)
@given(cases(SEVERAL_GPU_TILES, "cuda"))
def test_gpu_schedulers(backend, case):
    program, variant = case
    check(program, backend, "cuda", variant)


@seeded(15)
@given(cases(SEVERAL_CPU_TASKS, "cpu"))
def test_cpu_schedulers(case):
    program, variant = case
    check(program, "cpu", "cpu", variant)


@pytest.mark.parametrize("target", ["cuda", "cpu"])
@seeded(30)
@given(programs())
def test_inputs_smaller_than_a_tile(target, program):
    check(program, "checker", target, 0)


@seeded(15)
@given(cases([(37, 530), (9, 4200), (5003,), (9, 20, 130), (30, 310, 3)], "cpu"))
def test_streamed_rows(case):
    program, variant = case
    with streaming_everything():
        check(program, "cpu", "cpu", variant)


@seeded(30)
@given(programs())
def test_streamed_rows_on_the_checker(program):
    with streaming_everything():
        check(program, "checker", "cpu", 0)
