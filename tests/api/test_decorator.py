"""`fuse` in all its forms, and what a fused function keeps of the plain one."""

import copy
import dataclasses
import functools
import inspect
import pickle
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import fusejit
from fusejit import fuse
from fusejit.driver import plans

X = np.arange(8.0) ** 2
checked = functools.partial(fuse, backend="checker", strict=True)


def difference(a, /, order=1, *, scale: float = 2.0):
    """A scaled difference."""
    return (a[order:] - a[:-order]) * scale


@checked
def doubled(a):
    return a * 2.0


@dataclasses.dataclass
class Scaler:
    gain: float

    @checked
    def apply(self, a, offset=0.0):
        """Scale and shift."""
        return a * self.gain + offset

    @staticmethod
    @checked
    def negate(a):
        return -a

    @classmethod
    @checked
    def halve(cls, a):
        return cls.negate(a) / -2

    def __call__(self, a):
        return a * self.gain


def launches_of(call):
    before = fusejit.stats().launches
    result = call()
    return fusejit.stats().launches - before, result


@pytest.mark.parametrize(
    "decorate",
    [fuse, fuse(), fuse(backend="checker"), lambda fn: checked(fn), lambda fn: checked(fuse(fn))],
)
def test_call_forms(decorate):
    fused = decorate(difference)
    assert_array_equal(fused(X), difference(X), strict=True)
    assert_array_equal(fused(X, scale=3.0, order=2), difference(X, 2, scale=3.0))
    assert fused.__wrapped__ is difference


@pytest.mark.parametrize(
    "fn",
    [lambda a: a * 3.0, Scaler(3.0), Scaler(3.0).__call__, functools.partial(np.multiply, 3.0)],
)
def test_any_callable(fn):
    count, result = launches_of(lambda: checked(fn)(X))
    assert count == 1
    assert_array_equal(result, X * 3.0)
    assert len(checked(fn).explain(X).kernels) == 1


def test_keywords_named_like_the_decorators_own():
    fused = checked(lambda self, fn, backend: self + fn * backend)
    assert_array_equal(fused(self=X, fn=X, backend=2.0), X * 3.0)


def test_name_docstring_and_signature():
    fused = fuse(difference)
    assert (fused.__name__, fused.__doc__) == ("difference", "A scaled difference.")
    assert inspect.signature(fused) == inspect.signature(difference)
    assert str(inspect.signature(Scaler(1.0).apply)) == "(a, offset=0.0)"
    assert Scaler(1.0).apply.__doc__ == "Scale and shift."


def test_methods():
    scaler = Scaler(3.0)
    assert_array_equal(scaler.apply(X, offset=1.0), X * 3.0 + 1.0)
    assert_array_equal(Scaler.apply(Scaler(5.0), X), X * 5.0)
    assert_array_equal(scaler.negate(X), -X)
    assert_array_equal(Scaler.halve(X), X / 2)
    assert len(scaler.apply.explain(X).kernels) == 1
    assert scaler.apply == scaler.apply


def test_nested_calls_make_one_kernel():
    count, result = launches_of(lambda: checked(lambda a: Scaler(3.0).apply(doubled(a)))(X))
    assert count == 1
    assert_array_equal(result, X * 6.0)


def test_recursion():
    @checked
    def power(a, n):
        return a if n == 1 else a * power(a, n - 1)

    for _ in range(2):
        assert_array_equal(power(X, 3), X**3)


def test_pickling():
    assert pickle.loads(pickle.dumps(doubled)) is doubled
    assert copy.deepcopy(doubled) is doubled
    assert_array_equal(pickle.loads(pickle.dumps(Scaler(3.0).apply))(X), X * 3.0)
    used = checked(difference)
    used(X)
    restored = pickle.loads(pickle.dumps(used))
    assert_array_equal(restored(X), difference(X))
    assert str(restored.explain(X)).startswith("difference on checker")


