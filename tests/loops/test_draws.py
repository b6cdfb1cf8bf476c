"""Random numbers come in the generator's own order, and leave it in the same state."""

import random
import threading

import numpy as np
import pytest

from tests.loops.helpers import N, compiles_whole


def new_generator(out, rng):
    for i in range(N):
        out[i] = rng.random() + rng.uniform(-1, out[i - 1] + 50) + rng.normal(i, 0.5)
        out[i] += rng.standard_normal() + rng.integers(i + 1) + rng.integers(-3, 1 << 40) % 7
    return rng.random(), rng.integers(9)


def old_generator(out, rng):
    for i in range(N):
        out[i] = rng.rand() + rng.uniform(0, 2) + rng.normal(1, i + 1) + rng.randn()
        out[i] += rng.randint(i + 1) + rng.randint(-3, 1 << 40) % 7 + rng.random_sample()
    return rng.randn(), rng.randint(9)


def pythons_generator(out, rng):
    for i in range(N):
        out[i] = rng.random() + rng.uniform(i, out[i - 1]) + rng.gauss(0, 1) + rng.randint(0, i)
    return rng.random()


CASES = [
    (new_generator, lambda: np.random.default_rng(1)),
    (new_generator, lambda: np.random.Generator(np.random.Philox(1))),
    (old_generator, lambda: np.random.RandomState(2)),
    (pythons_generator, lambda: random.Random(3)),
]


@pytest.mark.parametrize("function, make", CASES)
def test_single_draws(function, make):
    compiles_whole(lambda out: function(out, make()), np.zeros(N))


@pytest.mark.parametrize("function, make", CASES)
def test_draws_beside_another_thread(function, make):
    done = threading.Event()
    threading.Thread(target=done.wait).start()
    try:
        compiles_whole(lambda out: function(out, make()), np.zeros(N))
    finally:
        done.set()


@pytest.mark.parametrize("draw", [lambda r, x: r.normal(0, x - 0.5), lambda r, x: r.integers(x)])
def test_a_bad_parameter_raises_after_the_earlier_draws(draw):
    def run(out):
        rng = np.random.default_rng(0)
        for i in range(N):
            out[i] = draw(rng, 30 - i)

    compiles_whole(run, np.zeros(N), raises=ValueError)
