"""Total-variation denoising of a photograph, by Chambolle's projection algorithm."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
import skimage.data

import fusejit

STEP = 0.24


def gradient(u):
    gx, gy = np.zeros_like(u), np.zeros_like(u)
    gx[:, :-1] = u[:, 1:] - u[:, :-1]
    gy[:-1] = u[1:] - u[:-1]
    return gx, gy


def divergence(px, py):
    div = px + py
    div[:, 1:] -= px[:, :-1]
    div[1:] -= py[:-1]
    return div


def denoise(noisy, weight, tolerance):
    """Iterate until no pixel moves by more than `tolerance`; return the image and the count."""
    px, py = np.zeros_like(noisy), np.zeros_like(noisy)
    u, change, iterations = noisy, np.inf, 0
    while change > tolerance:
        gx, gy = gradient(u)
        shrink = 1 + STEP / weight * np.sqrt(gx**2 + gy**2)
        px = (px + STEP * gx) / shrink
        py = (py + STEP * gy) / shrink
        previous, u = u, noisy + divergence(px, py)
        change = np.abs(u - previous).max()
        iterations += 1
    return u, iterations


def noisy_photograph(size):
    clean = skimage.data.camera()[:size, :size].astype(np.float32) / 255
    return clean + 0.1 * np.random.default_rng(0).standard_normal(clean.shape, np.float32)


@fusejit.fuse
def main(size=512, tolerance=2e-4, picture=Path("output/denoise.png")):
    noisy = noisy_photograph(size)
    smooth, iterations = denoise(noisy, 0.1, tolerance)

    figure, (before, after) = plt.subplots(1, 2, figsize=(10, 5.3), layout="constrained")
    for axes, image, title in (before, noisy, "Noisy"), (after, smooth, f"{iterations} iterations"):
        axes.imshow(image, cmap="gray", vmin=0, vmax=1)
        axes.set(title=title, xticks=[], yticks=[])
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