@pytest.mark.parametrize(
    ("misuse", "error", "message"),
    [
        (lambda: fuse(backend="gpu"), ValueError, "unknown backend 'gpu'.*'cuda'"),
        (lambda: fuse(difference, backend=0), ValueError, "unknown backend 0"),
        (lambda: fuse(schedule="tiled"), TypeError, "schedule must be a function"),
        (lambda: fuse(strict="no"), TypeError, "strict must be True or False"),
        (lambda: fuse(fast_math=True), TypeError, "fast_math"),
        (lambda: fuse("cpu"), TypeError, "options by keyword"),
        (lambda: fuse(None), TypeError, "takes a function"),
        (lambda: fuse()(X), TypeError, "not an object of type ndarray"),
        (lambda: fuse(classmethod(difference)), TypeError, "below @classmethod"),
    ],
)
def test_bad_options(misuse, error, message):
    with pytest.raises(error, match=message):
        misuse()


def test_bad_calls_raise_numpys_error_and_keep_numpys_writes(backend):
    @fuse(backend=backend, strict=True)
    def update(a, b):
        a += 1.0
        b[:] = a + b

    a, b = X.copy(), np.ones(5)
    with pytest.raises(ValueError, match="could not be broadcast"):
        update(a, b)
    with pytest.raises(TypeError, match="missing 1 required positional argument"):
        update(a)
    assert_array_equal(a, X + 1.0)
    assert_array_equal(b, np.ones(5))


def test_disable(monkeypatch):
    fused = checked(lambda a: np.sort(a) + 1.0)
    monkeypatch.setenv("FUSEJIT_DISABLE", "1")
    assert launches_of(lambda: fused(X))[0] == 0
    monkeypatch.setenv("FUSEJIT_DISABLE", "0")
    with pytest.raises(fusejit.NotFusible, match=r"test_decorator\.py:\d+"):
        fused(X)


def test_backend_from_the_environment(monkeypatch):
    fused = fuse(difference)
    monkeypatch.setenv("FUSEJIT_BACKEND", "checker")
    assert "cuda.threadIdx" in fused.explain(X).kernels[0].source
    assert "cuda." not in fuse(difference, backend="cpu").explain(X).kernels[0].source
    monkeypatch.setenv("FUSEJIT_BACKEND", "tpu")
    with pytest.raises(ValueError, match="FUSEJIT_BACKEND 'tpu'"):
        fused(X)


def test_stats():
    fused = fuse(lambda a: np.sort(a * 2.0) + 1.0, backend="checker")
    before = fusejit.stats()
    fused(X), fused(X)
    after = fusejit.stats()
    assert (after.launches - before.launches, after.library_calls - before.library_calls) == (4, 2)
    with pytest.raises(dataclasses.FrozenInstanceError):
        after.launches = 0


def test_the_schedule_is_called_once_for_each_segment():
    targets = []
    fused = fuse(
        lambda a: np.sort(a * 2.0) + 1.0,
        backend="checker",
        schedule=lambda s: targets.append(s.target),
    )
    fused(X), fused(X)
    assert targets == ["cuda", "cuda"]


def test_plans_are_bounded(monkeypatch):
    monkeypatch.setattr(plans, "MOST_PLANS", 3)
    monkeypatch.setattr(plans, "_executables", type(plans._executables)())
    planned = []
    # A replay would keep its own plans, and a call that reads the clock has none.
    fused = fuse(lambda a: time.time() and a + 1.0, backend="checker", schedule=planned.append)
    for n in (2, 3, 4, 2, 5, 2, 3):
        fused(X[:n])
    assert len(planned) == 5  # Only the plan for 3 was dropped and made again.


def test_threads():
    fused = fuse(lambda a, k: np.roll(a, 1) * k - a, backend="cpu", strict=True)

    def call(k):
        a = np.arange(1000.0 + k % 3)
        assert_array_equal(fused(a, 0.5 * k), np.roll(a, 1) * (0.5 * k) - a)

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(call, range(200)))
