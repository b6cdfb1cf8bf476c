"""Programs on which a compiler easily loses. They take from a millisecond to a few seconds."""

import heapq
from collections import Counter

import numpy as np

from benchmarks.whole.registry import Programs

PROGRAMS = Programs("hostile")


@PROGRAMS.add(lambda rng, n: (rng.random((n, 3)),), full=(40,), toy=(5,))
def over_in_a_millisecond(points):
    """Nothing here could repay an import, let alone a compile."""
    length = 0.0
    for a, b in zip(points, np.roll(points, 1, axis=0), strict=True):
        length += np.linalg.norm(np.cross(a, b))
    return length, points - points.mean(axis=0)


@PROGRAMS.add(
    lambda rng, n: ([rng.random(rng.integers(5, 3000)) for _ in range(n)],), full=(6000,), toy=(6,)
)
def ragged_records(records):
    """A new shape on every trip."""
    features = []
    for record in records:
        centred = record - record.mean()
        crossings = np.count_nonzero(centred[1:] * centred[:-1] < 0)
        features.append((np.sqrt(np.mean(centred**2)), np.abs(np.diff(record)).max(), crossings))
    return np.array(features)


def table_of_many_types(rng, n, repeats):
    types = ["i1", "u1", "i2", "u2", "i4", "u4", "i8", "f4", "f8", ">f8", ">i4"]
    shapes = [(n * n,), (n, n), (n, 1, n)]
    columns = [(100 * rng.random(shape)).astype(dtype) for dtype in types for shape in shapes]
    return columns + [column.T for column in columns], repeats


@PROGRAMS.add(table_of_many_types, full=(100, 150), toy=(3, 1))
def a_new_type_on_every_trip(columns, repeats):
    """One loop body meets dozens of dtypes, ranks and layouts."""
    scores = np.zeros(len(columns))
    for repeat in range(repeats):
        for k, column in enumerate(columns):
            scaled = (column - column.min()) / (column.max() - column.min())
            scores[k] += np.count_nonzero(scaled > repeat / repeats)
    return scores


@PROGRAMS.add(lambda rng, n: (rng.standard_normal(n),), full=(25_000,), toy=(20,))
def growing_by_append(kicks):
    """An array that is one longer on every trip."""
    path = np.zeros(1)
    for kick in kicks:
        path = np.append(path, 0.9 * path[-20:].mean() + kick)
    return path


@PROGRAMS.add(
    lambda rng, n: (rng.integers(n, size=(n, 6)), rng.random((n, 6))), full=(100_000,), toy=(12,)
)
def shortest_paths(neighbours, lengths):
    """A hot loop that is mostly heaps, sets and dictionaries."""
    distance = np.full(len(neighbours), -1.0)
    frontier, done, hops = [(0.0, 0, 0)], set(), Counter()
    while frontier:
        so_far, node, depth = heapq.heappop(frontier)
        if node in done:
            continue
        done.add(node)
        distance[node] = so_far
        hops[depth] += 1
        for other, length in zip(neighbours[node].tolist(), lengths[node].tolist(), strict=True):
            if other not in done:
                heapq.heappush(frontier, (so_far + length, other, depth + 1))
    return distance, sorted(hops.items())


@PROGRAMS.add(lambda rng, n: (rng.standard_normal((n, 3)),), full=(25_000,), toy=(8,))
def kalman_filter(readings):
    """Tiny matrices, and a call of LAPACK on every trip."""
    move = np.eye(6) + 0.1 * np.eye(6, k=3)
    sense = np.eye(3, 6)
    state, spread, track = np.zeros(6), np.eye(6), []
    for reading in readings:
        state = move @ state
        spread = move @ spread @ move.T + 0.01 * np.eye(6)
        gain = spread @ sense.T @ np.linalg.inv(sense @ spread @ sense.T + np.eye(3))
        state = state + gain @ (reading - sense @ state)
        spread = (np.eye(6) - gain @ sense) @ spread
        track.append(state)
    return np.array(track)


@PROGRAMS.add(
    lambda rng, n, epochs: (rng.standard_normal((n, 400), np.float32), epochs),
    full=(2000, 40),
    toy=(5, 2),
)
def bound_by_blas(x, epochs):
    """Training an autoencoder, where threads left spinning would take cores from BLAS."""
    weights = 0.1 * np.eye(x.shape[1], 300, dtype=np.float32)
    for _ in range(epochs):
        hidden = np.maximum(x @ weights, 0)
        error = hidden @ weights.T - x
        back = (error @ weights) * (hidden > 0)
        weights -= 0.01 / len(x) * (x.T @ back + error.T @ hidden)
    return weights


