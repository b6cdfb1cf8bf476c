"""Lid-driven cavity flow: incompressible Navier-Stokes by Chorin's projection method."""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import fusejit

VISCOSITY = 0.005  # a Reynolds number of 200
LID_SPEED = 1.0
PRESSURE_SWEEPS = 30


def ddx(f, h):
    return (f[1:-1, 2:] - f[1:-1, :-2]) / (2 * h)


def ddy(f, h):
    return (f[2:, 1:-1] - f[:-2, 1:-1]) / (2 * h)


def neighbours(f):
    return f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1]


def laplacian(f, h):
    return (neighbours(f) - 4 * f[1:-1, 1:-1]) / h**2


def relax_pressure(p, source, h):
    for _ in range(PRESSURE_SWEEPS):
        p[1:-1, 1:-1] = 0.25 * (neighbours(p) - h**2 * source)
        p[:, 0] = p[:, 1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[-1, :] = 0


def advance(u, v, p, steps):
    h = 1 / (len(u) - 1)
    dt = min(0.2 * h**2 / VISCOSITY, VISCOSITY / LID_SPEED**2)
    for _ in range(steps):
        uc, vc = u[1:-1, 1:-1], v[1:-1, 1:-1]
        du = VISCOSITY * laplacian(u, h) - uc * ddx(u, h) - vc * ddy(u, h)
        dv = VISCOSITY * laplacian(v, h) - uc * ddx(v, h) - vc * ddy(v, h)
        uc += dt * du
        vc += dt * dv

        relax_pressure(p, (ddx(u, h) + ddy(v, h)) / dt, h)
        uc -= dt * ddx(p, h)
        vc -= dt * ddy(p, h)


def initial_state(size):
    u, v, p = np.zeros((size, size)), np.zeros((size, size)), np.zeros((size, size))
    u[-1, :] = LID_SPEED
    return u, v, p


@fusejit.fuse
def main(size=129, frames=50, steps=100, picture=Path("output/cavity_flow.png")):
    u, v, p = initial_state(size)
    for _ in trange(frames, desc="cavity flow"):
        advance(u, v, p, steps)

    x = np.linspace(0, 1, size)
    figure, axes = plt.subplots(figsize=(6, 5), layout="constrained")
    figure.colorbar(axes.contourf(x, x, np.hypot(u, v), levels=30), label="speed")
    axes.streamplot(x, x, u, v, color="white", linewidth=0.6, density=1.5)
    axes.set(title="Lid-driven cavity", aspect="equal", xlim=(0, 1), ylim=(0, 1))
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
