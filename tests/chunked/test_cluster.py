"""A real cluster of two worker processes on loopback."""

import os
import time

import numpy as np
import pytest

import fusejit
from tests.chunked.helpers import da, random

distributed = pytest.importorskip("distributed")


def relax(u):
    for _ in range(12):
        u = 0.5 * (np.roll(u, 1, 0) + np.roll(u, -1, 0))
    return u / u.max()


def held_until(block, gate, block_id=None):
    """The later blocks wait, so that a worker can be lost while the work is half done."""
    while block_id[0] >= 12 and not gate.exists():
        time.sleep(0.02)
    return block


def test_a_worker_is_lost_midway(tmp_path):
    gate, data = tmp_path / "open", random(160, 8)
    u = da.from_array(data, (10, 8)).map_blocks(held_until, gate, meta=data)
    result = fusejit.fuse(relax, backend="cpu", strict=True)(u)
    options = {"host": "127.0.0.1", "dashboard_address": None, "local_directory": tmp_path}
    cluster = distributed.LocalCluster(n_workers=2, threads_per_worker=6, **options)
    with cluster, distributed.Client(cluster) as client:
        future = client.compute(result, optimize_graph=False)
        deadline, holders = time.monotonic() + 300, []
        while not holders:
            assert time.monotonic() < deadline
            time.sleep(0.1)
            held = client.has_what().items()
            holders = [at for at, keys in held if any("relax" in str(key) for key in keys)]
        (victim,) = (w for w in cluster.workers.values() if w.worker_address == holders[0])
        assert not future.done()
        os.kill(victim.pid, 9)
        gate.touch()
        np.testing.assert_array_equal(future.result(timeout=300), relax(data))
        assert holders[0] not in client.scheduler_info()["workers"]


@pytest.mark.parametrize(
    "settings",
    [
        pytest.param({"rows": 96, "columns": 64, "band": 32, "memory_limit": 1 << 30}, id="small"),
        pytest.param({}, marks=pytest.mark.slow, id="larger than memory"),
    ],
)
def test_the_zarr_example(settings, capsys):
    pytest.importorskip("zarr")
    from examples import zarr_stream

    zarr_stream.main(**settings)
    assert "no seam" in capsys.readouterr().out
