"""Code without hooks meets true values with all earlier work done, and so do errors and signals."""

import ctypes
import functools
import os
import queue
import signal
import subprocess
import sys
import threading
import types
import warnings
from collections.abc import Sized
from fractions import Fraction

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusejit
from tests.recording.oracle import assert_acts_like_numpy, assert_raises_like_numpy, normal

fuse = functools.partial(fusejit.fuse, backend="checker")


def on_another_thread(function):
    """Another thread's function is called as it is, whoever wrote it."""
    found = []
    thread = threading.Thread(target=lambda: found.append(function()))
    thread.start()
    thread.join()
    return found[0]


def test_a_write_is_made_before_its_lock_is_released():
    total, seen = np.zeros(2), []

    class Lock(type(threading.Semaphore())):
        def release(self):
            seen.append(total.tolist())

    @fuse(strict=True)
    def add(x, lock):
        with lock:
            total[:] += x * x

    add(np.full(2, 3.0), Lock())
    assert seen == [[9, 9]]


def test_no_object_ever_holds_a_proxy():
    state, kinds = types.SimpleNamespace(u=np.ones(2), t=0.5, log=[np.ones(2)]), set()

    def look(frame, event, argument):
        kinds.update(map(type, [state.u, state.t, *state.log, globals()["np"]]))

    @fuse(strict=True)
    def step():
        state.u, state.t = np.roll(state.u, 1) + state.t, state.t + 1
        state.log.append(state.u.max())

    step()
    earlier = sys.getprofile()
    state.u = np.ones(3)
    sys.setprofile(look)
    try:
        step()
    finally:
        sys.setprofile(earlier)
    assert kinds == {np.ndarray, float, np.float64, types.ModuleType}


def test_values_are_true_wherever_they_were_put():
    def hand_over(a):
        mailbox, doubled = queue.Queue(), a * 2
        mailbox.put({"all": [doubled, (a.sum(),)], "same": doubled})
        sent = on_another_thread(mailbox.get)
        kinds = on_another_thread(lambda: (type(doubled), type(sent["all"][1][0])))
        doubled += 1
        return sent, kinds, sent["same"] is doubled, sent["same"] + 1

    assert_acts_like_numpy(hand_over, lambda rng: (np.arange(3.0),))


def test_a_store_by_another_thread_is_not_taken_for_the_functions_own():
    settings = {"gain": 1.0}

    def slider(schedule):
        settings["gain"] = 5.0

    fused = fuse(lambda a: a * settings["gain"], schedule=slider)
    assert fused(np.ones(1)) == 1
    settings["gain"] = 1.0
    assert [fused(np.ones(1)) for _ in range(3)] == [1, 1, 1]


def test_objects_are_followed_however_many_there_are():
    def sweep(cells):
        for cell in cells[150:]:
            cell.u += cell.left

    def make_args(rng):
        cells = [types.SimpleNamespace(u=np.ones(1)) for _ in range(160)]
        for at, cell in enumerate(cells):
            cell.left = cells[at - 1].u
        return (cells,)

    assert_acts_like_numpy(sweep, make_args)


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_forked_child_finds_the_work_done(tmp_path):
    @fuse
    def job(out):
        out += 1
        with warnings.catch_warnings(action="ignore"):
            child = os.fork()
        if child == 0:
            out[0] = out[1] * 5
            os._exit(0)
        os.waitpid(child, 0)
        return out * 2

    assert job(np.memmap(tmp_path / "shared", float, "w+", shape=2)).tolist() == [10, 2]


def test_ctypes():
    copy = ctypes.CDLL(None).memcpy
    copy.argtypes = [np.ctypeslib.ndpointer(float, flags="C"), ctypes.c_void_p, ctypes.c_size_t]

    def through_an_address(a):
        source, target, total = a * 1, np.zeros(2), 0
        address = source.__array_interface__["data"][0]
        for _ in range(2):
            source += 1
            copy(target, address, 16)
            total = total + target
        return total

    assert_acts_like_numpy(through_an_address, normal(2), strict=False)


def test_pandas_gets_numbers_and_the_callers_variables():
    pandas = pytest.importorskip("pandas")

    @fuse
    def note(table, a, formula):
        table["mean"] = a.mean()
        b = a + 1  # noqa: F841
        return pandas.eval("b * 3", engine="python"), eval(formula)

    table = pandas.DataFrame({"x": [0.0]})
    assert_array_equal(note(table, np.ones(2), "a + b"), [[6, 6], [3, 3]])
    assert table.dtypes["mean"].name == "float64"


def test_a_warning_names_the_users_line():
    with pytest.warns(UserWarning, match="late") as warned:
        fuse(lambda a: warnings.warn("late", stacklevel=1))(np.ones(1))
    assert warned[0].filename == __file__


def test_a_class_is_itself():
    fused = fuse(lambda a, kind: a * (2 if kind is Fraction else 3), strict=True)
    assert [fused(np.ones(1), kind) for kind in (Fraction, Fraction, int)] == [2, 2, 3]


def test_raw_access(tmp_path):
    def raw(a):
        b = a * 2
        with open(tmp_path / "b", "wb") as file:
            file.write(b)
        b.flat[b.ravel() > 0] = 1
        b.dtype = np.int64
        return np.ndarray.sum(a * 0), np.fromfile(tmp_path / "b"), b + 1, b.flags.owndata

    assert_acts_like_numpy(raw, normal(4), strict=False)


