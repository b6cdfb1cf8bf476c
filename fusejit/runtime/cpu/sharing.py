"""How many threads a launch is worth, and how many tasks each takes at a time."""

import os

from fusejit.runtime.cpu.plan import Job
from fusejit.runtime.cpu.quota import cores_allowed

MOST_THREADS = 256

# In units of `KernelCode.work`. A run must repay waking the pool, and each thread's share of a
# launch must repay handing it over.
_LEAST_SHARED_RUN = 1_000_000
_LEAST_SHARE = 30_000

# Smaller chunks even out the threads' finishing times, but each is claimed atomically.
_LEAST_CHUNK = 100_000
_MOST_CHUNKS = 16


def thread_count() -> int:
    """`NUMBA_NUM_THREADS`, or the number of cores that this process may use."""
    setting = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    if not setting:
        has_affinity = hasattr(os, "sched_getaffinity")
        cores = len(os.sched_getaffinity(0)) if has_affinity else os.cpu_count() or 1
        return int(min(cores, cores_allowed(), MOST_THREADS))
    if not setting.isdecimal() or int(setting) < 1:
        raise ValueError(f"NUMBA_NUM_THREADS must be a positive integer, not {setting!r}")
    return min(int(setting), MOST_THREADS)


def threads_for_run(work: int, in_loop: bool = False) -> int:
    """Within a native loop, the pool is awake from the trip before."""
    return thread_count() if in_loop or work >= _LEAST_SHARED_RUN else 1


def threads_for_launch(job: Job, available: int) -> int:
    return max(1, min(available, job.tasks, job.work // _LEAST_SHARE))


def chunk_size(job: Job, threads: int) -> int:
    chunks = max(1, min(_MOST_CHUNKS, job.work // (threads * _LEAST_CHUNK)))
    return -(-job.tasks // (threads * chunks))
