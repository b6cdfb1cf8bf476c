"""A fused function on a Dask array, beside the same function under `map_overlap`."""

import numpy as np

import fusejit
from benchmarks.options import Options
from benchmarks.programs import CORE
from benchmarks.programs.core import harris
from benchmarks.race import Contender, progress, race
from benchmarks.report import Table, ratio, show


def padded_harris(image):
    return harris(np.pad(image, 2, mode="edge"))


def harris_by_map_overlap(image):
    return image.map_overlap(harris, depth=2, boundary="nearest", trim=False, dtype=image.dtype)


def table(options: Options) -> Table:
    progress("harris on a Dask array")
    (image,) = CORE["harris"].inputs(options.size)
    chunks = (len(image) // 4, -1)

    def on_chunks(function):
        import dask.array

        chunked = dask.array.from_array(image, chunks=chunks).persist()
        return Contender(lambda x: function(x).persist(), lambda: (chunked,), to_host=np.asarray)

    entries = {
        "map_overlap": lambda: on_chunks(harris_by_map_overlap),
        "fusejit": lambda: on_chunks(fusejit.fuse(padded_harris)),
    }
    plain, fused = race(entries, padded_harris(image)).values()
    row = ["harris", show(plain, "ms"), show(fused, "ms"), show(ratio(plain, fused), "x")]
    header = ["Workload", "map_overlap time", "fusejit time", "Speed-up"]
    note = f"Chunks of {chunks[0]} rows, on the threaded scheduler, with building the graph timed."
    return Table("Dask", header, [row], [note])