def test_a_proxy_answers_questions_as_its_value_would():
    def ask(a):
        names = ("__iter__", "__len__", "_view", "__array_interface__")
        return [
            [isinstance(x, Sized), type(x.flags), x.__doc__, *(hasattr(x, n) for n in names)]
            for x in (a + 1, a.sum())
        ]

    assert fuse(ask)(np.ones(2)) == ask(np.ones(2))


def test_resize():
    def grow(state):
        made = state.u * 2
        made.resize(5)
        state.u.resize((2, 2), refcheck=sys.version_info < (3, 14))
        state.u += 1
        return made + 1

    assert_acts_like_numpy(grow, lambda rng: (types.SimpleNamespace(u=np.ones(3)),), strict=False)
    with pytest.raises(ValueError, match="cannot resize"):
        fuse(lambda a, view: a.resize(9))(a := np.ones(3), a[1:])


def test_the_error_state_decides():
    @fuse(strict=True)
    def ratio(a, b):
        return np.log(a[a > 0]).sum() + a / b

    ones, calls = np.array([-1.0, 1.0]), []
    for _ in range(2):
        ratio(ones, ones)
    with np.errstate(all="raise"):
        assert_array_equal(ratio(ones, ones), [1, 1])
        with pytest.raises(FloatingPointError, match="divide by zero"):
            ratio(ones, ones * 0)
    with np.errstate(divide="call", call=lambda kind, flag: calls.append(kind)):
        ratio(ones, ones * 0)
    assert calls == ["divide by zero"]


def test_an_error_state_inside():
    def normalised(a, scale):
        a += 1
        try:
            with np.errstate(divide="raise"):
                return a / scale
        except FloatingPointError:
            return a * 0

    assert_acts_like_numpy(normalised, lambda rng: (np.ones(2), np.zeros(2)))


def test_a_scalar_that_does_not_fit():
    def store(counts, a):
        counts[0] = a[0]
        counts[1] = a.sum() * 1000

    for function in (store, lambda counts, a: counts.fill(a.sum() * 1000.0)):
        assert_raises_like_numpy(function, lambda rng: (np.zeros(2, np.int8), np.arange(1, 4)))


def test_pythons_complex_numbers_take_a_float64_for_a_float():
    def phases(a):
        turn = 2j - a[0]
        return turn, a[1] == 1j, a[0] - 2j, a.astype(np.complex64) * turn

    for a in (np.arange(3.0), np.arange(1.0, 4), np.ones(3, np.float32)):
        assert repr(fuse(phases, strict=True)(a)) == repr(phases(a))
    assert_raises_like_numpy(lambda a: 1j / a[0], lambda rng: (np.zeros(2),))


def test_memory_errors():
    def careless(u):
        u += 1
        return np.ones((10**7, 10**7)) * u[0]

    def careful(u):
        try:
            return careless(u)
        except MemoryError:
            return u * 2

    assert_acts_like_numpy(careful, normal(3))
    with pytest.raises(MemoryError):
        fusejit.fuse(careless, backend="cpu")(u := np.zeros(3))
    assert_array_equal(u, 1)


def interrupting(monkeypatch, launch):
    """Press Ctrl-C just before a launch of that number."""
    from fusejit.checker.executable import CheckedExecutable

    run, launches = CheckedExecutable.run, iter(range(1, 1000))

    def interrupted(*args):
        if next(launches) == launch:
            signal.raise_signal(signal.SIGINT)
        run(*args)

    monkeypatch.setattr(CheckedExecutable, "run", interrupted)


@pytest.mark.parametrize("launch", [1, 2])
def test_ctrl_c_leaves_counters_and_arrays_in_step(monkeypatch, launch):
    """The first launch is a recording's, and the second a replay's."""
    interrupting(monkeypatch, launch)
    state = types.SimpleNamespace(u=np.zeros(2), n=0)

    @fuse(strict=True)
    def run():
        state.n = 0
        state.u[:] = 0
        for _ in range(5):
            state.u += 1
            state.n += 1

    with pytest.raises(KeyboardInterrupt):
        for _ in range(2):
            state.n = state.u[0] = -1
            run()
    assert (state.n, state.u[0]) == (5, 5)
    assert signal.getsignal(signal.SIGINT) is signal.default_int_handler


def test_ctrl_c_can_be_caught_inside(monkeypatch):
    interrupting(monkeypatch, 3)

    @fuse(strict=True)
    def run(u):
        try:
            while u.max() < 100:
                u = u + 1
        except KeyboardInterrupt:
            pass
        return u

    assert run(np.zeros(2)).tolist() == [2, 2]


NOTEBOOK = """
import os, pathlib, sys, time
from IPython.core.interactiveshell import InteractiveShell

def write(k):
    path = pathlib.Path("edited.py")
    path.write_text(f"import fusejit\\n@fusejit.fuse(backend='checker')\\ndef f(u): return u * {k}")
    os.utime(path, (time.time() + k,) * 2)

write(2)
shell = InteractiveShell.instance()
shell.run_cell("%load_ext autoreload\\n%autoreload 2")
shell.run_cell("import fusejit, numpy as np\\nfrom edited import f\\nu = np.ones(1)")
shell.run_cell("g = fusejit.fuse(lambda a: f(a) + 1, backend='checker', strict=True)")
before = shell.run_cell("f(u), g(u), g(u)").result
write(30)
assert (*before, *shell.run_cell("f(u), g(u)").result) == (2, 3, 3, 30, 31)
"""


def test_a_notebook_with_autoreload(tmp_path):
    pytest.importorskip("IPython")
    environment = {**os.environ, "IPYTHONDIR": str(tmp_path)}
    subprocess.run([sys.executable, "-c", NOTEBOOK], cwd=tmp_path, env=environment, check=True)
