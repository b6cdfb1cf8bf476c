"""A glass rod focuses a plane wave: Maxwell's equations on a Yee grid, with state on `self`."""

import math
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from tqdm import trange

import fusejit

COURANT = 0.5
WAVELENGTH = 24  # in cells


class Simulation:
    """The transverse magnetic mode, in units where the cell size and the speed of light are 1."""

    def __init__(self, size):
        self.ez = np.zeros((size, size))
        self.hx = np.zeros((size - 1, size))
        self.hy = np.zeros((size, size - 1))
        self.time = 0.0

        y, x = np.indices((size, size)) / (size - 1)
        self.permittivity = np.where(np.hypot(x - 0.45, y - 0.5) < 0.18, 2.0, 1.0)
        from_edge = np.minimum(np.minimum(x, 1 - x), np.minimum(y, 1 - y))
        self.damping = 1 - 0.15 * np.clip(1 - from_edge / 0.1, 0, None) ** 2
        self.source_column = size // 8
        self.source_profile = np.exp(-(((y[:, 0] - 0.5) / 0.3) ** 6))

    def update_magnetic_field(self):
        self.hx -= COURANT * np.diff(self.ez, axis=0)
        self.hy += COURANT * np.diff(self.ez, axis=1)

    def update_electric_field(self):
        curl = np.diff(self.hy[1:-1], axis=1) - np.diff(self.hx[:, 1:-1], axis=0)
        self.ez[1:-1, 1:-1] += COURANT * curl / self.permittivity[1:-1, 1:-1]
        self.ez *= self.damping

    def advance(self, steps):
        for _ in range(steps):
            self.update_magnetic_field()
            self.update_electric_field()
            self.time += COURANT
            drive = math.sin(2 * math.pi * self.time / WAVELENGTH)
            self.ez[:, self.source_column] += drive * self.source_profile


@fusejit.fuse
def main(size=600, frames=20, steps=100, picture=Path("output/fdtd.png")):
    simulation = Simulation(size)
    for _ in trange(frames, desc="FDTD"):
        simulation.advance(steps)

    limit = 0.6 * np.abs(simulation.ez).max()
    figure, axes = plt.subplots(figsize=(6, 6), layout="constrained")
    axes.imshow(simulation.ez, cmap="RdBu", vmin=-limit, vmax=limit)
    axes.contour(simulation.permittivity, levels=[1.5], colors="black", linewidths=0.8)
    axes.set(title=f"Electric field at t = {simulation.time:g}")
    picture.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(picture)
    print(f"Wrote {picture}")


if __name__ == "__main__":
    main()
