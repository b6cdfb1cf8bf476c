"""A bare `@fuse` on the CPU leaves to NumPy what kernels cannot help, and only that."""

import time

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusejit
from fusejit.driver import pace


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("FUSEJIT_BACKEND", "cpu")
    # How long a spell lasts, and what cuts it short, depend on the clock.
    monkeypatch.setattr(pace, "PLAIN_SPELL", np.inf)
    monkeypatch.setattr(pace, "SURPRISE", np.inf)


def launches_in(call, *args):
    before = fusejit.stats().launches
    call(*args)
    return fusejit.stats().launches - before


def ranked(a):
    time.time()  # A call that reads the clock is never replayed.
    return np.sort(a * 2.0 + 1.0)


def eliminate(a):
    for k in range(len(a) - 1):
        a[k + 1 :] -= a[k] * 0.5
        if a[k + 1] > 1e9:
            break


def test_small_work_that_is_replayed_stays_in_kernels():
    fused = fusejit.fuse(lambda a: a * 2.0 + 1.0)
    assert [launches_in(fused, np.ones(3)) for _ in range(3)] == [1, 1, 1]


def test_work_that_must_be_recorded_is_judged_by_its_size():
    fused, small, large = fusejit.fuse(ranked), np.ones(9), np.ones(2_000_000)
    assert [launches_in(fused, a) for a in (small, small, large, small, large)] == [1, 0, 1, 0, 1]
    assert_array_equal(fused(small), ranked(small))


def test_kernels_are_tried_again_after_a_spell(monkeypatch):
    monkeypatch.setattr(pace, "PLAIN_SPELL", 1e-9)
    fused = fusejit.fuse(ranked)
    assert [launches_in(fused, np.ones(9)) for _ in range(3)] == [1, 0, 1]


@pytest.mark.parametrize("option", [{"backend": "cpu"}, {"schedule": lambda s: None}])
def test_an_option_keeps_work_in_kernels(option):
    fused = fusejit.fuse(ranked, **option)
    assert [launches_in(fused, np.ones(9)) for _ in range(3)] == [1, 1, 1]


def test_an_unrolled_loop_over_many_shapes_is_not_compiled():
    def shrink(v):
        while len(v) > 1:
            v = 0.5 * (v[1:] + v[:-1])
        return v

    assert launches_in(fusejit.fuse(shrink), np.arange(100.0)) == 0


def test_a_new_shape_at_each_step_is_not_planned_each_time(monkeypatch):
    monkeypatch.setattr(pace, "TRUSTED_PLANS", 1)
    fused, got, want = fusejit.fuse(eliminate), np.arange(60.0), np.arange(60.0)
    assert launches_in(fused, got) <= 2
    eliminate(want)
    assert_array_equal(got, want)
