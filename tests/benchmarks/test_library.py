"""The programs that lean on library functions, and scikit-image's own, fuse whole and agree."""

from functools import partial

import numpy as np
import pytest

import fusejit
from benchmarks.results import check, with_effects

for package in ("matplotlib", "skimage", "tqdm"):
    pytest.importorskip(package)

from PIL import Image  # noqa: E402

from benchmarks.programs.library import LIBRARY, SKIMAGE  # noqa: E402
from benchmarks.sections.functions import CALLS  # noqa: E402
from examples import coins, two_stream  # noqa: E402

PROBLEMS = LIBRARY | SKIMAGE


@pytest.mark.parametrize("size", ["toy", pytest.param("cpu", marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", PROBLEMS)
def test_program_fuses(name, size):
    problem = PROBLEMS[name]
    fused = fusejit.fuse(problem.function, backend="cpu", strict=True)
    calls = (with_effects(partial(f, **problem.options)) for f in (fused, problem.function))
    check(*(call(*problem.inputs(size)) for call in calls))


@pytest.mark.parametrize("side", [5, pytest.param(600, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", CALLS)
def test_function_fuses(name, side):
    call = CALLS[name]
    arguments = call.prepare(np.random.default_rng(0).random((side, side), np.float32))
    fused = fusejit.fuse(call.function, backend="cpu", strict=True)
    check(fused(*arguments), call.function(*arguments))


@pytest.mark.parametrize(
    ("example", "sizes"), [(coins, ()), (two_stream, (500, 2, 2))], ids=["coins", "two_stream"]
)
def test_example_draws_numpys_picture(example, sizes, tmp_path):
    fused, plain = tmp_path / "pictures" / "fused.png", tmp_path / "plain.png"
    example.main(*sizes, picture=fused)
    example.main.__wrapped__(*sizes, picture=plain)
    with Image.open(fused) as image, Image.open(plain) as expected:
        assert len(np.unique(image.convert("L"))) > 10
        np.testing.assert_array_equal(image, expected)
