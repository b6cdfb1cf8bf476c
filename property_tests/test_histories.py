"""Any history of calls gives NumPy's answer each time, whatever the earlier calls have cached."""

import dataclasses
from dataclasses import dataclass

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusejit
from fusejit.driver import plans
from fusejit.runtime import compiled
from fusejit.runtime.cpu import planner
from fusejit.testing import assert_matches_numpy
from fusejit.testing.choices import independent
from property_tests.settings import seeded


def smooth(a, b, scale):
    rows = a[:-1] + a[1:] * scale
    return rows[:, 1:] - rows[:, :-1] + b[1:, 1:]


def update(a, b, scale):
    a[1:] = b[:-1] * scale > 3
    b[0] = 1
    return a


def iterate(a, b, scale):
    for _ in range(5 if scale > 1 else 2):
        a = np.roll(a, 1, 1) + b * scale
    return a


def centre(a, b, scale):
    peak = a.max(axis=1, keepdims=True)
    b[...] = a < peak
    return a - peak * scale, (b > 0).sum()


def sweep(a, b, scale):
    for row in range(1, len(a)):
        b[row] = np.roll(b[row - 1], 1) > a[row] * scale + len(a)


LAYOUTS = {
    "dense": lambda x: x,
    "fortran": np.asfortranarray,
    "offset": lambda x: np.concatenate([x[:, :1], x], axis=1)[:, 1:],
    "reversed": lambda x: x[::-1],
    "strided": lambda x: np.repeat(x, 2, axis=1)[:, ::2],
    "swapped bytes": lambda x: x.astype(x.dtype.newbyteorder()),
    "read-only": lambda x: np.broadcast_to(x, x.shape),
}
PAIRS = {
    "apart": lambda x: (x[:-1], x[1:].copy()),
    "the same": lambda x: (x[1:],) * 2,
    "b behind": lambda x: (x[1:], x[:-1]),
    "b ahead": lambda x: (x[:-1], x[1:]),
}
CHOICES = {
    "shape": [(9, 12), (10, 12), (9, 13), (12, 9), (3, 12), (9, 1), (0, 12), (33, 8)],
    "dtype": ["float32", "float64", "int32", "uint8"],
    "layout": list(LAYOUTS),
    "pair": list(PAIRS),
    "scale": [2, 3, 2.0, 0.1, 0.0, -0.0, True, np.float64(2), np.int8(2), 300],
    "seed": [0, 1, 2],
    "process": [0, 1],
}


@dataclass(frozen=True)
class Call:
    shape: tuple[int, int]
    dtype: str
    layout: str
    pair: str
    scale: object
    seed: int
    process: int

    def args(self):
        rows, columns = self.shape
        values = np.random.default_rng(self.seed).integers(0, 9, (rows + 1, columns))
        return *PAIRS[self.pair](LAYOUTS[self.layout](values.astype(self.dtype))), self.scale


@st.composite
def histories(draw):
    """Each call differs from an earlier one in one way, which a cache could overlook."""
    calls = [Call(**{name: draw(st.sampled_from(values)) for name, values in CHOICES.items()})]
    for name in draw(st.lists(st.sampled_from(list(CHOICES)), min_size=2, max_size=8)):
        change = {name: draw(st.sampled_from(CHOICES[name]))}
        calls.append(dataclasses.replace(draw(st.sampled_from(calls)), **change))
    return calls


def forget_all_but_the_disk():
    plans._executables._entries.clear()
    planner._templates.cache_clear()
    compiled._in_memory.clear()


def check(function, history, backend):
    process = None
    for call in history:
        if call.process != process:
            forget_all_but_the_disk()
            process, fused = call.process, fusejit.fuse(function, backend=backend)
        # The second time may be a replay.
        for _ in range(2):
            assert_matches_numpy(fused, *call.args())


functions = st.sampled_from([smooth, update, iterate, centre, sweep])


@seeded(12, thorough=25)
@given(functions, independent(histories()))
def test_on_the_checker(function, history):
    check(function, history, "checker")


@pytest.mark.parametrize("backend", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
@seeded(15, thorough=60)
@given(functions, independent(histories()))
def test_compiled(backend, function, history):
    check(function, history, backend)


@seeded(12, thorough=60)
@given(st.randoms(use_true_random=True))
def test_functions_that_differ_in_one_way_share_no_plan(random):
    """They have one name and one shape of source, and some were first compiled with fastmath."""
    x = np.random.default_rng(0).random((9, 12))
    choices = {"op": "+-*", "constant": ["0.3", "0.7", "3"], "shift": "12", "axis": "01"}
    chosen = {name: random.choice(options) for name, options in choices.items()}
    for name in random.sample(list(choices), 3):
        chosen[name] = random.choice(choices[name])
        text = "lambda x: np.roll(x, {shift}, {axis}) / 1.7 {op} x * {constant}".format(**chosen)
        if random.random() < 0.5:
            assert_matches_numpy(eval(text), x, backend="cpu", fastmath=True)
        if random.random() < 0.5:
            forget_all_but_the_disk()
        assert_matches_numpy(eval(text), x, backend="cpu")


@seeded(10, thorough=60)
@given(functions, st.randoms(use_true_random=True))
def test_a_plan_serves_only_the_sizes_that_it_fits(function, random):
    fused = fusejit.fuse(function, backend="cpu")
    layout, pair = random.choice(["dense", "offset", "fortran"]), random.choice(list(PAIRS))
    for _ in range(6):
        shape = [round(2 ** random.uniform(1.5, 9.5)) for _ in range(2)]
        assert_matches_numpy(fused, *Call(shape, "float32", layout, pair, 2, 0, 0).args())
