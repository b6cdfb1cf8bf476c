"""Programs that lean on filters, contractions, scans and scatters, and scikit-image as it is."""

import numpy as np
import skimage.color
import skimage.data
import skimage.feature
import skimage.filters
import skimage.metrics
import skimage.restoration
from scipy import ndimage, special

from benchmarks.programs.workload import Problem, by_name
from examples import coins, two_stream


def multiscale_similarity(first, second, sigmas):
    """At each scale, how alike two pictures are in structure, and the first one's ridges."""
    found = []
    for sigma in sigmas:
        first_mean = ndimage.gaussian_filter(first, sigma)
        second_mean = ndimage.gaussian_filter(second, sigma)
        energy = ndimage.gaussian_filter(first * first + second * second, sigma)
        variance = energy - first_mean**2 - second_mean**2
        covariance = ndimage.gaussian_filter(first * second, sigma) - first_mean * second_mean
        slope = np.hypot(ndimage.sobel(first_mean, 0), ndimage.sobel(first_mean, 1))
        is_ridge = slope == ndimage.maximum_filter(slope, 3)
        found.append((np.mean((2 * covariance + 1e-3) / (variance + 1e-3)), is_ridge.sum()))
    return found


def n_bodies(x, v, mass, steps):
    for _ in range(steps):
        apart = x[None] - x[:, None]
        pull = (np.einsum("abd,abd->ab", apart, apart) + 0.1) ** -1.5
        v += 1e-4 * np.einsum("ab,b,abd->ad", pull, mass, apart)
        x += 1e-4 * v


def strain_field(stiffness, strain, steps):
    """A 3 x 3 tensor at each point of a grid."""
    for _ in range(steps):
        stress = np.einsum("ijkl...,...kl->...ij", stiffness, strain)
        strain = 0.9 * strain + 0.01 * special.expit(stress @ strain.mT)
    return strain


def noise(*shapes, dtype=np.float64):
    rng = np.random.default_rng(0)
    return tuple(rng.random(shape, dtype) for shape in shapes)


LIBRARY = by_name(
    Problem(
        "multiscale_similarity",
        multiscale_similarity,
        lambda n, sigmas: (*noise((n, n), (n, n), dtype=np.float32), sigmas),
        toy=(7, (0.5,)),
        cpu=(1536, (1.0, 1.5, 2.0, 2.5, 3.0)),
    ),
    Problem(
        "n_bodies",
        n_bodies,
        lambda n, steps: (*noise((n, 3), (n, 3), n), steps),
        toy=(19, 4),
        cpu=(400, 100),
    ),
    Problem(
        "two_stream",
        two_stream.advance,
        lambda size, steps: (*two_stream.initial_state(size), steps),
        toy=(50, 2),
        cpu=(200_000, 100),
    ),
    Problem(
        "strain_field",
        strain_field,
        lambda n, steps: (*noise((3, 3, 3, 3, n, n, n), (n, n, n, 3, 3)), steps),
        toy=(2, 2),
        cpu=(48, 15),
    ),
    Problem(
        "coins",
        coins.outline,
        lambda n: (np.tile(skimage.data.coins(), (7, 6))[:n, :n] / np.float32(255),),
        toy=(303,),
        cpu=(2048,),
    ),
)


def of_skimage(function, *arguments, channels=()):
    """The function itself, on a picture of noise."""

    def make(n):
        return (*noise((n, n, *channels)), *arguments)

    return Problem(function.__name__, function, make, toy=(13,), cpu=(2048,))


SKIMAGE = by_name(
    of_skimage(skimage.feature.corner_harris),
    Problem(
        "structural_similarity",
        skimage.metrics.structural_similarity,
        lambda n: noise((n, n), (n, n)),
        toy=(13,),
        cpu=(2048,),
        options={"data_range": 1.0},
    ),
    of_skimage(skimage.filters.unsharp_mask, 2.0),
    of_skimage(skimage.filters.difference_of_gaussians, 1.5),
    of_skimage(skimage.restoration.denoise_tv_chambolle, 0.1, 2e-4, 10),
    of_skimage(skimage.color.hsv2rgb, channels=(3,)),
)
