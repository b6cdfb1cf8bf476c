"""Any loop does the same when it is compiled, whichever trip that starts at."""

import pytest

from property_tests.python_fuzzer.checking import Case
from property_tests.python_fuzzer.engines import CPU_LOOP_ENGINES
from property_tests.python_fuzzer.samples import assert_clean
from property_tests.python_fuzzer.scripts import draw_script
from property_tests.python_fuzzer.tiering import OUTCOMES
from property_tests.settings import sample_size

COUNTS = {"elements": 120, "loops": 80, "python": 30}


@pytest.mark.parametrize("profile", COUNTS)
def test_compiled_loops_act_as_in_python(profile, shrinks):
    OUTCOMES.clear()
    seeds = range(COUNTS[profile] * sample_size(1, thorough=6))
    cases = [Case.of(seed, draw_script(seed, profile).source, CPU_LOOP_ENGINES) for seed in seeds]
    assert_clean(cases, shrinks)
    assert OUTCOMES["loops compiled"] > 0.6 * OUTCOMES["loops that Python came to"]
