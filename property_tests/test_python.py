"""Any Python script sees the same results, effects, output and errors with `fuse` as without."""

import pytest

from property_tests.python_fuzzer.checking import Case
from property_tests.python_fuzzer.samples import assert_clean
from property_tests.python_fuzzer.scripts import draw_script
from property_tests.python_fuzzer.statements import PROFILES
from property_tests.settings import sample_size

COUNTS = {"interpreter": 100, "tiled": 15, "checker": 5, "cpu": 15}


@pytest.mark.parametrize("profile", PROFILES)
@pytest.mark.parametrize("engine", COUNTS)
def test_scripts_act_as_with_plain_numpy(engine, profile, shrinks):
    first = 1000 * list(COUNTS).index(engine)
    seeds = range(first, first + COUNTS[engine] * sample_size(1, thorough=6))
    sources = {seed: draw_script(seed, profile).source for seed in seeds}
    assert_clean([Case.of(seed, source, [engine]) for seed, source in sources.items()], shrinks)
