"""The `cuda` backend."""

import time
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

from fusejit.codegen.cuda.shared_memory import shared_layout
from fusejit.codegen.dialect import parse_kernel, shared_arrays
from fusejit.emit.code import KernelCode, Launches, Repeat
from fusejit.ir.index import Var
from fusejit.ir.program import Array
from fusejit.runtime import counters
from fusejit.runtime.compiled import compiled
from fusejit.runtime.cuda import elements
from fusejit.runtime.cuda.arguments import Frame, FrameLayout
from fusejit.runtime.cuda.assemble import gpu_key
from fusejit.runtime.cuda.calls import is_capturing, outside_captures
from fusejit.runtime.cuda.device import Device, Function, current_device
from fusejit.runtime.cuda.residency import Residency, Twin
from fusejit.runtime.limits import check_launch
from fusejit.runtime.memory import address_of, plan_workspace
from fusejit.runtime.steps import Steps, counter_values, kernels, launch_count

# A graph holds about this many launches, and repays its making if it is launched so many times.
_GRAPH_LAUNCHES = 32
_LEAST_GRAPH_USES = 4

# A loop waits for the device after this much work, so that Ctrl-C is not stuck behind a long
# queue. In units of `KernelCode.work`, like the cost of the least launch.
_WORK_BETWEEN_WAITS = 10**11
_LAUNCH_WORK = 10**7


