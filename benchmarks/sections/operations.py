"""One operation at a time on one thread, where fusion has nothing to save."""

import time
from statistics import geometric_mean

import fusejit
from benchmarks.options import Options
from benchmarks.probes import in_new_process
from benchmarks.programs.operations import OPERATIONS, Operation
from benchmarks.race import Absent, Contender, progress, race
from benchmarks.report import Figure, Table, ratio, show

# In the cache, and out of it.
SHAPES = {"cpu": ((256, 1024), (4096, 2048)), "toy": ((4, 128),) * 2}
ROUNDS, TURN_SECONDS = 2, 0.005


def table(options: Options) -> Table:
    operations = [each for group in options.chosen(OPERATIONS).values() for each in group]
    speedups = in_new_process(
        measure_all, operations, options.size, NUMBA_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1"
    )
    rows = [
        [each.expression, each.dtype.name, each.layout, *(show(figure, "x") for figure in pair)]
        for each, pair in zip(operations, speedups, strict=True)
    ]
    figures = [figure for pair in speedups for figure in pair if not isinstance(figure, Absent)]
    note = (
        f"Speed-ups over NumPy, by the thread's own clock. Their geometric mean is "
        f"{show(geometric_mean(figures), 'x')}, and {sum(figure < 0.9 for figure in figures)} "
        f"of {len(figures)} are under 0.9x."
    )
    header = ["Operation", "dtype", "Layout", "In cache", "Out of cache"]
    return Table("Single operations on one thread", header, rows, [note])


def measure_all(operations: list[Operation], size) -> list[list[Figure]]:
    speedups = []
    for each in operations:
        progress(f"{each.expression} on {each.dtype}, {each.layout}")
        speedups.append([speedup(each, shape) for shape in SHAPES[size]])
    return speedups


def speedup(operation: Operation, shape: tuple[int, int]) -> Figure:
    function, inputs = operation.function, operation.inputs(shape)
    fused = fusejit.fuse(function, backend="cpu", strict=True)
    entries = {
        "numpy": lambda: Contender(function, lambda: inputs, checked=False),
        "fusejit": lambda: Contender(fused, lambda: inputs),
    }
    return ratio(*race(entries, function(*inputs), _thread_clock, ROUNDS, TURN_SECONDS).values())


def _thread_clock(contender: Contender) -> float:
    start = time.thread_time()
    contender.function(*contender.arguments())
    return time.thread_time() - start
