"""Whole solvers: six of the examples, other ordinary ones, and long loops on small grids."""

import numpy as np

from benchmarks.programs.workload import Problem, by_name, on_random_field
from examples import cavity_flow, denoise, euler, fdtd, gray_scott, lattice_boltzmann


def heat_3d(u, steps):
    new = u.copy()
    for _ in range(steps):
        new[1:-1, 1:-1, 1:-1] = 0.4 * u[1:-1, 1:-1, 1:-1] + 0.1 * (
            u[2:, 1:-1, 1:-1] + u[:-2, 1:-1, 1:-1]
            + u[1:-1, 2:, 1:-1] + u[1:-1, :-2, 1:-1]
            + u[1:-1, 1:-1, 2:] + u[1:-1, 1:-1, :-2]
        )  # fmt: skip
        u, new = new, u
    return u


def shallow_water(height, steps):
    """Linear gravity waves in a closed, rotating basin, on a staggered grid."""
    ny, nx = height.shape
    u, v = np.zeros((ny, nx + 1)), np.zeros((ny + 1, nx))
    for _ in range(steps):
        v_at_u = 0.25 * (v[:-1, :-1] + v[:-1, 1:] + v[1:, :-1] + v[1:, 1:])
        u[:, 1:-1] += 0.01 * v_at_u - 0.4 * (height[:, 1:] - height[:, :-1])
        u_at_v = 0.25 * (u[:-1, :-1] + u[:-1, 1:] + u[1:, :-1] + u[1:, 1:])
        v[1:-1] -= 0.01 * u_at_v + 0.4 * (height[1:] - height[:-1])
        height -= 0.4 * (u[:, 1:] - u[:, :-1] + v[1:] - v[:-1])
    return u, v


def implicit_columns(temperature, steps):
    """Implicit vertical diffusion: Thomas's algorithm, down and up every column."""
    levels = len(temperature)
    upper = np.empty_like(temperature)
    for _ in range(steps):
        mixing = 0.5 + temperature**2
        upper[0] = -mixing[0] / (1 + mixing[0])
        temperature[0] /= 1 + mixing[0]
        for k in range(1, levels):
            pivot = 1 + 2 * mixing[k] + mixing[k] * upper[k - 1]
            upper[k] = -mixing[k] / pivot
            temperature[k] = (temperature[k] + mixing[k] * temperature[k - 1]) / pivot
        for k in range(levels - 2, -1, -1):
            temperature[k] -= upper[k] * temperature[k + 1]


def mandelbrot(size, steps):
    c = np.linspace(-2, 0.6, size) + 1j * np.linspace(-1.2, 1.2, size)[:, None]
    z = np.zeros_like(c)
    count = np.zeros(c.shape, int)
    for _ in range(steps):
        inside = np.abs(z) < 2
        z[inside] = z[inside] ** 2 + c[inside]
        count[inside] += 1
    return count


def poisson(source, tolerance):
    """Jacobi's iteration for a screened Poisson equation, until the update is small."""
    phi = np.zeros_like(source)
    residual = np.inf
    while residual > tolerance:
        old = phi.copy()
        around = old[:-2, 1:-1] + old[2:, 1:-1] + old[1:-1, :-2] + old[1:-1, 2:]
        phi[1:-1, 1:-1] = (around + source[1:-1, 1:-1]) / 4.1
        residual = np.max(np.abs(phi - old))
    return phi


def burgers(u, steps):
    """Viscous Burgers' equation on a ring, by third-order Runge-Kutta."""

    def rate(w):
        left, right = np.roll(w, 1), np.roll(w, -1)
        return 0.2 * (left - 2 * w + right) - 0.25 * (right**2 - left**2)

    for _ in range(steps):
        first = u + 0.5 * rate(u)
        second = 0.75 * u + 0.25 * (first + 0.5 * rate(first))
        u = u / 3 + 2 / 3 * (second + 0.5 * rate(second))
    return u


def diffusion_2d(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )


def plucked_string(u, steps):
    previous, following = u.copy(), u.copy()
    for _ in range(steps):
        following[1:-1] = 2 * u[1:-1] - previous[1:-1] + 0.81 * (u[2:] - 2 * u[1:-1] + u[:-2])
        previous, u, following = u, following, previous
    return u


def example(module, toy, cpu):
    """An example's `advance`. Each size is (the grid's size, steps)."""

    def make(size, steps):
        return (*module.initial_state(size), steps)

    return Problem(module.__name__.split(".")[-1], module.advance, make, toy, cpu)


EXAMPLES = by_name(
    example(cavity_flow, toy=(11, 2), cpu=(129, 100)),
    example(lattice_boltzmann, toy=(7, 3), cpu=(160, 30)),
    example(gray_scott, toy=(19, 8), cpu=(512, 60)),
    Problem(
        "fdtd",
        fdtd.Simulation.advance,
        lambda size, steps: (fdtd.Simulation(size), steps),
        toy=(19, 8),
        cpu=(600, 100),
    ),
    Problem(
        "euler",
        euler.advance,
        lambda size, steps: (euler.initial_state(size), steps),
        toy=(10, 2),
        cpu=(256, 20),
    ),
    Problem(
        "denoise",
        denoise.denoise,
        lambda size, tolerance: (denoise.noisy_photograph(size), 0.1, tolerance),
        toy=(19, 5e-3),
        cpu=(512, 4e-4),
    ),
)

OTHER_SOLVERS = by_name(
    on_random_field(heat_3d, toy=((5, 6, 11), 8), cpu=((128, 128, 128), 20)),
    on_random_field(shallow_water, toy=((11, 13), 8), cpu=((512, 512), 60)),
    on_random_field(implicit_columns, toy=((9, 3, 11), 2), cpu=((80, 128, 128), 20)),
    Problem("mandelbrot", mandelbrot, lambda *arguments: arguments, toy=(13, 8), cpu=(600, 100)),
    on_random_field(poisson, toy=((11, 13), 0.1), cpu=((512, 512), 2e-3)),
    on_random_field(burgers, toy=((131,), 8), cpu=((200_000,), 60)),
)

SOLVERS = EXAMPLES | OTHER_SOLVERS

SMALL_GRIDS = by_name(
    on_random_field(diffusion_2d, toy=((11, 13), 12), cpu=((100, 100), 5_000)),
    on_random_field(plucked_string, toy=((131,), 12), cpu=((3_000,), 20_000)),
)
