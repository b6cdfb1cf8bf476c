"""`autotune=True`. The clock is replaced, so that no test depends on what is really faster."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import fusejit
from fusejit.driver import autotune, plans
from fusejit.driver.trials import Trial

pytestmark = pytest.mark.filterwarnings("error")


def relax(u, view):
    u[1:-1, 1:-1] += 0.1 * (u[2:, 1:-1] + u[:-2, 1:-1] + view[:, :-2])


def field():
    u = np.random.default_rng(0).random((300, 2100), np.float32)
    return u, u[1:-1]


def source(fn, *args, **options):
    return fusejit.fuse(fn, backend="cpu", **options).explain(*args).kernels[0].source


@pytest.fixture(autouse=True)
def nothing_tuned_yet(monkeypatch, tmp_path):
    monkeypatch.setenv("FUSEJIT_CACHE_DIR", str(tmp_path))
    monkeypatch.setattr(plans, "_executables", type(plans._executables)())


@pytest.fixture
def last_is_fastest(monkeypatch):
    best_times = autotune._best_times

    def rigged(trial, candidates):
        return {variant: 1 / (1 + variant) for variant in best_times(trial, candidates)}

    monkeypatch.setattr(autotune, "_best_times", rigged)


def test_tuning_updates_once_and_keeps_the_winner(last_is_fastest, monkeypatch, capsys):
    default = source(relax, *field())
    assert source(relax, *field(), autotune=True) == default
    got, want = field(), field()
    fusejit.fuse(relax, backend="cpu", autotune=True, strict=True)(*got)
    relax(*want)
    assert_array_equal(got[0], want[0])
    progress = capsys.readouterr().err
    assert "relax: trying candidate 1 of" in progress and "is the fastest" in progress
    assert source(relax, *field(), autotune=True) != default

    monkeypatch.setattr(plans, "_executables", type(plans._executables)())
    before = fusejit.stats().compiles
    fusejit.fuse(relax, backend="cpu", autotune=True, strict=True)(*got)
    relax(*want)
    assert_array_equal(got[0], want[0])
    assert capsys.readouterr().err == ""
    assert fusejit.stats().compiles == before


def test_a_wrong_candidate_is_dropped(last_is_fastest, monkeypatch):
    prepare, prepared = autotune.prepare, []

    class Idle:
        def run(self, buffers, scalars):
            pass

    def only_the_first_works(launches, backend):
        prepared.append(launches)
        return prepare(launches, backend) if len(prepared) == 1 else Idle()

    monkeypatch.setattr(autotune, "prepare", only_the_first_works)
    got, want = field(), field()
    with pytest.warns(RuntimeWarning, match="gives other values"):
        fusejit.fuse(relax, backend="cpu", autotune=True, strict=True)(*got)
    relax(*want)
    assert_array_equal(got[0], want[0])


def test_sums_may_round_differently(backend, monkeypatch):
    verdicts, agrees = [], Trial.agrees
    monkeypatch.setattr(Trial, "agrees", lambda *args: verdicts.append(agrees(*args)) or True)
    x = np.broadcast_to(np.random.default_rng(0).random(70, np.float32), (9, 70))
    fused = fusejit.fuse(lambda x: (x * x).sum(axis=1), backend=backend, autotune=True, strict=True)
    assert_allclose(fused(x), (x * x).sum(axis=1), rtol=1e-6)
    assert verdicts and all(verdicts)
