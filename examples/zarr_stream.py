"""Finds the slope of a landscape that is larger than the workers' memory, from Zarr to Zarr."""

import tempfile
from pathlib import Path

import dask.array as da
import numpy as np
from distributed import Client, LocalCluster

import fusejit

WORKERS = 2


def smoothed(height):
    padded = np.pad(height, 1, mode="edge")
    rows = padded[:, :-2] + padded[:, 1:-1] + padded[:, 2:]
    return (rows[:-2] + rows[1:-1] + rows[2:]) / 9


@fusejit.fuse
def slope(height):
    padded = np.pad(smoothed(height), 1, mode="edge")
    north = (padded[2:, 1:-1] - padded[:-2, 1:-1]) / 2
    east = (padded[1:-1, 2:] - padded[1:-1, :-2]) / 2
    return np.sqrt(north * north + east * east)


def landscape(rows, columns, band):
    y = da.arange(rows, chunks=band, dtype=np.float32)[:, None]
    x = np.arange(columns, dtype=np.float32)
    return np.floor(40 * np.sin(y / 300) * np.cos(x / 200))


def main(rows=131_072, columns=4096, band=512, memory_limit=512 << 20):
    cluster = LocalCluster(
        n_workers=WORKERS,
        threads_per_worker=1,
        memory_limit=memory_limit,
        host="127.0.0.1",
        dashboard_address=None,
    )
    with cluster, Client(cluster), tempfile.TemporaryDirectory() as folder:
        heights, slopes = Path(folder, "heights.zarr"), Path(folder, "slopes.zarr")
        landscape(rows, columns, band).to_zarr(heights)
        height = da.from_zarr(heights)
        print(f"{height.nbytes >> 20} MiB on {WORKERS} workers of {memory_limit >> 20} MiB each")

        slope(height).to_zarr(slopes)

        # Plain NumPy on two whole bands gives the rows on both sides of the seam between them.
        expected = slope.__wrapped__(height[: 2 * band].compute())[:-2]
        np.testing.assert_array_equal(da.from_zarr(slopes)[: 2 * band - 2].compute(), expected)
        print("The first two bands match NumPy, with no seam")


if __name__ == "__main__":
    main()
