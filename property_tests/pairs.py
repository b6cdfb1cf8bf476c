"""Programs with schedules, and the check of one pair that the tests and the long run share."""

import contextlib
from typing import NamedTuple

from hypothesis import strategies as st

from fusejit.testing import assert_matches_numpy, programs, schedules
from fusejit.testing.choices import independent
from fusejit.testing.random_programs import DrawnProgram
from fusejit.testing.random_schedules import DrawnSchedule
from property_tests.planning import planned_for

CPU_KERNELS_ON_CHECKER = "checker-cpu"


class Pair(NamedTuple):
    """Prints as one script. Hypothesis shows a value's text only if that is valid Python."""

    program: DrawnProgram
    schedule: DrawnSchedule

    def __repr__(self):
        return f"{self.program}\n{self.schedule}"

    def _repr_pretty_(self, printer, cycle):
        printer.text(f"\n{self!r}")


def scheduled_programs():
    return independent(_scheduled_programs())


@st.composite
def _scheduled_programs(draw):
    program = draw(programs())
    return Pair(program, draw(schedules(program.function, *program.args)))


def check(pair, backend):
    program, schedule = pair
    with contextlib.ExitStack() as stack:
        if backend == CPU_KERNELS_ON_CHECKER:
            backend = "checker"
            stack.enter_context(planned_for("cpu"))
        options = {"backend": backend, "schedule": schedule, "strict": True}
        assert_matches_numpy(program.function, *program.args, **options)
