"""Restoring a scratched, blurred colour picture: total variation by a primal-dual method."""

import logging

import numpy as np

from benchmarks.whole.solvers.plotting import save_image

logger = logging.getLogger(__name__)


def painted_scene(n):
    y, x = np.mgrid[0:n, 0:n] / n
    picture = np.dstack([0.2 + 0.5 * x, 0.3 + 0.3 * y, 0.8 - 0.4 * x * y])
    picture[(x - 0.35) ** 2 + (y - 0.4) ** 2 < 0.04] = (0.9, 0.2, 0.1)
    picture[int(0.6 * n) : int(0.85 * n), int(0.5 * n) : int(0.9 * n)] = (0.1, 0.7, 0.3)
    return picture.astype(np.float32)


def blur(image):
    padded = np.pad(image, ((1, 1), (1, 1), (0, 0)), mode="edge")
    rows = 0.25 * padded[:-2] + 0.5 * padded[1:-1] + 0.25 * padded[2:]
    return 0.25 * rows[:, :-2] + 0.5 * rows[:, 1:-1] + 0.25 * rows[:, 2:]


def gradient(u):
    g = np.zeros((2, *u.shape), dtype=u.dtype)
    g[0, :-1] = u[1:] - u[:-1]
    g[1, :, :-1] = u[:, 1:] - u[:, :-1]
    return g


def divergence(g):
    d = np.zeros_like(g[0])
    d[:-1] += g[0, :-1]
    d[1:] -= g[0, :-1]
    d[:, :-1] += g[1, :, :-1]
    d[:, 1:] -= g[1, :, :-1]
    return d


def psnr(image, truth):
    mse = np.mean((image.astype(np.float64) - truth) ** 2)
    return 10 * np.log10(1.0 / mse)


def restore(observed, known, weight=0.02, iterations=400, tol=1e-6, callback=None, verbose=False):
    assert observed.ndim == 3, "expected rows, columns and colours"
    rows, columns, colours = observed.shape
    tau = sigma = 0.33
    theta = 1.0
    mask = known[..., None].astype(observed.dtype)
    u = observed.copy()
    extrapolated = u.copy()
    p = np.zeros((2, rows, columns, colours), np.float32)
    q = np.zeros_like(u)
    changes = []

    for k in range(iterations):
        p += sigma * gradient(extrapolated)
        length = np.sqrt((p**2).sum(axis=(0, 3), keepdims=True))
        p /= np.maximum(1.0, length / weight)
        q = mask * (q + sigma * (blur(extrapolated) - observed)) / (1 + sigma)

        previous = u
        u = np.clip(u + tau * (divergence(p) - blur(q)), 0, 1)
        extrapolated = u + theta * (u - previous)

        change = float(np.abs(u - previous).mean())
        changes.append(change)
        if verbose:
            print(k, change)
        if callback is not None:
            callback(k, u)
        if change < tol:
            logger.info("converged after %d iterations", k)
            break
    else:
        logger.debug("stopped at a change of %g", change)
    return u, changes


def main(n=320, iterations=400):
    rng = np.random.RandomState(1)
    noise = 0.03
    truth = painted_scene(n)
    known = rng.rand(n, n) > 0.3
    for scratch in range(n // 16):
        row = rng.randint(n - 2)
        known[row : row + 2, rng.randint(n // 2) :] = False
    observed = blur(truth) + noise * rng.randn(n, n, 3).astype(np.float32)
    observed[~known] = 0.5
    quality = []

    def report(k, u):
        if k % 50 == 0:
            quality.append(psnr(u, truth))
            print(f"iteration {k}: {quality[-1]:.1f} dB")

    restored, changes = restore(observed, known, iterations=iterations, callback=report)
    save_image(np.hstack([truth, observed, restored]).mean(axis=2), "before and after", 0, 1)
    return restored, np.array(changes, np.float32), np.array(quality, np.float32)
