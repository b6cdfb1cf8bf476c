"""The `cpu` backend: a plan, loaded into this process."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from fusejit.allocation import LEAST_RECYCLED_BYTES, large_array
from fusejit.codegen import machine
from fusejit.runtime import counters
from fusejit.runtime.cpu import layout, sharing
from fusejit.runtime.cpu.plan import CpuPlan
from fusejit.runtime.cpu.pool import shared_pool

_BYTE = np.dtype(np.uint8)

# What the least launch costs, in units of `KernelCode.work`.
_LAUNCH_WORK = 200


class CpuExecutable:
    """A whole run is one native call, apart from a few pauses a second for signals.

    Native code may make that call itself, for as long as this object lives: after `start_threads`,
    `run_program(pool_address, address, objects, at)`, with a workspace of `workspace_bytes`.
    """

    def __init__(self, plan: CpuPlan) -> None:
        self.plan = plan
        self._pool = shared_pool()
        self._code = {job.code: machine.load(job.code) for job in plan.jobs}
        self._words = np.array(plan.words, np.int64)
        self._threads, scratch_bytes = 1, 0
        available = sharing.threads_for_run(plan.work, plan.in_loop)
        counts = sharing.threads_for_launches(plan.jobs, available)
        for job, threads in zip(plan.jobs, counts, strict=True):
            self._threads = max(self._threads, threads)
            scratch_bytes = max(scratch_bytes, threads * job.scratch_bytes)
            words = self._words[plan.frame_start + job.word :]
            words[layout.ENTRY] = self._code[job.code].address("entry")
            words[layout.TASKS], words[layout.THREADS] = job.tasks, threads
            words[layout.CHUNK] = sharing.chunk_size(job, threads)
            words[layout.COST] = min(job.work // threads + _LAUNCH_WORK, 1 << 60)
            words[layout.SCRATCH_STEP] = job.scratch_bytes
        self.workspace_bytes = plan.workspace_bytes + scratch_bytes
        is_large = self.workspace_bytes >= LEAST_RECYCLED_BYTES
        self._allocate: Any = large_array if is_large else np.empty
        self.address: int = self._words.__array_interface__["data"][0]
        self.pool_address = self._pool.address
        self.run_program_address = self._pool.run_program_address

    def start_threads(self) -> None:
        """Without them, as in a child that has just forked, the caller runs every task."""
        if self._threads > self._pool.size:
            self._pool.grow(self._threads)

    def run(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> None:
        plan, pool = self.plan, self._pool
        if self._threads > pool.size:
            pool.grow(self._threads)
        numbers = plan.scalars and [kind(scalars[slot]) for slot, kind in plan.scalars]
        objects = (self._allocate(self.workspace_bytes, _BYTE), *numbers, *buffers)
        counters.launches.add(plan.launches)
        at = 0
        while at := pool.run_program(pool.address, self.address, objects, at):
            pass
