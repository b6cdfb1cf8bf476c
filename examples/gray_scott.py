"""Coral-like patterns from the Gray-Scott reaction-diffusion equations."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import fusejit

DIFFUSION_U, DIFFUSION_V = 0.16, 0.08
FEED, KILL = 0.055, 0.062


def laplacian(field):
    padded = np.pad(field, 1, mode="wrap")
    return padded[:-2, 1:-1] + padded[2:, 1:-1] + padded[1:-1, :-2] + padded[1:-1, 2:] - 4 * field


def advance(u, v, steps):
    for _ in range(steps):
        reaction = u * v * v
        u += DIFFUSION_U * laplacian(u) - reaction + FEED * (1 - u)
        v += DIFFUSION_V * laplacian(v) + reaction - (FEED + KILL) * v


def initial_state(size):
    rng = np.random.default_rng(0)
    u, v = np.ones((size, size)), 0.02 * rng.random((size, size))
    for y, x in rng.integers(size, size=(1 + size // 16, 2)):
        u[y : y + 10, x : x + 10] = 0.5
        v[y : y + 10, x : x + 10] += 0.25
    return u, v


@fusejit.fuse
def main(size=512, frames=50, steps=200, picture=Path("output/gray_scott.png")):
    u, v = initial_state(size)
    for _ in trange(frames, desc="Gray-Scott"):
        advance(u, v, steps)

    picture.parent.mkdir(parents=True, exist_ok=True)
    plt.imsave(picture, v, cmap="magma")
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
