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
    "main", [coins.main, partial(two_stream.main, 500, 2, 2)], ids=["coins", "two_stream"]
)
def test_example_draws_a_picture(main, tmp_path):
    main(picture=tmp_path / "pictures" / "picture.png")
    with Image.open(tmp_path / "pictures" / "picture.png") as image:
        assert len(np.unique(image.convert("L"))) > 10
