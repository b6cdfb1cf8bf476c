"""How many threads a launch is worth, and how many tasks each takes at a time."""

import os
from collections.abc import Sequence

from fusejit.runtime.cpu.plan import Job
from fusejit.runtime.cpu.quota import cores_allowed

MOST_THREADS = 256

# In units of `KernelCode.work`. A run must repay waking the pool, and each thread's share of a
# launch must repay handing it over.
_LEAST_SHARED_RUN = 1_000_000
_LEAST_SHARE = 30_000
# Where one thread does this part of the work anyway, sharing the rest moves the arrays between
# cores at each launch. That needs a larger share to repay it.
_SERIAL_PART, _LEAST_SHARE_AMONG_SERIAL = 0.25, 120_000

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


def threads_for_launches(jobs: Sequence[Job], available: int) -> list[int]:
    def threads(least_share: int) -> list[int]:
        return [max(1, min(available, job.tasks, job.work // least_share)) for job in jobs]

    counts = threads(_LEAST_SHARE)
    serial = sum(job.work for job, count in zip(jobs, counts, strict=True) if count == 1)
    is_mixed = serial >= _SERIAL_PART * sum(job.work for job in jobs)
    return threads(_LEAST_SHARE_AMONG_SERIAL) if is_mixed else counts


def chunk_size(job: Job, threads: int) -> int:
    chunks = max(1, min(_MOST_CHUNKS, job.work // (threads * _LEAST_CHUNK)))
    return -(-job.tasks // (threads * chunks))
