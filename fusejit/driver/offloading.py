"""With no `backend`, sends work on host arrays to the GPU if that repays the copies.

The choice follows from the work and its sizes, never from a clock or from earlier calls, since
the two processors may round a sum or a math function differently.
"""

from collections.abc import Callable, Sequence
from functools import cache
from typing import Any

from fusejit.backends import Executable, gpu_obstacle
from fusejit.frontend.recorder import Segment
from fusejit.frontend.tape.estimates import estimate
from fusejit.frontend.tape.scans import Scan
from fusejit.frontend.tape.sums import Histogram
from fusejit.frontend.tape.trace import Role, statements
from fusejit.runtime.cpu.sharing import thread_count

# Estimates in seconds, none of them measured: a byte to or from pageable memory, a launch,
# and the least that is worth starting a GPU for.
COPIED_BYTE, LAUNCH, LEAST_SAVING = 1.25e-10, 5e-6, 5e-2
# The GPU's kernels take time too.
MARGIN = 2


def repays_copies(segment: Segment) -> bool:
    trace = segment.key.trace
    # These were recorded within the CPU's limits, which are far wider than a GPU's.
    if any(
        isinstance(statement.operation, Histogram | Scan)
        for statement, _ in statements(trace.parts)
    ):
        return False
    copied = sum(
        form.size * form.dtype.itemsize * (1 + (slot in segment.key.written))
        for slot, form, _ in segment.key.regions
        if trace.slots[slot].role is not Role.TEMPORARY
    )
    overhead = COPIED_BYTE * copied + LAUNCH * segment.operations
    return estimate(segment.key).kernels / thread_count() > MARGIN * overhead + LEAST_SAVING


class Offloaded:
    """The caller did not ask for the GPU, so the CPU steps in if it is full or has been forked."""

    def __init__(self, on_gpu: Executable, for_cpu: Callable[[], Executable]) -> None:
        self._on_gpu, self._for_cpu = on_gpu, cache(for_cpu)

    def run(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> None:
        if not gpu_obstacle():
            try:
                return self._on_gpu.run(buffers, scalars)
            except MemoryError:
                # All memory is found before the first launch, so nothing has been written.
                pass
        return self._for_cpu().run(buffers, scalars)
