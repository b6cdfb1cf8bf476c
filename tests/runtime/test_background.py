"""Plans made by another process are this one's, and that process never outlasts or harms it."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pytest

import fusejit
from fusejit.frontend import recorder
from fusejit.runtime import cache
from fusejit.runtime.cpu import background, planner


@pytest.fixture
def derived(tmp_path, monkeypatch):
    """The programs that this process had to plan, starting from empty caches."""
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setenv("NUMBA_NUM_THREADS", "2")
    monkeypatch.setattr(background, "_team", background._Team())
    planner._templates.cache_clear()
    programs, derive = [], planner._derive
    monkeypatch.setattr(planner, "_derive", lambda *given: programs.append(given) or derive(*given))
    yield programs
    background._team._close()


def program_of(function, *args):
    programs = []
    options = recorder.Options(lambda segment: programs.append(segment.program), explain=True)
    recorder.record(function, args, {}, options)
    return programs[-1]


def gathered(x):
    at = (x * 7).astype(int) % len(x)
    return x[at] * x[(at + 3) % len(x)] + np.roll(x, 1).sum()


def long_chain(x):
    for k in range(1, 4):
        x = x[k:] * 0.25 - np.maximum(x[:-k], 2)
    return x


def until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_another_process_makes_the_plans_that_this_one_would(derived, monkeypatch, tmp_path):
    programs = [program_of(f, np.ones(n)) for f in (gathered, long_chain) for n in (900, 901)]
    order, compiles = planner.Order(programs, False), fusejit.stats().compiles
    assert not order.is_cached and not order.is_ready()
    entries = cache.usage()
    assert order.start()
    until(order.is_ready)
    assert cache.usage() == entries
    plans = order.wait()
    assert not derived and fusejit.stats().compiles > compiles

    planner._templates.cache_clear()
    assert planner.Order(programs, False).is_cached
    planner._templates.cache_clear()
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path / "empty"))
    assert plans == [planner.plan_for(program) for program in programs]
    assert derived


@pytest.mark.parametrize(
    "program", ["raise SystemExit", "print('fusejit compiles as another version'); input()"]
)
def test_this_process_plans_what_another_cannot(derived, monkeypatch, program):
    monkeypatch.setattr(background, "_PROGRAM", program)
    order = planner.Order([program_of(long_chain, np.ones(900))], False)
    order.start()
    until(order.is_ready)
    assert len(order.wait()) == len(derived) == 1
    assert background.spare_cores() == 0


@pytest.mark.parametrize("setting", ["one core", "no python"])
def test_no_process_starts_without_a_core_and_a_python(derived, monkeypatch, setting):
    if setting == "one core":
        monkeypatch.setenv("NUMBA_NUM_THREADS", "1")
    else:
        monkeypatch.setattr(sys, "executable", "/nowhere/python")
    order = planner.Order([program_of(long_chain, np.ones(900))], False)
    assert not order.start() and not background._team.processes
    assert len(order.wait()) == len(derived) == 1


def test_waiting_at_once_does_not_wait_for_a_process_to_start(derived, monkeypatch):
    monkeypatch.setattr(background, "_PROGRAM", "input()")
    order = planner.Order([program_of(long_chain, np.ones(900))], False)
    assert order.start()
    assert len(order.wait()) == len(derived) == 1


SCRIPT = """
import os, signal, sys, time
from fusejit.runtime.cpu import background
background.submit([background.Task(time.sleep, 600)])
print(background._team.processes[0].pid, flush=True)
if sys.argv[1] == "killed":
    while background._team.queue:
        time.sleep(0.02)
    os.kill(os.getpid(), signal.SIGKILL)
"""


def is_running(pid):
    try:
        with open(f"/proc/{pid}/stat") as file:
            return file.read().rpartition(") ")[2][0] != "Z"
    except OSError:
        return False


@pytest.mark.skipif(not os.path.isdir("/proc/self"), reason="looks for the process in /proc")
@pytest.mark.parametrize(("end", "status"), [("exits", 0), ("killed", -signal.SIGKILL)])
def test_a_process_ends_with_its_parent(derived, tmp_path, end, status):
    command = [sys.executable, "-W", "error", "-c", SCRIPT, end]
    done = subprocess.run(command, capture_output=True, text=True, timeout=120)
    assert (done.returncode, done.stderr) == (status, "")
    until(lambda: not is_running(int(done.stdout)))
    assert not list(tmp_path.glob("draft-*"))
