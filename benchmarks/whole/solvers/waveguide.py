"""A ring resonator beside a waveguide: TM FDTD with convolutional absorbing layers."""

import math

import numpy as np

from benchmarks.whole.solvers.plotting import save_image

C0 = 299792458.0
MU0 = 4e-7 * math.pi
EPS0 = 1 / (MU0 * C0**2)


class Pulse:
    def __init__(self, x, ys, frequency, width):
        self.x, self.ys = x, ys
        self.frequency, self.width = frequency, width
        self.delay = 3 * width

    def inject(self, grid):
        t = grid.n * grid.dt - self.delay
        envelope = math.exp(-((t / self.width) ** 2))
        grid.Ez[self.x, self.ys] += envelope * math.sin(2 * math.pi * self.frequency * t)


class Probe:
    def __init__(self, name, x, y, frequencies):
        self.name, self.x, self.y = name, x, y
        self.frequencies = frequencies
        self.spectrum = np.zeros(len(frequencies), dtype=complex)
        self.samples = []

    def record(self, grid):
        value = grid.Ez[self.x, self.y]
        self.samples.append(value)
        self.spectrum += value * np.exp(-2j * np.pi * self.frequencies * grid.n * grid.dt)


class Grid:
    def __init__(self, nx, ny, dx, layers=10):
        self.nx, self.ny, self.dx, self.layers = nx, ny, dx, layers
        self.dt = 0.99 * dx / (C0 * math.sqrt(2))
        self.n = 0
        self.Ez = np.zeros((nx, ny))
        self.Hx = np.zeros((nx, ny - 1))
        self.Hy = np.zeros((nx - 1, ny))
        self.eps = np.ones((nx, ny))
        self.sigma = np.zeros((nx, ny))
        self.psi = {
            "hx": np.zeros_like(self.Hx),
            "hy": np.zeros_like(self.Hy),
            "ex": np.zeros((nx - 2, ny - 2)),
            "ey": np.zeros((nx - 2, ny - 2)),
        }
        self.bhx = self.decay(np.arange(nx - 1) + 0.5, nx)[:, np.newaxis]
        self.bhy = self.decay(np.arange(ny - 1) + 0.5, ny)[np.newaxis, :]
        self.bex = self.decay(np.arange(1, nx - 1), nx)[:, np.newaxis]
        self.bey = self.decay(np.arange(1, ny - 1), ny)[np.newaxis, :]
        self.sources, self.probes = [], []

    def decay(self, position, n, order=3):
        depth = np.maximum(self.layers - position, position - (n - 1 - self.layers)).clip(0)
        strongest = 0.8 * (order + 1) / (math.sqrt(MU0 / EPS0) * self.dx)
        return np.exp(-strongest * (depth / self.layers) ** order * self.dt / EPS0)

    def update_h(self):
        dEdx = (self.Ez[1:, :] - self.Ez[:-1, :]) / self.dx
        dEdy = (self.Ez[:, 1:] - self.Ez[:, :-1]) / self.dx
        self.psi["hy"] = self.bhx * self.psi["hy"] + (self.bhx - 1) * dEdx
        self.psi["hx"] = self.bhy * self.psi["hx"] + (self.bhy - 1) * dEdy
        self.Hx -= self.dt / MU0 * (dEdy + self.psi["hx"])
        self.Hy += self.dt / MU0 * (dEdx + self.psi["hy"])

    def update_e(self):
        dHdx = (self.Hy[1:, 1:-1] - self.Hy[:-1, 1:-1]) / self.dx
        dHdy = (self.Hx[1:-1, 1:] - self.Hx[1:-1, :-1]) / self.dx
        self.psi["ex"] = self.bex * self.psi["ex"] + (self.bex - 1) * dHdx
        self.psi["ey"] = self.bey * self.psi["ey"] + (self.bey - 1) * dHdy
        curl = dHdx + self.psi["ex"] - dHdy - self.psi["ey"]
        self.Ez[1:-1, 1:-1] += self.dt / (EPS0 * self.eps[1:-1, 1:-1]) * curl

    def step(self):
        self.update_h()
        self.update_e()
        for source in self.sources:
            source.inject(self)
        for probe in self.probes:
            probe.record(self)
        self.n += 1

    def energy(self):
        electric = EPS0 * np.sum(self.eps * self.Ez**2)
        return 0.5 * (electric + MU0 * (np.sum(self.Hx**2) + np.sum(self.Hy**2)))


def main(nx=320, ny=220, steps=1600):
    wavelength = 1.55e-6
    index = 2.0
    f0 = C0 / wavelength
    grid = Grid(nx, ny, dx=wavelength / 30)

    guide = ny // 2 - ny // 6
    i, j = np.ogrid[:nx, :ny]
    outer = ny // 4
    r = np.sqrt((i - nx // 2) ** 2 + (j - guide - outer - 6) ** 2)
    grid.eps[:, guide - 4 : guide + 4] = index**2
    grid.eps[(r < outer) & (r > outer - 8)] = index**2

    frequencies = np.linspace(0.8 * f0, 1.2 * f0, 60)
    grid.sources.append(Pulse(14, slice(guide - 4, guide + 4), f0, 2 / f0))
    grid.probes.append(Probe("input", 17, guide, frequencies))
    grid.probes.append(Probe("through", nx - 15, guide, frequencies))

    peak_energy = 0.0
    for n in range(steps):
        grid.step()
        if n % 200 == 199:
            energy = grid.energy()
            peak_energy = max(peak_energy, energy)
            print(f"{n + 1} of {steps}: energy {energy:.3e}")
            save_image(grid.Ez.T, "Ez", vmin=-1, vmax=1)
            if energy < 1e-6 * peak_energy:
                print("the fields have decayed")
                break

    incoming, through = grid.probes
    transmission = np.abs(through.spectrum) ** 2 / np.abs(incoming.spectrum) ** 2
    save_image(transmission, "transmission")
    return grid.Ez, transmission, np.array(incoming.samples)
