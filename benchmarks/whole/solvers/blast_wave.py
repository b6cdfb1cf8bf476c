"""A blast in a closed box: Euler's equations by MUSCL reconstruction and the HLL flux."""

from dataclasses import dataclass

import numpy as np

from benchmarks.whole.solvers.plotting import save_image

RHO, MX, MY, EN = range(4)
NG = 2  # ghost cells


@dataclass
class Settings:
    gamma: float = 1.4
    cfl: float = 0.4
    limiter: str = "mc"
    floor: float = 1e-10
    output_every: float = 0.05
    restart_file: str = ""


def minmod(a, b):
    return 0.5 * (np.sign(a) + np.sign(b)) * np.minimum(np.abs(a), np.abs(b))


def limited_slope(left, right, kind):
    if kind == "minmod":
        return minmod(left, right)
    elif kind == "mc":
        return minmod(0.5 * (left + right), 2 * minmod(left, right))
    elif kind == "none":
        return np.zeros_like(left)
    raise ValueError(f"unknown limiter {kind}")


class Gas:
    def __init__(self, n, settings):
        self.n, self.settings = n, settings
        self.dx = self.dy = 1.0 / n
        centres = (np.arange(-NG, n + NG) + 0.5) * self.dx
        self.x, self.y = np.meshgrid(centres, centres, indexing="ij")
        self.U = np.zeros((4, n + 2 * NG, n + 2 * NG))
        self.time = 0.0
        self.steps = 0

    def primitives(self, U):
        rho = np.maximum(U[RHO], self.settings.floor)
        u, v = U[MX] / rho, U[MY] / rho
        p = (self.settings.gamma - 1) * (U[EN] - 0.5 * rho * (u**2 + v**2))
        return np.array([rho, u, v, np.maximum(p, self.settings.floor)])

    def reflect(self, U):
        for g in range(NG):
            U[:, g, :] = U[:, 2 * NG - 1 - g, :]
            U[:, -1 - g, :] = U[:, -2 * NG + g, :]
            U[MX, g, :] *= -1
            U[MX, -1 - g, :] *= -1
        U[:, :, :NG] = U[:, :, 2 * NG - 1 : NG - 1 : -1]
        U[:, :, -NG:] = U[:, :, -NG - 1 : -2 * NG - 1 : -1]
        U[MY, :, :NG] *= -1
        U[MY, :, -NG:] *= -1

    def state_and_flux(self, W, normal):
        rho, u, v, p = W
        un = W[normal]
        E = p / (self.settings.gamma - 1) + 0.5 * rho * (u * u + v * v)
        U = np.stack([rho, rho * u, rho * v, E])
        F = U * un
        F[normal] += p
        F[EN] += p * un
        return U, F, np.sqrt(self.settings.gamma * p / rho)

    def hll(self, WL, WR, normal):
        UL, FL, cL = self.state_and_flux(WL, normal)
        UR, FR, cR = self.state_and_flux(WR, normal)
        sL = np.minimum(np.minimum(WL[normal] - cL, WR[normal] - cR), 0)
        sR = np.maximum(np.maximum(WL[normal] + cL, WR[normal] + cR), 0)
        return (sR * FL - sL * FR + sL * sR * (UR - UL)) / (sR - sL)

    def rate(self, U):
        self.reflect(U)
        W = self.primitives(U)
        kind = self.settings.limiter
        Wx, Wy = W[:, :, NG:-NG], W[:, NG:-NG, :]
        sx = limited_slope(Wx[:, 1:-1] - Wx[:, :-2], Wx[:, 2:] - Wx[:, 1:-1], kind)
        sy = limited_slope(Wy[..., 1:-1] - Wy[..., :-2], Wy[..., 2:] - Wy[..., 1:-1], kind)
        F = self.hll(Wx[:, 1:-2] + 0.5 * sx[:, :-1], Wx[:, 2:-1] - 0.5 * sx[:, 1:], MX)
        G = self.hll(Wy[..., 1:-2] + 0.5 * sy[..., :-1], Wy[..., 2:-1] - 0.5 * sy[..., 1:], MY)
        dU = np.zeros_like(U)
        dU[:, NG:-NG, NG:-NG] = -np.diff(F, axis=1) / self.dx - np.diff(G, axis=2) / self.dy
        return dU

    @property
    def interior(self):
        return self.U[:, NG:-NG, NG:-NG]

    def stable_step(self):
        rho, u, v, p = self.primitives(self.interior)
        c = np.sqrt(self.settings.gamma * p / rho)
        return self.settings.cfl * self.dx / np.max(c + np.maximum(abs(u), abs(v)))

    def advance(self, dt):
        predicted = self.U + dt * self.rate(self.U)
        self.U = 0.5 * (self.U + predicted + dt * self.rate(predicted))
        self.time += dt
        self.steps += 1


def main(n=128, t_end=0.2):
    settings = Settings()
    gas = Gas(n, settings)
    r = np.hypot(gas.x - 0.4, gas.y - 0.45)
    gas.U[RHO] = 1.0
    gas.U[EN] = 0.1 / (settings.gamma - 1)
    gas.U[EN][r < 0.15] = 1.0 / (settings.gamma - 1)
    initial_energy = gas.interior[EN].sum()

    next_output, peaks = settings.output_every, []
    while gas.time < t_end:
        dt = gas.stable_step()
        if gas.time + dt > t_end:
            dt = t_end - gas.time
        gas.advance(dt)
        peaks.append((gas.time, gas.interior[RHO].max()))
        if gas.time >= next_output:
            mass = gas.interior[RHO].sum() * gas.dx * gas.dy
            print(f"t = {gas.time:.4f}  step {gas.steps}  dt = {dt:.3e}  mass = {mass:.5f}")
            save_image(gas.interior[RHO].T, f"density at {gas.time:.2f}", vmin=0, vmax=3)
            next_output += settings.output_every

    gx, gy = np.gradient(gas.interior[RHO])
    save_image(np.exp(-5 * np.sqrt(gx**2 + gy**2)), "schlieren")
    return gas.U, np.array(peaks), gas.steps
