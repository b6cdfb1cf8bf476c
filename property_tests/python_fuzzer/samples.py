"""Checks a sample of scripts within a test."""

import pytest

from property_tests.python_fuzzer.checking import Unfit, check
from property_tests.python_fuzzer.shrinking import reproducer, shrink


def assert_clean(cases, shrinks):
    unfit = 0
    for case in cases:
        try:
            _, failure = check(case)
        except Unfit:
            unfit += 1
            continue
        if failure:
            case, failure = shrink(case, failure) if shrinks else (case, failure)
            pytest.fail(f"{case.name}: {failure.message}\n{reproducer(case, failure)}", False)
    assert unfit <= 1 + len(cases) // 20
