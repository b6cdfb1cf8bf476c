"""Memory stays flat however many shapes a function meets."""

import gc
import sys
import weakref

import numpy as np
import pytest

import fusejit
from fusejit.driver import plans
from fusejit.frontend.replay import replays
from fusejit.runtime.cpu.executable import CpuExecutable


def call_on_shapes(fused, numbers):
    base = np.ones((400, 600))
    for number in numbers:
        rows, columns = 20 + number % 317, 20 + number // 317
        assert fused(base[:rows, :columns]).shape == (rows - 1, columns)
    gc.collect()


def test_old_plans_and_replays_are_let_go(monkeypatch):
    monkeypatch.setattr(plans, "MOST_PLANS", 4)
    monkeypatch.setattr(replays, "MOST_REPLAYS", 2)
    monkeypatch.setattr(plans, "_executables", type(plans._executables)())
    fused = fusejit.fuse(lambda a: a[1:] - a[:-1], backend="cpu", strict=True)
    counts = []
    for numbers in (range(0), range(40)):
        call_on_shapes(fused, numbers)
        counts.append(sum(type(found) is CpuExecutable for found in gc.get_objects()))
    assert counts[1] - counts[0] <= 4 + 2


def test_a_recording_lets_go_of_its_arrays_without_the_collector():
    fused = fusejit.fuse(lambda a: a[1:] - a[:-1], backend="cpu", strict=True)
    argument = np.ones(9)
    gc.disable()
    try:
        references = [weakref.ref(argument), weakref.ref(fused(argument))]
        del argument
        assert [reference() for reference in references] == [None, None]
    finally:
        gc.enable()


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "calls"), [(None, 100_000), ("cpu", 12_000)])
def test_many_shapes(backend, calls):
    fused = fusejit.fuse(lambda a: a[1:] - a[:-1], backend=backend)
    call_on_shapes(fused, range(calls * 3 // 4))
    before = sys.getallocatedblocks()
    call_on_shapes(fused, range(calls * 3 // 4, calls))
    assert sys.getallocatedblocks() < 1.05 * before
