"""Arrays are found wherever the function can reach them, and no stand-in is left behind."""

import collections
import dataclasses
import functools
import queue
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy import zeros_like

import fusejit
from tests.recording.oracle import assert_acts_like_numpy, normal

checked = functools.partial(fusejit.fuse, backend="checker", strict=True)

FIELD = np.zeros(4)
Pair = collections.namedtuple("Pair", "u v")


@dataclasses.dataclass(frozen=True)
class Frozen:
    u: np.ndarray


class Slotted:
    __slots__ = ("u", "unset")

    def __init__(self, u):
        self.u = u


class Solver:
    weights = np.array([0.25, 0.5, 0.25])

    def __init__(self, u):
        self.u, self.old, self.time, self.log = u, u.copy(), 0.0, {"energy": []}
        self.inner = u[1:-1]

    @property
    def rim(self):
        return np.ones(2)

    @staticmethod
    def scratch(shape):
        return np.zeros(shape)

    def step(self):
        new = self.scratch(self.u.shape)
        new[1:-1] = sum(w * self.u[k : k + len(self.inner)] for k, w in enumerate(self.weights))
        new[[0, -1]] = self.rim
        self.inner += 1
        self.old, self.u = self.u, new
        self.time += 0.5
        self.log["energy"].append(new.max())
        self.made = {"twice": (new * 2,)}


def test_state_on_self(backend):
    def run(solver):
        for _ in range(3):
            solver.step()

    assert_acts_like_numpy(run, lambda rng: (Solver(rng.random(7)),), backend, calls=3)


def test_containers():
    def update(fields, named, pair, frozen, slotted):
        fields[0], fields[1] = fields[1], fields[0] + named["u"]
        named["w"] = pair.u - frozen.u
        pair.v[:] = 1.0
        frozen.u[1:] += slotted.u[:-1]
        slotted.u = slotted.u * 2
        return pair, slotted.u

    def make_args(rng):
        a = rng.random((7, 4))
        return [a[0], a[1]], {"u": a[2]}, Pair(a[3], a[4]), Frozen(a[5]), Slotted(a[6])

    def without_slots(*args):
        return update(*args[:4], Slotted(args[4]))

    assert_acts_like_numpy(without_slots, lambda rng: (*make_args(rng)[:4], rng.random(4)))
    args = make_args(np.random.default_rng(0))
    pair, doubled = checked(update)(*args)
    assert pair is args[2]
    assert type(doubled) is np.ndarray
    assert args[4].u is doubled


def test_globals_closures_and_defaults(monkeypatch):
    monkeypatch.setattr(sys.modules[__name__], "FIELD", np.arange(4.0))
    total, before = np.zeros(4), FIELD

    @checked
    def step(a, offset=np.ones(4), *, scale=np.full(4, 2.0)):  # noqa: B008
        global FIELD
        nonlocal total
        FIELD[0] += 1
        FIELD = FIELD * scale + offset
        total = total + zeros_like(a) + a

    step(before)
    assert type(FIELD) is type(total) is type(step.__wrapped__.__defaults__[0]) is np.ndarray
    np.testing.assert_array_equal(FIELD, [3, 3, 5, 7])
    np.testing.assert_array_equal(total, [1, 1, 2, 3])
    assert globals()["np"] is sys.modules["numpy"]
    assert globals()["zeros_like"] is np.zeros_like


def test_helpers_in_another_module(tmp_path, monkeypatch):
    source = "import numpy\ndef ghosts(a): g = numpy.ones(len(a) + 2); g[1:-1] = a; return g"
    (tmp_path / "recording_helpers.py").write_text(source)
    monkeypatch.syspath_prepend(tmp_path)
    import recording_helpers

    assert_acts_like_numpy(lambda a: recording_helpers.ghosts(a)[2:] - a, normal(5))
    assert recording_helpers.numpy is np


def test_partials_and_callable_objects():
    class Scale:
        def __init__(self):
            self.by = np.arange(3.0)

        def __call__(self, a):
            return a * self.by

    def blend(a, b, weight):
        return a + weight * b

    assert_acts_like_numpy(Scale(), normal(3))
    assert_acts_like_numpy(functools.partial(blend, np.ones(3), weight=np.arange(3.0)), normal(3))


def test_objects_and_closures_made_inside():
    @checked
    def build(a):
        doubled = a * 2
        return Frozen(a + 1), lambda: doubled, {"deep": [(a - 1,)]}

    frozen, getter, nested = build(np.ones(3))
    assert type(frozen.u) is type(getter()) is type(nested["deep"][0][0]) is np.ndarray


def test_a_store_into_a_library_object():
    mailbox = queue.Queue()
    checked(lambda a: mailbox.put((a * 2)[1:]) or mailbox.put((a, a.sum())))(np.ones(3))
    first, (second, third) = mailbox.get(), mailbox.get()
    assert (type(first), type(second), type(third)) == (np.ndarray, np.ndarray, np.float64)
    np.testing.assert_array_equal(first, [2, 2])


def test_a_store_into_the_middle_of_a_long_list():
    rows = [None] * 1000

    @checked
    def fill(a):
        rows[500] = a * 2

    fill(np.ones(3))
    assert type(rows[500]) is np.ndarray


def test_an_exception_carries_real_arrays():
    @checked
    def fail(a):
        a += 1
        raise RuntimeError(a * 2)

    a = np.ones(3)
    with pytest.raises(RuntimeError) as raised:
        fail(a)
    assert type(raised.value.args[0]) is np.ndarray
    np.testing.assert_array_equal([a, raised.value.args[0]], [[2] * 3, [4] * 3])


def test_an_interrupt_finishes_the_work_before_it():
    state = types.SimpleNamespace(u=np.ones(3), log=[])

    @checked
    def interrupted(state):
        for _ in range(9):
            state.u = state.u + 1
        state.log.append(state.u.max())
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        interrupted(state)
    assert (type(state.u), type(state.log[0])) == (np.ndarray, np.float64)
    np.testing.assert_array_equal([state.u[0], state.log[0]], [10, 10])


def test_explain_changes_no_array():
    solver = Solver(np.arange(7.0))
    u = solver.u

    def run(solver):
        solver.step()
        return 1 if solver.inner.max() > 5.5 else None

    assert checked(run).explain(solver).kernels
    assert solver.u is u
    np.testing.assert_array_equal(u, np.arange(7.0))


def test_threads_share_globals_and_attributes():
    shared = types.SimpleNamespace(table=np.arange(5.0))
    barrier = threading.Barrier(3)

    @checked
    def work(a):
        barrier.wait(30)
        out = np.zeros(5)
        out[1:] = a[1:] * shared.table[:-1]
        return out

    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(lambda k: work(np.full(5, float(k))), range(9)))
    np.testing.assert_array_equal(results, np.outer(range(9), [0, 0, 1, 2, 3]))
    assert type(shared.table) is np.ndarray
    assert globals()["np"] is sys.modules["numpy"]


def test_threads_started_inside():
    def halves(a):
        doubled = a * 2

        def work(part):
            a[part] = doubled[part] + np.ones(3)

        with ThreadPoolExecutor(2) as pool:
            list(pool.map(work, (slice(3), slice(3, 6))))
        return a + doubled

    assert_acts_like_numpy(halves, normal(6), strict=False)
