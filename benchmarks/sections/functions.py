"""One library function at a time on a large array, fused and plain, beside OpenCV's form of it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy import ndimage, signal, special

import fusejit
from benchmarks.options import Options
from benchmarks.race import Contender, progress, race
from benchmarks.report import Table, ratio, show

WEIGHTS = np.random.default_rng(1).random((5, 5), np.float32)
SQUARE = np.ones((5, 5), np.uint8)
KNOTS = np.sort(np.random.default_rng(2).random(100))


@dataclass(frozen=True)
class Call:
    """`function` takes a picture of float32 noise, or what `prepare` makes of that."""

    function: Callable
    opencv: Callable | None = None
    prepare: Callable = lambda picture: (picture,)


def flat(picture):
    return (picture.ravel().astype(np.float64),)


def indices_and_weights(picture):
    return (picture.ravel() * 256).astype(np.intp), *flat(picture)


def added_at(indices, weights):
    totals = np.zeros(256)
    np.add.at(totals, indices, weights)
    return totals


def with_places(picture):
    return picture, np.indices(picture.shape, np.float32) + picture


def tensors(picture):
    return (flat(picture)[0][: picture.size // 9 * 9].reshape(-1, 3, 3),)


CALLS = {
    "gaussian_filter": Call(
        lambda a: ndimage.gaussian_filter(a, 2),
        lambda cv2, a: cv2.GaussianBlur(a, (17, 17), 2, borderType=cv2.BORDER_REFLECT),
    ),
    "uniform_filter": Call(
        lambda a: ndimage.uniform_filter(a, 7),
        lambda cv2, a: cv2.blur(a, (7, 7), borderType=cv2.BORDER_REFLECT),
    ),
    "sobel": Call(
        lambda a: ndimage.sobel(a),
        lambda cv2, a: cv2.Sobel(a, -1, 1, 0, borderType=cv2.BORDER_REFLECT),
    ),
    "correlate": Call(
        lambda a: ndimage.correlate(a, WEIGHTS),
        lambda cv2, a: cv2.filter2D(a, -1, WEIGHTS, borderType=cv2.BORDER_REFLECT),
    ),
    "maximum_filter": Call(
        lambda a: ndimage.maximum_filter(a, 5), lambda cv2, a: cv2.dilate(a, SQUARE)
    ),
    "median_filter": Call(
        lambda a: ndimage.median_filter(a, 3, mode="nearest"), lambda cv2, a: cv2.medianBlur(a, 3)
    ),
    "binary_opening": Call(lambda a: ndimage.binary_opening(a), prepare=lambda a: (a > 0.3,)),
    "map_coordinates": Call(
        lambda a, at: ndimage.map_coordinates(a, at, order=1), None, with_places
    ),
    "convolve2d": Call(lambda a: signal.convolve2d(a, WEIGHTS, "same")),
    "convolve": Call(lambda x: np.convolve(x, KNOTS[:15]), prepare=flat),
    "interp": Call(lambda x: np.interp(x, KNOTS, KNOTS**2), prepare=flat),
    "searchsorted": Call(lambda x: np.searchsorted(KNOTS, x), prepare=flat),
    "matmul": Call(lambda a: a @ a, prepare=tensors),
    "einsum": Call(lambda a: np.einsum("nij,nij->n", a, a), prepare=tensors),
    "cumsum": Call(lambda x: np.cumsum(x), prepare=flat),
    "bincount": Call(lambda i, w: np.bincount(i, w), prepare=indices_and_weights),
    "add.at": Call(added_at, prepare=indices_and_weights),
    "histogram": Call(lambda x: np.histogram(x, 100, (0, 1)), prepare=flat),
    "erf": Call(lambda x: special.erf(x), prepare=flat),
    "gammaln": Call(lambda x: special.gammaln(x), prepare=flat),
    "logsumexp": Call(lambda a: special.logsumexp(a, 1)),
}


def table(options: Options) -> Table:
    side = 19 if options.size == "toy" else 2048
    picture, rows = np.random.default_rng(0).random((side, side), np.float32), []
    for name, call in options.chosen(CALLS).items():
        progress(name)
        plain, fused, opencv = _measure(call, call.prepare(picture)).values()
        speedups = (show(ratio(plain, other), "x") for other in (fused, opencv))
        rows.append([name, show(plain, "ms"), show(fused, "ms"), *speedups])
    header = ["Function", "Library time", "fusejit time", "fusejit", "OpenCV"]
    note = "OpenCV sums in float32. ndimage sums in float64, and fusejit gives its bits."
    return Table("Library functions, one at a time", header, rows, [note])


def _measure(call: Call, arguments: tuple):
    def opencv():
        if call.opencv is None:
            return None
        import cv2

        return Contender(call.opencv, lambda: (cv2, *arguments))

    entries = {
        "library": lambda: Contender(call.function, lambda: arguments),
        "fusejit": lambda: Contender(fusejit.fuse(call.function, backend="cpu"), lambda: arguments),
        "opencv": opencv,
    }
    return race(entries, call.function(*arguments))