@PROGRAMS.add(lambda rng, n: (rng.integers(1, 50, n),), full=(40_000,), toy=(40,))
def outgrowing_64_bits(terms):
    """The convergents of a continued fraction: Python's integers, after a dozen small ones."""
    remainders = np.zeros(len(terms), np.int64)
    top, last_top, bottom, last_bottom = 1, 0, 0, 1
    for k in range(len(terms)):
        term = int(terms[k])
        top, last_top = term * top + last_top, top
        bottom, last_bottom = term * bottom + last_bottom, bottom
        remainders[k] = top % 1_000_003
    return remainders, bottom.bit_length()


def hull_side(points, a, b):
    height = (b[0] - a[0]) * (points[:, 1] - a[1]) - (b[1] - a[1]) * (points[:, 0] - a[0])
    outside = points[height > 0]
    if len(outside) == 0:
        return [a]
    apex = points[np.argmax(height)]
    return hull_side(outside, a, apex) + hull_side(outside, apex, b)


def points_on_a_ring(rng, n):
    angle = 2 * np.pi * rng.random(n)
    return (np.column_stack([np.cos(angle), np.sin(angle)]),)


@PROGRAMS.add(points_on_a_ring, full=(30_000,), toy=(12,))
def recursion_on_data(points):
    """Quickhull: no loop at all, and every call has a shape of its own."""
    left, right = points[points[:, 0].argmin()], points[points[:, 0].argmax()]
    return np.array(hull_side(points, left, right) + hull_side(points, right, left))


@PROGRAMS.add(
    lambda rng, n, steps: (rng.random(n), rng.integers(2, size=(steps, 8)).astype(bool)),
    full=(2000, 25_000),
    toy=(16, 10),
)
def a_new_path_on_every_trip(signal, switches):
    """Eight independent branches make 256 paths, and one of them raises."""
    failures = 0
    for flip, shift, smooth, clip, fold, tilt, mirror, check in switches:
        if flip:
            signal = 1 - signal
        if shift:
            signal = np.roll(signal, 3)
        if smooth:
            signal[1:-1] = 0.98 * signal[1:-1] + 0.01 * (signal[2:] + signal[:-2])
        if clip:
            signal = signal.clip(0.05, 0.95)
        if fold:
            signal = np.abs(signal - 0.01)
        if tilt:
            signal = 0.99 * signal + np.linspace(0, 0.01, len(signal))
        if mirror:
            signal = signal[::-1]
        try:
            if check and signal[0] > signal[-1]:
                raise ArithmeticError("the signal falls")
        except ArithmeticError:
            failures += 1
    return signal, failures


@PROGRAMS.add(lambda rng, n: (rng.random((n, 3)),), full=(200_000,), toy=(8,))
def rows_in_lists(points):
    """No loop in sight, but builtins that go through every row."""
    rows = sorted(points.tolist(), key=lambda row: row[2])
    x, y, _ = zip(*rows, strict=True)
    ranks = dict(zip(x, range(len(x)), strict=True))
    return np.hypot(x, y), ranks[max(x)], sum(map(abs, y))


class Layer:
    def __init__(self, inputs, outputs):
        self.parameters = {"weights": np.eye(inputs, outputs), "bias": np.zeros(outputs)}
        self.momenta = {}

    def forward(self, x):
        self.x, self.y = x, np.tanh(x @ self.parameters["weights"] + self.parameters["bias"])
        return self.y

    def backward(self, error):
        error = error * (1 - self.y**2)
        for name, slope in {"weights": self.x.T @ error, "bias": error.sum(axis=0)}.items():
            self.momenta[name] = 0.9 * self.momenta.get(name, 0) + slope
            self.parameters[name] = self.parameters[name] - 1e-3 * self.momenta[name]
        return error @ self.parameters["weights"].T


@PROGRAMS.add(lambda rng, n, epochs: (rng.random((n, 20)), epochs), full=(4096, 60), toy=(8, 2))
def light_methods_in_batches(samples, epochs):
    """Thousands of calls that each look worth compiling, and are mostly BLAS."""
    layers = [Layer(20, 64), Layer(64, 64), Layer(64, 20)]
    for _ in range(epochs):
        for start in range(0, len(samples), 64):
            x = target = samples[start : start + 64]
            for layer in layers:
                x = layer.forward(x)
            error = (x - target) / len(x)
            for layer in reversed(layers):
                error = layer.backward(error)
    return layers[0].parameters["weights"]
