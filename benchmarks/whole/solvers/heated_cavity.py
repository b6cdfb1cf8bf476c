"""Natural convection in a box with one hot wall: Chorin's projection on a staggered grid."""

import time

import numpy as np

from benchmarks.whole.solvers.plotting import save_image

Ra = 2e4
Pr = 0.71
MAX_PRESSURE_ITERATIONS = 120


def apply_walls(u, v, T):
    u[:, 0] = 0.0
    u[:, -1] = 0.0
    u[0, :] = -u[1, :]
    u[-1, :] = -u[-2, :]
    v[0, :] = 0.0
    v[-1, :] = 0.0
    v[:, 0] = -v[:, 1]
    v[:, -1] = -v[:, -2]
    T[:, 0] = 1.0 - T[:, 1]  # hot
    T[:, -1] = -1.0 - T[:, -2]  # cold
    T[0, :] = T[1, :]
    T[-1, :] = T[-2, :]


def laplace(f, h):
    return (f[1:-1, 2:] + f[1:-1, :-2] + f[2:, 1:-1] + f[:-2, 1:-1] - 4 * f[1:-1, 1:-1]) / h**2


def upwind(f, a, b, h):
    c = f[1:-1, 1:-1]
    dfdx = np.where(a > 0, c - f[1:-1, :-2], f[1:-1, 2:] - c) / h
    dfdy = np.where(b > 0, c - f[:-2, 1:-1], f[2:, 1:-1] - c) / h
    return a * dfdx + b * dfdy


def solve_pressure(p, rhs, h, tol=1e-4):
    omega = 0.9
    for it in range(MAX_PRESSURE_ITERATIONS):
        pn = p.copy()
        p[1:-1, 1:-1] = (1 - omega) * pn[1:-1, 1:-1] + omega * 0.25 * (
            pn[1:-1, 2:] + pn[1:-1, :-2] + pn[2:, 1:-1] + pn[:-2, 1:-1] - h * h * rhs
        )
        p[:, 0] = p[:, 1]
        p[:, -1] = p[:, -2]
        p[0, :] = p[1, :]
        p[-1, :] = p[-2, :]
        err = np.linalg.norm(p - pn) / (np.linalg.norm(pn) + 1e-12)
        if err < tol:
            break
    return p, it + 1


def main(n=96, nt=1000):
    started = time.time()
    L = 1.0
    h = L / n
    nu, kappa = np.sqrt(Pr / Ra), 1 / np.sqrt(Pr * Ra)
    dt = min(0.2 * h**2 / max(nu, kappa), 0.5 * h)
    x = np.linspace(-h / 2, L + h / 2, n + 2)
    X, Y = np.meshgrid(x, x)

    u = np.zeros((n + 2, n + 1))
    v = np.zeros((n + 1, n + 2))
    p = np.zeros((n + 2, n + 2))
    T = 0.5 - X
    nusselt = []
    total_iterations = 0

    for step in range(1, nt + 1):
        apply_walls(u, v, T)
        v_at_u = 0.25 * (v[:-1, 1:-2] + v[:-1, 2:-1] + v[1:, 1:-2] + v[1:, 2:-1])
        u_at_v = 0.25 * (u[1:-2, :-1] + u[2:-1, :-1] + u[1:-2, 1:] + u[2:-1, 1:])
        buoyancy = 0.5 * (T[1:-2, 1:-1] + T[2:-1, 1:-1])

        us, vs = u.copy(), v.copy()
        us[1:-1, 1:-1] += dt * (nu * laplace(u, h) - upwind(u, u[1:-1, 1:-1], v_at_u, h))
        vs[1:-1, 1:-1] += dt * (nu * laplace(v, h) - upwind(v, u_at_v, v[1:-1, 1:-1], h) + buoyancy)

        div = (np.diff(us[1:-1], axis=1) + np.diff(vs[:, 1:-1], axis=0)) / h
        p, iterations = solve_pressure(p, div / dt, h)
        total_iterations += iterations
        u[1:-1, 1:-1] = us[1:-1, 1:-1] - dt / h * (p[1:-1, 2:-1] - p[1:-1, 1:-2])
        v[1:-1, 1:-1] = vs[1:-1, 1:-1] - dt / h * (p[2:-1, 1:-1] - p[1:-2, 1:-1])

        uc = 0.5 * (u[1:-1, 1:] + u[1:-1, :-1])
        vc = 0.5 * (v[1:, 1:-1] + v[:-1, 1:-1])
        T[1:-1, 1:-1] += dt * (kappa * laplace(T, h) - upwind(T, uc, vc, h))

        nusselt.append(np.mean(T[1:-1, 0] - T[1:-1, 1]) / h)
        if step % 50 == 0:
            cfl = dt / h * max(np.abs(u).max(), np.abs(v).max())
            print(f"step {step:5d}  Nu = {nusselt[-1]:.4f}  CFL = {cfl:.4f}  ({iterations} its)")
            if not np.isfinite(cfl):
                raise RuntimeError("the solution blew up")

    elapsed = time.time() - started
    psi = np.cumsum(u[1:-1], axis=0) * h
    save_image(T[1:-1, 1:-1], "temperature")
    save_image(psi, "stream function")
    return u, v, T, np.array(nusselt), total_iterations
