"""Two beams of electrons roll up into vortices: a particle-in-cell plasma in one dimension."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import fusejit

CELLS = 128
BEAM_SPEED = 4.0  # in cells for each unit of time, which is one over the plasma frequency
TIME_STEP = 0.05


def advance(x, v, steps):
    for _ in range(steps):
        left = np.floor(x).astype(int) % CELLS
        right, share = (left + 1) % CELLS, x - np.floor(x)
        electrons = np.bincount(left, 1 - share, CELLS) + np.bincount(right, share, CELLS)
        charge = 1 - electrons / electrons.mean()
        field = np.cumsum(charge) - charge / 2
        field -= field.mean()
        v -= TIME_STEP * (field[left] * (1 - share) + field[right] * share)
        x += TIME_STEP * v


def initial_state(size):
    """`size` electrons, of which every other one moves to the left."""
    rng = np.random.default_rng(0)
    direction = np.resize([1, -1], size)
    return rng.uniform(0, CELLS, size), BEAM_SPEED * (direction + 0.1 * rng.standard_normal(size))


@fusejit.fuse
def main(size=400_000, frames=25, steps=20, picture=Path("output/two_stream.png")):
    x, v = initial_state(size)
    for _ in trange(frames, desc="Two streams"):
        advance(x, v, steps)

    figure, axes = plt.subplots(figsize=(10, 4.5), layout="constrained")
    axes.hist2d(x % CELLS, v, bins=(400, 200), cmap="magma", norm="asinh")
    axes.set(title="Electrons in phase space", xlabel="position", ylabel="velocity")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
