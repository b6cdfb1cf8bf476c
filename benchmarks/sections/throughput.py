"""Large arrays: fusejit beside NumPy, the other compilers and a plain copy."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np

import fusejit
from benchmarks import peers
from benchmarks.options import Options
from benchmarks.probes import in_new_process
from benchmarks.programs import CORE, FURTHER, WORKLOADS
from benchmarks.programs.workload import Workload
from benchmarks.race import SETTLING_SECONDS, Absent, Contender, Times, progress, race
from benchmarks.report import Bars, Table, mean_ratio, ratio, show
from benchmarks.results import total_bytes

# glibc's malloc with huge pages and one heap that never shrinks: no call meets a page fault.
TUNED_MALLOC = ":".join(
    f"glibc.malloc.{setting}"
    for setting in ("hugetlb=1", "arena_max=1", "mmap_max=0", f"trim_threshold={2**40}")
)


def core(options: Options) -> Table:
    workloads, rows, notes, charts = list(options.chosen(CORE)), [], [], []
    for malloc in options.mallocs:
        measure = partial(measure_all, workloads, options.size, options.peers, malloc)
        tuned = malloc == "tuned"
        races = in_new_process(measure, GLIBC_TUNABLES=TUNED_MALLOC) if tuned else measure()
        rows += [[name, malloc, *cells] for name, *cells in _rows(races, options.peers)]
        speedups = _speedups(races, options.peers)
        charts.append(Bars(f"Speed-up over NumPy, {malloc} malloc", speedups))
        if leads := _leads(races, options.peers):
            notes.append(
                f"Each peer's time over fusejit's, in geometric mean, with {malloc} malloc: "
                f"{', '.join(leads)}."
            )
    header = ["Workload", "malloc", *_header(options.peers)]
    return Table("The core workloads", header, rows, [_COLUMNS, *notes], charts)


def further(options: Options) -> Table:
    races = measure_all(list(options.chosen(FURTHER)), options.size, (), "default")
    return Table("Further workloads", ["Workload", *_header(())], _rows(races, ()))


def measure_all(names, size, peer_names, malloc) -> dict[str, Times]:
    races = {}
    for count, name in enumerate(names, 1):
        progress(f"{name}, {malloc} malloc ({count} of {len(names)})")
        races[name] = _measure(WORKLOADS[name], size, peer_names)
    return races


def _on_own_arrays(function, inputs, settling_seconds=0.0) -> Contender:
    arrays = tuple(array.copy() for array in inputs)
    return Contender(function, lambda: arrays, settling_seconds=settling_seconds)


def _measure(workload: Workload, size, peer_names) -> Times:
    inputs = workload.inputs(size)
    expected = _on_own_arrays(workload.function, inputs).result()
    threads = os.cpu_count()
    with ThreadPoolExecutor(threads) as pool:
        entries = {
            "numpy": lambda: _on_own_arrays(workload.function, inputs),
            "fusejit": lambda: _on_own_arrays(
                fusejit.fuse(workload.function), inputs, SETTLING_SECONDS[size] / 2
            ),
            **{peer: peers.entry(peer, workload, inputs, "cpu") for peer in peer_names},
            "copy": lambda: _copy(total_bytes((inputs, expected)), pool, threads),
        }
        return race(entries, expected)


def _copy(moved_bytes: int, pool: ThreadPoolExecutor, threads: int) -> Contender:
    """A copy on every core that reads and writes `moved_bytes` in all."""
    sources, targets = np.ones((2, threads, moved_bytes // (2 * threads)), np.uint8)
    return Contender(lambda: list(pool.map(np.copyto, targets, sources)), tuple, checked=False)


_COLUMNS = (
    "After the two times comes each compiler's speed-up over NumPy. The share of copy bandwidth "
    "is the time to copy as many bytes as the arguments and results hold, on every core and into "
    "memory already in use, over fusejit's time."
)


def _header(peer_names) -> list[str]:
    return ["NumPy time", "fusejit time", "fusejit", *peer_names, "Share of copy"]


def _speedups(races: dict[str, Times], peer_names) -> dict[str, dict]:
    compilers = ("fusejit", *peer_names)
    figures = {
        name: {compiler: ratio(times["numpy"], times[compiler]) for compiler in compilers}
        for name, times in races.items()
    }
    means = {c: mean_ratio(races.values(), "numpy", c) for c in compilers}
    return figures | {"geometric_mean": means}


def _rows(races: dict[str, Times], peer_names) -> list[list[str]]:
    rows = []
    for name, speedups in _speedups(races, peer_names).items():
        middle = [show(speedup, "x") for speedup in speedups.values()]
        if times := races.get(name):
            first = [name, show(times["numpy"], "ms"), show(times["fusejit"], "ms")]
            rows.append([*first, *middle, show(ratio(times["copy"], times["fusejit"]), "%")])
        else:
            rows.append(["Geometric mean", "", "", *middle, ""])
    return rows


def _leads(races: dict[str, Times], peer_names) -> list[str]:
    leads = []
    for peer in peer_names:
        if entered := [times for times in races.values() if times[peer] is not Absent.NOT_WRITTEN]:
            lead = show(mean_ratio(entered, peer, "fusejit"), "x")
            leads.append(f"{peer} {lead} ({len(entered)} of {len(races)} workloads)")
    return leads
