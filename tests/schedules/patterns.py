"""Pieces of schedules and of stencils that many cases have in common."""

import functools

from fusejit import shift

BX, BY, BZ = BLOCKS = ("blockIdx.x", "blockIdx.y", "blockIdx.z")
TX, TY, TZ = THREADS = ("threadIdx.x", "threadIdx.y", "threadIdx.z")


def tile(stage, *sizes, axes=None):
    """Split the last axes and put the outer parts first. Returns those, then the inner parts."""
    axes = axes or stage.axes[-len(sizes) :]
    outer, inner = zip(*map(stage.split, axes, sizes), strict=True)
    stage.reorder(*outer, *inner)
    return outer, inner


def spread(stage, axes, hardware):
    """Bind the last axis to x, the one before it to y, and so on."""
    stage.bind(dict(zip(reversed(axes), hardware, strict=False)))


def gpu_tile(stage, *sizes):
    """One block for each tile and one thread for each element. Returns the last block loop."""
    outer, inner = tile(stage, *sizes)
    spread(stage, stage.axes[: -len(sizes)], BLOCKS)
    spread(stage, inner, THREADS)
    return outer[-1]


def share(stage, host, axis, rank=2):
    """Stage a tile in shared memory, with its last `rank` axes filled by the block's threads."""
    stage.compute_at(host, axis, memory="shared")
    spread(stage, stage.axes[-rank:], THREADS)


def merge(stage, axes):
    return functools.reduce(stage.merge, axes)


def leave_alone(s):
    pass


def three_point_mean(x):
    return (x + shift(x, 1) + shift(x, -1)) / 3


def five_point_mean(x):
    return (x + shift(x, (1, 0)) + shift(x, (-1, 0)) + shift(x, (0, 1)) + shift(x, (0, -1))) / 5


def valid_five_point_mean(x):
    return (x[1:-1, 1:-1] + x[:-2, 1:-1] + x[2:, 1:-1] + x[1:-1, :-2] + x[1:-1, 2:]) / 5


def blur(image):
    rows = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
    return (rows[:-2] + rows[1:-1] + rows[2:]) / 3
