"""An ice cap that grows on a mountain range, in the shallow ice approximation."""

import numpy as np

from benchmarks.whole.solvers.plotting import save_image

params = {
    "rho": 910.0,  # kg / m^3
    "g": 9.81,
    "A": 1e-16,  # Pa^-3 / year
    "n": 3,
    "sliding": 2e-3,
    "ela": 1500.0,  # the height at which snow and melt balance
    "gradient": 0.006,
    "most_snow": 1.5,
    "geothermal": 0.05,
}

volume_history = []
year = 0.0


def mountains(X, Y, L):
    bed = 1900 * np.exp(-((X / (0.33 * L)) ** 2) - (Y / (0.22 * L)) ** 2)
    for k, amplitude in [(3, 160), (7, 70), (13, 25)]:
        bed += amplitude * np.sin(2 * np.pi * k * X / L + k) * np.cos(2 * np.pi * k * Y / L)
    return bed


def corners(a):
    return 0.25 * (a[:-1, :-1] + a[1:, :-1] + a[:-1, 1:] + a[1:, 1:])


def mass_balance(surface):
    ela = params["ela"] + 100 * np.sin(2 * np.pi * year / 200)
    balance = params["gradient"] * (surface - ela)
    balance[balance > params["most_snow"]] = params["most_snow"]
    return balance


def diffusivity(H, S, dx):
    n = params["n"]
    weight = params["rho"] * params["g"]
    dSdx = 0.5 * (S[1:, 1:] + S[:-1, 1:] - S[1:, :-1] - S[:-1, :-1]) / dx
    dSdy = 0.5 * (S[1:, 1:] + S[1:, :-1] - S[:-1, 1:] - S[:-1, :-1]) / dx
    slope = np.sqrt(dSdx**2 + dSdy**2)
    Hc = corners(H)
    creep = 2 * params["A"] / (n + 2) * weight**n * Hc ** (n + 2) * slope ** (n - 1)
    return creep + params["sliding"] * Hc**2


def main(n=180, years=300.0):
    global year
    year = 0.0
    volume_history.clear()

    L = 60e3
    x, dx = np.linspace(-L / 2, L / 2, n, retstep=True)
    X, Y = np.meshgrid(x, x)
    bed = mountains(X, Y, L)
    sea = bed < 0
    H = np.zeros((n, n))
    thickest = np.zeros_like(H)
    longest_step = 0.5
    snapshots = {}
    steps = 0

    while True:
        S = bed + H
        D = diffusivity(H, S, dx)
        dt = min(longest_step, dx**2 / (8.1 * (D.max() + 1e-9)), years - year)

        qx = -0.5 * (D[1:, :] + D[:-1, :]) * np.diff(S[1:-1, :], axis=1) / dx
        qy = -0.5 * (D[:, 1:] + D[:, :-1]) * np.diff(S[:, 1:-1], axis=0) / dx
        dHdt = mass_balance(S)
        dHdt[1:-1, 1:-1] -= (qx[:, 1:] - qx[:, :-1] + qy[1:, :] - qy[:-1, :]) / dx

        H = H + dt * dHdt
        H[H < 0] = 0
        H[sea] = 0  # calving
        H[[0, -1], :] = 0
        H[:, [0, -1]] = 0
        np.maximum(thickest, H, out=thickest)

        year += dt
        steps += 1
        volume_history.append([year, H.sum() * dx**2 / 1e9])

        half_century = int(year // 50)
        if half_century not in snapshots:
            snapshots[half_century] = H.copy()
            area = np.count_nonzero(H > 1) * dx**2 / 1e6
            print("year %4d: %7.1f km^3 over %6.0f km^2" % (year, volume_history[-1][1], area))
        if year >= years:
            break

    save_image(np.where(H > 1, bed + H, bed - 500), "surface")
    save_image(np.concatenate(list(snapshots.values()), axis=1), "thickness")
    return H, thickest, np.array(volume_history), steps
