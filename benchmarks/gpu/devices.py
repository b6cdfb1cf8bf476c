"""Where the GPU benchmark's arrays live and how it reads the time."""

import numpy as np

from benchmarks.probes import traced
from benchmarks.race import Contender, wall_clock

CALLS_PER_TIMING = 10


class Cuda:
    """The current GPU, through CuPy."""

    name, backend, size = "cuda", "cuda", "gpu"

    def __init__(self):
        import cupy

        self.xp, self.fuse, self.to_host = cupy, cupy.fuse, cupy.asnumpy
        self._device = cupy.cuda.Device()
        properties = cupy.cuda.runtime.getDeviceProperties(self._device.id)
        self.description = (
            f"{properties['name'].decode()}, {properties['l2CacheSize'] >> 20} MiB L2"
        )

    def synchronize(self) -> None:
        self._device.synchronize()

    def clock(self, contender: Contender) -> float:
        """Seconds for each of several calls queued between two device events.

        JAX has a stream of its own, so its `wait` holds the second event back until it is done.
        """
        cuda, arguments = self.xp.cuda, contender.arguments()
        start, stop = cuda.Event(), cuda.Event()
        self.synchronize()
        start.record()
        for _ in range(CALLS_PER_TIMING):
            result = contender.function(*arguments)
        contender.wait(result)
        stop.record()
        stop.synchronize()
        return cuda.get_elapsed_time(start, stop) / 1e3 / CALLS_PER_TIMING

    def bytes_taken(self, call) -> int:
        """How far free memory falls over a call. Pools keep what they free, so it is the peak."""
        self.synchronize()
        self.xp.get_default_memory_pool().free_all_blocks()
        free_before, _ = self._device.mem_info
        call()
        free_after, _ = self._device.mem_info
        return free_before - free_after


class Host:
    """NumPy in CuPy's place, to try the harness at toy sizes on a machine with no GPU."""

    name, backend, size = "cpu", "cpu", "toy"
    description = "A dry run on the CPU at toy sizes: these are not GPU figures"
    xp = np
    to_host = staticmethod(np.asarray)
    clock = staticmethod(wall_clock)

    def fuse(self):
        return lambda function: function

    def synchronize(self) -> None:
        """Host calls have finished when they return."""

    def bytes_taken(self, call) -> int:
        _, peak = traced(call)
        return peak
