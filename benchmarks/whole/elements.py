"""Loops over single elements, rows and small windows. Each takes a few seconds in plain Python."""

import math

import numpy as np

from benchmarks.whole.registry import Programs

PROGRAMS = Programs("elements")


def dominant(rng, n):
    a = rng.random((n, n))
    return a + a.T + 2 * n * np.eye(n)


@PROGRAMS.add(lambda rng, n: (dominant(rng, n),), full=(340,), toy=(7,))
def cholesky(a):
    n = a.shape[0]
    lower = np.zeros((n, n))
    for i in range(n):
        for j in range(i + 1):
            total = 0.0
            for k in range(j):
                total += lower[i][k] * lower[j][k]
            if i == j:
                if a[i, i] <= total:
                    raise ValueError("the matrix is not positive definite")
                lower[i, j] = math.sqrt(a[i, i] - total)
            else:
                lower[i, j] = (a[i, j] - total) / lower[j, j]
    return lower


@PROGRAMS.add(lambda rng, n: (rng.standard_normal((n, n)),), full=(250,), toy=(7,))
def lu_with_pivoting(a):
    n = len(a)
    order = np.arange(n)
    sign = 1
    for k in range(n):
        pivot = k
        for i in range(k + 1, n):
            if abs(a[i, k]) > abs(a[pivot, k]):
                pivot = i
        if pivot != k:
            for j in range(n):
                a[k, j], a[pivot, j] = a[pivot, j], a[k, j]
            order[k], order[pivot] = order[pivot], order[k]
            sign = -sign
        for i in range(k + 1, n):
            a[i, k] /= a[k, k]
            for j in range(k + 1, n):
                a[i, j] -= a[i, k] * a[k, j]
    return order, sign


@PROGRAMS.add(
    lambda rng, n, m: (np.tril(dominant(rng, n)), rng.random((m, n))), full=(400, 1200), toy=(7, 3)
)
def triangular_solves(lower, loads):
    n = lower.shape[0]
    solutions = np.empty_like(loads)
    for case in range(len(loads)):
        y = np.zeros(n)
        for i in range(n):
            y[i] = (loads[case, i] - lower[i, :i] @ y[:i]) / lower[i, i]
        x = solutions[case]
        for i in range(n - 1, -1, -1):
            x[i] = (y[i] - np.dot(lower[i + 1 :, i], x[i + 1 :])) / lower[i, i]
    return solutions


@PROGRAMS.add(
    lambda rng, n, m: (1.5, 1.2, rng.random((n, n)), rng.random((n, m))),
    full=(1000, 700),
    toy=(7, 5),
)
def syrk(alpha, beta, c, a):
    for i in range(a.shape[0]):
        c[i, : i + 1] *= beta
        for k in range(a.shape[1]):
            c[i, : i + 1] += alpha * a[i, k] * a[: i + 1, k]


@PROGRAMS.add(lambda rng, n, sweeps: (rng.random((n, n)), sweeps), full=(200, 40), toy=(7, 3))
def seidel_sweeps(a, sweeps):
    rows, columns = a.shape
    for sweep in range(sweeps):
        largest = 0.0
        for i in range(1, rows - 1):
            for j in range(1, columns - 1):
                above = a[i - 1, j - 1] + a[i - 1, j] + a[i - 1, j + 1]
                below = a[i + 1, j - 1] + a[i + 1, j] + a[i + 1, j + 1]
                new = (above + a[i, j - 1] + a[i, j] + a[i, j + 1] + below) / 9.0
                largest = max(largest, abs(new - a[i, j]))
                a[i, j] = new
        if largest < 1e-8:
            break
    return sweep, largest


@PROGRAMS.add(lambda rng, n: (rng.integers(4, size=n, dtype=np.int8),), full=(330,), toy=(11,))
def nussinov(bases):
    n = len(bases)
    pairs = np.zeros((n, n), np.int32)
    for i in range(n - 1, -1, -1):
        for j in range(i + 1, n):
            bond = 1 if j - i > 3 and bases[i] + bases[j] == 3 else 0
            best = max(pairs[i + 1, j], pairs[i, j - 1], pairs[i + 1, j - 1] + bond)
            for k in range(i + 1, j):
                best = max(best, pairs[i, k] + pairs[k + 1, j])
            pairs[i, j] = best
    return pairs


def sparse_rows(rng, n, products):
    starts = np.concatenate([[0], np.cumsum(rng.integers(1, 20, n))]).astype(np.int32)
    return (
        starts,
        rng.integers(n, size=starts[-1], dtype=np.int32),
        rng.random(starts[-1]),
        products,
    )


@PROGRAMS.add(sparse_rows, full=(20_000, 30), toy=(9, 3))
def sparse_power_iteration(starts, columns, values, products):
    n = len(starts) - 1
    x = np.ones(n)
    for _ in range(products):
        y = np.zeros(n)
        for row in range(n):
            for at in range(starts[row], starts[row + 1]):
                y[row] += values[at] * x[columns[at]]
        growth = np.abs(y).max()
        x = y / growth
    return growth, x


@PROGRAMS.add(
    lambda rng, n: (rng.integers(256, size=n, dtype=np.uint8),), full=(4_000_000,), toy=(50,)
)
def checksums(data):
    """CRC-32 and Adler-32."""
    table = np.zeros(256, np.uint32)
    for n in range(256):
        c = n
        for _ in range(8):
            c = 0xEDB88320 ^ (c >> 1) if c & 1 else c >> 1
        table[n] = c
    crc, low, high = 0xFFFFFFFF, 1, 0
    for byte in data:
        crc = int(table[(crc ^ int(byte)) & 0xFF]) ^ (crc >> 8)
        low = (low + int(byte)) % 65521
        high = (high + low) % 65521
    return crc ^ 0xFFFFFFFF, high << 16 | low


@PROGRAMS.add(
    lambda rng, n: (rng.random((n, n), np.float32), rng.standard_normal((5, 5), np.float32)),
    full=(700,),
    toy=(9,),
)
def convolve_by_pixel(image, kernel):
    kh, kw = kernel.shape
    flipped = kernel[::-1, ::-1]
    out = np.zeros((image.shape[0] - kh + 1, image.shape[1] - kw + 1), image.dtype)
    for y in range(out.shape[0]):
        for x in range(out.shape[1]):
            out[y, x] = np.sum(image[y : y + kh, x : x + kw] * flipped)
    return out


@PROGRAMS.add(lambda rng, n: (rng.random((n, n)) < 0.58,), full=(1000,), toy=(9,))
def percolation_clusters(occupied):
    """Flood fill from each unlabelled site, with a stack kept in an array."""
    rows, columns = occupied.shape
    labels = np.zeros((rows, columns), np.int32)
    stack = np.empty((rows * columns, 2), np.int64)
    count = 0
    for i in range(rows):
        for j in range(columns):
            if not occupied[i, j] or labels[i, j] != 0:
                continue
            count += 1
            labels[i, j] = count
            stack[0, 0], stack[0, 1] = i, j
            top = 1
            while top > 0:
                top -= 1
                y, x = stack[top, 0], stack[top, 1]
                for dy, dx in ((-1, 0), (1, 0), (0, -1), (0, 1)):
                    v, u = y + dy, x + dx
                    if 0 <= v < rows and 0 <= u < columns and occupied[v, u] and not labels[v, u]:
                        labels[v, u] = count
                        stack[top, 0], stack[top, 1] = v, u
                        top += 1
    return labels, count
