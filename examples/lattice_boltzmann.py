"""A vortex street behind a cylinder: the D2Q9 lattice Boltzmann method."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import fusejit

# Direction 8 - q is the opposite of direction q.
DIRECTIONS = [(1, 1), (1, 0), (1, -1), (0, 1), (0, 0), (0, -1), (-1, 1), (-1, 0), (-1, -1)]
WEIGHTS = [1 / 36, 1 / 9, 1 / 36, 1 / 9, 4 / 9, 1 / 9, 1 / 36, 1 / 9, 1 / 36]
INFLOW_SPEED = 0.08
RELAXATION = 1.85


def moments(f):
    density = f.sum(axis=0)
    ux = (f[0] + f[1] + f[2] - f[6] - f[7] - f[8]) / density
    uy = (f[0] + f[3] + f[6] - f[2] - f[5] - f[8]) / density
    return density, ux, uy


def equilibrium(density, ux, uy):
    speed2 = ux**2 + uy**2
    feq = np.empty((9, *density.shape))
    for q, (cx, cy) in enumerate(DIRECTIONS):
        cu = cx * ux + cy * uy
        feq[q] = WEIGHTS[q] * density * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * speed2)
    return feq


def advance(f, inflow, solid, steps):
    for _ in range(steps):
        f[:, :, 0] = inflow
        f[6:, :, -1] = f[6:, :, -2]

        collided = f + RELAXATION * (equilibrium(*moments(f)) - f)
        for q in range(9):
            collided[q][solid] = f[8 - q][solid]

        for q, (cx, cy) in enumerate(DIRECTIONS):
            f[q] = np.roll(collided[q], (cy, cx), axis=(0, 1))


def initial_state(size):
    y, x = np.indices((size, 3 * size))
    solid = np.hypot(x - 0.6 * size, y - 0.5 * size) < size / 10
    # A sideways nudge behind the cylinder starts the shedding sooner.
    uy = 0.3 * INFLOW_SPEED * np.exp(-(((x - size) / (0.2 * size)) ** 2))
    f = equilibrium(np.ones(x.shape), np.full(x.shape, INFLOW_SPEED), uy)
    return f, f[:, :, 0].copy(), solid


@fusejit.fuse
def main(size=160, frames=100, steps=100, picture=Path("output/lattice_boltzmann.png")):
    f, inflow, solid = initial_state(size)
    for _ in trange(frames, desc="lattice Boltzmann"):
        advance(f, inflow, solid, steps)

    _, ux, uy = moments(f)
    vorticity = np.gradient(uy, axis=1) - np.gradient(ux, axis=0)
    colours = plt.get_cmap("RdBu").with_extremes(bad="black")
    picture.parent.mkdir(parents=True, exist_ok=True)
    plt.imsave(picture, np.ma.array(vorticity, mask=solid), cmap=colours, vmin=-0.015, vmax=0.015)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
