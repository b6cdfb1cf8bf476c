"""Code as scientists write it is replayed, and matches its plain self call after call."""

import copy
import dataclasses
import math
import sys
from concurrent.futures import ThreadPoolExecutor
from math import cos
from typing import NamedTuple

import numpy as np
import pytest

import fusejit
from tests.replay.helpers import assert_same, fuse, ramp

VERBOSE = False


def laplacian(u):
    return np.roll(u, 1) + np.roll(u, -1) - 2 * u


@dataclasses.dataclass(frozen=True)
class Medium:
    speed: float = 0.7
    damping: float = 0.01


@dataclasses.dataclass
class Field:
    u: np.ndarray = dataclasses.field(default_factory=ramp)
    v: np.ndarray = dataclasses.field(default_factory=ramp)
    medium: Medium = Medium()
    t: float = 0.0
    dt: float = 0.125
    n: int = 0

    def in_place(self):
        if self.u.ndim != 1:
            raise ValueError(f"{self!r} is not a line")
        for _ in range(2):
            self.u += self.dt * math.sqrt(self.medium.speed) * laplacian(self.u)
        if VERBOSE:
            print(self.u.max())

    def rebound(self):
        new = 2 * self.u - self.v + self.medium.speed**2 * laplacian(self.u)
        self.v, self.u = self.u, new

    def swapped(self):
        self.v[1:-1] = 0.5 * (self.u[2:] + self.u[:-2])
        self.u, self.v = self.v, self.u

    def clocked(self):
        self.rebound()
        self.t += self.dt
        self.n += 1

    def driven(self):
        self.u[0] = np.exp(-(((self.n - 3) / 2) ** 2)) + math.sin(3 * self.t) * cos(self.t)
        self.clocked()

    def adaptive(self):
        self.dt = 0.5 / np.abs(self.u).max()
        self.u = self.u + self.dt * laplacian(self.u)
        self.t += self.dt

    def many_steps(self):
        for _ in range(30):
            self.u[1:-1] += self.dt / 2 * (self.u[2:] - self.u[1:-1]) + math.sin(self.t)
            self.t += self.dt

    def staged(self):
        slopes = []
        for weight in (0.0, 0.5):
            slopes.append(laplacian(self.u + weight * self.dt * sum(slopes)))
        self.u = self.u + self.dt * sum(w * k for w, k in zip([0.25, 0.75], slopes, strict=True))


@pytest.mark.parametrize(
    ("method", "most_recordings"),
    [
        (Field.in_place, 1),
        (Field.rebound, 1),
        (Field.swapped, 1),
        (Field.staged, 1),
        (Field.clocked, 2),
        (Field.driven, 2),
        (Field.many_steps, 2),
        (Field.adaptive, 3),
    ],
)
def test_state_on_self(method, most_recordings, recordings, backend):
    step = fusejit.fuse(method, backend=backend, strict=True)
    got, want = Field(), Field()
    for _ in range(7):
        step(got)
        method(want)
        assert_same(got, want)
    assert len(recordings) <= most_recordings


class Parameters(NamedTuple):
    dt: float
    dx: float


