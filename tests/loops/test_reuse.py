"""A loop is compiled once, and its code is used for as long as it is right and no longer."""

import os
import runpy
import subprocess
import sys
import tracemalloc

import numpy as np
import pytest

import fusejit
from tests.loops.helpers import N, agrees, counting, numbers


def diffuse(u, steps):
    for _ in range(steps):
        flux = u[1:] - u[:-1]
        u = u.copy()
        u[1:-1] += (flux[1:] - flux[:-1]) / 4
    return u


def test_ten_times_the_steps_take_the_same_compiles_and_memory():
    fused, u, peaks = fusejit.fuse(diffuse, backend="cpu", strict=True), numbers(10_000), []
    fused(u, 300)
    compiles = fusejit.stats().compiles
    for steps in (300, 3000):
        tracemalloc.start()
        result = fused(u, steps)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    np.testing.assert_array_equal(result, diffuse(u, 3000))
    assert fusejit.stats().compiles == compiles
    assert peaks[1] < peaks[0] + u.nbytes // 2


def test_a_long_loop_of_a_bare_function_is_compiled_once():
    fused, u = fusejit.fuse(diffuse), numbers(50)
    compiles = [fusejit.stats().compiles]
    for _ in range(2):
        with counting() as counts:
            result = fused(u, 20_000)
        compiles.append(fusejit.stats().compiles)
    np.testing.assert_array_equal(result, diffuse(u, 20_000))
    assert (counts.entries, counts.python_trips) == (1, 0)
    assert compiles[0] < compiles[1] == compiles[2]


SCRIPT = """\
import numpy as np

GAIN = 0.5
TAPS = [1.0, 2.0, 4.0]


def helper(x, bias=1.0):
    return x * 3 + bias


class Model:
    rate = 0.25

    def __init__(self):
        self.offset = 2

    @property
    def level(self):
        return self.offset + 10

    def step(self, x):
        return x * self.rate


def run(a):
    model = Model()
    for i in range(len(a)):
        a[i] = model.step(helper(a[i])) * GAIN + TAPS[i % 3] - model.level + np.floor(a[i] / 7)
    return a
"""

EDITS = [
    ("GAIN = 0.5", "GAIN = 0.7"),
    ("GAIN = 0.5", "GAIN = np.float32(0.1)"),
    ("2.0, 4.0]", "2.5, 4.0]"),
    ("x * 3 +", "x * 5 +"),
    ("bias=1.0", "bias=3.0"),
    ("rate = 0.25", "rate = 0.75"),
    ("offset + 10", "offset - 10"),
    ("@property\n    def level", "level = 3\n    def other"),
    ("x * self.rate", "x / self.rate"),
    ("a[i] / 7", "a[i] / 3"),
    (
        "    return a\n",
        "    return a\nfrom types import SimpleNamespace as S\nnp = S(floor=np.ceil)",
    ),
]


def run_script(path, text):
    """How many compiles it takes. Its functions are new, so only the disk cache knows them."""
    path.write_text(text)
    # Python tells an edited file by its size and its time.
    os.utime(path, (0, hash(text) % 2**30))
    run, before = runpy.run_path(str(path), run_name="__main__")["run"], fusejit.stats().compiles
    agrees(run, numbers(), fused=fusejit.fuse(run, backend="cpu", strict=True))
    return fusejit.stats().compiles - before


def test_no_edit_is_missed(tmp_path):
    path = tmp_path / "script.py"
    assert run_script(path, SCRIPT) == 1
    for old, new in EDITS:
        assert SCRIPT.count(old) == 1
        run_script(path, SCRIPT.replace(old, new))


