"""How time and memory follow elements, steps, statements and threads."""

import os
import tempfile

import numpy as np

import fusejit
from benchmarks.options import Options
from benchmarks.probes import extra_bytes, in_new_process, seconds
from benchmarks.programs import CORE
from benchmarks.programs.core import harris
from benchmarks.race import Contender, progress, race
from benchmarks.report import Table, ratio, show
from benchmarks.results import check


def relax(u, steps):
    for _ in range(steps):
        u[1:-1, 1:-1] = 0.25 * (u[:-2, 1:-1] + u[2:, 1:-1] + u[1:-1, :-2] + u[1:-1, 2:])
    return u


def chain_of(statements: int):
    """A function of that many statements, in an order with no repeats to roll into a loop."""
    forms = ["y = y * 0.5 + x", "y = np.abs(y) - 0.5", "y = np.minimum(y, x) + x", "y = x - y"]
    lines = [
        "def chain(x):",
        "y = x",
        *np.random.default_rng(0).choice(forms, statements),
        "return y",
    ]
    namespace = {"np": np}
    exec("\n    ".join(lines), namespace)
    return namespace["chain"]


def table(options: Options) -> Table:
    size, toy = options.size, options.size == "toy"
    steps, statements = (20, 3) if toy else (2000, 50)
    side, cores = 16 if toy else 256, os.cpu_count()
    rows = []

    def add(label, unit, smaller, larger):
        rows.append(
            [label, show(smaller, unit), show(larger, unit), show(ratio(larger, smaller), "x")]
        )

    progress("ten times the elements")
    add("harris, 10x the elements: time", "ms", *_harris_on_more_rows(size))

    progress("ten times the steps")
    short, long = (_from_cold(_time_loop, side, n) for n in (steps, 10 * steps))
    measures = [("first call", "s"), ("repeat call", "ms"), ("extra memory", "KiB")]
    for (measure, unit), *figures in zip(measures, short, long, strict=True):
        add(f"{steps} and {10 * steps} steps on {side} x {side}: {measure}", unit, *figures)

    progress("ten times the statements")
    compiles = [_from_cold(_first_call_of_chain, n) for n in (statements, 10 * statements)]
    add(f"{statements} and {10 * statements} statements: first call", "s", *compiles)

    progress("threads")
    times = [in_new_process(_harris, size, NUMBA_NUM_THREADS=str(n)) for n in (cores, 1)]
    add(f"harris on {cores} threads and on 1: time", "ms", *times)
    return Table("Scaling", ["Measure", "First", "Second", "Ratio"], rows)


def _from_cold(function, *arguments):
    with tempfile.TemporaryDirectory() as cache:
        return in_new_process(function, *arguments, FUSEJIT_CACHE_DIR=cache)


def _harris_on_more_rows(size):
    (image,) = CORE["harris"].inputs(size)
    tall = np.tile(image, (10, 1))
    fused, rows = fusejit.fuse(harris), len(image) - 4
    entries = {
        "small": lambda: Contender(fused, lambda: (image,)),
        "large": lambda: Contender(fused, lambda: (tall,), to_host=lambda y: y[-rows:]),
    }
    return race(entries, harris(image)).values()


def _harris(size):
    inputs = CORE["harris"].inputs(size)
    contender = Contender(fusejit.fuse(harris), lambda: inputs)
    return race({"fusejit": lambda: contender}, harris(*inputs))["fusejit"]


def _time_loop(side: int, steps: int) -> tuple[float, float, int]:
    u = np.random.default_rng(0).random((side, side), np.float32)
    fused, expected = fusejit.fuse(relax, backend="cpu"), relax(u.copy(), steps)
    first = seconds(fused, u, steps)
    check(u, expected)
    repeat = min(seconds(fused, u, steps) for _ in range(3))
    # Another step count, so that the loop is recorded again, which is when memory could grow.
    return first, repeat, extra_bytes(fused, u, steps + 2)


def _first_call_of_chain(statements: int) -> float:
    x, chain = np.linspace(-1, 1, 1000), chain_of(statements)
    fused = fusejit.fuse(chain, backend="cpu")
    first = seconds(fused, x)
    check(fused(x), chain(x))
    return first