class CudaExecutable:
    def __init__(self, launches: Launches) -> None:
        self._steps = launches.steps
        self._launches = launch_count(launches.steps)
        self._workspace = plan_workspace(launches)
        self._workspace_size = self._workspace.size
        self._layout = layout = FrameLayout(launches, self._workspace)
        parameters = [parameter for kernel in layout.tables for parameter in kernel.parameters]
        written = {p.value for p in parameters if p.written and isinstance(p.value, Array)}
        self._arrays = [(elements.of_array(a), a in written) for a in layout.arrays]
        self.slots = [array.slot for array in layout.arrays]
        # With no loop, the extents and the table of each launch are worked out once, here.
        self._straight = None
        once = [step for step in self._steps if not isinstance(step, Repeat)]
        if len(once) == len(self._steps):
            self._straight = [(k, k.grid + k.block, layout.tables[k]) for k in once if all(k.grid)]
        self._functions: dict[Device, dict[KernelCode, Function]] = {}
        self._functions_on(current_device())

    def run(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> None:
        residency = Residency(current_device())
        self.run_with(residency, buffers, scalars)
        residency.close()

    def run_with(
        self, residency: Residency, buffers: Sequence[Any], scalars: Sequence[Any]
    ) -> None:
        """Leaves the results on the device. All memory is found before anything is launched.

        A buffer may also be an integer, which is the address of an array on the device.
        """
        addresses, twins = self._place(residency, buffers)
        with residency.device:
            self.launch(residency.device, residency.stream, residency.keep, addresses, scalars)
        if twins:
            residency.return_loans(twins)

    def launch(
        self,
        device: Device,
        stream: int,
        keep: object,
        addresses: Sequence[int],
        scalars: Sequence[Any],
    ) -> None:
        """Inside `with device:`, on the arrays of `slots` at these addresses."""
        functions = self._functions.get(device) or self._functions_on(device)
        size = self._workspace_size
        workspace = device.pool.allocate(size, stream, keep) if size else None
        frame = self._layout.filled_frame(workspace.address if workspace else 0, addresses, scalars)
        counters.launches.add(self._launches)
        if self._straight is None:
            _Issuer(device, functions, self._layout, frame, stream).issue(self._steps, stream, {})
            return
        for kernel, extents, table in self._straight:
            functions[kernel].launch(extents, stream, frame.address + table)

    def addresses_in(self, twins: Sequence[Twin], pointers: Sequence[int]) -> list[int]:
        """For `launch`, given the twins of `slots`, and the host's addresses by slot."""
        for twin, slot, (where, is_written) in zip(twins, self.slots, self._arrays, strict=True):
            if is_written:
                twin.note_written(where.at(pointers[slot]))
        return [pointers[slot] + twin.shift for twin, slot in zip(twins, self.slots, strict=True)]

    def seconds(self, buffers: Sequence[Any], scalars: Sequence[Any]) -> float:
        residency = Residency(current_device())
        self._place(residency, buffers)
        start = time.perf_counter()
        self.run_with(residency, buffers, scalars)
        with residency.device:
            residency.device.wait(residency.stream)
        seconds = time.perf_counter() - start
        residency.close()
        return seconds

    def _place(self, residency: Residency, buffers: Sequence[Any]) -> tuple[list[int], list[Twin]]:
        """The device address of each array, and the twins of those that are on the host."""
        addresses = [buffers[slot] for slot in self.slots]
        hosts = {
            position: (array, self._arrays[position][0].at(address_of(array)))
            for position, array in enumerate(addresses)
            if type(array) is not int
        }
        twins = residency.place(list(hosts.values())) if hosts else []
        for (position, (_, where)), twin in zip(hosts.items(), twins, strict=True):
            addresses[position] = where.address + twin.shift
            if self._arrays[position][1]:
                twin.note_written(where)
        return addresses, twins

    def _functions_on(self, device: Device) -> dict[KernelCode, Function]:
        if device not in self._functions:
            with device, outside_captures():
                self._functions[device] = {k: _load(k, device) for k in self._layout.tables}
        return self._functions[device]


def _load(kernel: KernelCode, device: Device) -> Function:
    shared = shared_layout(shared_arrays(parse_kernel(kernel.source)))
    check_launch(kernel, shared.size)

    def build() -> bytes:
        from fusejit.codegen.cuda.compiler import build_cubin

        name, cubin = build_cubin(kernel, device.cc)
        counters.compiles.add()
        return name.encode() + b"\n" + cubin

    def load(entry: bytes) -> Function:
        name, _, cubin = entry.partition(b"\n")
        return Function(device, cubin, name.decode(), shared.dynamic_bytes)

    return compiled("cubin " + gpu_key(kernel, device.cc), build, load, where=device)


class _Issuer:
    """Queues the launches of one run. The driver copies each one's arguments at once."""

    def __init__(
        self,
        device: Device,
        functions: Mapping[KernelCode, Function],
        layout: FrameLayout,
        frame: Frame,
        stream: int,
    ) -> None:
        self._device, self._functions, self._layout, self._frame = device, functions, layout, frame
        self._queued_work = 0
        # The caller's graph can hold neither a wait nor the launch of another graph.
        self._is_captured = is_capturing(stream)

    def issue(self, steps: Steps, stream: int, values: Mapping[Var, int]) -> None:
        for step in steps:
            if isinstance(step, Repeat):
                self._repeat(step, stream, values)
            else:
                self._launch(step, stream, values)

    def _launch(self, kernel: KernelCode, stream: int, values: Mapping[Var, int]) -> None:
        if all(kernel.grid):
            self._layout.set_counters(self._frame, kernel, values)
            table = self._frame.address + self._layout.tables[kernel]
            self._functions[kernel].launch(kernel.grid + kernel.block, stream, table)

    def _repeat(self, repeat: Repeat, stream: int, values: Mapping[Var, int]) -> None:
        trips = counter_values(repeat)
        work = sum((kernel.work + _LAUNCH_WORK) * times for kernel, times in kernels(repeat.body))
        if not self._is_captured and (batch := self._trips_in_a_graph(repeat, work)):
            batches = len(trips) // batch
            with self._device.graph(partial(self._unrolled, repeat, batch, values)) as launch:
                for _ in range(batches):
                    launch(stream)
                    self._pace(batch * work, stream)
            trips = trips[batches * batch :]
        for trip in trips:
            self.issue(repeat.body, stream, {**values, repeat.counter: trip})
            self._pace(work, stream)

    def _trips_in_a_graph(self, repeat: Repeat, work: int) -> int:
        """Zero unless the loop is long and innermost, and launches the same on every trip."""
        for step in repeat.body:
            if isinstance(step, Repeat) or any(
                repeat.counter in slopes for _, _, slopes in self._layout.counted[step]
            ):
                return 0
        batch = min(
            -(-_GRAPH_LAUNCHES // max(len(repeat.body), 1)), _WORK_BETWEEN_WAITS // max(work, 1)
        )
        return batch if len(counter_values(repeat)) >= _LEAST_GRAPH_USES * batch else 0

    def _unrolled(self, repeat: Repeat, trips: int, values: Mapping[Var, int], stream: int) -> None:
        self.issue(repeat.body * trips, stream, values)

    def _pace(self, work: int, stream: int) -> None:
        self._queued_work += work
        if self._queued_work > _WORK_BETWEEN_WAITS and not self._is_captured:
            self._queued_work = 0
            self._device.wait(stream)
