"""`scipy.special`'s common functions fuse, and stay near SciPy's values on their whole range."""

import subprocess
import sys

import numpy as np
import pytest

import fusejit
from tests.recording.oracle import assert_acts_like_numpy
from tests.recording.phrases import parse, table

special = pytest.importorskip("scipy.special")

# The bounds of docs/numerics.md, in ulps of SciPy's result.
BOUNDS = {"erf": 4, "erfc": 16, "ndtr": 16, "gammaln": 16, "expit": 4, "log_expit": 4, "logit": 4}

PHRASES = table("""
    special.erf(f * 2), special.erfc(i), special.ndtr(s), special.expit(t), special.gammaln(u)
    special.expit(h), special.logit(m), special.erf(empty), special.erf(a.sum())
    special.expit(a, out=b), special.erf(t, t)
    special.xlogy(i, abs(holes)), special.xlogy(0, t), special.xlog1py(v, 0.5)
    special.softmax(a), special.softmax(t, 1), special.log_softmax(holes, axis=-1)
    special.logsumexp(a), special.logsumexp(t, (0, 2)), special.logsumexp(f, 0, keepdims=True)
    special.logsumexp(holes, 1), special.logsumexp(np.where(m, np.inf * a, -np.inf), 0)
""")


@pytest.mark.parametrize("phrase", PHRASES)
def test_calls(phrase):
    assert_acts_like_numpy(*parse(phrase, special=special), ulps=16)


def arguments(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    edges = [0, 0.5, 1, 1.5, 2, 2.5, 3, 7.5, 8, 30, limits.tiny, limits.max, np.inf, np.nan]
    sizes = np.exp(rng.uniform(np.log(limits.tiny), np.log(limits.max) - 8, 2000))
    sizes = np.r_[
        edges, sizes, rng.random(4000), rng.uniform(0, 10, 4000), rng.uniform(0, 40, 2000)
    ]
    return np.r_[sizes, -sizes].astype(dtype)


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", BOUNDS)
def test_accuracy(name, dtype):
    x, function = arguments(dtype), getattr(special, name)
    want, got = function(x), fusejit.fuse(lambda x: function(x), backend="cpu", strict=True)(x)
    is_finite = np.isfinite(want)
    np.testing.assert_array_equal(got[~is_finite], want[~is_finite], strict=True)
    x, got, want = x[is_finite], got[is_finite], want[is_finite]
    # Near gammaln's zeros only the absolute error is small: in SciPy, at 1 and 2 too.
    scale = np.maximum(abs(want), np.where(x < 0, 4, x < 2) * (name == "gammaln")).astype(dtype)
    excess = abs(got - want) - np.finfo(dtype).tiny
    assert (excess / np.spacing(scale)).max() <= BOUNDS[name]


def test_scipy_is_not_imported_for_a_program_that_does_not_use_it():
    program = """
import sys, numpy as np, fusejit
foreign = np.frompyfunc(abs, 1, 1)
fusejit.fuse(lambda a: np.sort(foreign(np.cumsum(a))), backend="checker")(np.ones(3))
assert "scipy" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)
