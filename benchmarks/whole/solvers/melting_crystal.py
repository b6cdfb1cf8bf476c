"""Warming an argon crystal: Lennard-Jones dynamics with a neighbour list and a thermostat."""

import itertools

import numpy as np

from benchmarks.whole.solvers.plotting import save_image

CUTOFF = 2.5
SKIN = 0.3
KELVIN = 119.8  # epsilon over Boltzmann's constant


def fcc_lattice(cells, spacing):
    basis = np.array([[0, 0, 0], [0.5, 0.5, 0], [0.5, 0, 0.5], [0, 0.5, 0.5]])
    corners = np.array(list(itertools.product(range(cells), repeat=3)))
    return (corners[:, None, :] + basis).reshape(-1, 3) * spacing


class System:
    def __init__(self, cells, density, temperature, seed=3):
        spacing = (4 / density) ** (1 / 3)
        self.box = cells * spacing
        self.pos = fcc_lattice(cells, spacing)
        self.n = len(self.pos)
        self.mass = 1.0
        self.vel = np.random.default_rng(seed).normal(0, np.sqrt(temperature), (self.n, 3))
        self.vel -= self.vel.mean(axis=0)
        self.rebuilds = 0
        self.build_neighbours()
        self.compute_forces()

    def minimum_image(self, d):
        return d - self.box * np.round(d / self.box)

    def build_neighbours(self):
        i, j = np.triu_indices(self.n, k=1)
        d = self.minimum_image(self.pos[i] - self.pos[j])
        close = np.sum(d * d, axis=1) < (CUTOFF + SKIN) ** 2
        self.i, self.j = i[close], j[close]
        self.pos_at_build = self.pos.copy()
        self.rebuilds += 1

    def compute_forces(self):
        d = self.minimum_image(self.pos[self.i] - self.pos[self.j])
        r2 = np.sum(d**2, axis=1)
        inside = r2 < CUTOFF**2
        s6 = (1.0 / r2) ** 3
        shift = 4 * (CUTOFF**-12 - CUTOFF**-6)
        magnitude = np.where(inside, 24 * s6 * (2 * s6 - 1) / r2, 0.0)
        pair_force = magnitude[:, None] * d
        self.force = np.zeros_like(self.pos)
        for axis in range(3):
            self.force[:, axis] += np.bincount(self.i, pair_force[:, axis], self.n)
            self.force[:, axis] -= np.bincount(self.j, pair_force[:, axis], self.n)
        self.potential = np.sum((4 * s6 * (s6 - 1) - shift)[inside])
        self.virial = np.dot(magnitude, r2)

    @property
    def kinetic(self):
        return 0.5 * self.mass * np.sum(self.vel**2)

    @property
    def temperature(self):
        return 2 * self.kinetic / (3 * self.n - 3)

    def verlet(self, dt):
        self.vel += 0.5 * dt * self.force / self.mass
        self.pos += dt * self.vel
        moved = np.linalg.norm(self.pos - self.pos_at_build, axis=1)
        if moved.max() > SKIN / 2:
            self.build_neighbours()
        self.compute_forces()
        self.vel += 0.5 * dt * self.force / self.mass


def main(cells=6, steps=300):
    dt = 0.002
    coupling = 0.1
    first, last = 0.3, 0.9
    equilibration = steps // 5
    system = System(cells, density=0.95, temperature=first)
    start = system.pos.copy()
    volume = system.box**3
    log = {"temperature": [], "energy": [], "pressure": [], "displacement": []}

    for step in range(steps):
        system.verlet(dt)
        target = first + (last - first) * step / steps
        system.vel *= np.sqrt(1 + dt / coupling * (target / system.temperature - 1))

        if step % 5 == 0:
            log["temperature"].append(system.temperature)
            log["energy"].append((system.kinetic + system.potential) / system.n)
            log["pressure"].append((2 * system.kinetic + system.virial) / (3 * volume))
            log["displacement"].append(np.mean(np.sum((system.pos - start) ** 2, axis=1)))
        if step % 100 == 0:
            kelvin = KELVIN * system.temperature
            print(f"{step:5d}  T = {kelvin:6.2f} K  E = {log['energy'][-1]:.4f}")

    wrapped = system.pos % system.box
    picture, xedges, yedges = np.histogram2d(wrapped[:, 0], wrapped[:, 1], bins=64)
    save_image(picture, "atoms from above")
    print(system.rebuilds, "neighbour lists")
    return system.pos, system.vel, [np.array(series) for series in log.values()]
