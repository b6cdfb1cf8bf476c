"""SciPy's filters among other work. `property_tests/test_scipy.py` draws their arguments."""

import numpy as np
import pytest

import fusejit
from tests.recording.oracle import assert_acts_like_numpy, assert_raises_like_numpy, normal
from tests.recording.phrases import parse, table

ndimage = pytest.importorskip("scipy.ndimage")

EXACT = table("""
    nd.gaussian_filter(a * 2, 0.5, output=a)
    nd.laplace(v, output=v), nd.sobel(a, output=b[::-1])
    nd.correlate(a, b[:2, :3] * 2), nd.correlate1d(u, [1, -2, 1], output=int)
    nd.correlate(holes, [[0, 1], [1, 0]]), nd.prewitt(holes)
    nd.gaussian_gradient_magnitude(t[0], 0.3), nd.morphological_gradient(u, 3)
    nd.morphological_laplace(a, 2), nd.black_tophat(m, 2), nd.rank_filter(i, 1, 2)
    for _ in range(5): v[:] = nd.minimum_filter1d(v + 1, 2)
""")

REORDERED = table("""
    nd.uniform_filter(a, (2, 19)), nd.uniform_filter1d(t, 3)
    nd.correlate(v[None], np.arange(1, 131).reshape(5, 26) / 99)
""")

LEFT_TO_SCIPY = table("""
    nd.gaussian_filter(a, 50)
    nd.median_filter(a, 8)
    nd.sobel(m)
    nd.uniform_filter(a * 9, 3, output=i)
    nd.correlate1d(a[:-1], [1, 2], output=a[1:])
    nd.binary_dilation(m, iterations=0)
    nd.shift(a, 0.5)
    nd.uniform_filter(u, (3, 300), output=u)
""")

MISTAKES = table("""
    nd.gaussian_filter(a, (1, 2, 3))
    nd.correlate1d(a, [1, 2], origin=3, output=b)
    nd.sobel(a, mode='sideways')
    nd.sobel(a, 2)
    nd.laplace(h)
    nd.maximum_filter(z, 3)
    nd.laplace(a, output=v)
""")


@pytest.mark.parametrize("phrase", EXACT)
def test_bit_for_bit(phrase):
    assert_acts_like_numpy(*parse(phrase, nd=ndimage))


@pytest.mark.parametrize("phrase", REORDERED)
def test_sums_in_another_order(phrase):
    assert_acts_like_numpy(*parse(phrase, nd=ndimage), ulps=16)


@pytest.mark.parametrize("phrase", LEFT_TO_SCIPY)
def test_arguments_without_a_kernel(phrase):
    function, make_args = parse(phrase, nd=ndimage)
    assert_acts_like_numpy(function, make_args, strict=False, calls=1)
    with pytest.raises(fusejit.NotFusible, match=r"scipy\.ndimage"):
        fusejit.fuse(function, backend="checker", strict=True)(*make_args(np.random.default_rng(0)))


@pytest.mark.parametrize("phrase", MISTAKES)
def test_mistakes(phrase):
    assert_raises_like_numpy(*parse(phrase, nd=ndimage), strict=False)


def blurred(image):
    smooth = ndimage.gaussian_filter(image, 0.5)
    return smooth * 2


def test_the_first_pass_can_be_staged_by_name():
    def tiled(s):
        out = s.outputs[0]
        i, j = out.axes
        ib, it = out.split(i, 4)
        out.bind({ib: "blockIdx.x", it: "threadIdx.y", j: "threadIdx.x"})
        s["smooth_1"].compute_at(out, ib, memory="shared")

    (image,) = normal((9, 11))(np.random.default_rng(0))
    fused = fusejit.fuse(blurred, backend="checker", schedule=tiled, strict=True)
    np.testing.assert_array_equal(fused(image), blurred(image))
    (kernel,) = fused.explain(image).kernels
    assert kernel.buffers["smooth_1"].shape == (4, 11)


def test_like_filters_are_compiled_once():
    def contrast(a, b):
        return (ndimage.gaussian_filter(a, 1.75) - ndimage.gaussian_filter(b, 1.8)).max()

    def compiles(function, *args):
        before = fusejit.stats().compiles
        assert fusejit.fuse(function, backend="cpu", strict=True)(*args) == function(*args)
        return fusejit.stats().compiles - before

    # One for both filters, and one for the maximum.
    assert compiles(contrast, *normal((40, 50), (40, 50))(np.random.default_rng(0))) <= 2


ON_CHUNKS = table("""
    nd.sobel(nd.gaussian_filter(a, 0.5))
    nd.median_filter(a, 3, mode='wrap')
    nd.binary_opening(m)
    np.histogram(a, 3, (-1, 1))[0]
    np.interp(a, [-1, 0, 1], [3, 1, 2])
    np.einsum('ij,ij->j', i, i)
""")


@pytest.mark.parametrize("phrase", ON_CHUNKS)
def test_dask_chunks(phrase):
    da = pytest.importorskip("dask.array")
    function, make_args = parse(phrase, nd=ndimage)
    (array,) = make_args(np.random.default_rng(0))
    lazy = fusejit.fuse(function, backend="checker", strict=True)(da.from_array(array, (3, 6)))
    np.testing.assert_array_equal(lazy.compute(scheduler="sync"), function(array), strict=True)
