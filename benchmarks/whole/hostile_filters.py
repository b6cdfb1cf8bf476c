"""Hostile programs that use SciPy. The others must not find its imports already made."""

from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks.whole.registry import Programs

PROGRAMS = Programs("hostile")


@PROGRAMS.add(lambda rng, n: (rng.random((n, n)), rng.random((n, n))), full=(1000,), toy=(40,))
def guided_filters(guide, image):
    """Two dozen box filters, each of which takes longer to compile than SciPy takes to run."""
    for radius in (2, 4, 8, 16):
        mean = partial(ndimage.uniform_filter, size=2 * radius + 1)
        guide_mean, image_mean = mean(guide), mean(image)
        variance = mean(guide * guide) - guide_mean**2
        slope = (mean(guide * image) - guide_mean * image_mean) / (variance + 0.01)
        image = mean(slope) * guide + mean(image_mean - slope * guide_mean)
    return image


@PROGRAMS.add(lambda rng, n: (rng.random((n, n, n), np.float32),), full=(128,), toy=(8,))
def features_of_a_volume(volume):
    """It needs forty different kernels, and its recorded operations are slower than SciPy."""
    filters = (
        ndimage.gaussian_filter,
        ndimage.gaussian_laplace,
        ndimage.gaussian_gradient_magnitude,
    )
    return [each(volume, sigma).max() for sigma in (0.7, 1.0, 1.6, 3.5) for each in filters]
