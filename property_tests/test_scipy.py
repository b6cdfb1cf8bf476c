"""SciPy's functions, with random arguments, give what the installed SciPy gives."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import fusejit
from property_tests.settings import seeded

ndimage = pytest.importorskip("scipy.ndimage")
signal = pytest.importorskip("scipy.signal")

MODES = ["reflect", "constant", "nearest", "mirror", "wrap"]
GRID_MODES = ["grid-mirror", "grid-constant", "grid-wrap"]
NUMBERS = ["f4", "f8", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"]


class Draw:
    """Arguments. Windows are often larger than the array, whose axes are sometimes empty."""

    def __init__(self, seed, longest):
        self.rng = np.random.default_rng(seed)
        self.longest = longest

    def one(self, *options):
        return options[self.rng.integers(len(options))]

    def whole(self, least, most):
        return int(self.rng.integers(least, most + 1))

    def array(self, dtypes=NUMBERS, rank=None, least=0):
        rank = rank or self.one(1, 2, 2, 3)
        longest = min(self.longest, 40 if rank == 3 else 300)
        shape = [self.whole(self.one(least, *[1] * 5), longest) for _ in range(rank)]
        array = self.values(shape, self.one(*dtypes))
        swapped = array.astype(array.dtype.newbyteorder())
        return self.one(array, array, np.asfortranarray(array), array[::-1], swapped)

    def values(self, shape, dtype):
        dtype, noise = np.dtype(dtype), self.rng.standard_normal(shape)
        if dtype.kind in "fc":
            return (noise + 1j * noise[::-1] if dtype.kind == "c" else noise).astype(dtype)
        return noise > -0.5 if dtype.kind == "b" else (noise * 30).astype(int).astype(dtype) % 100

    def window(self, rank):
        return [self.whole(1, (7, 4, 3)[rank - 1]) for _ in range(rank)]

    def origin(self, window):
        return [self.whole(-(n // 2), (n - 1) // 2) for n in window]

    def footprint(self, window):
        footprint = self.rng.random(window) > 0.3
        footprint.flat[self.whole(0, footprint.size - 1)] = True
        return footprint

    def axes(self, array):
        """A count of filtered axes, and the option that names them."""
        if self.one(True, False):
            return array.ndim, {}
        axes = sorted(self.rng.permutation(array.ndim)[: self.whole(1, array.ndim)].tolist())
        return len(axes), {"axes": axes}

    def edges(self, cvals=(0.0, 3.0, 1.5), modes=MODES + GRID_MODES):
        return {"mode": self.one(*modes), "cval": self.one(*cvals)}

    def output(self, array):
        dtype = self.one("f4", "f8", "i2", "u1") if array.dtype.kind != "c" else "c16"
        return {"output": self.one(None, None, np.dtype(dtype), np.zeros(array.shape, dtype))}


def lines(draw):
    array, (count,) = draw.array([*NUMBERS, "c8"]), draw.window(1)
    weights = draw.values(count, "f8")
    weights = draw.one(weights, weights + weights[::-1], weights - weights[::-1])
    options = {"axis": draw.whole(-array.ndim, array.ndim - 1), "origin": draw.origin([count])[0]}
    function = draw.one(ndimage.correlate1d, ndimage.convolve1d)
    return function, (array, weights), options | draw.edges() | draw.output(array)


def windows(draw):
    array = draw.array([*NUMBERS, "c16"])
    rank, axes = draw.axes(array)
    window = draw.window(rank)
    weights = draw.values(window, draw.one("f8", "i2")) * draw.footprint(window)
    options = axes | draw.edges() | draw.output(array) | {"origin": draw.origin(window)}
    return draw.one(ndimage.correlate, ndimage.convolve), (array, weights), options


def gaussians(draw):
    array = draw.array()
    rank, options = draw.axes(array)
    sigma = [draw.one(0, 0.3, 0.7, 1.1) for _ in range(rank)]
    function = draw.one(*[ndimage.gaussian_filter] * 3, ndimage.gaussian_laplace)
    if function is ndimage.gaussian_filter:
        options |= {"order": draw.whole(0, 3), "radius": draw.one(None, 2)}
    return function, (array, sigma), options | draw.edges() | draw.output(array)


def derivatives(draw):
    array = draw.array()
    function = draw.one(ndimage.sobel, ndimage.prewitt, ndimage.laplace)
    axis = () if function is ndimage.laplace else (draw.whole(0, array.ndim - 1),)
    modes = draw.one({}, {"mode": [draw.one(*MODES) for _ in array.shape]})
    return function, (array, *axis), draw.edges() | modes | draw.output(array)


def means(draw):
    """Of whole numbers, for which the order of the sum does not matter."""
    array = draw.array(NUMBERS[2:])
    rank, axes = draw.axes(array)
    window = draw.one(draw.window(rank), [draw.whole(16, 21)] + [1] * (rank - 1))
    options = axes | draw.edges(cvals=(0.0, 3.0)) | {"origin": draw.origin(window)}
    return ndimage.uniform_filter, (array, window), options


def extrema(draw):
    array = draw.array([*NUMBERS, "?"])
    rank, options = draw.axes(array)
    window, is_bool = draw.window(rank), array.dtype.kind == "b"
    functions = [ndimage.grey_erosion, ndimage.grey_dilation, ndimage.grey_opening]
    shape = draw.one("size", "long", "footprint", *["structure"] * (not is_bool and not options))
    if shape == "structure":
        options |= {"structure": draw.values(window, "f8" if array.dtype.kind == "f" else "i1") % 5}
    else:
        window[0] = draw.whole(16, 21) if shape == "long" else window[0]
        options |= (
            {"footprint": draw.footprint(window)} if shape == "footprint" else {"size": window}
        )
        functions += [ndimage.minimum_filter, ndimage.maximum_filter, ndimage.white_tophat]
    options |= draw.edges((0.0, 1.0) if is_bool else (0.0, 3.0, 1.5))
    return draw.one(*functions), (array,), options | {"origin": draw.origin(window)}


def ranks(draw):
    array = draw.array(least=1)
    window = [
        min(n, extent) for n, extent in zip(draw.window(array.ndim), array.shape, strict=True)
    ]
    origin = draw.origin(window)[0] if array.ndim == 1 else 0
    shape = {"size": window} if array.ndim == 1 else {"footprint": draw.footprint(window)}
    options = shape | draw.edges() | {"origin": origin}
    if draw.one(True, False):
        return ndimage.median_filter, (array,), options
    return ndimage.percentile_filter, (array, draw.whole(0, 100)), options


def binary(draw):
    array = draw.array(["?", "?", "u1", "f4"])
    rank, options = draw.axes(array)
    window = draw.window(rank)
    if draw.one(True, False):
        options |= {"structure": draw.footprint(window), "origin": draw.origin(window)}
    options |= {"iterations": draw.one(1, 1, 2, 3), "border_value": draw.one(0, 1)}
    options |= {"mask": draw.one(None, draw.values(array.shape, "?"))}
    kind = draw.one("erosion", "dilation", "opening", "closing")
    return getattr(ndimage, f"binary_{kind}"), (array,), options


def samples(draw):
    array = draw.array(["f4", "f8", "u1", "i2", "c8"], least=1)
    options = draw.edges() | {"order": draw.whole(0, 1)}
    function = draw.one(*[ndimage.map_coordinates] * 2, ndimage.shift, ndimage.zoom)
    if function is ndimage.zoom:
        options |= {"grid_mode": options["mode"] not in ("constant", "wrap") and draw.one(0, 1)}
        return function, (array, draw.one(0.8, 1.5, 2)), options
    shape = (array.ndim,) if function is ndimage.shift else (array.ndim, 3, draw.longest)
    places = draw.values(shape, "f8") * draw.longest
    return function, (array, draw.one(places, places.round(), (places * 2).round() / 2)), options


def planes(draw):
    """Of whole numbers, since SciPy's releases order the sum in different ways."""
    image = draw.array(["u1", "i4"], 2, least=1)
    image = draw.one(image, image.astype("f4"))
    window = [min(n, extent) for n, extent in zip(draw.window(2), image.shape, strict=True)]
    options = {
        "mode": draw.one("full", "same", "valid"),
        "boundary": draw.one("fill", "wrap", "symm"),
        "fillvalue": draw.one(0, 2),
    }
    weights = draw.values(window, "i2").astype(draw.one(image.dtype, "f8"))
    return draw.one(signal.convolve2d, signal.correlate2d), (image, weights), options


FAMILIES = [lines, windows, gaussians, derivatives, means, extrema, ranks, binary, samples, planes]


def call(function, args, options):
    return function(*args, **options), options.get("output")


def check(family, seed, backend, longest):
    want, filled = call(*family(Draw(seed, longest)))
    function, args, options = family(Draw(seed, longest))
    got, output = fusejit.fuse(call, backend=backend, strict=True)(function, args, options)
    np.testing.assert_array_equal(got, want, f"{function.__name__}: {args}, {options}", strict=True)
    assert (got is output) == (want is filled)
    assert got.flags.c_contiguous == want.flags.c_contiguous


@pytest.mark.parametrize("family", FAMILIES)
@seeded(6, thorough=100)
@given(seed=st.integers(0, 2**32))
def test_bit_for_bit(family, seed):
    check(family, seed, "checker", 4)


@pytest.mark.slow
@pytest.mark.parametrize(("backend", "longest"), [("cpu", 6), ("cpu", 300)])
@pytest.mark.parametrize("family", FAMILIES)
@seeded(15)
@given(seed=st.integers(0, 2**32))
def test_bit_for_bit_at_length(family, backend, longest, seed):
    check(family, seed, backend, longest)
