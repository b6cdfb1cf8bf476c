"""Nine workloads of other shapes and dtypes, written before any scheduler was tuned."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from benchmarks.programs.core import IMAGE, TABLE
from benchmarks.programs.workload import Workload, by_name

EIGHTH_ORDER = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)
EARTH_RADIUS_KM = 6371.0


def wave_3d(u, previous, courant2):
    """One leapfrog step of the acoustic wave equation, on a 25-point star."""
    nz, ny, nx = u.shape

    def moved(dz, dy, dx):
        return u[4 + dz : nz - 4 + dz, 4 + dy : ny - 4 + dy, 4 + dx : nx - 4 + dx]

    laplacian = 3 * EIGHTH_ORDER[0] * moved(0, 0, 0)
    for d in range(1, 5):
        laplacian += EIGHTH_ORDER[d] * (
            moved(d, 0, 0) + moved(-d, 0, 0)
            + moved(0, d, 0) + moved(0, -d, 0)
            + moved(0, 0, d) + moved(0, 0, -d)
        )  # fmt: skip
    inner = np.s_[4:-4, 4:-4, 4:-4]
    return 2 * u[inner] - previous[inner] + courant2[inner] * laplacian


def life(board):
    """One generation of Conway's game on a torus."""
    columns = board + np.roll(board, 1, axis=0) + np.roll(board, -1, axis=0)
    neighbours = columns + np.roll(columns, 1, axis=1) + np.roll(columns, -1, axis=1) - board
    return ((neighbours == 3) | ((board == 1) & (neighbours == 2))).astype(np.uint8)


def allen_cahn(phase):
    """Twenty steps of phase separation in a periodic box."""
    for _ in range(20):
        laplacian = (
            np.roll(phase, 1, 0) + np.roll(phase, -1, 0)
            + np.roll(phase, 1, 1) + np.roll(phase, -1, 1)
            - 4 * phase
        )  # fmt: skip
        phase = phase + 0.1 * (laplacian + phase - phase * phase * phase)
    return phase


def haversine(lat1, lon1, lat2, lon2):
    """Great-circle distances between pairs of points given in radians."""
    across = np.cos(lat1) * np.cos(lat2) * np.sin((lon2 - lon1) / 2) ** 2
    return 2 * EARTH_RADIUS_KM * np.arcsin(np.sqrt(np.sin((lat2 - lat1) / 2) ** 2 + across))


def local_range(image):
    """The morphological gradient over 5 x 5 windows."""
    windows = sliding_window_view(np.pad(image, 2, mode="edge"), (5, 5))
    return windows.max(axis=(2, 3)) - windows.min(axis=(2, 3))


def conv_pool(image, weights):
    """A 3 x 3 convolution, a rectifier and 2 x 2 max pooling."""
    height, width = image.shape[0] - 2, image.shape[1] - 2
    response = sum(
        weights[i, j] * image[i : i + height, j : j + width] for i in range(3) for j in range(3)
    )
    active = np.maximum(response, 0)
    return active.reshape(height // 2, 2, width // 2, 2).max(axis=(1, 3))


def sharpen_rgb(photo):
    """An unsharp mask and a white balance on interleaved 8-bit RGB."""
    x = photo.astype(np.float32)
    rows = 0.25 * x[:, :-2] + 0.5 * x[:, 1:-1] + 0.25 * x[:, 2:]
    soft = 0.25 * rows[:-2] + 0.5 * rows[1:-1] + 0.25 * rows[2:]
    sharp = x[1:-1, 1:-1] + 1.5 * (x[1:-1, 1:-1] - soft)
    balanced = sharp * np.array([1.05, 1.0, 0.92], np.float32)
    return np.clip(balanced + 0.5, 0, 255).astype(np.uint8)


def column_statistics(table):
    """Each column's z-scores, and its range."""
    scores = (table - table.mean(axis=0)) / table.std(axis=0)
    return scores, table.max(axis=0) - table.min(axis=0)


def all_pairs(points, sites):
    """Every distance between two sets of points, and each point's shortest."""
    offsets = points[:, None, :] - sites[None, :, :]
    distances = np.sqrt((offsets**2).sum(axis=-1))
    return distances, distances.min(axis=1)


FURTHER = by_name(
    Workload(
        wave_3d,
        toy=(11, 13, 21),
        cpu=(128, 256, 256),
        gpu=(256, 512, 512),
        argument_shapes=lambda *grid: [grid] * 3,
        dtype=np.float64,
    ),
    Workload(life, toy=(37, 45), cpu=(8192, 8192), gpu=(32768, 16384), dtype=np.uint8, levels=2),
    Workload(allen_cahn, **{**IMAGE, "toy": (19, 37), "cpu": (2048, 2048)}),
    Workload(
        haversine,
        toy=(1031,),
        cpu=(2**22,),
        gpu=(2**26,),
        argument_shapes=lambda n: [(n,)] * 4,
        dtype=np.float64,
    ),
    Workload(local_range, **{**IMAGE, "cpu": (1024, 1024)}),
    Workload(
        conv_pool,
        toy=(36, 44),
        cpu=(4098, 4098),
        gpu=(32770, 4098),
        argument_shapes=lambda n, m: [(n, m), (3, 3)],
    ),
    Workload(
        sharpen_rgb, toy=(19, 23, 3), cpu=(2160, 3840, 3), gpu=(49152, 3840, 3), dtype=np.uint8
    ),
    Workload(column_statistics, **TABLE),
    Workload(
        all_pairs,
        toy=(37, 45),
        cpu=(4096, 4096),
        gpu=(32768, 4096),
        argument_shapes=lambda n, m: [(n, 3), (m, 3)],
    ),
)
