"""The Kelvin-Helmholtz instability: a second-order finite-volume solver for the Euler equations.

The box is periodic, so every neighbour is an `np.roll`.
"""

from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import fusejit

GAMMA = 1.4
CFL = 0.4
Y, X = 0, 1


def conserved(rho, vx, vy, p):
    return rho, rho * vx, rho * vy, p / (GAMMA - 1) + 0.5 * rho * (vx**2 + vy**2)


def primitive(mass, momentum_x, momentum_y, energy):
    vx, vy = momentum_x / mass, momentum_y / mass
    return mass, vx, vy, (GAMMA - 1) * (energy - 0.5 * mass * (vx**2 + vy**2))


def slope(q, axis):
    """The change of q across a cell, under the monotonised central limiter."""
    behind, ahead = q - np.roll(q, 1, axis), np.roll(q, -1, axis) - q
    central = 0.5 * (behind + ahead)
    limit = 2 * np.minimum(np.abs(behind), np.abs(ahead))
    return np.where(behind * ahead > 0, np.clip(central, -limit, limit), 0)


def predict(fields, along_x, along_y, ratio):
    """The primitive fields half a step later. `ratio` is dt / dx."""
    rho, vx, vy, p = fields
    expansion = along_x[1] + along_y[2]
    forces = rho * expansion, along_x[3] / rho, along_y[3] / rho, GAMMA * p * expansion
    return [
        q - 0.5 * ratio * (vx * qx + vy * qy + force)
        for q, qx, qy, force in zip(fields, along_x, along_y, forces, strict=True)
    ]


def one_sided_flux(fields, axis):
    rho, vx, vy, p = fields
    state = conserved(*fields)
    normal = vx if axis == X else vy
    flux = [normal * q for q in state]
    flux[1 if axis == X else 2] += p
    flux[3] += normal * p
    return state, flux, np.abs(normal) + np.sqrt(GAMMA * p / rho)


def net_outflow(fields, slopes, axis):
    """What leaves each cell through its two faces on one axis, by Rusanov's flux."""
    left = [q + 0.5 * dq for q, dq in zip(fields, slopes, strict=True)]
    right = [np.roll(q - 0.5 * dq, -1, axis) for q, dq in zip(fields, slopes, strict=True)]
    state_l, flux_l, speed_l = one_sided_flux(left, axis)
    state_r, flux_r, speed_r = one_sided_flux(right, axis)
    speed = np.maximum(speed_l, speed_r)
    fluxes = [0.5 * (flux_l[k] + flux_r[k] - speed * (state_r[k] - state_l[k])) for k in range(4)]
    return [flux - np.roll(flux, 1, axis) for flux in fluxes]


def advance(state, steps):
    """Update mass, momenta and energy in place, and return the time that passed."""
    dx = 1 / len(state[0])
    elapsed = 0.0
    for _ in range(steps):
        fields = rho, vx, vy, p = primitive(*state)
        dt = CFL * dx / np.max(np.sqrt(GAMMA * p / rho) + np.sqrt(vx**2 + vy**2))
        along_x = [slope(q, X) for q in fields]
        along_y = [slope(q, Y) for q in fields]
        midway = predict(fields, along_x, along_y, dt / dx)
        out_x, out_y = net_outflow(midway, along_x, X), net_outflow(midway, along_y, Y)
        for k in range(4):
            state[k] -= dt / dx * (out_x[k] + out_y[k])
        elapsed += dt
    return elapsed


def initial_state(size):
    y, x = (np.indices((size, size)) + 0.5) / size
    band = np.abs(y - 0.5) < 0.25
    vy = 0.1 * np.sin(4 * np.pi * x) * np.exp(-(((np.abs(y - 0.5) - 0.25) / 0.05) ** 2))
    return list(conserved(1.0 + band, band - 0.5, vy, np.full(x.shape, 2.5)))


@fusejit.fuse
def main(size=256, frames=50, steps=50, picture=Path("output/euler.png")):
    state = initial_state(size)
    time = sum(advance(state, steps) for _ in trange(frames, desc="Euler"))

    figure, axes = plt.subplots(figsize=(6, 5), layout="constrained")
    figure.colorbar(axes.imshow(state[0], origin="lower", extent=(0, 1, 0, 1)), label="density")
    axes.set(title=f"Kelvin-Helmholtz instability at t = {time:.2f}")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