@pytest.mark.parametrize(
    "change",
    [
        "GAIN = -2",
        "TAPS[1] = 7.0",
        "TAPS[1] = 7",
        "helper.__defaults__ = (5.0,)",
        "helper.__code__ = Model.step.__code__; helper = lambda x: -x",
        "Model.rate = 3",
        "Model.step = staticmethod(helper)",
        "Model.level = property(lambda self: 1)",
        "Model.__getattribute__ = lambda self, name: helper if name == 'step' else 4",
    ],
)
def test_no_change_between_calls_is_missed(change, tmp_path_factory):
    path = tmp_path_factory.getbasetemp() / "changed.py"
    path.write_text(SCRIPT)
    names = {"__name__": "__main__"}
    exec(compile(SCRIPT, str(path), "exec"), names)
    fused = fusejit.fuse(names["run"], backend="cpu")
    agrees(names["run"], numbers(), fused=fused)
    exec(change, names)
    agrees(names["run"], numbers(), fused=fused, must_compile=False)


def test_new_sizes_layouts_and_types_are_not_missed():
    def run(m, scale):
        for i in range(N):
            m[i, 1:] += scale * m[i - 1, :-1]
            m[i, 0] = m[i, -1] if scale else -0.0

    fused, wide = fusejit.fuse(run, backend="cpu"), numbers(N, 6)
    for m, scale in [
        (wide, 0.5),
        (wide, 0.0),
        (wide, 2),
        (numbers(N + 1, 4), 0.5),
        (np.asfortranarray(wide), 0.5),
        (wide.astype(np.float32), 0.1),
        (wide.astype(">f8"), 0.5),
    ]:
        agrees(run, m, scale, fused=fused, must_compile=m.dtype.isnative)


SOLVER = """\
import numpy as np
import fusejit

@fusejit.fuse
def main(u):
    for t in range(20_000):
        u[1:-1] += np.sin(u[2:] - u[:-2]) / u.sum()
    return u

print(main(np.linspace(1, 2, 200)).tobytes().hex(), fusejit.stats().compiles)
"""


def test_a_later_process_compiles_nothing_and_gives_the_same_bits(tmp_path):
    (path := tmp_path / "solver.py").write_text(SOLVER)
    environment = {**os.environ, "FUSEJIT_CACHE_DIR": str(tmp_path), "FUSEJIT_BACKEND": "cpu"}
    cold, warm = (
        subprocess.check_output([sys.executable, path], env=environment).split() for _ in range(2)
    )
    assert cold[0] == warm[0]
    assert int(cold[1]) > int(warm[1]) == 0


MIXED = """\
import sys
import numpy as np
import fusejit

def relax(v, trips, sums):
    for _ in range(trips):
        v *= 1.000001
        sums.append(np.exp(v).sum())

def seldom(trips):
    u, v, sums = np.linspace(0, 1, 500), np.linspace(0, 1, 500), []
    for step in range(20_000):
        u[1:-1] = 0.5 * (u[2:] + u[:-2])
        if step % 1000 == 0:
            relax(v, trips, sums)
    return sums

def nested(trips):
    v, sums = np.linspace(0, 1, 20_000), []
    for _ in range(12):
        relax(v, trips, sums)
    return sums

name, trips, calls = sys.argv[1:]
fused = fusejit.fuse(globals()[name])
print(hash(tuple(total for _ in range(int(calls)) for total in fused(int(trips)))))
"""


@pytest.mark.parametrize(
    ("run", "earlier"), [("seldom 1000 3", "seldom 1000 6"), ("nested 200 2", "nested 19 150")]
)
def test_what_an_earlier_run_left_in_the_cache_changes_no_bits(run, earlier, tmp_path):
    (path := tmp_path / "mixed.py").write_text(MIXED)

    def output(arguments, cache):
        variables = {"FUSEJIT_CACHE_DIR": str(tmp_path / cache), "FUSEJIT_BACKEND": "cpu"}
        command = [sys.executable, path, *arguments.split()]
        return subprocess.check_output(command, env=os.environ | variables)

    output(earlier, "used")
    assert output(run, "used") == output(run, "empty")
