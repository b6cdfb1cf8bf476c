"""Flow past a cylinder in a channel: a D2Q9 lattice Boltzmann model with two relaxation times."""

import numpy as np

from benchmarks.whole.solvers.plotting import save_image

Q = 9
cx = np.array([0, 1, 0, -1, 0, 1, -1, -1, 1])
cy = np.array([0, 0, 1, 0, -1, 1, 1, -1, -1])
weights = np.array([4 / 9] + [1 / 9] * 4 + [1 / 36] * 4)
opposite = [0, 3, 4, 1, 2, 7, 8, 5, 6]
leftward = [3, 6, 7]
rightward = [1, 5, 8]
cs2 = 1 / 3


def equilibrium(rho, ux, uy):
    feq = np.zeros((Q, *rho.shape))
    usq = ux**2 + uy**2
    for i, w in enumerate(weights):
        cu = cx[i] * ux + cy[i] * uy
        feq[i] = w * rho * (1 + 3 * cu + 4.5 * cu**2 - 1.5 * usq)
    return feq


def moments(f):
    rho = np.sum(f, axis=0)
    ux = np.sum(f * cx[:, None, None], axis=0) / rho
    uy = np.sum(f * cy[:, None, None], axis=0) / rho
    return rho, ux, uy


def vorticity(ux, uy):
    dvdx = np.roll(uy, -1, axis=0) - np.roll(uy, 1, axis=0)
    dudy = np.roll(ux, -1, axis=1) - np.roll(ux, 1, axis=1)
    return 0.5 * (dvdx - dudy)


def main(nx=300, ny=80, steps=500):
    reynolds = 40.0
    u_max = 0.06
    radius = ny // 8
    nu = max(u_max * 2 * radius / reynolds, 0.02)
    tau = 3 * nu + 0.5
    magic = 3 / 16
    omega_even, omega_odd = 1 / tau, 1 / (magic / (tau - 0.5) + 0.5)
    mach = u_max / np.sqrt(cs2)
    plot_every = 100
    save_movie = False
    print(f"tau = {tau:.3f}, Mach = {mach:.3f}")

    X, Y = np.meshgrid(range(nx), range(ny), indexing="ij")
    cylinder = (X - nx // 5) ** 2 + (Y - ny // 2 - 1) ** 2 <= radius**2
    solid = cylinder.copy()
    solid[:, 0] = solid[:, -1] = True

    y = np.linspace(0, 1, ny)
    inflow = 4 * u_max * y * (1 - y)
    f = equilibrium(np.ones((nx, ny)), np.tile(inflow, (nx, 1)), np.zeros((nx, ny)))
    drag = np.zeros(steps)
    movie = []

    for it in range(steps):
        f[leftward, -1, :] = f[leftward, -2, :]
        rho, ux, uy = moments(f)

        # Zou and He's inlet
        ux[0, :] = inflow
        uy[0, :] = 0
        known = f[[0, 2, 4], 0].sum(axis=0) + 2 * f[leftward, 0].sum(axis=0)
        rho[0, :] = known / (1 - inflow)
        feq = equilibrium(rho, ux, uy)
        for i in rightward:
            f[i, 0, :] = feq[i, 0, :] + f[opposite[i], 0, :] - feq[opposite[i], 0, :]

        neq = f - feq
        mirrored = neq[opposite]
        post = f - 0.5 * omega_even * (neq + mirrored) - 0.5 * omega_odd * (neq - mirrored)

        for i in range(Q):
            post[i, solid] = f[opposite[i], solid]
        drag[it] = 2 * np.sum(cx[:, None] * f[:, cylinder])

        for i in range(Q):
            f[i] = np.roll(np.roll(post[i], cx[i], axis=0), cy[i], axis=1)

        if it % plot_every == 0:
            speed = np.sqrt(ux**2 + uy**2)
            print(f"{it:6d}  top speed {speed[~solid].max():.4f}  mean density {rho.mean():.4f}")
            curl = vorticity(ux, uy)
            curl[solid] = 0
            save_image(curl.T, f"step {it}", vmin=-0.02, vmax=0.02)
            if save_movie:
                movie.append(curl)

    coefficient = drag / (u_max**2 * radius)
    save_image(coefficient, "drag")
    return rho, ux, uy, coefficient
