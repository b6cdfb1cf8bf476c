"""The six example solvers and the benchmark's other solvers, against their undecorated selves."""

import importlib

import numpy as np
import pytest

import fusejit
from benchmarks.results import check, leaves, with_effects

for package in ("matplotlib", "skimage", "tqdm"):
    pytest.importorskip(package)

from PIL import Image  # noqa: E402

from benchmarks.programs.solvers import EXAMPLES, SMALL_GRIDS, SOLVERS  # noqa: E402

PROBLEMS = SOLVERS | SMALL_GRIDS
# One sums over an axis and the other multiplies complex numbers, so their last bits may differ.
ROUNDED = {"lattice_boltzmann", "mandelbrot"}


@pytest.mark.parametrize("name", PROBLEMS)
def test_solver_fuses_and_agrees_on_each_call(name, backend):
    problem = PROBLEMS[name]
    fused = fusejit.fuse(problem.function, backend=backend, strict=True)
    ours, theirs = problem.inputs("toy"), problem.inputs("toy")
    for _ in range(2):
        launches = fusejit.stats().launches
        actual, expected = with_effects(fused)(*ours), with_effects(problem.function)(*theirs)
        assert fusejit.stats().launches > launches
        for got, want in zip(leaves(actual), leaves(expected), strict=True):
            tolerance = 1e-13 if name in ROUNDED else 0
            np.testing.assert_allclose(got, want, rtol=tolerance, equal_nan=False, strict=True)


@pytest.mark.slow
@pytest.mark.parametrize("name", PROBLEMS)
def test_solver_agrees_at_full_size(name):
    problem = PROBLEMS[name]
    fused = fusejit.fuse(problem.function, backend="cpu", strict=True)
    check(*(with_effects(f)(*problem.inputs("cpu")) for f in (fused, problem.function)))


def assert_draws_numpys_picture(name, folder, **settings):
    main = importlib.import_module(f"examples.{name}").main
    fused, plain = folder / "pictures" / "fused.png", folder / "plain.png"
    main(picture=fused, **settings)
    main.__wrapped__(picture=plain, **settings)
    with Image.open(fused) as image, Image.open(plain) as expected:
        assert len(np.unique(image.convert("L"))) > 10
        np.testing.assert_array_equal(image, expected)


@pytest.mark.parametrize("name", EXAMPLES)
def test_example_draws_a_picture(name, tmp_path):
    size, parameter = EXAMPLES[name].toy
    length = {"tolerance": parameter} if name == "denoise" else {"frames": 3, "steps": parameter}
    assert_draws_numpys_picture(name, tmp_path, size=size, **length)


@pytest.mark.slow
@pytest.mark.parametrize("name", EXAMPLES)
def test_example_draws_its_full_size_picture(name, tmp_path):
    assert_draws_numpys_picture(name, tmp_path)
