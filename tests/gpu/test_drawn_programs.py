"""The automatic GPU schedules on drawn widths, offsets and dtypes, at sizes with inner tiles."""

import os

import numpy as np
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from benchmarks.audit.programs import audit
from benchmarks.programs.core import blur, harris, softmax
from examples.corners import corner_strength
from fusejit.testing import assert_matches_numpy
from tests.gpu.test_audit import assert_within_limits

IS_THOROUGH = bool(os.environ.get("FUSEJIT_THOROUGH_TESTS"))
# Each example compiles for a second, so none is shrunk.
drawn = settings(
    max_examples=8 if IS_THOROUGH else 2,
    derandomize=not IS_THOROUGH,
    deadline=None,
    phases=[Phase.generate],
)


def laplacian(u):
    return u[1:-1, 2:] + u[1:-1, :-2] + u[2:, 1:-1] + u[:-2, 1:-1] - 4 * u[1:-1, 1:-1]


def padded_blur(u):
    return blur(np.pad(u, 1, mode="reflect"))


def zero_padded(u):
    return laplacian(np.pad(u, 1))


def periodic(u):
    return np.roll(u, 1, 0) + np.roll(u, -1, 1) - 2 * u


def gradient_pairs(u):
    return np.stack([u[1:, :-1] - u[:-1, :-1], u[:-1, 1:] - u[:-1, :-1]], axis=-1)


def halved(u):
    return u[:-1:2, :-1:2] + u[1::2, :-1:2] + u[:-1:2, 1::2] + u[1::2, 1::2]


def scaled(u):
    return 2 * u + 1


def scaled_in_place(u):
    u *= 2


def column_maxima(u):
    return u.max(axis=0)


def standardised(u):
    return (u - u.mean(axis=0)) / u.std(axis=0)


def brightness(rgb):
    return 0.25 * rgb[..., 0] + 0.5 * rgb[..., 1] + 0.25 * rgb[..., 2]


def edges(rgb):
    grey = brightness(rgb)
    return np.abs(grey[1:-1, 2:] - grey[1:-1, :-2]) + np.abs(grey[2:, 1:-1] - grey[:-2, 1:-1])


def strongest_edges(rgb):
    return np.abs(laplacian(np.pad(rgb, ((1, 1), (1, 1), (0, 0)), mode="edge"))).max(axis=2)


def blurred_channels(rgb):
    return blur(rgb)


def padded_and_plain(u):
    return u + laplacian(np.pad(u, 1, mode="edge"))


ON_PLANES = [
    padded_and_plain,
    blur,
    harris,
    corner_strength,
    laplacian,
    padded_blur,
    zero_padded,
    periodic,
]
ON_PLANES += [gradient_pairs, halved, scaled, scaled_in_place, softmax, column_maxima, standardised]
ON_PIXELS = [brightness, edges, strongest_edges, blurred_channels]
# The most kernels, and the most traffic over one pass.
LIMITS = {column_maxima: (2, 1.3), standardised: (5, 1.3 * 3 / 2)}


@st.composite
def images(draw, function, least, fill):
    """A window of a larger image, or all of it."""
    rows, columns = (least + draw(st.integers(0, 70)) for _ in range(2))
    columns += -columns % draw(st.sampled_from([1, 2, 4, 4]))
    dtype = draw(st.sampled_from([np.float32, np.float32, np.float64]))
    whole = fill((rows, columns, *[3] * (function in ON_PIXELS)), dtype)
    top, left, right = draw(st.just((0, 0, 0)) | st.tuples(*[st.integers(0, 5)] * 3))
    return whole[top:, left : columns - right]


def small_integers(shape, dtype):
    return np.random.default_rng(0).integers(1, 9, shape).astype(dtype)


@pytest.mark.parametrize(
    "function",
    # The checker follows a column's every request, which takes many seconds.
    [pytest.param(f, marks=[pytest.mark.slow] * (f in LIMITS)) for f in ON_PLANES + ON_PIXELS],
)
@drawn
@given(data=st.data())
def test_the_audits_limits_hold(function, data):
    image = data.draw(images(function, 1000, np.zeros))
    assert_within_limits(audit(function, [image]), *LIMITS.get(function, (1, 1.3)))


@pytest.mark.gpu
@pytest.mark.parametrize("function", ON_PLANES + ON_PIXELS)
@drawn
@given(data=st.data())
def test_values(function, data):
    image = data.draw(images(function, 270, small_integers))
    assert_matches_numpy(function, image, backend="cuda", strict=True)


MISALIGNED = [lambda a: 2 * a[1:], lambda a: a[3:] + a[:-3], lambda a: a[1:].max()]


@pytest.mark.parametrize("function", [*MISALIGNED, lambda a: scaled_in_place(a[3:])])
def test_a_misaligned_start_has_whole_vectors(function, backend):
    line = small_integers(1 << 17, np.float32)[: 1 << 16 | 4]
    assert_matches_numpy(function, line, backend=backend, strict=True)
    first, *_ = audit(function, [np.zeros(1 << 22, np.float32)]).kernels
    assert first.machine.loads_128_bits
    assert first.accesses.sector_use > 0.95


def test_the_demos_kernel_is_short_and_has_the_users_names():
    (kernel,) = audit(corner_strength, [np.zeros((500, 741), np.float32)]).kernels
    lines = kernel.code.source.splitlines()
    assert len(lines) < 150
    stages = [line.split()[1].rstrip(",") for line in lines if line.lstrip().startswith("#")]
    assert stages == ["padded", "ix", "iy", "response", "out"]
