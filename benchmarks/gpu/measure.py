"""One workload's figures on a device."""

import dataclasses
import time
from dataclasses import dataclass

import fusejit
from benchmarks import peers
from benchmarks.gpu import cupy_fuse
from benchmarks.programs import CORE
from benchmarks.programs.workload import Workload
from benchmarks.race import Absent, Contender, Times, race
from benchmarks.report import Figure
from benchmarks.results import new_bytes, total_bytes

PEERS = ("cupy", "cupy.fuse", "jax", "torch")
WARM_CALLS = 200


@dataclass(frozen=True)
class Result:
    times: Times  # of "fusejit", "copy" and the peers
    extra_memory: Figure  # beyond the results, as a share of the largest argument

    @property
    def best_peer(self) -> Figure:
        times = [self.times.get(peer) for peer in PEERS]
        return min((t for t in times if isinstance(t, float)), default=Absent.MISSING)


def measure(workload: Workload, device, peer_names) -> Result:
    xp, inputs = device.xp, workload.inputs(device.size)
    host_arrays = tuple(array.copy() for array in inputs)
    expected = workload.function(*host_arrays)
    fused = fusejit.fuse(workload.function, backend=device.backend)
    fused_by_cupy = cupy_fuse.forms(xp, device.fuse).get(workload.name)

    def copy():
        source, target = xp.ones((2, total_bytes((inputs, expected)) // 32 * 4), xp.float32)
        return Contender(xp.copyto, lambda: (target, source), checked=False)

    peer_entries = {
        "cupy": lambda: _on(device, peers.ported(workload.function, xp), inputs),
        "cupy.fuse": lambda: fused_by_cupy and _on(device, fused_by_cupy, inputs),
        "jax": peers.entry("jax", workload, inputs, device.name),
        "torch": peers.entry("torch", workload, inputs, device.name),
    }
    entries = {"fusejit": lambda: _on(device, fused, inputs), "copy": copy}
    times = race(entries | {p: peer_entries[p] for p in peer_names}, expected, device.clock)
    if isinstance(times["fusejit"], Absent):
        return Result(times, times["fusejit"])

    # A new decorator holds no buffers from the race, and finds its kernels already loaded.
    again = _on(device, fusejit.fuse(workload.function, backend=device.backend), inputs)
    taken = device.bytes_taken(lambda: again.function(*again.arguments()))
    extra = taken - new_bytes(expected, host_arrays)
    return Result(times, extra / max(array.nbytes for array in inputs))


def warm_call(device) -> Figure:
    """The host's time for one call on small device arrays, without waiting for the device."""
    workload = dataclasses.replace(CORE["harris"], toy=(16, 16))
    inputs = workload.inputs("toy")
    fused = fusejit.fuse(workload.function, backend=device.backend)

    def host_clock(contender: Contender) -> float:
        arguments = contender.arguments()
        device.synchronize()
        start = time.perf_counter()
        for _ in range(WARM_CALLS):
            contender.function(*arguments)
        return (time.perf_counter() - start) / WARM_CALLS

    entries = {"fusejit": lambda: _on(device, fused, inputs)}
    return race(entries, workload.function(*inputs), host_clock)["fusejit"]


def _on(device, function, inputs) -> Contender:
    arrays = tuple(device.xp.array(array) for array in inputs)
    return Contender(function, lambda: arrays, to_host=device.to_host)
