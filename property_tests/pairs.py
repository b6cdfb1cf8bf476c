"""Programs with schedules, and the check of one pair that the tests and the long run share."""

import contextlib

from hypothesis import strategies as st

from fusejit.testing import assert_matches_numpy, programs, schedules
from fusejit.testing.choices import independent
from property_tests.planning import planned_for

CPU_KERNELS_ON_CHECKER = "checker-cpu"


def scheduled_programs():
    return independent(_scheduled_programs())


@st.composite
def _scheduled_programs(draw):
    program = draw(programs())
    return program, draw(schedules(program.function, *program.args))


def check(pair, backend):
    program, schedule = pair
    with contextlib.ExitStack() as stack:
        if backend == CPU_KERNELS_ON_CHECKER:
            backend = "checker"
            stack.enter_context(planned_for("cpu"))
        options = {"backend": backend, "schedule": schedule, "strict": True}
        assert_matches_numpy(program.function, *program.args, **options)
