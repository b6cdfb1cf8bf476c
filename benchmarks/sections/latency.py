"""What a call costs besides its kernels: dispatch, compiling, lowering and memory."""

import dataclasses
import tempfile
from statistics import median

import fusejit
from benchmarks import peers
from benchmarks.options import Options
from benchmarks.probes import extra_bytes, in_new_process, seconds
from benchmarks.programs import CORE
from benchmarks.programs.workload import Workload
from benchmarks.race import SETTLING_SECONDS, Contender, progress, race
from benchmarks.report import Table, show


def warm_call(options: Options) -> Table:
    progress("harris on 16 x 16")
    workload = dataclasses.replace(CORE["harris"], toy=(16, 16))
    inputs = workload.inputs("toy")
    forced = fusejit.fuse(workload.function, backend="cpu")
    entries = {
        "numpy": lambda: Contender(workload.function, lambda: inputs),
        "fusejit": lambda: Contender(
            fusejit.fuse(workload.function),
            lambda: inputs,
            settling_seconds=SETTLING_SECONDS[options.size],
        ),
        'fusejit, backend="cpu"': lambda: Contender(forced, lambda: inputs),
    }
    for peer in options.peers:
        if peer != "halide":  # its schedule needs rows of at least one vector
            entries[peer] = peers.entry(peer, workload, inputs, "cpu")
    times = race(entries, workload.function(*inputs))
    rows = [[name, show(seconds, "µs")] for name, seconds in times.items()]
    return Table("A warm call of harris on 16 x 16", ["Contender", "Time"], rows)


def first_calls(options: Options) -> Table:
    names, rows = list(options.chosen(CORE)), []
    for count, name in enumerate(names, 1):
        progress(f"first calls of {name} ({count} of {len(names)})")
        with tempfile.TemporaryDirectory() as cache:
            cold = in_new_process(_first_call, name, options.size, FUSEJIT_CACHE_DIR=cache)
            cached, new_shape, memory = in_new_process(
                _later_process, name, options.size, FUSEJIT_CACHE_DIR=cache
            )
        rows.append(
            [name, show(cold, "s"), show(cached, "s"), show(new_shape, "ms"), show(memory, "%")]
        )
    header = ["Workload", "Empty cache", "From the disk cache", "New shape", "Extra memory"]
    note = (
        "A first call is timed in a new process, after importing fusejit, and includes "
        "running the kernels. A new shape's cost is its first call less its second: the median of "
        "nine shapes with a 64th of the rows. Extra memory "
        "is the traced peak beyond arguments and results, as a share of the largest argument."
    )
    return Table("First calls and peak memory", header, rows, [note])


def _first_call(name: str, size) -> float:
    return seconds(fusejit.fuse(CORE[name].function, backend="cpu"), *CORE[name].inputs(size))


def _later_process(name: str, size) -> tuple[float, float, float]:
    workload = CORE[name]
    fused = fusejit.fuse(workload.function, backend="cpu")
    from_disk = seconds(fused, *workload.inputs(size))

    # On small arrays, since fresh pages for a large result take longer than finding its plan.
    shapes = (_lengthened(workload, size, extra, shrink=64) for extra in range(1, 10))
    new_shape = median(seconds(fused, *inputs) - seconds(fused, *inputs) for inputs in shapes)

    # Larger than any shape so far, so that no buffer kept from an earlier call can hide memory.
    inputs = _lengthened(workload, size, 7)
    memory = extra_bytes(fused, *inputs) / max(array.nbytes for array in inputs)
    return from_disk, new_shape, memory


def _lengthened(workload: Workload, size, extra: int, shrink: int = 1):
    first, *rest = getattr(workload, size)
    return dataclasses.replace(
        workload, **{size: (max(first // shrink, min(first, 32)) + extra, *rest)}
    ).inputs(size)
