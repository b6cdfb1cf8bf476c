"""One stencil in five schedules, from naive to tiled, double-buffered and vectorised.

Run `python examples/tutorial.py`. Each lesson prints its schedule and the CUDA kernel that comes
of it, then checks that kernel against NumPy. No GPU is needed.
"""

import inspect

import numpy as np

import fusejit


def blur(image):
    rows = (image[:, :-2] + image[:, 1:-1] + image[:, 2:]) / 3
    return (rows[:-2] + rows[1:-1] + rows[2:]) / 3


def tile(out, height, width):
    i, j = out.axes
    ib, it = out.split(i, height)
    jb, jt = out.split(j, width)
    out.reorder(ib, jb, it, jt)
    return ib, jb, it, jt


def naive(s):
    """One thread for each pixel. It works out three values of `rows`, as its neighbours do."""
    out = s.outputs[0]
    ib, jb, it, jt = tile(out, 8, 32)
    out.bind({ib: "blockIdx.y", jb: "blockIdx.x", it: "threadIdx.y", jt: "threadIdx.x"})
    s["rows"].inline()


def tiled(s):
    """A block computes `rows` once, into shared memory. The halo and the barrier are inferred."""
    out, rows = s.outputs[0], s["rows"]
    ib, jb, it, jt = tile(out, 8, 32)
    out.bind({ib: "blockIdx.y", jb: "blockIdx.x", it: "threadIdx.y", jt: "threadIdx.x"})
    rows.compute_at(out, jb, memory="shared")
    rows.bind(dict(zip(rows.axes, ["threadIdx.y", "threadIdx.x"], strict=True)))


def double_buffered(s):
    """A block walks along a row of tiles, and fetches the next one while it works on this one."""
    out, image = s.outputs[0], s.cache("image")
    ib, jb, it, jt = tile(out, 8, 32)
    out.bind({ib: "blockIdx.x", it: "threadIdx.y", jt: "threadIdx.x"})
    image.compute_at(out, jb, memory="shared")
    image.bind(dict(zip(image.axes, ["threadIdx.y", "threadIdx.x"], strict=True)))
    image.double_buffer()


def vectorised(s):
    """Each thread takes four neighbouring pixels, and moves them in vectors of up to 128 bits."""
    out, image = s.outputs[0], s.cache("image")
    ib, jb, it, jt = tile(out, 8, 128)
    thread, lane = out.split(jt, 4)
    out.bind({ib: "blockIdx.x", it: "threadIdx.y", thread: "threadIdx.x"})
    out.vectorize(lane)
    image.compute_at(out, jb, memory="shared")
    image.double_buffer()
    thread, lane = image.split(image.axes[1], 4)
    image.bind({image.axes[0]: "threadIdx.y", thread: "threadIdx.x"})
    image.vectorize(lane)


def sliding(s):
    """No shared memory at all: a thread walks down a column, with three `rows` in registers."""
    out, rows = s.outputs[0], s["rows"]
    ib, jb, it, jt = tile(out, 16, 128)
    out.reorder(jt, it)
    out.bind({ib: "blockIdx.y", jb: "blockIdx.x", jt: "threadIdx.x"})
    rows.compute_at(out, it)
    rows.store_at(out, jt)


LESSONS = [naive, tiled, double_buffered, vectorised, sliding]


def main():
    image = np.random.default_rng(0).random((21, 300), np.float32)
    for number, schedule in enumerate(LESSONS, 1):
        # The checker runs the GPU's kernel on any machine, and looks for races and bad accesses.
        fused = fusejit.fuse(blur, backend="checker", schedule=schedule, strict=True)
        (kernel,) = fused.explain(image).kernels
        print(f"{f' {number}. {schedule.__name__} ':=^100}\n")
        print(inspect.getsource(schedule))
        print(f"# grid {kernel.grid}, block {kernel.block}, {kernel.shared_bytes} shared bytes")
        for name, buffer in kernel.buffers.items():
            print(f"# {name}: {buffer.shape} in {buffer.memory} memory")
        print(kernel.source)
        np.testing.assert_array_equal(fused(image), blur(image))
        print("The result equals NumPy's, bit for bit.\n")


if __name__ == "__main__":
    main()
