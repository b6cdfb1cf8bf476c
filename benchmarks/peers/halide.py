"""Halide, with CPU schedules tuned by hand for the three stencil pipelines.

Halide lists the contiguous axis first, so f[x, y] is NumPy's f[y, x].
"""

import halide as hl
import numpy as np

from benchmarks.race import Contender

TARGET = hl.get_jit_target_from_environment()
LANES = TARGET.natural_vector_size(hl.Float(32))
x, y, z, strip, row, lane, twin = map(hl.Var, ("x", "y", "z", "strip", "row", "lane", "twin"))


def stage(expression, axes=(x, y)):
    function = hl.Func()
    function[axes] = expression
    return function


def slide(buffer, out, level):
    """Keep only the few rows of `buffer` that `out` needs as it moves down one `level`."""
    buffer.store_at(out, level).compute_at(out, row).vectorize(x, LANES).align_storage(x, LANES)


def blur(strip_rows, image):
    third = hl.f32(1 / 3)
    rows = stage((image[x, y] + image[x + 1, y] + image[x + 2, y]) * third)
    out = stage((rows[x, y] + rows[x, y + 1] + rows[x, y + 2]) * third)
    out.split(y, strip, row, strip_rows).parallel(strip).vectorize(x, LANES)
    slide(rows, out, strip)
    return out


def harris(strip_rows, image):
    def sobel(difference):
        return stage((difference(0) + 2 * difference(1) + difference(2)) * hl.f32(1 / 12))

    def box3(a, b):
        products = [a[x + i, y + j] * b[x + i, y + j] for j in range(3) for i in range(3)]
        return sum(products[1:], products[0])

    ix = sobel(lambda k: image[x + 2, y + k] - image[x, y + k])
    iy = sobel(lambda k: image[x + k, y + 2] - image[x + k, y])
    sxx, syy, sxy = box3(ix, ix), box3(iy, iy), box3(ix, iy)
    trace = sxx + syy
    out = stage(sxx * syy - sxy * sxy - hl.f32(0.04) * trace * trace)
    out.split(y, strip, row, strip_rows).parallel(strip)
    # Two rows at once share their loads and products.
    out.tile(x, row, lane, twin, LANES, 2).vectorize(lane).unroll(twin)
    slide(ix, out, strip)
    slide(iy, out, strip)
    ix.compute_with(iy, x)
    return out


def horizontal_diffusion(_, u, coeff):
    def at(dx, dy):
        return u[x + dx, y + dy, z]

    def limited(flux, slope):
        return stage(hl.select(flux * slope > 0, hl.f32(0), flux), axes)

    axes = (x, y, z)
    lap = stage(4 * at(1, 1) - (at(1, 2) + at(1, 0) + at(2, 1) + at(0, 1)), axes)
    fx = limited(lap[x + 1, y + 1, z] - lap[x, y + 1, z], at(2, 2) - at(1, 2))
    fy = limited(lap[x + 1, y + 1, z] - lap[x + 1, y, z], at(2, 2) - at(2, 1))
    outflow = fx[x + 1, y, z] - fx[x, y, z] + fy[x, y + 1, z] - fy[x, y, z]
    out = stage(at(2, 2) - coeff[x + 2, y + 2, z] * outflow, axes)
    out.rename(y, row).parallel(z).vectorize(x, LANES)
    slide(lap, out, z)
    return out


# Each pipeline, and how much shorter its output is than its input on the last two axes.
PIPELINES = {
    "blur": (blur, 2),
    "harris": (harris, 4),
    "horizontal_diffusion": (horizontal_diffusion, 4),
}


def contender(workload, inputs, device):
    if workload.name not in PIPELINES:
        return None
    define, margin = PIPELINES[workload.name]
    parameters = [hl.ImageParam(hl.Float(32), array.ndim) for array in inputs]
    *planes, height, width = inputs[0].shape
    strip_rows = min(256, height // 4 * 2)
    compiled = define(strip_rows, *parameters).compile_to_callable(parameters, TARGET)

    def function(*arrays):
        out = np.empty((*planes, height - margin, width - margin), np.float32)
        compiled(*arrays, out)
        return out

    arrays = tuple(array.copy() for array in inputs)
    return Contender(function, lambda: arrays)