@pytest.mark.parametrize(
    ("fn", "given"),
    [
        (lambda a, dt: a * (dt / 0.3), float),
        (lambda a, dt: a * (dt / 2) + (a - dt / 2) * dt, float),
        (lambda a, dt: a * dt, np.float32),
        (lambda a, dt: a * dt, np.float64),
        (lambda a, n: a + n // 2, lambda x: int(8 * x)),
        (lambda a, dt: np.where(a > 2 * dt, np.maximum(a, dt), -dt), float),
        (lambda a, p: a * (p.dt / p.dx**2), lambda x: Parameters(x, 0.5)),
        (lambda a, p: (a - p["dt"], abs(p["dt"]) + 1), lambda x: {"dt": x}),
    ],
)
def test_a_number_that_changes_at_every_call(fn, given, recordings):
    fused, a = fuse(fn), ramp(dtype=np.float32)
    for n in range(1, 9):
        number = given(0.37 * n)
        untouched = copy.deepcopy(number)
        assert_same(fused(a, number), fn(a, number))
        assert_same(number, untouched)
    assert len(recordings) == 2


@pytest.mark.parametrize(
    "fn",
    [
        lambda a, t: a * t if t < 3 else a - t,
        lambda a, t: a * min(t, 2.5) + max(t, 4),
        lambda a, t: a[int(t) :] * t,
        lambda a, t: a * [1, 2, 3][int(t) % 3] + round(t, 1),
        lambda a, t: a**t,
        lambda a, t: a * float(t) + math.floor(t) + divmod(t, 2)[1],
        lambda a, t: a * np.float32(t) + np.array([t] * 6),
        lambda a, t: a * (2 - t) ** 0.5,
        lambda a, t: a + (t and 1.0) + t.is_integer() + isinstance(t, float),
        lambda a, t: np.pad(a, 1, constant_values=t) + np.full(8, t) + np.linspace(0, t, 8),
        lambda a, t: np.clip(a, t, t + 1),
    ],
)
def test_uses_of_a_changing_number_that_need_guards(fn):
    fused, a = fuse(fn), ramp()
    for t in (0.5, 1.5, 1.0, 2.0, 0.0, 3.5, 4.5, 5.0, 1.25, 0.5):
        np.testing.assert_allclose(fused(a, t), fn(a, t), rtol=1e-14, strict=True)


def test_a_changing_number_raises_what_python_raises():
    @fuse
    def step(a, n):
        a += 1
        a += 600 // n

    a = np.zeros(3, np.uint8)
    for n in (600, 300, 200):
        step(a, n)
    with pytest.raises(ZeroDivisionError):
        step(a, 0)
    with pytest.raises(OverflowError):
        step(a, 1)
    assert a.tolist() == [11] * 3


@pytest.mark.parametrize("size", [0, 3])
def test_a_changing_number_that_no_kernel_uses_must_still_fit(size):
    @fuse
    def step(a, n):
        a * n
        return a + 1

    a = np.zeros(size, np.uint8)
    for n in range(1, 7):
        step(a, n)
    with pytest.raises(OverflowError):
        step(a, 300)


def test_a_loop_too_short_to_compile_whole_is_recorded_once(recordings):
    def diffuse(u, steps):
        for _ in range(steps):
            u[1:-1] += 0.25 * (u[2:] - 2 * u[1:-1] + u[:-2])

    fused = fusejit.fuse(diffuse, backend="cpu", strict=True)
    got, want = ramp(50) ** 2, ramp(50) ** 2
    for _ in range(2):
        fused(got, 200)
        diffuse(want, 200)
        assert_same(got, want)
    assert len(recordings) == 1


def test_several_shapes_in_turn(recordings):
    fused = fuse(laplacian)
    for n in [4, 8, 16] * 3:
        assert_same(fused(ramp(n) ** 2), laplacian(ramp(n) ** 2))
    assert len(recordings) == 3


def test_fused_helpers_and_new_lambdas(recordings):
    inner = fuse(laplacian)
    outer = fuse(lambda a, then: then(inner(a)))
    for _ in range(3):
        assert_same(outer(ramp(), then=lambda b: b * b), laplacian(ramp()) ** 2)
    assert len(recordings) == 1


WEIGHTS = ramp(64)


def test_threads_that_share_a_table_while_a_number_changes():
    def weighted(a, t):
        return a * (WEIGHTS * math.cos(t)) + t

    fused, interval = fusejit.fuse(weighted, backend="cpu"), sys.getswitchinterval()
    wants = [weighted(ramp(64), n / 8) for n in range(300)]
    sys.setswitchinterval(1e-5)
    try:
        with ThreadPoolExecutor(4) as pool:
            results = list(pool.map(lambda n: fused(ramp(64), n / 8), range(300)))
    finally:
        sys.setswitchinterval(interval)
    assert_same(results, wants)
    assert type(WEIGHTS) is np.ndarray and math is sys.modules["math"]
