"""A replay is never used after a change that matters, whichever one change that is.

Drawn scripts seldom come to a replay and then change just one thing, so these always do.
"""

import random
import textwrap

import pytest

from property_tests.python_fuzzer.checking import Case
from property_tests.python_fuzzer.samples import assert_clean
from property_tests.settings import sample_size

STATEMENTS = [
    "a[1:] = a[:-1] * s + b[1:]",
    "b += helper(a) * GAIN",
    "k[:] = k // 2 + (k * s).max()",
    "box['total'] = box['total'] + s * TAPS[1]",
    "a *= box['rate']",
]
SCRIPT = """\
import numpy as np

def program(a, b, k, s, box):
{body}
    return a - b, k * s, s

def session(fuse, call):
    global GAIN, TAPS, helper
    GAIN, TAPS, helper = 0.5, [1, 2], lambda u, by=1: u + by
    a, b, k = np.arange(6.0), np.ones(6), np.arange(6, dtype="int8")
    s, box, fused = 2, {{"total": 0, "rate": 0.5}}, fuse(program)
    for _ in range({calls}):
        call(fused, a, b, k, s, box)
    {change}
    for _ in range(2):
        call(fused, a, b, k, s, box)
"""
CHANGES = [
    "s = 2.0",
    "s = np.int64(2)",
    "s = 3",
    "b = a",
    "both = np.arange(8.0); a, b = both[:6], both[2:]",
    "a = np.arange(12.0)[::2]",
    "a = a.astype('float32')",
    "k = k.astype('uint8')",
    "a, b = b, a",
    "b.flags.writeable = False",
    "GAIN = -0.5",
    "TAPS[1] = 2.0",
    "box['rate'] = 2",
    "helper = lambda u: -u",
    "helper.__code__ = (lambda u, by: u * by).__code__",
    "helper.__defaults__ = (3,)",
]


@pytest.mark.parametrize("change", CHANGES)
def test_no_single_change_is_missed(change, shrinks):
    cases = []
    for seed in range(sample_size(4, thorough=24)):
        rng = random.Random(seed)
        body = "\n".join(rng.sample(STATEMENTS, len(STATEMENTS) - seed % 2))
        parts = {"body": textwrap.indent(body, "    "), "calls": 1 + seed % 3, "change": change}
        cases.append(Case.of(seed, SCRIPT.format(**parts), ["interpreter"]))
    assert_clean(cases, shrinks)
