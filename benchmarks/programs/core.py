"""The nine core workloads: plain NumPy on float32."""

import numpy as np

from benchmarks.programs.workload import Workload, by_name

JACOBI_STEPS = 20


def gated_gelu(x, bias):
    y = x + bias
    return 0.5 * y * (1 + np.tanh(0.7978845608 * (y + 0.044715 * y * y * y))) / (1 + np.exp(-y))


def blur(image):
    rows = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) * (1 / 3)
    return (rows[:-2] + rows[1:-1] + rows[2:]) * (1 / 3)


def box3(a):
    return (
        a[:-2, :-2] + a[:-2, 1:-1] + a[:-2, 2:]
        + a[1:-1, :-2] + a[1:-1, 1:-1] + a[1:-1, 2:]
        + a[2:, :-2] + a[2:, 1:-1] + a[2:, 2:]
    )  # fmt: skip


def harris(x):
    ix = (
        (x[:-2, 2:] - x[:-2, :-2]) + 2 * (x[1:-1, 2:] - x[1:-1, :-2]) + (x[2:, 2:] - x[2:, :-2])
    ) * (1 / 12)
    iy = (
        (x[2:, :-2] - x[:-2, :-2]) + 2 * (x[2:, 1:-1] - x[:-2, 1:-1]) + (x[2:, 2:] - x[:-2, 2:])
    ) * (1 / 12)
    sxx, syy, sxy = box3(ix * ix), box3(iy * iy), box3(ix * iy)
    trace = sxx + syy
    return sxx * syy - sxy * sxy - 0.04 * trace * trace


def horizontal_diffusion(u, coeff):
    lap = 4 * u[:, 1:-1, 1:-1] - (
        u[:, 2:, 1:-1] + u[:, :-2, 1:-1] + u[:, 1:-1, 2:] + u[:, 1:-1, :-2]
    )
    fx = lap[:, 1:-1, 1:] - lap[:, 1:-1, :-1]
    fx = np.where(fx * (u[:, 2:-2, 2:-1] - u[:, 2:-2, 1:-2]) > 0, 0, fx)
    fy = lap[:, 1:, 1:-1] - lap[:, :-1, 1:-1]
    fy = np.where(fy * (u[:, 2:-1, 2:-2] - u[:, 1:-2, 2:-2]) > 0, 0, fy)
    return u[:, 2:-2, 2:-2] - coeff[:, 2:-2, 2:-2] * (
        fx[:, :, 1:] - fx[:, :, :-1] + fy[:, 1:] - fy[:, :-1]
    )


def softmax(x):
    e = np.exp(x - np.max(x, axis=1, keepdims=True))
    return e / np.sum(e, axis=1, keepdims=True)


def layer_norm(x, gain, bias):
    d = x - np.mean(x, axis=1, keepdims=True)
    return d / np.sqrt(np.mean(d * d, axis=1, keepdims=True) + 1e-5) * gain + bias


def jacobi(u):
    for _ in range(JACOBI_STEPS):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def transpose_add(a, b):
    return a.T + b


def column_energy(x):
    return np.sum(x * x, axis=0)


IMAGE = {"toy": (37, 45), "cpu": (4096, 4096), "gpu": (32768, 4096)}
TABLE = {"toy": (13, 75), "cpu": (8192, 2048), "gpu": (65536, 2048)}

CORE = by_name(
    Workload(gated_gelu, **IMAGE, argument_shapes=lambda n, m: [(n, m), (m,)]),
    Workload(blur, **IMAGE),
    Workload(harris, **IMAGE),
    Workload(
        horizontal_diffusion,
        toy=(3, 19, 37),
        cpu=(64, 512, 512),
        gpu=(512, 512, 512),
        argument_shapes=lambda *grid: [grid, grid],
    ),
    Workload(softmax, **TABLE),
    Workload(layer_norm, **TABLE, argument_shapes=lambda n, m: [(n, m), (m,), (m,)]),
    Workload(jacobi, **IMAGE),
    Workload(transpose_add, **IMAGE, argument_shapes=lambda n, m: [(m, n), (n, m)]),
    Workload(column_energy, **TABLE),
)
